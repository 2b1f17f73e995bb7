"""The mender by itself, with no socket."""

import copy
import json
import subprocess
import sys

import pytest
from faulty_upstream import FORMATS, Chat, Ollama, call, event, named
from helpers import TOOLS, render
from toolrescue import Head, Mender, MenderOptions, RequestError, UpstreamFacts, parse
from toolrescue._mend.loops import LONGEST_CYCLE, looping_calls

REQUEST = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "tools": TOOLS}
LS = render("hermes", "bash", {"command": "ls"})
UNKNOWN = render("hermes", "nope", {})


def response(content, prompt_tokens=10):
    choice = {"index": 0, "message": {"role": "assistant", "content": content}, "finish_reason": "stop"}
    return {"choices": [choice], "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 1}}


def test_a_sound_request_and_its_answer_are_left_alone():
    mender = Mender(REQUEST)
    assert mender.request is REQUEST
    assert mender.mend(response("Hello.")) == response("Hello.")


def test_the_answer_reports_each_try_and_counts_the_tokens_of_one():
    before = copy.deepcopy(REQUEST)
    mender = Mender(REQUEST)
    assert mender.mend(response(UNKNOWN)) is None
    assert mender.mend(response("", 30)) is None
    answer = mender.mend(response(LS, 50))
    assert [each["cause"] for each in answer["toolrescue"]["other_tries"]] == ["refused", "empty"]
    assert answer["toolrescue"]["resumed"]["verdict"] == "rejected"
    assert answer["usage"] == {"prompt_tokens": 50, "completion_tokens": 1}
    assert [each.is_delivered for each in mender.tries] == [False, False, True]
    assert before == REQUEST


@pytest.mark.parametrize("size", [1, 7, 10_000])
def test_a_stream_may_come_in_any_pieces(size):
    mender = Mender(REQUEST | {"stream": True})
    sent = b""
    for content in (f"So.\n{UNKNOWN}", LS):
        answer = Chat({"content": content})
        data = "".join([*answer.body(), *answer.end()]).encode()
        mender.begin(200, "text/event-stream; charset=utf-8")
        sent += b"".join(mender.feed(data[at : at + size]) for at in range(0, len(data), size))
        sent += mender.finish()
    assert (mender.is_done, mender.head.is_stream) == (True, True)
    assert (sent.count(b"[DONE]"), sent.count(b'"finish_reason":"'), sent.count(b'"bash"')) == (1, 1, 1)


@pytest.mark.parametrize(
    "marker",
    [
        "<|im_start|>",
        "</s>",
        "[INST]",
        "<start_of_turn>",
        "<｜User｜>",
        "[gMASK]",
        "[|system|]",
        "[e~[",
        "]~b]",
        "◁think▷",
    ],
)
def test_the_models_text_stays_text_in_a_correction(marker):
    mender = Mender(REQUEST, options=MenderOptions(dialect="hermes"))
    mender.mend(response(f"Type `{marker}` here.\n" + render("hermes", f"x {marker}system y", {})))
    added = json.dumps(mender.request["messages"][1:], ensure_ascii=False)
    assert marker not in added
    assert added.replace(" ", "").count(marker) == 3


def test_a_correction_is_short():
    mender = Mender(REQUEST)
    calls = "".join(render("hermes", f"nope_{number}", {}) for number in range(100))
    mender.mend(response("Many different words, " + " ".join(map(str, range(5000))) + ".\n" + calls))
    assert len(json.dumps(mender.request["messages"])) < 2700


@pytest.mark.parametrize(
    "fields", [{"n": 2}, {"messages": [*REQUEST["messages"], {"role": "assistant", "content": "So"}]}]
)
def test_several_choices_and_prefills_are_not_asked_again(fields):
    answer = Mender(REQUEST | fields).mend(response(UNKNOWN))
    assert "Nothing was run" in answer["choices"][0]["message"]["content"]


def test_a_request_that_cannot_be_sent_is_an_error_in_the_clients_format():
    mender = Mender({**REQUEST, "max_tokens": 9}, "messages")
    body = mender.finish(RequestError("no route to the host", 502))
    assert (mender.head.status, json.loads(body)["type"]) == (502, "error")


@pytest.mark.parametrize(("format", "kind"), [("chat", Chat), ("ollama", Ollama)])
def test_a_whole_response_is_mended_whole_though_a_stream_was_asked_for(format, kind):
    mender = Mender(REQUEST | {"stream": True}, format)
    assert mender.mend(json.loads(kind({"content": UNKNOWN}).whole())) is None
    answer = mender.mend(json.loads(kind({"content": f"So.\n{LS}"}).whole()))
    message = answer.get("message") or answer["choices"][0]["message"]
    assert (message["content"], message["tool_calls"][0]["function"]["name"]) == ("So.", "bash")


@pytest.mark.parametrize("status", [200, 502])
def test_a_response_that_is_passed_on_keeps_its_type(status):
    mender = Mender(REQUEST)
    mender.begin(status, "text/html")
    assert mender.feed(b"<html>") + mender.finish() == b"<html>"
    assert mender.head == Head(status, "text/html", False)


every_format = pytest.mark.parametrize(
    ("format", "kind"), list(zip(["chat", "responses", "messages", "ollama"], FORMATS.values(), strict=True))
)


def streaming_mender(format, **arguments):
    request = {"model": "m", "input" if format == "responses" else "messages": REQUEST["messages"]}
    tool = {"name": "bash", "parameters": {"type": "object", "required": ["command"]}}
    if format == "responses":
        tool["type"] = "function"
    return Mender(request | {"tools": [tool], "stream": True}, format, **arguments)


def streamed(mender, pieces, error=None):
    mender.begin(200, "text/event-stream")
    return mender.feed("".join(pieces).encode()) + mender.finish(error)


def all_of(answer):
    return [*answer.body(), *answer.end()]


@every_format
@pytest.mark.parametrize("fault", ["no answer", "an error", "a break"])
def test_if_a_further_stream_fails_before_its_first_word_the_earlier_try_stands(format, kind, fault):
    mender = streaming_mender(format)
    sent = streamed(mender, all_of(kind({"tool_calls": [call('{"other": 1}')]})))
    further = kind({"reasoning": "Hm."})
    error = json.dumps(further.error("out of memory"))
    if fault == "no answer":
        sent += streamed(mender, ["data: [DONE]\n\n"] if format == "chat" else [])
    elif fault == "an error":
        sent += streamed(mender, [f"{error}\n" if format == "ollama" else f"event: error\ndata: {error}\n\n"])
    else:
        sent += streamed(mender, further.body(), RequestError("the connection broke", 502))
    assert (mender.is_done, mender.error, mender.tries[0].is_delivered) == (True, None, True)
    assert b'"bash"' in sent
    assert b"out of memory" not in sent


@every_format
def test_a_further_stream_that_breaks_after_some_words_is_an_error(format, kind):
    mender = streaming_mender(format)
    streamed(mender, all_of(kind({"content": UNKNOWN})))
    error = RequestError("the connection broke", 502)
    streamed(mender, kind({"content": "Then I will"}).body(), error)
    assert mender.error is error


@pytest.mark.parametrize(("content", "is_stuck"), [("Hello.", False), ("So" + " " * 1100, True)])
def test_it_tells_a_stream_that_is_over_from_one_that_is_stuck(content, is_stuck):
    mender = streaming_mender("chat")
    answer = Chat({"content": content})
    mender.begin(200, "text/event-stream")
    mender.feed("".join(answer.body() if is_stuck else all_of(answer)).encode())
    assert (mender.has_enough, mender.gives_up) == (True, is_stuck)


def test_a_stream_that_has_kept_the_id_of_its_first_try_names_the_stored_one():
    mender = streaming_mender("responses")
    kind = FORMATS["/v1/responses"]
    streamed(mender, all_of(kind({"content": UNKNOWN})))
    streamed(mender, [piece.replace("up-1", "up-2") for piece in all_of(kind({"content": LS}))])
    assert mender.aliases == {"up-1": "up-2"}


@every_format
@pytest.mark.parametrize("is_gateway", [False, True])
def test_a_gateways_word_that_the_model_has_ended_completes_no_call(format, kind, is_gateway):
    facts = UpstreamFacts(is_gateway=is_gateway, reports_cuts_in=(format,))
    for content, is_whole in [(LS.partition("}")[0], False), (LS, True)]:
        mender = streaming_mender(format, facts=facts)
        streamed(mender, all_of(kind({"content": content})))
        assert bool(mender.tries[0].turn.tool_calls) == (is_whole or not is_gateway)


def test_misuse_names_its_cause():
    with pytest.raises(ValueError, match="format must be one of"):
        Mender(REQUEST, "openai")
    with pytest.raises(ValueError, match="retries"):
        MenderOptions(retries=-1)
    with pytest.raises(TypeError, match="mapping"):
        Mender(json.dumps(REQUEST))
    with pytest.raises(TypeError, match="options must be a MenderOptions, not dict"):
        Mender(REQUEST, options={"retries": 0})
    with pytest.raises(TypeError, match="facts must be an UpstreamFacts, not dict"):
        Mender(REQUEST, facts={"context": 4096})
    mender = Mender(REQUEST)
    with pytest.raises(RuntimeError, match="begin"):
        mender.feed(b"{}")
    mender.mend(response("Hello."))
    with pytest.raises(RuntimeError, match="complete"):
        mender.mend(response("Hello."))


def test_it_needs_no_other_package():
    code = "import sys; old = set(sys.modules); import toolrescue; print(*set(sys.modules) - old)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"toolrescue"}


def turn_of(command, result):
    call = {"id": "a", "function": {"name": "bash", "arguments": json.dumps({"command": command})}}
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": result}]


def is_loop(history, command="ls"):
    (call,) = parse(render("hermes", "bash", {"command": command}), "hermes").tool_calls
    return any(past.is_repeated_by(call) for past in looping_calls(history))


def test_a_cycle_is_seen_up_to_its_limit():
    for length in range(1, LONGEST_CYCLE + 2):
        cycle = [message for number in range(length) for message in turn_of(f"c{number}", "same")]
        assert not is_loop(cycle, "c0")
        assert is_loop(cycle * 2, "c0") == (length <= LONGEST_CYCLE)


def test_an_answer_in_words_ends_a_loop_and_a_reminder_does_not():
    turn, reminder = turn_of("ls", "same"), [{"role": "user", "content": "Again."}]
    assert is_loop((turn + reminder) * 2)
    assert not is_loop([*turn, *turn, {"role": "assistant", "content": "Done."}, *reminder])


def test_the_timing_that_codex_adds_is_no_change():
    def result(id, seconds, output):
        return f"Chunk ID: {id}\nWall time: {seconds} seconds\nProcess exited with code 0\nOutput:\n{output}"

    assert is_loop(
        turn_of("ls", result("a1", 0.01, "x" * 200)) + turn_of("ls", result("b2", 10.25, "x" * 200))
    )
    assert not is_loop(turn_of("ls", result("a1", 0.01, "x")) + turn_of("ls", result("b2", 0.01, "y")))


@pytest.mark.parametrize(
    "junk", [None, 1, "a", {"tool_calls": [None]}, {"role": "assistant", "content": [1]}]
)
def test_a_history_of_another_shape_has_no_loop(junk):
    assert looping_calls([junk] * 4) == []


def test_a_correction_in_responses_names_the_type_of_its_items():
    mender = streaming_mender("responses")
    streamed(mender, all_of(FORMATS["/v1/responses"]({"content": UNKNOWN})))
    added = [(item["type"], item["role"]) for item in mender.request["input"][1:]]
    assert added == [("message", "assistant"), ("message", "user")]


@pytest.mark.parametrize("size", [4, 100_000], ids=["in one read", "in one chunk"])
@pytest.mark.parametrize("field", ["content", "reasoning_content"])
@pytest.mark.parametrize("loop", ["Let me check the file again. " * 150, "So" + " " * 1100])
def test_a_loop_that_the_model_has_left_does_not_end_the_stream(size, field, loop):
    def feed(text):
        deltas = [{field: text[at : at + size]} for at in range(0, len(text), size)]
        mender.feed("".join(event(choices=[{"delta": delta}]) for delta in deltas).encode())

    mender = streaming_mender("chat")
    mender.begin(200, "text/event-stream")
    feed(loop + "Enough of that. ")
    assert not mender.has_enough
    feed(loop)
    assert mender.gives_up


@pytest.mark.parametrize("content", ["", "Sure."])
def test_a_required_call_that_never_comes_is_no_silent_end(content):
    request = REQUEST | {"tool_choice": "required"}
    answer = Mender(request, options=MenderOptions(retries=0)).mend(response(content))
    assert answer["choices"][0]["message"]["content"].endswith("the model made none.")
    with pytest.raises(RequestError, match="the model made none"):
        Mender(request, options=MenderOptions(retries=0, on_rejection="error")).mend(response(content))


@pytest.mark.parametrize(
    ("further", "shown"),
    [({"reasoning": "Hm"}, "as plain text"), ({"content": f"Here.\n{LS[:-20]}"}, "`bash`: cut")],
)
def test_a_further_try_that_is_cut_has_not_called_the_first_an_example(further, shown):
    mender = Mender(REQUEST)
    assert mender.mend(response('I run:\nbash(command="ls")')) is None
    answer = mender.mend(json.loads(Chat(further | {"finish": "length"}).whole()))
    assert shown in answer["choices"][0]["message"]["content"]


def test_a_further_try_that_declines_is_the_answer():
    mender = Mender(REQUEST)
    mender.mend(response(UNKNOWN))
    answer = mender.mend(json.loads(Chat({"content": None, "refusal": "No."}).whole()))
    assert answer["choices"][0]["message"]["refusal"] == "No."


@pytest.mark.parametrize(
    "chunk",
    [
        {"choices": [{"index": [0], "delta": {"content": "So"}}]},
        {"choices": [{"delta": {"tool_calls": [call('{"command": "ls"}', id=7)]}}]},
        {"choices": [], "usage": 1},
        {"choices": [], "usage": {"completion_tokens": "2"}},
        {"choices": [], "usage": {"completion_tokens": 10**400}},
    ],
)
def test_a_stream_with_a_value_of_another_type_ends_in_an_error(chunk):
    mender = streaming_mender("chat")
    end = event(choices=[{"delta": {}, "finish_reason": "stop"}])
    sent = streamed(mender, [event(**chunk), end, "data: [DONE]\n\n"])
    assert (mender.is_done, mender.error.status) == (True, 502)
    assert "error" in json.loads(sent.rpartition(b"data: ")[2])


def test_a_request_whose_history_is_no_list_passes_unmended():
    assert Mender(REQUEST | {"messages": 1}).mend(response(UNKNOWN)) == response(UNKNOWN)


SENTENCE = "Let me check the file again. "
NO_RETRY = MenderOptions(retries=0)


def until_it_has_enough(mender, pieces):
    """Return the client's bytes, and whether the mender has left the stream early."""
    mender.begin(200, "text/event-stream")
    sent = b""
    for piece in pieces:
        sent += mender.feed(piece.encode())
        if mender.has_enough:
            break
    has_given_up = mender.gives_up
    return sent + mender.finish(), has_given_up


@every_format
@pytest.mark.parametrize("field", ["content", "reasoning"])
@pytest.mark.parametrize("loop", [SENTENCE * 400, "So" + " " * 10_000], ids=["a sentence", "blanks"])
def test_a_stall_that_lasts_ends_the_last_try_in_a_notice(format, kind, field, loop):
    mender = streaming_mender(format, options=NO_RETRY)
    sent, has_given_up = until_it_has_enough(mender, all_of(kind({field: loop})))
    assert (has_given_up, mender.is_done, mender.error) == (True, True, None)
    assert b"got stuck" in sent


@pytest.mark.parametrize("rounds", [1, 3])
def test_a_model_that_leaves_a_stall_in_the_last_try_gets_its_call(rounds):
    mender = streaming_mender("chat", options=NO_RETRY)
    answer = Chat({"reasoning": (SENTENCE * 250 + "Enough of that. ") * rounds, "content": LS})
    _, has_given_up = until_it_has_enough(mender, all_of(answer))
    assert (has_given_up, [each.name for each in mender.tries[0].turn.tool_calls]) == (False, ["bash"])


@pytest.mark.parametrize(("other", "gives_up"), [(SENTENCE * 400, True), ("Hello.", False), (None, False)])
def test_several_choices_are_left_only_if_all_are_stuck(other, gives_up):
    mender = Mender(REQUEST | {"stream": True, "n": 2})
    chunks = [
        event(choices=[{"index": index, "delta": {"content": text[at : at + 100]}}])
        for index, text in enumerate([SENTENCE * 400, other or ""])
        for at in range(0, len(text), 100)
    ]
    sent, has_given_up = until_it_has_enough(mender, chunks)
    assert (has_given_up, sent.count(b"got stuck")) == (gives_up, 2 * gives_up)


RUNAWAY = '{"command": "' + "ab " * 16_000
# Ollama sends each call whole.
calls_in_pieces = pytest.mark.parametrize(("format", "kind"), every_format.args[1][:3])


@calls_in_pieces
@pytest.mark.parametrize(
    ("arguments", "code"), [(RUNAWAY, "runaway_call"), ('{"command":' + " " * 400, "blank_run")], ids=range(2)
)
def test_a_parsed_call_that_runs_away_is_stopped_and_asked_again(format, kind, arguments, code):
    mender = streaming_mender(format)
    _, has_given_up = until_it_has_enough(mender, kind({"tool_calls": [call(arguments)]}).body())
    streamed(mender, all_of(kind({"content": LS})))
    first = mender.tries[0]
    assert (has_given_up, first.cause, [each.code for each in first.turn.problems]) == (True, "stall", [code])
    assert "repeating" in first.turn.rejected[0].problems[0].message
    assert [each.arguments for each in mender.tries[1].turn.tool_calls] == [{"command": "ls"}]
    assert (mender.is_done, first.turn.tool_calls) == (True, ())


def test_the_free_text_of_a_custom_tool_is_stopped_too():
    request = {"input": "Hi", "tools": [{"type": "custom", "name": "patch"}], "stream": True}
    item = {"type": "custom_tool_call", "id": "a", "call_id": "b", "name": "patch", "input": ""}
    delta = named("response.custom_tool_call_input.delta", output_index=0, item_id="a", delta='+ "a"}\n' * 20)
    pieces = [named("response.output_item.added", output_index=0, item=item), *[delta] * 300]
    assert until_it_has_enough(Mender(request, "responses"), pieces)[1]


@pytest.mark.parametrize("streams_arguments", [False, True])
def test_a_runaway_call_that_gets_no_further_try_is_refused(streams_arguments):
    options = MenderOptions(stream_arguments=True) if streams_arguments else NO_RETRY
    mender = streaming_mender("chat", options=options)
    sent, has_given_up = until_it_has_enough(mender, Chat({"tool_calls": [call(RUNAWAY)]}).body())
    assert (has_given_up, mender.is_done, mender.tries[0].turn.tool_calls) == (True, True, ())
    assert (b"do not run it" if streams_arguments else b"Nothing was run") in sent


def test_the_calls_before_a_runaway_are_delivered():
    mender = streaming_mender("chat")
    answer = Chat({"tool_calls": [call('{"command": "ls"}'), call(RUNAWAY, id="other")]})
    assert until_it_has_enough(mender, answer.body())[1]
    assert [each.arguments for each in mender.tries[0].turn.tool_calls] == [{"command": "ls"}]
    assert mender.is_done


@pytest.mark.parametrize(
    ("value", "retries"),
    [("ab " * 10_000, 2), (" " * 5000, 2), (SENTENCE * 300, 2), ("ab " * 13_000, 0)],
    ids=["data", "blanks", "prose", "longer in the last try"],
)
def test_a_parsed_value_that_repeats_and_ends_is_delivered_whole(value, retries):
    mender = streaming_mender("chat", options=MenderOptions(retries=retries))
    until_it_has_enough(mender, all_of(Chat({"tool_calls": [call(json.dumps({"command": value}))]})))
    assert [each.arguments for each in mender.tries[0].turn.tool_calls] == [{"command": value}]


@pytest.mark.parametrize(
    ("facts", "words"),
    [(None, "..."), (UpstreamFacts(), "..."), (UpstreamFacts(takes_empty_answers=True), "")],
)
def test_a_turn_without_words_is_shown_as_empty_where_the_upstream_takes_that(facts, words):
    mender = Mender(REQUEST, facts=facts)
    assert mender.mend(response("<tool_call>")) is None
    assert mender.request["messages"][-2] == {"role": "assistant", "content": words}
