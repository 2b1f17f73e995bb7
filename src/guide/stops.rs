//! Where a request wants the turn to end: at a stop string in the content, or before a second call.

use super::told::Told;
use crate::stop_strings::StopStrings;
use crate::verdict::Findings;
use crate::{Code, Reason, Rejected, Turn, scan};

#[derive(Debug, Clone, Default)]
pub(super) struct Stops {
    strings: StopStrings,
    parallel: bool,
    /// All that has been let through.
    passed: Turn,
    pub has_hit: bool,
}

impl Stops {
    pub fn new(strings: &[String], parallel: bool) -> Self {
        Self { strings: StopStrings::new(strings), parallel, ..Self::default() }
    }

    pub fn found(&self) -> Option<&str> {
        self.strings.found()
    }

    /// Moves the events that come before any stop to `told`.
    pub fn filter(&mut self, events: Vec<Told>, told: &mut Vec<Told>) {
        if self.strings.is_empty() && self.parallel {
            told.extend(events);
            return;
        }
        for event in events {
            self.has_hit |= self.is_call_too_many(&event);
            if self.has_hit {
                return;
            }
            if let Told::Content(text) = &event {
                let safe = self.strings.read(text);
                self.has_hit = self.found().is_some();
                self.release(safe, told);
                continue;
            }
            self.flush(told);
            if self.has_hit {
                return;
            }
            if !matches!(event, Told::Stalled(_)) {
                self.strings.note_markup();
            }
            match &event {
                Told::Reasoning(text) => self.passed.reasoning.push_str(text),
                Told::Call(call) => self.passed.tool_calls.push(call.clone()),
                Told::Rejected(region) => self.passed.rejected.push(region.clone()),
                _ => {}
            }
            told.push(event);
        }
    }

    pub fn flush(&mut self, told: &mut Vec<Told>) {
        if !self.has_hit {
            let held = self.strings.flush();
            self.has_hit = self.found().is_some();
            self.release(held, told);
        }
    }

    /// The turn as far as it was let through.
    pub fn cut(&mut self, whole: Turn) -> Turn {
        if !self.has_hit {
            return whole;
        }
        let mut turn = std::mem::take(&mut self.passed);
        // A resume has taken its rejections back.
        turn.rejected.retain(|region| whole.rejected.contains(region));
        turn.problems = whole.problems;
        let is_cut = |region: &Rejected| region.problems.iter().any(|issue| issue.code == Code::Cut);
        let findings = Findings {
            reason: Reason::Stop,
            is_stalled: false,
            is_cut_short: turn.rejected.iter().any(is_cut),
            has_rejection: !turn.rejected.is_empty(),
            has_repair: turn.tool_calls.iter().any(|call| !call.repairs.is_empty()),
            has_answer: !turn.tool_calls.is_empty() || !scan::all_blank(&turn.content),
        };
        turn.verdict = findings.verdict();
        turn
    }

    fn is_call_too_many(&self, event: &Told) -> bool {
        if self.parallel || self.passed.tool_calls.is_empty() {
            return false;
        }
        matches!(event, Told::Call(_) | Told::Delta(_))
    }

    fn release(&mut self, text: String, told: &mut Vec<Told>) {
        if !text.is_empty() {
            self.passed.content.push_str(&text);
            told.push(Told::Content(text));
        }
    }
}
