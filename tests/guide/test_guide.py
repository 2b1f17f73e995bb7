"""The guide from Python. `guide.rs` has the table of its decisions."""

import copy
import pickle

import pytest
from helpers import DIALECTS, TOOLS, calls, render
from toolrescue import Content, Dialect, Guide, Policy, Reasoning, Step, _example

RUN = [{"name": "run", "parameters": {"properties": {"cmd": {"type": "string"}}}}]
TO_VALUE = '<tool_call>\n{"name": "run", "arguments": {"cmd": "'


@pytest.mark.parametrize("has_thought", [False, True])
@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("name", DIALECTS)
def test_a_required_call_is_begun_in_every_dialect_and_a_grammar_takes_over(name, count, has_thought):
    tools = [{"name": _example.NAME}, {"name": "other"}][:count]
    guide = Guide(name, tools, required=True)
    if has_thought:
        opener, closer = Dialect(name).reasoning_markers
        feed(guide, opener, "Hm.", closer)
    guide.feed(Step(end="stop"))
    start = guide.plan.insert.decode()
    call = _example.call(Dialect(name).spec)
    assert call.startswith(start)
    assert (_example.NAME in start) == (count == 1)
    if start:
        guide.feed(Step(start))
        assert guide.grammar().startswith("root")
    guide.feed(Step(call.removeprefix(start), end="stop"))
    assert calls(guide.turn) == [(_example.NAME, _example.ARGUMENTS)]


ANALYSIS = ["<|channel|>", "analysis", "<|message|>", "Hm.", "<|end|>", "<|start|>", "assistant"]
RECIPIENT = [" to", "=", "functions", "."]


@pytest.mark.parametrize(
    ("dialect", "steps", "begun"),
    [
        ("harmony", ["<|channel|>", "commentary", *RECIPIENT], b"<|channel|>commentary to=functions."),
        ("harmony", [*ANALYSIS, "<|channel|>", "analysis", *RECIPIENT], b"<|channel|>analysis to=functions."),
        ("harmony", [*ANALYSIS, *RECIPIENT], b" to=functions."),
        ("harmony", [" to=functions", ".r", "u"], b" to=functions.ru"),
        ("harmony", ["<|channel|>", "commentary", " to=", "browser."], b""),
        ("harmony", ["<|channel|>", "analysis", "<|message|>", "Send", *RECIPIENT], b""),
        ("harmony", ["<|channel|>", "final", "<|message|>", "Send", *RECIPIENT], b""),
        ("harmony", ["<|channel|>", "final", "<|message|>", *RECIPIENT], b""),
        ("mistral", ["[THINK]", "Hm.", "[/THINK]", "[TOOL_CALLS]"], b"[TOOL_CALLS]"),
        ("mistral", ["[THINK]", "Hm.", "[/THINK]", "Write ", "[TOOL_CALLS]"], b""),
    ],
)
def test_the_grammar_holds_for_the_name_of_a_call_and_not_for_a_mention(dialect, steps, begun):
    guide = Guide(dialect, RUN)
    feed(guide, *steps)
    assert guide.begun() == begun
    assert (guide.grammar() is not None) == bool(begun)


def test_a_call_that_is_malformed_already_gets_no_grammar():
    guide = Guide("hermes", TOOLS)
    guide.feed(Step('<tool_call>{"name": "nope'))
    assert (guide.plan.grammar_from, guide.begun()) == (0, b'<tool_call>{"name": "nope')
    assert (guide.grammar(), guide.plan.grammar_from, guide.plan.grammar_changed) == (None, None, True)


def test_a_turn_has_its_events_and_its_result():
    guide = Guide("hermes", TOOLS, stop=["two"])
    assert (guide.feed(Step(b"one t")), guide.turn) == ((Content("one "),), None)
    assert guide.feed(Step("wo" + render("hermes", "list_jobs", {}))) == ()
    assert (guide.turn.content, guide.turn.tool_calls, guide.stop_string, guide.spent) == (
        "one ",
        (),
        "two",
        2,
    )
    with pytest.raises(RuntimeError, match="turn is over"):
        guide.feed(Step("more"))


def test_a_step_that_ignores_the_plan_is_refused_and_not_read():
    guide = Guide("hermes", prompt="<think>", reasoning_budget=0)
    with pytest.raises(ValueError, match=r"it inserts `\n</think>`, and the step is `Hm`"):
        guide.feed(Step("Hm"))
    guide.feed(Step(guide.plan.insert))
    assert guide.state == "content"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"required": True, "can_rewind": False}, "needs can_rewind"),
        ({"required": True, "calls": False}, "at least one tool"),
        ({"calibration": 0.5, "can_rewind": False}, "needs can_rewind"),
        ({"own_grammar": True, "can_mask": False}, "needs can_mask"),
        ({"max_tokens": 0}, "at least 1"),
        ({"way_back": float("nan")}, "at least 0"),
        ({"calibration": float("inf")}, "finite"),
    ],
)
def test_what_the_engine_could_not_do_is_refused_at_once(options, cause):
    with pytest.raises(ValueError, match=cause):
        Guide("hermes", TOOLS, **options)


