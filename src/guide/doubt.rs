//! The way back: a call that the model began in doubt, and then breaks off, gives way to words.

use super::offer::Offer;
use super::strings::is_quote;
use super::trail::Trail;
use super::{Guide, Step};
use crate::Error;

/// The chance of breaking a call off from which the model wavers.
const WAVERING: f64 = 0.05;
/// How many of the likeliest alternatives count toward that. Each is tried against the grammar.
const WEIGHED: usize = 16;

#[derive(Debug, Clone)]
pub(super) struct Doubt {
    /// The number of steps before the opener.
    pub at: usize,
    /// The likeliest token that begins no call, if the engine has named any.
    pub words: Option<Step>,
    /// Whether the opener can be avoided: by those words, or else by a ban of its id.
    pub is_avoidable: bool,
    /// Whether more than blank space has been written under the call's grammar.
    pub has_gone_on: bool,
}

impl Doubt {
    /// `opener` is about to be read, and may begin a call. It is in doubt below the chance `least`.
    pub fn of(opener: &Step, trail: &Trail, least: f64) -> Option<Self> {
        if opener.logprob?.exp() >= least {
            return None;
        }
        let is_words = |other: &&Step| !other.text.trim_ascii().is_empty() && !trail.may_open(&other.text);
        let score = |step: &Step| step.logprob.unwrap_or(f64::NEG_INFINITY);
        let candidates = opener.alternatives.iter().rev().filter(is_words);
        let likeliest = candidates.max_by(|a, b| score(a).total_cmp(&score(b)));
        // Few engines can be given a part of a character.
        let words = likeliest.filter(|words| !has_part_of_character(&words.text)).cloned();
        let can_ban = opener.alternatives.is_empty() && opener.id.is_some();
        Some(Self { at: trail.len(), is_avoidable: words.is_some() || can_ban, words, has_gone_on: false })
    }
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

    /// Whether the next step may be the first, after blank space, of a call that could be taken back.
    pub(super) fn may_waver(&self) -> bool {
        self.has_way_back() && !self.must_call() && self.open_doubt().is_some_and(|doubt| !doubt.has_gone_on)
    }

    /// Looks at a step under the grammar. Returns whether the model has wavered, and the guide has gone back.
    pub(super) fn watch_doubt(&mut self, step: &Step) -> Result<bool, Error> {
        if self.may_waver() && wavers(step, self.begun(), &self.offer) {
            self.go_back(step)?;
            return Ok(true);
        }
        if let Some(doubt) = &mut self.doubt {
            doubt.has_gone_on |= !step.text.trim_ascii().is_empty();
        }
        Ok(false)
    }

    /// Drops `step` and the call that it is in, and has the model begin otherwise.
    pub(super) fn go_back(&mut self, step: &Step) -> Result<(), Error> {
        self.spend(step);
        if let Some(doubt) = self.doubt.take() {
            let opener = self.trail.id(doubt.at);
            self.rewind(doubt.at)?;
            self.progress.has_gone_back = true;
            match doubt.words {
                Some(words) => self.insert_token(&words),
                None => self.plan.banned.extend(opener),
            }
        }
        self.end_if_spent()
    }
}

/// Whether the model, at this `step` after `begun`, came near to breaking the call off.
///
/// Left to itself it would at times do so, and then a grammar and a greedy choice would add a call.
fn wavers(step: &Step, begun: &[u8], offer: &Offer) -> bool {
    let chance = |other: &Step| other.logprob.map_or(0.0, f64::exp);
    let mut others: Vec<_> = step.alternatives.iter().filter(|other| other.text != step.text).collect();
    others.sort_by(|a, b| chance(b).total_cmp(&chance(a)));
    others.truncate(WEIGHED);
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
    let bare = |token: &[u8]| -> Vec<u8> {
        token.iter().copied().filter(|&byte| !is_quote(byte) && !byte.is_ascii_whitespace()).collect()
    };
    let meant = bare(wanted);
    !meant.is_empty() && meant == bare(taken)
}
