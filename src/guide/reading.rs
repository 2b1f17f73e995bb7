//! Reads a step: checks it against the plan, gives it to the parser, and sees whether the try ends there.

use super::doubt::Doubt;
use super::told::Told;
use super::{Guide, Step, calibration};
use crate::issue::excerpt;
use crate::{Error, Reason, State};

impl Guide {
    pub(super) fn check(&self, step: &Step) -> Result<(), Error> {
        if self.result.is_some() {
            return Err(Error::TurnOver);
        }
        self.trail.check_id(step.id)?;
        let is_cut_off = step.end.is_some_and(|reason| reason != Reason::Stop);
        if is_cut_off && step.text.is_empty() {
            return Ok(());
        }
        if !self.plan.score_names.is_empty() {
            return Err(Error::PlanIgnored(
                "it has score_names, so call calibrate() before the next step".to_owned(),
            ));
        }
        let insert = &self.plan.insert;
        if insert.is_empty() {
            return Ok(());
        }
        if step.text.is_empty() || !insert.starts_with(&step.text) {
            let quote = |text: &[u8]| excerpt(&String::from_utf8_lossy(text));
            let why = format!(
                "it inserts {}, and the step is {}; feed that text first",
                quote(insert),
                quote(&step.text)
            );
            return Err(Error::PlanIgnored(why));
        }
        Ok(())
    }

    pub(super) fn take(&mut self, step: &Step) -> Result<(), Error> {
        self.plan.banned.clear();
        let is_inserted = !self.plan.insert.is_empty();
        if is_inserted {
            self.plan.insert.drain(..step.text.len());
            self.plan.insert_id = None;
        } else if self.turns_down(step)? {
            return Ok(());
        }
        self.spend(step);
        let has_piece = step.end.is_none() || !step.text.is_empty();
        if has_piece && !self.read(step)? {
            return Ok(());
        }
        match step.end {
            Some(reason) => self.end(reason, 0),
            None => self.end_if_spent(),
        }
    }

    /// Looks at a step that the model has chosen, and returns whether something else takes its place.
    fn turns_down(&mut self, step: &Step) -> Result<bool, Error> {
        if self.trial.is_some() {
            return self.weigh_trial(step);
        }
        if self.plan.grammar_from.is_none() {
            self.note_first_step(step);
            if self.plan.wants_scores && self.trail.may_open(&step.text) {
                self.doubt = Doubt::of(step, &self.trail, self.options.way_back);
            }
            return Ok(false);
        }
        let wavers = self.watch_start(step);
        if let Some(wanted) = &step.overruled
            && self.overrule(step, wanted, wavers)?
        {
            return Ok(true);
        }
        if self.weigh(step)? {
            return Ok(true);
        }
        if !self.may_choose_name() || step.alternatives.is_empty() {
            return Ok(false);
        }
        self.plan.score_names =
            calibration::rivals(step, &String::from_utf8_lossy(self.begun()), &self.offer);
        let hesitates = !self.plan.score_names.is_empty();
        self.progress.has_chosen_name |= hesitates;
        Ok(hesitates)
    }

    pub(super) fn spend(&mut self, step: &Step) {
        self.progress.spent = self.progress.spent.saturating_add(step.spent);
        if self.trail.state() == State::Reasoning {
            self.progress.thought = self.progress.thought.saturating_add(step.spent);
        }
    }

    /// Reads a step's text, and returns whether the try goes on from there.
    fn read(&mut self, step: &Step) -> Result<bool, Error> {
        let settled = self.trail.settled;
        let mut events = self.trail.read(&step.text, step.id)?;
        if self.trial.is_some() {
            return self.hold_for_trial(events);
        }
        self.hold_arguments(&mut events);
        self.progress.has_called |= events.iter().any(Told::is_call);
        self.progress.has_sent_arguments |= events.iter().any(Told::is_delta);
        if self.owes_call() && events.iter().any(Told::is_content) {
            // The step is dropped, and so is any reasoning that it has let out.
            events.retain(|event| !event.is_final());
            self.tell(events);
            self.force_call(settled)?;
            self.end_if_spent()?;
            return Ok(false);
        }
        if !events.is_empty() && self.trail.state() != State::Reasoning {
            self.progress.owes_answer = false;
        }
        if self.watch_opening(&mut events, settled)? {
            return Ok(false);
        }
        let is_stalled = self.ends_in_stall(step, &events);
        self.tell(events);

        let has_last_call = self.progress.has_called && !self.options.parallel;
        // The step may have held the start of a second call, which is no content.
        self.stops.has_hit |= has_last_call && self.grammar_from().is_none();
        if self.stops.has_hit {
            self.end(Reason::Stop, 0)?;
        } else if let Some(steps) = self.end_marker() {
            self.end(Reason::Stop, steps)?;
        } else if is_stalled {
            self.end(Reason::Unknown, 0)?;
        } else {
            return Ok(true);
        }
        Ok(false)
    }

    /// The number of steps in the marker that has just ended the turn. Inside a value, one is only text.
    fn end_marker(&self) -> Option<usize> {
        if self.trail.state() == State::Call {
            return None;
        }
        let is_free_text = self.options.own_grammar && !self.progress.has_called;
        if is_free_text && self.grammar_from().is_some() {
            return None;
        }
        self.offer.dialect.end_markers().find_map(|marker| self.trail.steps_of_last(marker))
    }

    /// Whether the guide has yet to see to it that a required call begins.
    pub(super) fn owes_call(&self) -> bool {
        let progress = &self.progress;
        if progress.has_called || progress.has_sent_arguments || progress.has_forced_call {
            return false;
        }
        self.options.required && !self.options.own_grammar
    }

    pub(super) fn has_room(&self) -> bool {
        self.options.max_tokens.is_none_or(|most| self.progress.spent < most)
    }
}
