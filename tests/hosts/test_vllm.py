"""The corpus through vLLM's own chat serving class, with set outputs in place of an engine's."""

import asyncio
import inspect
import json
import logging
from types import SimpleNamespace

import pytest
from helpers import CASES, TOOLS, calls, join_deltas, render
from toolrescue import parse
from vllm.entrypoints.generate.base.protocol import RequestResponseMetadata
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.entrypoints.openai.chat_completion.serving import OpenAIServingChat
from vllm.outputs import CompletionOutput, RequestOutput
from vllm.plugins import load_general_plugins
from vllm.v1.engine.detokenizer import IncrementalDetokenizer
from vllm.v1.structured_output.backend_xgrammar import validate_xgrammar_grammar

load_general_plugins()
SERVED = [
    case for case in CASES if case["dialect"] != "harmony" and case["tools"] and case["finish"] != "cancel"
]
LS = ("bash", {"command": "ls"})


def serving(tokenizer, tool_parser, reasoning_parser):
    config = SimpleNamespace(
        model="m",
        hf_config=SimpleNamespace(model_type="granite"),
        hf_text_config=SimpleNamespace(model_type="granite"),
        hf_overrides={},
        generation_config="vllm",
        get_diff_sampling_param=dict,
    )
    engine = SimpleNamespace(
        model_config=config,
        renderer=SimpleNamespace(tokenizer=tokenizer, resolve_chat_params=lambda params: params),
        input_processor=None,
        vllm_config=None,
    )
    # Up to 0.35 it needs these.
    template = {"chat_template": None, "chat_template_content_format": "auto"}
    return OpenAIServingChat(
        engine,
        None,
        "assistant",
        online_renderer=None,
        request_logger=None,
        enable_auto_tools=True,
        tool_parser=tool_parser,
        reasoning_parser=reasoning_parser,
        **(template if "chat_template" in inspect.signature(OpenAIServingChat).parameters else {}),
    )


def adjusted(server, tokenizer, **fields):
    request = ChatCompletionRequest(messages=[{"role": "user", "content": "Hi"}], model="m", **fields)
    return server._make_parser(request, tokenizer, {}).adjust_request(request)


async def outputs(tokenizer, request, prompt_ids, ids, reason):
    """Yield what vLLM's engine would, with text from its own detokenizer."""
    params = request.to_sampling_params(len(ids), {})
    detokenizer = IncrementalDetokenizer.from_new_request(
        tokenizer,
        SimpleNamespace(
            sampling_params=params, prompt_token_ids=prompt_ids, prompt_embeds=None, request_id="r"
        ),
    )
    steps = [[token] for token in ids] if request.stream else [ids]
    for number, step in enumerate(steps, 1):
        is_last = number == len(steps)
        detokenizer.update(step, is_last and reason == "stop")
        text = detokenizer.get_next_output_text(is_last, delta=request.stream)
        finish = ("length" if reason == "length" else "stop") if is_last else None
        yield RequestOutput(
            "r",
            None,
            prompt_ids,
            None,
            [CompletionOutput(0, text, step, None, None, finish_reason=finish)],
            is_last,
        )


async def answer(*arguments, **options):
    """Return the reasoning, the content and the calls."""
    return join_deltas(await messages(*arguments, **options), "reasoning")


async def messages(server, tokenizer, output, *, tools=TOOLS, prompt="", reason="stop", stream, **fields):
    """Return the message, or a stream's deltas."""
    ids = tokenizer.encode(output) + [tokenizer.eos_token_id] * (reason == "stop")
    request = adjusted(
        server, tokenizer, tools=tools, stream=stream, max_tokens=len(ids) + (reason != "length"), **fields
    )
    results = outputs(tokenizer, request, tokenizer.encode(prompt or "\n"), ids, reason)
    arguments = (request, results, "r", "m", [], tokenizer, RequestResponseMetadata(request_id="r"))
    if stream:
        events = [
            json.loads(event[6:])
            async for event in server.chat_completion_stream_generator(*arguments)
            if "{" in event
        ]
        parts = [event["choices"][0]["delta"] for event in events]
    else:
        response = await server.chat_completion_full_generator(
            *arguments, server._make_parser(request, tokenizer, {})
        )
        parts = [response.choices[0].message.model_dump()]
    return parts


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("case", SERVED, ids=lambda case: case["id"])
def test_the_corpus_gives_the_same_as_parse(tokenizer, case, stream):
    name = f"toolrescue_{case['dialect']}"
    options = {"tools": case["tools"], "prompt": case["prompt"], "reason": case["finish"], "stream": stream}
    reasoning, content, made = asyncio.run(
        answer(serving(tokenizer, name, name), tokenizer, case["output"], **options)
    )
    # Nothing shows that a whole output was cut by its limit.
    reason = "unknown" if case["finish"] == "length" and not stream else case["finish"]
    turn = parse(case["output"], case["dialect"], case["tools"], prompt=case["prompt"], reason=reason)
    assert (reasoning, made) == (turn.reasoning, calls(turn))
    assert content == turn.content or content.startswith(f"{turn.content}The model attempted")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("tool_parser", "reasoning_parser", "reasoning", "content"),
    [
        ("toolrescue", "toolrescue", "Hm.", "Looking."),
        ("toolrescue", "", "", "<think>Hm.</think>Looking."),
        ("toolrescue", "qwen3", "Hm.", "Looking."),
        ("hermes", "toolrescue", "Hm.", "Looking."),
    ],
)
def test_each_parser_also_works_beside_one_of_the_hosts(
    tokenizer, tool_parser, reasoning_parser, reasoning, content, stream
):
    server = serving(tokenizer, tool_parser, reasoning_parser)
    got = asyncio.run(
        answer(server, tokenizer, "<think>Hm.</think>Looking.\n" + render("hermes", *LS), stream=stream)
    )
    assert (got[0], got[1].strip(), got[2]) == (reasoning, content, [LS])


