//! The turn machine: it decides, from left to right, what each stretch of the output is.
//!
//! Each step either takes some bytes for good or waits for more, keeping its place so that it scans
//! nothing twice. When the turn ends, the same steps run over what is left, with nothing to wait for.

mod calls;
mod channel;
mod code;
mod data;
mod debris;
mod doubts;
mod frame;
mod header;
mod lane;
mod lift;
mod loops;
mod mentions;
mod opener;
mod possible;
mod probe;
mod prompt;
mod prose;
mod reasoning;
mod record;
mod remarks;
mod repetition;
mod settle;
mod shown;
mod stall;
mod unmarked;
mod unopened;

use calls::{Entry, Hold};
use code::CodeQuotes;
use doubts::Doubts;
pub(crate) use lane::Lane;
use reasoning::{Draft, Parked};
pub use record::Events;
use record::{Record, Voice};
pub(crate) use stall::BlankRun;
use stall::Repeats;

use crate::dialect::{Marker, Syntax};
use crate::gate::Gate;
use crate::lex::Outline;
use crate::limits::{BLANK_IN_CALL, BLANK_IN_TEXT, MARKER_LOOP};
use crate::read::CallReader;
use crate::salvage::{Salvage, Tally};
use crate::scan::{self, Ahead, More};
use crate::verdict::Findings;
use crate::{Code, Issue, Reason, State, Verdict};

/// The number of bytes that a step has taken. A step that only changes the mode takes none.
type Step = Result<usize, More>;

