//! `Guide`, with the `Step` that it takes and the `Plan` that it gives.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString, PyTuple};

use super::convert::{self, Prompt, type_error};
use super::events::{Outcomes, Turn};
use super::settings::{Policy, Vocabulary};
use super::{guarded, parser};
use crate::{Event, GuideOptions, Reason};

const STEP_FIELDS: [&str; 7] = ["text", "id", "logprob", "overruled", "alternatives", "end", "spent"];

/// One step of an engine: a token, or the end of its output.
#[pyclass(frozen, eq, module = "toolrescue")]
#[derive(PartialEq)]
pub struct Step(crate::Step);

fn steps<'py>(py: Python<'py>, steps: &[crate::Step]) -> PyResult<Bound<'py, PyTuple>> {
    PyTuple::new(py, steps.iter().cloned().map(Step))
}

/// A step that stands inside another. It loses its own, so that steps never nest deeply.
fn inner_step(step: &Step) -> crate::Step {
    let mut plain = crate::Step::text(&*step.0.text);
    plain.id = step.0.id;
    plain.logprob = step.0.logprob;
    plain.end = step.0.end;
    plain
}

#[pymethods]
impl Step {
    #[new]
    #[pyo3(
        signature = (text = None, id = None, *, logprob = None, overruled = None, alternatives = None, end = None, spent = None),
        text_signature = "(text='', id=None, *, logprob=None, overruled=None, alternatives=(), end=None, spent=1)"
    )]
    fn new(
        text: Option<&Bound<PyAny>>,
        id: Option<&Bound<PyAny>>,
        logprob: Option<f64>,
        overruled: Option<&Self>,
        alternatives: Option<&Bound<PyAny>>,
        end: Option<&str>,
        spent: Option<&Bound<PyAny>>,
    ) -> PyResult<Self> {
        let mut step = crate::Step::text([]);
        if let Some(text) = text {
            step.text = if let Ok(bytes) = text.cast::<PyBytes>() {
                bytes.as_bytes().to_vec()
            } else if let Ok(string) = text.cast::<PyString>() {
                convert::text(string)?.into_owned().into_bytes()
            } else {
                return Err(type_error("a step's text must be str or bytes", text));
            };
        }
        if let Some(alternatives) = alternatives {
            let expected = "alternatives must be a sequence of Step";
            for other in convert::items(alternatives, expected)? {
                let other = other.cast::<Self>().map_err(|_| type_error(expected, &other))?;
                step.alternatives.push(inner_step(other.get()));
            }
        }
        step.id = id.map(convert::token_id).transpose()?;
        step.logprob = logprob;
        step.overruled = overruled.map(|wanted| Box::new(inner_step(wanted)));
        step.end = end.map(str::parse).transpose()?;
        if let Some(spent) = spent {
            step.spent = convert::count(spent, "spent")?;
        }
        Ok(Self(step))
    }

    /// The bytes of one token or of several. They may split a character.
    #[getter]
    fn text(&self) -> &[u8] {
        &self.0.text
    }

    /// The token's id, if the step is one token.
    #[getter]
    fn id(&self) -> Option<u32> {
        self.0.id
    }

    /// The logarithm of the chance that the model gave the token.
    #[getter]
    fn logprob(&self) -> Option<f64> {
        self.0.logprob
    }

    /// What the model chose and the grammar forbade. A step without text is the wish to end.
    #[getter]
    fn overruled(&self) -> Option<Self> {
        self.0.overruled.as_deref().cloned().map(Self)
    }

    /// The likeliest tokens at this place, each with its `logprob`.
    #[getter]
    fn alternatives<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        steps(py, &self.0.alternatives)
    }

    /// Why the output ends here, if it does. "stop" is only for the model's own end token.
    #[getter]
    fn end(&self) -> Option<&'static str> {
        self.0.end.map(Reason::as_str)
    }

    /// The number of tokens that the step took.
    #[getter]
    fn spent(&self) -> usize {
        self.0.spent
    }

    fn __getnewargs_ex__<'py>(
        this: &Bound<'py, Self>,
    ) -> PyResult<(Bound<'py, PyTuple>, Bound<'py, PyDict>)> {
        let fields = PyDict::new(this.py());
        for name in STEP_FIELDS {
            fields.set_item(name, this.getattr(name)?)?;
        }
        Ok((PyTuple::empty(this.py()), fields))
    }

    fn __repr__(this: &Bound<Self>) -> PyResult<String> {
        describe(this, &STEP_FIELDS)
    }
}

fn describe(object: &Bound<PyAny>, fields: &[&str]) -> PyResult<String> {
    let mut shown = Vec::new();
    for field in fields {
        shown.push(format!("{field}={}", object.getattr(*field)?.repr()?));
    }
    Ok(format!("{}({})", object.get_type().name()?, shown.join(", ")))
}

/// How the next step is to be made.
///
/// `keep`, `insert` and `score_names` bind the engine, and the rest is advice.
#[pyclass(frozen, eq, module = "toolrescue")]
#[derive(PartialEq)]
pub struct Plan(crate::Plan);

