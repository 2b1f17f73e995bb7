"""The steered loop of the examples and the launcher for llama-cpp-python's server, with the test model."""

import json
import subprocess
import sys

import engines
import granite
import httpx2
import openai
import pytest
import scripted_model
from helpers import ROOT
from toolrescue._eval import suite

TOOLS = [{"type": "function", "function": each} for each in suite.read("calls").with_tools(3).tools]
TEMPLATE = (
    '{{ tools }}<tool_call>\n{"name": "{{ name }}", "arguments": {{ arguments }}}\n</tool_call><|im_start|>'
)
READ = [{"role": "user", "content": "Read the file notes.txt, and tell me what it says."}]


@pytest.mark.parametrize(("value", "verdict"), [(["df -h"], "ok"), (["echo ", '"hi', '" > f'], "rescued")])
def test_the_example_of_a_steered_loop_masks_a_call_and_lets_go_of_a_string(tmp_path, value, verdict):
    path = ROOT / "examples" / "steered_loop.py"
    assert len(path.read_text().splitlines()) < 60
    pieces = ["<tool_call>", '{"name": "bash", "arguments": {"command": "', *value, '"}}', "</tool_call>"]
    scripted_model.make(tmp_path / "model.gguf", pieces, TEMPLATE)
    output = subprocess.check_output([sys.executable, path, tmp_path / "model.gguf", "Go"], text=True)
    call, end = output.splitlines()
    assert repr(json.dumps({"command": "".join(value)}, separators=(",", ":"))) in call
    assert end == f"{verdict} stop"


@pytest.fixture(scope="module")
def launched():
    port = engines.free_port()
    url = f"http://127.0.0.1:{port}/v1"
    command = [sys.executable, "-m", "toolrescue.integrations.llama_cpp_server", "--port", str(port)]
    command += ["--host", "127.0.0.1", "--model", str(granite.quantized("Q4_K_M")), "--n_ctx", "1024"]
    with (
        engines.running([*command, "--n_threads", "2"], f"{url}/models"),
        openai.OpenAI(base_url=url, api_key="none", http_client=httpx2.Client(trust_env=False)) as client,
    ):
        yield client.chat.completions


def test_the_launched_server_completes_a_tool_loop(launched):
    options = {"model": "m", "tools": TOOLS, "temperature": 0}
    (choice,) = launched.create(messages=READ, **options).choices
    (call,) = choice.message.tool_calls
    assert (json.loads(call.function.arguments), choice.finish_reason) == (
        {"path": "notes.txt"},
        "tool_calls",
    )
    past = {"role": "assistant", "content": None, "tool_calls": [call.model_dump()]}
    result = {"role": "tool", "tool_call_id": call.id, "content": "Buy milk."}
    chunks = list(launched.create(messages=[*READ, past, result], max_tokens=4, stream=True, **options))
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    assert chunks[-1].choices[0].finish_reason == "length"


def test_the_launched_server_knows_an_overflow(launched):
    with pytest.raises(openai.BadRequestError) as refusal:
        launched.create(model="m", messages=[{"role": "user", "content": "word " * 1200}])
    assert refusal.value.code == "context_length_exceeded"
