//! The start of the answer. It is held while it may be a call without its opener, which the guide then writes.

use memchr::memmem;

use super::echo::echo_at_start;
use super::textual::{TextualCall, call_at_start, ends_between_calls};
use super::told::Told;
use super::{Guide, GuideOptions, Step, trial};
use crate::gate::Gate;
use crate::limits::LONGEST_OPENING;
use crate::scan::{Ahead, More};
use crate::{Dialect, Error, State};

/// A guide has this until it knows what the answer is.
#[derive(Debug, Clone)]
pub(super) struct Opening {
    gate: Gate,
    /// Content that the parser has let out, and that the client has not seen.
    held: String,
    /// The steps that were settled before that content.
    settled: usize,
    /// The answer's first step, if the model nearly began a call there.
    near_miss: Option<Step>,
}

impl Opening {
    /// There is none if the guide could not go back, or has other means to get its call.
    pub fn new(gate: Gate, dialect: Dialect, options: &GuideOptions) -> Option<Self> {
        if !options.can_rewind || !options.resume || options.own_grammar || options.required {
            return None;
        }
        // There a header has declared the text to be the answer.
        if dialect.has_name_in_header() {
            return None;
        }
        Some(Self { gate, held: String::new(), settled: 0, near_miss: None })
    }
}

impl Guide {
    /// Whether the next step may be the first of an answer, in whose place a call could be tried.
    pub(super) fn is_at_answer(&self) -> bool {
        let has_no_text = self.opening.as_ref().is_some_and(|opening| opening.held.is_empty());
        has_no_text
            && self.may_begin_trial()
            && self.trail.with_blank_steps(self.trail.settled) == self.trail.len()
    }

    /// Looks at a step that the model has chosen outside a call, before it is read.
    pub(super) fn note_first_step(&mut self, step: &Step) {
        let Some(opening) = self.opening.as_mut().filter(|_| self.plan.wants_openers) else { return };
        opening.near_miss = if trial::nearly_opens(step, &self.trail) { Some(step.clone()) } else { None };
    }

    /// Holds back a step's content, or adds what was held to its `events`. `settled` is as it was before
    /// the step. Returns whether the guide has gone back to write an opener.
    pub(super) fn watch_opening(&mut self, events: &mut Vec<Told>, settled: usize) -> Result<bool, Error> {
        let Some(mut opening) = self.opening.take() else { return Ok(false) };
        if opening.held.is_empty() {
            opening.settled = settled;
        }
        let Some(content) = only_content(events) else {
            if opening.held.is_empty() && !events.iter().any(Told::is_content) {
                self.opening = Some(opening);
            } else if !opening.held.is_empty() {
                events.insert(0, Told::Content(opening.held));
            }
            return Ok(false);
        };
        opening.held.push_str(&content);
        events.clear();
        if self.is_at_pause(&opening) {
            let last = self.trail.foresee_end()?;
            if self.reopen_whole(&opening, &last)? {
                return Ok(true);
            }
        }
        match self.reopen(&opening, Ahead { text: &opening.held, is_final: false })? {
            Ok(true) => return Ok(true),
            Ok(false) => events.push(Told::Content(opening.held)),
            Err(More) => self.opening = Some(opening),
        }
        Ok(false)
    }

    /// The same at the end of a try, whose `last` events the client may never get.
    pub(super) fn settle_opening(&mut self, last: &[Told]) -> Result<bool, Error> {
        let Some(mut opening) = self.opening.take() else { return Ok(false) };
        if opening.held.is_empty() {
            opening.settled = self.trail.settled;
        }
        if self.reopen_whole(&opening, last)? {
            return Ok(true);
        }
        if opening.held.is_empty() {
            self.opening = Some(opening);
        } else {
            self.tell(vec![Told::Content(opening.held)]);
        }
        Ok(false)
    }

    /// Whether the parser holds all of the answer, and that could end here. The parser would wait for the
    /// true end, which a model that rambles on after its call may never reach.
    fn is_at_pause(&self, opening: &Opening) -> bool {
        if !opening.held.is_empty() || self.trail.state() != State::Holding {
            return false;
        }
        let output = self.trail.output_from(opening.settled);
        if output.len() > LONGEST_OPENING || !self.trail.has_just_ended_line() {
            return false;
        }
        let answer = String::from_utf8_lossy(output);
        // An opener may have several lines.
        let last_line = answer.trim_end().lines().next_back().unwrap_or_default();
        !self.trail.may_open(last_line.as_bytes()) && ends_between_calls(&answer)
    }

    /// Like [`Self::reopen`], for an answer that ends with the `last` events.
    fn reopen_whole(&mut self, opening: &Opening, last: &[Told]) -> Result<bool, Error> {
        let Some(content) = only_content(last) else { return Ok(false) };
        let answer = format!("{}{content}", opening.held);
        Ok(self.reopen(opening, Ahead::whole(&answer))? == Ok(true))
    }

    /// Goes back and writes the start of a call, if `answer` begins as one.
    fn reopen(&mut self, opening: &Opening, answer: Ahead) -> Result<Result<bool, More>, Error> {
        if answer.text.is_empty() {
            return Ok(Err(More));
        }
        if !self.may_reopen() {
            return Ok(Ok(false));
        }
        let words = &self.offer.dialect.syntax().words;
        let answer = answer.within(LONGEST_OPENING);
        let TextualCall { tool, name_end } = match call_at_start(answer, &opening.gate, words) {
            Ok(Some(call)) => call,
            Ok(None) => return self.try_call(opening, answer),
            Err(More) => return Ok(Err(More)),
        };
        let keep = self.trail.with_blank_steps(opening.settled);
        if !self.is_unsettled(keep, &answer.text[..name_end]) || !opening.gate.may_repair(tool) {
            return Ok(Ok(false));
        }
        self.begin_call_with(keep, &self.offer.dialect.call_start(Some(&tool.name)))?;
        Ok(Ok(true))
    }

    /// Goes back and puts a call on trial, if `answer` begins as an echo where the model nearly began a call.
    fn try_call(&mut self, opening: &Opening, answer: Ahead) -> Result<Result<bool, More>, Error> {
        let (Some(first), Some(tools)) = (&opening.near_miss, &opening.gate.tools) else {
            return Ok(Ok(false));
        };
        let found = echo_at_start(answer, tools, &self.offer.dialect.syntax().words);
        let Ok(Some(end)) = found else { return Ok(found.map(|_| false)) };
        let keep = self.trail.with_blank_steps(opening.settled);
        // The model is yet to name its tool.
        let may_repair = tools.all().iter().all(|tool| opening.gate.may_repair(tool));
        if !self.is_unsettled(keep, &answer.text[..end]) || !may_repair || !self.may_begin_trial() {
            return Ok(Ok(false));
        }
        self.begin_trial(keep, first.clone())?;
        Ok(Ok(true))
    }

    /// The step that ended the reasoning may have begun the answer too, and that cannot be taken back.
    fn is_unsettled(&self, keep: usize, start: &str) -> bool {
        memmem::find(self.trail.output_from(keep), start.trim_start().as_bytes()).is_some()
    }

    fn may_reopen(&self) -> bool {
        let progress = &self.progress;
        if progress.has_called || progress.has_sent_arguments || progress.content_len > 0 {
            return false;
        }
        self.offer.can_begin_call() && progress.cut.is_none() && self.has_room()
    }
}

/// The text of `events`, unless some are no content.
fn only_content(events: &[Told]) -> Option<String> {
    let texts = events.iter().map(|event| match event {
        Told::Content(text) => Some(text.as_str()),
        _ => None,
    });
    texts.collect()
}
