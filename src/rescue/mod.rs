//! The salvage: one lenient reader for all dialects, and the gate that its readings must pass.
//!
//! It runs when the turn is over and sees all the text, so it cannot depend on fragmentation. A call is
//! read as a head (wrappers and name), a body (brackets or tags) and a tail (closers).

mod backslashes;
mod brackets;
mod coerce;
mod envelope;
mod fuel;
mod gate;
mod head;
pub(crate) mod markup;
mod slips;
mod strings;
mod tags;
mod tail;
mod values;

use std::ops::Range;

pub(crate) use envelope::NAME_KEYS;
pub(crate) use fuel::Fuel;
pub(crate) use gate::{Gate, Ruling};
pub(crate) use head::FILLERS;
use markup::Markup;
use tail::Ending;

use crate::dialect::{Part, Syntax};
use crate::issue::Repairs;
use crate::json::{Json, Members};
use crate::read::{CallReader, Context, Extent};
use crate::tools::Tool;
use crate::{Code, Issue, Reason, ToolCall, scan};

type Read<T = ()> = Result<T, Issue>;

/// What became of one call.
#[derive(Debug, Clone)]
pub(crate) struct Attempt {
    pub span: Range<usize>,
    pub name: Option<String>,
    pub outcome: Result<ToolCall, Vec<Issue>>,
    /// Whether the call is well-formed after all, and so needs no rescue.
    pub is_sound: bool,
    /// Whether the output ended inside the call.
    pub is_unfinished: bool,
    /// Whether it ended inside the arguments, and not just before a closer.
    pub lacks_arguments: bool,
}

impl Attempt {
    /// Whether the call was refused for being cut, and might have been fine otherwise.
    pub fn is_cut(&self, reason: Reason) -> bool {
        let is_cut = self.outcome.as_ref().is_err_and(|problems| problems[0].code == Code::Cut);
        self.is_unfinished && (self.lacks_arguments || is_cut && reason == Reason::Unknown)
    }
}

/// The circumstances of a salvage.
#[derive(Clone, Copy)]
pub(crate) struct Setting<'a> {
    pub syntax: &'static Syntax,
    pub gate: &'a Gate,
    pub reason: Reason,
    /// What is wrong with the place where the calls stand, if anything.
    pub flaw: Option<Code>,
    /// Whether a marker announced the calls.
    pub is_marked: bool,
    pub fuel: &'a Fuel,
}

/// One call, as far as it has been read.
#[derive(Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "independent observations, not a state")]
struct Draft<'a> {
    name: Option<String>,
    tool: Option<&'a Tool>,
    id: Option<String>,
    repairs: Repairs,
    has_tags: bool,
    has_envelope: bool,
    /// Whether the output ended before the brackets did.
    ran_out: bool,
    /// Whether a raw value holds an opener or ends in its own closer.
    is_doubtful: bool,
    /// Whether a raw value holds tags that could have ended it.
    is_contested: bool,
    /// The keys of tags that were left inside a value.
    swallowed: Vec<String>,
    raw_values: Vec<Range<usize>>,
}

#[expect(clippy::struct_excessive_bools, reason = "independent observations, not a state")]
struct Salvage<'a> {
    setting: Setting<'a>,
    text: &'a str,
    at: usize,
    /// The closers of the open brackets.
    stack: Vec<u8>,
    draft: Draft<'a>,
    is_in_list: bool,
    is_fenced: bool,
    /// Whether the text is a value whose end the model has marked, so that it cannot be cut.
    is_enclosed: bool,
    /// Whether tags inside a raw value are taken to nest, rather than to show a missing closer.
    nests: bool,
}

/// Reads the call that `text` begins with, and any others that share its wrapper. The attempts' spans
/// cover a non-empty start of `text`.
pub(crate) fn salvage(text: &str, setting: Setting) -> Vec<Attempt> {
    slips::weigh(text, setting, lenient(text, setting))
}

