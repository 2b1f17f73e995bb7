"""What the tests share: the corpus, a few tools, and calls written in every dialect."""

import json
from pathlib import Path

import toolrescue

ROOT = Path(__file__).parents[2]
PYTHON = ROOT / ".venv/bin/python"
"""For the hosts' tests, whose own environment lacks llama-cpp-python."""
CASES = [
    json.loads(line)
    for path in sorted((ROOT / "corpus").glob("*.jsonl"))
    for line in path.read_text(encoding="utf-8").split("\n")
    if line
]
DIALECTS = [name for name in toolrescue.Dialect.names() if name != "auto"]
# For slow tests. These differ from some other dialect in little more than their markers.
RESPELT = [
    "phi4_mini",
    "granite3",
    "nemotron",
    "command_a",
    "command_r",
    "functiongemma",
    "hunyuan_a13b",
    "minimax_m1",
    "hy3",
    "muse",
    "step3",
    "olmo3",
    "internlm",
    "xlam",
    "functionary_v31",
    "lm_studio",
    "solar_open",
]


def tool(name, /, required=(), **properties):
    schemas = {key: {"type": kind} if isinstance(kind, str) else kind for key, kind in properties.items()}
    parameters = {"type": "object", "properties": schemas, "required": list(required)}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


TOOLS = [
    tool("bash", ["command"], command="string", timeout="integer"),
    tool("write_file", ["path", "content"], path="string", content="string"),
    tool("list_jobs"),
]


def calls(turn):
    return [(call.name, call.arguments) for call in turn.tool_calls]


def codes(issues):
    return [issue.code for issue in issues]


def stream(chunks, dialect, tools=TOOLS, *, reason="stop", **options):
    """Return the events before finish(), the events of finish(), and the turn."""
    parser = toolrescue.Parser(dialect, tools, **options)
    early = [event for chunk in chunks for event in parser.feed(chunk)]
    return early, list(parser.finish(reason)), parser.turn


def of_kind(kind, events):
    return [event for event in events if isinstance(event, kind)]


def _json(value):
    return json.dumps(value, ensure_ascii=False)


def _raw(value):
    return value if isinstance(value, str) else _json(value)


def _gemma(value, quote='<|"|>'):
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_gemma(item, quote)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(_gemma(item, quote) for item in value) + "]"
    return quote + value + quote if isinstance(value, str) else _json(value)


def _cdata(value):
    return f"<![CDATA[{value}]]>" if isinstance(value, str) and set(value) & set("<&\n") else str(value)


def _unescaped(value):
    if isinstance(value, str):
        return f"'{value}'"
    return _json(value) if isinstance(value, dict) else str(value)


_M3 = "]<]minimax[>["


def _elements(value):
    if not isinstance(value, dict | list):
        return _raw(value)
    members = value.items() if isinstance(value, dict) else (("item", item) for item in value)
    return "".join(f"{_M3}<{key}>{_elements(item)}{_M3}</{key}>" for key, item in members)


_K3_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