#[pymethods]
impl Plan {
    /// How many of the turn's steps stay. The engine drops the others.
    #[getter]
    fn keep(&self) -> usize {
        self.0.keep
    }

    /// Text that must come next. Feed it back in one step or several.
    #[getter]
    fn insert(&self) -> &[u8] {
        &self.0.insert
    }

    /// The id of `insert`, if that is a token which the engine has reported.
    #[getter]
    fn insert_id(&self) -> Option<u32> {
        self.0.insert_id
    }

    /// The byte of the output from which the grammar holds, if it does.
    #[getter]
    fn grammar_from(&self) -> Option<usize> {
        self.0.grammar_from
    }

    /// Whether the engine must drop its grammar's state, and make a new one if a grammar holds.
    #[getter]
    fn grammar_changed(&self) -> bool {
        self.0.grammar_changed
    }

    /// Whether a call is being written, where a penalty on repetition does harm.
    #[getter]
    fn in_call(&self) -> bool {
        self.0.in_call
    }

    /// Whether to take the likeliest token.
    #[getter]
    fn greedy(&self) -> bool {
        self.0.greedy
    }

    /// Whether the model may end its turn. If not, forbid the end token.
    #[getter]
    fn may_end(&self) -> bool {
        self.0.may_end
    }

    /// Ids that the next token should not have.
    #[getter]
    fn banned<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.0.banned)
    }

    /// Whether to fill in the next step's `logprob` and `alternatives`.
    #[getter]
    fn wants_scores(&self) -> bool {
        self.0.wants_scores
    }

    /// Whether the next step may begin the answer, so that its `alternatives` should have any opener.
    #[getter]
    fn wants_openers(&self) -> bool {
        self.0.wants_openers
    }

    /// Whether even a token that the grammar forces needs its scores, as the call may be taken back.
    #[getter]
    fn weighs_call(&self) -> bool {
        self.0.weighs_call
    }

    /// Tokens whose scores `Guide.calibrate` needs before any further step.
    #[getter]
    fn score_names<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        steps(py, &self.0.score_names)
    }

    fn __repr__(this: &Bound<Self>) -> PyResult<String> {
        let binding = ["keep", "insert", "insert_id", "score_names", "grammar_from", "grammar_changed"];
        let advice =
            ["in_call", "greedy", "may_end", "banned", "wants_scores", "wants_openers", "weighs_call"];
        describe(this, &[&binding[..], &advice].concat())
    }
}

/// Steers one turn of one sequence, for whoever chooses its tokens.
///
/// Until there is a `turn`, make a step as `plan` says, and `feed` it.
#[pyclass(module = "toolrescue")]
pub struct Guide {
    inner: crate::Guide,
    turn: Option<Py<Turn>>,
    abandoned: Option<Py<Turn>>,
}

fn to_tuple<'py, 'e>(
    py: Python<'py>,
    events: impl Iterator<Item = Event<'e>>,
) -> PyResult<Bound<'py, PyTuple>> {
    let mut outcomes = Outcomes::default();
    PyTuple::new(py, events.map(|event| outcomes.event(py, event)).collect::<PyResult<Vec<_>>>()?)
}

fn stop_strings(stop: &Bound<PyAny>) -> PyResult<Vec<String>> {
    let mut strings = Vec::new();
    for item in convert::items(stop, "stop must be a sequence of str, such as [\"END\"]")? {
        let string =
            item.cast::<PyString>().map_err(|_| type_error("each item of stop must be a str", &item))?;
        strings.push(convert::text(string)?.into_owned());
    }
    Ok(strings)
}

/// Converts a turn when it is first asked for.
fn to_turn(
    py: Python<'_>,
    turn: Option<&crate::Turn>,
    kept: &mut Option<Py<Turn>>,
) -> PyResult<Option<Py<Turn>>> {
    if let (Some(turn), None) = (turn, &kept) {
        let mut outcomes = Outcomes::default();
        for event in
            turn.tool_calls.iter().map(Event::ToolCall).chain(turn.rejected.iter().map(Event::Rejected))
        {
            outcomes.event(py, event)?;
        }
        *kept = Some(outcomes.turn(py, turn)?);
    }
    Ok(kept.as_ref().map(|turn| turn.clone_ref(py)))
}

