"""How well the next item of a held-out sequence is predicted from the items before it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Counts, Doubles
from wordkiln.evaluation.ranked_lists import (
    Ranked,
    joined,
    line_of,
    name_places,
    read_lines,
    stretches,
    training_lines,
)
from wordkiln.evaluation.vectors_under_test import Answers, Test, VectorsUnderTest, coverage
from wordkiln.storage.parquet import DamagedError
from wordkiln.text.token_ids import Sentences
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.neighbours import Filter, rank, row_norms
from wordkiln.vectors.recommending import Preferences
from wordkiln.vectors.revisits import Visits

RANKERS = ("next_item", "popularity", "adjacent_counts", "recent_items")
RANKING_MEASURES = ("recall", "recall_overall", "mrr", "ndcg", "catalog_coverage")
_MOST_TOKENS = 200_000_000  # of the training data, whose adjacent items one task counts
_QUESTIONS_AT_ONCE = 2048


@dataclass(frozen=True)
class SequenceSet(Test):
    blocks: list[pa.Array]  # of lines, or of lists

    def answer(self, tested: VectorsUnderTest) -> Answers:
        """Ask for each item that follows a known one. If it is unknown itself, it is a miss."""
        count = tested.settings.recall_at
        catalog = tested.catalog
        lines = read_lines(tested.lexicon, self.blocks, catalog)
        known = lines.mask_words(lines.words >= 0)
        # Each item's history is a stretch of `known`.
        ends: Counts = np.cumsum(lines.words >= 0) - (lines.words >= 0)
        starts = known.offsets[lines.owners].astype(np.int64)
        asked = np.flatnonzero(starts < ends)
        total = len(lines.words) - len(lines.lengths)

        lists = defaultdict(list)
        if len(asked):
            for ranker, batch in _propose(tested, known, starts[asked], ends[asked]):
                lists[ranker].append(batch)
        wanted = lines.words[asked].astype(np.int64)
        ranked = {ranker: Ranked.of(joined(batches), wanted) for ranker, batches in lists.items()}
        ranked_by = "prediction" if tested.recommender else "cosine"

        def scores(places: Counts) -> dict[str, Any]:
            by_ranker: dict[str, Any] = {name: dict.fromkeys(RANKING_MEASURES) for name in RANKERS}
            if len(places):
                for name, ranking in ranked.items():
                    by_ranker[name] = ranking.measure(places, catalog, total)
            covered = coverage(len(places), total)
            by_ranker["next_item"] |= covered | {"ranked_by": ranked_by}
            return by_ranker | covered | {"k": count}

        def hits(places: Counts) -> Doubles:
            return (ranked["next_item"].ranks[places] > 0).astype(np.float64)

        names = name_places(lines, asked)
        return Answers("next_item.recall", names, scores, hits, line_of(lines, asked))


def _propose(
    tested: VectorsUnderTest, known: Sentences, starts: Counts, ends: Counts
) -> Iterator[tuple[str, Sentences]]:
    """Yield each ranker's lists for the histories known.words[start:end], a batch at a time."""
    count = tested.settings.recall_at
    recommender = tested.recommender
    filled = Sentences(np.unique(known.offsets), known.words)
    along = recommender.predictor.queries_along(filled) if recommender else None
    last_items, which = np.unique(known.words[ends - 1].astype(np.int64), return_inverse=True)
    # A baseline's list is longer by what a history may take out of it.
    longest = min(count + int((ends - starts).max()), tested.catalog)
    adjacent = _most_often_adjacent(tested.lexicon, last_items, tested.catalog, longest)
    norms = row_norms(tested.matrix)

    for first in range(0, len(starts), _QUESTIONS_AT_ONCE):
        batch = slice(first, first + _QUESTIONS_AT_ONCE)
        histories = stretches(known.words.astype(np.int64), starts[batch], ends[batch])
        if recommender:
            queries = None if along is None else along[ends[batch] - 1]
            lists, _ = recommender.recommend(
                histories, count, Filter(), Preferences(), None, queries
            )
        else:
            last = tested.matrix[last_items[which[batch]]]
            lists, _ = rank(last, tested.matrix, count, histories, Filter(), norms)
        yield "next_item", lists

        recent = Visits.of(histories).items
        best_new = recent.heads(0)
        if tested.lexicon.is_by_frequency:
            size = np.minimum(count + recent.lengths, tested.catalog).astype(np.int64)
            best_new = _without(stretches(np.arange(longest), size * 0, size), recent)
            yield "popularity", best_new.heads(count)
        if adjacent:
            best_new = _without(adjacent.take(which[batch]), histories)
            yield "adjacent_counts", best_new.heads(count)
        yield "recent_items", _one_after_the_other(recent, best_new).heads(count)


def _without(lists: Sentences, others: Sentences) -> Sentences:
    """Take the items of each other list out of the list at its place."""
    own, unwanted = ((each.owners << 32) | each.words for each in (lists, others))
    return lists.mask_words(~np.isin(own, unwanted))


def _one_after_the_other(first: Sentences, second: Sentences) -> Sentences:
    order = np.argsort(np.concatenate([first.owners, second.owners]), kind="stable")
    return Sentences(first.offsets + second.offsets, np.append(first.words, second.words)[order])


def _most_often_adjacent(
    lexicon: Lexicon, queries: Counts, catalog: int, count: int
) -> Sentences | None:
    """The items that most often stood next to each query, on either side. Popularity breaks ties.

    None if the training sequences are not at hand, or are too many.
    """
    try:
        counts = _adjacent_counts(lexicon, queries, catalog)
    except (DamagedError, FileNotFoundError):
        return None
    popular = np.arange(count)  # rows are in the order of frequency
    lists = []
    for number in range(len(queries)):
        row = slice(*counts.indptr[number : number + 2])
        seen = counts.indices[row][np.lexsort((counts.indices[row], -counts.data[row]))][:count]
        lists.append(np.concatenate([seen, popular[~np.isin(popular, seen)]])[:count])
    offsets = np.arange(len(queries) + 1, dtype=np.int32) * count
    return Sentences(offsets, np.concatenate(lists).astype(np.int32))


def _adjacent_counts(lexicon: Lexicon, queries: Counts, catalog: int) -> Any:
    from scipy.sparse import csr_array  # imported late because it is slow

    place_of = np.full(catalog + 1, -1)  # the last is for unknown items
    place_of[queries] = np.arange(len(queries))
    total = csr_array((len(queries), catalog), dtype=np.int32)
    for lines in training_lines(lexicon, catalog, _MOST_TOKENS):
        firsts = np.delete(np.arange(len(lines.words)), lines.offsets[1:] - 1)
        pairs = np.stack([lines.words[firsts], lines.words[firsts + 1]])
        first, second = np.hstack([pairs, pairs[::-1]])
        counted = (place_of[first] >= 0) & (second < catalog) & (first != second)
        entries = np.ones(counted.sum(), np.int32), (place_of[first[counted]], second[counted])
        total += csr_array(entries, total.shape)
    return total
