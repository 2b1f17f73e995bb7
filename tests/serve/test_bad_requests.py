"""A real server under a cap on memory, with a thousand bad requests among good ones."""

import contextlib
import http.client
import json
import os
import random
import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import bad_requests as bad
import engines
import pytest
import scripted_model
from bad_requests import HI, as_body
from loopback import serve_command, wait_until

CHAT, MESSAGES, RESPONSES = "/v1/chat/completions", "/v1/messages", "/v1/responses"
COUNT = MESSAGES + "/count_tokens"
ROUNDS, CLIENTS = 25, 3
MEMORY_CAP, MOST_GROWTH = 1 << 30, 16 << 20

PIECES = [
    "<tool_call>",
    '\n{"name": "',
    "bash",
    '", "arguments": {"command": "',
    "df -h",
    '"}}\n',
    "</tool_call>",
]
TEMPLATE = (
    "{% if loops %}" + bad.QUIET_LOOP + "{% endif %}"
    "{% if floods %}{% for a in range(99999) %}{{ 'a' * 9999 }}{% endfor %}{% endif %}"
    "{% for t in tools or [] %}{{ t.function.name }}{% endfor %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}"
    "<|im_start|>assistant\n"
)
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
BASH = {"type": "function", "function": {"name": "bash", "parameters": SCHEMA}}


def saying(text):
    return as_body({"messages": [{"role": "user", "content": text}]})


def with_tool(schema):
    other = {"type": "function", "function": {"name": "other", "parameters": schema}}
    return as_body({"tools": [BASH, other], "temperature": 0})


def refused():
    """Return the path and the body of each, with the status and some words of its error."""
    forms = [*bad.FORMS_BEYOND_A_LIMIT.values(), *bad.FORMS_THAT_FAIL_THEIR_TRIAL.values()]
    full = "context_length_exceeded"
    return [
        *((CHAT, as_body(form), 400, words) for form, words in forms),
        (CHAT, as_body({"json_schema": {"$ref": "#/nowhere"}}), 400, "cannot be enforced"),
        (CHAT, as_body({"grammar": 'root ::= "\ud83d'}), 400, "cannot be enforced"),
        (CHAT, saying("<" * 5_000_000), 400, full),
        (CHAT, saying("<" * 250_000), 400, full),
        (CHAT, saying("<|im_end|>" * 2000), 400, full),
        (CHAT, saying("Z" * 30_000), 400, full),
        (MESSAGES, saying("😀" * 300_000), 400, "prompt is too long"),
        (COUNT, saying("word " * 500_000), 400, "prompt is too long"),
        (MESSAGES, json.dumps(bad.references(1000, 500_000)).encode(), 400, "prompt is too long"),
        (RESPONSES, json.dumps({"input": "a" * 2_000_000}).encode(), 400, full),
        (CHAT, as_body({"tools": [{"name": "f", "description": "<" * 1_000_000}]}), 400, full),
        (CHAT, as_body({"chat_template_kwargs": {"floods": True}}), 400, full),
        (CHAT, b'{"messages": [' + b"[]," * 1_000_000 + b"[]]}", 413, "MOST_JSON_VALUES"),
        (CHAT, b"[" * 100_000, 400, "nested too deeply"),
        (CHAT, as_body({"tools": [{"name": "f", "parameters": bad.nested(600)}]}), 400, "nest"),
        (CHAT, as_body({"messages": [{**HI[0], "name": bad.nested(600)}]}), 400, "nested too deeply"),
        (CHAT, b"\xff\xfe{", 400, "not valid JSON"),
        (RESPONSES, b"[]", 400, "JSON object"),
        (CHAT, as_body({"messages": [{"role": "robot"}]}), 400, "role"),
        (CHAT, as_body({"temperature": float("nan")}), 400, "temperature"),
        (CHAT, as_body({"logit_bias": {str(10**30): 1}}), 400, "logit_bias"),
        (CHAT, as_body({"stop": ["a"] * 1000}), 400, "stop"),
        (MESSAGES, as_body({"tools": [{"input_schema": {}}]}), 400, "has no name"),
        (CHAT, as_body({"tools": [BASH], "tool_choice": "a" * 100_000}), 400, "tool_choice"),
    ]


