"""Counts in how many texts each n-gram is, and keeps the most frequent. No task holds them all."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Counts, Ids
from wordkiln.corpus.stages.token_files import TokenFile
from wordkiln.engines.base import Engine
from wordkiln.engines.buckets import by_bucket
from wordkiln.models.classifier.features import (
    SCHEMA,
    ngrams_of_lines,
    ngrams_of_words,
)
from wordkiln.models.classifier.settings import ClassifierSettings
from wordkiln.storage.location import Location
from wordkiln.text.vocabulary import Vocabulary

NGRAMS_A_PARTITION = 8 << 20
_SPARE_NGRAMS = 1000


def count_ngrams(
    engine: Engine,
    files: Sequence[TokenFile],
    vocabulary: Location,
    tokens: int,
    settings: ClassifierSettings,
) -> pa.Table:
    """Return at most `model.max_ngrams`. N-grams of equal counts are all kept, or none of them."""
    partitions = math.ceil(tokens * max(1, settings.word_ngrams - 1) / NGRAMS_A_PARTITION)
    counter = _Counter(settings, vocabulary, partitions)
    results = engine.shuffle(counter.scatter, [None, *files], counter.gather, partitions, "n-grams")
    ngrams = pa.concat_tables(table for table, _ in results)
    documents = ngrams["documents"].to_numpy()
    too_rare = max(_too_rare(documents, settings.max_ngrams), *(count for _, count in results))
    return ngrams.filter(documents > too_rare).sort_by("bucket")


@dataclass(frozen=True)
class _Counter:
    settings: ClassifierSettings
    vocabulary: Location
    partitions: int

    def scatter(self, file: TokenFile | None) -> Iterator[tuple[int, pa.Table]]:
        """Count the word n-grams of a file. None stands for the characters of the vocabulary."""
        if file is None:
            words = Vocabulary.cached(self.vocabulary)
            assert words.document_counts is not None
            offsets, buckets = ngrams_of_words(self.settings, words.words)
            counted = _add_up(buckets, np.repeat(words.document_counts, np.diff(offsets)))
        else:
            block = file.read()
            ngrams = ngrams_of_lines(self.settings, block.spellings, block.lines)
            keys = np.sort(ngrams.words.astype(np.int64) << 32 | ngrams.owners)
            counted = _sum_runs(keys >> 32, np.diff(keys, prepend=-1) != 0)
        return by_bucket(counted, counted["bucket"].to_numpy() % self.partitions)

    def gather(self, _: int, pieces: Iterable[pa.Table]) -> tuple[pa.Table, int]:
        """Return twice this partition's share of the n-grams, and the highest count left out."""
        received = pa.concat_tables([SCHEMA.empty_table(), *pieces])
        totals = _add_up(*(column.to_numpy() for column in received.columns))
        documents = totals["documents"].to_numpy()
        most = 2 * self.settings.max_ngrams // self.partitions + _SPARE_NGRAMS
        too_rare = _too_rare(documents, most)
        return totals.filter(documents > too_rare), too_rare


def _add_up(buckets: Ids, documents: Counts) -> pa.Table:
    order = np.argsort(buckets, kind="stable")
    return _sum_runs(buckets[order], documents[order])


def _sum_runs(buckets: Ids | Counts, documents: np.ndarray) -> pa.Table:
    firsts = np.flatnonzero(np.diff(buckets, prepend=-1))
    totals = np.add.reduceat(documents, firsts, dtype=np.int64)
    return pa.table([buckets[firsts].astype(np.int32), totals], schema=SCHEMA)


def _too_rare(documents: Counts, most: int) -> int:
    """Return the lowest count that at most `most` n-grams exceed."""
    return int(-np.partition(-documents, most)[most]) if len(documents) > most else 0