fn lenient(text: &str, setting: Setting) -> Vec<Attempt> {
    let mut reader = Salvage::new(text, setting);
    let mut attempts: Vec<Attempt> = Vec::new();
    loop {
        let (mut attempt, ending) = reader.attempt();
        match (attempts.last_mut(), &attempt.outcome) {
            (Some(Attempt { outcome: Ok(first), span, is_sound, .. }), Ok(second))
                if !reader.is_in_list
                    && (&first.name, &first.arguments_json) == (&second.name, &second.arguments_json) =>
            {
                first.repairs = Repairs(std::mem::take(&mut first.repairs)).with(Code::DroppedDuplicate);
                (span.end, *is_sound) = (attempt.span.end, false);
            }
            _ => {
                attempt.span.end = attempt.span.end.max(text.ceil_char_boundary(1));
                attempts.push(attempt);
            }
        }
        if ending == Ending::NextItem {
            continue;
        }
        // With no marker and no `]`, nothing shows that the list was meant to stand as it is.
        if !setting.is_marked && !reader.stack.is_empty() && setting.reason != Reason::Stop {
            for attempt in &mut attempts {
                attempt.outcome = Err(vec![gate::cut(setting.reason)]);
                (attempt.is_unfinished, attempt.lacks_arguments) = (true, true);
            }
        }
        return attempts;
    }
}

/// Reads a whole text as one value, leniently.
fn loose_value(text: &str, gate: &Gate) -> Option<(Json, Repairs)> {
    let (syntax, fuel) = (Syntax::named("json_array"), &Fuel::default());
    let setting = Setting { syntax, gate, reason: Reason::Stop, flaw: None, is_marked: false, fuel };
    let mut reader = Salvage { is_enclosed: true, ..Salvage::new(text, setting) };
    let value = reader.value(false).ok()?;
    if !scan::all_blank(reader.rest()) {
        reader.note(Code::WrongBracket);
    }
    reader
        .rest()
        .bytes()
        .all(|byte| scan::is_blank(byte) || b"}]".contains(&byte))
        .then_some((value, reader.draft.repairs))
}

impl<'a> Salvage<'a> {
    fn new(text: &'a str, setting: Setting<'a>) -> Self {
        let draft = Draft::default();
        Self {
            setting,
            text,
            at: 0,
            stack: Vec::new(),
            draft,
            is_in_list: false,
            is_fenced: false,
            is_enclosed: false,
            nests: true,
        }
    }

    /// Tries the reading that leaves no orphan closer first, and then the one that supplies closers.
    fn attempt(&mut self) -> (Attempt, Ending) {
        let (start, stack) = (self.at, self.stack.clone());
        self.nests = true;
        let nested = self.read_call();
        if nested.0.outcome.is_ok() || !self.draft.is_contested {
            return nested;
        }
        let nested_stack = std::mem::replace(&mut self.stack, stack);
        (self.at, self.nests) = (start, false);
        let flat = self.read_call();
        if flat.0.outcome.is_ok() && flat.0.span.end >= nested.0.span.end {
            return flat;
        }
        (self.at, self.stack) = (nested.0.span.end, nested_stack);
        nested
    }

    fn read_call(&mut self) -> (Attempt, Ending) {
        let start = self.at;
        self.draft = Draft::default();
        if let Some(flaw) = self.setting.flaw {
            self.note(flaw);
        }
        let read = self.head().and_then(|()| self.body()).and_then(|members| Ok((members, self.tail()?)));
        let (outcome, ending, is_sound) = match read {
            Ok((members, ending)) => {
                let is_sound = self.draft.repairs.is_empty() && self.is_well_formed(start);
                (self.judge(members, ending, is_sound), ending, is_sound)
            }
            Err(problem) => {
                let ending = self.skip_ruin(&problem);
                (Err(vec![problem]), ending, false)
            }
        };
        let name = self.draft.tool.map(|tool| tool.name.clone()).or(self.draft.name.take());
        let is_unfinished = ending == Ending::Open;
        let lacks_arguments = self.draft.ran_out || !self.stack.is_empty();
        (Attempt { span: start..self.at, name, outcome, is_sound, is_unfinished, lacks_arguments }, ending)
    }