class Server:
    def __init__(self, process, port):
        self.process = process
        self.port = port

    def connect(self):
        return contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=300))

    def ask(self, path, body=None):
        with self.connect() as connection:
            connection.request("GET" if body is None else "POST", path, body)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def is_up(self):
        assert self.process.poll() is None
        with contextlib.suppress(OSError):
            return self.ask("/health")[0] == 200
        return False

    def memory(self):
        return (
            int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[0]) << 10
        )

    def refuses(self, path, body, status, words):
        got, text = self.ask(path, body)
        assert (got, words in text) == (status, True), text[:300]

    def calls(self, body):
        (call,) = json.loads(self.ask(CHAT, body)[1])["choices"][0]["message"]["tool_calls"]
        assert call["function"] == {"name": "bash", "arguments": '{"command":"df -h"}'}

    def runs_to_its_limit(self, form):
        answer = json.loads(self.ask(CHAT, as_body({**form, "max_tokens": 8, "temperature": 0}))[1])
        assert answer["choices"][0]["finish_reason"] == "length"

    def is_left_in_a_loop(self):
        with self.connect() as connection:
            connection.request("POST", CHAT, as_body({"chat_template_kwargs": {"loops": True}}))
            time.sleep(0.05)

    def is_left_in_a_body(self):
        with self.connect() as connection:
            connection.request("POST", CHAT, b" " * 2_000_000, {"content-length": "3000000"})


@pytest.fixture
def server(tmp_path):
    import resource

    scripted_model.make(
        tmp_path / "model.gguf", PIECES, TEMPLATE, user_defined=["<tool_call>", "</tool_call>"]
    )
    port = engines.free_port()
    command = serve_command(tmp_path / "model.gguf", port)
    # Forced tokens would send this model back to the start of its script.
    command += ["--dialect", "hermes", "--threads", "1", "--no-fast-forward"]
    # numpy would reserve memory for each core.
    variables = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    # glibc would keep freed bodies for each thread, up to a level that varies, and a leak could hide in that.
    variables["MALLOC_MMAP_THRESHOLD_"] = str(128 << 10)
    with (tmp_path / "log").open("w") as log, subprocess.Popen(command, stderr=log, env=variables) as process:
        try:
            resource.prlimit(process.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
            server = Server(process, port)
            wait_until(server.is_up)
            yield server
        finally:
            process.kill()
    assert "Traceback" not in (tmp_path / "log").read_text()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc, and caps memory")
def test_a_thousand_bad_requests_change_neither_the_good_answers_nor_the_memory(server):
    bad_steps = [
        *((server.refuses, *case) for case in refused()),
        *((server.runs_to_its_limit, form) for form in bad.FORMS_WITHOUT_AN_END.values()),
        (server.calls, with_tool(bad.EXPLODING_TOOL)),
        (server.calls, with_tool(bad.linked(1500, bad.holding))),
        (server.is_left_in_a_loop,),
        (server.is_left_in_a_body,),
    ]
    assert len(bad_steps) * ROUNDS >= 1000
    memory = []
    with ThreadPoolExecutor(CLIENTS) as clients:
        for number in range(ROUNDS):
            # New tools each time, so that the caches fill.
            good_steps = [(server.calls, with_tool(bad.holding({"const": [number, n]}))) for n in range(8)]
            steps = bad_steps + good_steps
            random.Random(number).shuffle(steps)
            for running in [clients.submit(*step) for step in steps]:
                running.result()
            memory.append(server.memory())
    wait_until(lambda: "toolrescue_requests_slow 0.0" in server.ask("/metrics")[1])
    assert server.is_up()
    assert statistics.median(memory[-7:]) - statistics.median(memory[5:12]) < MOST_GROWTH, memory
