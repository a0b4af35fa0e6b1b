"""Scores two sets of vectors on the items that both can answer.

A score is the mean of a term for each item, so a change is the mean of n differences. If the two
models are equally good, each group of items was as likely to differ the other way. The change
then has the standard deviation sqrt(Σ (a group's summed difference)²) / n. For right and wrong
answers in groups of one, this is McNemar's test.
"""

from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np

from wordkiln.evaluation.suite import Suite
from wordkiln.evaluation.vectors_under_test import Answers, VectorsUnderTest
from wordkiln.vectors.embeddings import (
    Embeddings,
)

DEVIATIONS = 2.576  # 99%, because a report has many scores, and one is read every week

Scores = dict[str, dict[str, dict[str, Any]]]  # by kind of test, and then by its name


@dataclass(frozen=True)
class Comparison:
    """The scores of two sets of vectors. In each pair, the old set comes first."""

    own: tuple[Scores, Scores]  # each on the items that it can answer
    shared: tuple[Scores, Scores]
    differences: Scores  # of each test's main scores, on the shared items

    def with_tests_of(self, other: "Comparison") -> "Comparison":
        def merged(first: Scores, second: Scores) -> Scores:
            return {kind: tests | second[kind] for kind, tests in first.items()}

        own = merged(self.own[0], other.own[0]), merged(self.own[1], other.own[1])
        shared = merged(self.shared[0], other.shared[0]), merged(self.shared[1], other.shared[1])
        return Comparison(own, shared, merged(self.differences, other.differences))


def compare_scores(suite: Suite, old: Embeddings, new: Embeddings) -> Comparison:
    old_tested = VectorsUnderTest(old, suite.settings)
    new_tested = VectorsUnderTest(new, suite.settings)
    comparison = Comparison(
        own=(_empty(suite), _empty(suite)),
        shared=(_empty(suite), _empty(suite)),
        differences=_empty(suite),
    )
    for kind, tests in suite.tests.items():
        for name, test in tests.items():
            _add(comparison, kind, name, test.answer(old_tested), test.answer(new_tested))
    return comparison


def _empty(suite: Suite) -> Scores:
    return {kind: {name: {} for name in tests} for kind, tests in suite.tests.items()}


def _add(comparison: Comparison, kind: str, name: str, old: Answers, new: Answers) -> None:
    items, *places = np.intersect1d(old.items, new.items, return_indices=True)
    *path, measure = new.measure.split(".")
    values = []
    coverages = []
    for side, answers in enumerate((old, new)):
        own = answers.all_scores()
        shared = own if len(items) == len(answers.items) else answers.scores(places[side])
        comparison.own[side][kind][name] |= own
        comparison.shared[side][kind][name] |= shared
        own, shared = (reduce(getitem, path, scores) for scores in (own, shared))
        values.append(shared[measure])
        coverages.append(own["coverage"])
    change = noise = None
    if None not in values:
        change = values[1] - values[0]
    if change is not None and old.terms and new.terms:
        sums = new.terms(places[1]) - old.terms(places[0])
        if old.groups is not None:
            groups = np.unique(old.groups[places[0]], return_inverse=True)[1]
            sums = np.bincount(groups, sums).astype(np.float64)
        noise = float(DEVIATIONS * np.linalg.norm(sums) / len(items))
    difference = {"old": values[0], "new": values[1], "change": change, "noise": noise}
    scope = {"items": len(items), "total": own["total"], "coverage": coverages}
    comparison.differences[kind][name][new.measure] = difference | scope


def direction_of(difference: dict[str, Any]) -> str | None:
    """Say which way a score moved. None if its noise is unknown, as that of bias is."""
    change = difference["change"]
    noise = difference["noise"]
    if noise is None:
        return None
    return "better" if change > noise else "worse" if change < -noise else "within noise"
