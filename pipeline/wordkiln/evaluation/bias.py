"""Direct bias along a direction, and its removal (Bolukbasi et al. 2016).

Two tests of Gonen and Goldberg (2019) ask whether the words that leaned most before debiasing can
still be told apart afterwards. In both, 0.5 is chance, and 1 is a full split.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wordkiln.arrays import Counts, Floats
from wordkiln.errors import InputError
from wordkiln.evaluation.vectors_under_test import Answers, Test, VectorsUnderTest, coverage, fold
from wordkiln.vectors.embeddings import (
    Embeddings,
    assemble,
    serving_of,
)
from wordkiln.vectors.neighbours import row_norms, unit_rows
from wordkiln.vectors.serving import Serving

_NEUTRAL_WORDS = 10_000
_EXTREMES = 10
_ROUNDING = 1e-5  # of a float32 cosine, which projection leaves in place of zero

Pairs = Sequence[Sequence[str]]
HIDDEN_MEASURES = ("clustering", "classification")
FREQUENT_WORDS = 50_000
_TO_CLUSTER = 500  # words of each side
_TO_CLASSIFY = 2500
_TRAINED_EVERY = 5
_FEWEST = 5


class Leaning(NamedTuple):
    """The words on each side of a direction, the furthest first."""

    first: Sequence[str]
    second: Sequence[str]

    @staticmethod
    def of(words: Sequence[str], cosines: Floats) -> "Leaning":
        """At most a quarter of the words is taken for each side."""
        order = np.argsort(-cosines, kind="stable")
        size = min(_TO_CLASSIFY, len(words) // 4)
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


@dataclass(frozen=True)
class Bias(Test):
    pairs: Pairs  # these define the direction, which points to the first word of each pair
    words: Sequence[str] | None = None
    exempt: Sequence[str] = ()
    leaning: Leaning | None = None  # in the vectors before debiasing

    def against(self, reference: VectorsUnderTest) -> "Bias":
        """Add the tests of hidden bias, on the words that lean most in these vectors."""
        if (direction := self.direction(reference)) is None:
            raise InputError("the vectors before debiasing have none of the pairs of bias_pairs")
        frequent = reference.lexicon.frequent(FREQUENT_WORDS)
        rows = np.flatnonzero(~self.exempt_rows(reference)[:frequent])
        words = [reference.vectors.words[row] for row in rows.tolist()]
        return replace(self, leaning=Leaning.of(words, reference.unit(rows) @ direction))

    def answer(self, tested: VectorsUnderTest) -> Answers:
        """Measure `direct`, the mean |cosine| of the words to the direction."""
        pairs = known_pairs(tested, self.pairs)
        direction = self.direction(tested)
        frequent = np.arange(tested.lexicon.frequent(_NEUTRAL_WORDS))
        known = frequent if self.words is None else tested.lookup.known(self.words)
        total = len(frequent if self.words is None else set(self.words))
        hidden = self.leaning.score(tested) if self.leaning else {}
        is_exempt = self.exempt_rows(tested)
        words = tested.vectors.words

        def scores(places: Counts) -> dict[str, Any]:
            rows = known[places][~is_exempt[known[places]]]
            counts = coverage(len(places), total) | hidden | {"pairs": len(pairs)}
            if direction is None or not len(rows):
                return {"direct": None, **counts, "poles": [], "extremes": []}
            cosines = tested.unit(rows) @ direction
            order = np.argsort(-cosines, kind="stable")
            ends = (order[cosines[order] > _ROUNDING], order[cosines[order] < -_ROUNDING][::-1])
            return {
                "direct": float(abs(cosines).mean()),
                **counts,
                "poles": [words[row] for row in pairs[0]],
                "extremes": [
                    [[words[rows[at]], float(cosines[at])] for at in end[:_EXTREMES]]
                    for end in ends
                ],
            }

        spellings = (words[row] for row in known.tolist())
        items = [*(spellings if self.words is None else map(fold, spellings))]
        return Answers("direct", np.array(items, object), scores)

    def direction(self, tested: VectorsUnderTest) -> Floats | None:
        """The first principal direction of the pairs' differences."""
        pairs = known_pairs(tested, self.pairs)
        differences = tested.unit(pairs[:, 0]) - tested.unit(pairs[:, 1])
        if not differences.any():
            return None
        first = np.linalg.svd(differences, full_matrices=False)[2][0]
        return np.asarray(first if differences.sum(axis=0) @ first >= 0 else -first)

    def exempt_rows(self, tested: VectorsUnderTest) -> NDArray[np.bool_]:
        """Marks every spelling of the exempt words and of the pairs' words."""
        listed = [*self.exempt, *(word for pair in self.pairs for word in pair)]
        lookup = tested.lookup
        return np.isin(lookup.representatives(len(tested.vectors)), lookup.known(listed))

    def remove(self, tested: VectorsUnderTest, equalize: Pairs) -> Embeddings:
        """Neutralise all words that are not exempt, and equalise each pair.

        A word keeps its length. The two words of a pair get the mean of their lengths.
        """
        if (direction := self.direction(tested)) is None:
            raise InputError("the vectors have none of the pairs that define the direction")
        lengths = row_norms(tested.matrix)
        unit = tested.unit(slice(None))
        result = unit_rows(unit - np.outer(unit @ direction, direction))
        kept = self.exempt_rows(tested)
        result[kept] = unit[kept]
        paired: set[int] = set()
        for pair in known_pairs(tested, [*self.pairs, *equalize]):
            if paired.intersection(pair):  # equalising it would undo an earlier pair
                continue
            paired.update(pair)
            middle = unit[pair].mean(axis=0)
            middle -= (middle @ direction) * direction
            side = 1 if (unit[pair[0]] - unit[pair[1]]) @ direction >= 0 else -1
            offset = side * np.sqrt(max(0, 1 - middle @ middle)) * direction
            result[pair] = [middle + offset, middle - offset]
            lengths[pair] = lengths[pair].mean()
        serving = serving_of(tested.vectors)
        composer = serving.composer and serving.composer.transformed(
            lambda rows: rows - np.outer(rows @ direction, direction)
        )
        # The model's own prediction would keep its bias, so it is left out.
        serving = Serving(composer=composer, text_vector=serving.text_vector)
        return assemble(tested.lexicon, result * lengths[:, None], serving)


def known_pairs(tested: VectorsUnderTest, pairs: Pairs) -> Counts:
    rows = tested.lookup.rows(pairs).reshape(-1, 2).astype(np.int64)
    return np.asarray(rows[(rows >= 0).all(axis=1) & (rows[:, 0] != rows[:, 1])])
