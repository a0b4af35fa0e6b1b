"""How well an item that was taken out of a held-out basket is found from the other items."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Counts, Doubles, Floats
from wordkiln.evaluation.ranked_lists import (
    Ranked,
    joined,
    line_of,
    name_places,
    read_lines,
    training_lines,
)
from wordkiln.evaluation.vectors_under_test import Answers, Test, VectorsUnderTest, coverage
from wordkiln.storage.parquet import DamagedError
from wordkiln.text.hashing import identify_numbers
from wordkiln.text.token_ids import Sentences
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.neighbours import Filter, rank_scores, unit_rows
from wordkiln.vectors.recommending import Preferences

MEASURES = ("recall", "recall_overall", "mrr", "recall_counts", "mrr_counts")

_TAKEN_OUT = 5  # items of each basket, one at a time
_COPY = -2  # in place of an item that its basket has already
_MOST_TOKENS = 20_000_000  # of the training data, whose pairs one task counts
_QUESTIONS_AT_ONCE = 2048
_SCORES_AT_ONCE = 1 << 22

_Scorer = Callable[[Any], Floats]  # from a sparse matrix of baskets to a score for each item


@dataclass(frozen=True)
class BasketSet(Test):
    blocks: list[pa.Array]  # of lines, or of lists

    def answer(self, tested: VectorsUnderTest) -> Answers:
        """A basket is asked if it has another known item. An unknown missing item is a miss."""
        count = tested.settings.recall_at
        catalog = tested.catalog
        baskets = _distinct(read_lines(tested.lexicon, self.blocks, catalog))
        chosen = _choose(baskets)
        known = baskets.mask_words(baskets.words >= 0)
        asked = chosen[known.lengths[line_of(baskets, chosen)] > (baskets.words[chosen] >= 0)]
        wanted = baskets.words[asked].astype(np.int64)
        lines = line_of(baskets, asked)

        def complete(propose: Callable[[Sentences], Sentences]) -> Ranked:
            batches = []
            for first in range(0, len(asked), _QUESTIONS_AT_ONCE):
                whole = known.take(lines[first : first + _QUESTIONS_AT_ONCE])
                rest = whole.mask_words(whole.words != wanted[first + whole.owners])
                batches.append(propose(rest))
            return Ranked.of(joined(batches), wanted)

        ranked = {}
        if len(asked):
            ranked[""] = complete(_by_model(tested))
            with suppress(DamagedError, FileNotFoundError):
                by_counts = _cosines_of_counts(tested.lexicon, np.unique(known.words), catalog)
                ranked["_counts"] = complete(_by_scores(by_counts, catalog, count))

        def scores(places: Counts) -> dict[str, Any]:
            measured = {
                name + suffix: value
                for suffix, ranking in ranked.items()
                if len(places)
                for name, value in ranking.measure(places, catalog, len(chosen)).items()
            }
            values = {name: measured.get(name) for name in MEASURES}
            return values | coverage(len(places), len(chosen)) | {"k": count}

        def hits(places: Counts) -> Doubles:
            return (ranked[""].ranks[places] > 0).astype(np.float64)

        return Answers("recall", name_places(baskets, asked), scores, hits, lines)


def _distinct(baskets: Sentences) -> Sentences:
    """Mark the later copies of an item as such. They keep their places, as unknown items do."""
    keys = (baskets.owners << 32) + baskets.words
    is_first = baskets.words < 0
    is_first[np.unique(keys, return_index=True)[1]] = True
    return Sentences(baskets.offsets, np.where(is_first, baskets.words, np.int32(_COPY)))


def _choose(baskets: Sentences) -> Counts:
    """Choose the places of the items to take out. They are the same for every model."""
    places = np.arange(len(baskets.words))
    order = np.lexsort((identify_numbers(name_places(baskets, places)), baskets.owners))
    chosen: Counts = np.sort(order[places - baskets.offsets[baskets.owners] < _TAKEN_OUT])
    has_others = baskets.lengths[line_of(baskets, chosen)] > 1
    return np.asarray(chosen[has_others & (baskets.words[chosen] != _COPY)])


def _by_model(tested: VectorsUnderTest) -> Callable[[Sentences], Sentences]:
    count = tested.settings.recall_at
    if recommender := tested.recommender:
        as_set = Preferences(decay=1, repeats=False)
        return lambda rest: recommender.recommend(rest, count, Filter(), as_set)[0]
    units = unit_rows(tested.matrix)
    return _by_scores(lambda baskets: baskets @ units @ units.T, len(units), count)


def _by_scores(score: _Scorer, catalog: int, count: int) -> Callable[[Sentences], Sentences]:
    def propose(rest: Sentences) -> Sentences:
        baskets = _as_matrix(rest, catalog)
        step = max(1, _SCORES_AT_ONCE // catalog)
        return rank_scores(lambda run: score(baskets[run]), step, catalog, count, rest, Filter())[0]

    return propose


def _cosines_of_counts(lexicon: Lexicon, items: Counts, catalog: int) -> _Scorer:
    """Score b by Σ n(a, b) / √(n(a) n(b)) over a basket's items a, where n counts baskets."""
    together: Any = None
    baskets_with = np.zeros(catalog, np.float32)
    for lines in training_lines(lexicon, catalog, _MOST_TOKENS):
        baskets = _as_matrix(lines.mask_words(lines.words < catalog), catalog)
        baskets_with += baskets.sum(axis=0)
        counts = baskets[:, items].T @ baskets
        together = counts if together is None else together + counts
    inverses = 1 / np.sqrt(np.maximum(baskets_with, 1))
    cosines = (together * inverses[items, None] * inverses).tocsr()
    return lambda baskets: (baskets[:, items] @ cosines).toarray()


def _as_matrix(baskets: Sentences, catalog: int) -> Any:
    """Return a sparse matrix with a 1 for each item of each basket."""
    from scipy.sparse import csr_array  # imported late because it is slow

    entries = np.ones(len(baskets.words), np.float32), (baskets.owners, baskets.words)
    return csr_array(entries, (len(baskets.lengths), catalog)).sign()
