"""The examples of a contrastive model: one row per pair, with the token ids of its texts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.random import Generator
from numpy.typing import NDArray

from wordkiln.arrays import Counts, Ids
from wordkiln.corpus.examples.distinct_ids import DistinctIds
from wordkiln.storage.parquet import COMPRESSED
from wordkiln.text.hashing import mix
from wordkiln.text.token_ids import Sentences, shuffle_words

# `texts` has the anchor, the positive, and then any hard negatives. None is empty.
SCHEMA = pa.schema([("texts", pa.list_(pa.list_(pa.int32())))])


class TextPairs(NamedTuple):
    """Pair p has the texts offsets[p]:offsets[p + 1]."""

    offsets: Ids
    texts: Sentences

    @staticmethod
    def storage() -> tuple[pa.Schema, dict[str, Any]]:
        return SCHEMA, COMPRESSED

    @staticmethod
    def from_table(chunk: pa.Table) -> "TextPairs":
        pairs = chunk["texts"].combine_chunks()
        offsets = pairs.offsets.to_numpy()
        return TextPairs(offsets - offsets[0], Sentences.from_arrow(pairs.flatten()))

    @staticmethod
    def shuffled(
        chunks: Sequence["TextPairs"], word_counts: Counts, random: Generator
    ) -> list["TextPairs"]:
        mixed = shuffle_words([chunk.texts for chunk in chunks], random)
        return [chunk._replace(texts=own) for chunk, own in zip(chunks, mixed, strict=True)]

    def distinct_ids(self) -> DistinctIds:
        return DistinctIds.of(self.texts.words)

    def renumbered(self, words: Ids, contexts: Ids) -> "TextPairs":
        return self._replace(texts=self.texts._replace(words=words.take(self.texts.words)))

    def to_table(self) -> pa.Table:
        pairs = pa.ListArray.from_arrays(self.offsets, self.texts.to_arrow())
        return pa.table([pairs], schema=SCHEMA)

    def batch(self, pairs: Counts) -> Sentences:
        """The anchors of some pairs, then their positives, and then all their negatives."""
        starts, counts = self.offsets[pairs], np.diff(self.offsets)[pairs] - 2
        negatives = np.repeat(starts + 2, counts) + places_within(counts)
        return self.texts.take(np.concatenate([starts, starts + 1, negatives]))


def hash_texts(texts: Sentences) -> Counts:
    """Texts with the same tokens in any order have the same vector, and the same hash."""
    low = mix(texts.words.astype(np.uint32) + np.uint32(1))
    both = low.astype(np.int64) | mix(~low).astype(np.int64) << 32
    return np.asarray(np.add.reduceat(both, texts.offsets[:-1]))


def places_within(sizes: NDArray[Any]) -> Counts:
    """[2, 3] gives [0, 1, 0, 1, 2]."""
    return np.asarray(np.arange(int(sizes.sum())) - np.repeat(np.cumsum(sizes) - sizes, sizes))
