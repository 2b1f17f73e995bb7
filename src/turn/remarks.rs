//! Sentences are never debris. Of the stray text before or between the calls of a group, markers, their
//! remains and lone tokens are dropped. Its sentences are content, and its thoughts are reasoning.

use std::ops::Range;

use super::{Machine, Voice};
use crate::Code;
use crate::dialect::{Role, Syntax};
use crate::lex::{mention, stray};
use crate::limits::MAX_TOKEN;
use crate::scan::{self, Ahead};

/// A line of stray text, or the part of one between markup.
struct Line {
    span: Range<usize>,
    voice: Voice,
}

/// What the opener before some stray text is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Opener {
    Sound,
    Debris,
}

impl Machine {
    /// Passes `text`: an opener that ends at `from`, if there is one, and the stray text before a call.
    pub(super) fn pass_stray_text(&mut self, text: &str, from: usize, opener: Opener) {
        let mut passed = if opener == Opener::Sound { from } else { 0 };
        let last = text.trim_end().len();
        for Line { span, voice } in lines_of_words(text, from, self.syntax) {
            // The blank space around words keeps them apart from others.
            let start = span.start - scan::trailing_blank(&text.as_bytes()[passed..span.start]);
            let end = scan::skip_blank(text, span.end).min(last);
            self.drop_unless_blank(&text[passed..start]);
            self.release_parked();
            if voice == Voice::Reasoning && start > passed {
                self.record.mark(voice);
            }
            self.record.say(voice, &text[start..end], self.offset + start, self.syntax);
            passed = end;
        }
        self.drop_unless_blank(&text[passed..]);
    }

    /// Passes `text`: the opener of a section, which ends at `from`, and what stands before its first call.
    /// One line that is no sentence is noise there, as it is to other parsers.
    pub(super) fn pass_start_of_section(&mut self, text: &str, from: usize) {
        let noise = text[from..].trim();
        let is_one_line = lines(text, from, self.syntax).len() == 1;
        let has_marker = self.syntax.markers.find_all(noise).next().is_some();
        if is_one_line && !has_marker && !stray::is_sentence(noise) {
            self.drop_unless_blank(&text[from..]);
        } else {
            self.pass_stray_text(text, from, Opener::Sound);
        }
    }

    fn drop_unless_blank(&mut self, text: &str) {
        if !scan::all_blank(text) {
            self.drop_debris(text, Code::Debris);
        }
    }
}

/// The lines of `text[from..]` that are the model's words, without the blank space around them.
fn lines_of_words(text: &str, from: usize, syntax: &Syntax) -> Vec<Line> {
    if is_lone_token(text[from..].trim(), syntax) {
        return Vec::new();
    }
    let mut found = lines(text, from, syntax);
    found.retain(|line| line.voice == Voice::Reasoning || is_words(&text[line.span.clone()], syntax));
    found
}

fn is_lone_token(text: &str, syntax: &Syntax) -> bool {
    if text.len() > MAX_TOKEN || text.contains(char::is_whitespace) {
        return false;
    }
    !mention::has_sentence(text) && syntax.markers.find_all(text).next().is_none()
}

/// Whether a line is more than a stray token, or the start of a call that was broken off.
fn is_words(line: &str, syntax: &Syntax) -> bool {
    if !line.contains(char::is_alphabetic) {
        return false;
    }
    let has_space = line.contains(' ');
    if !has_space && syntax.words.name_prefixes().any(|prefix| line.starts_with(prefix)) {
        return false;
    }
    if stray::is_sentence(line) || mention::has_sentence(line) {
        return true;
    }
    has_space && !stray::has_structure(line)
}

/// Splits `text[from..]` at line breaks and markup.
fn lines(text: &str, from: usize, syntax: &Syntax) -> Vec<Line> {
    let mut found = Vec::new();
    let mut voice = Voice::Content;
    let mut add = |span: Range<usize>, voice| {
        let line = text[span].trim_ascii();
        if !line.is_empty() {
            found.push(Line { span: scan::span_in(text, line), voice });
        }
    };
    let mut start = from;
    let mut at = from;
    while at < text.len() {
        let Some((len, role)) = break_at(text, at, syntax) else {
            at = text.ceil_char_boundary(at + 1);
            continue;
        };
        add(start..at, voice);
        match role {
            Some(Role::ReasoningOpen) => voice = Voice::Reasoning,
            Some(Role::ReasoningClose) => voice = Voice::Content,
            _ => {}
        }
        at += len;
        start = at;
    }
    add(start..at, voice);
    found
}

/// The length of the line break, the marker or the garbled marker at `at`, and the marker's role.
fn break_at(text: &str, at: usize, syntax: &Syntax) -> Option<(usize, Option<Role>)> {
    let (before, rest) = text.split_at(at);
    if rest.starts_with('\n') {
        return Some((1, None));
    }
    if let Ok(Some(marker)) = syntax.markers.at(Ahead::whole(text), at) {
        let is_quoted = before.ends_with('`') && rest[marker.len()..].starts_with('`');
        if is_quoted || marker.is_word() {
            return None;
        }
        return Some((marker.len(), Some(marker.role)));
    }
    // A marker that is an ordinary word begins as other words do.
    let fragment = syntax.markers.fragment(rest).filter(|fragment| !fragment.of.is_word())?;
    Some((garbled_end(rest, fragment.len, syntax), None))
}

/// Where a marker ends whose first `len` bytes are right: at its last sign, or where other text begins.
fn garbled_end(text: &str, len: usize, syntax: &Syntax) -> usize {
    for (at, character) in text.char_indices().skip_while(|&(at, _)| at < len) {
        let is_in_marker = character.is_ascii_graphic() || syntax.bodies.is_sign(character);
        if !is_in_marker || matches!(syntax.markers.at(Ahead::whole(text), at), Ok(Some(_))) {
            return at;
        }
        if matches!(character, '>' | ']') {
            return at + 1;
        }
    }
    text.len()
}
