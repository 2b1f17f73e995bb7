//! Puts each case to its table, and carries the decision out.

use memchr::memmem;

use super::failed::{Ended, Sequel};
use super::overruled::{Overruled, Ruling};
use super::told::Told;
use super::{Guide, Step, doubt, numbers, strings};
use crate::{Code, Error, Issue, Reason, State, Turn, Verdict};

impl Guide {
    /// Decides on a step that the grammar took in the place of `wanted`. Returns whether it is dropped.
    pub(super) fn overrule(&mut self, step: &Step, wanted: &Step, wavers: bool) -> Result<bool, Error> {
        match self.overruled(step, wanted, wavers)?.ruling() {
            Ruling::GoOn => return Ok(false),
            Ruling::WriteBlank => self.plan.insert = self.blank_due(),
            Ruling::Yield if self.options.can_rewind => {
                self.let_go();
                self.insert_token(wanted);
            }
            // The grammar's token is in the output for good, and only an end keeps it out of the call.
            Ruling::Yield => {
                self.spend(step);
                self.end(Reason::Unknown, 0)?;
            }
            Ruling::GoBack => self.go_back(step)?,
            ruling @ (Ruling::End | Ruling::GiveUp) => {
                self.progress.has_given_up |= ruling == Ruling::GiveUp;
                self.spend(step);
                self.end(Reason::Stop, 0)?;
            }
        }
        Ok(true)
    }

    fn overruled(&mut self, step: &Step, wanted: &Step, wavers: bool) -> Result<Overruled, Error> {
        let wants_to_end = wanted.text.is_empty() || wanted.end.is_some();
        let goes_on_with_string = !wants_to_end && self.goes_on_with_string(&wanted.text, &step.text);
        let is_between_calls = self.progress.has_called && self.trail.state() == State::Content;
        let is_after_call = is_between_calls || self.trail.is_after_whole_call();
        let wants_further_call = self.options.parallel && self.trail.may_open(&wanted.text);
        let must_call = self.must_call();
        let only_wavers = wavers && !wants_to_end;
        // This reads the whole call, and a model that must call may want to end at every token.
        let lacks_only_closers = match self.trail.call_from() {
            Some(from) if wants_to_end && !must_call => {
                self.offer.lacks_only_closers(&self.trail.output[from..])?
            }
            _ => false,
        };
        Ok(Overruled {
            wants_to_end,
            has_called: self.progress.has_called,
            wants_words_after_call: is_after_call && !wants_further_call,
            is_in_string: self.trail.is_in_string(),
            goes_on_with_string,
            changes_number: !is_after_call
                && numbers::is_changed(&self.trail.output, &wanted.text, &step.text),
            is_slip: doubt::is_slip(&wanted.text) || doubt::differs_by_quote(&wanted.text, &step.text),
            skips_blank: self.options.can_rewind && !step.text.starts_with(&self.blank_due()),
            began_in_doubt: self.open_doubt().is_some() && !only_wavers,
            has_way_back: self.has_way_back(),
            must_call,
            lacks_only_closers,
        })
    }

    fn goes_on_with_string(&mut self, wanted: &[u8], taken: &[u8]) -> bool {
        if self.trail.is_in_string() {
            return (strings::goes_on(wanted) || strings::loses_quote(wanted, taken))
                && self.is_in_free_text();
        }
        let Some(edge) = self.trail.edge else { return false };
        let last_two = &self.trail.output[self.trail.output.len().saturating_sub(2)..];
        strings::goes_on(&[&[edge], wanted].concat())
            || strings::has_opening_quote(&[last_two, &wanted[..1]].concat())
    }

    /// Whether the present string may hold anything, unlike one of an enum.
    fn is_in_free_text(&self) -> bool {
        let call = self.trail.call_from().map(|from| String::from_utf8_lossy(&self.trail.output[from..]));
        call.is_none_or(|call| self.offer.may_hold_anything(&call))
    }

    /// The blank space that would come next, if the guide were writing the present call's start.
    fn blank_due(&self) -> Vec<u8> {
        let from = self.trail.call_from().filter(|_| !self.options.own_grammar);
        from.map(|from| self.offer.blank_after(&self.trail.output[from..])).unwrap_or_default()
    }

    pub(super) fn end_if_spent(&mut self) -> Result<(), Error> {
        if self.has_room() { Ok(()) } else { self.end(Reason::Length, 0) }
    }

    /// Ends a try, whose last `marker_steps` spell an end marker.
    pub(super) fn end(&mut self, reason: Reason, marker_steps: usize) -> Result<(), Error> {
        let reason = self.progress.cut.unwrap_or(reason);
        let period = self.trail.loop_period();
        self.release_arguments();
        let (last, turn) = self.trail.finish(reason)?;
        if self.trial.is_some() {
            return self.end_trial(last, turn, reason);
        }
        if self.settle_opening(&last)? {
            return Ok(());
        }
        let ended = Ended {
            turn: &turn,
            reason,
            can_go_on: self.options.can_rewind && self.has_room() && !self.stops.has_hit,
            ends_with_call: last.iter().any(Told::is_call),
            is_call_stuck: self.is_call_stuck(),
            owes_call: self.owes_call(),
            has_try_left: self.options.resume && self.abandoned.is_none(),
            has_open_call: self.trail.call.is_some(),
            is_in_loop: period.is_some(),
        };
        let settled = self.trail.settled;
        let sequel = ended.sequel();
        match sequel {
            Sequel::Deliver => {
                self.deliver(last, turn, reason);
                return Ok(());
            }
            Sequel::BeginCall => return self.force_call(settled),
            Sequel::RedoCall => self.redo_call()?,
            Sequel::Rewind => self.rewind_stall()?,
            Sequel::LeaveLoop => self.leave_loop(period.unwrap_or_default())?,
            Sequel::Continue => {
                let sound = self.trail.without_empty_end(self.trail.len() - marker_steps);
                self.resume(sound.max(settled), turn.verdict)?;
            }
        }
        // To end is the best way out of a loop in an answer.
        let may_end = sequel == Sequel::LeaveLoop && !turn.content.is_empty();
        self.progress.owes_answer = turn.tool_calls.is_empty() && !may_end;
        self.abandoned = Some(turn);
        Ok(())
    }

