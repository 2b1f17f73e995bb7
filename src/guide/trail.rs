//! The steps of a turn that still stand, the parser that has read them, and the places to go back to.

use std::ops::Range;
use std::sync::Arc;

use memchr::memmem;

use super::told::Told;
use crate::{Dialect, Error, Parser, Reason, State, Turn};

/// The length of `<|` and `|>`. A token with more between them is a control token.
const CONTROL_SIGNS: usize = 4;

#[derive(Debug, Clone, Copy)]
struct Piece {
    /// Where it ends in the output.
    end: usize,
    id: Option<u32>,
}

/// A call that has begun and is not yet delivered.
#[derive(Debug, Clone, Copy)]
pub(super) struct OpenCall {
    /// The number of steps after which the parser saw it.
    pub seen_at: usize,
    /// Its first byte, once that is known to be no mention of a marker.
    pub from: Option<usize>,
}

#[derive(Debug, Clone)]
pub(super) struct Trail {
    /// The parser as it was before the first step. To go back is to read again, so no other copy is kept.
    fresh: Parser,
    parser: Parser,
    dialect: Dialect,
    triggers: Arc<[String]>,
    pieces: Vec<Piece>,
    pub output: Vec<u8>,
    /// The steps that cannot be taken back, because the client has seen them or the reasoning ended there.
    pub settled: usize,
    /// Whether those end inside a call's string.
    pub is_settled_in_string: bool,
    /// The content that the last of those let out, if that step was blank and no part of it.
    pub released: String,
    pub call: Option<OpenCall>,
    /// Where the calls begin that the dialect's grammar has not let go of.
    pub grammar_from: Option<usize>,
    /// Where the start of a call will lie, while the guide is writing it.
    expected: Option<Range<usize>>,
    /// Whether the output is at a tool's name in a header. The parser sees a call only after that name.
    is_at_recipient: bool,
    /// The quote or the backslash with which the last step ended, if it began inside a string.
    pub edge: Option<u8>,
    /// The step from which ids are ignored: a grammar counts a control token in an answer as its text.
    answer_from: Option<usize>,
}

fn is_in_call(state: State) -> bool {
    matches!(state, State::Call | State::Holding)
}

/// A parser holds a word back until it sees what follows, so a blank step may let it out.
fn released_by_blank<'a>(text: &[u8], events: &'a [Told]) -> &'a str {
    if !text.trim_ascii().is_empty() {
        return "";
    }
    match events {
        [Told::Content(word)] | [Told::Content(word), Told::Stalled(_)] if is_plain(word) => word,
        _ => "",
    }
}

/// Whether `word` is still content when other text follows it. The start of a marker may not be.
fn is_plain(word: &str) -> bool {
    word.trim_end() == word && !word.contains(['<', '>', '[', '{', '`'])
}

impl Trail {
    pub fn new(parser: Parser, dialect: Dialect, triggers: Arc<[String]>) -> Self {
        Self {
            fresh: parser.clone(),
            parser,
            dialect,
            triggers,
            pieces: Vec::new(),
            output: Vec::new(),
            settled: 0,
            is_settled_in_string: false,
            released: String::new(),
            call: None,
            grammar_from: None,
            expected: None,
            is_at_recipient: false,
            edge: None,
            answer_from: None,
        }
    }

    pub fn len(&self) -> usize {
        self.pieces.len()
    }

    pub fn state(&self) -> State {
        if self.is_at_recipient { State::Call } else { self.parser.state() }
    }

    pub fn id(&self, step: usize) -> Option<u32> {
        self.pieces.get(step)?.id
    }

    pub fn check_id(&self, id: Option<u32>) -> Result<(), Error> {
        self.parser.vocabulary().map_or(Ok(()), |vocabulary| vocabulary.check(id.as_slice()))
    }

    pub fn is_in_character(&self) -> bool {
        self.parser.is_in_character()
    }

    pub fn is_answer(&self) -> bool {
        self.answer_from.is_some()
    }

    pub fn is_in_string(&mut self) -> bool {
        self.parser.is_in_string()
    }

    pub fn is_after_whole_call(&mut self) -> bool {
        self.parser.is_after_whole_call()
    }

    pub fn loop_period(&mut self) -> Option<usize> {
        self.parser.loop_period()
    }

    pub fn forget_loop(&mut self) {
        self.parser.forget_loop();
    }

    /// Where the present call begins, if the output is inside one.
    pub fn call_from(&self) -> Option<usize> {
        self.call?.from.filter(|_| is_in_call(self.state()))
    }

