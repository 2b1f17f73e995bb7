//! Where a raw value ends.
//!
//! There are two strategies. The first takes tags inside the value to nest, and ends it at its own closer.
//! If that finds no end, the second ends it at the first wrong closer, or where one is plainly missing.

use super::markup::{Kind, Markup};
use super::tags::Header;
use super::{Read, Salvage};
use crate::dialect::Role;
use crate::json::Members;
use crate::read::raw;
use crate::{Code, Issue, scan};

pub(super) struct End {
    value: usize,
    /// Where reading goes on.
    resume: usize,
    repair: Option<Code>,
}

/// Whether a value begins with what may be the rest of its own opening tag.
fn has_tag_end(value: &str) -> bool {
    let end = scan::run(value, 0, |byte| scan::is_key(byte) || b"\"'= ".contains(&byte));
    let (word, rest) = value.split_at(end);
    let is_attribute = word.contains("=\"") && word.ends_with('"') || word.starts_with(['"', '\'']);
    value.is_empty()
        || value.starts_with(':')
        || is_attribute && matches!(rest.trim_end(), "" | "/>")
        || rest.trim_end() == ">"
        || word.contains(['"', '=']) && (rest.starts_with('>') || rest.starts_with("<|sep|>"))
}

/// Whether a value that lacks its closer ends in what may be left of one.
fn ends_in_ruin(header: &Header, value: &str) -> bool {
    let value = value.trim_end();
    let tail = &value[value.floor_char_boundary(value.len().saturating_sub(24))..];
    let bare = tail.trim_end_matches(['<', '/', '>', '|', '｜']);
    tail.ends_with('<')
        || tail.ends_with("</")
        || tail.ends_with("</think>")
        || tail.contains("DSML")
        || tail.contains("<|")
        || !header.is_element && bare.ends_with(header.word)
}