#[pymethods]
impl Guide {
    #[new]
    #[pyo3(
        signature = (
            dialect, tools = None, *, prompt = None, vocabulary = None, policy = None, deltas = false, calls = true,
            required = false, parallel = true, stop = None, max_tokens = None, reasoning_budget = None,
            can_mask = true, can_rewind = true, own_grammar = false,
            resume = true, force_call = false, way_back = 0.97, calibration = 0.0
        ),
        text_signature = "(dialect, tools=None, *, prompt='', vocabulary=None, policy=None, deltas=False, calls=True, required=False, parallel=True, stop=(), max_tokens=None, reasoning_budget=None, can_mask=True, can_rewind=True, own_grammar=False, resume=True, force_call=False, way_back=0.97, calibration=0.0)"
    )]
    #[expect(clippy::too_many_arguments, clippy::fn_params_excessive_bools, reason = "keywords in Python")]
    fn new(
        dialect: &Bound<PyAny>,
        tools: Option<&Bound<PyAny>>,
        prompt: Option<&Bound<PyAny>>,
        vocabulary: Option<&Vocabulary>,
        policy: Option<&Policy>,
        deltas: bool,
        calls: bool,
        required: bool,
        parallel: bool,
        stop: Option<&Bound<PyAny>>,
        max_tokens: Option<&Bound<PyAny>>,
        reasoning_budget: Option<&Bound<PyAny>>,
        can_mask: bool,
        can_rewind: bool,
        own_grammar: bool,
        resume: bool,
        force_call: bool,
        way_back: f64,
        calibration: f64,
    ) -> PyResult<Self> {
        let prompt = prompt.map(Prompt::new).transpose()?;
        let parser = parser::builder(dialect, tools, prompt.as_ref(), vocabulary, policy, deltas, calls)?;
        let options = GuideOptions {
            required,
            parallel,
            stop: stop.map(stop_strings).transpose()?.unwrap_or_default(),
            max_tokens: max_tokens.map(|most| convert::count(most, "max_tokens")).transpose()?,
            reasoning_budget: reasoning_budget
                .map(|most| convert::count(most, "reasoning_budget"))
                .transpose()?,
            can_mask,
            can_rewind,
            own_grammar,
            resume,
            force_call,
            way_back,
            calibration,
        };
        Ok(Self { inner: guarded(|| crate::Guide::new(parser, options))?, turn: None, abandoned: None })
    }

    /// How the next step is to be made.
    #[getter]
    fn plan(&self) -> Plan {
        Plan(self.inner.plan().clone())
    }

    /// Take the engine's next step, and return the events that it settles.
    #[pyo3(signature = (step, /))]
    fn feed<'py>(&mut self, py: Python<'py>, step: &Step) -> PyResult<Bound<'py, PyTuple>> {
        let guide = &mut self.inner;
        let feed = move || guarded(move || guide.feed(&step.0));
        // An end may have a large call to salvage. A token is too cheap to let other threads run.
        let events = if step.0.end.is_some() { py.detach(feed) } else { feed() }?;
        to_tuple(py, events)
    }

    /// Answer `plan.score_names` with each token's score after a request that says nothing.
    ///
    /// With `None`, the likeliest name stands.
    #[pyo3(signature = (scores, /))]
    #[expect(clippy::needless_pass_by_value, reason = "a Python sequence cannot be borrowed")]
    fn calibrate(&mut self, scores: Option<Vec<f64>>) -> PyResult<()> {
        guarded(|| self.inner.calibrate(scores.as_deref()))
    }

    /// Return the GBNF of what may come next, or `None` if no grammar holds.
    ///
    /// If the call is malformed already, the guide lets go of the grammar, and the plan changes.
    fn grammar(&mut self, py: Python<'_>) -> PyResult<Option<String>> {
        py.detach(|| guarded(|| self.inner.grammar()))
    }

    /// Return the output from `plan.grammar_from` on, for an engine that has its own matcher.
    fn begun(&self) -> &[u8] {
        self.inner.begun()
    }

    /// Tell the guide that the engine cannot hold this call to its grammar. The plan changes.
    fn drop_grammar(&mut self) {
        self.inner.drop_grammar();
    }

    /// Tell the guide that the engine's own grammar has ruled out a call.
    ///
    /// Return the content that was held back. It needs `own_grammar`.
    fn begin_answer<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let guide = &mut self.inner;
        to_tuple(py, guarded(move || guide.begin_answer())?)
    }

    /// What the parser is reading. It is "holding" while a broken or doubtful call waits.
    #[getter]
    fn state(&self) -> &'static str {
        self.inner.state().as_str()
    }

    /// The result, or `None` while the turn goes on.
    #[getter]
    fn turn(&mut self, py: Python<'_>) -> PyResult<Option<Py<Turn>>> {
        to_turn(py, self.inner.turn(), &mut self.turn)
    }

    /// Why the turn ended. It is "unknown" until then.
    #[getter]
    fn reason(&self) -> &'static str {
        self.inner.reason().unwrap_or_default().as_str()
    }

    /// The stop string that ended the turn, if one did.
    #[getter]
    fn stop_string(&self) -> Option<&str> {
        self.inner.stop_string()
    }

    /// The turn as it stood before it was resumed, if it was.
    #[getter]
    fn abandoned(&mut self, py: Python<'_>) -> PyResult<Option<Py<Turn>>> {
        to_turn(py, self.inner.abandoned(), &mut self.abandoned)
    }

    /// The tokens that the turn has taken, with those that were taken back.
    #[getter]
    fn spent(&self) -> usize {
        self.inner.spent()
    }

    fn __copy__(&self) -> Self {
        Self { inner: self.inner.clone(), turn: None, abandoned: None }
    }

    #[pyo3(signature = (memo, /))]
    fn __deepcopy__(&self, memo: &Bound<PyAny>) -> Self {
        let _ = memo;
        self.__copy__()
    }

    fn __repr__(&self) -> String {
        format!("<Guide in state '{}'>", self.state())
    }
}
