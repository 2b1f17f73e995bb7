"""Agents' requests and full contexts, before a real llama-server and a real Ollama."""

import re

import engines
import httpx2
import pytest
import scripted_model
from agent_requests import AGENTS
from loopback import proxy_command
from toolrescue._wire import FORMATS, OLLAMA

GO_TEMPLATE = (
    "{{ if .Tools }}{{ end }}{{ range .Messages }}{{ .Content }}{{ range .ToolCalls }}<tool_call>"
    '{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}</tool_call>{{ end }}{{ end }}'
)
TOOL = {"name": "bash", "description": "Run it.", "parameters": {"type": "object", "properties": {}}}
CONTEXT = 256


@pytest.fixture
def model(tmp_path):
    scripted_model.make(path := tmp_path / "model.gguf", ["Fine", "."], "{{ messages }}")
    return path


def post(url, format, request):
    return httpx2.post(url.removesuffix("/v1") + format.paths[0], json=request, timeout=60)


@pytest.mark.parametrize(
    "name", ["Qwen3.5-4B", "openai-gpt-oss-120b", "mistralai-Mistral-Nemo-Instruct-2407"]
)
def test_llama_server_shows_the_model_each_message(tmp_path, templates, name, monkeypatch):
    if why := engines.missing("llama-server"):
        pytest.skip(why)
    monkeypatch.setenv("LLAMA_SERVER_SLOTS_DEBUG", "1")
    answer = ["<|channel|>final<|message|>Fine" if "gpt-oss" in name else "Fine", "."]
    scripted_model.make(model := tmp_path / "model.gguf", answer, "{{ messages }}")
    template = templates / f"{name}.jinja"
    with (
        engines.llama_server(model, "--chat-template-file", str(template), "--threads", "1") as direct,
        proxy_command(direct, "--no-retry") as (_, url, _),
    ):
        for format, requests in AGENTS.values():
            for request in requests():
                assert post(url, format, request).status_code == 200
                prompt = httpx2.get(direct.removesuffix("v1") + "slots").json()[0]["prompt"]
                assert all(mark in prompt for mark in re.findall(r"(?:Qz|Call)\d+\.", str(request)))
                assert "'type': 'text'" not in prompt


@pytest.mark.parametrize("flags", [[], ["--steer"]], ids=["ordinary", "steered"])
def test_ollama_gets_each_prompt_that_fits_and_cuts_none(model, flags):
    if why := engines.missing("ollama"):
        pytest.skip(why)

    def request(format, size):
        """A letter is a token."""
        texts = {"user": "a" * 100, "assistant": "b" * (size - 100)}
        messages = [{"role": role, "content": text} for role, text in texts.items()]
        messages.append({"role": "user", "content": "c"})
        tool = {"type": "function", "function": TOOL} if format.name in ("chat", "ollama") else TOOL
        tools = [{"type": "function", **tool}]
        return {"model": "m", format.history: messages, "tools": tools, "max_tokens": 5, "stream": False}

    with engines.ollama() as (direct, add):
        add("m", model, f'TEMPLATE """{GO_TEMPLATE}"""\nPARAMETER num_ctx {CONTEXT}\nPARAMETER num_thread 1')
        with proxy_command(direct, "--no-retry", *flags) as (_, url, _):
            for format in FORMATS:
                assert post(url, format, request(format, CONTEXT - 2)).status_code == 200
                refusal = post(url, format, request(format, CONTEXT))
                assert refusal.status_code == 400
                assert "OLLAMA_CONTEXT_LENGTH" in refusal.text
            assert post(url, OLLAMA, request(OLLAMA, CONTEXT) | {"truncate": True}).status_code == 200
