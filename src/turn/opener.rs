//! An opener in the content: it begins a call or a section, is talked about, or is debris.

use super::calls::{Claim, Entry};
use super::doubts::Sign;
use super::probe::{AfterOpener, Probe};
use super::{Machine, Section, Step};
use crate::Code;
use crate::dialect::{Marker, Role, Syntax};
use crate::lex::mention;
use crate::limits::LOOK_AHEAD;
use crate::scan::{Ahead, More};

impl Machine {
    pub(super) fn opener(&mut self, marker: &'static Marker, ahead: Ahead) -> Step {
        let (text, window) = (&ahead.text[..marker.len()], ahead.window());
        let is_inner = marker.has_attributes() || !matches!(marker.role, Role::CallOpen | Role::SectionOpen);
        if is_inner
            && marker.is_plain()
            && self.section == Section::Closed
            && !self.is_outermost_tag(marker, ahead)?
        {
            return self.inner_opener(marker, ahead);
        }
        self.is_at_opener = true;
        let syntax = self.probe().syntax_for(marker, ahead, marker.len())?;
        // A shared marker may have another role in the family that was chosen.
        let marker = syntax.markers.at(ahead, 0)?.filter(|own| own.len() == marker.len()).unwrap_or(marker);
        let after = if is_inner { AfterOpener::Call } else { self.after_opener(marker, syntax, ahead)? };
        let syntax = match after {
            AfterOpener::Remark { body } => self.probe().syntax_for(marker, ahead.from(body), 0)?,
            _ => syntax,
        };
        self.is_at_opener = false;
        if !matches!(after, AfterOpener::Prose | AfterOpener::Repetition | AfterOpener::Mention) {
            self.syntax = syntax;
        }
        Ok(match after {
            AfterOpener::Mention => self.show(text),
            AfterOpener::Remark { body } => self.pass_remark(&ahead.text[..body], marker.len()),
            AfterOpener::Prose | AfterOpener::Repetition => {
                self.note_if_tool(window, marker.len())?;
                if matches!(after, AfterOpener::Prose) {
                    self.doubts.see(Sign::LoneOpener);
                }
                self.drop_debris(text, Code::Debris)
            }
            AfterOpener::Section { noise } if marker.is_exact && !self.is_in_open_fence() => {
                self.pass_start_of_section(&ahead.text[..noise], marker.len());
                self.section = Section::Empty;
                self.pass_framing(noise)
            }
            _ if marker.role != Role::SectionOpen
                && syntax.has_sections()
                && self.section == Section::Closed =>
            {
                self.enter(Entry::flawed(Claim::Marked, Code::MissingOpener))
            }
            _ => self.enter(Entry::sound(Claim::Marked)),
        })
    }

    fn after_opener(
        &self,
        opener: &Marker,
        syntax: &'static Syntax,
        ahead: Ahead,
    ) -> Result<AfterOpener, More> {
        let probe = Probe { syntax, ..self.probe() };
        if self.is_in_unspaced_sentence(opener, ahead)? {
            return Ok(AfterOpener::Mention);
        }
        if mention::begins_heading(self.sentence()) && Self::is_last(ahead, opener.len())? {
            return Ok(AfterOpener::Mention);
        }
        let after = probe.after_opener(opener, ahead.window(), self.quotes.is_at_line_start())?;
        if let AfterOpener::Section { noise } = after
            && mention::has_sentence(&ahead.text[opener.len()..noise])
            && !mention::ends_in_stop(self.sentence().trim_end())
            && self.is_mention(opener.len(), ahead)?
        {
            return Ok(AfterOpener::Mention);
        }
        if !matches!(after, AfterOpener::Prose) {
            return Ok(after);
        }
        let is_talked_about = self.is_talked_about(opener, ahead)?;
        if is_talked_about && !self.quotes.is_at_line_start() {
            return Ok(AfterOpener::Mention);
        }
        Ok(match self.probe().after_remark(ahead.within(LOOK_AHEAD), opener.len())? {
            AfterOpener::Prose if is_talked_about => AfterOpener::Mention,
            after => after,
        })
    }

    /// In a script without spaces, the rest of the sentence would pass for a name.
    fn is_in_unspaced_sentence(&self, opener: &Marker, ahead: Ahead) -> Result<bool, More> {
        if self.quotes.is_at_line_start() || ahead.byte(opener.len())?.is_none_or(|next| next.is_ascii()) {
            return Ok(false);
        }
        let next = &ahead.text[opener.len()..ahead.text.ceil_char_boundary(opener.len() + 1)];
        Ok(!self.probe().may_begin_name(next) && self.is_talked_about(opener, ahead)?)
    }

    /// Whether a tag with a label opens a call by right, in a dialect that has no marker around it.
    fn is_outermost_tag(&self, marker: &Marker, ahead: Ahead) -> Result<bool, More> {
        if !is_outermost(marker) {
            return Ok(false);
        }
        let label = self.probe().tag(ahead.window(), 0)?.and_then(|tag| tag.label);
        let is_known = !self.syntax.is_auto() || label.is_some_and(|name| self.gate.offers(name));
        Ok(is_known && !self.is_tag_talked_about(marker, ahead)?)
    }

    /// A tag from inside a call, with no opener before it. It could as well be XML.
    fn inner_opener(&mut self, marker: &'static Marker, ahead: Ahead) -> Step {
        let starts_line = self.quotes.is_at_line_start();
        if self.syntax.is_auto() && !self.may_be_part_of_call(marker, ahead)?
            || self.is_mention(marker.len(), ahead)?
            || self.is_tag_talked_about(marker, ahead)?
        {
            if !mention::leads_in(&self.record.turn.content) {
                self.doubts.see(Sign::InnerMarker);
                return Ok(self.say(&ahead.text[..marker.len()]));
            }
            return Ok(self.show(&ahead.text[..marker.len()]));
        }
        self.syntax = self.syntax.narrowed_by(marker);
        Ok(self.enter(Entry::flawed(
            if starts_line { Claim::Headed } else { Claim::Inline },
            Code::MissingOpener,
        )))
    }

    /// Whether such a tag is more than XML, where no call has shown the dialect.
    fn may_be_part_of_call(&self, marker: &Marker, ahead: Ahead) -> Result<bool, More> {
        if marker.role == Role::KeyOpen && self.name_after_prose().is_some() {
            return Ok(true);
        }
        let begins_call = self.quotes.is_at_line_start() && marker.role.starts_call();
        if begins_call && !is_outermost(marker) {
            return Ok(true);
        }
        let Some(tag) = self.probe().tag(ahead.window(), 0)? else { return Ok(begins_call) };
        let Some(name) = tag.label else { return Ok(begins_call) };
        if begins_call {
            // An element with an ordinary word is all the markup here, so only the name can tell.
            return Ok(tag.word.contains('_') || self.takes_any_name() || self.probe().resolves(name));
        }
        Ok(self.gate.offers(name))
    }

    /// Whether a tag with a label stands in a sentence. Without a name, no call begins with a parameter there.
    fn is_tag_talked_about(&self, marker: &Marker, ahead: Ahead) -> Result<bool, More> {
        if !mention::leads_in(self.sentence()) {
            return Ok(false);
        }
        let tag = self.probe().tag(ahead.window(), 0)?;
        Ok(!marker.role.starts_call() || tag.map_or(Ok(false), |tag| self.is_mention(tag.end, ahead))?)
    }
}

fn is_outermost(marker: &Marker) -> bool {
    marker.role == Role::CallOpen && marker.family.forms.iter().all(|form| form.section.is_none())
}
