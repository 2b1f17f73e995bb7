//! The edges of a value between tags.

use super::{Place, Side};
use crate::dialect::{Remains, Role};
use crate::lex::{Markup, stray};
use crate::limits::MAX_TOKEN;
use crate::read::raw;
use crate::salvage::read::{Edge, Form, Value};
use crate::{Code, scan};

impl Place<'_> {
    pub(super) fn is_plain_in_tags(&self, is_framed: bool) -> bool {
        let tags = self.case.syntax().tags();
        let remains =
            if self.side == Side::Start { Remains::before_raw(tags) } else { Remains::after_raw(tags) };
        if self.touches(&remains) || self.ends_in_word_of_closer(&remains) {
            return false;
        }
        let has_break = self.is_beside_line_break();
        match (self.edge(), self.side) {
            // Another dialect's closer may follow the text's own last line break.
            (_, Side::End) if has_break && self.text.contains('\n') && self.is_before_foreign_closer() => {
                false
            }
            (Edge::Written | Edge::BesideRepair, _) => true,
            // A line break shows where the value begins.
            (_, Side::Start) if is_framed && has_break => !self.may_hold_end_of_tag(),
            (Edge::Garbled, Side::Start) => !self.has_words_at_edge(&remains),
            // The closer may be that of a dialect which frames its values.
            (Edge::Garbled, Side::End) if !is_framed && self.text.ends_with('\n') => false,
            // In a stretch of XML, an odd closer may be the value's own.
            (Edge::Garbled, Side::End) => Markup::find_all(self.text, self.case.syntax()).next().is_none(),
            (_, Side::End) if is_framed && has_break => {
                self.is_clear_of(&remains) && !self.has_stray_line() && !self.has_lone_bracket()
            }
            // The line break may be padding, or the end of the text's last line.
            (Edge::LostMarker | Edge::LostToken, Side::End)
                if has_break && self.text.contains(char::is_whitespace) =>
            {
                false
            }
            (Edge::LostMarker, Side::End) if is_framed && self.begins_line() => false,
            (Edge::LostMarker, _) => self.is_clear_of(&remains) && !self.has_stray_token(),
            (Edge::LostToken, _) => self.is_clear_of(&remains) && self.is_phrase(),
            (Edge::LostSign, _) => false,
        }
    }

    /// Whether a raw value ends in the name of an attribute, which a broken tag may have lost.
    pub(super) fn may_have_moved_label(&self) -> bool {
        let Some((_, word)) = self.text.rsplit_once(' ').filter(|_| self.value.is_raw()) else {
            return false;
        };
        self.case.reading.repairs.has(Code::MalformedMarkup) && self.case.syntax().words.is_own_label(word)
    }

    pub(super) fn echoes_its_tags(&self) -> bool {
        let Some(tags) = self.case.syntax().tags().filter(|_| self.value.is_raw()) else { return false };
        raw::echoes_its_tags(&self.case.text[..self.value.span.start], self.text, tags)
    }

    /// Whether a text stands after two openers that name no key. The second may be its own start.
    pub(super) fn follows_doubled_opener(&self) -> bool {
        let Some(tags) = self.case.syntax().tags().filter(|tags| tags.has_key_tag()) else { return false };
        if self.side == Side::End || !matches!(self.value.form, Form::Tagged { .. }) {
            return false;
        }
        let before = &self.case.text[..self.value.span.start];
        let key_closer = tags.after_key[0].literal().unwrap_or_default();
        tags.header_ends().any(|opener| {
            let Some(rest) = before.strip_suffix(opener) else { return false };
            rest.trim_end().trim_end_matches(key_closer).ends_with(opener)
        })
    }

    /// Whether a text is followed by the start of its closer, and then by the closer. That start may be its own end.
    pub(super) fn precedes_restarted_closer(&self) -> bool {
        let Some(tags) = self.case.syntax().tags() else { return false };
        let (Side::End, Form::Tagged { is_framed, .. }) = (self.side, self.value.form) else { return false };
        let after = self.case.text[self.value.span.end..].trim_start();
        let Some(starts) = starts_before(tags.closer, after) else { return false };
        // A framed value would have its line break after that end.
        !starts.is_empty() && (!is_framed || starts.ends_with('\n'))
    }

    /// Whether a raw value begins like the end of its opening tag, which may have been doubled or moved.
    pub(super) fn may_repeat_end_of_tag(&self) -> bool {
        let Some(tags) = self.case.syntax().tags() else { return false };
        if self.side == Side::End {
            return false;
        }
        if self.case.reading.is_well_formed {
            return self.value.is_raw() && tags.is_doubled_by(self.text);
        }
        if tags.special_end().is_some_and(|end| self.near().contains(end)) {
            return true;
        }
        // The rest of a tag is signs and words without a space, up to its end.
        let rest =
            self.near().split_once('>').map(|(rest, _)| rest).filter(|rest| !rest.contains(['<', ' ']));
        tags.is_doubled_by(self.text) || rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('"'))
    }

    /// Whether the line breaks around a value may be those with which another dialect frames its values.
    pub(super) fn may_be_framed(&self) -> bool {
        let Form::Tagged { is_framed, .. } = self.value.form else { return false };
        if self.case.reading.is_well_formed {
            return false;
        }
        if is_framed {
            // Where the dialect writes none, a line break on one side only may be the value's own.
            let writes_none = self.case.syntax().tags().is_some_and(|tags| !tags.framed);
            return writes_none && self.side == Side::End && !self.is_beside_line_break();
        }
        let has_breaks =
            |(value, text): (&Value, &str)| value.is_raw() && text.starts_with('\n') && text.ends_with('\n');
        let has_drifted =
            self.case.reading.repairs.has(Code::WrongWrapper) || self.case.values().any(has_breaks);
        has_drifted && self.text.ends_with('\n')
    }

    fn is_before_foreign_closer(&self) -> bool {
        let next = scan::skip_blank(self.case.text, self.value.span.end);
        let Some(closer) = Markup::at(self.case.text, next, self.case.syntax()) else { return false };
        let is_own = closer.sigil.is_empty() && self.case.syntax().words.own_tag(closer.word).is_some();
        closer.is(Role::ValueClose) && !closer.is_exact && !is_own
    }

    fn begins_line(&self) -> bool {
        self.case.text[..self.value.span.start].ends_with('\n')
    }

    fn is_beside_line_break(&self) -> bool {
        match self.side {
            Side::Start => self.begins_line(),
            Side::End => self.case.text[self.value.span.end..].starts_with(['\n', '\r']),
        }
    }

    fn ends_in_word_of_closer(&self, remains: &Remains) -> bool {
        let repeats_key = self.case.syntax().tags().is_some_and(|tags| tags.elements);
        let keys = self.case.reading.arguments.iter().map(|(key, _)| key.as_str()).filter(|_| repeats_key);
        self.side == Side::End
            && keys.chain(remains.words.iter().copied()).any(|word| self.text.ends_with(word))
    }

    fn has_words_at_edge(&self, remains: &Remains) -> bool {
        remains.words.iter().any(|word| self.text.trim_start().starts_with(word))
    }

    /// Whether the last of several lines is a token or a remark, which may stand for the closer's line.
    fn has_stray_line(&self) -> bool {
        let Some((_, line)) = self.text.rsplit_once('\n') else { return false };
        if line.len() <= MAX_TOKEN && !line.trim().contains(' ') {
            return true;
        }
        stray::is_sentence(line.trim()) && !stray::has_structure(line)
    }

    /// Whether one of the value's first lines may end in the sign that its tag lacks.
    fn may_hold_end_of_tag(&self) -> bool {
        self.near().lines().any(|line| line.trim_end().ends_with('>') && !line.contains('<'))
    }
}

/// What `text` has before its first `closer`, if that is only starts of the closer and blank space.
fn starts_before<'t>(closer: &str, text: &'t str) -> Option<&'t str> {
    // A start may break off at any sign, as the first does in `]<]<` of `]<]minimax`.
    let mut reach = 0;
    for (at, sign) in text.char_indices() {
        if at > reach {
            break;
        }
        let len = text[at..].bytes().zip(closer.bytes()).take_while(|(own, due)| own == due).count();
        if len == closer.len() {
            return Some(&text[..at]);
        }
        reach = reach.max(at + if sign.is_whitespace() { sign.len_utf8() } else { len });
    }
    None
}
