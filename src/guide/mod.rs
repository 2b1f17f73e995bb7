//! The guide: it takes each step of an engine, and gives events and a plan for the next step.
//!
//! This file has its state and its public methods. `reading.rs` reads steps, `overruled.rs` and `failed.rs`
//! decide, and `moves.rs` carries their decisions out. `doubt.rs` has the way back, and `opening.rs` the lost opener.

mod calibration;
mod doubt;
mod echo;
mod failed;
mod loops;
mod moves;
mod numbers;
mod offer;
mod opening;
mod options;
mod overruled;
mod planning;
mod reading;
mod step;
mod stops;
mod strings;
mod textual;
mod told;
mod trail;
mod trial;

use doubt::Doubt;
use offer::Offer;
use opening::Opening;
pub use options::GuideOptions;
pub use step::{Plan, Step};
use stops::Stops;
use told::Told;
use trail::Trail;
use trial::Trial;

use crate::{Error, Event, Parser, ParserBuilder, Reason, State, Turn};

/// Steers one turn of one sequence, for whoever chooses its tokens. It does no I/O.
///
/// ```
/// use toolrescue::{Guide, GuideOptions, Parser, Reason, Step};
///
/// let mut guide = Guide::new(Parser::builder("hermes".parse()?), GuideOptions::default())?;
/// guide.feed(&Step::text("<think>Hm."))?;
/// guide.feed(&Step::end(Reason::Stop))?;
///
/// // The model ended without an answer, so it gets another try after its reasoning.
/// assert!(guide.turn().is_none());
/// assert_eq!(guide.plan().insert, b"</think>");
/// # Ok::<(), toolrescue::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Guide {
    options: GuideOptions,
    offer: Offer,
    /// As much of the prompt's end as could be the start of a call.
    prompt_end: Vec<u8>,
    /// The parser for an answer under the engine's own grammar, until one begins.
    answer_parser: Option<Parser>,
    opening: Option<Opening>,
    trail: Trail,
    stops: Stops,
    plan: Plan,
    progress: Progress,
    doubt: Option<Doubt>,
    trial: Option<Trial>,
    /// The events of the last step.
    told: Vec<Told>,
    abandoned: Option<Turn>,
    result: Option<(Turn, Reason)>,
}

/// What has happened in the turn, over all its tries.
#[derive(Debug, Clone, Default)]
#[expect(clippy::struct_excessive_bools, reason = "independent observations, not a state")]
struct Progress {
    spent: usize,
    /// The tokens that were spent on reasoning.
    thought: usize,
    /// The bytes of content that have been read out.
    content_len: usize,
    /// Content that the client has, and that the parser holds again after going back.
    sent_early: String,
    /// The limit or the cancel with which the engine has ended its output.
    cut: Option<Reason>,
    has_called: bool,
    has_sent_arguments: bool,
    /// Whether the start of a call has been written because one is required.
    has_forced_call: bool,
    has_gone_back: bool,
    has_given_up: bool,
    has_chosen_name: bool,
    /// Whether the budget has closed the present reasoning.
    has_closed_reasoning: bool,
    /// Whether a second try has yet to say anything.
    owes_answer: bool,
    reasoning_loop: loops::ReasoningLoop,
    has_dropped_own_grammar: bool,
    /// Whether a step has been dropped since the last plan, so that a grammar's state is stale.
    has_dropped_step: bool,
}

impl Guide {
    /// Makes a guide that reads the output with this parser.
    ///
    /// # Errors
    /// [`Error::InvalidOptions`] if the engine could not do what they ask, and those of [`ParserBuilder::build`].
    pub fn new(parser: ParserBuilder<'_>, options: GuideOptions) -> Result<Self, Error> {
        let (dialect, tools) = parser.offer();
        let offer = Offer::new(dialect, tools, options.parallel);
        options.check(offer.can_begin_call())?;
        let prompt_end = parser.prompt_end(offer.call_start(true).len())?;
        let answer_parser =
            if options.own_grammar { Some(parser.clone().calls(false).build()?) } else { None };
        let mut guide = Self {
            opening: Opening::new(parser.gate(), dialect, &options),
            trail: Trail::new(parser.build()?, dialect, offer.triggers().into()),
            stops: Stops::new(&options.stop, options.parallel),
            options,
            offer,
            prompt_end,
            answer_parser,
            plan: Plan::default(),
            progress: Progress::default(),
            doubt: None,
            trial: None,
            told: Vec::new(),
            abandoned: None,
            result: None,
        };
        guide.make_plan();
        Ok(guide)
    }