def test_a_step_takes_only_text_and_a_known_reason():
    with pytest.raises(TypeError, match="str or bytes"):
        Step(7)
    with pytest.raises(ValueError, match="finish reason"):
        Step(end="eos")


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: Guide("hermes", stop="abc"), TypeError, "stop must be a sequence of str, .*, not str"),
        (lambda: Guide("hermes", stop=[b"abc"]), TypeError, "each item of stop must be a str, not bytes"),
        (lambda: Guide("hermes", max_tokens=-1), ValueError, "max_tokens must not be negative"),
        (lambda: Guide("hermes", max_tokens=1.5), TypeError, "max_tokens must be an int, not float"),
        (lambda: Guide("hermes", reasoning_budget=1 << 64), ValueError, "reasoning_budget is too large"),
        (lambda: Guide("hermes", prompt=b"Hi"), TypeError, "prompt must be a str or a sequence of token ids"),
        (lambda: Step("a", -1), ValueError, "token id -1 is outside any vocabulary"),
        (lambda: Step("a", "1"), TypeError, "token id must be an int, not str"),
        (lambda: Step("a", spent=-1), ValueError, "spent must not be negative"),
    ],
)
def test_a_bad_argument_is_named_with_the_cause(make, error, message):
    with pytest.raises(error, match=message):
        make()


def feed(guide, *steps):
    return [event for step in steps for event in guide.feed(Step(step) if isinstance(step, str) else step)]


@pytest.mark.parametrize("reason", ["length", "cancel"])
@pytest.mark.parametrize(
    ("required", "before", "text", "overruled"),
    [
        (False, TO_VALUE, "a", Step("\n")),
        (False, TO_VALUE, "a", Step(end="stop")),
        (False, "Hi there", "\n" * 1100, None),
        (False, "", "<|im_end|>", None),
        (True, "", "Hello there, you", None),
    ],
    ids=["yield", "give up", "stall", "end marker", "prose"],
)
def test_a_cut_ends_the_turn_whatever_text_comes_with_it(reason, required, before, text, overruled):
    guide = Guide("hermes", RUN, required=required)
    feed(guide, before, Step(text, overruled=overruled, end=reason))
    assert (guide.reason, guide.turn.tool_calls, guide.abandoned) == (reason, (), None)


@pytest.mark.parametrize(
    "steps", [["<think>Hm.</think>No, never."], ["<think>", "<tool_call>", "run", "</think>", "No, never."]]
)
def test_reasoning_is_not_sent_from_a_step_that_is_dropped_for_a_required_call(steps):
    guide = Guide("hermes", RUN, required=True)
    events = feed(guide, *steps)
    events += feed(guide, Step(guide.plan.insert), Step(end="length"))
    assert "".join(event.text for event in events if isinstance(event, Reasoning)) == guide.turn.reasoning


@pytest.mark.parametrize(
    ("required", "steps"),
    [
        (False, ["Let me see.\n" + TO_VALUE + "rm -r"]),
        (True, ["<think>Hm.</think>" + TO_VALUE + "rm -r"]),
        (False, [TO_VALUE, 'ls"}}\n</tool_call>\n' + TO_VALUE.replace("run", "nope"), '"}}</tool_call>']),
    ],
)
def test_a_new_start_is_never_written_into_a_value(required, steps):
    guide = Guide("hermes", RUN, required=required)
    feed(guide, *steps, Step(end="stop"))
    assert (guide.plan.insert, len(guide.turn.rejected)) == (b"", 1)


def test_a_call_is_tried_again_if_only_its_opener_came_with_the_text():
    guide = Guide("hermes", RUN)
    feed(guide, "Let me see.\n<tool_call>", '{"name": "nope", "arguments": {}}</tool_call>', Step(end="stop"))
    assert (guide.plan.keep, guide.plan.insert[:10]) == (1, b'\n{"name": ')


@pytest.mark.parametrize(
    ("name", "word", "rest"),
    [
        ("command_a", "<|START", ""),
        ("hermes", "run", '(cmd="ls")'),
        ("minimax_m1", "```", '{name:run,arguments:cmd:""'),
    ],
)
def test_the_start_of_a_call_that_a_stall_has_let_out_stays_content(name, word, rest):
    guide = Guide(name, RUN)
    events = feed(guide, word, "\n" * 1100, rest, Step(end="stop"))
    assert "".join(event.text for event in events if isinstance(event, Content)) == guide.turn.content


def content_of(events):
    return "".join(event.text for event in events if isinstance(event, Content))


BARE = '{"name": "run", "arguments": {"cmd": ls -l}}\nThat lists them.'


