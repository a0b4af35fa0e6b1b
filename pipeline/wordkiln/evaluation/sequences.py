"""How well the next item of a held-out sequence is predicted from the items before it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Counts, Doubles, Floats
from wordkiln.corpus.examples.example_files import Examples
from wordkiln.corpus.examples.sentences import SentenceChunk
from wordkiln.evaluation.vectors_under_test import Answers, Test, VectorsUnderTest, coverage
from wordkiln.storage.manifest import Manifest
from wordkiln.storage.parquet import DamagedError
from wordkiln.text.token_ids import Sentences
from wordkiln.vectors.embeddings import (
    predictor_of,
)
from wordkiln.vectors.lexicon import Lexicon, Provenance
from wordkiln.vectors.neighbours import Filter, rank, row_norms
from wordkiln.vectors.prediction import NoPredictionError, Predictor

RANKERS = ("next_item", "popularity", "adjacent_counts")
RANKING_MEASURES = ("recall", "recall_overall", "mrr", "ndcg", "catalog_coverage")
_ID_FACTOR = 1_000_000_007
_MOST_TOKENS = 200_000_000  # of the training data, whose adjacent items one task counts


@dataclass(frozen=True)
class SequenceSet(Test):
    blocks: list[pa.Array]  # of lines, or of lists

    def answer(self, tested: VectorsUnderTest) -> Answers:
        """Ask for the second item of each adjacent pair. If that is unknown, it is a miss.

        A pair is not asked if its first item is unknown, or if it repeats one item, which is never
        recommended.
        """
        count = tested.settings.recall_at
        try:
            predictor = predictor_of(tested.vectors)
        except NoPredictionError:
            predictor = None
        catalog = len(predictor.outputs) if predictor else len(tested.vectors)

        blocks = [_rows(tested.lexicon, block) for block in self.blocks]
        lines = Sentences.from_arrow(pa.concat_arrays(blocks))
        items = lines.words.astype(np.int64)
        is_known = (items >= 0) & (items < catalog)
        firsts = np.delete(np.arange(len(items)), lines.offsets[1:] - 1)
        asked = firsts[is_known[firsts] & (items[firsts] != items[firsts + 1])]
        queries, which = np.unique(items[asked], return_inverse=True)
        wanted = items[asked + 1]

        ranked: dict[str, _Ranked] = {}
        ranked_by = "prediction" if predictor else "cosine"
        if len(queries):
            histories = lines.keep_words(is_known)
            if predictor and (lists := _after_each_item(predictor, histories, count)):
                ranked_by = "history"
                ranked["next_item"] = _Ranked.of(lists, np.cumsum(is_known)[asked] - 1, wanted)
            else:
                lists = _after_single_items(predictor, tested.matrix, queries, count)
                ranked["next_item"] = _Ranked.of(lists, which, wanted)
            if tested.lexicon.is_by_frequency:
                lists = _most_popular(queries, catalog, count)
                ranked["popularity"] = _Ranked.of(lists, which, wanted)
            if lists := _most_often_adjacent(tested.lexicon.provenance, queries, catalog, count):
                ranked["adjacent_counts"] = _Ranked.of(lists, which, wanted)

        def scores(places: Counts) -> dict[str, Any]:
            by_ranker: dict[str, Any] = {name: dict.fromkeys(RANKING_MEASURES) for name in RANKERS}
            if len(places):
                for name, ranking in ranked.items():
                    by_ranker[name] = ranking.measure(places, catalog, len(firsts))
            covered = coverage(len(places), len(firsts))
            by_ranker["next_item"] |= covered | {"ranked_by": ranked_by}
            return by_ranker | covered | {"k": count}

        def hits(places: Counts) -> Doubles:
            return (ranked["next_item"].ranks[places] > 0).astype(np.float64)

        return Answers("next_item.recall", _pair_ids(lines, asked), scores, hits, which)


def _rows(lexicon: Lexicon, texts: pa.Array) -> pa.ListArray:
    """Return the rows of each sequence's items, with -1 for an unknown one."""
    block = lexicon.analyser.block(texts)
    rows = lexicon.rows(block.spellings.to_pylist()).astype(np.int32)[block.lines.words]
    return Sentences(block.lines.offsets, rows).to_arrow()


def _pair_ids(lines: Sentences, firsts: Counts) -> Counts:
    """Name each pair by its line, its place and the line's length, in which models may differ."""
    line = np.searchsorted(lines.offsets, firsts, "right") - 1
    place = firsts - lines.offsets[line]
    return np.asarray((line * _ID_FACTOR + lines.lengths[line]) * _ID_FACTOR + place)


