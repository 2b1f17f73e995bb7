"""The proxy before stand-ins for llama-server and Ollama. The host tests run the real ones."""

import json

import httpx2
import openai
import pytest
from clients import CLIENTS, Said
from faulty_upstream import FaultyUpstream, call, event
from helpers import render
from loopback import serving
from stand_in_engines import PROMPT, Chat, Engine, proxy
from toolrescue._cli import main
from toolrescue._log import log_once
from toolrescue._proxy.record import Recorder
from wire_cases import BROKEN, CD, LEAK, LS, OUTPUTS, TOOLS, both_ways, cases, refused


@pytest.fixture(scope="module", params=["llama-server", "Ollama"])
def running(request):
    engine = Engine(request.param)
    with (
        serving(engine) as engine.url,
        proxy(engine, steer=True) as engine.steered,
        proxy(engine) as engine.proxied,
    ):
        yield engine


@pytest.fixture
def engine(running):
    running.runs, running.knows_tools, running.chances = [], True, {}
    return running


@both_ways
@pytest.mark.parametrize(("client", "output", "options", "expected"), cases(OUTPUTS))
def test_the_table_of_formats_holds_when_steered(engine, client, stream, output, options, expected):
    engine.scripts = [output]
    assert client(engine.steered, TOOLS).ask(stream, **options) == expected


def test_a_call_is_made_with_care_and_under_the_grammar_of_what_is_left(engine):
    engine.scripts, agent = [LEAK], Chat(engine.steered, TOOLS)
    assert agent.ask(False, temperature=0.9, seed=5, top_p=0.5).calls == (LS,)
    first, second, *rest = (run.get("options", run) for run in engine.runs)
    assert (first["temperature"], first["seed"], second["temperature"], second["top_p"]) == (0.9, 5, 0, 0.5)
    assert engine.runs[1]["prompt"] == PROMPT + "<tool_call>"
    assert ("grammar" in first, "grammar" in second) == (False, engine.name == "llama-server")
    assert all(run["temperature"] == 0 for run in rest)
    assert agent.answer.usage.prompt_tokens == 7


def test_a_marker_in_reasoning_or_in_a_sentence_starts_no_grammar(engine):
    engine.scripts = ["<think>Maybe <tool_call> here.</think>Write <tool_call> first."]
    assert Chat(engine.steered, TOOLS).ask(True) == Said(
        "Write <tool_call> first.", "Maybe <tool_call> here."
    )
    assert not any("grammar" in run for run in engine.runs)


@pytest.mark.parametrize("first", [render("hermes", "nope", {}), "<think>Hm.</think>", LEAK[:-25]])
def test_a_failed_turn_is_resumed_once(engine, first):
    thought = "<think>Hm.</think>" * first.startswith("<think>")
    engine.scripts, agent = [first, thought + LEAK], Chat(engine.steered, TOOLS)
    assert agent.ask(False) == Said("", "Hm." * bool(thought), (LS,))
    assert agent.answer.toolrescue["resumed"]["verdict"] in ("rejected", "silent", "truncated")


@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "bash"}}])
def test_a_required_call_is_begun_for_the_model_after_its_reasoning(engine, choice):
    engine.scripts = ["<think>Hm.</think>No, I will not.", "<think>Hm.</think>" + LEAK]
    assert Chat(engine.steered, TOOLS).ask(True, tool_choice=choice) == Said("", "Hm.", (LS,))
    assert engine.runs[-1]["prompt"].endswith('"name": "' + 'bash",' * (choice != "required"))


@pytest.mark.parametrize(
    "first", ["<tool_call>\nI cannot help with that.", render("hermes", "nope", {}) + "\nDone."]
)
def test_a_required_call_is_begun_also_after_an_opener_that_led_nowhere(engine, first):
    engine.scripts = [first, LEAK]
    assert Chat(engine.steered, TOOLS).ask(True, tool_choice="required") == Said(calls=(LS,))


def test_a_turn_that_ends_in_its_reasoning_is_resumed_after_it(engine):
    engine.scripts = ["<think>Hm.", "<think>Hm.</think>Hello."]
    assert Chat(engine.steered, TOOLS).ask(False) == Said("Hello.", "Hm.")
    assert any(run["prompt"].endswith("</think>") for run in engine.runs)


@pytest.mark.parametrize(("chance", "said"), [(0.6, Said("No")), (0.99, Said(calls=(LS,)))])
@pytest.mark.parametrize("running", ["llama-server"], indirect=True)
def test_a_call_begun_in_doubt_and_broken_off_gives_way_to_words(engine, chance, said):
    engine.scripts = [LEAK]
    engine.chances = {
        "": {"<tool_call>": chance, "No": 1 - chance},
        "<tool_call>": {"I": 0.9995, '\n{"': 0.0005},
    }
    assert Chat(engine.steered, TOOLS).ask(False) == said


@pytest.mark.parametrize(
    ("opener", "wavering", "said"),
    [(0.3, 0.2, Said("No")), (0.3, 0.0005, Said(calls=(LS,))), (0.6, 0.9, Said(calls=(LS,)))],
)
@pytest.mark.parametrize("running", ["llama-server"], indirect=True)
def test_a_call_in_doubt_gives_way_only_if_the_model_wavers_and_it_is_unlikely(
    engine, opener, wavering, said
):
    engine.scripts = [render("hermes", *LS)]
    after_opener = {'\n{"': 1 - wavering, "I": wavering}
    engine.chances = {"": {"<tool_call>": opener, "No": 0.2}, "<tool_call>": after_opener}
    assert Chat(engine.steered, TOOLS).ask(False) == said


