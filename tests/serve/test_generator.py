"""The generation loop, with a scripted model."""

import logging

import pytest
from helpers import TOOLS, calls, render
from loopback import wait_until
from scripted import END, TEMPLATE, Scripted
from toolrescue import Content, Reasoning
from toolrescue.serve import RequestError

LS = ("bash", {"command": "ls"})
CALL = render("hermes", *LS)


def ask(text="Hi", **fields):
    return {"messages": [{"role": "user", "content": text}], "tools": TOOLS, "temperature": 0, **fields}


@pytest.fixture
def run(qwen_tokens):
    def run(*scripts, request=None, tokens=qwen_tokens, **settings):
        with Scripted(tokens, scripts, **settings) as generator:
            job = generator.submit(ask(max_tokens=900) | (request or {}))
            events, outcome = list(job), job.result()
        for kind, text in ((Content, outcome.turn.content), (Reasoning, outcome.turn.reasoning)):
            assert "".join(event.text for event in events if isinstance(event, kind)) == text
        return outcome

    return run


def test_the_three_modes_prevent_rescue_and_reject_a_fault(run):
    broken = CALL.replace('"command"', "command") + END
    modes = [{}, {"grammar": False}, {"grammar": False, "rescue": False}]
    turns = [run(broken, CALL + END, **mode).turn for mode in modes]
    assert [(turn.verdict, calls(turn)) for turn in turns] == [
        ("ok", [LS]),
        ("rescued", [LS]),
        ("rejected", []),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "<think>I could write <tool_call>\nbut no.</think>Hello.",
        "Write `<tool_call>` first.",
        "The <tool_call> tag opens it.",
    ],
)
def test_a_marker_that_is_talked_about_does_not_arm_the_grammar(run, text):
    outcome = run(text + END)
    assert (outcome.turn.tool_calls, outcome.turn.content) == ((), text.rpartition("</think>")[2])


@pytest.mark.parametrize("before", ["", "Looking.", "Looking: ", "<think>Hm.</think>\n\n"])
@pytest.mark.parametrize("dialect", ["hermes", "qwen3_xml", "deepseek_dsml", "glm", "kimi_k2", "mistral"])
def test_the_grammar_arms_on_an_opener_in_ordinary_tokens(run, dialect, before):
    unknown = render(dialect, "bash", {"cmd": "ls"})
    turn = run(before + unknown + END, before + render(dialect, *LS) + END, dialect=dialect).turn
    assert (turn.verdict, calls(turn)) == ("ok", [LS])


@pytest.mark.parametrize("command", ['echo "hi there"', 'echo " hi" > f', "cd a\nls b", "grep a\\.b f"])
def test_the_grammar_does_not_force_a_string_shut_where_it_lacks_an_escape(run, command):
    bare = render("hermes", "bash", {"command": "¤"}).replace("¤", command)
    halves = (render("hermes", "bash", {"command": command[:length]}) + END for length in (4, 5, 6))
    turn = run(bare + END, *halves).turn
    assert (turn.verdict, calls(turn)) == ("rescued", [("bash", {"command": command})])


@pytest.mark.parametrize("rest", ['"b}}\n</tool_call>', ""])
def test_a_resume_does_not_force_a_string_shut_either(run, rest):
    begun = '<tool_call>\n{"name": "bash", "arguments": {"command": "rm a '
    outcome = run(begun + rest + END, begun + '"}}\n</tool_call>' + END)
    assert (outcome.abandoned.tool_calls, outcome.turn.tool_calls) == ((), ())


def test_words_after_a_call_do_not_turn_into_a_second_one(run):
    assert calls(run(f"{CALL}\nDone.{END}", f"{CALL}\n{CALL}{END}").turn) == [LS]


@pytest.mark.parametrize(
    ("failure", "sequel", "verdict"),
    [
        ("<think>Hm.</think>" + END, "<think>Hm.</think>\n" + CALL, "silent"),
        ("<think>Hm." + END, "<think>Hm.</think>" + CALL, "silent"),
        ("Look" + "\n" * 2000, "Look: " + CALL, "stalled"),
        ("Look.\n<tool_ca" + END, "Look.\n<tool_ca" + CALL[8:], "truncated"),
        (render("hermes", "nope", {}).replace("<tool_call>", "<tool_call") + END, CALL, "rejected"),
        ('{"name": "bash", "arguments": {"command": "rm /' + END, CALL, "truncated"),
    ],
    ids=["silent", "silent in reasoning", "stall", "mid-marker", "rejected", "cut without a marker"],
)
def test_a_failed_turn_is_resumed_and_says_so(run, failure, sequel, verdict):
    outcome = run(failure, sequel + END)
    assert outcome.abandoned.verdict == verdict
    assert (outcome.turn.verdict, len(outcome.turn.tool_calls)) == ("ok", 1)
    assert run(failure, sequel + END, resume=False).turn.verdict == verdict


