"""The examples of a classifier: the features of each text, with its labels and its weight."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.random import Generator

from wordkiln.arrays import Counts, Floats, Ids
from wordkiln.corpus.examples.distinct_ids import DistinctIds
from wordkiln.kernels.weighted_texts import Texts
from wordkiln.storage.parquet import bit_packed
from wordkiln.text.arrow import contiguous
from wordkiln.text.token_ids import Sentences

# A feature is named by its row in the table `word`. Every epoch reads them all, and Parquet reads
# bytes several times as fast as lists, so a text's features are the bytes of an int32 array.
SCHEMA = pa.schema(
    [
        ("features", pa.binary()),
        ("scale", pa.float32()),
        ("labels", pa.list_(pa.int32())),
        ("weight", pa.float32()),
    ]
)
_ENCODING = bit_packed(["labels.list.element"])


class LabelledTexts(NamedTuple):
    texts: Texts
    labels: Sentences
    weights: Floats

    @staticmethod
    def storage() -> tuple[pa.Schema, dict[str, Any]]:
        return SCHEMA, _ENCODING

    @staticmethod
    def from_table(chunk: pa.Table) -> "LabelledTexts":
        texts = Texts(*_unpacked(contiguous(chunk["features"])), np.array(chunk["scale"]))
        return LabelledTexts(
            texts, Sentences.from_arrow(chunk["labels"]), np.array(chunk["weight"])
        )

    @staticmethod
    def shuffled(
        chunks: Sequence["LabelledTexts"], word_counts: Counts, random: Generator
    ) -> list["LabelledTexts"]:
        """Deal the labels out again at random, with their weights."""
        labels = joined_labels(chunks)
        weights = np.concatenate([chunk.weights for chunk in chunks])
        ends = np.cumsum([len(chunk.weights) for chunk in chunks])
        dealt = np.split(random.permutation(len(weights)), ends[:-1])
        return [
            LabelledTexts(chunk.texts, labels.take(rows), weights[rows])
            for chunk, rows in zip(chunks, dealt, strict=True)
        ]

    def distinct_ids(self) -> DistinctIds:
        return DistinctIds.of(self.texts.features)

    def renumbered(self, words: Ids, contexts: Ids) -> "LabelledTexts":
        return self._replace(texts=self.texts._replace(features=words.take(self.texts.features)))


def packed(features: Sentences) -> pa.BinaryArray:
    buffers = map(pa.py_buffer, (4 * features.offsets, features.words))
    return pa.Array.from_buffers(pa.binary(), len(features.lengths), [None, *buffers])


def _unpacked(cells: pa.BinaryArray) -> Sentences:
    _, stored_offsets, content = cells.buffers()
    offsets = np.frombuffer(stored_offsets, np.int32, len(cells) + 1, 4 * cells.offset) // 4
    features = np.frombuffer(content, np.int32, offsets[-1] - offsets[0], 4 * offsets[0])
    return Sentences(offsets - offsets[0], features.copy())


def joined_labels(chunks: Sequence[LabelledTexts]) -> Sentences:
    return Sentences.from_arrow(pa.concat_arrays([chunk.labels.to_arrow() for chunk in chunks]))