def test_stop_strings_apply_to_the_content_alone_and_the_limit_to_all(engine):
    engine.scripts = [render("hermes", *CD) + "\nSo x marks it."]
    assert Chat(engine.steered, TOOLS).ask(True, stop=[" x"]) == Said("So", calls=(CD,))
    assert Chat(engine.steered, TOOLS).ask(True, max_tokens=12) == refused("`bash`: cut", is_cut=True)


def test_tools_are_described_to_a_model_whose_template_knows_none(engine):
    engine.scripts, engine.knows_tools = [BROKEN], False
    with proxy(engine, steer=True) as url:
        agent = Chat(url, TOOLS)
        assert agent.ask(False).calls == (LS,)
        agent.give("a.txt")
        agent.ask(False)
    system, _, past, result = engine.rendered[-1]["messages"]
    assert ("tools" in engine.rendered[-1], '"list_jobs"' in system["content"]) == (False, True)
    assert (past["content"].startswith("<tool_call>"), result["role"]) == (True, "user")


def test_what_cannot_be_steered_takes_the_ordinary_path_with_one_line_in_the_log(engine, caplog):
    log_once.cache_clear()
    image = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}]
    engine.answers = [{"content": BROKEN}] * 2
    for _ in range(2):
        assert Chat(engine.steered, TOOLS, image).ask(False).calls == (LS,)
    assert [each.message for each in caplog.records if "steered" in each.message] == [
        "a request is not steered: 'it has images or other media'"
    ]


def test_an_unknown_upstream_takes_the_ordinary_path():
    plain = FaultyUpstream()
    plain.answers = [{"content": BROKEN}]
    with serving(plain) as plain.url, proxy(plain, steer=True) as url:
        assert Chat(url, TOOLS).ask(True).calls == (LS,)


@both_ways
@pytest.mark.parametrize("client", CLIENTS.values(), ids=CLIENTS)
def test_a_swallowed_turn_is_reported_with_a_hint(engine, client, stream, caplog):
    engine.answers = [{"content": ""}]
    assert client(engine.proxied, TOOLS).ask(stream) == refused("swallowed")
    assert "--steer" in caplog.text


def failure(text, place=0):
    return {"error": {"code": 500, "message": f"Failed to parse input at pos {place}: {text}"}}


@both_ways
@pytest.mark.parametrize("client", CLIENTS.values(), ids=CLIENTS)
def test_the_text_in_a_parse_error_is_rescued(engine, client, stream):
    engine.answers = [{"raw": json.dumps(failure(BROKEN)), "status": 500}]
    assert client(engine.proxied, TOOLS).ask(stream) == Said(calls=(LS,))


def test_a_parse_error_in_a_stream_replaces_the_call_that_had_begun(engine):
    deltas = [
        {"role": "assistant", "content": "So.\n"},
        {"tool_calls": [{"index": 0, **call('{"command": "l')}]},
    ]
    raw = "".join(event(choices=[{"index": 0, "delta": delta}]) for delta in deltas)
    engine.answers = [
        {"raw": f"{raw}data: {json.dumps(failure(text, 4))}\n\n"} for text in (BROKEN, LEAK[:-13])
    ]
    assert Chat(engine.proxied, TOOLS).ask(True) == Said("So.", calls=(LS,))
    # The error does not say whether a limit was hit.
    assert Chat(engine.proxied, TOOLS).ask(True) == Said(
        "So.\n\n" + refused("`bash`: cut").content, is_cut=True
    )


def test_other_errors_pass(engine):
    engine.answers = [{"raw": '{"error": {"message": "out of memory"}}', "status": 500}]
    with pytest.raises(openai.InternalServerError, match="out of memory"):
        Chat(engine.proxied, TOOLS).ask(False)


def test_lost_turns_are_asked_again_and_recorded(engine, tmp_path):
    path = tmp_path / "cases.jsonl"
    engine.answers = [{"content": ""}, {"content": LEAK}, {"raw": json.dumps(failure(BROKEN)), "status": 500}]
    with proxy(engine, retries=2, recorder=Recorder(path)) as url:
        assert Chat(url, TOOLS).ask(False).calls == Chat(url, TOOLS).ask(False).calls == (LS,)
    recorded = [json.loads(line) for line in path.read_text().splitlines()]
    assert [(case["dialect"], case["output"]) for case in recorded] == [
        ("hermes", text) for text in ("", LEAK, BROKEN)
    ]
    assert main(["replay", str(path)]) == 0


def test_a_sound_call_of_a_custom_tool_comes_back_as_one(engine):
    engine.answers = [{"tool_calls": [call('{"input": "x"}', "patch")]}]
    body = {"messages": [], "tools": [{"type": "custom", "custom": {"name": "patch"}}]}
    message = httpx2.post(f"{engine.proxied}/chat/completions", json=body).json()["choices"][0]["message"]
    assert engine.requests[-1]["tools"][0]["type"] == "function"
    assert message["tool_calls"][0]["custom"] == {"name": "patch", "input": "x"}
