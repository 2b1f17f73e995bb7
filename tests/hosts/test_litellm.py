"""The callback in LiteLLM's real proxy, between the real packages and a faulty server."""

import contextlib
import json
import os
import shutil
import uuid
from pathlib import Path
from unittest import mock

import engines
import httpx2
import openai
import pytest
from faulty_upstream import FORMATS, FaultyUpstream
from loopback import serving, wait_until
from packages import (
    BROKEN,
    ERRORS,
    LS,
    PACKAGES,
    UNKNOWN,
    Chat,
    Messages,
    Responses,
    every_mended_answer,
    leaked,
    script,
)

LITELLM = os.environ.get("TOOLRESCUE_LITELLM")
OFFLINE = ["MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES"]

pytestmark = pytest.mark.skipif(not LITELLM, reason="needs LiteLLM's command in TOOLRESCUE_LITELLM")
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
# LiteLLM translates to chat completions for the first model, and speaks the client's format to the others.
every_route = pytest.mark.parametrize(
    ("kind", "model"), [*((kind, "m") for kind in PACKAGES), (Responses, "responses"), (Messages, "messages")]
)


class DatedResponses(FORMATS["/v1/responses"]):
    def response(self, status=None):
        return {**super().response(status), "created_at": 1, "model": "m"}


class NamedMessages(FORMATS["/v1/messages"]):
    def start(self):
        return {**super().start(), "model": "m"}


@pytest.fixture(scope="module")
def upstream():
    """LiteLLM needs a few fields that the packages do without."""
    app = FaultyUpstream()
    formats = {"/v1/responses": DatedResponses, "/v1/messages": NamedMessages}
    with mock.patch.dict(FORMATS, formats), serving(app) as url:
        app.root = url.removesuffix("/v1")
        yield app


@contextlib.contextmanager
def litellm_proxy(upstream, folder, callback):
    def model(name, target, path="/v1", **more):
        parameters = {"model": target, "api_base": upstream.root + path, "api_key": "unused", **more}
        return {"model_name": name, "litellm_params": {**parameters, "max_retries": 0}}

    guardrail = {"guardrail": "beside.NoReboot", "mode": ["pre_call", "post_call"], "default_on": True}
    configuration = {
        "model_list": [
            model("m", "hosted_vllm/m", use_chat_completions_api=True),
            model("responses", "openai/m"),
            model("messages", "anthropic/m", ""),
        ],
        "litellm_settings": {"callbacks": [callback, "beside.ledger"], "telemetry": False},
        "guardrails": [{"guardrail_name": "no reboot", "litellm_params": guardrail}],
        "router_settings": {"num_retries": 0, "disable_cooldowns": True},
        "general_settings": {"master_key": "sk-sesame"},
    }
    (folder / "config.yaml").write_text(json.dumps(configuration))
    shutil.copy(Path(__file__).parent / "live" / "for_litellm" / "beside.py", folder)
    environment = {f"LITELLM_LOCAL_{name}": "True" for name in OFFLINE}
    environment |= {"LEDGER": str(folder / "ledger"), "DO_NOT_TRACK": "1", "no_proxy": "*"}
    port = engines.free_port()
    command = [LITELLM, "--config", str(folder / "config.yaml"), "--host", "127.0.0.1", "--port", str(port)]
    with engines.running(command, f"http://127.0.0.1:{port}/health/liveliness", environment):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("litellm")


@pytest.fixture(scope="module")
def root(upstream, folder):
    with litellm_proxy(upstream, folder, "toolrescue.integrations.litellm.callback") as root:
        yield root


@pytest.fixture(scope="module")
def strict_root(upstream, tmp_path_factory):
    with litellm_proxy(upstream, tmp_path_factory.mktemp("strict"), "beside.strict") as root:
        yield root


@pytest.fixture(scope="module")
def http():
    with httpx2.Client(trust_env=False, timeout=30) as client:
        yield client


@pytest.fixture
def package(kind, root, http):
    return kind(root, http)


@pytest.fixture
def chat(root, http):
    return Chat(root, http)


@every_route
@both_ways
@every_mended_answer
def test_the_client_gets_one_mended_answer(upstream, package, model, stream, answers, said):
    script(upstream, *answers)
    assert package.ask(stream, model=model) == said
    assert len(upstream.requests) == len(answers)


@both_ways
def test_stop_strings_end_the_content_and_do_not_reach_the_upstream(upstream, chat, stream):
    script(upstream, {"content": "One. END Two."})
    assert chat.ask(stream, stop=[" END"]) == ("One.", [])
    assert "END" not in json.dumps(upstream.requests)