#[derive(Debug, Clone, Default)]
enum Mode {
    /// Content or reasoning.
    #[default]
    Prose,
    /// At markup that may only be shown, to see what follows it.
    Shown(Box<frame::Search>),
    /// At a call without its opener, to see whether it has its closer.
    Unopened(unopened::Unopened),
    /// At what may be a call inside reasoning.
    Draft(Draft),
    Call(Box<CallReader>, Entry),
    /// At what only the salvage can judge.
    Hold(Hold),
    /// Inside a call that has been rejected for its size.
    Discard {
        outline: Outline,
        taken: usize,
        kept: usize,
        ends_with_brackets: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Section {
    Closed,
    /// Open, with no call in it yet.
    Empty,
    Open,
}

#[derive(Debug, Clone)]
#[expect(clippy::struct_excessive_bools, reason = "independent observations, not a state")]
pub(crate) struct Machine {
    syntax: &'static Syntax,
    /// Whether the turn began in `auto`. The first marker narrows that to one dialect.
    was_auto: bool,
    gate: Gate,
    pub record: Record,
    /// Whether the turn may hold calls. If not, their markup is text.
    pub reads_calls: bool,
    mode: Mode,
    /// The marker that will end the reasoning, while the reasoning lasts.
    reasoning_closer: Option<&'static str>,
    quotes: CodeQuotes,
    section: Section,
    /// Where in the output the undecided text begins.
    offset: usize,
    /// Whether the undecided text is an opener that waits to see what follows.
    is_at_opener: bool,
    /// Whether no text has come since the last call.
    is_after_call: bool,
    /// Where in the output the last call ended, with any debris after it.
    calls_end: usize,
    doubts: Doubts,
    searched: Searched,
    /// Whether a header has declared the content to be the answer, and so no call.
    is_final_message: bool,
    repeats: Repeats,
    /// A repetition that is, or may become, a loop.
    suspect: Option<loops::Suspect>,
    tally: Tally,
    parked: Option<Parked>,
    end: Option<Finish>,
}

/// How far each search has come, by what it looks for. None begins again before there, so their cost is linear.
#[derive(Debug, Clone, Default)]
struct Searched {
    /// This one counts bytes of the content, and the others bytes of the output.
    traces: usize,
    span: usize,
    quotation: usize,
    block: usize,
    outer_fence: usize,
    closer: usize,
}

/// What is known only when the turn has ended.
#[derive(Debug, Clone, Default)]
#[expect(clippy::struct_excessive_bools, reason = "independent observations, not a state")]
struct Finish {
    reason: Reason,
    is_stalled: bool,
    ends_in_loop: bool,
    /// Whether the output ended inside a call or a marker.
    is_cut_short: bool,
    /// Whether the rest of the answer lies in a fence that never closes.
    is_in_open_fence: bool,
    /// Whether that was so in any message. Later fences are then taken to be open, without a search.
    has_seen_open_fence: bool,
    /// Whether a doubtful fence turned out to be none.
    has_dismissed_fence: bool,
    /// Whether a call has been read with the name that the content ended in.
    has_borrowed_name: bool,
    /// Whether a fence that began with a call was left as text.
    has_left_fence: bool,
    /// The blank bytes that the output ends in.
    trailing_blank: usize,
    /// Whether the reasoning ended in what may be a call, and that was not lifted.
    has_unlifted_draft: bool,
    /// Whether nothing but calls and closers is left.
    has_only_calls: bool,
    /// Up to this offset, every call is known to be followed by prose.
    prose_at: usize,
    salvage: Salvage,
}

impl Machine {
    pub fn new(syntax: &'static Syntax, gate: Gate, wants_deltas: bool) -> Self {
        let mut record = Record::default();
        record.wants_deltas = wants_deltas;
        Self {
            syntax,
            was_auto: syntax.is_auto(),
            gate,
            record,
            reads_calls: true,
            mode: Mode::Prose,
            reasoning_closer: None,
            quotes: CodeQuotes::default(),
            section: Section::Closed,
            offset: 0,
            is_at_opener: false,
            is_after_call: false,
            calls_end: 0,
            doubts: Doubts::default(),
            searched: Searched::default(),
            is_final_message: false,
            repeats: Repeats::default(),
            suspect: None,
            tally: Tally::default(),
            parked: None,
            end: None,
        }
    }

    /// Decides as much of `text` as it can, and returns how much that is. The rest must come again.
    pub fn run(&mut self, text: &str) -> usize {
        let mut taken = 0;
        while let Ok(len) = self.step(Ahead { text: &text[taken..], is_final: self.end.is_some() }) {
            (taken, self.offset) = (taken + len, self.offset + len);
        }
        taken
    }

    fn step(&mut self, ahead: Ahead) -> Step {
        match self.mode {
            Mode::Prose => self.prose(ahead),
            Mode::Call(..) => self.call(ahead),
            Mode::Shown(_) => self.shown(ahead),
            Mode::Unopened(_) => self.unopened(ahead),
            Mode::Draft(_) => self.draft(ahead),
            Mode::Hold(_) => self.hold(ahead),
            Mode::Discard { .. } => self.discard(ahead),
        }
    }

    pub fn finish(&mut self, rest: &str, reason: Reason, ends_in_blank_run: bool) {
        let is_stalled = ends_in_blank_run || self.repeats.is_looping();
        let salvage = Salvage::new(rest.len() + self.parked_len(), &self.gate.policy);
        let trailing_blank = scan::trailing_blank(rest.as_bytes());
        let ends_in_loop = self.loop_period(rest).is_some();
        self.end =
            Some(Finish { reason, is_stalled, ends_in_loop, trailing_blank, salvage, ..Finish::default() });
        let taken = self.run(rest);
        debug_assert_eq!(taken, rest.len(), "nothing waits when the turn is over");
        self.lift_parked();
        self.record.close();
        self.note_possible_calls();
        self.record.turn.verdict = self.verdict();
    }

    fn verdict(&self) -> Verdict {
        let (Some(end), turn) = (&self.end, &self.record.turn) else { return Verdict::Ok };
        let has_answer = !turn.tool_calls.is_empty() || !scan::all_blank(&turn.content);
        // A model that ends its answer by itself was not stuck, however much it has repeated.
        let has_ended_answer = has_answer && end.reason == Reason::Stop;
        let findings = Findings {
            reason: end.reason,
            is_stalled: end.is_stalled || end.ends_in_loop && !has_ended_answer,
            is_cut_short: end.is_cut_short || self.section == Section::Empty,
            has_rejection: !turn.rejected.is_empty(),
            has_repair: turn.tool_calls.iter().any(|call| !call.repairs.is_empty()),
            has_answer,
        };
        findings.verdict()
    }

    pub fn state(&self) -> State {
        match self.mode {
            _ if self.is_finished() => State::Finished,
            _ if self.reasoning_closer.is_some() => State::Reasoning,
            Mode::Call(..) => State::Call,
            Mode::Prose if self.is_at_opener || self.section == Section::Empty => State::Call,
            Mode::Hold(_) | Mode::Discard { .. } => State::Holding,
            _ => State::Content,
        }
    }

    pub fn is_finished(&self) -> bool {
        self.end.is_some()
    }

    pub fn parked_len(&self) -> usize {
        self.parked.as_ref().map_or(0, Parked::len)
    }

    pub fn offset(&self) -> usize {
        self.offset
    }

    /// Whether a special token is part of the markup.
    pub fn uses(&self, token: &str) -> bool {
        self.syntax.uses(token)
    }

    pub fn is_in_value_or_held(&self) -> bool {
        match &self.mode {
            Mode::Call(reader, _) => reader.is_in_value(),
            Mode::Hold(_) | Mode::Draft(_) | Mode::Shown(_) | Mode::Unopened(_) => true,
            Mode::Prose | Mode::Discard { .. } => false,
        }
    }

    pub fn is_in_string(&self) -> bool {
        matches!(&self.mode, Mode::Call(reader, _) if reader.is_in_string_value())
    }

    pub fn is_after_whole_call(&self) -> bool {
        matches!(&self.mode, Mode::Call(reader, _) if reader.is_whole(self.syntax))
    }

    /// Reports a stall, if `len` blank bytes in a row are one at this place.
    pub fn check_blank_run(&mut self, len: usize) -> bool {
        let limit = match &self.mode {
            Mode::Call(reader, _) if reader.is_in_value() => return false,
            Mode::Call(reader, _) if !reader.is_whole(self.syntax) => BLANK_IN_CALL,
            Mode::Hold(hold) if hold.expects_structure(self.syntax) => BLANK_IN_CALL,
            Mode::Prose if self.state() == State::Call => BLANK_IN_CALL,
            _ => BLANK_IN_TEXT,
        };
        if len >= limit {
            self.record.stall(Issue::new(
                Code::BlankRun,
                format!("The output ran on with {len} blank bytes in a row."),
            ));
        }
        len >= limit
    }

    /// Counts a marker that stands `at` bytes into the undecided text.
    fn count_marker(&mut self, marker: &'static Marker, at: usize) {
        if self.repeats.see(marker, self.offset + at) {
            let message = format!("The output repeated `{}` {} times in a row.", marker.text, MARKER_LOOP);
            self.record.stall(Issue::new(Code::MarkerLoop, message));
        }
    }

    fn voice(&self) -> Voice {
        if self.reasoning_closer.is_some() { Voice::Reasoning } else { Voice::Content }
    }

    fn cut_short(&mut self) {
        if let Some(end) = &mut self.end {
            end.is_cut_short = true;
        }
    }
}
