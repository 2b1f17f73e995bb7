//! A rescue leaves out only what cannot be part of the call: a stray token, a short remark, a thought, a spare
//! closer, or a second try at a value.

use std::collections::HashSet;
use std::ops::Range;

use super::{Case, Ruling, require};
use crate::dialect::Role;
use crate::json::Json;
use crate::lex::Markup;
use crate::lex::stray::{has_structure, is_sentence, is_token, words};
use crate::limits::{MAX_REMARK, MAX_TOKEN};
use crate::salvage::read::{Doubt, Edge, Form};

pub(super) fn is_noise(case: &Case) -> Ruling {
    for doubt in &case.reading.doubts {
        match doubt {
            Doubt::Skipped(span) => {
                let is_remark = span.len() <= MAX_REMARK && is_remark(case, span);
                require(is_remark, "The call has text between its parts that may be a parameter.")?;
            }
            Doubt::Nameless { value, before } => {
                let is_retry = is_retry(&case.text[value.clone()], &case.text[before.clone()]);
                require(is_retry, "A value has no parameter name.")?;
            }
            Doubt::SpareCloser { values } => {
                require(is_spare(case, *values), "A closing tag may or may not be part of a value.")?;
            }
            Doubt::Abandoned(span) => {
                let text = without_thoughts(case, &case.text[span.clone()]);
                let is_remark = text.trim().is_empty() || is_sentence(text.trim()) && !has_structure(&text);
                require(span.len() <= MAX_REMARK && is_remark, "The call holds the start of another.")?;
            }
            Doubt::Key(_) | Doubt::AdjacentItems => {}
        }
    }
    Ok(())
}

/// Whether text is one stray token or a sentence, and has nothing of which parameters are made.
fn is_remark(case: &Case, span: &Range<usize>) -> bool {
    let text = without_thoughts(case, &case.text[span.clone()]);
    let text = text.trim();
    let marker = case.syntax().markers.find_all(text).next();
    if text.is_empty() {
        return true;
    }
    if marker.is_some_and(|(_, marker)| marker.text == text && marker.may_be_astray()) {
        return !is_at_edge_of_raw_value(case, span);
    }
    if is_literal(text) {
        return false;
    }
    if has_structure(text) {
        return is_token_of_signs(case, span, text);
    }
    if stands_as_value(case, span) {
        return false;
    }
    if !is_token(text) {
        let begins_word = |key: &str| words(text).any(|word| word.starts_with(key));
        return is_sentence(text) && !case.absent_keys().any(begins_word);
    }
    if words(text).any(is_literal) || case.absent_keys().any(|key| text.contains(key)) {
        return false;
    }
    // A word right beside a string may be the string's first or last.
    let is_word = text.contains(|character: char| character.is_ascii_alphanumeric()) && !text.ends_with('.');
    !is_word || !is_beside_string(case, span)
}

/// Between tags, what touches a value may be its first line or its last.
fn is_at_edge_of_raw_value(case: &Case, span: &Range<usize>) -> bool {
    case.reading.values.iter().filter(|value| value.is_raw()).any(|value| {
        let gap = case.text.get(span.end..value.span.start).or(case.text.get(value.span.end..span.start));
        gap.is_none_or(|gap| gap.len() <= MAX_REMARK && gap.trim().is_empty())
    })
}

fn is_beside_string(case: &Case, span: &Range<usize>) -> bool {
    case.reading.values.iter().any(|value| {
        let gap = case.text.get(span.end..value.span.start).or(case.text.get(value.span.end..span.start));
        gap.filter(|gap| gap.len() <= MAX_REMARK).is_some_and(|gap| value.quote() == Some(gap.trim()))
    })
}

/// Signs alone name no parameter. But a quote or a backslash beside a string may be part of it.
fn is_token_of_signs(case: &Case, span: &Range<usize>, text: &str) -> bool {
    let mut strings = case.reading.values.iter().filter(|value| value.quote().is_some());
    let is_near_string =
        is_beside_string(case, span) || strings.any(|value| value.start.max(value.end) > Edge::Written);
    if is_near_string && text.contains(['"', '\'', '\\']) {
        return false;
    }
    text.len() <= MAX_TOKEN && text.bytes().all(|byte| byte.is_ascii_punctuation())
}

