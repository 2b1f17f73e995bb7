"""The launcher for mlx-lm's server, with granite's tokenizer and template and a scripted model."""

import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import engines
import httpx2
import numpy as np
import openai
import pytest
from bad_requests import EXPLODING_TOOL, holding, linked
from openai.lib.streaming.chat import ChatCompletionStreamState
from safetensors.numpy import save_file
from transformers import AutoTokenizer

pytestmark = pytest.mark.skipif(not find_spec("mlx_lm"), reason="mlx-lm is not installed")


def tool(name, key):
    schema = {"type": "object", "properties": {key: {"type": "string"}}, "required": [key]}
    return {"type": "function", "function": {"name": name, "parameters": schema}}


def call(name, arguments):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'


TOOLS = [tool("bash", "command"), tool("read_file", "path")]
DF, READ = call("bash", '{"command": "df -h"}'), call("read_file", '{"path": "a.txt"}')
RAN_DF, RAN_READ = ("bash", {"command": "df -h"}), ("read_file", {"path": "a.txt"})
REMOVE = call("bash", '{"command": "rm -rf build/tmp"}')
HALF_REMOVE = REMOVE.partition("/tmp")[0]


class Answer(NamedTuple):
    content: str
    calls: list
    finish_reason: str
    verdict: str | None