def _after_each_item(predictor: Predictor, histories: Sentences, count: int) -> Sentences | None:
    """Return a list after each item, if the model reads histories in order.

    A list leaves out only that item, as the other rankers' lists do.
    """
    runs = predictor.queries_along(histories)
    if runs is None:
        return None
    lists = []
    for run, queries in runs:
        best, _ = rank(queries, predictor.outputs, count, Sentences.singly(run.words), Filter())
        lists.append(best.to_arrow())
    return Sentences.from_arrow(pa.concat_arrays(lists))


def _after_single_items(
    predictor: Predictor | None, matrix: Floats, items: Counts, count: int
) -> Sentences:
    """Return what the model recommends for each item. Without a predictor, the nearest stand in."""
    given = Sentences.singly(items)
    if predictor:
        return predictor.recommend(given, count, Filter())[0]
    return rank(matrix[items], matrix, count, given, Filter(), row_norms(matrix))[0]


class _Ranked(NamedTuple):
    lists: Sentences
    which: Counts  # the list of each pair
    ranks: Counts  # of each pair's second item in its list, from 1; 0 for a miss

    @staticmethod
    def of(lists: Sentences, which: Counts, wanted: Counts) -> "_Ranked":
        owners = np.repeat(np.arange(len(lists.lengths)), lists.lengths)
        listed = (owners << 32) + lists.words
        asked = (which << 32) + wanted
        order = np.argsort(listed)
        is_hit = np.isin(asked, listed)
        ranks = np.zeros_like(wanted)
        places = order[np.searchsorted(listed, asked[is_hit], sorter=order)]
        ranks[is_hit] = places - lists.offsets[owners[places]] + 1
        return _Ranked(lists, which, ranks)

    def measure(self, places: Counts, catalog: int, total: int) -> dict[str, Any]:
        """Score some of the pairs. With one right item, the ideal DCG is 1."""
        ranks = self.ranks[places][self.ranks[places] > 0]
        proposed = self.lists.take(np.unique(self.which[places])).words
        return {
            "recall": len(ranks) / len(places),
            "recall_overall": len(ranks) / total,  # it does not rise when a model knows fewer items
            "mrr": float((1 / ranks).sum() / len(places)),
            "ndcg": float((1 / np.log2(ranks + 1)).sum() / len(places)),
            "catalog_coverage": len(np.unique(proposed)) / catalog,
        }


def _most_popular(queries: Counts, catalog: int, count: int) -> Sentences:
    """Propose the most frequent other items. Rows are in the order of frequency."""
    rows = np.arange(min(count, catalog - 1))
    others = rows + (rows >= queries[:, None])
    offsets = np.arange(len(queries) + 1, dtype=np.int32) * len(rows)
    return Sentences(offsets, others.ravel().astype(np.int32))


def _most_often_adjacent(
    provenance: Provenance | None, queries: Counts, catalog: int, count: int
) -> Sentences | None:
    """The items that most often stood next to each query, on either side. Popularity breaks ties.

    None if the training sequences are not at hand, or are too many.
    """
    if (counts := _adjacent_counts(provenance, queries, catalog)) is None:
        return None
    popular = _most_popular(queries, catalog, count)
    lists = []
    for number, fallback in enumerate(popular.words.reshape(len(queries), -1)):
        row = slice(*counts.indptr[number : number + 2])
        seen = counts.indices[row][np.lexsort((counts.indices[row], -counts.data[row]))][:count]
        lists.append(np.concatenate([seen, fallback[~np.isin(fallback, seen)]])[: len(fallback)])
    return Sentences(popular.offsets, np.concatenate(lists).astype(np.int32))


def _adjacent_counts(provenance: Provenance | None, queries: Counts, catalog: int) -> Any:
    from scipy.sparse import csr_array  # imported late because it is slow

    if not provenance or not (manifest := Manifest.read(provenance.encoded)):
        return None
    parts = [part for part in manifest.parts if part.use in ("examples", "held_out")]
    if not parts or manifest.counts["tokens"] > _MOST_TOKENS:
        return None
    place_of = np.full(catalog + 1, -1)  # the last is for unknown items
    place_of[queries] = np.arange(len(queries))
    total = csr_array((len(queries), catalog), dtype=np.int32)
    try:
        for part in parts:
            chunks = Examples(provenance.encoded, SentenceChunk).read([part])
            pairs = np.hstack([_adjacent(chunk.all_words(catalog)) for chunk in chunks])
            first, second = np.minimum(np.hstack([pairs, pairs[::-1]]), catalog)
            counted = (place_of[first] >= 0) & (second < catalog) & (first != second)
            entries = np.ones(counted.sum(), np.int32), (place_of[first[counted]], second[counted])
            total += csr_array(entries, total.shape)
    except (DamagedError, FileNotFoundError):  # stages may be deleted at any time
        return None
    return total


def _adjacent(sentences: Sentences) -> Counts:
    firsts = np.delete(np.arange(len(sentences.words)), sentences.offsets[1:] - 1)
    return np.stack([sentences.words[firsts], sentences.words[firsts + 1]])
