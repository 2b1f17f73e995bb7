//! A call is over only where the model ended it.

use super::{Case, Ruling, require};
use crate::json::{Json, Members};
use crate::lex::quotes;
use crate::limits::MAX_RESTARTS;
use crate::salvage::read::{self, Edge, Ending, Reading};
use crate::{Code, Issue, Reason, scan};

pub(super) fn is_readable(case: &Case) -> Ruling {
    if case.setting.is_interrupted() && has_guessed_end(case.reading) {
        return Err(Issue::cut(case.setting.reason));
    }
    case.reading.failure.clone().map_or(Ok(()), Err)
}

/// Whether a value lacks its own end, which in an output that was cut may be still to come.
pub(super) fn has_guessed_end(reading: &Reading) -> bool {
    if reading.failure.as_ref().is_some_and(|failure| failure.code == Code::UnterminatedValue) {
        return true;
    }
    reading.values.iter().filter(|value| value.is_raw()).any(|value| value.end != Edge::Written)
}

pub(super) fn is_ended_by_model(case: &Case) -> Ruling {
    is_last_word(case)?;
    if is_cut(case) {
        // Unless a cut explains why the gate refuses the call, the gate's reason is the better one.
        let is_explained = match case.reading.ending {
            Ending::InArguments => true,
            Ending::BeforeCloser => case.setting.is_marked,
            _ => false,
        };
        if is_explained || case.passed().is_ok() {
            return Err(Issue::cut(case.setting.reason));
        }
    }
    if !case.reading.has_open_arguments {
        return Ok(());
    }
    let is_broken_off = match case.reading.ending {
        Ending::Prose => true,
        Ending::NextCall => may_have_more(case),
        _ => false,
    };
    require(!is_broken_off, "The call breaks off in its arguments.")
}

fn is_cut(case: &Case) -> bool {
    let reading = case.reading;
    if case.setting.reason == Reason::Stop {
        return reading.ending == Ending::InArguments && may_have_more(case);
    }
    // With no marker and no `]`, nothing shows that a list was meant to stand as it is.
    if case.is_in_open_list && !case.setting.is_marked {
        return true;
    }
    if case.setting.is_interrupted() {
        return !reading.is_well_formed || reading.is_contested || may_string_go_on(case);
    }
    if reading.is_well_formed {
        return !scan::all_blank(&case.text[reading.span.end..]) && may_string_go_on(case);
    }
    matches!(reading.ending, Ending::BeforeCloser | Ending::InArguments | Ending::Prose)
}

/// In a fence or in reasoning, a call counts only as the model's last word. After a cut, the next may have been "but".
fn is_last_word(case: &Case) -> Ruling {
    let is_final = match case.setting.flaw {
        Some(Code::LiftedFromReasoning) if case.reading.ending.is_open() => false,
        Some(Code::LiftedFromReasoning | Code::LiftedFromFence) => case.setting.reason == Reason::Stop,
        _ => true,
    };
    require(is_final, "The call may be only a draft.")
}

/// Whether open arguments show that the model had more to write.
fn may_have_more(case: &Case) -> bool {
    if case.reading.arguments.is_empty() {
        return case.tool_takes_keys();
    }
    may_string_go_on(case)
}

fn may_string_go_on(case: &Case) -> bool {
    case.reading.ending != Ending::Closer && ends_in_open_string(case.text, case.reading)
}

/// Whether the quote that ends the last value could as well belong inside it, as in `"x = {"`.
pub(super) fn ends_in_open_string(text: &str, reading: &Reading) -> bool {
    let last = reading.values.last().filter(|value| value.quote().is_some());
    last.is_some_and(|value| quotes::expects_quote(&text[value.span.clone()]))
}

/// Whether a refusal is to be reported as a cut.
pub(super) fn is_reported_as_cut(reading: &Reading, problems: &[Issue]) -> bool {
    match problems[0].code {
        Code::Cut => true,
        Code::MissingParameter => reading.ending == Ending::InArguments,
        _ => false,
    }
}

