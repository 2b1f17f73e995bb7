//! What an engine tells the guide, and what the guide asks of it.

use crate::Reason;

/// One step of an engine: a token, or the end of its output. Start from [`Step::text`] or [`Step::end`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Step {
    /// The token's bytes, which may split a character. It may also be the text of several tokens.
    pub text: Vec<u8>,
    /// The token's id, if it is one token.
    pub id: Option<u32>,
    /// The logarithm of the chance that the model gave it.
    pub logprob: Option<f64>,
    /// What the model chose and the grammar forbade. One without text is the wish to end.
    pub overruled: Option<Box<Step>>,
    /// The likeliest tokens at this place, each with its `logprob`.
    pub alternatives: Vec<Step>,
    /// Why the output ends here. [`Reason::Stop`] is for the model's own end token alone.
    pub end: Option<Reason>,
    /// The number of tokens that this step took.
    pub spent: usize,
}

impl Step {
    /// A token with these bytes.
    pub fn text(text: impl Into<Vec<u8>>) -> Self {
        Self {
            text: text.into(),
            id: None,
            logprob: None,
            overruled: None,
            alternatives: Vec::new(),
            end: None,
            spent: 1,
        }
    }

    /// The end of the output.
    #[must_use]
    pub fn end(reason: Reason) -> Self {
        Self { end: Some(reason), ..Self::text([]) }
    }

    /// The same step, with the token's id.
    #[must_use]
    pub fn with_id(self, id: u32) -> Self {
        Self { id: Some(id), ..self }
    }

    /// The same step, with the token's score.
    #[must_use]
    pub fn with_logprob(self, logprob: f64) -> Self {
        Self { logprob: Some(logprob), ..self }
    }

    /// The same step, taken because the grammar forbade `wanted`.
    #[must_use]
    pub fn instead_of(self, wanted: Self) -> Self {
        Self { overruled: Some(Box::new(wanted)), ..self }
    }

    /// The same step, with the likeliest tokens at its place.
    #[must_use]
    pub fn among(self, alternatives: Vec<Self>) -> Self {
        Self { alternatives, ..self }
    }
}

/// How the next step is to be made. `keep`, `insert` and `score_names` bind the engine; the rest is advice.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "independent requests, not a state")]
pub struct Plan {
    /// How many of the turn's steps stay. The engine drops the others.
    pub keep: usize,
    /// Text that must come next. The engine feeds it back as steps, in as many tokens as it likes.
    pub insert: Vec<u8>,
    /// The id of `insert`, if that is a token which the engine has reported.
    pub insert_id: Option<u32>,
    /// The byte of the output from which the grammar holds, if it does.
    pub grammar_from: Option<usize>,
    /// Whether the engine must drop its grammar's state, and make a new one if a grammar holds.
    pub grammar_changed: bool,
    /// Whether a call is being written, where a penalty on repetition does harm.
    pub in_call: bool,
    /// Whether to take the likeliest token.
    pub greedy: bool,
    /// Whether the model may end its turn.
    pub may_end: bool,
    /// Ids that the next token should not have.
    pub banned: Vec<u32>,
    /// Whether the guide may have a use for the next step's `logprob` and `alternatives`.
    pub wants_scores: bool,
    /// Whether the next step may begin the answer, so that its `alternatives` should have any opener.
    pub wants_openers: bool,
    /// Whether even a token that the grammar forces needs its scores, as the call may be taken back.
    pub weighs_call: bool,
    /// Tokens whose scores [`Guide::calibrate`](super::Guide::calibrate) needs before any further step.
    pub score_names: Vec<Step>,
}