    /// Whether the strict reader would have taken the call, but for its values or its neighbours.
    fn is_well_formed(&self, start: usize) -> bool {
        let syntax = self.setting.syntax;
        if !self.draft.has_tags {
            let lists = syntax.has_part(Part::ListStart);
            let is_native_item = self.draft.has_envelope == syntax.envelope().is_some();
            return is_native_item && self.is_in_list == lists && (lists || syntax.has_markerless_form());
        }
        let (mut skeleton, mut at) = (String::new(), start);
        for value in &self.draft.raw_values {
            skeleton.push_str(&self.text[at..value.start]);
            at = value.end;
        }
        skeleton.push_str(&self.text[at..self.at]);
        CallReader::accepts(
            &skeleton,
            Context { syntax, tools: self.setting.gate.tools.as_ref(), streams: false },
        )
    }

    fn judge(&mut self, members: Members, ending: Ending, is_sound: bool) -> Result<ToolCall, Vec<Issue>> {
        let Setting { gate, reason, .. } = self.setting;
        let lacks_end = ending == Ending::Open;
        let may_be_cut_short = members.is_empty()
            && (self.draft.ran_out || self.draft.has_tags)
            && self.draft.tool.is_some_and(|tool| tool.shape().keys().next().is_some());
        let is_cut = match reason {
            Reason::Stop => lacks_end && may_be_cut_short,
            Reason::Unknown => lacks_end && !is_sound || ending == Ending::Prose,
            _ => !is_sound || self.draft.is_doubtful,
        };
        if !is_sound && self.draft.repairs.is_empty() {
            self.note(Code::MalformedMarkup);
        }
        match gate.admit(&self.draft, members, is_sound) {
            Err(problems) if !self.draft.ran_out && !lacks_end => Err(problems),
            Err(problems) if !self.draft.ran_out && !self.setting.is_marked => Err(problems),
            _ if is_cut => Err(vec![gate::cut(reason)]),
            ruling => ruling,
        }
    }

    /// Moves past the rest of a call that cannot be read.
    fn skip_ruin(&mut self, problem: &Issue) -> Ending {
        let Setting { syntax, is_marked, .. } = self.setting;
        let outer = usize::from(self.is_in_list).min(self.stack.len());
        let brackets = self.stack.len() - outer;
        self.stack.truncate(outer);
        let has_closer = is_marked && syntax.has_call_closer();
        let mut extent = Extent::resume(self.at, brackets);
        let end =
            extent.find_end(scan::Ahead::whole(self.text), &syntax.markers, self.is_in_list || !has_closer);
        let Ok(Some(end)) = end else {
            self.at = self.text.len();
            let is_open = problem.code == Code::Cut || has_closer || extent.is_in_value();
            return if is_open && !self.ends_with_closer() { Ending::Open } else { Ending::Closed };
        };
        self.at = end;
        if self.text[..end].ends_with(['}', ')']) {
            self.tail().unwrap_or(Ending::Closed)
        } else {
            Ending::Closed
        }
    }

    fn note(&mut self, code: Code) {
        self.draft.repairs.note(code);
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn byte(&self, at: usize) -> Option<u8> {
        self.text.as_bytes().get(at).copied()
    }

    fn skip_blank(&self, at: usize) -> usize {
        scan::skip_blank(self.text, at)
    }

    /// Moves to the next byte that is not blank.
    fn peek(&mut self) -> Option<u8> {
        self.at = self.skip_blank(self.at);
        self.byte(self.at)
    }

    fn markup(&self, at: usize) -> Option<Markup<'a>> {
        Markup::at(self.text, at, self.setting.syntax)
    }

    fn declares(&self, key: &str) -> bool {
        self.draft.tool.is_some_and(|tool| tool.declares(key))
    }

    /// The output ended where more had to come.
    fn cut(&mut self) -> Issue {
        (self.at, self.draft.ran_out) = (self.text.len(), true);
        gate::cut(Reason::Stop)
    }

    fn unreadable(&self) -> Issue {
        let near = &self.rest()[..self.rest().floor_char_boundary(40)];
        Issue::new(Code::Unreadable, format!("The call cannot be read from `{near}` on."))
    }
}