/// A call that is unclosed, or may only seem closed, and that a later one begins again was abandoned.
pub(super) fn is_not_begun_again(case: &Case) -> Ruling {
    let reading = case.reading;
    let why = "The call was broken off, and begun again.";
    if reading.ending == Ending::NextItem && reading.repairs.has(Code::MissingBracket) {
        return require(!case.later_items.iter().any(|later| begins_again(later, reading)), why);
    }
    let has_doubtful_end =
        [Code::WrongCloser, Code::SkippedText].iter().any(|&code| reading.repairs.has(code));
    if !reading.ending.is_interrupted() && !has_doubtful_end {
        return Ok(());
    }
    let scene = case.setting.scene(case.budget);
    let mut at = reading.span.end;
    for _ in 0..MAX_RESTARTS {
        let mut markers = case.syntax().markers.find_all(&case.text[at..]);
        let opener = markers.find(|(_, marker)| marker.role.starts_call()).map(|(distance, _)| distance);
        case.budget.spend(opener.unwrap_or(case.text.len() - at));
        let Some(distance) = opener else { break };
        let later = read::first(case.text, at + distance, scene);
        let is_begun_again = later.iter().any(|later| begins_again(later, reading));
        require(!is_begun_again, why)?;
        at = later.last().map_or(case.text.len(), |last| last.span.end);
    }
    Ok(())
}

fn begins_again(later: &Reading, earlier: &Reading) -> bool {
    let name = |reading: &'_ Reading| reading.tool.map(|tool| tool.name.clone());
    if name(later) != name(earlier) {
        return false;
    }
    // Where nothing closes the arguments, a change of mind looks just like a second call.
    if earlier.has_open_arguments || earlier.repairs.has(Code::MissingBracket) {
        return true;
    }
    later.arguments != earlier.arguments && is_start_of(&earlier.arguments, &later.arguments)
}

fn is_start_of(earlier: &Members, later: &Members) -> bool {
    let is_alike = |earlier: &Json, later: &Json| match (earlier, later) {
        (Json::String(earlier), Json::String(later)) => later.starts_with(earlier.as_str()),
        _ => earlier == later,
    };
    earlier
        .iter()
        .all(|(key, value)| later.iter().any(|member| member.0 == *key && is_alike(value, &member.1)))
}

#[cfg(test)]
mod tests {
    use crate::examples::{admits, refuses, turn};
    use crate::{Reason, Verdict};

    #[test]
    fn at_the_limit_a_last_string_may_go_on() {
        let at_limit = |output| turn("mistral", output, Reason::Length).tool_calls.len();
        assert_eq!(at_limit(r#"[TOOL_CALLS]run[ARGS]{"cmd": "ls"}"#), 1);
        assert_eq!(at_limit(r#"[TOOL_CALLS]run[ARGS]{"cmd": "d = {\"a\": \"b"}"#), 0);
    }

    #[test]
    fn only_a_cut_is_truncated() {
        let verdict = |output| turn("hermes", output, Reason::Stop).verdict;
        assert_eq!(verdict(r#"<tool_call>{"name": "run", "arguments": {"cmd": "l"#), Verdict::Truncated);
        assert_eq!(verdict(r#"<tool_call>{"name": "nope", "arguments": {}}"#), Verdict::Rejected);
    }

    #[test]
    fn an_end_token_is_no_closer() {
        let call =
            |rest| format!(r#"<tool_call>{{"name": "run", "arguments": {{"cmd": "ls"{rest}<|im_end|>"#);
        admits("hermes", &call(""), "ls");
        for rest in [",", r#", "env": {"#, r#", "env": {"a": 1"#] {
            refuses("hermes", &call(rest));
        }
    }

    #[test]
    fn an_abandoned_start_is_left_out() {
        let call =
            "<tool_call>\n<function=run>\n<parameter=cmd>\nls -l\n</parameter>\n</function>\n</tool_call>";
        for len in "<tool_call>\n<function=run".len()..call.len() {
            admits("qwen3_xml", &format!("{}{call}", &call[..len]), "ls -l");
            admits("qwen3_xml", &format!("{}\nWait, let me try again.\n{call}", &call[..len]), "ls -l");
        }
    }
}
