//! The first table: what to do when the grammar has forbidden the token that the model chose.

/// What is known at such a step.
#[derive(Debug, Clone, Copy)]
#[expect(clippy::struct_excessive_bools, reason = "independent observations, not a state")]
pub(super) struct Overruled {
    pub wants_to_end: bool,
    /// Whether the turn has a call already.
    pub has_called: bool,
    /// Whether a call is complete, and the model wants anything but another.
    pub wants_words_after_call: bool,
    pub is_in_string: bool,
    /// Whether the token is more of a string that lacks an escape.
    pub goes_on_with_string: bool,
    /// Whether the grammar's token would make another number of the model's.
    pub changes_number: bool,
    /// Whether the token goes on with the call in another form, as `{'` does, or only errs in a quote.
    pub is_slip: bool,
    /// Whether the grammar's token leaves out blank space that the format has in a call's start.
    pub skips_blank: bool,
    /// Whether the model was unsure of this call's opener, and the client has seen nothing of the call.
    /// One that only wavers right after that opener is left out: the rest of its call is weighed.
    pub began_in_doubt: bool,
    pub has_way_back: bool,
    pub must_call: bool,
    /// Whether the call would be delivered if the turn ended here. It is found only where that decides.
    pub lacks_only_closers: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Ruling {
    /// Take the grammar's token.
    GoOn,
    /// Write the format's blank space in its place.
    WriteBlank,
    /// Take the model's token and let go of the grammar. The parser repairs the call or refuses it.
    Yield,
    /// Go back to before the call, and have the model answer in words.
    GoBack,
    /// End the turn as the model's own end.
    End,
    /// The same, for a call that a second try must not write for the model.
    GiveUp,
}

type Rule = (fn(&Overruled) -> bool, Ruling);

/// The first rule that applies decides.
const RULES: &[Rule] = &[
    // The grammar allows no words after a call, and might begin another in their place.
    (|step| step.wants_words_after_call, Ruling::End),
    // It would be a second call that the model did not go through with.
    (|step| step.wants_to_end && step.has_called, Ruling::End),
    // To force a string shut would give a valid call with half a value.
    (|step| step.wants_to_end && step.is_in_string, Ruling::End),
    (|step| step.goes_on_with_string, Ruling::Yield),
    // Where only an integer fits, `1.5` would become `15` or `1`.
    (|step| step.changes_number, Ruling::Yield),
    (|step| step.must_call || step.is_slip, Ruling::GoOn),
    // The grammar would complete a call that the model was unsure of, and has broken off.
    (|step| step.began_in_doubt && step.has_way_back, Ruling::GoBack),
    (|step| step.wants_to_end && step.lacks_only_closers, Ruling::GoOn),
    // Whatever the call still lacks, the grammar would have to make up.
    (|step| step.wants_to_end, Ruling::GiveUp),
    (|step| step.began_in_doubt, Ruling::Yield),
    // After a start that it was not trained on, a model loses the closer and any further calls.
    (|step| step.skips_blank, Ruling::WriteBlank),
];

impl Overruled {
    pub fn ruling(&self) -> Ruling {
        RULES.iter().find(|(applies, _)| applies(self)).map_or(Ruling::GoOn, |&(_, ruling)| ruling)
    }
}
