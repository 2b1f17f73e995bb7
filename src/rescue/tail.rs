//! The tail of a broken call: its closers, and what they show about whether it is over.

use super::markup::Markup;
use super::{Read, Salvage};
use crate::dialect::Role;
use crate::scan;
use crate::{Code, Issue};

/// How a call ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    /// With its closer, or where the next call begins.
    Closed,
    /// Another call follows inside the same wrapper.
    NextItem,
    /// The closer is missing, and prose follows.
    Prose,
    /// The output ended first.
    Open,
}

impl Salvage<'_> {
    pub(super) fn tail(&mut self) -> Read<Ending> {
        if self.pass_separator() {
            return Ok(Ending::NextItem);
        }
        let is_closed = self.pass_closers();
        let next = self.skip_blank(self.at);
        let lacks_bracket = !self.stack.is_empty();
        let needs_closer = self.needs_closer() && !is_closed;
        let markup = self.markup(next);
        let is_last = next == self.text.len() || markup.is_some_and(|markup| markup.is(Role::End));
        // An item before a cut is whole in itself, whatever its list lacks.
        if !(self.is_in_list && self.setting.reason != crate::Reason::Stop && is_last) {
            if lacks_bracket {
                self.note(Code::MissingBracket);
            }
            if needs_closer && self.setting.is_marked {
                self.note(Code::MissingCloser);
            }
        }
        if is_last {
            let is_open = !is_closed && (needs_closer || lacks_bracket || self.draft.ran_out);
            return Ok(if is_open { Ending::Open } else { Ending::Closed });
        }
        if markup.is_some_and(|markup| markup.starts_call() || markup.is_closer()) {
            self.stack.clear();
            return Ok(Ending::Closed);
        }
        self.check_sequel(next, is_closed)?;
        Ok(if needs_closer { Ending::Prose } else { Ending::Closed })
    }

    fn needs_closer(&self) -> bool {
        let syntax = self.setting.syntax;
        syntax.has_call_closer() && (self.setting.is_marked || !syntax.has_markerless_form())
    }

    /// Whether a call without a head begins here: `{`, or Python's `name(`.
    pub(super) fn starts_item(&self, at: usize) -> bool {
        let name_end = scan::run(self.text, at, scan::is_name);
        self.byte(name_end) == Some(if name_end == at { b'{' } else { b'(' })
    }

    /// Moves to the next call in a list or a sequence, if there is one.
    fn pass_separator(&mut self) -> bool {
        let next = scan::run(self.text, self.at, |byte| scan::is_blank(byte) || b",;})".contains(&byte));
        let gap = self.text[self.at..next].trim();
        let is_sequence = self.draft.has_envelope && self.byte(next) == Some(b'{') || gap.contains(',');
        if self.draft.has_tags || !self.starts_item(next) || !is_sequence && self.stack.is_empty() {
            return false;
        }
        if gap.contains(['}', ')']) {
            self.note(Code::WrongBracket);
        } else if self.is_in_list && gap != "," {
            self.note(Code::WrongPunctuation);
        }
        self.at = next;
        true
    }

    /// Passes closers of all kinds up to the call's own. Returns whether that one, or one in its place, came.
    fn pass_closers(&mut self) -> bool {
        let mut is_closed = false;
        loop {
            let at = self.skip_blank(self.at);
            let Some(byte) = self.byte(at) else { return is_closed };
            self.at = match self.markup(at) {
                Some(markup) if is_closed && (markup.is_exact || !markup.closes_markup()) => return true,
                _ if self.is_half_written_closer(at) && !is_closed => {
                    self.note(Code::MissingCloser);
                    self.text.len()
                }
                Some(markup) if markup.is_closer() || markup.is_empty => {
                    is_closed |= self.pass_closer(&markup);
                    markup.end
                }
                None if self.closes_fence(at) => {
                    self.is_fenced = false;
                    scan::run(self.text, at, |byte| byte == b'`')
                }
                None if is_closed => return true,
                None if byte == b']' && self.stack.pop().is_some() => at + 1,
                None if b"}])>,;".contains(&byte) || byte == b'"' && self.is_stray_quote(at) => {
                    self.note(if b",;".contains(&byte) {
                        Code::WrongPunctuation
                    } else {
                        Code::WrongBracket
                    });
                    at + 1
                }
                _ => return is_closed,
            };
        }
    }

    /// Whether backticks at `at` end a fence around the arguments, even one that was never opened.
    pub(super) fn closes_fence(&self, at: usize) -> bool {
        let ticks = self.text[at..].bytes().take(8).take_while(|&byte| byte == b'`').count();
        let precedes_closer =
            || self.markup(self.skip_blank(at + ticks)).is_some_and(|next| next.is_exact && next.ends_call());
        self.is_fenced && ticks >= 3 || ticks > 0 && (self.is_fenced || ticks >= 3) && precedes_closer()
    }

    /// Returns whether the closer ends the call.
    fn pass_closer(&mut self, markup: &Markup) -> bool {
        let ends_call = markup.is(Role::CallClose) || markup.is(Role::SectionClose) || markup.is_empty;
        match markup.role() {
            Some(Role::SectionClose) if markup.is_exact => self.note(Code::MissingCloser),
            Some(Role::CallClose | Role::NameClose) if markup.is_exact => {}
            _ if markup.ends_call() => self.note(Code::WrongWrapper),
            _ if markup.is_empty || self.closes_shorthand(markup) => {}
            _ => self.note(Code::StrayCloser),
        }
        ends_call && markup.is_terminated || self.closes_shorthand(markup) && !self.setting.is_marked
    }

    /// Whether the quote at `at` is all that stands between the arguments and the call's end.
    pub(super) fn is_stray_quote(&self, at: usize) -> bool {
        let is_in_json = self.draft.repairs.has(Code::MixedSyntax);
        let next = scan::run(self.text, at + 1, |byte| scan::is_blank(byte) || is_in_json && byte == b'}');
        next == self.text.len() || self.is_boundary(next)
    }

    /// Whether the output ends in the start of a closer. The start of an opener promises more.
    pub(super) fn is_half_written_closer(&self, at: usize) -> bool {
        let rest = &self.text[at..];
        if rest.len() > 48 || !rest.starts_with('<') {
            return false;
        }
        let rest = rest.trim_end();
        let begins = |wanted: fn(Role) -> bool| {
            let mut markers = self.setting.syntax.markers.exact();
            markers.any(|marker| {
                wanted(marker.role) && marker.len() > rest.len() && marker.text.starts_with(rest)
            })
        };
        let begins_closer = begins(|role| role.ends_call() || matches!(role, Role::End | Role::ValueClose));
        begins_closer && !(self.draft.has_tags && begins(Role::is_opener))
    }

    pub(super) fn ends_with_closer(&self) -> bool {
        let text = self.text.trim_end();
        let mut markers = self.setting.syntax.markers.exact();
        markers.any(|marker| {
            matches!(marker.role, Role::CallClose | Role::SectionClose) && text.ends_with(&marker.text)
        })
    }

    /// Refuses a call that is followed by what may be the rest of its arguments.
    fn check_sequel(&mut self, at: usize, is_closed: bool) -> Read {
        let rest = &self.text[at..];
        let line = rest[..rest.floor_char_boundary(4096)].lines().next().unwrap_or_default().trim_end();
        let is_leftover = rest.starts_with(['"', '\'', ':', '=', '\\', '<', '{'])
            || line.ends_with('}')
            || line.ends_with(")]");
        let has_orphan = self.has_orphan_after(at, |markup| {
            markup.is_exact && (markup.is(Role::CallClose) || markup.is(Role::ValueClose))
        });
        if is_closed && !(has_orphan && self.draft.needs_sure_end()) || !is_leftover && !has_orphan {
            return Ok(());
        }
        self.at = at;
        let is_half_tag = rest.starts_with('<') && !rest.contains('>');
        Err(if is_half_tag {
            self.cut()
        } else {
            Issue { code: Code::AmbiguousReading, ..self.unreadable() }
        })
    }
}

impl super::Draft<'_> {
    /// Whether the end of some value was a guess, which an orphan closer later on would disprove.
    fn needs_sure_end(&self) -> bool {
        self.is_doubtful
            || [Code::UnescapedQuote, Code::MissingBracket, Code::MissingCloser, Code::WrongCloser]
                .iter()
                .any(|&code| self.repairs.has(code))
    }
}