    /// Whether the start of a call, if it were written now, would land inside the call that has failed.
    fn is_call_stuck(&self) -> bool {
        if self.options.own_grammar {
            return false;
        }
        let kept = self.trail.settled_part_of_call().trim_ascii();
        if memmem::find(self.offer.call_start(true).as_bytes(), kept).is_some() {
            return false;
        }
        // Calls may share an opener, and then the kept part holds those that were delivered.
        !self.progress.has_called || self.trail.is_settled_in_string
    }

    pub(super) fn deliver(&mut self, last: Vec<Told>, turn: Turn, reason: Reason) {
        self.tell(last);
        self.stops.flush(&mut self.told);
        let mut turn = self.stops.cut(turn);
        if self.options.required && turn.tool_calls.is_empty() {
            turn.problems.push(Issue::new(Code::MissingCall, "The request requires a tool call."));
        }
        self.result = Some((turn, if self.stops.has_hit { Reason::Stop } else { reason }));
    }

    fn rewind_stall(&mut self) -> Result<(), Error> {
        let mut released = std::mem::take(&mut self.trail.released);
        if self.offer.name_beginning_with(released.as_bytes()).is_some() {
            // Read again, it could become the name of a bare call, though the client has it as content.
            released.clear();
        }
        // The first blank step of the stall goes too, and then the parser gives the word before it again.
        let keep = self.trail.settled - usize::from(!released.is_empty());
        self.progress.sent_early = released;
        self.resume(keep, Verdict::Stalled)
    }

    fn redo_call(&mut self) -> Result<(), Error> {
        let settled = self.trail.settled;
        let Some(call) = self.trail.call.filter(|_| self.offer.can_begin_call()) else {
            return self.resume(settled, Verdict::Rejected);
        };
        if self.options.own_grammar {
            return self.rewind(call.seen_at.max(settled));
        }
        let before = call.from.map_or(0, |from| self.trail.steps_before(from));
        self.begin_call(before.max(settled))
    }

    /// Goes on after `keep` steps of a try that has failed outside a call.
    pub(super) fn resume(&mut self, keep: usize, verdict: Verdict) -> Result<(), Error> {
        let may_force = self.offer.can_begin_call() && !self.options.own_grammar && !self.progress.has_called;
        if self.options.force_call && may_force && verdict != Verdict::Truncated {
            return self.force_call(keep);
        }
        let mut failed = self.trail.id(keep);
        if verdict == Verdict::Stalled && keep == self.trail.len() {
            failed = self.trail.id(keep.saturating_sub(1));
        }
        self.rewind(keep)?;
        if verdict == Verdict::Silent && self.trail.state() == State::Reasoning {
            // A model that has done thinking, and may not end, would ramble to the limit.
            self.close_reasoning();
        } else if self.grammar_from().is_none() {
            self.plan.banned.extend(failed);
        }
        Ok(())
    }

    pub(super) fn force_call(&mut self, keep: usize) -> Result<(), Error> {
        self.progress.has_forced_call = true;
        self.begin_call(keep)
    }

    /// Goes back to `keep` steps, and writes the start of a call there.
    fn begin_call(&mut self, keep: usize) -> Result<(), Error> {
        self.begin_call_with(keep, &self.offer.call_start(!self.progress.has_given_up))
    }

    pub(super) fn begin_call_with(&mut self, keep: usize, start: &str) -> Result<(), Error> {
        self.rewind(keep)?;
        self.trail.expect_call();
        if self.trail.state() == State::Reasoning {
            self.close_reasoning();
        }
        let start = start.as_bytes();
        let written = self.written_part_of(start);
        if written < start.len() {
            self.plan.insert.extend_from_slice(&start[written..]);
            let end = self.trail.output.len() + self.plan.insert.len();
            self.trail.expect_start(end.saturating_sub(start.len())..end);
        }
        Ok(())
    }

    /// How many bytes of a call's `start` are there already. Harmony's prompt ends with the first of them.
    fn written_part_of(&self, start: &[u8]) -> usize {
        let before = [&self.prompt_end[..], &self.trail.output, &self.plan.insert].concat();
        // The last sign of `</think>` is not the first of `>>>`.
        if before.ends_with(self.offer.dialect.reasoning_markers().1.as_bytes()) {
            return 0;
        }
        (0..=start.len()).rfind(|&len| before.ends_with(&start[..len])).unwrap_or(0)
    }

    fn close_reasoning(&mut self) {
        self.plan.insert = self.offer.dialect.reasoning_markers().1.into();
    }

    pub(super) fn rewind(&mut self, keep: usize) -> Result<(), Error> {
        self.doubt = None;
        self.plan.insert.clear();
        self.plan.insert_id = None;
        self.plan.score_names.clear();
        self.progress.has_dropped_step = true;
        self.progress.has_dropped_own_grammar = false;
        self.progress.has_closed_reasoning = false;
        self.trail.rewind(keep)
    }

    pub(super) fn insert_token(&mut self, token: &Step) {
        self.plan.insert.clone_from(&token.text);
        self.plan.insert_id = token.id;
    }

    pub(super) fn let_go(&mut self) {
        self.trail.grammar_from = None;
        self.progress.has_dropped_own_grammar = true;
    }
}