@pytest.mark.parametrize("name", DIALECTS)
def test_a_lost_opener_is_written_in_every_dialect(name):
    tools = [{"name": "other"}, {"name": _example.NAME}]
    guide = Guide(name, tools)
    text = f"```json\n{{'name': '{_example.NAME}', 'arguments': {{? ?}}}}\n```\nThat is all."
    events = []
    for step in [*text, Step(end="stop")]:
        if not guide.plan.insert:
            events += feed(guide, step)
    if name == "harmony":
        assert content_of(events) == guide.turn.content == text
        return
    start, call = guide.plan.insert.decode(), _example.call(Dialect(name).spec)
    assert (content_of(events), guide.plan.keep, _example.NAME in start) == ("", 0, True)
    feed(guide, start, Step(call.removeprefix(start), end="stop"))
    assert (calls(guide.turn), guide.turn.content) == ([(_example.NAME, _example.ARGUMENTS)], "")


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({"policy": Policy(never_rescue=["run"])}, [BARE, Step(end="stop")]),
        ({"policy": Policy(rescue=False)}, [*BARE, Step(end="stop")]),
        ({"max_tokens": 1}, [BARE]),
        ({}, [Step(BARE, end="length")]),
        ({}, ["<think>Hm.</think>" + BARE[:2], BARE[2:], Step(end="stop")]),
    ],
    ids=["never rescued", "no rescue", "no room", "cut", "begun in a step that was sent"],
)
def test_a_call_that_cannot_be_begun_again_loses_no_text(options, steps):
    guide = Guide("hermes", RUN, **options)
    assert content_of(feed(guide, *steps)) == guide.turn.content == BARE


ECHO = f"'type': 'object', 'properties': {{'{next(iter(_example.ARGUMENTS))}': {{}}}}}}"
EXAMPLE_TOOLS = [
    {"name": _example.NAME, "parameters": {"properties": {key: {} for key in _example.ARGUMENTS}}},
    {"name": "other"},
]


def begin_echo(guide, name):
    opener = Step(Dialect(name).grammar(EXAMPLE_TOOLS).triggers[0], logprob=-3)
    return feed(guide, Step("{'", logprob=-1, alternatives=[opener]), ECHO[1:])


@pytest.mark.parametrize("deltas", [False, True])
@pytest.mark.parametrize("name", sorted(set(DIALECTS) - {"harmony"}))
def test_a_sure_call_on_trial_is_delivered_whole(name, deltas):
    guide = Guide(name, EXAMPLE_TOOLS, deltas=deltas)
    begin_echo(guide, name)
    assert guide.plan.keep == 0
    steps = [Step(sign, logprob=0) for sign in _example.call(Dialect(name).spec)]
    for step in [*steps, Step(end="stop")]:
        if guide.turn is None:
            guide.feed(step)
    assert (calls(guide.turn), guide.turn.content) == ([(_example.NAME, _example.ARGUMENTS)], "")


@pytest.mark.parametrize("deltas", [False, True])
@pytest.mark.parametrize("name", sorted(set(DIALECTS) - {"harmony"}))
def test_an_unsure_call_on_trial_leaves_no_trace(name, deltas):
    guide = Guide(name, EXAMPLE_TOOLS, deltas=deltas)
    call = _example.call(Dialect(name).spec)
    value = next(value for value in _example.ARGUMENTS.values() if isinstance(value, str))
    doubtful = call.index(value) + 1
    sure_steps = [Step(sign, logprob=0) for sign in call[:doubtful]]
    events = begin_echo(guide, name) + feed(guide, *sure_steps, Step(call[doubtful], logprob=-1))
    assert (events, guide.plan.keep, guide.plan.insert) == ([], 0, b"{'")
    assert content_of(feed(guide, "{'", ECHO[1:], Step(end="stop"))) == guide.turn.content == "{" + ECHO


def test_no_call_is_put_on_trial_if_it_might_be_one_that_is_never_rescued():
    guide = Guide("hermes", EXAMPLE_TOOLS, policy=Policy(never_rescue=["other"]))
    events = begin_echo(guide, "hermes") + feed(guide, Step(end="stop"))
    assert content_of(events) == guide.turn.content == "{" + ECHO


def test_prose_is_not_held_for_a_lost_opener():
    assert content_of(feed(Guide("hermes", RUN), "run", " it", " now")) == "run it now"


def test_an_answer_that_stays_in_its_loop_ends_with_all_that_was_sent():
    guide, events = Guide("hermes", RUN), []
    for _ in range(200):
        if guide.turn is None:
            events += feed(guide, " Let me check the file once more.")
    assert (guide.abandoned.verdict, guide.turn.verdict) == ("stalled", "stalled")
    assert content_of(events) == guide.turn.content


def test_to_drop_a_grammar_twice_still_tells_the_engine():
    guide = Guide("hermes", RUN)
    feed(guide, TO_VALUE)
    guide.drop_grammar()
    guide.drop_grammar()
    assert (guide.plan.grammar_from, guide.plan.grammar_changed) == (None, True)


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy])
def test_a_copy_goes_its_own_way(clone):
    guide = Guide("hermes", RUN)
    feed(guide, TO_VALUE)
    for branch, cmd in [(clone(guide), "ls"), (guide, "df")]:
        feed(branch, Step(cmd + '"}}</tool_call>', end="stop"))
        assert calls(branch.turn) == [("run", {"cmd": cmd})]


def test_a_step_can_be_pickled():
    step = Step(b"\xc3", 7, logprob=-1.0, overruled=Step(end="stop"), alternatives=[Step("a", 1)], spent=2)
    assert pickle.loads(pickle.dumps(step)) == step