def test_a_turn_is_resumed_only_once_and_from_the_cache(qwen_tokens):
    with Scripted(qwen_tokens, [END, "\n" * 5000], drafts=False) as generator:
        outcome = generator.submit(ask()).result()
        fed = sum(len(feed.tokens) for batch in generator.engine.batches for feed in batch)
    assert (outcome.abandoned.verdict, outcome.turn.verdict) == ("silent", "stalled")
    assert fed <= outcome.prompt_tokens + outcome.completion_tokens


@pytest.mark.parametrize("text", ["Tags (<tool_call>) open it.", "Use **<tool_call>** here."])
def test_a_marker_inside_a_sentence_forces_no_call(run, text):
    assert run(text + END, text.partition("<")[0] + CALL + END).turn.tool_calls == ()


def test_a_second_call_that_the_model_gives_up_is_not_forced(run):
    assert calls(run(f"{CALL}\n<tool_call>\n{END}", f"{CALL}\n{CALL}{END}").turn) == [LS]


def test_only_one_call_is_rescued_if_only_one_is_allowed(run):
    script = f"<think>Hm.\n{CALL}\n{render('hermes', 'list_jobs', {})}\n</think>\n{END}"
    assert calls(run(script, request={"parallel_tool_calls": False}).turn) == [LS]


def test_a_call_is_forced_only_by_option(run):
    assert run(END, "Done." + END, CALL + END).turn.content == "Done."
    assert calls(run(END, "Done." + END, CALL + END, force_call=True).turn) == [LS]


def test_a_turn_that_hits_its_limit_is_neither_resumed_nor_rescued(run):
    outcome = run(CALL + END, request={"max_tokens": 12})
    assert (outcome.reason, outcome.turn.tool_calls, outcome.abandoned) == ("length", (), None)
    assert outcome.completion_tokens == 12


def test_max_tokens_defaults_to_the_room_that_is_left(run):
    outcome = run("la " * 500, request={"max_tokens": None, "tools": []}, context=64)
    assert (outcome.reason, outcome.prompt_tokens + outcome.completion_tokens) == ("length", 64)


JOBS = render("hermes", "list_jobs", {})
NAMED = {"type": "function", "function": {"name": "list_jobs"}}


