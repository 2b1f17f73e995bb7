//! A call on trial: the guide has written its opener in the place of an echo, and only a sure model keeps it.

use super::doubt::{Doubt, chance_of};
use super::told::Told;
use super::trail::Trail;
use super::{Guide, Step};
use crate::Error;

/// The chance that the model must have given an opener, where it began its echo.
const LEAST_OPENER: f64 = 0.01;
/// The chance that the words of the call must keep. It is high, since the model did not choose to call.
pub(super) const LEAST_CHANCE: f64 = 0.7;

/// Whether the model, where it wrote `first`, might as well have begun a call.
pub(super) fn nearly_opens(first: &Step, trail: &Trail) -> bool {
    let openers = first.alternatives.iter().filter(|other| trail.opens(&other.text));
    !trail.may_open(&first.text) && openers.filter_map(chance_of).sum::<f64>() >= LEAST_OPENER
}

/// What a step of such a call counts for. To hesitate over signs, as before an optional key, is no doubt of a value.
pub(super) fn weight_of(step: &Step) -> f64 {
    if step.text.iter().all(|byte| byte.is_ascii_whitespace() || b"{}[]\"',:".contains(byte)) {
        return 1.0;
    }
    chance_of(step).unwrap_or(0.0)
}

impl Guide {
    pub(super) fn may_begin_trial(&self) -> bool {
        self.options.can_mask && !self.progress.has_gone_back
    }

    /// Goes back to `keep` steps and writes an opener. If the call fails, the answer goes on from `first`.
    pub(super) fn begin_trial(&mut self, keep: usize, first: &Step) -> Result<(), Error> {
        self.begin_call_with(keep, &self.offer.call_start(false))?;
        self.doubt = Some(Doubt::on_trial(keep, first));
        // Calibration would put in a name that was not weighed.
        self.progress.has_chosen_name = true;
        Ok(())
    }

    pub(super) fn is_on_trial(&self) -> bool {
        self.open_doubt().is_some_and(Doubt::is_on_trial)
    }

    /// Whether the call could close here. The next step is then markup, which is not weighed either.
    pub(super) fn is_between_values(&mut self) -> Result<bool, Error> {
        let Some(from) = self.trail.call_from() else { return Ok(false) };
        Ok(!self.trail.is_in_string() && self.offer.lacks_only_closers(&self.trail.output[from..])?)
    }
}

/// Whether the `events` that end a trial are a sound call. One without arguments has no value to be sure of.
pub(super) fn is_passed(events: &[Told]) -> bool {
    let first = events.iter().find(|event| !event.is_delta());
    matches!(first, Some(Told::Call(call)) if call.problems.is_empty() && call.arguments_json != "{}")
}
