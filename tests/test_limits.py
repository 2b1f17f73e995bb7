"""Cost in proportion to size, under caps on memory and time."""

import logging
import re
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT, TOOLS, codes, render
from prometheus_client import generate_latest
from toolrescue import Policy, parse
from toolrescue._http.metrics import Metrics
from toolrescue._log import log_turn

RUNAWAYS = [sys.executable, str(ROOT / "tests" / "runaways.py")]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="other systems do not cap address space")


@on_linux
@pytest.mark.parametrize(
    "job",
    [
        ["large_outputs", "hermes"],
        ["large_outputs", "qwen3_xml"],
        ["large_outputs", "auto"],
        ["wild_schemas"],
    ],
    ids=" ".join,
)
def test_one_gibibyte_is_enough(job):
    assert subprocess.check_output([*RUNAWAYS, *job], text=True) == "done\n"


@pytest.mark.parametrize("dialect", ["hermes", "gemma4", "deepseek_v3", "kimi_k2", "mistral", "harmony"])
def test_calls_that_never_end_are_kept_once_when_they_pass_the_limit(dialect):
    output = render(dialect, "bash", {"command": "¤"}).partition("¤")[0] * 500
    turn = parse(output, dialect, TOOLS, policy=Policy(max_call_bytes=2000))
    assert (turn.tool_calls, codes(turn.rejected[0].problems)) == ((), ["too_large"])
    assert sum(len(rejected.raw) for rejected in turn.rejected) <= len(output)


@pytest.mark.skipif(not shutil.which("valgrind"), reason="counting instructions needs valgrind")
def test_four_times_the_output_takes_about_four_times_the_instructions(tmp_path):
    counter = [
        "valgrind",
        "--quiet",
        "--tool=callgrind",
        "--dump-before=getppid",
        f"--callgrind-out-file={tmp_path}/count",
    ]
    dialects = ["hermes", "qwen3_xml", "gemma4", "deepseek_dsml", "glm", "pythonic", "harmony", "auto"]
    names = subprocess.check_output([*counter, *RUNAWAYS, "count_work", *dialects], text=True).splitlines()[
        :-1
    ]

    def instructions(number):
        return int(
            re.search(r"^(?:totals|summary): (\d+)", (tmp_path / f"count.{number}").read_text(), re.M)[1]
        )

    growth = {name: instructions(3 * n + 3) / instructions(3 * n + 2) for n, name in enumerate(names)}
    assert len(growth) > 100
    assert {name: round(factor, 1) for name, factor in growth.items() if factor > 5} == {}


def test_a_models_text_stays_text_in_logs_and_out_of_metrics(caplog):
    name = "x\n\x1b[2JERROR forged"
    turn, metrics = parse(render("hermes", name, {}), "hermes", TOOLS), Metrics()
    with caplog.at_level(logging.INFO):
        log_turn(turn)
    metrics.count(turn)
    assert caplog.messages == [f"rejected a call of {name!a}: unknown_tool"]
    assert b"forged" not in generate_latest(metrics.registry)
