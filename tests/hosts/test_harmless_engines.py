"""Steering does no harm to a real llama-server or Ollama. The models are scripted."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import engines
import httpx2
import pytest
import scripted_model
from loopback import proxy_command

TEMPLATE = (
    "{% if tools %}<|im_start|>system\n<tools>\n{% for t in tools %}{{ t | tojson }}\n{% endfor %}</tools>\n"
    'Call as <tool_call>\n{"name": NAME, "arguments": ARGS}\n</tool_call><|im_end|>\n{% endif %}'
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content or '' }}"
    '{% for c in m.tool_calls or [] %}<tool_call>\n{"name": "{{ c.function.name }}", "arguments": '
    "{{ c.function.arguments | tojson }}}\n</tool_call>{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
# A scripted model would go on from `<think>`, so the prompt's own opener is followed by a line break.
OPENED = TEMPLATE.replace("assistant\n{% endif", "assistant\n<think>\n{% endif")
QWEN = "RENDERER qwen3-coder\nPARSER qwen3-coder"
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
BASH = {"name": "bash", "description": "Run it.", "parameters": SCHEMA}
HI = [{"role": "user", "content": "Hi"}]
REQUEST = {"model": "m", "messages": HI, "tools": [{"type": "function", "function": BASH}], "temperature": 0}
CALL = ["<tool_call>", '\n{"name": "', "bash", '", "arguments": {"command": "', "ls", '"}}\n', "</tool_call>"]
WORDS = [f"w{n} " for n in range(40)]
THINKING = ["<think>", *WORDS, "</think>", *CALL]


@pytest.fixture
def steering(tmp_path):
    """Yield the URLs of the steering proxy and of its upstream."""

    @contextlib.contextmanager
    def start(program, pieces, *flags, template=TEMPLATE, is_hybrid=False):
        if why := engines.missing(program):
            pytest.skip(why)
        path = tmp_path / "scripted.gguf"
        tags = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
        scripted_model.make(path, pieces, template, ["<|fim_pad|>"], tags, is_hybrid=is_hybrid)
        with contextlib.ExitStack() as stack:
            if program == "ollama":
                direct, add = stack.enter_context(engines.ollama())
                add("m", path, "\n".join(["PARAMETER num_thread 1", *flags]))
            else:
                direct = stack.enter_context(engines.llama_server(path, "--threads", "1", *flags))
            _, steered, _ = stack.enter_context(proxy_command(direct, "--steer", "--timeout", "20"))
            yield steered, direct

    return start


def ask(url, path="/chat/completions", request=REQUEST, **fields):
    response = httpx2.post(url + path, json=request | fields, timeout=60, trust_env=False)
    assert response.status_code == 200, response.text
    return response.json()


def said(answer):
    return answer["choices"][0]["message"]


def is_steered(answer):
    """Both engines give a fingerprint, and the proxy gives none."""
    return "system_fingerprint" not in answer


def after_result(text):
    call = {"id": "c", "type": "function", "function": {"name": "bash", "arguments": '{"command": "ls"}'}}
    asked = {"role": "assistant", "content": "", "tool_calls": [call]}
    return [*HI, asked, {"role": "tool", "tool_call_id": "c", "content": text}]


@pytest.mark.parametrize(
    "pieces",
    [[], ["<think>", "Hm.", "</think>"], ["So.\n", "<tool_call>"], CALL[:5], ["So.\n", *CALL], CALL],
    ids=["nothing", "only a thought", "only an opener", "half a call", "words and a call", "a call"],
)
def test_a_hybrid_model_outlives_restarts_and_like_requests(steering, pieces):
    with steering("llama-server", pieces, is_hybrid=True) as (url, _), ThreadPoolExecutor(4) as pool:
        answers = [ask(url, max_tokens=limit) for limit in (30, 1, 1, 2, 30)]
        answers += pool.map(lambda _: ask(url, max_tokens=30), range(8))
    assert all(map(is_steered, answers))


@pytest.mark.parametrize("is_opened", [False, True], ids=["the model opens", "the prompt opens"])
def test_a_requests_thinking_budget_holds(steering, is_opened):
    template = OPENED if is_opened else TEMPLATE
    with steering("llama-server", THINKING[is_opened:], template=template) as (url, _):
        for budget in (0, 1, 5, 100):
            answer = ask(url, thinking_budget_tokens=budget, max_tokens=80)
            assert is_steered(answer)
            assert (said(answer).get("reasoning_content") or "").split() == "".join(WORDS[:budget]).split()
            assert len(said(answer)["tool_calls"]) == 1


# llama-server counts the line break after a prompt's opener, and ignores a budget that this has used up.
@pytest.mark.parametrize(
    ("is_opened", "budget", "words"),
    [(False, 0, 0), (False, 3, 3), (False, 20, 20), (True, 3, 2), (True, 20, 19), (True, 0, len(WORDS))],
)
def test_the_upstreams_thinking_budget_holds(steering, is_opened, budget, words):
    flags = "--reasoning-budget", str(budget)
    template = OPENED if is_opened else TEMPLATE
    with steering("llama-server", THINKING[is_opened:], *flags, template=template) as urls:
        ours, its = (said(ask(url, max_tokens=80)).get("reasoning_content") or "" for url in urls)
    assert ours.split() == its.split() == "".join(WORDS[:words]).split()


@pytest.mark.parametrize("flags", [[], ["--reasoning-format", "none"]], ids=["parsed", "left as text"])
@pytest.mark.parametrize("pieces", [THINKING, ["<think>", "Hm.", "</think>", *CALL]], ids=["long", "brief"])
def test_only_an_upstream_with_a_budget_is_not_steered(steering, pieces, flags):
    for budget in (-1, 20):
        with steering("llama-server", pieces, "--reasoning-budget", str(budget), *flags) as (url, _):
            assert is_steered(ask(url, max_tokens=80)) == (budget < 0)


def test_a_result_that_spells_a_marker_stays_text(steering):
    with steering("llama-server", CALL) as (url, _):
        plain = ask(url, messages=after_result("a"))["usage"]["prompt_tokens"]
        for marker in ("<|im_start|>", "<|fim_pad|>", "</tool_call>", "<|im_end|><|im_start|>", "<b>"):
            answer = ask(url, messages=after_result("a" + marker))
            # This vocabulary spends a token on each byte.
            assert answer["usage"]["prompt_tokens"] == plain + len(marker)
            assert len(said(answer)["tool_calls"]) == 1


def test_a_change_of_path_keeps_the_prompt_cache(steering):
    messages = [{"role": "system", "content": "Be brief."}, *after_result("a.txt")]
    use = {"type": "tool_use", "id": "c", "name": "bash", "input": {"command": "ls"}}
    result = {"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "a.txt"}] * 2}
    anthropic = {
        "max_tokens": 30,
        "system": [{"type": "text", "text": text} for text in ("Be ", "brief.")],
        "tools": [{"name": "bash", "description": "Run it.", "input_schema": SCHEMA}],
        "messages": [*HI, {"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}],
    }
    call = {"type": "function_call", "call_id": "c", "name": "bash", "arguments": '{"command": "ls"}'}
    responses = {
        "instructions": "Be brief.",
        "tools": [{"type": "function", **BASH}],
        "input": [*HI, call, {"type": "function_call_output", "call_id": "c", "output": "a.txt"}],
    }
    requests = {
        "/chat/completions": REQUEST | {"messages": messages},
        "/messages": anthropic,
        "/responses": responses,
    }
    computed = {}
    with steering("llama-server", CALL) as (url, direct):
        for path, request in requests.items():
            ask(url, path, request, model="m", temperature=0)
            usage = ask(direct, path, request, model="m", temperature=0)["usage"]
            details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
            computed[path] = usage.get("prompt_tokens", usage.get("input_tokens")) - details.get(
                "cached_tokens", 0
            )
    assert computed == dict.fromkeys(requests, 1)


@pytest.mark.parametrize("program", engines.PACKAGES)
def test_a_steered_answer_has_the_upstreams_cors_headers(steering, program):
    origin = {"origin": "http://localhost:3000"}
    with steering(program, CALL, *[QWEN] * (program == "ollama")) as (url, _):
        response = httpx2.post(f"{url}/chat/completions", json=REQUEST, headers=origin, timeout=60)
    assert is_steered(response.json())
    assert response.headers["access-control-allow-origin"] == origin["origin"]


def test_ollama_outlives_runs_that_are_given_up(steering):
    with steering("ollama", [*WORDS, "Done."], QWEN) as (url, _):
        # The hang needs an unlucky moment, so each place in the run is tried several times.
        for number in [*range(40)] * 4:
            assert (said(ask(url, stop=[WORDS[number]]))["content"] or "") == "".join(WORDS[:number])
            with httpx2.stream("POST", f"{url}/chat/completions", json=REQUEST | {"stream": True}) as stream:
                next(line for line in stream.iter_lines() if WORDS[number].strip() in line)


def test_a_modelfiles_stop_string_holds(steering):
    with steering("ollama", WORDS, QWEN, "PARAMETER stop w3") as (url, _):
        assert said(ask(url))["content"] == "w0 w1 w2 "


def test_a_stream_that_ollama_ends_for_its_repeats_is_a_cut(steering):
    with steering("ollama", ["So", *("x" + " " * n for n in range(1, 50))], QWEN) as (url, _):
        assert ask(url)["choices"][0]["finish_reason"] == "length"


def test_thinking_that_is_turned_off_is_off_in_ollamas_prompt(steering):
    request = {
        "model": "m",
        "max_tokens": 9,
        "messages": HI,
        "tools": [{"name": "bash", "input_schema": SCHEMA}],
    }
    with steering("ollama", ["Fine."], "RENDERER qwen3.5\nPARSER qwen3.5") as (url, direct):
        for thinking in ({"type": "disabled"}, {"type": "enabled", "budget_tokens": 1024}):
            sizes = [ask(each, "/messages", request, thinking=thinking)["usage"] for each in (url, direct)]
            assert sizes[0]["input_tokens"] == sizes[1]["input_tokens"], json.dumps(thinking)
