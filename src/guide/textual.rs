//! Tells an answer that begins as a call of an offered tool from one that only talks about the tool.

use crate::dialect::{Words, habits};
use crate::gate::Gate;
use crate::json::Json;
use crate::lex::quotes;
use crate::limits::MAX_PIECES;
use crate::scan::{self, Ahead, More};
use crate::schema::{self, Tool};

/// A call that the model has written as text.
#[derive(Debug, Clone, Copy)]
pub(super) struct TextualCall<'a> {
    pub tool: &'a Tool,
    /// Where its name ends in the answer.
    pub name_end: usize,
}

/// A word, and the signs before it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Word<'a> {
    signs: &'a str,
    pub text: &'a str,
    pub end: usize,
}

pub(super) fn word_at(answer: Ahead<'_>, at: usize) -> Result<Word<'_>, More> {
    let start = answer.run(at, |byte| scan::is_blank(byte) || b"[{(\"':=,".contains(&byte))?;
    let end = answer.run(start, |byte| byte.is_ascii() && scan::is_key(byte))?;
    Ok(Word { signs: &answer.text[at..start], text: &answer.text[start..end], end })
}

/// The call that `answer` begins with, if it does.
pub(super) fn call_at_start<'g>(
    answer: Ahead,
    gate: &'g Gate,
    words: &Words,
) -> Result<Option<TextualCall<'g>>, More> {
    let Some(Start { text: start, body }) = start_of(answer)? else { return Ok(None) };
    let call = if answer.has(body, "{")? {
        object(answer, body, gate, words)?
    } else if let Some(key_end) = end_of_name_key(answer, start)? {
        without_braces(answer, key_end, gate, words)?
    } else {
        name_first(answer, body, gate, words)?
    };
    if call.is_none() || begins_sentence(answer.from(start))? {
        return Ok(None);
    }
    Ok(call)
}

/// Where an answer begins.
#[derive(Debug, Clone, Copy)]
pub(super) struct Start {
    /// Inside any fence.
    text: usize,
    /// Inside any list, too.
    pub body: usize,
}

pub(super) fn start_of(answer: Ahead) -> Result<Option<Start>, More> {
    let Some(text) = after_fence(answer)? else { return Ok(None) };
    let body = answer.run(text, |byte| scan::is_blank(byte) || byte == b'[')?;
    Ok(Some(Start { text, body }))
}

/// There is no such place if the fence is in a programming language, and so holds a program.
fn after_fence(answer: Ahead) -> Result<Option<usize>, More> {
    let start = answer.skip_blank(0)?;
    if !answer.has(start, "```")? {
        return Ok(Some(start));
    }
    let ticks_end = answer.run(start, |byte| byte == b'`')?;
    let end = answer.run(ticks_end, |byte| byte.is_ascii_alphanumeric() || byte == b'_')?;
    let language = &answer.text[ticks_end..end];
    let holds_data = language.is_empty() || language.starts_with("json") || language.starts_with("tool");
    Ok(if holds_data { Some(end) } else { None })
}

/// Where a key such as `name:` ends, if it stands at `start` or begins a table's row there.
fn end_of_name_key(answer: Ahead, start: usize) -> Result<Option<usize>, More> {
    let at = answer.run(answer.skip_blank(start)?, |byte| b"| ".contains(&byte))?;
    for key in habits::NAME_KEYS {
        if answer.has(at, key)? && answer.has(at + key.len(), ":")? {
            return Ok(Some(at + key.len()));
        }
    }
    Ok(None)
}

/// As in `name: run, arguments: {"cmd":`. Without that inner brace it may be a tool's description.
fn without_braces<'g>(
    answer: Ahead,
    key_end: usize,
    gate: &'g Gate,
    words: &Words,
) -> Result<Option<TextualCall<'g>>, More> {
    let name = word_at(answer, key_end)?;
    let Ok(tool) = gate.resolve(name.text) else { return Ok(None) };
    let key = word_at(answer, name.end)?;
    if !words.is_arguments_key(key.text) || !word_at(answer, key.end)?.signs.contains('{') {
        return Ok(None);
    }
    if !begins_arguments(answer, name.end, tool, words)? {
        return Ok(None);
    }
    Ok(Some(TextualCall { tool, name_end: name.end }))
}

/// As in `{"name": "run", "arguments":`, also inside other keys of an envelope, or in `{"run": {"cmd":`.
fn object<'g>(
    answer: Ahead,
    mut at: usize,
    gate: &'g Gate,
    words: &Words,
) -> Result<Option<TextualCall<'g>>, More> {
    for _ in 0..MAX_PIECES {
        let word = word_at(answer, at)?;
        at = word.end;
        if let Ok(tool) = gate.resolve(word.text)
            && begins_arguments(answer, at, tool, words)?
        {
            return Ok(Some(TextualCall { tool, name_end: at }));
        }
        if !words.is_envelope_key(word.text) && word.text != habits::CALL_TYPE.0 {
            break;
        }
    }
    Ok(None)
}

