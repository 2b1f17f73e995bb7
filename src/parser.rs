//! The public parser: three kinds of input, one buffer, and the turn machine behind them.

use crate::input::{Decoder, Visibility};
use crate::rescue::Gate;
use crate::turn::{BlankRun, Events, Machine};
use crate::{Dialect, Error, Policy, Reason, State, Toolset, Turn, Vocabulary};

/// How much of a prompt given as ids is looked at.
const PROMPT_TAIL_IDS: usize = 8192;

/// Reads one turn of one sequence. It shares nothing mutable with other parsers.
#[derive(Debug)]
pub struct Parser {
    stream: Stream,
    decoder: Decoder,
    vocabulary: Option<Vocabulary>,
}

/// The settings of a [`Parser`].
#[derive(Debug, Clone)]
#[must_use]
pub struct ParserBuilder<'a> {
    dialect: Dialect,
    tools: Option<Toolset>,
    prompt: &'a str,
    prompt_ids: &'a [u32],
    vocabulary: Option<Vocabulary>,
    policy: Policy,
    deltas: bool,
}

impl<'a> ParserBuilder<'a> {
    /// The tools that were offered. Without them, well-formed calls pass and nothing is rescued.
    pub fn tools(self, tools: impl Into<Option<Toolset>>) -> Self {
        Self { tools: tools.into(), ..self }
    }

    /// The rendered prompt or its tail. It tells whether the turn starts in reasoning or in a forced call.
    pub fn prompt(self, prompt: &'a str) -> Self {
        Self { prompt, prompt_ids: &[], ..self }
    }

    /// The prompt as token ids, which need a vocabulary.
    pub fn prompt_ids(self, prompt_ids: &'a [u32]) -> Self {
        Self { prompt_ids, prompt: "", ..self }
    }

    /// The vocabulary that gives token ids their meaning.
    pub fn vocabulary(self, vocabulary: impl Into<Option<Vocabulary>>) -> Self {
        Self { vocabulary: vocabulary.into(), ..self }
    }

    /// Limits on what is rescued.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// Whether to send arguments while they arrive. A rescue that would contradict them is refused.
    pub fn deltas(self, deltas: bool) -> Self {
        Self { deltas, ..self }
    }

    /// Makes the parser.
    ///
    /// # Errors
    /// [`Error::NoVocabulary`] or [`Error::UnknownToken`] for a prompt of ids that cannot be decoded.
    pub fn build(self) -> Result<Parser, Error> {
        let mut decoded = Vec::new();
        if !self.prompt_ids.is_empty() {
            let vocabulary = self.vocabulary.as_ref().ok_or(Error::NoVocabulary)?;
            let tail = &self.prompt_ids[self.prompt_ids.len().saturating_sub(PROMPT_TAIL_IDS)..];
            vocabulary.check(tail)?;
            decoded.extend(tail.iter().flat_map(|&id| vocabulary.token(id).0));
        }
        let prompt = if decoded.is_empty() { self.prompt.into() } else { String::from_utf8_lossy(&decoded) };
        let gate = Gate { tools: self.tools, policy: self.policy };
        let mut machine = Machine::new(self.dialect.syntax(), gate, self.deltas);
        let forced = machine.prime(&prompt);
        let mut stream =
            Stream { machine, buffer: String::new(), blank: BlankRun::default(), withheld: String::new() };
        stream.push(forced);
        Ok(Parser { stream, decoder: Decoder::default(), vocabulary: self.vocabulary })
    }
}

impl Parser {
    /// Starts to set up a parser for `dialect`.
    pub fn builder<'a>(dialect: Dialect) -> ParserBuilder<'a> {
        let policy = Policy::default();
        ParserBuilder {
            dialect,
            tools: None,
            prompt: "",
            prompt_ids: &[],
            vocabulary: None,
            policy,
            deltas: false,
        }
    }

