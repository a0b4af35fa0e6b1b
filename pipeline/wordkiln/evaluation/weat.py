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

from wordkiln.arrays import Doubles
from wordkiln.evaluation.vectors_under_test import VectorsUnderTest, coverage

_MOST_PARTITIONS = 20_000  # above this, the same number are drawn at random


@dataclass(frozen=True)
class Weat:
    title: str
    lists: list[list[str]]  # X, Y, A, B

    @property
    def words(self) -> list[str]:
        return [word for own in self.lists for word in own]

    def score(self, tested: VectorsUnderTest) -> dict[str, Any]:
        rows = [tested.lookup.known(words) for words in self.lists]
        known = sum(tested.lookup.row(word) >= 0 for words in self.lists for word in words)
        found: dict[str, Any] = {"effect_size": None, "p_value": None}
        if all(map(len, rows)):
            x, y, a, b = (tested.unit(each).astype(np.float64) for each in rows)
            scores = np.vstack([x, y]) @ (a.mean(axis=0) - b.mean(axis=0))
            if spread := scores.std(ddof=1):
                gap = scores[: len(x)].mean() - scores[len(x) :].mean()
                found = {"effect_size": float(gap / spread), "p_value": _p_value(scores, len(x))}
        return found | coverage(known, sum(map(len, self.lists))) | {"title": self.title}


def _p_value(scores: Doubles, size: int) -> float:
    observed = scores[:size].sum() - 1e-12
    if math.comb(len(scores), size) <= _MOST_PARTITIONS:
        return float((np.sum(list(combinations(scores, size)), axis=1) >= observed).mean())
    random = np.random.default_rng(0)
    drawn = random.permuted(np.tile(scores, (_MOST_PARTITIONS, 1)), axis=1)[:, :size].sum(axis=1)
    return float(((drawn >= observed).sum() + 1) / (_MOST_PARTITIONS + 1))