/// Whether arguments follow the name that ends at `at`. Other data may have that name too, as its definition has.
fn begins_arguments(answer: Ahead, at: usize, tool: &Tool, words: &Words) -> Result<bool, More> {
    let key = word_at(answer, at)?;
    if !words.is_arguments_key(key.text) {
        return Ok(tool.declares(key.text) && key.text != "description" && !has_schema(answer, key)?);
    }
    let first = word_at(answer, key.end)?;
    Ok(first.text != "properties" && !has_schema(answer, key)? && !has_schema(answer, first)?)
}

/// Whether the value of `key` begins as a schema does, as in `"cmd": {"type": "string"`.
fn has_schema(answer: Ahead, key: Word) -> Result<bool, More> {
    let keyword = word_at(answer, key.end)?;
    if !keyword.signs.contains('{') || keyword.text != "type" {
        return Ok(false);
    }
    Ok(schema::standard_type(word_at(answer, keyword.end)?.text).is_some())
}

/// A tool's name, and then its arguments.
fn name_first<'g>(
    answer: Ahead,
    at: usize,
    gate: &'g Gate,
    words: &Words,
) -> Result<Option<TextualCall<'g>>, More> {
    for tool in gate.tools.iter().flat_map(crate::Toolset::all) {
        if !answer.has(at, &tool.name)? {
            continue;
        }
        let name_end = at + tool.name.len();
        if begins_parentheses(answer, name_end)? || begins_braces(answer, name_end, tool, words)? {
            return Ok(Some(TextualCall { tool, name_end }));
        }
    }
    Ok(None)
}

/// As in `run(cmd=`, `run("ls"` or `jobs()`, and not in a signature such as `run(cmd)`.
fn begins_parentheses(answer: Ahead, at: usize) -> Result<bool, More> {
    if !answer.has(at, "(")? {
        return Ok(false);
    }
    let first = word_at(answer, at + 1)?;
    let has_literal = !first.signs.trim().is_empty() || first.text.starts_with(|c: char| c.is_ascii_digit());
    let next = answer.byte(answer.skip_blank(first.end)?)?;
    let is_empty = first.text.is_empty() && next == Some(b')');
    Ok(has_literal || is_empty || next == Some(b'='))
}

/// As in `run {"cmd": "ls"`, also on the next line, and not in a signature such as `run {"cmd": string}`.
fn begins_braces(answer: Ahead, at: usize, tool: &Tool, words: &Words) -> Result<bool, More> {
    let brace = answer.skip_blank(at)?;
    if !answer.has(brace, "{")? {
        return Ok(false);
    }
    let value = word_at(answer, word_at(answer, brace)?.end)?;
    let Some(opening) = value.signs.trim_start_matches(['"', '\'']).strip_prefix(':') else {
        return Ok(false);
    };
    let is_literal = !opening.trim().is_empty() || Json::parse(&value.text.to_ascii_lowercase()).is_some();
    Ok(is_literal && begins_arguments(answer, brace, tool, words)?)
}

/// Whether `answer` leaves no bracket and no fence open.
pub(super) fn ends_between_calls(answer: &str) -> bool {
    let mut fences = 0;
    let mut rest = answer;
    while let Some(bracket) = rest.find(['(', '[', '{']) {
        let Ok(Some(len)) = end_of_brackets(Ahead::whole(&rest[bracket..])) else { return false };
        fences += rest[..bracket].matches("```").count();
        rest = &rest[bracket + len..];
    }
    (fences + rest.matches("```").count()).is_multiple_of(2)
}

/// Whether the call is the subject of a sentence, as in `run(cmd="ls") would list them`.
fn begins_sentence(call: Ahead) -> Result<bool, More> {
    let Some(end) = end_of_brackets(call)? else { return Ok(false) };
    let next = call.run(end, |byte| b" ,:-".contains(&byte))?;
    let Some(letter) = call.text[next..].chars().next() else { return Ok(false) };
    Ok(letter.is_alphabetic() && !letter.is_uppercase())
}

/// Where the first bracket is closed.
fn end_of_brackets(call: Ahead) -> Result<Option<usize>, More> {
    let bytes = call.text.as_bytes();
    let mut depth = 0_usize;
    let mut quote: Option<&[u8]> = None;
    let mut at = 0;
    while let Some(&byte) = bytes.get(at) {
        let mut len = 1;
        match quote {
            _ if byte == b'\\' => len = 2,
            Some(closer) if bytes[at..].starts_with(closer) => {
                quote = None;
                len = closer.len();
            }
            Some(_) => {}
            None if b"([{".contains(&byte) => depth += 1,
            None if b")]}".contains(&byte) && depth <= 1 => return Ok(Some(at + 1)),
            None if b")]}".contains(&byte) => depth -= 1,
            None => {
                quote = quote_at(call.text, at);
                len = quote.map_or(1, <[u8]>::len);
            }
        }
        at += len;
    }
    call.at_end(None)
}

/// The quote that opens a string at `at`.
fn quote_at(text: &str, at: usize) -> Option<&'static [u8]> {
    const QUOTES: [&[u8]; 4] = [b"\"\"\"", b"'''", b"\"", b"'"];
    let quote = QUOTES.into_iter().find(|quote| text.as_bytes()[at..].starts_with(quote))?;
    if quotes::is_apostrophe(text, at) { None } else { Some(quote) }
}