    /// Reads more text.
    ///
    /// # Errors
    /// [`Error::Finished`] after [`Parser::finish`].
    pub fn feed(&mut self, text: &str) -> Result<Events<'_>, Error> {
        self.check_running()?;
        self.decoder.flush(|text| self.stream.push(text));
        self.stream.push(text);
        Ok(self.stream.machine.record.events())
    }

    /// Reads more bytes, which may split a character. Invalid UTF-8 becomes U+FFFD.
    ///
    /// # Errors
    /// [`Error::Finished`] after [`Parser::finish`].
    pub fn feed_bytes(&mut self, bytes: &[u8]) -> Result<Events<'_>, Error> {
        self.check_running()?;
        self.decoder.decode(bytes, |text| self.stream.push(text));
        Ok(self.stream.machine.record.events())
    }

    /// Reads more tokens.
    ///
    /// # Errors
    /// [`Error::Finished`], [`Error::NoVocabulary`] or [`Error::UnknownToken`]. None of `ids` is read then.
    pub fn feed_ids(&mut self, ids: &[u32]) -> Result<Events<'_>, Error> {
        self.check_running()?;
        let vocabulary = self.vocabulary.as_ref().ok_or(Error::NoVocabulary)?;
        vocabulary.check(ids)?;
        for &id in ids {
            match vocabulary.token(id) {
                (piece, Visibility::Shown) => self.decoder.decode(piece, |text| self.stream.push(text)),
                (piece, visibility) => {
                    self.stream.push_special(&String::from_utf8_lossy(piece), visibility, &mut self.decoder);
                }
            }
        }
        Ok(self.stream.machine.record.events())
    }

    /// Ends the turn. Rescued calls arrive here at the latest.
    ///
    /// # Errors
    /// [`Error::Finished`] if it was called before.
    pub fn finish(&mut self, reason: Reason) -> Result<Events<'_>, Error> {
        self.check_running()?;
        self.decoder.flush(|text| self.stream.push(text));
        let Stream { machine, buffer, blank, .. } = &mut self.stream;
        machine.finish(&std::mem::take(buffer), reason, blank.has_stalled());
        Ok(machine.record.events())
    }

    /// What the parser is reading.
    #[must_use]
    pub fn state(&self) -> State {
        self.stream.machine.state()
    }

    /// The result, once the parser has finished.
    #[must_use]
    pub fn turn(&self) -> Option<&Turn> {
        self.stream.machine.is_finished().then_some(&self.stream.machine.record.turn)
    }

    /// Takes the result, once the parser has finished.
    #[must_use]
    pub fn into_turn(self) -> Option<Turn> {
        self.stream.machine.is_finished().then_some(self.stream.machine.record.turn)
    }

    fn check_running(&self) -> Result<(), Error> {
        if self.stream.machine.is_finished() { Err(Error::Finished) } else { Ok(()) }
    }
}

/// The text that the machine has not yet decided on.
#[derive(Debug)]
struct Stream {
    machine: Machine,
    buffer: String,
    blank: BlankRun,
    /// Hidden tokens that are part of a value if anything follows them, and the end of the turn if not.
    withheld: String,
}

impl Stream {
    fn push(&mut self, mut text: &str) {
        if !self.withheld.is_empty() && !text.is_empty() {
            let withheld = std::mem::take(&mut self.withheld);
            self.push_hidden(&withheld);
        }
        // The machine is asked about a stall at the very byte where one would begin.
        while let Some((len, run)) = self.blank.next_threshold(text) {
            self.advance(&text[..len]);
            if self.machine.check_blank_run(run) {
                self.blank.stall();
            }
            text = &text[len..];
        }
        self.advance(text);
    }

    fn push_special(&mut self, token: &str, visibility: Visibility, decoder: &mut Decoder) {
        let is_markup = self.machine.uses(token);
        if is_markup {
            decoder.flush(|text| self.push(text));
            if visibility == Visibility::Hidden { self.push_hidden(token) } else { self.push(token) }
        } else if self.machine.may_be_in_value() {
            self.withheld.push_str(token);
        }
    }

    fn push_hidden(&mut self, text: &str) {
        let start = self.machine.offset() + self.buffer.len();
        let withheld = std::mem::take(&mut self.withheld);
        self.machine.record.hide(start..start + withheld.len() + text.len());
        self.push(&withheld);
        self.push(text);
    }

    fn advance(&mut self, text: &str) {
        if self.buffer.is_empty() {
            let taken = self.machine.run(text);
            self.buffer.push_str(&text[taken..]);
        } else {
            self.buffer.push_str(text);
            let taken = self.machine.run(&self.buffer);
            if taken > 0 {
                self.buffer.drain(..taken);
            }
        }
    }
}
