"""How well the next item of a held-out sequence is predicted from the item before it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wordkiln.arrays import Counts
from wordkiln.evaluation import baselines
from wordkiln.evaluation.vectors_under_test import VectorsUnderTest, coverage
from wordkiln.text.token_ids import Sentences
from wordkiln.vectors.neighbours import unit_rows
from wordkiln.vectors.prediction import NoPredictionError
from wordkiln.vectors.ranking import Filter, rank
from wordkiln.vectors.word_vectors import WordVectors

RANKERS = ("next_item", "popularity", "adjacent_counts")
RANKING_MEASURES = ("recall", "recall_overall", "mrr", "ndcg", "catalog_coverage")


@dataclass(frozen=True)
class SequenceSet:
    blocks: list[pa.Array]  # of lines, or of lists
    is_event_table: bool = False

    def score(self, tested: VectorsUnderTest) -> dict[str, Any]:
        record, count = tested.record, tested.settings.recall_at
        pairs, is_last = map(
            np.concatenate, zip(*(_pairs(record, b) for b in self.blocks), strict=True)
        )
        scores = _score_last_pairs(record, pairs[is_last], count) | _score_all(record, pairs, count)
        return scores | {"from_events": self.is_event_table}


def _pairs(record: WordVectors, texts: pa.Array) -> tuple[Counts, NDArray[np.bool_]]:
    """The rows of all adjacent items, and which pairs end a sequence."""
    block = record.analyser.block(texts)
    rows = record.rows_of(block.spellings.to_pylist())[block.lines.words]
    ends = np.zeros(len(rows), np.bool_)
    ends[block.lines.offsets[1:] - 1] = True
    firsts = np.flatnonzero(~ends)
    return np.stack([rows[firsts], rows[firsts + 1]], axis=1), ends[firsts + 1]


def _score_last_pairs(record: WordVectors, pairs: Counts, count: int) -> dict[str, Any]:
    """By cosine, where both items are known. `recall_popular` names the k most frequent others."""
    before, last = pairs[(pairs >= 0).all(axis=1) & (pairs[:, 0] != pairs[:, 1])].T
    found = dict.fromkeys(("recall", "recall_popular"))
    if len(last):
        queries, which = np.unique(before, return_inverse=True)
        found["recall"] = _measure(_nearest(record, queries, count), which, last, 1)["recall"]
    if len(last) and record.is_by_frequency:
        found["recall_popular"] = float((last - (before < last) < count).mean())
    return found | coverage(len(last), len(pairs)) | {"k": count}


def _score_all(record: WordVectors, pairs: Counts, count: int) -> dict[str, Any]:
    """An unknown next item is a miss. A repeat is not asked, as it is never recommended."""
    try:
        predictor, catalog = record.predictor, len(record.predictor.rows)
    except NoPredictionError:
        predictor, catalog = None, len(record)
    firsts = pairs[:, 0]
    before, after = pairs[(firsts >= 0) & (firsts < catalog) & (firsts != pairs[:, 1])].T
    (queries, which), lists = np.unique(before, return_inverse=True), dict.fromkeys(RANKERS)
    if len(queries):
        lists["next_item"] = (
            predictor.recommend(Sentences.singly(queries), count, Filter())[0]
            if predictor
            else _nearest(record, queries, count)
        )
        if record.is_by_frequency:
            lists["popularity"] = baselines.most_popular(queries, catalog, count)
        lists["adjacent_counts"] = baselines.most_often_adjacent(record, queries, catalog, count)
    scores = {name: _measure(each, which, after, catalog) for name, each in lists.items()}
    for own in scores.values():  # this one does not rise when a model knows fewer items
        own["recall_overall"] = own["recall"] and own["recall"] * len(after) / len(pairs)
    ranked_by = {"ranked_by": "prediction" if predictor else "cosine"}
    scores["next_item"] |= coverage(len(after), len(pairs)) | ranked_by
    return scores


def _nearest(record: WordVectors, queries: Counts, count: int) -> Sentences:
    unit, given = unit_rows(record.vectors[queries]), Sentences.singly(queries)
    return rank(unit, record.vectors, count, given, Filter(), unit_rows)[0]


def _measure(
    lists: Sentences | None, which: Counts, wanted: Counts, catalog: int
) -> dict[str, Any]:
    """Pair p wants the item wanted[p] in list which[p]. With one right item, the ideal DCG is 1."""
    if lists is None:
        return dict.fromkeys(RANKING_MEASURES)
    owners = np.repeat(np.arange(len(lists.lengths)), lists.lengths)
    listed, asked = (owners << 32) + lists.words, (which << 32) + wanted
    order = np.argsort(listed)
    places = order[np.searchsorted(listed, asked[np.isin(asked, listed)], sorter=order)]
    ranks = places - lists.offsets[owners[places]] + 1
    gains = {"recall": len(ranks), "mrr": (1 / ranks).sum(), "ndcg": (1 / np.log2(ranks + 1)).sum()}
    found = {name: float(total / len(wanted)) for name, total in gains.items()}
    return found | {"catalog_coverage": len(np.unique(lists.words)) / catalog}
