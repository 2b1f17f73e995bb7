//! A call on trial: the guide has written its opener in the place of an echo, and only a sure model keeps it.

use super::doubt::{bare, chance_of};
use super::told::Told;
use super::trail::Trail;
use super::{Guide, Step};
use crate::json::Json;
use crate::{Error, Reason, Turn};

/// The chance that the model must have given an opener, where it began its echo.
const LEAST_OPENER: f64 = 0.01;
/// The chance that the words of the call must keep. It is high, since the model did not choose to call.
const LEAST_CHANCE: f64 = 0.7;

#[derive(Debug, Clone)]
pub(super) struct Trial {
    /// The number of steps before the opener.
    at: usize,
    /// The step with which the echo began, and with which the answer goes on if the call fails.
    first: Step,
    chance: f64,
    /// The count of spent tokens at which the call fails, so that some are left for the answer.
    deadline: Option<usize>,
    /// The client sees nothing of the call until it has passed.
    held: Vec<Told>,
}

/// Whether the model, where it wrote `first`, might as well have begun a call.
pub(super) fn nearly_opens(first: &Step, trail: &Trail) -> bool {
    let openers = first.alternatives.iter().filter(|other| trail.opens(&other.text));
    !trail.may_open(&first.text) && openers.filter_map(chance_of).sum::<f64>() >= LEAST_OPENER
}

impl Guide {
    pub(super) fn may_begin_trial(&self) -> bool {
        self.options.can_mask && !self.progress.has_gone_back
    }

    /// Goes back to `at` steps, and writes an opener in the place of `first`.
    pub(super) fn begin_trial(&mut self, at: usize, first: Step) -> Result<(), Error> {
        self.begin_call_with(at, &self.offer.call_start(false))?;
        let deadline = self.options.max_tokens.map(|most| most.midpoint(self.progress.spent));
        self.trial = Some(Trial { at, first, chance: 1.0, deadline, held: Vec::new() });
        Ok(())
    }

    /// Looks at a step that the model has chosen in the call. Returns whether the trial ends before it.
    pub(super) fn weigh_trial(&mut self, step: &Step) -> Result<bool, Error> {
        if self.trail.is_after_whole_call() {
            self.spend(step);
            self.end(Reason::Stop, 0)?;
            return Ok(true);
        }
        let weight = self.weight_of(step);
        let Some(trial) = &mut self.trial else { return Ok(false) };
        trial.chance *= weight;
        let is_overdue = trial.deadline.is_some_and(|deadline| self.progress.spent >= deadline);
        if trial.chance >= LEAST_CHANCE && !is_overdue {
            return Ok(false);
        }
        self.spend(step);
        self.fail_trial()?;
        Ok(true)
    }

    /// The chance that a step counts for. It is 0 if the step cannot be weighed, or is not the model's own.
    fn weight_of(&mut self, step: &Step) -> f64 {
        if self.plan.grammar_from.is_none() {
            return 0.0;
        }
        let is_in_string = self.trail.is_in_string();
        if step.overruled.as_ref().is_some_and(|wanted| is_in_string || !has_same_sense(wanted, step)) {
            return 0.0;
        }
        // To hesitate over markup, as before an optional key, is no doubt of a value.
        if has_only_signs(&step.text) || !is_in_string && self.offer.begins_marker(&step.text) {
            return 1.0;
        }
        chance_of(step).unwrap_or(0.0)
    }

    /// Takes the events of a step in the call. The first that is no delta ends the try, so no call follows.
    pub(super) fn hold_for_trial(&mut self, events: Vec<Told>) -> Result<bool, Error> {
        let goes_on = events.iter().all(Told::is_delta);
        if let Some(trial) = &mut self.trial {
            trial.held.extend(events);
        }
        if !goes_on {
            self.end(Reason::Stop, 0)?;
        }
        Ok(goes_on)
    }

    /// Decides on the call, now that its try has ended with the `last` events.
    pub(super) fn end_trial(&mut self, last: Vec<Told>, turn: Turn, reason: Reason) -> Result<(), Error> {
        let Some(trial) = &mut self.trial else { return Ok(()) };
        let mut events = std::mem::take(&mut trial.held);
        events.extend(last);
        if !events.iter().any(Told::is_call) || !events.iter().all(is_of_sound_call) {
            return self.fail_trial();
        }
        self.trial = None;
        self.deliver(events, turn, reason);
        Ok(())
    }

    fn fail_trial(&mut self) -> Result<(), Error> {
        if let Some(trial) = self.trial.take() {
            self.take_way_back(trial.at, Some(&trial.first))?;
        }
        self.end_if_spent()
    }
}

/// Whether the model `wanted` blank space, or what the grammar has `taken` but with other quotes.
fn has_same_sense(wanted: &Step, taken: &Step) -> bool {
    let is_blank = wanted.text.trim_ascii().is_empty();
    !wanted.text.is_empty() && (is_blank || bare(&wanted.text) == bare(&taken.text))
}

fn has_only_signs(text: &[u8]) -> bool {
    text.iter().all(|byte| byte.is_ascii_whitespace() || b"{}[]\"',:".contains(byte))
}

fn is_of_sound_call(event: &Told) -> bool {
    let Told::Call(call) = event else { return event.is_delta() };
    call.problems.is_empty() && Json::parse(&call.arguments_json).is_some_and(|json| is_filled(&json))
}

/// An empty value has no word of which the model could be sure.
fn is_filled(value: &Json) -> bool {
    match value {
        Json::String(text) => !has_only_signs(text.as_bytes()),
        Json::Array(items) => !items.is_empty() && items.iter().all(is_filled),
        Json::Object(members) => !members.is_empty() && members.iter().all(|(_, value)| is_filled(value)),
        Json::Null | Json::Bool(_) | Json::Number(_) => true,
    }
}