    /// As much of the open call as lies in steps that cannot be taken back.
    pub fn settled_part_of_call(&self) -> &[u8] {
        let Some(OpenCall { from: Some(from), .. }) = self.call else { return &[] };
        self.output.get(from..self.start(self.settled)).unwrap_or_default()
    }

    /// The number of steps that end at or before this byte.
    pub fn steps_before(&self, byte: usize) -> usize {
        self.pieces.partition_point(|piece| piece.end <= byte)
    }

    /// `steps` without those at their end that have no text, as an end token has none.
    pub fn without_empty_end(&self, mut steps: usize) -> usize {
        while steps > 0 && self.text(steps - 1).is_empty() {
            steps -= 1;
        }
        steps
    }

    /// `steps` with the blank ones that follow them.
    pub fn with_blank_steps(&self, mut steps: usize) -> usize {
        while steps < self.len() && self.text(steps).trim_ascii().is_empty() {
            steps += 1;
        }
        steps
    }

    pub fn output_from(&self, step: usize) -> &[u8] {
        &self.output[self.start(step)..]
    }

    /// Whether the last step has the line break after a line that is not blank, and no word after that.
    pub fn has_just_ended_line(&self) -> bool {
        let text_end = self.output.trim_ascii_end().len();
        let line_end = memchr::memchr(b'\n', &self.output[text_end..]).map(|blanks| text_end + blanks);
        line_end.is_some_and(|end| end >= self.start(self.len().saturating_sub(1)))
    }

    /// Whether `text` may be the first token of a call.
    pub fn may_open(&self, text: &[u8]) -> bool {
        let text = text.trim_ascii();
        let fits = |trigger: &[u8]| trigger.starts_with(text) || text.starts_with(trigger);
        !text.is_empty() && self.triggers.iter().any(|trigger| fits(trigger.trim().as_bytes()))
    }

    /// Whether `text` holds all of an opener. A first sign, such as `[`, may begin much else.
    pub fn opens(&self, text: &[u8]) -> bool {
        self.triggers.iter().any(|trigger| text.trim_ascii().starts_with(trigger.trim().as_bytes()))
    }

    fn start(&self, step: usize) -> usize {
        step.checked_sub(1).map_or(0, |before| self.pieces[before].end)
    }

    fn text(&self, step: usize) -> &[u8] {
        &self.output[self.start(step)..self.pieces[step].end]
    }

    pub fn read(&mut self, text: &[u8], id: Option<u32>) -> Result<Vec<Told>, Error> {
        let before = self.state();
        let edge = text.last().copied().filter(|last| b"\"\\".contains(last));
        self.edge = edge.filter(|_| self.parser.is_in_string());
        let reads_ids =
            self.parser.vocabulary().is_some() && self.answer_from.is_none_or(|from| self.len() < from);
        let events: Vec<_> = match id {
            Some(id) if reads_ids => self.parser.feed_ids(&[id])?.map(Told::from).collect(),
            _ => self.parser.feed_bytes(text)?.map(Told::from).collect(),
        };
        self.output.extend_from_slice(text);
        self.pieces.push(Piece { end: self.output.len(), id });
        self.is_at_recipient = events.is_empty() && self.finds_recipient(text.len())?;

        let state = self.state();
        if is_in_call(state) && !is_in_call(before) {
            self.call = Some(OpenCall { seen_at: self.len(), from: None });
        }
        if is_in_call(state) {
            self.take_up_call();
        } else if self.call.is_none() && events.iter().any(|event| matches!(event, Told::Rejected(_))) {
            // One step has held the whole call.
            self.call = Some(OpenCall { seen_at: self.len() - 1, from: self.find_call() });
        }
        if let Some(start) = self.expected.take_if(|start| start.end <= self.output.len()) {
            // From a model, this much might still be prose. The guide knows that it has begun a call.
            self.grammar_from = self.grammar_from.or(Some(start.start));
        }
        let has_ended_reasoning = before == State::Reasoning && state == State::Content;
        if has_ended_reasoning || events.iter().any(Told::is_final) {
            self.settled = self.len();
            self.is_settled_in_string = is_in_call(state) && self.parser.is_in_string();
            released_by_blank(text, &events).clone_into(&mut self.released);
            if !is_in_call(state) {
                self.call = None;
            }
        }
        Ok(events)
    }

