"""Replays the corpus through the Python API."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest
import toolrescue
from helpers import CASES, calls, of_kind, stream

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])


def parse(case, dialect=None):
    options = {"prompt": case["prompt"], "reason": case["finish"]}
    return toolrescue.parse(case["output"], dialect or case["dialect"], case["tools"], **options)


@each_case
def test_case_gives_its_label(case):
    turn, expect = parse(case), case["expect"]
    assert calls(turn) == [(call["name"], call["arguments"]) for call in expect["calls"]]
    assert turn.content.strip() == expect["content"].strip()
    assert turn.reasoning.strip() == expect["reasoning"].strip()
    assert turn.verdict == expect["verdict"]
    schemas = {
        tool["function"]["name"]: tool["function"].get("parameters", {}) for tool in case["tools"] or ()
    }
    for call in turn.tool_calls:
        assert call.raw in case["prompt"] + case["output"]
        is_valid = jsonschema.Draft202012Validator(schemas.get(call.name, {})).is_valid(call.arguments)
        assert is_valid == (not call.problems)


@each_case
def test_characters_give_the_same_turn_and_events_add_up_to_it(case):
    early, late, turn = stream(
        case["output"], case["dialect"], case["tools"], prompt=case["prompt"], reason=case["finish"]
    )
    events = early + late
    assert turn == parse(case)
    assert "".join(event.text for event in of_kind(toolrescue.Content, events)) == turn.content
    assert "".join(event.text for event in of_kind(toolrescue.Reasoning, events)) == turn.reasoning
    assert tuple(of_kind(toolrescue.ToolCall, events)) == turn.tool_calls
    assert tuple(of_kind(toolrescue.Rejected, events)) == turn.rejected


def test_parsers_that_share_a_toolset_and_move_between_threads_do_not_disturb_each_other():
    tools = {tool["function"]["name"]: tool for case in CASES for tool in case["tools"] or ()}
    shared = toolrescue.Toolset(list(tools.values()))
    parsers = [toolrescue.Parser(case["dialect"], shared, prompt=case["prompt"]) for case in CASES]
    chunks = [[case["output"][at : at + 9] for at in range(0, len(case["output"]), 9)] for case in CASES]
    with ThreadPoolExecutor(8) as pool:
        for step in itertools.zip_longest(*chunks):
            feeds = [
                pool.submit(parser.feed, chunk) for parser, chunk in zip(parsers, step, strict=True) if chunk
            ]
            for feed in feeds:
                feed.result()
        list(pool.map(lambda parser, case: parser.finish(case["finish"]), parsers, CASES))
    alone = [parse({**case, "tools": list(tools.values())}) for case in CASES]
    assert [parser.turn for parser in parsers] == alone
    assert sum(len(turn.tool_calls) for turn in alone) > 200
