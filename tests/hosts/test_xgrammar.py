"""Structural tags, in xgrammar."""

import functools

import grammar_checks as checks
import pytest
import xgrammar
from helpers import DIALECTS, TOOLS, render
from toolrescue import Dialect

# Matching text needs no real vocabulary, and a small one makes compiling quick.
COMPILER = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo(["a", "<end>"], stop_token_ids=[1]), max_threads=1)
compiled = functools.cache(COMPILER.compile_structural_tag)


class Engine:
    format = "structural_tag"

    def __init__(self, grammar):
        self.matcher = xgrammar.GrammarMatcher(compiled(grammar.text))

    def push(self, text, keep=True):
        is_taken = self.matcher.accept_string(text)
        if is_taken and not keep:
            self.matcher.rollback()
        return is_taken

    def can_end(self):
        return self.matcher.is_completed()


def admits(dialect, text, **options):
    engine = Engine(Dialect(dialect).grammar(TOOLS, "structural_tag", **options))
    return engine.push(text) and engine.can_end()


@pytest.mark.parametrize("dialect", checks.VERSIONS, ids=str)
def test_what_is_admitted_parses_without_repair(dialect):
    checks.check_what_is_admitted_parses(Engine, dialect, "structural_tag", walks=20)


def test_the_well_formed_calls_of_the_corpus_are_admitted():
    for case, turn in checks.well_formed_cases():
        checks.check_a_case_is_admitted(Engine, case, turn)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_lazy_tag_binds_calls_and_leaves_text_and_reasoning_free(dialect):
    opener, closer = Dialect(dialect).reasoning_markers
    sound, broken = render(dialect, "bash", {"command": "é <b>"}), render(dialect, "bash", {"cmd": "ls"})
    assert admits(dialect, "Plain é text.")
    assert admits(dialect, sound)
    assert not admits(dialect, broken)
    assert admits(dialect, f"{opener}Not {broken}.{closer}{sound}")
    assert admits(dialect, f"Not {broken}.{closer}Done.", in_reasoning=True)
    assert not admits(dialect, f"Hm.{closer}{broken}", in_reasoning=True)
