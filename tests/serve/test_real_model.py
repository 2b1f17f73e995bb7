"""End to end, with granite-4.0-350m at 4 and 8 bits."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import granite
import llama_cpp
import pytest
from clients import CLIENTS
from loopback import serve_command, serving
from toolrescue._cli import main
from toolrescue._eval import suite
from toolrescue.serve import Generator, Settings, _app

SUITE = suite.read("calls").with_tools(3)
TOOLS = [{"type": "function", "function": each} for each in SUITE.tools]
HAS_GPU = llama_cpp.llama_supports_gpu_offload()


@pytest.fixture(scope="module")
def url():
    model = granite.quantized("Q4_K_M")
    command = [*serve_command(model, 0), "--context", "2048"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            line = server.stderr.readline()
            assert "dialect hermes, 4 slots of 2048 tokens" in line
            yield line.partition(" at ")[2].partition(": ")[0]
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def eight_bits():
    with Generator(granite.quantized("Q8_0"), Settings(context=1024, device="cpu")) as generator:
        yield generator


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("client", CLIENTS.values(), ids=CLIENTS)
def test_each_official_client_completes_a_tool_loop(url, client, stream):
    agent = client(url, SUITE.tools, "Read the file notes.txt, and tell me what it says.")
    options = {"temperature": 0, "max_tokens": 60}
    assert agent.ask(stream, temperature=0, max_tokens=14).calls == ()
    agent.history = agent.history[:1]
    assert agent.ask(stream, **options).calls == (("read_file", {"path": "notes.txt"}),)
    # The model is so small that it often overlooks a result that is not JSON.
    agent.give('{"content": "The door code is 4711."}')
    assert "4711" in agent.ask(stream, **options).content


@pytest.mark.slow
def test_four_concurrent_clients_get_valid_calls_and_no_markup(url, capsys):
    assert (
        main(["eval", "--base-url", url, "--tools", "3", "--turns", "16", "--concurrency", "4", "--json"])
        == 0
    )
    figures = json.loads(capsys.readouterr().out)
    assert [figures[mark]["count"] for mark in ("leaked", "invalid", "failed")] == [0, 0, 0]
    assert figures["right"]["share"] >= 0.5


@pytest.mark.slow
def test_the_protocol_probe_finds_only_the_models_own_faults(eight_bits):
    # At 4 bits the logits depend on the batch, so two runs of one request may differ.
    with serving(_app.create(eight_bits)) as url:
        command = [
            sys.executable,
            "-m",
            "canitoolcall",
            "probe",
            "--base-url",
            url,
            "--model",
            "m",
            "--json",
            "-",
        ]
        outcomes = json.loads(subprocess.run([*command, "--timeout", "600"], capture_output=True).stdout)[
            "outcomes"
        ]
    faults = [outcome["detail"] for outcome in outcomes if outcome["status"] != "pass" or outcome["warnings"]]
    assert len(outcomes) > 20
    assert [
        fault for fault in faults if not fault.startswith(("expected at least", "argument values lost"))
    ] == []


def converse(generator, case):
    """Return the turns of a conversation with one tool result."""
    messages, turns = list(case.messages), []
    for _ in range(2):
        request = {"messages": messages, "tools": TOOLS, "temperature": 0, "max_tokens": 40}
        turns.append(turn := generator.submit(request).result().turn)
        called = [
            {"function": {"name": call.name, "arguments": call.arguments_json}} for call in turn.tool_calls
        ]
        messages += [
            {"role": "assistant", "content": turn.content, "tool_calls": called},
            {"role": "tool", "content": "ok"},
        ]
    return turns


@pytest.mark.slow
def test_at_8_bits_concurrent_conversations_equal_sequential_ones(eight_bits):
    cases = SUITE.cases[:10]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda case: converse(eight_bits, case), cases))
    assert together == [converse(eight_bits, case) for case in cases]
    assert not any("tool_call" in turn.content for turns in together for turn in turns)


@pytest.mark.skipif(not HAS_GPU, reason="needs a CUDA build of llama-cpp-python and a GPU")
def test_the_loop_runs_on_cuda():
    with Generator(granite.quantized("Q8_0"), Settings(context=1024, device="cuda")) as generator:
        assert generator.device == "CUDA"
        assert (
            converse(generator, SUITE.cases[0])[0].tool_calls[0].arguments == SUITE.cases[0].want["arguments"]
        )


@pytest.mark.skipif(HAS_GPU, reason="needs a build without a GPU")
def test_cuda_without_a_cuda_build_says_how_to_install_one(capsys):
    assert (
        main(["serve", "--model", str(granite.quantized("Q4_K_M")), "--port", "0", "--device", "cuda"]) == 2
    )
    assert "-DGGML_CUDA=on" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("model", "message"), [("missing.gguf", "is no file"), (__file__, "as a GGUF model")]
)
def test_a_model_that_cannot_be_loaded_is_explained(capsys, model, message):
    assert main(["serve", "--model", model, "--port", "0"]) == 2
    assert message in capsys.readouterr().err


def test_a_second_turn_finds_the_first_in_the_cache(url):
    agent = CLIENTS["chat"](url, SUITE.tools, "Read the file notes.txt.")
    agent.ask(False, temperature=0)
    agent.give("Nothing.")
    agent.ask(True, max_tokens=1, stream_options={"include_usage": True})
    assert agent.answer.usage.prompt_tokens_details.cached_tokens > 250