    /// Whether a header, with the `added` bytes at its end, has got as far as the name of a tool.
    fn finds_recipient(&self, added: usize) -> Result<bool, Error> {
        if self.parser.state() != State::Content || !self.dialect.has_name_in_header() {
            return Ok(false);
        }
        if self.is_at_recipient {
            return Ok(true);
        }
        let has_just_ended = |trigger: &String| {
            let from = (self.output.len() + 1).saturating_sub(added + trigger.len());
            memmem::find(&self.output[from..], trigger.as_bytes()).is_some()
        };
        if !self.triggers.iter().any(has_just_ended) {
            return Ok(false);
        }
        // A message may have the same words, and only the parser knows which this is.
        let mut after_name = self.parser.clone();
        after_name.feed("name ")?;
        Ok(after_name.state() == State::Call)
    }

    fn take_up_call(&mut self) {
        let Some(OpenCall { seen_at, from: None }) = self.call else { return };
        let from = self.find_call();
        self.call = Some(OpenCall { seen_at, from });
        self.grammar_from = self.grammar_from.or(from);
    }

    /// The first byte of the call that has begun, or `None` if the next step must tell.
    fn find_call(&self) -> Option<usize> {
        // The step that was settled last may have ended in the start of the opener.
        let offset = self.start(self.settled.saturating_sub(1));
        let recent = &self.output[offset..];
        let spans = self.triggers.iter().filter_map(|trigger| {
            let start = memmem::rfind(recent, trigger.as_bytes())?;
            Some(start..start + trigger.len())
        });
        // One trigger may be the end of another, and then the call begins with the longer.
        let Some(span) = spans.max_by_key(|span| (span.end, span.len())) else {
            return Some(self.start(self.settled));
        };
        let from = offset + span.start;
        let follows_reasoning = self.output[..from].ends_with(self.dialect.reasoning_markers().1.as_bytes());
        if follows_reasoning || self.is_at_recipient {
            return Some(from);
        }
        let follows_words = recent[..span.start].last().is_some_and(|last| !b"\n>".contains(last));
        // A first word may be held back with the marker, so that nothing is settled yet.
        let has_text_before = self.settled > 0 || !recent[..span.start].trim_ascii().is_empty();
        let is_in_sentence = has_text_before && follows_words;
        if is_in_sentence && recent[span.end..].trim_ascii().is_empty() {
            // It may be a mention, which a grammar would turn into a call.
            return None;
        }
        Some(from)
    }

    /// Lets the next call have a grammar of its own, whatever came before it.
    pub fn expect_call(&mut self) {
        self.grammar_from = None;
        if let Some(call) = &mut self.call {
            call.from = None;
        }
    }

    /// Lets the grammar hold from the first of these bytes, once the last has been read.
    pub fn expect_start(&mut self, start: Range<usize>) {
        self.expected = Some(start);
    }

    /// The number of steps that spell `marker` at the end, if they are control tokens and not mere text.
    pub fn steps_of_last(&self, marker: &str) -> Option<usize> {
        let from = self.output.strip_suffix(marker.as_bytes())?.len();
        let first = self.steps_before(from);
        if first == self.len() || self.start(first) != from {
            return None;
        }
        let text = self.text(first);
        let is_control = text.len() > CONTROL_SIGNS && text.ends_with(b"|>");
        if text.len() == marker.len() || is_control { Some(self.len() - first) } else { None }
    }

    pub fn rewind(&mut self, keep: usize) -> Result<(), Error> {
        self.read_again(self.fresh.clone(), keep).map(drop)
    }

    /// Reads all steps again with a parser that takes no calls, and returns its events.
    pub fn read_as_answer(&mut self, parser: Parser) -> Result<Vec<Told>, Error> {
        self.answer_from = Some(self.len());
        self.read_again(parser, self.len())
    }

    fn read_again(&mut self, parser: Parser, keep: usize) -> Result<Vec<Told>, Error> {
        let mut again = Self::new(parser, self.dialect, self.triggers.clone());
        again.answer_from = self.answer_from.map(|from| from.min(keep));
        let mut events = Vec::new();
        for step in 0..keep {
            events.extend(again.read(self.text(step), self.id(step))?);
        }
        *self = again;
        Ok(events)
    }

    /// The events that the parser would give if the model ended here.
    pub fn foresee_end(&self) -> Result<Vec<Told>, Error> {
        Ok(self.parser.clone().finish(Reason::Stop)?.map(Told::from).collect())
    }

    pub fn finish(&mut self, reason: Reason) -> Result<(Vec<Told>, Turn), Error> {
        let events = self.parser.finish(reason)?.map(Told::from).collect();
        Ok((events, self.parser.turn().cloned().unwrap_or_default()))
    }
}
