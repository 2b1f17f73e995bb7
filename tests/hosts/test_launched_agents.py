"""The real Claude Code and the real Codex, started by `toolrescue launch`, work with scripted models."""

import base64
import itertools
import json
from pathlib import Path

import cued_model
import engines
import pytest
import roomy_model
import scripted_model
from cued_model import Slip
from families import ANSWER, FAMILIES
from real_agents import Claude, Codex
from toolrescue._launch.survey import Survey

# Forced text would be spelt in words, where the model knows only its pieces.
SERVE = ["--threads", "1", "--no-fast-forward"]
PICTURE = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
)
HOSTS = ["serve", "llama-server"]


@pytest.fixture(params=[Claude, Codex], ids=["claude", "codex"])
def agent(request, tmp_path):
    return request.param(tmp_path)


@pytest.fixture(scope="module")
def merges(model_folder):
    return roomy_model.merges_of(Path(model_folder, "tokenizer.json"))


@pytest.fixture
def work(agent, templates, merges, tmp_path):
    """Run the agent on a model that writes a turn when its cue is in the prompt, and no later one."""

    def work(host, family, turns, *flags):
        if host != "serve" and (why := engines.missing(host)):
            pytest.skip(why)
        cued = tmp_path / "cued.gguf"
        model = tmp_path / "m.gguf"
        template = (templates / f"{family.template}.jinja").read_text(encoding="utf-8")
        scripts = {cue: [*family.no_thought, *pieces] for cue, pieces in turns.items()}
        cued_model.make(
            cued, scripts, template, family.control, family.user_defined, family.start, family.end
        )
        roomy_model.make(model, cued, merges)
        prompt = f"Begin with {step(0)}."
        if host == "serve":
            return agent.launch(prompt, "--model", model, "--context", str(agent.context), *SERVE, *flags)
        run = agent.launch(prompt, *flags, gguf=model, context=agent.context)
        assert "not steered" not in run.log, str(run)
        return run

    return work


def step(number):
    return f"(step {number})"


def call(family, tool, value, *, slips=False):
    """Return the pieces of a whole turn that calls a tool with one argument."""
    name, key = tool

    def spell(piece):
        if piece in ("bash", "ls"):
            return name if piece == "bash" else value
        return piece.replace("command", key)

    slip = Slip(*map(spell, family.slip))
    pieces = [slip if slips and piece == family.slip.right else spell(piece) for piece in family.call]
    return [*pieces, family.call_end]


def answer(family):
    return [*family.answer, family.end]


def trail(agent, family, calls, filler=""):
    """Return turns that each read a file with the next one's cue, so the answer comes only if all have run.

    The second call has a slip, and the third lacks its end.
    """
    turns = {}
    for number in range(calls):
        (agent.work / f"{number}.txt").write_text(f"{filler}Go on with {step(number + 1)}.\n")
        turns[step(number)] = call(family, agent.shell, f"cat {number}.txt", slips=number == 1)
    unclosed = turns[step(2)]
    unclosed[-2] = Slip(family.call_end, unclosed[-2])
    turns[step(calls)] = answer(family)
    return turns


def assert_finished(run):
    assert (run.status, run.said) == (0, ANSWER), str(run)


def as_text(tool, value):
    """A call with a stray comma. Without its closer it would be refused, as the mock may hide a cut."""
    name, key = tool
    body = json.dumps({"name": name, "arguments": {key: value}})[:-2] + ",}}"
    return {"content": f"<tool_call>\n{body}\n</tool_call>"}


@pytest.mark.parametrize("has_chat_only", [False, True], ids=["same format", "chat only"])
def test_the_proxy_asks_again_after_an_unknown_tool_and_after_silence(agent, has_chat_only):
    (agent.work / "code.txt").write_text("4711")
    answers = [
        as_text(("teleport", "to"), "Oslo"),
        {"content": ""},
        as_text(agent.shell, "cat code.txt"),
        {"content": ANSWER},
    ]
    run = agent.launch("Find the code.", answers=answers, context=agent.context, has_chat_only=has_chat_only)
    assert_finished(run)
    assert [request["model"] for request in run.requests] == ["m"] * 4
    last = run.requests[-1]
    history = json.dumps(last.get("input") or last["messages"])
    assert "4711" in history
    assert "teleport" not in history


