"""Whether the words that leaned most before debiasing can still be told apart afterwards.

These are two tests of Gonen and Goldberg (2019). In both, 0.5 is chance, and 1 is a full split.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wordkiln.arrays import Counts, Floats
from wordkiln.evaluation.vectors_under_test import VectorsUnderTest

HIDDEN_MEASURES = ("clustering", "classification")
FREQUENT_WORDS = 50_000
_TO_CLUSTER, _TO_CLASSIFY = 500, 2500  # of each side
_TRAINED_EVERY, _FEWEST = 5, 5


class Leaning(NamedTuple):
    """The words on each side of a direction, the furthest first."""

    first: Sequence[str]
    second: Sequence[str]

    @staticmethod
    def of(words: Sequence[str], cosines: Floats) -> "Leaning":
        """At most a quarter of the words is taken for each side."""
        order, size = np.argsort(-cosines, kind="stable"), min(_TO_CLASSIFY, len(words) // 4)
        return Leaning(*([words[at] for at in side[:size]] for side in (order, order[::-1])))

    def score(self, tested: VectorsUnderTest) -> dict[str, float | None]:
        from sklearn.cluster import KMeans  # imported late because it is slow
        from sklearn.svm import SVC

        sides = [tested.lookup.known(words) for words in self]
        if (size := min(map(len, sides))) < _FEWEST:
            return {**dict.fromkeys(HIDDEN_MEASURES), "words_a_side": size}

        def labelled(count: int) -> tuple[Floats, Counts]:
            rows = np.stack([side[:count] for side in sides], axis=1)
            return tested.unit(rows.ravel()), np.tile([0, 1], count)

        vectors, labels = labelled(min(size, _TO_CLUSTER))
        agreement = (KMeans(2, n_init=10, random_state=0).fit_predict(vectors) == labels).mean()
        vectors, labels = labelled(size)
        trained = np.arange(len(labels)) // 2 % _TRAINED_EVERY == 0
        classifier = SVC().fit(vectors[trained], labels[trained])
        return {
            "clustering": float(max(agreement, 1 - agreement)),
            "classification": float(classifier.score(vectors[~trained], labels[~trained])),
            "words_a_side": size,
        }
