"""The figures that the README states, on a seed of their own."""

from collections import Counter

import mutations


def test_damage_to_structure_is_nearly_always_undone_and_hardly_ever_wrongly():
    turns = [(mutant, mutations.read(mutant)) for mutant in mutations.mutants(seed=7, per_kind=200)]
    judged = [(mutant, mutations.judge(mutant, turn)) for mutant, turn in turns]
    structural = Counter(result for mutant, result in judged if mutant.kind in mutations.STRUCTURAL)
    assert structural.total() > 10_000
    assert structural["exact"] >= 0.9 * structural.total()
    assert structural["wrong"] < 0.001 * structural.total()
    assert structural["flagged"] < 0.015 * structural.total()
    leaked = sum(mutations.leaks(turn) for mutant, turn in turns if mutant.kind in mutations.STRUCTURAL)
    assert leaked < 0.025 * structural.total()
    assert {result for mutant, result in judged if mutant.reason == "length"} == {"exact", "refused"}
