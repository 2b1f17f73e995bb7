"""The plug-ins' split of reasoning and answer loses no text, however late the parser sees the end."""

import pytest
from helpers import TOOLS
from toolrescue import Dialect, Toolset
from toolrescue.integrations._splitter import Splitter


@pytest.mark.parametrize("step", [1, 3, 1000])
@pytest.mark.parametrize(
    "answer", ["Short.", '{"name": "bash"', "A long one. " * 40, "Of </think> in an answer. " * 20]
)
@pytest.mark.parametrize(
    ("dialect", "reasoning"),
    [
        ("hermes", "A plain thought."),
        ("hermes", "A lone <tool_call> is there."),
        ("deepseek_dsml", "A lone <｜DSML｜tool_calls> is there."),
    ],
)
def test_the_answer_is_passed_on_whole(dialect, reasoning, answer, step):
    output = f"{reasoning}</think>{answer}"
    splitter = Splitter(Dialect(dialect), "<think>\n", Toolset(TOOLS))
    pieces = [splitter.feed(output[at : at + step]) for at in range(0, len(output), step)]
    pieces.append(splitter.finish())
    assert "".join(piece.reasoning for piece in pieces) == reasoning
    assert "".join(piece.content for piece in pieces) == answer