@pytest.mark.parametrize(
    ("choice", "names"),
    [
        ("auto", []),
        ("required", ["bash"]),
        (NAMED, ["list_jobs"]),
        ({"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [NAMED]}}, ["list_jobs"]),
    ],
)
def test_tool_choice_is_enforced(run, choice, names):
    turn = run("No." + END, CALL + END, JOBS + END, request={"tool_choice": choice}).turn
    assert [call.name for call in turn.tool_calls] == names


def test_with_tool_choice_none_a_call_gives_way_to_words(run):
    turn = run(CALL + END, "Words." + END, request={"tool_choice": "none"}).turn
    assert (turn.tool_calls, turn.content) == ((), "Words.")


@pytest.mark.parametrize("grammar", [True, False])
@pytest.mark.parametrize(("parallel", "count"), [(True, 2), (False, 1)])
def test_parallel_tool_calls(run, grammar, parallel, count):
    outcome = run(
        f"{CALL}\n{JOBS}{END}", f"{CALL}\n{END}", request={"parallel_tool_calls": parallel}, grammar=grammar
    )
    assert (len(outcome.turn.tool_calls), outcome.reason) == (count, "stop")


def test_a_stop_sequence_cuts_content_and_never_a_call(run):
    assert run("one two three" + END, request={"stop": ["o th", "x"]}).turn.content == "one tw"
    assert run("one two" + END, request={"stop": "two!"}).turn.content == "one two"
    assert calls(run(CALL + END, request={"stop": "\n"}).turn) == [LS]


def test_an_end_marker_stops_the_turn_even_if_the_model_does_not_flag_it(run, load_tokens, monkeypatch):
    tokens = load_tokens("gemma-4")
    monkeypatch.setattr(tokens, "ends", tokens.ends - set(tokens.encode(b"<|tool_response>")))
    # llama.cpp's own grammar still takes the marker for an end, and so keeps it out of a value.
    for grammar, call in ((True, LS), (False, ("bash", {"command": "echo <|tool_response>"}))):
        script = render("gemma4", *call) + "<|tool_response>response:bash{made up}"
        outcome = run(script, tokens=tokens, dialect="gemma4", grammar=grammar)
        assert (calls(outcome.turn), outcome.turn.content, outcome.reason) == ([call], "", "stop")


def test_calibration_takes_off_a_bias_that_the_model_has_for_any_request(qwen_tokens):
    bash, jobs = (qwen_tokens.encode(name)[0] for name in (b"bash", b"list_jobs"))
    for calibration, name in ((0, "bash"), (0.5, "list_jobs")):
        with Scripted(qwen_tokens, [CALL + END, JOBS + END], calibration=calibration) as generator:

            def hesitant(held, scripted=generator.engine.logits):
                logits = scripted(held)
                if logits[bash] == 0:
                    logits[jobs] = -5 if b"N/A" in qwen_tokens.decode(held) else -0.5
                return logits

            generator.engine.logits = hesitant
            assert generator.submit(ask()).result().turn.tool_calls[0].name == name


@pytest.mark.parametrize(
    ("is_sure", "is_sound", "way_back", "has_call"),
    [
        (False, False, 0.9, False),
        (True, False, 0.9, True),
        (False, True, 0.9, True),
        (False, False, 0, True),
    ],
)
def test_a_call_begun_in_doubt_and_broken_off_gives_way_to_words(
    qwen_tokens, is_sure, is_sound, way_back, has_call
):
    first = CALL if is_sound else "<tool_call>\nI cannot."
    with Scripted(qwen_tokens, [first + END, CALL + END, "Words." + END], way_back=way_back) as generator:

        def hesitant(held, scripted=generator.engine.logits):
            logits = scripted(held)
            if logits[words := qwen_tokens.encode(b"Words")[0]] > -1000:
                logits[words] = -5 if is_sure else -1
            return logits

        generator.engine.logits = hesitant
        turn = generator.submit(ask()).result().turn
    assert (calls(turn), turn.content) == (([LS], "") if has_call else ([], "Words."))


# In GLM the grammar forces the only tool's name right after the opener.
@pytest.mark.parametrize("dialect", ["hermes", "glm"])
@pytest.mark.parametrize(
    ("wavering", "rival", "has_call"), [(-1, -0.1, False), (-1, -9, True), (3, -9, True), (-9, -0.1, True)]
)
def test_a_call_in_doubt_gives_way_only_if_the_model_wavers_and_is_unsure(
    qwen_tokens, dialect, wavering, rival, has_call
):
    words = qwen_tokens.encode(b"Words")[0]
    with Scripted(qwen_tokens, [render(dialect, *LS) + END, "Words." + END], dialect=dialect) as generator:

        def hesitant(held, scripted=generator.engine.logits):
            logits = scripted(held)
            said = qwen_tokens.decode(held).rpartition(b"assistant\n")[2]
            if said.rstrip() == b"<tool_call>":
                logits[words] = logits.max() + wavering
            elif said.endswith((b'"command": "', b"<arg_value>")):
                logits[words] = logits.max() + rival
            elif logits[words] > -1000:
                logits[words] = logits.max() - 0.4
            return logits

        generator.engine.logits = hesitant
        turn = generator.submit(ask(tools=TOOLS[:1])).result().turn
    assert (calls(turn), turn.content) == (([LS], "") if has_call else ([], "Words."))


@pytest.mark.parametrize("before", ["", "\n", "<think>Hm.</think>\n\n"])
@pytest.mark.parametrize(
    ("opener", "rival", "has_call"), [(-3, -9, True), (-3, -0.1, False), (-9, -9, False)]
)
def test_an_echo_of_a_schema_becomes_a_call_only_if_the_model_is_near_one_and_sure(
    qwen_tokens, before, opener, rival, has_call
):
    schema = "{'type': 'object', 'properties': {'command': {'type': 'string'}}}"
    # This vocabulary has one token for that dialect's opener.
    scripts = [before + schema + END, before + render("functionary_v32", *LS) + END]
    with Scripted(qwen_tokens, scripts, dialect="functionary_v32") as generator:

        def hesitant(held, scripted=generator.engine.logits):
            logits = scripted(held)
            said = qwen_tokens.decode(held).rpartition(b"assistant\n")[2]
            if said == before.encode():
                logits[qwen_tokens.encode(b">>>")[0]] = opener
            elif said.endswith(b'"command": "'):
                logits[qwen_tokens.encode(b"pwd")[0]] = logits.max() + rival
            return logits

        generator.engine.logits = hesitant
        turn = generator.submit(ask()).result().turn
    assert (calls(turn), turn.content.strip()) == (([LS], "") if has_call else ([], schema))


def echo(prompt):
    return [prompt.rpartition("user\n")[2].removesuffix(END) * 20 + END]


def test_sequences_share_batches_and_a_prefix_and_keep_apart(qwen_tokens):
    with Scripted(qwen_tokens, echo, parallel=3) as generator:
        generator.engine.gate.clear()
        jobs = [generator.submit(ask(f" word{n}")) for n in range(7)]
        generator.engine.gate.set()
        outcomes = [job.result() for job in jobs]
    assert [outcome.turn.content for outcome in outcomes] == [f" word{n}" * 20 for n in range(7)]
    assert max(map(len, generator.engine.batches)) == 3
    assert all(outcome.prompt_tokens - outcome.cached_tokens < 10 for outcome in outcomes[1:])


def test_a_full_queue_refuses_with_429(qwen_tokens):
    with Scripted(qwen_tokens, ["Hi" + END], parallel=1, queue=1) as generator:
        generator.engine.gate.clear()
        jobs = [generator.submit(ask()) for _ in range(2)]
        with pytest.raises(RequestError, match="--queue") as refusal:
            generator.submit(ask())
        generator.engine.gate.set()
        assert (refusal.value.status, [job.result().turn.content for job in jobs]) == (429, ["Hi", "Hi"])


@pytest.mark.parametrize("steps", [2, 12], ids=["in prefill", "in decode"])
def test_a_cancelled_request_frees_its_slot_within_a_step(qwen_tokens, steps):
    with Scripted(qwen_tokens, echo, parallel=2) as generator:
        decode, jobs = generator.engine.decode, []

        def cancelling(feeds):
            wait_until(lambda: len(jobs) == 2)
            if len(generator.engine.batches) + 1 == steps:
                jobs[0].cancel()
            return decode(feeds)

        generator.engine.decode = cancelling
        jobs += [generator.submit(ask(" long" * 100)), generator.submit(ask(" b", tools=[]))]
        first, second = (job.result() for job in jobs)
    assert (first.turn.verdict, second.turn.content) == ("cancelled", " b" * 20)
    assert all(len(batch) == 1 for batch in generator.engine.batches[steps:])


def test_a_failed_decode_fails_its_requests_and_no_later_one(qwen_tokens):
    with Scripted(qwen_tokens, lambda prompt: ["Hi" + END] if "good" in prompt else 1 / 0) as generator:
        with pytest.raises(RequestError, match="generation failed"):
            generator.submit(ask("bad")).result()
        assert generator.submit(ask("good")).result().turn.content == "Hi"


def test_history_is_cleaned_before_it_is_rendered(qwen_tokens):
    with Scripted(qwen_tokens, []) as generator:
        messages = [{"role": "assistant", "content": "Hello.</tool_call>"}, {"role": "user", "content": "Hi"}]
        assert "Hello.<|im_end|>" in generator.chat.prepare({"messages": messages, "tools": TOOLS}).text
        assert "Hello.</tool_call>" in generator.chat.prepare({"messages": messages}).text


def test_a_template_override_that_loses_markers_gets_a_warning(qwen_tokens, llama_models, caplog):
    own = (llama_models / "templates" / "Qwen-Qwen3-0.6B.jinja").read_text()
    with (
        caplog.at_level(logging.WARNING),
        Scripted(qwen_tokens, [], own, chat_template=TEMPLATE, dialect=None) as model,
    ):
        assert model.dialect.name == "hermes"
    assert len([line for line in caplog.messages if "loses markers" in line]) == 2


@pytest.mark.parametrize("refuses_system", [False, True])
def test_tools_are_described_to_a_model_whose_template_knows_none(qwen_tokens, refuses_system):
    refusal = "{{ raise_exception('no') if messages[0].role == 'system' }}" * refuses_system
    template = refusal + TEMPLATE.removeprefix("{{ tools | tojson }}")
    request = {"messages": [{"role": "user", "content": "Hi"}], "tools": TOOLS}
    with Scripted(
        qwen_tokens, [render("hermes", "list_jobs", {}) + END], template, dialect=None
    ) as generator:
        assert '{"name": "list_jobs"' in generator.chat.prepare(request).text
        assert generator.submit(request).result().turn.tool_calls[0].name == "list_jobs"


@pytest.mark.parametrize("thought", ["", "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"])
@pytest.mark.parametrize(
    "header",
    ["<|channel|>commentary to=functions.bash <|constrain|>", " to=functions.bash<|channel|>commentary "],
)
def test_a_harmony_call_passes_the_grammar_and_is_held_to_it(run, thought, header):
    scripts = (f'{thought}{header}json<|message|>{{"{key}": "ls"}}{END}' for key in ("cmd", "command"))
    outcome = run(*scripts, dialect="harmony")
    assert (outcome.turn.verdict, calls(outcome.turn), outcome.abandoned) == ("ok", [LS], None)


@pytest.mark.parametrize("begun", ["<tool_call>\n", '<tool_call>\n{"name": "bash", "arguments": {'])
def test_a_call_that_the_model_gives_up_is_not_completed(run, begun):
    assert run(begun + END, '<tool_call>\n{"name": "' + END, CALL + END).turn.tool_calls == ()
