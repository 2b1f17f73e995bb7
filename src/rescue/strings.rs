//! Quoted strings, read leniently. A string ends only at a quote that the model wrote.
//!
//! Quotes that were not escaped must pair up inside the string, as they do in prose and in code. Where
//! they do not, there is more than one reading, and none is taken.

use super::backslashes::{self, is_drive_path};
use super::{Read, Salvage};
use crate::dialect::{GEMMA_QUOTE, Lexicon, Role};
use crate::scan;
use crate::{Code, Issue};

/// Whether a quote between `before` and `next` looks like the start of something, not its end.
fn opens_quotation(before: &str, next: u8) -> bool {
    let word = &before[before.trim_end_matches(|c: char| c.is_alphanumeric()).len()..];
    let after_escape = word.len() == 1 && before[..before.len() - 1].ends_with('\\');
    let may_open = match word {
        "" => !before.ends_with(['.', '!', '?', ')', ']', '}']),
        _ => after_escape || matches!(word, "f" | "r" | "b" | "u" | "rf" | "fr" | "rb" | "br" | "L"),
    };
    invites_quotation(before) || may_open && !scan::is_blank(next) && next != b','
}

fn invites_quotation(before: &str) -> bool {
    before.ends_with([' ', '\n', '\t', '(', '[', '{', '=', '+'])
}

impl<'a> Salvage<'a> {
    pub(super) fn note_quote(&mut self, quote: &str) {
        let is_native = match self.setting.syntax.lexicon() {
            Lexicon::Json => quote == "\"",
            Lexicon::Gemma => quote == GEMMA_QUOTE,
            Lexicon::Python => quote != GEMMA_QUOTE,
        };
        if !is_native {
            self.note(Code::WrongQuotes);
        }
    }

    /// Reads a string, if one begins here.
    pub(super) fn string(&mut self) -> Read<Option<String>> {
        let is_raw = self.rest().starts_with("r\"") || self.rest().starts_with("r'");
        let is_raw = is_raw && self.setting.syntax.lexicon() == Lexicon::Python;
        let rest = &self.rest()[usize::from(is_raw)..];
        let is_triple = |quote: &&str| {
            quote.len() != 3 || !rest[3..].starts_with(&quote[..1]) && self.closing_triple(quote).is_some()
        };
        let quotes = [GEMMA_QUOTE, "\"\"\"", "'''", "\"", "'"];
        let Some(quote) = quotes.into_iter().filter(|quote| rest.starts_with(quote)).find(is_triple) else {
            return Ok(None);
        };
        self.note_quote(quote);
        let start = self.text.len() - rest.len() + quote.len();
        if let Some(body) = self.closed_as_in_gemma(start).filter(|_| quote == "\"") {
            self.at = start + body.len() + GEMMA_QUOTE.len();
            return Ok(Some(body.to_owned()));
        }
        let end = match quote.len() {
            1 => self.closing_quote(start, quote.as_bytes()[0])?,
            3 => self.closing_triple(quote).unwrap_or(start),
            _ => self.text[start..].find(quote).map(|len| start + len).ok_or_else(|| self.unterminated())?,
        };
        self.at = end + quote.len();
        let body = &self.text[start..end];
        let leaves_brace_open = |call: &str| call.matches('{').count() > call.matches('}').count();
        if self.unclosed_call_in(body).is_some_and(leaves_brace_open) {
            // The model began again inside the value, and the quote may belong to the new call.
            self.at = self.text.len();
            return Err(Code::AmbiguousReading.into());
        }
        if is_raw {
            self.note(Code::WrongQuotes);
        }
        if quote == GEMMA_QUOTE || is_raw {
            return Ok(Some(body.to_owned()));
        }
        self.unescape(body, quote).map(Some)
    }

