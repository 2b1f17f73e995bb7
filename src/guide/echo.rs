//! Finds an answer that begins as an echo of the prompt's tools: a definition of one, or a table for calls.
//!
//! A weak model writes these in the place of a call. A sound one writes them when it is asked to.

use super::textual::{Start, start_of, word_at};
use crate::Toolset;
use crate::dialect::Words;
use crate::limits::MAX_PIECES;
use crate::scan::{Ahead, More};

/// What a definition has around its keys, apart from the words of an envelope.
const SCHEMA_WORDS: [&str; 3] = ["type", "object", "properties"];

/// Where the answer has shown that it is an echo, if it is one.
pub(super) fn echo_at_start(answer: Ahead, tools: &Toolset, words: &Words) -> Result<Option<usize>, More> {
    let Some(Start { body, .. }) = start_of(answer)? else { return Ok(None) };
    match answer.byte(body)? {
        Some(b'{') => definition(answer, body, tools, words),
        Some(b'|') => match empty_rows(answer, body)? {
            Some(end) => Ok(Some(end)),
            None => table(answer, body, words),
        },
        _ => Ok(None),
    }
}

/// As in `{"type": "object", "properties": {"cmd"` or `{"name": "run", "description"`.
fn definition(answer: Ahead, mut at: usize, tools: &Toolset, words: &Words) -> Result<Option<usize>, More> {
    for _ in 0..MAX_PIECES {
        let word = word_at(answer, at)?;
        let next = word_at(answer, word.end)?;
        let has_key = word.text == "properties" && tools.all().iter().any(|tool| tool.declares(next.text));
        let goes_on_as_definition = next.text == "description" || words.is_arguments_key(next.text);
        if has_key || tools.get(word.text).is_some() && goes_on_as_definition {
            return Ok(Some(next.end));
        }
        if !SCHEMA_WORDS.contains(&word.text) && !words.is_envelope_key(word.text) {
            break;
        }
        at = word.end;
    }
    Ok(None)
}

/// As in `| name | arguments`. A table of names and values may be a result, or a draft for the user to confirm.
fn table(answer: Ahead, at: usize, words: &Words) -> Result<Option<usize>, More> {
    let cell_at = |at| word_at(answer, answer.run(at, |byte| b"| ".contains(&byte))?);
    let first = cell_at(at)?;
    if !words.is_name_key(first.text) {
        return Ok(None);
    }
    let second = cell_at(first.end)?;
    Ok(if words.is_arguments_key(second.text) { Some(second.end) } else { None })
}

/// Two rows of empty cells. In a table with no heading, the second row would have dashes.
fn empty_rows(answer: Ahead, at: usize) -> Result<Option<usize>, More> {
    let mut end = at;
    for _ in 0..2 {
        let cells_end = answer.run(end, |byte| b"| ".contains(&byte))?;
        if !answer.has(end, "|")? || !answer.has(cells_end, "\n")? {
            return Ok(None);
        }
        end = cells_end + 1;
    }
    Ok(Some(end))
}
