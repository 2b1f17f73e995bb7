//! Stray text beside a call: the *ruin* of a marker whose pieces were dropped, doubled or swapped, such as
//! `tools<|sep|>`, and remarks inside a call's markup.
//!
//! It counts as markup only right beside a call. Anywhere else the same bytes may be XML or code.

use super::calls::{Claim, Entry};
use super::probe::{AfterOpener, Probe};
use super::remarks::Opener;
use super::{Machine, Section};
use crate::Code;
use crate::dialect::{Marker, Role};
use crate::lex::mention;
use crate::limits::{LOOK_AHEAD, MAX_DEBRIS};
use crate::scan::{self, Ahead, More};

/// Signs of the markup of any dialect.
const SIGNS: [char; 9] = ['<', '>', '/', '|', '｜', '▁', '}', ']', ':'];

impl Machine {
    /// Passes stray text that follows a call, or a ruin that begins a line and is followed by an opener.
    pub(super) fn stray_text(&mut self, ahead: Ahead) -> Result<Option<usize>, More> {
        if self.reasoning_closer.is_some() || self.is_quoted() {
            return Ok(None);
        }
        let window = ahead.within(LOOK_AHEAD);
        let mut len = 0;
        if self.is_after_call {
            len = self.ruin_after_call(window)?;
        } else if self.quotes.is_at_line_start() && !self.quotes.is_in_indented_block() {
            len = self.ruin_before_opener(window)?;
        }
        if len > 0 {
            self.drop_debris(&ahead.text[..len], Code::Debris);
        } else if self.is_after_call && self.section == Section::Open {
            len = self.probe().remark_between_calls(window)?;
            self.pass_stray_text(&ahead.text[..len], 0, Opener::Sound);
        }
        if len == 0 {
            return Ok(None);
        }
        self.calls_end = self.offset + len;
        Ok(Some(len))
    }

    /// Enters the call that follows `text`: its opener, which ends at `from`, and a remark. A sentence stays content.
    pub(super) fn pass_remark(&mut self, text: &str, from: usize) -> usize {
        self.pass_stray_text(text, from, Opener::Debris);
        self.enter(Entry::flawed(Claim::Marked, Code::MalformedMarkup));
        text.len()
    }

    fn ruin_after_call(&self, ahead: Ahead) -> Result<usize, More> {
        let len = self.probe().ruin_len(ahead)?;
        if len == 0 {
            return Ok(0);
        }
        let ends_line = matches!(ahead.byte(len)?, None | Some(b'\n' | b'\r'));
        if !ends_line && self.syntax.markers.at(ahead, len)?.is_none() {
            return Ok(0);
        }
        let text = &ahead.text[..len];
        // On a line of its own, a word or an opening sign may begin the rest of the answer.
        let is_debris = if text.contains(|c: char| c.is_ascii_alphabetic()) {
            text.contains(['<', '>', '｜'])
        } else {
            text.contains(['>', '}', ']']) || text.contains("</")
        };
        Ok(if is_debris || self.offset == self.calls_end { len } else { 0 })
    }

    fn ruin_before_opener(&self, ahead: Ahead) -> Result<usize, More> {
        let len = self.probe().ruin_len(ahead)?;
        let text = &ahead.text[..len];
        // These begin a quote.
        if len == 0 || text.starts_with(['>', '`', '"']) {
            return Ok(0);
        }
        let is_special = text.contains(['|', '｜']) && text.contains(|c: char| c.is_ascii_alphabetic());
        let next = if is_special { ahead.skip_blank(len)? } else { len };
        let Some(opener) = self.syntax.markers.at(ahead, next)? else { return Ok(0) };
        if !matches!(opener.role, Role::CallOpen | Role::SectionOpen) {
            return Ok(0);
        }
        let is_call = is_special || self.probe().begins_whole_call(opener, ahead.from(next))?;
        Ok(if is_call || opener.role == Role::SectionOpen { len } else { 0 })
    }
}