@every_route
@both_ways
def test_a_further_try_is_the_first_with_a_correction_and_each_is_charged(
    upstream, folder, package, model, stream
):
    def entries():
        lines = (folder / "ledger").read_text().splitlines() if (folder / "ledger").exists() else []
        return [json.loads(line) for line in lines if tag in line]

    tag = uuid.uuid4().hex
    script(upstream, UNKNOWN, LS)
    package.ask(stream, model=model, extra_body={"top_p": 0.5}, extra_headers={"x-litellm-tags": tag})
    first, second = upstream.requests
    history = "input" if model == "responses" else "messages"
    assert {**second, history: second[history][:-2]} == first
    wait_until(lambda: len(entries()) == 2)
    first, second = entries()
    assert first["call"] != second["call"]
    assert (first["key"], first["tokens"], second["tokens"]) == (second["key"], 2, 2)


@every_route
@both_ways
def test_if_a_further_try_fails_the_answer_says_why_nothing_was_run(upstream, package, model, stream):
    script(upstream, UNKNOWN, {"fault": "status"})
    assert "`nope`: unknown tool" in package.ask(stream, model=model)[0]


@every_route
@both_ways
def test_a_first_error_is_litellms(upstream, package, model, stream):
    script(upstream, {"fault": "status"})
    with pytest.raises(ERRORS, match="overloaded"):
        package.ask(stream, model=model)


@pytest.mark.parametrize("kind", PACKAGES)
def test_a_call_is_not_completed_where_the_stream_broke_off(upstream, package):
    script(upstream, {"content": leaked("rm -r x").partition("}")[0], "fault": "done"}, LS)
    assert package.ask(True)[1] == ["ls"]


@every_route
def test_a_stream_that_stalls_is_closed_and_asked_again(upstream, package, model):
    # LiteLLM itself gives up after 100 equal chunks.
    script(upstream, {"content": "So" + "  \n" * 400, "fault": "hang"}, LS)
    assert package.ask(True, model=model)[1] == ["ls"]
    wait_until(lambda: upstream.open == 0)


@every_route
def test_a_client_that_leaves_closes_the_further_try(upstream, package, model):
    script(upstream, UNKNOWN, {"content": "Then more words", "fault": "hang"})
    with package.send(True, model=model) as stream:
        assert any("Then" in event.to_json(warnings=False) for event in stream)
    wait_until(lambda: upstream.open == 0)
    assert len(upstream.requests) == 2


@both_ways
def test_other_guardrails_hold_for_a_further_try_and_its_rescued_call(upstream, chat, stream):
    script(upstream, UNKNOWN, BROKEN.replace('"ls"', '"reboot"'))
    with pytest.raises(openai.APIError, match="no reboot"):
        chat.ask(stream, messages=[{"role": "user", "content": "The code is 4711."}])
    assert [each["messages"][0]["content"] for each in upstream.requests] == ["The code is ****."] * 2


@both_ways
def test_a_request_without_tools_is_left_alone(upstream, chat, stream):
    script(upstream, BROKEN)
    assert chat.ask(stream, tools=openai.omit) == (BROKEN, [])


def test_leaked_markup_is_taken_out_of_the_history(upstream, chat):
    script(upstream, "Hello.")
    past = {"role": "assistant", "content": "<think>Hm.</think>Yes.</tool_call>"}
    chat.ask(False, messages=[*Chat.request["messages"], past, *Chat.request["messages"]])
    assert upstream.requests[0]["messages"][1]["content"] == "Yes."


@pytest.mark.parametrize("is_wanted", [False, True])
def test_a_stream_has_the_usage_of_one_try_on_request(upstream, chat, is_wanted):
    script(upstream, UNKNOWN, LS)
    chunks = chat.send(True, stream_options={"include_usage": is_wanted})
    assert [chunk.usage.completion_tokens for chunk in chunks if chunk.usage] == [2] * is_wanted


@both_ways
def test_the_stored_response_is_the_one_that_the_client_got(upstream, root, http, stream):
    def stored(content, id):
        answer = DatedResponses({"content": content})
        raw = "".join([*answer.body(), *answer.end()]) if stream else answer.whole()
        return {"raw": raw.replace("up-1", id)}

    script(upstream, stored(UNKNOWN, "resp_1"), stored(LS, "resp_2"), "Done.")
    package = Responses(root, http)
    package.ask(stream, model="responses")
    package.ask(stream, model="responses", previous_response_id=package.answer.id)
    assert upstream.requests[-1]["previous_response_id"] == "resp_2"


@pytest.mark.parametrize("kind", PACKAGES)
@both_ways
def test_by_option_a_lasting_failure_is_an_error(upstream, strict_root, http, kind, stream):
    script(upstream, *[f"I will.\n{UNKNOWN}"] * 2)
    with pytest.raises(ERRORS, match="`nope`: unknown tool"):
        kind(strict_root, http).ask(stream)


@pytest.mark.parametrize("kind", PACKAGES)
def test_a_call_that_is_refused_while_it_is_being_sent_is_an_error(upstream, strict_root, http, kind):
    script(upstream, {"content": leaked("rm -r x").partition('x"')[0], "finish": "length"})
    with pytest.raises(ERRORS, match="do not run it"):
        kind(strict_root, http).ask(True)