impl<'a> Salvage<'a> {
    pub(super) fn raw_value(&mut self, header: &Header, earlier: &Members) -> Read<&'a str> {
        let nested = if self.nests { self.nested_end(header) } else { None };
        let end = match nested {
            Some(end) => end,
            None => self.flat_end(header, earlier)?,
        };
        let written = &self.text[header.value_at..end.value];
        let is_padded = self.text[..self.at].ends_with('\n');
        let has_orphan = self.inspect(header, end.value);
        if let Some(tool) = self.draft.tool {
            let is_inside = |key: &&str| raw::holds_header(written, key, end.repair.is_some());
            self.draft.swallowed.extend(tool.shape().keys().filter(is_inside).map(str::to_owned));
        }
        let lost_end = header.lacks_end && has_tag_end(written);
        if lost_end
            || end.repair.is_some()
                && (has_orphan || ends_in_ruin(header, written) || self.holds_restart(written))
            || has_orphan && self.holds_unclosed_tag(header, written)
            || self.ends_in_opener(written)
            || header.word == "arg_value" && written.starts_with("</arg_key>")
        {
            self.at = end.resume;
            return Err(Issue::new(
                Code::AmbiguousReading,
                "A value cannot be told from the broken tags around it.",
            ));
        }
        self.draft.raw_values.push(header.value_at..end.value);
        self.at = end.resume;
        if let Some(repair) = end.repair {
            self.note(repair);
        }
        Ok(match end.repair {
            _ if header.is_framed => raw::unframe(written),
            // The newline before the next tag was padding.
            Some(Code::MissingCloser) if is_padded => written.strip_suffix('\n').unwrap_or(written),
            _ => written,
        })
    }

    /// Whether the model began again inside a value, so that the tags which follow are the new call's.
    fn holds_restart(&self, value: &str) -> bool {
        self.unclosed_call_in(value)
            .is_some_and(|call| self.setting.gate.offers(&call[..scan::run(call, 0, scan::is_name)]))
    }

    /// Each place where a tag may begin, for as long as there is fuel.
    fn tags_from(&self, start: usize) -> impl Iterator<Item = (usize, Markup<'a>)> + use<'a> {
        let (text, syntax, fuel) = (self.text, self.setting.syntax, self.setting.fuel);
        let mut previous = 0;
        let paid = move |found: &usize| {
            let cost = 1 + (found - std::mem::replace(&mut previous, *found)) / 64;
            fuel.spend(cost)
        };
        let rest = if fuel.is_spent() { &[] } else { &text.as_bytes()[start..] };
        // The search past the last tag costs too.
        memchr::memchr_iter(b'<', rest)
            .chain([rest.len()])
            .take_while(paid)
            .filter(move |&found| found < rest.len())
            .filter_map(move |found| Some((start + found, Markup::at(text, start + found, syntax)?)))
    }

    fn is_talked_about(&self, header: &Header, at: usize) -> bool {
        scan::ends_in_prose(&self.text[header.value_at..at])
    }

    pub(super) fn nested_end(&self, header: &Header) -> Option<End> {
        let (mut depth, mut is_in_inner_call, mut after_inner_value) = (0_usize, false, 0);
        for (at, markup) in self.tags_from(header.value_at) {
            let is_own = header.is_closed_by(&markup);
            if markup.word == header.word && markup.sigil == header.sigil && !markup.is_closer() {
                depth += usize::from(markup.is_terminated);
            } else if is_own && depth > 0 {
                (depth, after_inner_value) = (depth - 1, markup.end);
            } else if depth == 0 && (is_own || self.is_sure_closer(header, at, &markup)) {
                // A doubled closer in a later call is no end for this value.
                if is_in_inner_call && after_inner_value > 0 && self.skip_blank(after_inner_value) == at {
                    return None;
                }
                if self.ends_value(header, at, &markup) {
                    return Some(End {
                        value: at,
                        resume: markup.end,
                        repair: (!is_own).then_some(Code::WrongCloser),
                    });
                }
            } else if markup.starts_call() || markup.ends_call() {
                is_in_inner_call = markup.starts_call();
            }
        }
        None
    }

    /// Whether a closer other than the header's own cannot be part of the value.
    fn is_sure_closer(&self, header: &Header, at: usize, markup: &Markup) -> bool {
        self.text[at..].starts_with(raw::CLOSER_JUNK)
            || header.sigil == "<|" && self.text[at..].starts_with("<|close|><|close|>")
            || header.is_element && markup.is_exact && markup.is(Role::ValueClose)
    }

    fn flat_end(&mut self, header: &Header, earlier: &Members) -> Read<End> {
        let mut is_in_inner_call = false;
        let mut unknown_closer = None;
        for (at, markup) in self.tags_from(header.value_at) {
            let missing = End { value: at, resume: at, repair: Some(Code::MissingCloser) };
            let end =
                if let Some(next) = self.header(at).filter(|next| self.splits(header, at, next, earlier)) {
                    if is_in_inner_call || next.key.is_empty() {
                        break;
                    }
                    missing
                } else if markup.starts_call() {
                    is_in_inner_call |=
                        !self.is_talked_about(header, at) && (markup.is_exact || markup.label.is_some());
                    continue;
                } else if !markup.is_closer() || !self.ends_value(header, at, &markup) {
                    if markup.kind == Kind::EndElement && !self.is_balanced(header, at, &markup) {
                        unknown_closer = Some(markup.end);
                    }
                    continue;
                } else if header.is_closed_by(&markup) {
                    return Ok(End { value: at, resume: markup.end, repair: None });
                } else if is_in_inner_call || self.is_balanced(header, at, &markup) {
                    continue;
                } else if markup.ends_call() || self.closes_shorthand(&markup) {
                    missing
                } else if self.is_wrong_closer(header, &markup) {
                    return Ok(End { value: at, resume: markup.end, repair: Some(Code::WrongCloser) });
                } else {
                    unknown_closer = Some(markup.end);
                    continue;
                };
            if unknown_closer.is_some_and(|closer_end| self.skip_blank(closer_end) == at) {
                self.at = at;
                return Err(Issue::new(
                    Code::AmbiguousReading,
                    "A value ends in a tag that may or may not be its closer.",
                ));
            }
            return Ok(end);
        }
        Err(self.unterminated())
    }

    fn is_wrong_closer(&self, header: &Header, markup: &Markup) -> bool {
        markup.closes_markup()
            || markup.word == header.key
            || self.declares(markup.word)
            || markup.word == "name"
    }

    /// Whether the closer at `at` has its opener inside the value.
    fn is_balanced(&self, header: &Header, at: usize, markup: &Markup) -> bool {
        let before =
            &self.text[self.text.floor_char_boundary(at.saturating_sub(1 << 16)).max(header.value_at)..at];
        let is_last = self
            .markup(self.skip_blank(markup.end))
            .is_none_or(|next| next.kind != Kind::EndElement || next.closes_markup());
        // Only a closer near the value's end matters, so the rest of a long document costs nothing.
        if !is_last && !self.is_wrong_closer(header, markup) {
            return true;
        }
        self.setting.fuel.spend(before.len() / 256);
        if markup.word.is_empty() { before.contains("<>") } else { scan::leaves_open(before, markup.word) }
    }

    /// Whether a header inside a value stands as the next parameter's would.
    fn splits(&self, header: &Header, at: usize, next: &Header, earlier: &Members) -> bool {
        let is_wanted = self.declares(&next.key)
            && next.key != header.key
            && earlier.iter().all(|(key, _)| *key != next.key);
        if next.is_element && !(header.is_element && is_wanted) {
            return false;
        }
        let (before, after) = (&self.text[header.value_at..at], &self.text[next.value_at..]);
        let starts_line = before.trim_end_matches([' ', '\t']).ends_with('\n');
        let is_framed = header.is_framed && !raw::framing(before).is_empty();
        let goes_on_as_value = if is_framed {
            !raw::framing(after).is_empty()
        } else {
            !after.starts_with([' ', '`', '.', ',', '"', '\''])
        };
        let stands_apart = !scan::ends_in_prose(before);
        match is_wanted {
            true if next.is_element => starts_line,
            true => {
                starts_line || stands_apart && !is_framed || goes_on_as_value && (stands_apart || !is_framed)
            }
            false => stands_apart && goes_on_as_value,
        }
    }

    /// Whether the closer at `at` can be the end of the value, going by what stands around it.
    fn ends_value(&self, header: &Header, at: usize, closer: &Markup) -> bool {
        let before = &self.text[header.value_at..at];
        let next_at = self.skip_blank(closer.end);
        let is_mid_line = header.is_framed
            && !raw::framing(before).is_empty()
            && !before.trim_end_matches(' ').ends_with('\n');
        if !header.is_closed_by(closer) {
            let is_visible = closer.is_terminated || closer.word.len() >= 3 || closer.kind == Kind::Junk;
            return is_visible && !self.is_talked_about(header, at) && self.may_follow_raw_value(header, at);
        }
        let is_last_word =
            next_at == self.text.len() || self.markup(next_at).is_some_and(|next| header.is_closed_by(&next));
        if is_last_word && (is_mid_line || self.is_talked_about(header, at)) {
            return false;
        }
        self.may_follow_raw_value(header, closer.end)
    }

    /// Whether any closers at `at` are followed by a parameter, a call or the end.
    fn may_follow_raw_value(&self, header: &Header, mut at: usize) -> bool {
        let mut has_call_ended = false;
        // A longer run of closers is a loop, which the value is no part of.
        for _ in 0..32 {
            at = self.skip_blank(at);
            let Some(byte) = self.byte(at) else { return true };
            // A closer of the call that a parameter follows stood for the value's own.
            let goes_on = |next: &Header| !has_call_ended || !next.is_element && self.declares(&next.key);
            if let Some(next) = self.header(at).filter(goes_on) {
                return !next.is_element
                    || header.is_element
                    || self.declares(&next.key)
                    || self.draft.name.is_none()
                    || super::envelope::ARGUMENT_KEYS.contains(&next.key.as_str());
            }
            match self.markup(at) {
                Some(markup) if markup.is_closer() => {
                    let ends_call = markup.ends_call() || self.closes_shorthand(&markup);
                    let is_group_end = super::envelope::ARGUMENT_KEYS.contains(&markup.word);
                    if !ends_call
                        && !has_call_ended
                        && !is_group_end
                        && !self.is_wrong_closer(header, &markup)
                    {
                        return self.is_half_written_closer(at);
                    }
                    (at, has_call_ended) = (markup.end, has_call_ended || ends_call);
                }
                Some(markup) if markup.starts_call() || markup.is(Role::End) => return true,
                None if byte == b'>'
                    || b"}\"".contains(&byte) && self.draft.repairs.has(Code::MixedSyntax) =>
                {
                    at += 1;
                }
                None if byte == b'{' && self.draft.name.is_none() => return true,
                None if byte == b'<' && !self.text[at..].contains('>') => return true,
                _ => {
                    return has_call_ended
                        && !self.has_orphan_after(at, |markup| header.is_closed_by(markup));
                }
            }
        }
        true
    }

    /// Whether a closer comes before the next call does.
    pub(super) fn has_orphan_after(&self, at: usize, is_wanted: impl Fn(&Markup) -> bool) -> bool {
        let mut structure = self
            .tags_from(at)
            .filter(|(_, markup)| is_wanted(markup) || markup.is_exact && markup.starts_call());
        structure.next().is_some_and(|(_, markup)| is_wanted(&markup)) || self.setting.fuel.is_spent()
    }

    /// Whether the value's own closer is followed by a tag that never closes, as a shorthand parameter would be.
    fn holds_unclosed_tag(&self, header: &Header, value: &str) -> bool {
        let mut tags =
            self.tags_from(header.value_at).take_while(|(at, _)| *at < header.value_at + value.len());
        let next = tags
            .find(|(_, tag)| header.is_closed_by(tag))
            .and_then(|(_, tag)| self.markup(self.skip_blank(tag.end)));
        next.is_some_and(|tag| {
            tag.kind == Kind::Element && !tag.is_empty && !value.contains(&format!("</{}>", tag.word))
        })
    }

    fn ends_in_opener(&self, value: &str) -> bool {
        let mut openers = self.setting.syntax.markers.exact().filter(|marker| marker.role == Role::KeyOpen);
        openers
            .any(|opener| value.strip_suffix(&opener.text).is_some_and(|before| !scan::ends_in_prose(before)))
    }

    /// Records what the value holds that could have been structure. Returns whether that includes a
    /// closer which is neither opened nor talked about.
    fn inspect(&mut self, header: &Header, end: usize) -> bool {
        let (mut open_keys, mut has_orphan) = (Vec::new(), false);
        for (at, markup) in self.tags_from(header.value_at).take_while(|(at, _)| *at < end) {
            self.draft.is_doubtful |= markup.is_exact && markup.role().is_some_and(Role::is_opener);
            if header.is_closed_by(&markup) {
                self.draft.is_contested = true;
                self.draft.is_doubtful |= self.skip_blank(markup.end) >= end;
                if open_keys.pop().is_none() {
                    // What follows an orphan closer may be the ruin of the next header.
                    let line = self.text[self.skip_blank(markup.end).min(end)..end]
                        .lines()
                        .next()
                        .unwrap_or_default();
                    let words = line[..line.floor_char_boundary(64)]
                        .split(|c: char| !c.is_alphanumeric() && c != '_');
                    let is_ruin =
                        !self.is_talked_about(header, at) && !self.text[markup.end..].starts_with(' ');
                    has_orphan |= is_ruin;
                    let keys =
                        self.draft.tool.iter().flat_map(|tool| tool.shape().keys().collect::<Vec<_>>());
                    let named = keys.filter(|key| {
                        is_ruin && words.clone().any(|word| word.trim_start_matches(header.word) == *key)
                    });
                    self.draft.swallowed.extend(named.map(str::to_owned));
                }
            } else if markup.is(Role::KeyClose) && !self.is_talked_about(header, at) {
                let before = &self.text[header.value_at..at];
                let keys = self.draft.tool.iter().flat_map(|tool| tool.shape().keys().collect::<Vec<_>>());
                let is_bare =
                    |key: &&str| before.strip_suffix(key).is_some_and(|rest| !rest.ends_with("<arg_key>"));
                self.draft.swallowed.extend(keys.filter(is_bare).map(str::to_owned));
            } else if let Some(inner) =
                self.header(at).filter(|inner| !inner.is_element && !markup.is(Role::KeyClose))
            {
                self.draft.is_contested = true;
                if !inner.key.is_empty() || !self.text[..at].trim_end().ends_with("</arg_key>") {
                    open_keys.push(inner.key);
                }
            }
        }
        self.draft.swallowed.extend(open_keys);
        self.draft.is_contested |= self.setting.fuel.is_spent();
        has_orphan
    }
}
