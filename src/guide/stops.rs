//! Where a request wants the turn to end: at a stop string in the content, or before a second call.

use super::told::Told;
use crate::verdict::Findings;
use crate::{Code, Reason, Rejected, Turn, scan};

#[derive(Debug, Clone, Default)]
pub(super) struct Stops {
    strings: Vec<String>,
    parallel: bool,
    /// Content that may be the start of a stop string.
    held: String,
    /// Whether no words have come since a call or reasoning, whose framing takes the blank space after it.
    follows_markup: bool,
    /// All that has been let through.
    passed: Turn,
    pub has_hit: bool,
    pub found: Option<String>,
}

impl Stops {
    pub fn new(strings: &[String], parallel: bool) -> Self {
        let strings = strings.iter().filter(|string| !string.is_empty()).cloned().collect();
        Self { strings, parallel, ..Self::default() }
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
                self.held.push_str(text);
                let safe = self.safe_len();
                self.release(safe, told);
                continue;
            }
            self.flush(told);
            self.follows_markup |= !matches!(event, Told::Stalled(_));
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
            self.release(self.held.len(), told);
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

    /// How much of the held text is no part of a stop string.
    fn safe_len(&mut self) -> usize {
        if self.follows_markup && self.may_be_stop_without_blank() {
            return 0;
        }
        let hits = self.strings.iter().filter_map(|string| Some((self.held.find(string.as_str())?, string)));
        if let Some((at, string)) = hits.min() {
            self.has_hit = true;
            self.found = Some(string.clone());
            return at;
        }
        let may_begin = |&at: &usize| self.strings.iter().any(|string| string.starts_with(&self.held[at..]));
        self.held.char_indices().map(|(at, _)| at).find(may_begin).unwrap_or(self.held.len())
    }

    /// Whether the held text begins as a stop string does after its blank space, or still may. Notes a hit.
    fn may_be_stop_without_blank(&mut self) -> bool {
        let words = self.held.trim_start();
        if words.is_empty() {
            return false;
        }
        let mut may_become_one = false;
        for string in &self.strings {
            let rest = string.trim_start();
            if rest.is_empty() || rest.len() == string.len() {
                continue;
            }
            if words.starts_with(rest) {
                self.has_hit = true;
                self.found = Some(string.clone());
                return true;
            }
            may_become_one |= rest.starts_with(words);
        }
        self.follows_markup = may_become_one;
        may_become_one
    }

    fn release(&mut self, len: usize, told: &mut Vec<Told>) {
        if len > 0 {
            let text: String = self.held.drain(..len).collect();
            self.passed.content.push_str(&text);
            told.push(Told::Content(text));
        }
    }
}
