"""The examples of doc2vec: one row per document, with its id and its lines of word ids."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.random import Generator

from wordkiln.arrays import Counts, Ids
from wordkiln.corpus.examples.distinct_ids import DistinctIds
from wordkiln.storage.parquet import COMPRESSED
from wordkiln.text.token_ids import Sentences, shuffle_words

SCHEMA = pa.schema([("id", pa.string()), ("lines", pa.list_(pa.list_(pa.int32())))])
TAIL = 0.1  # the fraction at the end of each line that `split_tails` holds out


class DocumentLines(NamedTuple):
    """Document d is the lines offsets[d]:offsets[d + 1]."""

    offsets: Ids
    lines: Sentences

    @staticmethod
    def storage() -> tuple[pa.Schema, dict[str, Any]]:
        return SCHEMA, COMPRESSED

    @staticmethod
    def from_table(chunk: pa.Table) -> "DocumentLines":
        documents = chunk["lines"].combine_chunks()
        offsets = documents.offsets.to_numpy()
        return DocumentLines(offsets - offsets[0], Sentences.from_arrow(documents.flatten()))

    @staticmethod
    def gather(lines: pa.Table) -> tuple[pa.StringArray, "DocumentLines"]:
        """Group rows of `id` and `words` into documents. A document's lines must be adjacent."""
        names = pc.run_end_encode(lines["id"].combine_chunks())
        offsets = np.concatenate([[0], names.run_ends.to_numpy()]).astype(np.int32)
        return names.values, DocumentLines(offsets, Sentences.from_arrow(lines["words"]))

    @staticmethod
    def shuffled(
        chunks: Sequence["DocumentLines"], word_counts: Counts, random: Generator
    ) -> list["DocumentLines"]:
        mixed = shuffle_words([chunk.lines for chunk in chunks], random)
        return [chunk._replace(lines=own) for chunk, own in zip(chunks, mixed, strict=True)]

    def distinct_ids(self) -> DistinctIds:
        return DistinctIds.of(self.lines.words)

    def renumbered(self, words: Ids, contexts: Ids) -> "DocumentLines":
        return self._replace(lines=self.lines._replace(words=words.take(self.lines.words)))

    def to_table(self, names: pa.StringArray) -> pa.Table:
        lines = pa.ListArray.from_arrays(self.offsets, self.lines.to_arrow())
        return pa.table([names, lines], schema=SCHEMA)

    @property
    def owners(self) -> Ids:
        """The document of each line."""
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), np.diff(self.offsets))

    def split_tails(self) -> tuple["DocumentLines", "DocumentLines"]:
        """Split every line in two. Return the documents of the starts, and those of the ends."""
        lengths, words = self.lines.lengths, self.lines.words
        tails = (lengths * TAIL).astype(np.int32)
        tail_offsets = np.concatenate([[0], np.cumsum(tails)]).astype(np.int32)
        in_tail = np.arange(len(words)) >= np.repeat(self.lines.offsets[1:] - tails, lengths)
        heads = Sentences(self.lines.offsets - tail_offsets, words[~in_tail])
        ends = Sentences(tail_offsets, words[in_tail])
        return DocumentLines(self.offsets, heads), DocumentLines(self.offsets, ends)
