//! The way back: a call that the model began in doubt, and is then unsure of, gives way to words.

use super::offer::Offer;
use super::strings::is_quote;
use super::told::Told;
use super::trail::Trail;
use super::{Guide, Step};
use crate::Error;
use crate::limits::WEIGHED_STEPS;

/// A model wavers if breaking its call off has this chance. It has given up if going on has less.
const WAVERING: f64 = 0.001;
/// How many of the likeliest alternatives count toward that. Each is tried against the grammar.
const RIVALS: usize = 16;
/// The chance that the call of a model that has wavered must keep. Made-up values soon take it lower.
const LEAST_CHANCE: f64 = 1.0 / 3.0;

#[derive(Debug, Clone)]
pub(super) struct Doubt {
    /// The number of steps before the opener.
    at: usize,
    /// The likeliest token that begins no call, if the engine has named any.
    words: Option<Step>,
    /// Whether the opener can be avoided: by those words, or else by a ban of its id.
    is_avoidable: bool,
    has_wavered: bool,
    /// The steps under the call's grammar, from the first that is not blank.
    steps: usize,
    /// The chance of the opener, and of the steps after that first one.
    chance: f64,
    /// Arguments that the client must not see while the call may be taken back.
    held: Vec<Told>,
}

impl Doubt {
    /// `opener` is about to be read, and may begin a call. It is in doubt below the chance `least`.
    pub fn of(opener: &Step, trail: &Trail, least: f64) -> Option<Self> {
        let chance = chance_of(opener)?;
        if chance >= least {
            return None;
        }
        let is_words = |other: &&Step| !other.text.trim_ascii().is_empty() && !trail.may_open(&other.text);
        let score = |step: &Step| step.logprob.unwrap_or(f64::NEG_INFINITY);
        let candidates = opener.alternatives.iter().rev().filter(is_words);
        let likeliest = candidates.max_by(|a, b| score(a).total_cmp(&score(b)));
        // Few engines can be given a part of a character.
        let words = likeliest.filter(|words| !has_part_of_character(&words.text)).cloned();
        let can_ban = opener.alternatives.is_empty() && opener.id.is_some();
        let is_avoidable = words.is_some() || can_ban;
        Some(Self {
            at: trail.len(),
            words,
            is_avoidable,
            has_wavered: false,
            steps: 0,
            chance,
            held: Vec::new(),
        })
    }

    /// Counts a step under the grammar. Returns whether the call has become too unlikely.
    fn weigh(&mut self, step: &Step) -> bool {
        // The first table decides on a step that the model did not choose.
        if self.steps > 0 && step.overruled.is_none() {
            self.chance *= chance_of(step).unwrap_or(1.0);
        }
        if self.steps > 0 || !step.text.trim_ascii().is_empty() {
            self.steps += 1;
        }
        self.has_wavered && self.chance < LEAST_CHANCE
    }
}

pub(super) fn chance_of(step: &Step) -> Option<f64> {
    step.logprob.filter(|score| !score.is_nan()).map(|score| score.exp().min(1.0))
}

fn has_part_of_character(token: &[u8]) -> bool {
    String::from_utf8_lossy(token).contains(char::REPLACEMENT_CHARACTER)
}

impl Guide {
    /// The doubt about the present call, while the client has seen nothing of it.
    pub(super) fn open_doubt(&self) -> Option<&Doubt> {
        let is_unseen = |doubt: &&Doubt| doubt.at >= self.trail.settled && !self.progress.has_sent_arguments;
        self.doubt.as_ref().filter(is_unseen)
    }

    pub(super) fn must_call(&self) -> bool {
        self.options.required || self.progress.has_forced_call
    }

    pub(super) fn has_way_back(&self) -> bool {
        let can_go_back = self.options.can_rewind && !self.progress.has_gone_back;
        can_go_back && self.open_doubt().is_some_and(|doubt| doubt.is_avoidable)
    }

    /// The doubt about the present call, if the next step's score may decide whether it is taken back.
    fn weighed_doubt(&self) -> Option<&Doubt> {
        let may_go_back = self.has_way_back() && !self.must_call() && self.grammar_from().is_some();
        let is_open = |doubt: &&Doubt| doubt.steps == 0 || doubt.has_wavered && doubt.steps <= WEIGHED_STEPS;
        self.open_doubt().filter(is_open).filter(|_| may_go_back)
    }

    pub(super) fn is_weighing(&self) -> bool {
        self.weighed_doubt().is_some()
    }