impl Probe<'_> {
    /// How far the text is made of the pieces of markers, up to the next marker or the body of a call.
    pub fn ruin_len(self, ahead: Ahead) -> Result<usize, More> {
        let mut at = 0;
        while ahead.byte(at)?.is_some() && self.syntax.markers.at(ahead, at)?.is_none() {
            let Some(next) = ahead.text[at..].chars().next() else { break };
            let end = if SIGNS.contains(&next) || self.syntax.bodies.is_sign(next) {
                at + next.len_utf8()
            } else {
                self.markup_word_end(ahead, at)?
            };
            if end == at || at > 0 && self.begins_body(ahead, at)? {
                break;
            }
            if end > MAX_DEBRIS {
                return Ok(0);
            }
            at = end;
        }
        Ok(at)
    }

    /// Whether such pieces are more than a word, or a word and the signs of prose.
    pub fn is_ruin(self, pieces: &str) -> bool {
        let has_sign = pieces.contains(|c: char| SIGNS.contains(&c) && c != ':');
        let is_compound = pieces.contains('_') && self.syntax.bodies.words().any(|word| word == pieces);
        (has_sign || is_compound) && !pieces.starts_with('>')
    }

    /// Where the word of some marker that stands at `at` ends, or `at` if there is none.
    fn markup_word_end(self, ahead: Ahead, at: usize) -> Result<usize, More> {
        // Every line is asked this, and the first letter rules out most words.
        let first = ahead.text.as_bytes()[at];
        for word in self.syntax.bodies.words() {
            if word.as_bytes()[0] == first && ahead.has(at, word)? {
                return Ok(at + word.len());
            }
        }
        // Prose is not held back for the words of other dialects.
        if at == 0 {
            return Ok(at);
        }
        let end = ahead.run(at, |byte| byte.is_ascii_alphabetic() || byte == b'_')?;
        Ok(if self.syntax.words.is_tag(&ahead.text[at..end]) { end } else { at })
    }

    /// The length of the text up to the next call of an open section, unless that text quotes the call.
    fn remark_between_calls(self, ahead: Ahead) -> Result<usize, More> {
        let Some((at, marker)) = self.next_marker_of_calls(ahead, 0)? else { return Ok(0) };
        let remark = ahead.text[..at].trim_end();
        let is_token = !remark.bytes().any(scan::is_blank);
        if marker.role != Role::CallOpen || !is_token && remark.contains(['`', '~', '>', '"']) {
            return Ok(0);
        }
        // In a script without spaces, the first words of a sentence about the opener would pass for a token.
        if mention::is_among_ideographs(&ahead.text[..at], ahead.from(at + marker.len()))? {
            return Ok(0);
        }
        // It may be a call that has lost its opener.
        if self.mentions_tool(remark) {
            return Ok(0);
        }
        Ok(if self.begins_whole_call(marker, ahead.from(at))? { remark.len() } else { 0 })
    }

    fn mentions_tool(self, text: &str) -> bool {
        self.tools().any(|tool| text.contains(&tool.name)) && text.contains(['{', '(', '<'])
    }

    /// The next marker from `at` on, apart from those of reasoning.
    pub fn next_marker_of_calls(
        self,
        ahead: Ahead,
        mut at: usize,
    ) -> Result<Option<(usize, &'static Marker)>, More> {
        while let Some(lead) = self.syntax.markers.next_lead(ahead.text, at) {
            match self.syntax.markers.at(ahead, lead)? {
                Some(marker) if is_stray_marker(marker) => at = lead + marker.len(),
                Some(marker) => return Ok(Some((lead, marker))),
                None => at = lead + 1,
            }
        }
        ahead.at_end(None)
    }

    /// What follows an opener that ends at `from`, if a token or a short remark stands before the rest of a call.
    pub fn after_remark(self, ahead: Ahead, from: usize) -> Result<AfterOpener, More> {
        let mut at = from;
        while let Some(byte) = ahead.byte(at)? {
            if !scan::is_blank(byte) && self.begins_body(ahead, at)? {
                return Ok(self.before_body(&ahead.text[from..at], byte, at));
            }
            match self.syntax.markers.at(ahead, at)? {
                Some(marker) if is_stray_marker(marker) => at += marker.len(),
                Some(marker) if is_inside_call(marker) => return Ok(AfterOpener::Call),
                Some(_) => break,
                None if ahead.has(at, "```")? => break,
                None => at = ahead.text.ceil_char_boundary(at + 1),
            }
        }
        Ok(AfterOpener::Prose)
    }

    /// Text that may be part of the call, or of its name, is left to the salvage.
    fn before_body(self, remark: &str, first: u8, body: usize) -> AfterOpener {
        let may_join_name = scan::is_name(first) && !remark.trim_end_matches(' ').ends_with(['\n', '>']);
        let begins_with_tool = remark.split_whitespace().next().is_some_and(|word| self.resolves(word));
        if may_join_name || begins_with_tool || remark.contains(['{', '"', '=']) {
            return AfterOpener::Call;
        }
        AfterOpener::Remark { body }
    }
}

/// A marker of reasoning means nothing inside a call, unless it also ends a message.
fn is_stray_marker(marker: &Marker) -> bool {
    matches!(marker.role, Role::ReasoningOpen | Role::ReasoningClose) && !marker.ends_message()
}

fn is_inside_call(marker: &Marker) -> bool {
    matches!(marker.role, Role::KeyOpen | Role::ValueOpen | Role::Separator | Role::Quote)
}
