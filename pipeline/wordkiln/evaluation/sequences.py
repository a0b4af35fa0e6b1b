"""How well the next item of a held-out sequence is predicted from the items before it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Counts, Doubles
from wordkiln.evaluation import baselines
from wordkiln.evaluation.answers import Answers, Test
from wordkiln.evaluation.vectors_under_test import VectorsUnderTest, coverage
from wordkiln.models.language.contextual import TOKENS_AT_ONCE
from wordkiln.text.token_ids import LONGEST_SENTENCE, Sentences
from wordkiln.vectors.neighbours import unit_rows
from wordkiln.vectors.prediction import HistoryPredictor, NoPredictionError
from wordkiln.vectors.ranking import Filter, rank
from wordkiln.vectors.word_vectors import WordVectors

RANKERS = ("next_item", "popularity", "adjacent_counts")
RANKING_MEASURES = ("recall", "recall_overall", "mrr", "ndcg", "catalog_coverage")
_ID_FACTOR = 1_000_000_007


@dataclass(frozen=True)
class SequenceSet(Test):
    blocks: list[pa.Array]  # of lines, or of lists
    is_event_table: bool = False

    def answer(self, tested: VectorsUnderTest) -> list[Answers]:
        record, count = tested.record, tested.settings.recall_at
        lines = Sentences.from_arrow(pa.concat_arrays([_rows(record, b) for b in self.blocks]))
        ends = np.zeros(len(lines.words), np.bool_)
        ends[lines.offsets[1:] - 1] = True
        firsts, details = np.flatnonzero(~ends), {"k": count, "from_events": self.is_event_table}
        last = _answer_last_pairs(record, lines, firsts[ends[firsts + 1]], count)
        with_details = last._replace(scores=lambda places: last.scores(places) | details)
        return [with_details, _answer_all(record, lines, firsts, count)]


def _rows(record: WordVectors, texts: pa.Array) -> pa.ListArray:
    """The rows of each sequence's items, with -1 for an unknown one."""
    block = record.analyser.block(texts)
    rows = record.rows_of(block.spellings.to_pylist()).astype(np.int32)[block.lines.words]
    return Sentences(block.lines.offsets, rows).to_arrow()


def _pair_ids(lines: Sentences, firsts: Counts) -> Counts:
    """The length is part of the id, because two models may split a line differently."""
    line = np.searchsorted(lines.offsets, firsts, "right") - 1
    place = firsts - lines.offsets[line]
    return np.asarray((line * _ID_FACTOR + lines.lengths[line]) * _ID_FACTOR + place)


def _answer_last_pairs(
    record: WordVectors, lines: Sentences, firsts: Counts, count: int
) -> Answers:
    """By cosine, where both items are known. `recall_popular` names the k most frequent others."""
    items = lines.words.astype(np.int64)
    before, last = items[firsts], items[firsts + 1]
    asked = firsts[(before >= 0) & (last >= 0) & (before != last)]
    before, last, hits = items[asked], items[asked + 1], np.zeros(len(asked))
    if len(asked):
        queries, which = np.unique(before, return_inverse=True)
        hits[:] = _Ranked.of(_nearest(record, queries, count), which, last).ranks > 0

    def scores(places: Counts) -> dict[str, Any]:
        found = dict.fromkeys(("recall", "recall_popular"))
        if len(places):
            found["recall"] = float(hits[places].mean())
        if len(places) and record.is_by_frequency:
            found["recall_popular"] = float((last - (before < last) < count)[places].mean())
        return found | coverage(len(places), len(firsts))

    return Answers("recall", _pair_ids(lines, asked), scores, hits.take, before)


def _answer_all(record: WordVectors, lines: Sentences, firsts: Counts, count: int) -> Answers:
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
    ranked = {
        name: _Ranked.of(each, own_list[name], after)
        for name, each in lists.items()
        if each is not None
    }

    def scores(places: Counts) -> dict[str, Any]:
        found: dict[str, Any] = {name: dict.fromkeys(RANKING_MEASURES) for name in RANKERS}
        if len(places):
            found |= {
                name: one.measure(places, catalog, len(firsts)) for name, one in ranked.items()
            }
        found["next_item"] |= coverage(len(places), len(firsts)) | {"ranked_by": ranked_by}
        return found

    def hits(places: Counts) -> Doubles:
        return (ranked["next_item"].ranks[places] > 0).astype(np.float64)

    return Answers("next_item.recall", _pair_ids(lines, asked), scores, hits, which)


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


class _Ranked(NamedTuple):
    lists: Sentences
    which: Counts  # the list of each pair
    ranks: Counts  # of each pair's second item in its list, from 1; 0 for a miss

    @staticmethod
    def of(lists: Sentences, which: Counts, wanted: Counts) -> "_Ranked":
        owners = np.repeat(np.arange(len(lists.lengths)), lists.lengths)
        listed, asked = (owners << 32) + lists.words, (which << 32) + wanted
        order, is_hit, ranks = np.argsort(listed), np.isin(asked, listed), np.zeros_like(wanted)
        places = order[np.searchsorted(listed, asked[is_hit], sorter=order)]
        ranks[is_hit] = places - lists.offsets[owners[places]] + 1
        return _Ranked(lists, which, ranks)

    def measure(self, places: Counts, catalog: int, total: int) -> dict[str, Any]:
        """With one right item, the ideal DCG is 1."""
        ranks = self.ranks[places][self.ranks[places] > 0]
        proposed = self.lists.take(np.unique(self.which[places])).words
        return {
            "recall": len(ranks) / len(places),
            "recall_overall": len(ranks) / total,  # it does not rise when a model knows fewer items
            "mrr": float((1 / ranks).sum() / len(places)),
            "ndcg": float((1 / np.log2(ranks + 1)).sum() / len(places)),
            "catalog_coverage": len(np.unique(proposed)) / catalog,
        }