    /// Notes whether the model wavers at a call's start. Returns whether it does, and might have taken `step`.
    pub(super) fn watch_start(&mut self, step: &Step) -> bool {
        let is_at_start = self.weighed_doubt().is_some_and(|doubt| doubt.steps == 0);
        let wavers = is_at_start && wavers(step, self.begun(), &self.offer);
        if let Some(doubt) = &mut self.doubt {
            doubt.has_wavered |= wavers;
        }
        wavers && chance_of(step).is_some_and(|chance| chance >= WAVERING)
    }

    /// Looks at a step that the grammar has let stand. Returns whether the guide has gone back.
    pub(super) fn weigh(&mut self, step: &Step) -> Result<bool, Error> {
        if self.is_weighing() && self.doubt.as_mut().is_some_and(|doubt| doubt.weigh(step)) {
            self.go_back(step)?;
            return Ok(true);
        }
        Ok(false)
    }

    /// Holds back the arguments among a step's `events` while the call is weighed, and adds them afterwards.
    pub(super) fn hold_arguments(&mut self, events: &mut Vec<Told>) {
        let may_hold = self.is_weighing() && events.iter().all(Told::is_delta);
        let Some(doubt) = &mut self.doubt else { return };
        doubt.held.append(events);
        if !may_hold {
            events.append(&mut doubt.held);
        }
    }

    /// Gives the client the arguments that were held, since the try ends with its call as it is.
    pub(super) fn release_arguments(&mut self) {
        let held = self.doubt.as_mut().map(|doubt| std::mem::take(&mut doubt.held)).unwrap_or_default();
        self.progress.has_sent_arguments |= !held.is_empty();
        self.tell(held);
    }

    /// Drops `step` and the call that it is in, and has the model begin otherwise.
    pub(super) fn go_back(&mut self, step: &Step) -> Result<(), Error> {
        self.spend(step);
        if let Some(doubt) = self.doubt.take() {
            self.take_way_back(doubt.at, doubt.words.as_ref())?;
        }
        self.end_if_spent()
    }

    /// Drops the call that began after `at` steps. Without `words` to write there, its opener is banned.
    pub(super) fn take_way_back(&mut self, at: usize, words: Option<&Step>) -> Result<(), Error> {
        let opener = self.trail.id(at);
        self.rewind(at)?;
        self.progress.has_gone_back = true;
        match words {
            Some(words) => self.insert_token(words),
            None => self.plan.banned.extend(opener),
        }
        Ok(())
    }
}

/// Whether the model, at this `step` after `begun`, might have broken the call off.
///
/// Left to itself it would at times do so, and then a grammar and a greedy choice would add a call.
fn wavers(step: &Step, begun: &[u8], offer: &Offer) -> bool {
    let chance = |other: &Step| chance_of(other).unwrap_or(0.0);
    let mut others: Vec<_> = step.alternatives.iter().filter(|other| other.text != step.text).collect();
    others.sort_by(|a, b| chance(b).total_cmp(&chance(a)));
    others.truncate(RIVALS);
    others.retain(|other| !is_slip(&other.text));
    // Most models are sure here, and that spares a grammar.
    if others.iter().copied().map(chance).sum::<f64>() < WAVERING {
        return false;
    }
    let Some(may_follow) = offer.may_follow(&String::from_utf8_lossy(begun)) else { return false };
    others.retain(|other| {
        let text = String::from_utf8_lossy(&other.text);
        // A part of a character may yet become one that fits.
        text.is_empty() || !(may_follow(&text) || has_part_of_character(&other.text))
    });
    others.into_iter().map(chance).sum::<f64>() >= WAVERING
}

/// Whether a model that writes `token` is still making a call, in whatever form: it is blank space, or signs
/// that open an object or a string.
pub(super) fn is_slip(token: &[u8]) -> bool {
    let signs = token.trim_ascii();
    let has_only_signs = signs.iter().all(|sign| b"[({\"':,= ".contains(sign));
    let opens = signs.contains(&b'{') || signs.contains(&b'\'');
    !token.is_empty() && (signs.is_empty() || has_only_signs && opens)
}

/// Whether the model `wanted` what the grammar has `taken`, but for quotes or blank space.
pub(super) fn differs_by_quote(wanted: &[u8], taken: &[u8]) -> bool {
    let meant = bare(wanted);
    !meant.is_empty() && meant == bare(taken)
}

/// `token` without quotes and blank space.
pub(super) fn bare(token: &[u8]) -> Vec<u8> {
    token.iter().copied().filter(|&byte| !is_quote(byte) && !byte.is_ascii_whitespace()).collect()
}
