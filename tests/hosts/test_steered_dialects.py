"""Our server, and the proxy before a real llama-server and a real Ollama, steer scripted models."""

import contextlib
from typing import NamedTuple

import cued_model
import engines
import httpx2
import pytest
from clients import CLIENTS, Said
from families import ANSWER, FAMILIES, THOUGHT, WORDS, Family
from helpers import PYTHON
from loopback import proxy_command

TOOLS = [
    {
        "name": name,
        "description": "Do it.",
        "parameters": {"type": "object", "properties": {key: {"type": "string"}}, "required": [key]},
    }
    for name, key in [("bash", "command"), ("read_file", "path")]
]
LS = (("bash", {"command": "ls"}),)
THINKING = {"chat_template_kwargs": {"enable_thinking": True}}
HOSTS = [
    pytest.param((host, family), id=f"{host}-{name}")
    for host in ("serve", *engines.PACKAGES)
    for name, family in FAMILIES.items()
    if family.modelfile or host != "ollama"
]


class Host(NamedTuple):
    url: str
    family: Family
    has_grammar: bool

    def ask(self, cue, stream=False, **options):
        """Return what the model said, and the verdict on its turn."""
        agent = CLIENTS["chat"](self.url, TOOLS, cue)
        said = agent.ask(stream, temperature=0, max_tokens=200, **options)
        # Both engines give a fingerprint on the ordinary path.
        assert agent.answer.system_fingerprint is None
        return said, None if stream else agent.answer.toolrescue["verdict"]


@pytest.fixture(scope="module")
def ollama():
    with engines.ollama() as (url, add):
        yield url, add


@contextlib.contextmanager
def our_server(model):
    port = engines.free_port()
    root = f"http://127.0.0.1:{port}"
    command = [PYTHON, "-m", "toolrescue", "serve", "--model", model, "--port", str(port), "--threads", "1"]
    # Forced text would be spelt in bytes, where the model knows only its pieces.
    with engines.running([*command, "--parallel", "1", "--no-fast-forward"], f"{root}/health"):
        yield f"{root}/v1"


def drops_control_tokens(ollama_url):
    version = httpx2.get(ollama_url.removesuffix("/v1") + "/api/version", trust_env=False).json()["version"]
    return not (0, 0) < tuple(map(int, version.split(".")[:2])) < (0, 30)


@pytest.fixture(scope="module", params=HOSTS)
def host(request, templates, tmp_path_factory):
    program, family = request.param
    if program != "serve" and (why := engines.missing(program)):
        pytest.skip(why)
    model = tmp_path_factory.mktemp("model") / "m.gguf"
    template = (templates / f"{family.template}.jinja").read_text(encoding="utf-8")
    cued_model.make(
        model, family.scripts(), template, family.control, family.user_defined, family.start, family.end
    )
    if program == "serve":
        with our_server(model) as url:
            yield Host(url, family, has_grammar=True)
        return
    with contextlib.ExitStack() as stack:
        if program == "ollama":
            direct, add = request.getfixturevalue("ollama")
            if "[TOOL_CALLS]" in family.control and drops_control_tokens(direct):
                pytest.skip("this Ollama's raw mode drops Mistral's markers, so the proxy does not steer it")
            add("m", model, f"{family.modelfile}\nPARAMETER num_thread 1")
        else:
            direct = stack.enter_context(engines.llama_server(model, "--threads", "1"))
        _, url, _ = stack.enter_context(proxy_command(direct, "--steer", "--timeout", "20"))
        yield Host(url, family, has_grammar=program != "ollama")


def test_a_sound_call_passes_as_it_is(host):
    assert host.ask("(sound)") == (Said(calls=LS), "ok")


@pytest.mark.parametrize("client", ["chat", "responses", "messages"])
def test_a_streamed_call_and_its_result_lead_to_an_answer(host, client):
    agent = CLIENTS[client](host.url, TOOLS, "(sound)")
    assert agent.ask(True, temperature=0, max_tokens=200) == Said(calls=LS)
    agent.give("(a result)")
    assert agent.ask(True, temperature=0, max_tokens=200) == Said(ANSWER)


def test_a_call_follows_words(host):
    assert host.ask("(words first)") == (Said(WORDS, calls=LS), "ok")


def test_a_call_follows_reasoning(host):
    thought = THOUGHT if host.family.thought else ""
    assert host.ask("(thought first)", extra_body=THINKING) == (Said(reasoning=thought, calls=LS), "ok")


def test_a_tool_that_was_not_offered_is_never_called(host):
    said, verdict = host.ask("(no such tool)", extra_body=THINKING)
    assert (said.calls, verdict) == ((LS, "ok") if host.has_grammar else ((), "rejected"))


@pytest.mark.parametrize("cue", ["(a slip)", "(no closer)"])
def test_a_fault_is_prevented_by_the_grammar_or_else_rescued(host, cue):
    assert host.ask(cue) == (Said(calls=LS), "ok" if host.has_grammar else "rescued")
    assert host.ask(cue, stream=True)[0] == Said(calls=LS)


def test_bare_quotes_stay_in_the_value(host):
    calls = (("bash", {"command": 'echo "hi" now'}),)
    assert host.ask("(bare quotes)") == (
        Said(calls=calls),
        "rescued" if host.family.has_json_strings else "ok",
    )


def test_half_a_value_is_never_completed(host):
    said, verdict = host.ask("(half a value)")
    assert said.calls == ()
    assert verdict in ("rejected", "truncated")


def test_an_answer_is_no_call(host):
    assert host.ask("(no call)") == (Said(ANSWER), "ok")


def test_a_required_call_takes_the_place_of_an_answer(host):
    said, _ = host.ask("(no call)", tool_choice="required")
    assert said == Said(calls=LS)
