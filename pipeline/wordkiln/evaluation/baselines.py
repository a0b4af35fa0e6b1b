"""Recommendations without a model, which the sequence test gives beside the model's."""

from typing import Any

import numpy as np

from wordkiln.arrays import Counts
from wordkiln.corpus.examples.example_files import Examples
from wordkiln.corpus.examples.sentences import SentenceChunk
from wordkiln.storage.manifest import Manifest
from wordkiln.storage.parquet import DamagedError
from wordkiln.text.token_ids import Sentences
from wordkiln.vectors.word_vectors import WordVectors

MOST_TOKENS = 200_000_000  # one task counts them


def most_popular(queries: Counts, catalog: int, count: int) -> Sentences:
    """Rows are in the order of frequency."""
    rows = np.arange(min(count, catalog - 1))
    others = rows + (rows >= queries[:, None])
    offsets = np.arange(len(queries) + 1, dtype=np.int32) * len(rows)
    return Sentences(offsets, others.ravel().astype(np.int32))


def most_often_adjacent(
    record: WordVectors, queries: Counts, catalog: int, count: int
) -> Sentences | None:
    """The items that most often stood next to each query, on either side. Popularity breaks ties.

    None if the training sequences are not at hand, or are too many.
    """
    if (counts := _adjacent_counts(record, queries, catalog)) is None:
        return None
    popular, lists = most_popular(queries, catalog, count), []
    for number, fallback in enumerate(popular.words.reshape(len(queries), -1)):
        own = slice(*counts.indptr[number : number + 2])
        seen = counts.indices[own][np.lexsort((counts.indices[own], -counts.data[own]))][:count]
        lists.append(np.concatenate([seen, fallback[~np.isin(fallback, seen)]])[: len(fallback)])
    return Sentences(popular.offsets, np.concatenate(lists).astype(np.int32))


def _adjacent_counts(record: WordVectors, queries: Counts, catalog: int) -> Any:
    from scipy.sparse import csr_array  # imported late because it is slow

    if not record.provenance or not (manifest := Manifest.read(record.provenance.encoded)):
        return None
    parts = [part for part in manifest.parts if part.use in ("examples", "held_out")]
    if not parts or manifest.counts["tokens"] > MOST_TOKENS:
        return None
    place_of = np.full(catalog + 1, -1)  # the last is for unknown items
    place_of[queries] = np.arange(len(queries))
    total = csr_array((len(queries), catalog), dtype=np.int32)
    try:
        for part in parts:
            chunks = Examples(record.provenance.encoded, SentenceChunk).read([part])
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
