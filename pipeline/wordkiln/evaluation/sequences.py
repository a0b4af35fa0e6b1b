"""How well the next item of a held-out sequence is predicted from the items before it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Counts
from wordkiln.evaluation import baselines
from wordkiln.evaluation.vectors_under_test import VectorsUnderTest, coverage
from wordkiln.text.token_ids import LONGEST_SENTENCE, Sentences
from wordkiln.vectors.contextual import TOKENS_AT_ONCE
from wordkiln.vectors.neighbours import unit_rows
from wordkiln.vectors.prediction import HistoryPredictor, NoPredictionError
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
        lines = Sentences.from_arrow(pa.concat_arrays([_rows(record, b) for b in self.blocks]))
        ends = np.zeros(len(lines.words), np.bool_)
        ends[lines.offsets[1:] - 1] = True
        firsts = np.flatnonzero(~ends)
        pairs = np.stack([lines.words[firsts], lines.words[firsts + 1]], axis=1, dtype=np.int64)
        scores = _score_last_pairs(record, pairs[ends[firsts + 1]], count)
        scores |= _score_all(record, lines, firsts, count)
        return scores | {"from_events": self.is_event_table}


def _rows(record: WordVectors, texts: pa.Array) -> pa.ListArray:
    """The rows of each sequence's items, with -1 for an unknown one."""
    block = record.analyser.block(texts)
    rows = record.rows_of(block.spellings.to_pylist()).astype(np.int32)[block.lines.words]
    return Sentences(block.lines.offsets, rows).to_arrow()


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


def _score_all(record: WordVectors, lines: Sentences, firsts: Counts, count: int) -> dict[str, Any]:
    """An unknown next item is a miss. A repeat is not asked, as it is never recommended.

    `firsts` are the places of the items that have a next one.
    """
    try:
        predictor, catalog = record.predictor, len(record.predictor.outputs)
    except NoPredictionError:
        predictor, catalog = None, len(record)
    items = lines.words.astype(np.int64)
    is_known = (items >= 0) & (items < catalog)
    asked = firsts[is_known[firsts] & (items[firsts] != items[firsts + 1])]
    (queries, which), after = np.unique(items[asked], return_inverse=True), items[asked + 1]
    lists, own_list = dict.fromkeys(RANKERS), dict.fromkeys(RANKERS, which)
    ranked_by = "prediction" if predictor else "cosine"
    if len(queries):
        if isinstance(predictor, HistoryPredictor):
            lists["next_item"] = _after_each(predictor, lines.keep_words(is_known), count)
            own_list["next_item"], ranked_by = np.cumsum(is_known)[asked] - 1, "history"
        elif predictor:
            lists["next_item"] = predictor.recommend(Sentences.singly(queries), count, Filter())[0]
        else:
            lists["next_item"] = _nearest(record, queries, count)
        if record.is_by_frequency:
            lists["popularity"] = baselines.most_popular(queries, catalog, count)
        lists["adjacent_counts"] = baselines.most_often_adjacent(record, queries, catalog, count)
    scores = {name: _measure(each, own_list[name], after, catalog) for name, each in lists.items()}
    for own in scores.values():  # this one does not rise when a model knows fewer items
        own["recall_overall"] = own["recall"] and own["recall"] * len(after) / len(firsts)
    scores["next_item"] |= coverage(len(after), len(firsts)) | {"ranked_by": ranked_by}
    return scores


def _after_each(predictor: HistoryPredictor, histories: Sentences, count: int) -> Sentences:
    """A list after each item. It leaves out only that item, as the other rankers' lists do."""

    def ranked(run: Sentences) -> pa.ListArray:
        queries, given = predictor.after_each_item(run), Sentences.singly(run.words)
        return rank(queries, predictor.outputs, count, given, Filter())[0].to_arrow()

    runs = histories.cut(LONGEST_SENTENCE).chunks(TOKENS_AT_ONCE)
    return Sentences.from_arrow(pa.concat_arrays([*map(ranked, runs)]))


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
    return found | {
        "catalog_coverage": len(np.unique(lists.take(np.unique(which)).words)) / catalog
    }
