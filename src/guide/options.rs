//! What the request asks for, what the engine can do, and how hard to steer.

use crate::Error;

/// The settings of a [`Guide`](super::Guide). Start from [`GuideOptions::default`] and change fields.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "independent settings, not a state")]
pub struct GuideOptions {
    /// Whether the turn must hold a call.
    pub required: bool,
    /// Whether it may hold more than one.
    pub parallel: bool,
    /// Texts at which the content ends. They never cut a call or the reasoning.
    pub stop: Vec<String>,
    /// The most tokens to spend, with those that are taken back.
    pub max_tokens: Option<usize>,
    /// The number of tokens of reasoning after which it is closed.
    pub reasoning_budget: Option<usize>,
    /// Whether the engine can hold the model to a grammar.
    pub can_mask: bool,
    /// Whether the engine can drop steps, and go on from an earlier one.
    pub can_rewind: bool,
    /// Whether the engine holds the whole turn to a grammar of its own, such as that of a JSON answer.
    pub own_grammar: bool,
    /// Whether a failed turn gets one more try.
    pub resume: bool,
    /// Whether that try must be a call.
    pub force_call: bool,
    /// A call whose opener had a lower chance gives way to words if the model breaks it off, or is unsure of it.
    pub way_back: f64,
    /// The share of the model's bias toward a tool that is taken off when it hesitates between names.
    pub calibration: f64,
}

impl Default for GuideOptions {
    fn default() -> Self {
        Self {
            required: false,
            parallel: true,
            stop: Vec::new(),
            max_tokens: None,
            reasoning_budget: None,
            can_mask: true,
            can_rewind: true,
            own_grammar: false,
            resume: true,
            force_call: false,
            way_back: 0.97,
            calibration: 0.0,
        }
    }
}

impl GuideOptions {
    /// `can_begin_call` says whether there is a tool to call, and a format to write its call in.
    pub(super) fn check(&self, can_begin_call: bool) -> Result<(), Error> {
        let refuse = |why: &str| Err(Error::InvalidOptions(why.to_owned()));
        if self.max_tokens == Some(0) {
            return refuse("max_tokens must be at least 1");
        }
        if self.way_back.is_nan() || self.way_back < 0.0 {
            return refuse("way_back must be at least 0");
        }
        if !self.calibration.is_finite() || self.calibration < 0.0 {
            return refuse("calibration must be at least 0, and finite");
        }
        if self.own_grammar && !self.can_mask {
            return refuse("own_grammar needs can_mask");
        }
        if self.calibration > 0.0 && !self.can_rewind {
            return refuse("calibration needs can_rewind, since it replaces a token");
        }
        if self.required && !can_begin_call {
            return refuse("a required call needs at least one tool, and a dialect other than `auto`");
        }
        if self.required && !self.can_rewind && !self.own_grammar {
            return refuse(
                "a required call needs can_rewind, or own_grammar with a grammar that requires it",
            );
        }
        Ok(())
    }
}
