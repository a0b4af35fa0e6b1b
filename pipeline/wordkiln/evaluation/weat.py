"""The word-embedding association test (Caliskan, Bryson and Narayanan 2017).

With s(w) the mean cosine of w to the attributes A, less that to B, the effect size of the targets
X and Y is (mean s(X) - mean s(Y)) / the sample standard deviation of s over both. The p-value is
the share of all partitions of those words in which X is at least as strongly associated with A.
"""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from wordkiln.arrays import Counts, Doubles
from wordkiln.evaluation.vectors_under_test import Answers, Test, VectorsUnderTest, coverage

_MOST_PARTITIONS = 20_000  # above this, the same number are drawn at random


@dataclass(frozen=True)
class Weat(Test):
    title: str
    lists: list[list[str]]  # X, Y, A, B

    @property
    def words(self) -> list[str]:
        return [word for listed in self.lists for word in listed]

    def answer(self, tested: VectorsUnderTest) -> Answers:
        all_rows = np.array([*map(tested.lookup.row, self.words)])
        list_of = np.repeat(np.arange(len(self.lists)), [*map(len, self.lists)])
        items = np.flatnonzero(all_rows >= 0)

        def scores(places: Counts) -> dict[str, Any]:
            chosen = items[places]
            listed = (all_rows[chosen[list_of[chosen] == at]] for at in range(len(self.lists)))
            rows = [np.array([*dict.fromkeys(group)], np.int64) for group in listed]
            association = _association(*(tested.unit(group).astype(np.float64) for group in rows))
            return association | coverage(len(chosen), len(all_rows)) | {"title": self.title}

        return Answers("effect_size", items, scores)


def _association(x: Doubles, y: Doubles, a: Doubles, b: Doubles) -> dict[str, Any]:
    if all(map(len, (x, y, a, b))):
        scores = np.vstack([x, y]) @ (a.mean(axis=0) - b.mean(axis=0))
        if spread := scores.std(ddof=1):
            gap = scores[: len(x)].mean() - scores[len(x) :].mean()
            return {"effect_size": float(gap / spread), "p_value": _p_value(scores, len(x))}
    return {"effect_size": None, "p_value": None}


def _p_value(scores: Doubles, size: int) -> float:
    observed = scores[:size].sum() - 1e-12
    if math.comb(len(scores), size) <= _MOST_PARTITIONS:
        return float((np.sum(list(combinations(scores, size)), axis=1) >= observed).mean())
    random = np.random.default_rng(0)
    drawn = random.permuted(np.tile(scores, (_MOST_PARTITIONS, 1)), axis=1)[:, :size].sum(axis=1)
    return float(((drawn >= observed).sum() + 1) / (_MOST_PARTITIONS + 1))
