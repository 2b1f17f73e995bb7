//! Quotes that were not escaped belong to a string only if they stand as quotations do, and a first line only if
//! it cannot have come with the opening quote.

use super::{Case, Ruling, inside, require};
use crate::dialect::Lexicon;
use crate::json::Json;
use crate::lex::{backslashes, echo, keys, quotes, signs};
use crate::limits::MAX_TOKEN;
use crate::salvage::read::{Doubt, Edge, Form, Value};
use crate::{Code, scan};

const SEVERAL: &str =
    "A value is an expression, or several strings. Write one string, and escape its quotes.";
const STRAY_LINE: &str = "The first line of a string may or may not belong to it. Escape its line breaks.";

pub(super) fn is_one_string(case: &Case) -> Ruling {
    require(!case.reading.doubts.contains(&Doubt::AdjacentItems), SEVERAL)?;
    // Outside Python, three quotes may be one, and two that lost their backslashes.
    let may_be_one =
        |(value, text): (&Value, &str)| value.form == Form::Escaped("\"\"\"") && text.contains("\\\"");
    require(case.syntax().lexicon() == Lexicon::Python || !case.values().any(may_be_one), SEVERAL)?;
    let mut strings = case.values().filter(|(value, _)| value.quote().is_some());
    require(case.reading.is_well_formed || !strings.any(|(_, text)| may_end_at_twin(text)), SEVERAL)?;
    for (value, text) in case.values().filter(|(value, text)| inside::has_bare_quotes(value, text)) {
        // Quotes pair up only if the first and the last are the right ones.
        let is_written = value.start.max(value.end) == Edge::Written;
        require(is_written, "A value cannot be told from the broken markup around it.")?;
        require(!has_echo(case, value, text), "A quote at the edge of a value may or may not belong to it.")?;
        match value.form {
            Form::Verbatim(quote) if case.syntax().family.raw_strings => {
                require(is_one_raw_string(case, value, text, quote), SEVERAL)?;
            }
            Form::Escaped(quote) | Form::Verbatim(quote) => {
                require(
                    !may_be_doubled(text, quote),
                    "A quote at the edge of a value may or may not belong to it.",
                )?;
                require(!quotes::are_several_strings(text, quote), SEVERAL)?;
                require(has_only_quotations(case, text, quote), SEVERAL)?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// In code a quote often ends a line, so many tokens are a quote, closing signs and a line break. One of them in
/// the place of an opening quote would put the rest of itself into the value.
pub(super) fn has_own_first_line(case: &Case) -> Ruling {
    for (value, text) in case.values() {
        let Form::Escaped(quote) = value.form else { continue };
        // Between three quotes, a raw line break is no lapse.
        if quote.len() > 1 || !may_begin_with_token(text) {
            continue;
        }
        // The gate checks a name, and an id does no harm.
        let decoded = backslashes::decode(text, &backslashes::read(text, quote, case.syntax().lexicon()));
        let is_argument = case.reading.arguments.iter().any(|(_, argument)| holds(argument, &decoded));
        require(!is_argument, STRAY_LINE)?;
    }
    Ok(())
}

fn holds(value: &Json, string: &str) -> bool {
    value.as_str() == Some(string) || value.children().any(|child| holds(child, string))
}

/// Whether a string's only raw line break ends a first line of signs that open nothing.
fn may_begin_with_token(text: &str) -> bool {
    let Some((line, rest)) = text.split_once('\n') else { return false };
    let line = line.trim_end_matches('\r');
    if line.len() > MAX_TOKEN || !line.bytes().all(|byte| byte.is_ascii_punctuation()) {
        return false;
    }
    // Another raw line break shows that the model did not escape them.
    if rest.trim_start_matches(['\r', '\n']).contains('\n') {
        return false;
    }
    // Texts do begin with an empty line, so it is in doubt only where the other line breaks are escaped.
    if line.is_empty() {
        return rest.match_indices("\\n").any(|(at, _)| !quotes::is_escaped(rest, at));
    }
    !opens_block(line, text)
}

/// Whether `line` has only opening brackets or quotes, and the rest of `text` closes them.
fn opens_block(line: &str, text: &str) -> bool {
    let rest = &text[line.len()..];
    let is_closed = |sign: char| match sign {
        '{' | '[' | '(' => signs::is_paired(text, sign),
        '"' | '\'' | '\\' => rest.contains(line),
        _ => false,
    };
    line.chars().all(is_closed)
}

/// Whether the first wide quote in a string has a comma after it, as the string's end would.
fn may_end_at_twin(text: &str) -> bool {
    let after_twin = text.split(|sign: char| !sign.is_ascii() && signs::narrow(sign) == '"').nth(1);
    after_twin.is_some_and(|rest| rest.starts_with(|sign| signs::narrow(sign) == ','))
}

/// Whether a string repeats the markup beside it, with its quote. A quotation may well end as its string does,
/// but then once, and after a quote that opens it.
fn has_echo(case: &Case, value: &Value, text: &str) -> bool {
    if echo::at_start(&case.text[..value.span.start], text).is_some() {
        return true;
    }
    let bare = quotes::bare(text, value.quote().unwrap_or_default());
    let is_paired = bare.filter(|&at| !quotes::is_apostrophe(text, at)).count().is_multiple_of(2);
    let mut echoes = echo::at_end(text, &case.text[value.span.end..]);
    echoes.any(|echo| !is_paired || text[..text.len() - echo.len()].ends_with(echo))
}

/// Whether a bare quote at an edge has no partner inside the string.
fn may_be_doubled(text: &str, quote: &str) -> bool {
    let inner_start = text.len() - text.trim_start_matches(quote).len();
    let inner = inner_start..text.trim_end_matches(quote).len();
    let is_docstring = inner_start == 3 && text.len() == inner.end + 3;
    !is_docstring && !quotes::bare(text, quote).any(|at| inner.contains(&at))
}

/// Whether the first bare quote cannot be the end of a string, nor the last the start of another.
fn has_only_quotations(case: &Case, text: &str, quote: &str) -> bool {
    // Arguments that were encoded twice are judged once they are decoded.
    if case.reading.repairs.has(Code::DoubleEncoded) {
        return true;
    }
    let bare = || quotes::bare(text, quote).filter(|&at| !quotes::is_apostrophe(text, at));
    let (Some(first), Some(last)) = (bare().next(), bare().last()) else { return true };
    quotes::stands_inside(text, first) && !may_begin_string(text, last)
}

fn may_begin_string(text: &str, at: usize) -> bool {
    let before = &text[..at];
    if at + 1 == text.len() {
        return false;
    }
    before.trim_end().ends_with([',', '，']) && !before.ends_with("\",") || before.ends_with(['[', '{'])
}

/// Where strings have no escapes, quotes inside one are no fault. They still must not be the call's own.
fn is_one_raw_string(case: &Case, value: &Value, text: &str, quote: &str) -> bool {
    let is_at_edge = text.starts_with(quote) || text.ends_with(quote);
    if is_at_edge && text.matches(quote).count() % 2 == 1 {
        return false;
    }
    // The template writes no blank before the opening quote, so that quote may be the value's own.
    let before = case.text[..value.span.start].strip_suffix(quote).unwrap_or_default();
    if before.ends_with([' ', '\t', '\n']) {
        return false;
    }
    // The parameter may have been begun again.
    let key = keys::last_word(before.trim_end_matches('='), scan::is_key);
    if !key.is_empty() && text.contains(&format!("{key}={quote}")) {
        return false;
    }
    if !quotes::are_several_strings(text, quote) {
        return true;
    }
    if !case.reading.is_well_formed || !case.setting.is_marked {
        return false;
    }
    let Some((first, rest)) = text.split_once(quote) else { return true };
    match rest.strip_prefix(" + ") {
        _ if first.ends_with(char::is_alphanumeric) => false,
        Some(operand) => operand.starts_with(quote),
        None => true,
    }
}

#[cfg(test)]
mod tests {
    use crate::examples::{admits, refuses};

    #[test]
    fn no_quote_of_the_call_in_a_string_without_escapes() {
        let call = |value: &str| format!("<|tool_call_start|>[run(cmd={value})]<|tool_call_end|>");
        for text in ["echo 'a'", "x.split(' ')", "return ', '.join(x)"] {
            admits("lfm25", &call(&format!("'{text}'")), text);
        }
        for value in ["'rm ' + d + '/x'", "'ls', 'x'"] {
            refuses("lfm25", &call(value));
        }
        for doubled in ["''ls'", "'ls''"] {
            admits("lfm25", &call(doubled), "ls");
        }
    }

    #[test]
    fn a_token_of_signs_and_a_line_break_never_begins_a_value() {
        let call = |value: &str| format!(r#"[TOOL_CALLS]run[ARGS]{{"cmd": "{value}"}}"#);
        for token in [">\n", ")))\n", "],\r\n", ";\n\n", "`\n", ")){\n", "{\n", "');\n"] {
            refuses("mistral", &call(&format!("{token}ls")));
            refuses("mistral", &call(&format!("{token}ls\\npwd")));
        }
        refuses("mistral", &call("\nls\\npwd"));
        refuses("mistral", "[TOOL_CALLS]run[ARGS]{\"cmd\": \"ls\", \"env\": {\"a\": [\");\nb\"]}}");
        refuses("pythonic", "<|tool_call_start|>[run(cmd='],\nls')]<|tool_call_end|>");
    }

    #[test]
    fn a_first_line_of_signs_may_be_the_values_own() {
        let call = |value: &str| format!(r#"[TOOL_CALLS]run[ARGS]{{"cmd": "{value}"}}"#);
        for text in ["});\nls\npwd", "---\na: 1\n", "(\nls)", "'''\nDoc.'''", "\nls", "    }\nls", "ls;\npwd"]
        {
            admits("mistral", &call(text), text);
        }
        admits("mistral", &call(r");\nls"), ");\nls");
        admits("pythonic", "<|tool_call_start|>[run(cmd=''');\nls''')]<|tool_call_end|>", ");\nls");
        let name = "<tool_call>{\"name\": \"}\nrun\", \"arguments\": {\"cmd\": \"ls\"}}</tool_call>";
        admits("hermes", name, "ls");
    }

    #[test]
    fn a_bare_quote_stands_as_a_quotation_does() {
        let call = |value: &str| format!(r#"[TOOL_CALLS]run[ARGS]{{"cmd": "{value}"}}"#);
        for text in [r#"echo f"hi" + 1"#, r#"print 8"x10"#, r#"echo "a", "b" c"#] {
            admits("mistral", &call(text), text);
        }
        refuses("mistral", &call(r#"ls"极"la"#));
        refuses("mistral", &call(r#""version\":\""#));
    }
}
