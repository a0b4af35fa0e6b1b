"""The examples of a distilled model: one row per text, with its token ids and its target vector."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.random import Generator

from wordkiln.arrays import Counts, Floats, Ids
from wordkiln.corpus.examples.distinct_ids import DistinctIds
from wordkiln.storage.parquet import bit_packed
from wordkiln.text.token_ids import Sentences, shuffle_words

SCHEMA = pa.schema([("words", pa.list_(pa.int32())), ("target", pa.list_(pa.float32()))])
ENCODING = bit_packed(["words.list.element"])


class TextTargets(NamedTuple):
    texts: Sentences  # none is empty, and each is sorted
    targets: Floats  # of unit length

    @staticmethod
    def storage() -> tuple[pa.Schema, dict[str, Any]]:
        return SCHEMA, ENCODING

    @staticmethod
    def from_table(chunk: pa.Table) -> "TextTargets":
        numbers = np.array(chunk["target"].combine_chunks().flatten())
        return TextTargets(Sentences.from_arrow(chunk["words"]), numbers.reshape(len(chunk), -1))

    @staticmethod
    def shuffled(
        chunks: Sequence["TextTargets"], word_counts: Counts, random: Generator
    ) -> list["TextTargets"]:
        mixed = shuffle_words([chunk.texts for chunk in chunks], random)
        return [
            chunk._replace(texts=own.sorted()) for chunk, own in zip(chunks, mixed, strict=True)
        ]

    def distinct_ids(self) -> DistinctIds:
        return DistinctIds.of(self.texts.words)

    def renumbered(self, words: Ids, contexts: Ids) -> "TextTargets":
        return self._replace(texts=self.texts._replace(words=words.take(self.texts.words)))

    def to_table(self) -> pa.Table:
        offsets = np.arange(len(self.targets) + 1) * self.targets.shape[1]
        targets = pa.ListArray.from_arrays(offsets, self.targets.ravel())
        return pa.table([self.texts.to_arrow(), targets], schema=SCHEMA)
