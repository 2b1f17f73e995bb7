//! The backslashes of a quoted string, some of which may not have been meant as escapes.

use super::Read;
use crate::dialect::Lexicon;
use crate::read::escape;
use crate::scan::{self, Ahead};
use crate::{Code, Issue};

/// Whether `text` begins like `C:\dir`, with a single backslash.
pub(super) fn is_drive_path(text: &str) -> bool {
    matches!(text.as_bytes(), [letter, b':', b'\\', next, ..] if letter.is_ascii_alphabetic() && *next != b'\\')
}

/// Decodes escapes, and says whether all were valid. An invalid one keeps its backslash.
pub(super) fn decode(body: &str, lexicon: Lexicon) -> Read<(String, bool)> {
    let mut all_valid = true;
    let text = rewrite(body, |at, text| {
        let valid = read(body, at, lexicon)?;
        all_valid &= valid.is_some();
        let (character, len) = valid.unwrap_or((Some('\\'), 1));
        text.extend(character);
        Ok(len)
    })?;
    Ok((text, all_valid))
}

/// Decodes a string that is known to hold an invalid escape. It was not written with care, so more
/// backslashes are literal: all in a drive path, and those of `\b` and `\f`, as in regular expressions and TeX.
pub(super) fn decode_careless(body: &str, lexicon: Lexicon, quote: &str) -> Read<String> {
    // Beside a bare apostrophe, `\'` belongs to the quoting of a shell or a program.
    let escapes_apostrophes =
        quote.starts_with('\'') || body.matches('\'').count() == body.matches("\\'").count();
    let (mut has_literal_word, mut has_escape_in_word) = (false, false);
    let text = rewrite(body, |at, text| {
        if let Some(path) = drive_path(body, at) {
            text.push_str(path);
            return Ok(path.len());
        }
        let letters = |belongs: fn(&u8) -> bool| scan::run(body, at + 1, |byte| belongs(&byte)) - at - 1;
        let (character, len) = match (body.as_bytes().get(at + 1), read(body, at, lexicon)?) {
            (Some(b'\''), None) if escapes_apostrophes => (Some('\''), 2),
            (Some(b'b' | b'f'), _) => (Some('\\'), 1),
            (_, None) => {
                has_literal_word |= letters(u8::is_ascii_alphabetic) >= 3;
                (Some('\\'), 1)
            }
            (letter, Some(valid)) => {
                has_escape_in_word |=
                    matches!(letter, Some(b'n' | b'r' | b't')) && letters(u8::is_ascii_lowercase) >= 2;
                valid
            }
        };
        text.extend(character);
        Ok(len)
    })?;
    // After `src\main` or `\alpha`, the `\t` of `\tests` or `\times` may or may not be a tab.
    if has_literal_word && has_escape_in_word {
        let message =
            "A string has backslashes that may or may not be escapes. Write each literal one twice.";
        return Err(Issue::new(Code::AmbiguousReading, message));
    }
    Ok(text)
}

/// Copies `body`. At each backslash `replace` writes in its stead, and returns how many bytes it has read.
fn rewrite(body: &str, mut replace: impl FnMut(usize, &mut String) -> Read<usize>) -> Read<String> {
    let (mut text, mut at) = (String::with_capacity(body.len()), 0);
    while let Some(plain) = memchr::memchr(b'\\', &body.as_bytes()[at..]) {
        text.push_str(&body[at..at + plain]);
        at += plain + replace(at + plain, &mut text)?;
    }
    text.push_str(&body[at..]);
    Ok(text)
}

/// The character and the length of the escape at `at`, if it is valid.
fn read(body: &str, at: usize, lexicon: Lexicon) -> Read<Option<(Option<char>, usize)>> {
    let valid = escape::read(Ahead::whole(body), at, lexicon).ok().flatten();
    let digits = body[at..].strip_prefix("\\u").and_then(|rest| rest.get(..4));
    if valid.is_none() && digits.is_some_and(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit())) {
        return Err(Issue::new(Code::Unreadable, "A string holds half of a surrogate pair."));
    }
    Ok(valid)
}

/// The rest of the drive path whose first backslash stands at `at`.
fn drive_path(body: &str, at: usize) -> Option<&str> {
    let (before, path) = body.split_at_checked(at.checked_sub(2)?)?;
    if !is_drive_path(path) || before.ends_with(char::is_alphanumeric) {
        return None;
    }
    let end = body[at..].find(['"', '\'', '\n']).map_or(body.len(), |len| at + len);
    let ends_in_escaped_quote = body[end..].starts_with('"') && body[..end].ends_with('\\') && end > at + 1;
    Some(&body[at..end - usize::from(ends_in_escaped_quote)])
}