def render(dialect, name, arguments):
    """Write one call as the dialect's chat template does. This shares nothing with the parser's tables."""

    def tags(pattern, write=_raw):
        return "".join(
            pattern.format(
                key=key,
                value=write(value),
                is_string=_json(isinstance(value, str)),
                type=_K3_TYPES.get(type(value), "null"),
            )
            for key, value in arguments.items()
        )

    body = _json(arguments)
    keywords = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
    envelope = _json({"name": name, "arguments": arguments})
    return {
        "hermes": f"<tool_call>\n{envelope}\n</tool_call>",
        "qwen3_xml": f"<tool_call>\n<function={name}>\n"
        + tags("<parameter={key}>\n{value}\n</parameter>\n")
        + "</function>\n</tool_call>",
        "gemma4": f"<|tool_call>call:{name}{_gemma(arguments)}<tool_call|>",
        "deepseek_dsml": f'<｜DSML｜tool_calls>\n<｜DSML｜invoke name="{name}">\n'
        + tags('<｜DSML｜parameter name="{key}" string="{is_string}">{value}</｜DSML｜parameter>\n')
        + "</｜DSML｜invoke>\n</｜DSML｜tool_calls>",
        "json_array": _json([{"tool": name, "args": arguments}]),
        "deepseek_v3": f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>{name}\n"
        f"```json\n{body}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
        "glm": f"<tool_call>{name}"
        + tags("<arg_key>{key}</arg_key><arg_value>{value}</arg_value>")
        + "</tool_call>",
        "minimax": f'<minimax:tool_call>\n<invoke name="{name}">\n'
        + tags('<parameter name="{key}">{value}</parameter>\n')
        + "</invoke>\n</minimax:tool_call>",
        "kimi_k2": f"<|tool_calls_section_begin|><|tool_call_begin|>functions.{name}:0"
        f"<|tool_call_argument_begin|>{body}<|tool_call_end|><|tool_calls_section_end|>",
        "kimi_k3": f'<|open|>tools<|sep|><|open|>call tool="{name}" index="1"<|sep|>'
        + tags('<|open|>argument key="{key}" type="{type}"<|sep|>{value}<|close|>argument<|sep|>')
        + "<|close|>call<|sep|><|close|>tools<|sep|>",
        "mistral": f"[TOOL_CALLS]{name}[ARGS]{body}",
        "llama3_json": _json({"name": name, "parameters": arguments}),
        "pythonic": f"[{name}({keywords})]",
        "harmony": f"<|channel|>commentary to=functions.{name} <|constrain|>json<|message|>{body}",
        "seed_oss": f"<seed:tool_call>\n<function={name}>\n"
        + tags("<parameter={key}>{value}</parameter>\n", str)
        + "</function>\n</seed:tool_call>",
        "phi4_mini": f"<|tool_call|>[{envelope}]<|/tool_call|>",
        "granite3": f"<|tool_call|>[{envelope}]",
        "nemotron": f"<TOOLCALL>[{envelope}]</TOOLCALL>",
        "command_a": "<|START_ACTION|>[\n    "
        + _json({"tool_call_id": "0", "tool_name": name, "parameters": arguments})
        + "\n]<|END_ACTION|>",
        "command_r": "Action:\n```json\n[\n    "
        + _json({"tool_name": name, "parameters": arguments})
        + "\n]\n```",
        "functiongemma": f"<start_function_call>call:{name}"
        + _gemma(arguments, "<escape>")
        + "<end_function_call>",
        "gemma3": f"```tool_code\n{name}({keywords})\n```",
        "hunyuan_a13b": f"<tool_calls>[{envelope}]</tool_calls>",
        "minimax_m1": f"<tool_calls>\n{envelope}\n</tool_calls>",
        "minimax_m3": f'{_M3}<tool_call>\n{_M3}<invoke name="{name}">'
        f"{_elements(arguments)}{_M3}</invoke>\n{_M3}</tool_call>",
        "hy3": f"<tool_calls:opensource>\n<tool_call:opensource>{name}<tool_sep:opensource>\n"
        + tags(
            "<arg_key:opensource>{key}</arg_key:opensource>\n"
            "<arg_value:opensource>{value}</arg_value:opensource>\n"
        )
        + "</tool_call:opensource>\n</tool_calls:opensource>",
        "muse": f'<atem:function_calls>\n<atem:invoke name="{name}">\n'
        + tags('<atem:parameter name="{key}">{value}</atem:parameter>\n')
        + "</atem:invoke>\n</atem:function_calls>",
        "minicpm5": f'<function name="{name}">'
        + tags('<param name="{key}">{value}</param>', _cdata)
        + "</function>",
        "step3": "<｜tool_calls_begin｜><｜tool_call_begin｜>function<｜tool_sep｜>"
        f'<steptml:invoke name="{name}">\n'
        + tags('<steptml:parameter name="{key}">{value}</steptml:parameter>\n')
        + "</steptml:invoke><｜tool_call_end｜><｜tool_calls_end｜>",
        "olmo3": f"<function_calls>{name}({keywords})</function_calls>",
        "internlm": "<|action_start|><|plugin|>\n"
        + _json({"name": name, "parameters": arguments})
        + "<|action_end|>",
        "xlam": f"[{envelope}]",
        "apertus": f"<|tools_prefix|>{_json([{name: arguments}])}<|tools_suffix|>",
        "functionary_v31": f"<function={name}>{body}</function>",
        "functionary_v32": f">>>{name}\n{body}",
        "lm_studio": f"[TOOL_REQUEST]{envelope}[END_TOOL_REQUEST]",
        "lfm25": f"<|tool_call_start|>[{name}("
        + tags(", {key}={value}", _unescaped)[2:]
        + ")]<|tool_call_end|>",
        "inkling": f"<|message_model|>{name}<|content_invoke_tool_json|>"
        + _json({"name": name, "args": arguments})
        + "<|end_message|>",
        "solar_open": f"<|tool_calls|><|tool_call:begin|>call0<|tool_call:name|>{name}"
        f"<|tool_call:args|>{body}<|tool_call:end|><|calls|>",
    }[dialect]


def join_deltas(parts, reasoning_field):
    """Return the reasoning, the content and the calls that a message, or a stream's deltas, add up to."""
    made = []
    for function in (call["function"] for part in parts for call in part.get("tool_calls") or ()):
        made += [[function["name"], ""]] if function.get("name") else []
        made[-1][1] += function.get("arguments") or ""
    texts = ("".join(part.get(field) or "" for part in parts) for field in (reasoning_field, "content"))
    return *texts, [(name, json.loads(arguments)) for name, arguments in made]