    /// How the next step is to be made.
    #[must_use]
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Takes the engine's next step, and returns the events that it settles.
    ///
    /// # Errors
    /// [`Error::TurnOver`], [`Error::PlanIgnored`] or [`Error::UnknownToken`]. The step is not read then.
    pub fn feed(&mut self, step: &Step) -> Result<impl ExactSizeIterator<Item = Event<'_>> + use<'_>, Error> {
        self.check(step)?;
        self.told.clear();
        self.progress.cut = step.end.filter(|reason| matches!(reason, Reason::Length | Reason::Cancel));
        self.take(step)?;
        // Whatever the step's text has led to, the engine makes no further one.
        if let Some(reason) = self.progress.cut
            && self.result.is_none()
        {
            self.end(reason, 0)?;
        }
        self.make_plan();
        Ok(self.told.iter().map(Told::as_event))
    }

    /// Answers [`Plan::score_names`] with each token's score after a request that says nothing.
    /// With `None`, the likeliest name stands.
    ///
    /// # Errors
    /// [`Error::PlanIgnored`] unless there is one finite score for each token that the plan names.
    pub fn calibrate(&mut self, neutral: Option<&[f64]>) -> Result<(), Error> {
        let rivals = &self.plan.score_names;
        let unbiased = vec![0.0; rivals.len()];
        let neutral = neutral.unwrap_or(&unbiased);
        if neutral.len() != rivals.len() || !neutral.iter().all(|score| score.is_finite()) {
            let why =
                format!("calibrate() needs a finite score for each of the {} score_names", rivals.len());
            return Err(Error::PlanIgnored(why));
        }
        let Some(name) = calibration::choose(rivals, neutral, self.options.calibration).cloned() else {
            return Err(Error::PlanIgnored("calibrate() is for a plan that has score_names".to_owned()));
        };
        self.plan.score_names.clear();
        self.insert_token(&name);
        self.make_plan();
        Ok(())
    }

    /// The GBNF of what may come next, if the dialect's grammar holds.
    ///
    /// If the call is malformed already, the guide lets go of the grammar, and the plan changes.
    ///
    /// # Errors
    /// [`Error::NoGrammar`] for a name that the dialect cannot write. The turn can go on without a grammar.
    pub fn grammar(&mut self) -> Result<Option<String>, Error> {
        if self.options.own_grammar || self.plan.grammar_from.is_none() {
            return Ok(None);
        }
        let grammar = self.offer.grammar_after(&String::from_utf8_lossy(self.begun()));
        if !matches!(grammar, Ok(Some(_))) {
            self.drop_grammar();
        }
        grammar
    }

    /// The output from [`Plan::grammar_from`] on, for an engine that brings its own matcher up to this place.
    #[must_use]
    pub fn begun(&self) -> &[u8] {
        self.plan.grammar_from.map_or(&[], |from| &self.trail.output[from..])
    }

    /// Tells the guide that the engine cannot hold this call to its grammar. The parser still judges it.
    pub fn drop_grammar(&mut self) {
        let was_changed = self.plan.grammar_changed;
        self.let_go();
        self.make_plan();
        // The engine may not have seen the last plan yet.
        self.plan.grammar_changed |= was_changed;
    }

    /// Tells the guide that the engine's own grammar has ruled out a call, so that the rest is an answer even
    /// if it looks like one. Returns the content that was held back for that reason. Later calls do nothing.
    ///
    /// # Errors
    /// [`Error::TurnOver`], and [`Error::InvalidOptions`] without `own_grammar`.
    pub fn begin_answer(&mut self) -> Result<impl ExactSizeIterator<Item = Event<'_>> + use<'_>, Error> {
        if self.result.is_some() {
            return Err(Error::TurnOver);
        }
        if !self.options.own_grammar {
            return Err(Error::InvalidOptions("begin_answer() needs own_grammar".to_owned()));
        }
        self.told.clear();
        if let Some(parser) = self.answer_parser.take() {
            let mut content = String::new();
            for event in self.trail.read_as_answer(parser)? {
                if let Told::Content(text) = event {
                    content.push_str(&text);
                }
            }
            if let Some(unsent) = content.get(self.progress.content_len..).filter(|text| !text.is_empty()) {
                self.tell(vec![Told::Content(unsent.to_owned())]);
            }
            self.make_plan();
        }
        Ok(self.told.iter().map(Told::as_event))
    }

    /// What the parser is reading.
    #[must_use]
    pub fn state(&self) -> State {
        self.trail.state()
    }

    /// The result, once the turn is over.
    #[must_use]
    pub fn turn(&self) -> Option<&Turn> {
        self.result.as_ref().map(|(turn, _)| turn)
    }

    /// Why the turn ended, once it has.
    #[must_use]
    pub fn reason(&self) -> Option<Reason> {
        self.result.as_ref().map(|&(_, reason)| reason)
    }

    /// The stop string that ended the turn, if one did.
    #[must_use]
    pub fn stop_string(&self) -> Option<&str> {
        self.stops.found()
    }

    /// The turn as it stood before it was resumed, if it was.
    #[must_use]
    pub fn abandoned(&self) -> Option<&Turn> {
        self.abandoned.as_ref()
    }

    /// The tokens that the turn has taken, with those that were taken back.
    #[must_use]
    pub fn spent(&self) -> usize {
        self.progress.spent
    }
}
