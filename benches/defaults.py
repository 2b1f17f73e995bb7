"""Whether each default of the guide helps: the same requests and seeds, with one turned off at a time."""

import argparse
import dataclasses
from collections import Counter
from pathlib import Path
from typing import Any

import granite
from serving import head, row
from toolrescue._eval import bfcl
from toolrescue._eval.grading import grade
from toolrescue._eval.suite import Case
from toolrescue.openai import Completion
from toolrescue.serve import Generator, Outcome, Settings
from tqdm import tqdm

# The first must be the one that never hides a call.
MODES: dict[str, dict[str, Any]] = {
    "No way back": {"way_back": 0},
    "All defaults": {},
    "No calibration": {"calibration": 0},
    "Sampled calls": {"call_temperature": None},
}
MARKS = ("right", "wrong", "unwanted", "invalid")


def outcomes(generator: Generator, settings: Settings, case: Case, seed: int) -> dict[str, Outcome]:
    """One generator runs all modes, so that they share the prompt's cache and its rounding."""
    tools = [{"type": "function", "function": tool} for tool in case.tools or ()]
    request = {"messages": case.messages, "tools": tools, "seed": seed, "temperature": 0.7, "max_tokens": 96}
    found: dict[str, Outcome] = {}
    for mode, changes in MODES.items():
        generator._chat.settings = dataclasses.replace(settings, **changes)
        found[mode] = outcome = generator.submit(request).result()
        has_begun_call = outcome.turn.tool_calls or outcome.turn.rejected or outcome.abandoned
        if len(found) == 1 and not has_begun_call:
            # No default acts outside a call.
            return dict.fromkeys(MODES, outcome)
    return found


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("--model", type=Path, help="a GGUF file (default: the test model)")
    cli.add_argument("--turns", type=int, default=150)
    cli.add_argument("--threads", type=int)
    arguments = cli.parse_args()
    cases = bfcl.read(["multiple", "simple_python", "irrelevance"], "odd").cases[: arguments.turns]
    settings = Settings(parallel=1, context=2048, threads=arguments.threads, reasoning_budget=0)
    counts = {mode: Counter[str]() for mode in MODES}
    with Generator(arguments.model or granite.quantized("Q4_K_M"), settings) as generator:
        for seed, case in enumerate(tqdm(cases, unit="request")):
            for mode, outcome in outcomes(generator, settings, case, seed).items():
                message = outcome.response(Completion("m"))["choices"][0]["message"]
                counts[mode].update(grade(seed, case, message, case.tools or ()).marks)
    head(f"Of {len(cases)} requests", *map(str.title, MARKS))
    for mode, marks in counts.items():
        row(mode, *(marks[mark] for mark in MARKS))


if __name__ == "__main__":
    main()