    /// The text from `start` on, if the first quote in it is Gemma's own and can end a value.
    fn closed_as_in_gemma(&self, start: usize) -> Option<&'a str> {
        let rest = Some(&self.text[start..]).filter(|_| self.setting.syntax.lexicon() == Lexicon::Gemma)?;
        let body = rest[..rest.find('"')?].strip_suffix("<|")?;
        let is_value =
            !body.trim_end().ends_with([':', ',', '[']) && rest[body.len()..].starts_with(GEMMA_QUOTE);
        (is_value && self.may_follow_value(start + body.len() + GEMMA_QUOTE.len())).then_some(body)
    }

    pub(super) fn unterminated(&mut self) -> Issue {
        let cut = self.cut();
        if self.ends_with_closer() { Code::UnterminatedValue.into() } else { cut }
    }

    fn closing_triple(&self, quote: &str) -> Option<usize> {
        let start = self.at + self.rest().find(quote)? + 3;
        let end = start + self.text[start..].find(quote)?;
        self.may_follow_value(end + 3).then_some(end)
    }

    fn closing_quote(&mut self, start: usize, quote: u8) -> Read<usize> {
        let (text, bytes) = (self.text, self.text.as_bytes());
        let (mut is_quotation_open, mut has_bare_quote) = (false, false);
        let mut at = start;
        while let Some(found) = bytes.get(at..).and_then(|rest| memchr::memchr2(quote, b'\\', rest)) {
            at += found;
            let before = &text[start..at];
            if bytes[at] == b'\\' {
                if self.byte(at + 1) == Some(quote) {
                    // In `"C:\dir\"`, the last backslash escapes nothing.
                    if is_drive_path(before) && self.may_follow_value(at + 2) && !is_quotation_open {
                        return Ok(at + 1);
                    }
                    is_quotation_open = !is_quotation_open;
                }
                at += 2;
                continue;
            }
            let lacks_comma = || {
                let next_item = self.skip_blank(at + 1);
                self.is_in_array(self.stack.len())
                    && next_item > at + 1
                    && self.byte(next_item) == Some(quote)
                    && !invites_quotation(before)
            };
            let may_end = !(has_bare_quote && is_quotation_open)
                && (self.may_follow_value(at + 1) || !has_bare_quote && lacks_comma());
            if may_end {
                let could_go_on = has_bare_quote || is_quotation_open || invites_quotation(before);
                if could_go_on && scan::all_blank(&text[at + 1..]) && !self.stack.is_empty() {
                    break;
                }
                return if has_bare_quote { self.check_unescaped(start, at) } else { Ok(at) };
            }
            let next = self.byte(at + 1).unwrap_or_default();
            let is_apostrophe =
                quote == b'\'' && before.ends_with(char::is_alphanumeric) && next.is_ascii_alphabetic();
            let is_inch_mark =
                before.ends_with(|c: char| c.is_ascii_digit()) && (next == b' ' || next == b'x');
            if is_quotation_open && !is_apostrophe {
                is_quotation_open = false;
                if self.closes_call_after(at + 1) && !self.holds_opener(before) {
                    // The call plainly ends here, but this quote cannot end both the quotation and the string.
                    self.at = at + 1;
                    return Err(Code::AmbiguousReading.into());
                }
            } else if !is_apostrophe && !is_inch_mark {
                if !opens_quotation(before, next) {
                    return Err(self.after_stray_quote(at, has_bare_quote));
                }
                is_quotation_open = true;
            }
            has_bare_quote = true;
            at += 1;
        }
        Err(self.unterminated())
    }

    /// Gives up at a quote that looks like the string's end and is followed by nonsense.
    fn after_stray_quote(&mut self, at: usize, has_bare_quote: bool) -> Issue {
        if has_bare_quote {
            // Nothing tells where the value ends, so no call that follows is outside it for sure.
            self.at = self.text.len();
            return Code::AmbiguousReading.into();
        }
        self.at = at + 1;
        self.unreadable()
    }

    fn closes_call_after(&self, at: usize) -> bool {
        let end = scan::run(self.text, at, |byte| scan::is_blank(byte) || byte == b'}');
        self.text[at..end].contains('}')
            && self.markup(end).is_some_and(|markup| markup.is_exact && markup.ends_call())
    }

    fn holds_opener(&self, body: &str) -> bool {
        self.setting.syntax.markers.find_all(body).any(|(_, marker)| marker.role.starts_call())
    }

    /// What follows the last opener of a call in a value, if no closer does.
    pub(super) fn unclosed_call_in<'v>(&self, value: &'v str) -> Option<&'v str> {
        let markers = self.setting.syntax.markers.find_all(value);
        let (at, last) =
            markers.filter(|(_, each)| each.role.starts_call() || each.role.ends_call()).last()?;
        last.role.starts_call().then(|| &value[at + last.len()..])
    }

    /// Refuses a string with unescaped quotes that has run from one call into the next.
    fn check_unescaped(&mut self, start: usize, end: usize) -> Read<usize> {
        let body = &self.text[start..end];
        let mut markers = self.setting.syntax.markers.find_all(body);
        let first = markers.find(|(_, marker)| marker.role.starts_call() || marker.role == Role::CallClose);
        if first
            .is_some_and(|(at, marker)| !marker.role.starts_call() && body[..at].trim_end().ends_with('}'))
        {
            self.at = end + 1;
            return Err(Code::AmbiguousReading.into());
        }
        self.note(Code::UnescapedQuote);
        Ok(end)
    }

    /// Reads a string that has its closing quote only.
    pub(super) fn string_without_opener(&mut self) -> Read<String> {
        let is_gemma = self.setting.syntax.lexicon() == Lexicon::Gemma;
        let quote = if is_gemma { GEMMA_QUOTE } else { "\"" };
        let rest = self.rest();
        let is_structure = |c| matches!(c, '}' | '{' | '\n' | '<') && !is_gemma;
        let body = rest.split_once(quote).map(|split| split.0).filter(|body| {
            !body.is_empty()
                && self.text[..self.at].trim_end().ends_with([':', '=', ',', '['])
                && !body.starts_with([',', '}', ']', ')', ':', '=', '<', '|'])
                && !body.contains(is_structure)
                && !body.trim_end().ends_with([',', ':', '='])
                && !self.holds_opener(body)
                && self.may_follow_value(self.at + body.len() + quote.len())
        });
        let Some(body) = body else {
            let is_half_quote = GEMMA_QUOTE.starts_with(rest);
            return Err(if is_half_quote { self.cut() } else { self.unreadable() });
        };
        self.note(Code::MissingQuote);
        self.at += body.len() + quote.len();
        if is_gemma { Ok(body.to_owned()) } else { self.unescape(body, quote) }
    }

    fn unescape(&mut self, body: &str, quote: &str) -> Read<String> {
        let lexicon = self.setting.syntax.lexicon();
        let is_forbidden = |byte: u8| byte < 0x20 && (byte != b'\t' || lexicon != Lexicon::Python);
        if quote.len() != 3 && body.bytes().any(is_forbidden) {
            self.note(Code::ControlCharacter);
        }
        let (text, all_valid) = backslashes::decode(body, lexicon)?;
        if all_valid {
            return Ok(text);
        }
        let careless = backslashes::decode_careless(body, lexicon, quote)?;
        // Python itself keeps the backslash of an unknown escape.
        if lexicon != Lexicon::Python || careless != text {
            self.note(Code::InvalidEscape);
        }
        Ok(careless)
    }
}