@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "bash"}}])
def test_our_grammar_goes_through_the_hosts_hook(tokenizer, choice):
    request = adjusted(
        serving(tokenizer, "toolrescue_qwen3_coder", ""), tokenizer, tools=TOOLS, tool_choice=choice
    )
    assert "<function=" in request.structured_outputs.structural_tag
    assert ("list_jobs" in request.structured_outputs.structural_tag) == (choice == "required")
    validate_xgrammar_grammar(request.to_sampling_params(10, {}))


@pytest.mark.parametrize(
    ("prompt", "switches", "has_ended"),
    [
        ("[THINK]\n", {}, False),
        ("[THINK]\n\n[/THINK]\n\n", {}, True),
        ("[/THINK]Hi</s>[INST]Hm?[/INST]", {}, False),
        ("[INST]Hm?[/INST]", {"enable_thinking": False}, True),
    ],
)
def test_the_prompt_shows_whether_reasoning_is_over(reasoning_tokenizer, prompt, switches, has_ended):
    kind = serving(reasoning_tokenizer, None, "toolrescue_mistral").parser_cls
    parser = kind(reasoning_tokenizer, chat_template_kwargs=switches)
    assert parser.is_reasoning_end(reasoning_tokenizer.encode(prompt)) == has_ended


@pytest.mark.parametrize("tool_parser", ["toolrescue", "hermes", None])
@pytest.mark.parametrize(("prompt", "has_ended"), [("assistant\n", True), ("assistant\n<think>\n", False)])
def test_a_template_without_reasoning_has_none_to_wait_for(tokenizer, tool_parser, prompt, has_ended):
    parser = serving(tokenizer, tool_parser, "toolrescue").parser_cls(tokenizer)
    assert parser.is_reasoning_end(tokenizer.encode(prompt)) == has_ended


@pytest.mark.parametrize(("prompt", "binds_at_once"), [("[/INST]", True), ("[/INST][THINK]", False)])
def test_our_grammar_does_not_wait_for_optional_reasoning(reasoning_tokenizer, prompt, binds_at_once):
    request = ChatCompletionRequest(messages=[], model="m", tools=TOOLS, tool_choice="required")
    server = serving(reasoning_tokenizer, "toolrescue_mistral", "toolrescue_mistral")
    parser, ids = server._make_parser(request, reasoning_tokenizer, {}), reasoning_tokenizer.encode(prompt)
    parser.set_prompt_token_ids(ids)
    assert parser.adjust_request(request).resolve_reasoning_ended(parser, ids) == binds_at_once


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("tool_parser", "reasoning_parser"),
    [("toolrescue", "toolrescue"), ("toolrescue", ""), (None, "toolrescue")],
)
def test_an_answer_without_tools_is_left_alone(tokenizer, tool_parser, reasoning_parser, stream):
    server, text = serving(tokenizer, tool_parser, reasoning_parser), '{"a": "<tool_call>"} <'
    got = asyncio.run(answer(server, tokenizer, f"<|start_of_role|>{text}", tools=None, stream=stream))
    assert got == ("", text, [])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("skip", "content"), [(None, "Hi."), (True, "Hi."), (False, "Hi<|pad|>.")])
def test_special_markers_of_reasoning_bring_no_other_special_token(
    reasoning_tokenizer, skip, content, stream
):
    server = serving(reasoning_tokenizer, "toolrescue_mistral", "toolrescue_mistral")
    options = {"tools": None, "stream": stream} | ({} if skip is None else {"skip_special_tokens": skip})
    got = asyncio.run(answer(server, reasoning_tokenizer, "[THINK]Hm.[/THINK]Hi<|pad|>.", **options))
    assert got == ("Hm.", content, [])


@pytest.mark.parametrize("stream", [False, True])
def test_an_id_that_kimi_writes_twice_is_not_repeated(tokenizer, stream):
    output = render("kimi_k2", *LS) + render("kimi_k2", "bash", {"command": "pwd"})
    server = serving(tokenizer, "toolrescue_kimi_k2", "toolrescue_kimi_k2")
    parts = asyncio.run(messages(server, tokenizer, output, stream=stream))
    ids = [call["id"] for part in parts for call in part.get("tool_calls") or ()]
    assert ids == ["functions.bash:0", "functions.bash:1"]


def test_repairs_and_rejections_are_logged(tokenizer, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("vllm"), "propagate", True)
    caplog.set_level(logging.INFO, "vllm")
    output = render("hermes", "nope", {}) + render("hermes", *LS).replace('"', "'")
    asyncio.run(answer(serving(tokenizer, "toolrescue", "toolrescue"), tokenizer, output, stream=True))
    assert "rescued a call of 'bash': wrong_quotes" in caplog.messages
    assert "rejected a call of 'nope': unknown_tool" in caplog.messages