def test_the_server_asks_again_after_an_unknown_tool_and_after_silence(agent, work):
    family = FAMILIES["hermes"]
    (agent.work / "0.txt").write_text(step(1))
    # The second cue and the third are words of the corrections.
    turns = {
        step(0): call(family, ("teleport", "to"), "Oslo"),
        "Call one of the tools that you have": [family.end],
        "Your last turn was empty": call(family, agent.shell, "cat 0.txt"),
        step(1): answer(family),
    }
    run = work("serve", family, turns, "--no-grammar")
    assert_finished(run)
    assert "teleport" in run.log


def test_the_user_is_told_why_when_the_proxy_gets_no_right_call(agent):
    run = agent.launch(
        "Find the code.", answers=[as_text(("teleport", "to"), "Oslo")] * 3, context=agent.context
    )
    assert "(`teleport`: unknown tool). Nothing was run." in run.said, str(run)
    assert len(run.requests) == 3


def test_the_user_is_told_why_when_the_server_gets_no_right_call(work):
    family = FAMILIES["hermes"]
    run = work("serve", family, {step(0): call(family, ("teleport", "to"), "Oslo")}, "--no-grammar")
    assert "(`teleport`: unknown tool). Nothing was run." in run.said, str(run)


@pytest.mark.parametrize("family", ["qwen-xml", "gemma4", "harmony"])
@pytest.mark.parametrize("host", HOSTS)
def test_ten_turns_with_broken_calls_are_finished_from_the_cache(agent, work, host, family):
    run = work(host, FAMILIES[family], trail(agent, FAMILIES[family], calls=9))
    assert_finished(run)
    usages = agent.usages(run)
    assert len(usages) == 10
    for earlier, later in itertools.pairwise(usages):
        assert later.cached >= 0.95 * earlier.prompt, usages


@pytest.mark.parametrize("host", HOSTS)
def test_an_image_in_a_result_does_not_end_the_task(agent, work, host):
    family = FAMILIES["qwen-xml"]
    picture = agent.work / "dot.png"
    picture.write_bytes(PICTURE)
    (agent.work / "0.txt").write_text(step(1))
    # An image has no words, so the next cue is the call as the prompt spells it.
    pieces = call(family, agent.viewer, str(picture))
    at = pieces.index(str(picture))
    pieces[at : at + 1] = [f"{agent.work}/d", "ot.png"]
    turns = {step(0): pieces, "dot.png": call(family, agent.shell, "cat 0.txt"), step(1): answer(family)}
    run = work(host, family, turns)
    assert_finished(run)
    assert "image/png" in json.dumps(run.records)


@pytest.mark.parametrize("host", HOSTS)
def test_the_agent_compacts_a_full_context_and_goes_on(agent, work, host):
    family = FAMILIES["qwen-xml"]
    # These results are more than the context holds, so the trail's end is never reached.
    turns = trail(agent, family, calls=12, filler="It is a long way. " * 500)
    del turns[step(12)]
    (agent.work / "last.txt").write_text("(the last step)")
    turns["(a fresh start)"] = call(family, agent.shell, "cat last.txt")
    turns["(the last step)"] = answer(family)
    turns[agent.compaction_words] = ["<summary>Make (a fresh", " start).</summary>", family.end]
    run = work(host, family, turns)
    assert_finished(run)
    assert agent.compactions(run) == 1


def test_the_context_is_found_that_ollama_gives_a_model_it_has_not_loaded_yet(tmp_path):
    if why := engines.missing("ollama"):
        pytest.skip(why)
    scripted_model.make(tmp_path / "m.gguf", [ANSWER], "{{ messages[0].content }}")
    with engines.ollama() as (url, add):
        add("m", tmp_path / "m.gguf", "PARAMETER num_ctx 4096\nPARAMETER num_thread 1")
        model = Survey(url, None, may_load=True).model("m")
    assert (model.name, model.context) == ("m:latest", 4096)
