//! Draws the plan for the next step from the state of the turn.

use super::Guide;
use super::loops::ReasoningLoop;
use crate::State;
use crate::limits::LONGEST_START;

impl Guide {
    pub(super) fn make_plan(&mut self) {
        if self.result.is_some() {
            self.plan = super::Plan { keep: self.trail.len(), may_end: true, ..super::Plan::default() };
            return;
        }
        self.close_reasoning_if_due();
        // No grammar sees inserted text, so an engine never has to feed its matcher a token that it forbids.
        let grammar_from = self.grammar_from().filter(|_| self.plan.insert.is_empty());
        let is_stale = std::mem::take(&mut self.progress.has_dropped_step) && grammar_from.is_some();
        self.plan.grammar_changed = is_stale || grammar_from != self.plan.grammar_from;
        self.plan.grammar_from = grammar_from;
        self.plan.keep = self.trail.len();
        self.plan.in_call = self.is_in_call();
        // A second try with no randomness would repeat the first.
        self.plan.greedy = self.plan.in_call && self.abandoned.is_none();
        self.plan.may_end = self.plan.in_call || !self.progress.owes_answer;
        self.plan.weighs_call = grammar_from.is_some() && (self.is_weighing() || self.trial.is_some());
        self.plan.wants_scores = if grammar_from.is_some() {
            self.may_choose_name() || self.plan.weighs_call
        } else {
            self.may_doubt()
        };
        self.plan.wants_openers = self.plan.wants_scores && grammar_from.is_none() && self.is_at_answer();
    }

    pub(super) fn grammar_from(&self) -> Option<usize> {
        if self.options.own_grammar {
            return if self.progress.has_dropped_own_grammar { None } else { Some(0) };
        }
        self.trail.grammar_from.filter(|_| self.options.can_mask && self.offer.can_begin_call())
    }

    fn is_in_call(&self) -> bool {
        if self.trail.state() == State::Reasoning || self.trail.is_answer() {
            return false;
        }
        self.grammar_from().is_some() || self.trail.call_from().is_some()
    }

    fn close_reasoning_if_due(&mut self) {
        if self.trail.state() != State::Reasoning {
            self.progress.has_closed_reasoning = false;
            return;
        }
        if self.progress.has_closed_reasoning || !self.plan.insert.is_empty() {
            return;
        }
        let is_spent = self.options.reasoning_budget.is_some_and(|most| self.progress.thought >= most);
        let is_in_loop = self.progress.reasoning_loop == ReasoningLoop::Found;
        if (is_spent || is_in_loop) && !self.trail.is_in_character() {
            if is_in_loop {
                self.progress.reasoning_loop = ReasoningLoop::Closed;
            }
            self.progress.has_closed_reasoning = true;
            self.plan.insert = format!("\n{}", self.offer.dialect.reasoning_markers().1).into_bytes();
        }
    }

    /// Whether the next step may begin a call that could be taken back.
    fn may_doubt(&self) -> bool {
        if self.options.required || self.options.own_grammar || self.progress.has_called {
            return false;
        }
        let has_grammar = self.options.can_mask && self.offer.can_begin_call();
        has_grammar && self.options.way_back > 0.0 && self.trail.state() == State::Content
    }

    /// Whether the next step may choose the tool of a call that opens the turn.
    pub(super) fn may_choose_name(&mut self) -> bool {
        if self.options.calibration <= 0.0 || self.progress.has_chosen_name {
            return false;
        }
        if self.trail.settled > 0 || !self.plan.in_call || self.offer.count() < 2 {
            return false;
        }
        let begun = self.begun();
        self.progress.has_chosen_name = begun.len() > LONGEST_START || self.offer.is_named_in(begun);
        !self.progress.has_chosen_name
    }
}
