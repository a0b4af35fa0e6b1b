"""Direct bias along a direction, and its removal (Bolukbasi et al. 2016)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wordkiln.arrays import Counts, Floats
from wordkiln.errors import InputError
from wordkiln.evaluation.answers import Answers, Test
from wordkiln.evaluation.hidden_bias import FREQUENT_WORDS, Leaning
from wordkiln.evaluation.vectors_under_test import VectorsUnderTest, coverage, fold
from wordkiln.vectors.neighbours import row_norms, unit_rows
from wordkiln.vectors.word_vectors import WordVectors

_NEUTRAL_WORDS, _EXTREMES = 10_000, 10
_ROUNDING = 1e-5  # of a float32 cosine, which projection leaves in place of zero

Pairs = Sequence[Sequence[str]]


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
        frequent = reference.record.frequent(FREQUENT_WORDS)
        rows = np.flatnonzero(~self.exempt_rows(reference)[:frequent])
        words = [reference.record.words[row] for row in rows.tolist()]
        return replace(self, leaning=Leaning.of(words, reference.unit(rows) @ direction))

    def answer(self, tested: VectorsUnderTest) -> list[Answers]:
        """`direct` is the mean |cosine| of the words to the direction."""
        pairs, direction = known_pairs(tested, self.pairs), self.direction(tested)
        frequent = np.arange(tested.record.frequent(_NEUTRAL_WORDS))
        known = frequent if self.words is None else tested.lookup.known(self.words)
        total = len(frequent if self.words is None else set(self.words))
        hidden = self.leaning.score(tested) if self.leaning else {}
        is_exempt, words = self.exempt_rows(tested), tested.record.words

        def scores(places: Counts) -> dict[str, Any]:
            rows = known[places][~is_exempt[known[places]]]
            found = coverage(len(places), total) | hidden | {"pairs": len(pairs)}
            if direction is None or not len(rows):
                return {"direct": None, **found, "poles": [], "extremes": []}
            cosines = tested.unit(rows) @ direction
            order = np.argsort(-cosines, kind="stable")
            ends = (order[cosines[order] > _ROUNDING], order[cosines[order] < -_ROUNDING][::-1])
            return {
                "direct": float(abs(cosines).mean()),
                **found,
                "poles": [words[row] for row in pairs[0]],
                "extremes": [
                    [[words[rows[at]], float(cosines[at])] for at in end[:_EXTREMES]]
                    for end in ends
                ],
            }

        spellings = (words[row] for row in known.tolist())
        items = [*(spellings if self.words is None else map(fold, spellings))]
        return [Answers("direct", np.array(items, object), scores)]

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
        return np.isin(lookup.representatives(len(tested.record)), lookup.known(listed))

    def remove(self, tested: VectorsUnderTest, equalize: Pairs) -> WordVectors:
        """Neutralise all words that are not exempt, and equalise each pair.

        A word keeps its length. The two words of a pair get the mean of their lengths.
        """
        if (direction := self.direction(tested)) is None:
            raise InputError("the vectors have none of the pairs that define the direction")
        lengths, unit = row_norms(tested.record.vectors), tested.unit(slice(None))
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
            result[pair], lengths[pair] = [middle + offset, middle - offset], lengths[pair].mean()
        if ngrams := tested.record.subwords:
            ngrams = ngrams.transformed(lambda rows: rows - np.outer(rows @ direction, direction))
        if origin := tested.record.provenance:  # the model's own prediction keeps its bias
            origin = replace(origin, read_predictor=None)
        vectors = result * lengths[:, None]
        return replace(tested.record, vectors=vectors, subwords=ngrams, provenance=origin)


def known_pairs(tested: VectorsUnderTest, pairs: Pairs) -> Counts:
    rows = tested.lookup.rows(pairs).reshape(-1, 2).astype(np.int64)
    return np.asarray(rows[(rows >= 0).all(axis=1) & (rows[:, 0] != rows[:, 1])])