@pytest.fixture(scope="module")
def scripted(model_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scripted")
    for name in ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja"):
        shutil.copy(Path(model_folder, name), folder)
    shutil.copy(Path(__file__).with_name("scripted_mlx_model.py"), folder / "model.py")
    (folder / "config.json").write_text(json.dumps({"model_type": "scripted", "model_file": "model.py"}))
    save_file({"unused": np.zeros(1, np.float32)}, folder / "model.safetensors")
    return folder


@pytest.fixture(scope="module")
def completions(scripted):
    root = f"http://127.0.0.1:{(port := engines.free_port())}"
    command = [sys.executable, "-m", "toolrescue.integrations.mlx_lm_server", "--model", str(scripted)]
    command += ["--trust-remote-code", "--host", "127.0.0.1", "--port", str(port)]
    http = httpx2.Client(trust_env=False)
    with (
        engines.running(command, f"{root}/health", {"HF_HUB_OFFLINE": "1"}),
        openai.OpenAI(base_url=f"{root}/v1", api_key="none", http_client=http, max_retries=0) as client,
    ):
        yield client.chat.completions


def body_for(script, **options):
    """`script` is one output, or several with their logits."""
    outputs = {script: 30} if isinstance(script, str) else script
    messages = [{"role": "user", "content": json.dumps(outputs)}]
    return {"model": "default_model", "messages": messages, "tools": TOOLS, **options}


def whole(completions, body):
    response = completions.create(**body)
    return answer_in(response, getattr(response, "toolrescue", {}))


def streamed(completions, body):
    state = ChatCompletionStreamState()
    for chunk in completions.create(**body, stream=True):
        state.handle_chunk(chunk)
    return answer_in(state.current_completion_snapshot, getattr(chunk, "toolrescue", {}))


def answer_in(response, report):
    (choice,) = response.choices
    functions = [each.function for each in choice.message.tool_calls or ()]
    calls = [(function.name, json.loads(function.arguments)) for function in functions]
    return Answer(choice.message.content or "", calls, choice.finish_reason, report.get("verdict"))


# With a seed, mlx-lm leaves its batch for another loop.
@pytest.fixture(
    params=[(whole, {}), (streamed, {}), (whole, {"seed": 1}), (streamed, {"seed": 1})],
    ids=["whole", "streamed", "whole-unbatched", "streamed-unbatched"],
)
def ask(request, completions):
    read, fields = request.param
    return lambda script, **options: read(completions, body_for(script, **fields, **options))


def test_sound_calls_are_delivered(ask):
    answer = ask(f"Let me look.\n{DF}\n{READ}")
    assert answer == ("Let me look.", [RAN_DF, RAN_READ], "tool_calls", "ok")


def test_prose_is_delivered(ask):
    assert ask("Use a `<tool_call>` tag, café.") == ("Use a `<tool_call>` tag, café.", [], "stop", "ok")


def test_the_grammar_prevents_a_broken_call(ask):
    assert ask({call("shell", '{"cmd": "df -h"}'): 30, DF: 20}) == ("", [RAN_DF], "tool_calls", "ok")


def beside_our_tools(schema):
    return [*TOOLS, {"type": "function", "function": {"name": "pick", "parameters": schema}}]


def test_a_tool_with_a_long_chain_keeps_its_grammar(completions):
    script = {call("shell", '{"cmd": "df -h"}'): 30, DF: 20}
    body = body_for(script, tools=beside_our_tools(linked(1500, holding)))
    assert whole(completions, body).calls == [RAN_DF]


def test_a_tool_beyond_a_limit_is_judged_by_the_parser(completions):
    body = body_for(call("bash", '{"command": "df -h",}'), tools=beside_our_tools(EXPLODING_TOOL))
    assert whole(completions, body) == ("", [RAN_DF], "tool_calls", "rescued")


def test_unescaped_quotes_are_rescued(ask):
    answer = ask(call("bash", '{"command": "echo "hi" > f"}'))
    assert answer == ("", [("bash", {"command": 'echo "hi" > f'})], "tool_calls", "rescued")


@pytest.mark.parametrize("cut", [HALF_REMOVE, REMOVE.partition("}")[0]], ids=["in-value", "after-value"])
def test_a_call_that_max_tokens_cuts_is_not_delivered(ask, tokenizer, cut):
    answer = ask(REMOVE, max_tokens=len(tokenizer.encode(cut)))
    assert (answer.calls, answer.finish_reason, answer.verdict) == ([], "length", "truncated")
    assert "rm -rf" not in answer.content


def test_a_call_that_the_model_ends_inside_a_value_is_not_delivered(ask):
    answer = ask(HALF_REMOVE)
    assert (answer.calls, answer.verdict) == ([], "truncated")


@pytest.mark.parametrize("stop", ["/tmp", "</tool_call>"])
def test_a_stop_string_does_not_cut_a_call(ask, stop):
    assert ask(REMOVE, stop=stop) == ("", [("bash", {"command": "rm -rf build/tmp"})], "tool_calls", "ok")


def test_no_call_is_delivered_after_a_stop_string(ask):
    assert ask(f"One. HALT\n{REMOVE}", stop=[" HALT"]) == ("One.", [], "stop", "ok")


@pytest.mark.parametrize("before", ["", "\n", "Let me see.\n"])
def test_a_call_that_was_begun_in_doubt_is_taken_back(ask, before):
    answer = ask({f"{before}<tool_call>Sorry": 30, f"{before}I cannot.": 29})
    assert answer._replace(content=answer.content.strip()) == (f"{before}I cannot.".strip(), [], "stop", "ok")


def test_a_call_in_doubt_is_taken_back_only_if_the_model_wavers_and_is_unsure(ask):
    sure = {DF: 30, "I cannot.": 29.6}
    unsure = {call("bash", '{"command": "ls"}'): 29.9}
    wavering = {"<tool_call>Sorry": 29}
    assert ask(sure | wavering | unsure) == ("I cannot.", [], "stop", "ok")
    assert ask(sure | wavering).calls == ask(sure | unsure).calls == [RAN_DF]


def test_silence_gets_a_second_try(ask):
    assert ask({"": 30, "Hello.": 20}) == ("Hello.", [], "stop", "ok")


def test_tool_choice_and_parallel_tool_calls_hold(ask):
    assert ask({"No.": 30, DF: 20}, tool_choice="required").calls == [RAN_DF]
    named = {"type": "function", "function": {"name": "read_file"}}
    assert ask({DF: 30, READ: 20}, tool_choice=named).calls == [RAN_READ]
    assert ask(DF, tool_choice="none").calls == []
    assert ask(f"{DF}\n{READ}", parallel_tool_calls=False).calls == [RAN_DF]


def test_a_request_without_tools_is_left_alone(ask):
    # mlx-lm's own parser delivers a call of a tool that was never offered.
    assert ask(DF, tools=openai.omit) == ("", [RAN_DF], "tool_calls", None)
    assert ask("One. Two.", tools=[], stop=" Two") == ("One.", [], "stop", None)


def test_a_call_is_greedy_at_any_temperature(completions):
    script = {REMOVE.replace("tmp", word): 29.9 for word in ("a", "b", "c", "d", "e", "f")} | {REMOVE: 30}
    for seed in range(3):
        answer = whole(completions, body_for(script, temperature=1, seed=seed))
        assert answer.calls == [("bash", {"command": "rm -rf build/tmp"})]


def test_requests_in_one_batch_keep_apart(completions):
    bodies = [body_for(call("bash", f'{{"command": "echo {"x " * n}"}}')) for n in range(4)]
    bodies.append(body_for("No tools here.", tools=[]))
    with ThreadPoolExecutor(len(bodies)) as pool:
        *answers, plain = pool.map(lambda body: streamed(completions, body), bodies)
    assert [each.calls for each in answers] == [[("bash", {"command": "echo " + "x " * n})] for n in range(4)]
    assert plain.content == "No tools here."


def test_usage_is_counted_and_the_prompt_cache_is_used(completions, tokenizer, scripted):
    body = body_for(DF)
    # Without granite's config.json, transformers splits a prompt in another way.
    prompt = AutoTokenizer.from_pretrained(scripted).apply_chat_template(
        body["messages"], tools=TOOLS, add_generation_prompt=True, return_dict=False
    )
    first = completions.create(**body).usage
    *_, last = completions.create(**body, stream=True, stream_options={"include_usage": True})
    for usage in (first, last.usage):
        assert (usage.prompt_tokens, usage.completion_tokens) == (len(prompt), len(tokenizer.encode(DF)) + 1)
    assert last.usage.prompt_tokens_details.cached_tokens == len(prompt) - 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"logprobs": True}, "logprobs"),
        ({"tool_choice": {"type": "function", "function": {"name": "edit"}}}, "not among the tools"),
        ({"tool_choice": "any"}, "tool_choice must be"),
        ({"tools": [{"type": "function", "function": {}}]}, "name"),
    ],
)
def test_what_cannot_be_steered_is_refused(completions, options, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        completions.create(**body_for(DF, **options))
    assert whole(completions, body_for(DF)).calls == [RAN_DF]


def test_a_draft_model_is_refused(completions, scripted, tmp_path):
    from mlx_lm.models import llama

    # The server loads a draft model without `trust_remote_code`, so this one is a tiny Llama.
    shutil.copytree(scripted, tmp_path, dirs_exist_ok=True)
    sizes = dict.fromkeys(["hidden_size", "intermediate_size", "vocab_size"], 2)
    config = {"model_type": "llama", "num_hidden_layers": 1, "num_attention_heads": 1, **sizes}
    config["rms_norm_eps"] = 1e-6
    (tmp_path / "config.json").write_text(json.dumps(config))
    llama.Model(llama.ModelArgs.from_dict(config)).save_weights(str(tmp_path / "model.safetensors"))
    with pytest.raises(openai.BadRequestError, match="draft model"):
        completions.create(**body_for(DF), extra_body={"draft_model": str(tmp_path)})