fn is_literal(text: &str) -> bool {
    Json::parse(&text.to_ascii_lowercase()).is_some()
}

/// Whether text stands where a value without a key would: alone between brackets and commas, as all of a
/// call's arguments, or near a value that is empty.
fn stands_as_value(case: &Case, span: &Range<usize>) -> bool {
    if case.reading.arguments.is_empty() {
        return case.tool_takes_keys();
    }
    if case.values().any(|(_, text)| text.is_empty()) {
        return true;
    }
    let (before, after) = (case.text[..span.start].trim_end(), case.text[span.end..].trim_start());
    before.ends_with([',', '(', '[', '{']) && after.starts_with([',', ')', ']', '}'])
}

/// `text` without markers of reasoning, and without what stands between two of them.
fn without_thoughts(case: &Case, text: &str) -> String {
    let mut kept = String::new();
    let mut at = 0;
    let mut is_thinking = false;
    for (start, marker) in case.syntax().markers.find_all(text) {
        if start < at || !matches!(marker.role, Role::ReasoningOpen | Role::ReasoningClose) {
            continue;
        }
        if !is_thinking {
            kept.push_str(&text[at..start]);
        }
        is_thinking = marker.role == Role::ReasoningOpen;
        at = start + marker.len();
    }
    kept + &text[at..]
}

/// Whether a value without a key begins as the one before it does, and says nothing new.
fn is_retry(text: &str, before: &str) -> bool {
    // A flag or a number is a value of its own, whatever stands before it.
    if is_literal(text) {
        return false;
    }
    let first = text.split_whitespace().next();
    if first.is_none() || first != before.split_whitespace().next() {
        return false;
    }
    let known: HashSet<_> = words(before).collect();
    words(text).all(|word| known.contains(word))
}

/// Whether a closer after this many values cannot belong to one of them.
fn is_spare(case: &Case, values: usize) -> bool {
    let texts = || case.values().take(values).filter(|(value, _)| matches!(value.form, Form::Tagged { .. }));
    if texts().any(|(value, _)| value.end >= Edge::LostMarker) {
        return false;
    }
    let Some((last, text)) = case.values().take(values).last() else { return true };
    let Form::Tagged { is_framed, .. } = last.form else { return true };
    if is_framed
        && case.text[..last.span.start].ends_with('\n')
        && !case.text[last.span.end..].starts_with(['\n', '\r'])
    {
        return false;
    }
    // In a stretch of XML, the closer that seemed to end the value may be the value's own.
    let is_indented = text.ends_with([' ', '\t']);
    !is_indented && !text.is_empty() && Markup::find_all(text, case.syntax()).next().is_none()
}

#[cfg(test)]
mod tests {
    use crate::examples::{admits, refuses};

    fn call(after_value: &str) -> String {
        format!(
            "<tool_call><function=run><parameter=cmd>ls users</parameter>{after_value}</function></tool_call>"
        )
    }

    #[test]
    fn a_nameless_value_is_left_out_only_if_it_repeats_the_one_before() {
        admits("qwen3_xml", &call("<parameter=>ls</parameter>"), "ls users");
        refuses("qwen3_xml", &call("<parameter=>ls user_id</parameter>"));
        refuses("qwen3_xml", &call("<parameter=>users</parameter>"));
    }

    #[test]
    fn a_remark_is_left_out_unless_it_could_be_a_parameter() {
        for remark in ["极", "</think>", "<think>Is dry_run due?</think>", "\nThat's all, I think.\n"] {
            admits("qwen3_xml", &call(remark), "ls users");
        }
        for remark in ["true", "\ndry_run\n", "\nmode=fast\n", "\nand the rest\n"] {
            refuses("qwen3_xml", &call(remark));
        }
    }
}
