"""Entries of the co-occurrence matrix: partial sums while counting, and Parquet rows after."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.random import Generator
from numpy.typing import NDArray

from wordkiln.arrays import Counts, Floats, Ids
from wordkiln.corpus.examples.distinct_ids import DistinctIds
from wordkiln.corpus.pair_counts import Entries, scramble
from wordkiln.kernels.cooccurrence import LINE_END, count_rows
from wordkiln.storage.parquet import bit_packed
from wordkiln.text.token_ids import Sentences

SCHEMA = pa.schema([("word", pa.int32()), ("context", pa.int32()), ("count", pa.float32())])
ENCODING = bit_packed(["word", "context"], repetitive=["count"])

# Counts are fixed-point, and this is 1. Distances up to 16 divide it, and 8e11 fits in 64 bits.
_UNIT = 720_720 * 16
_SHUFFLED_TOGETHER = 8  # entries


class Cooccurrences(NamedTuple):
    """A stored chunk of the matrix."""

    words: Ids
    contexts: Ids
    counts: Floats

    @staticmethod
    def storage() -> tuple[pa.Schema, dict[str, Any]]:
        return SCHEMA, ENCODING

    @staticmethod
    def from_table(chunk: pa.Table) -> "Cooccurrences":
        return Cooccurrences(*(chunk[name].to_numpy() for name in SCHEMA.names))

    @staticmethod
    def shuffled(
        chunks: Sequence["Cooccurrences"], word_counts: Counts, random: Generator
    ) -> list["Cooccurrences"]:
        """Exchange the counts of entries for which word frequencies predict about the same.

        In shuffled text, an entry's expected count follows the product of its words' counts.
        """
        words, contexts, counts = map(np.concatenate, zip(*chunks, strict=True))
        ranked = np.argsort(word_counts[words].astype(np.float64) * word_counts[contexts])
        groups = np.arange(len(ranked)) // _SHUFFLED_TOGETHER
        partners = ranked[np.argsort(groups + random.random(len(ranked)))]
        mixed = np.empty_like(counts)
        mixed[ranked] = counts[partners]
        ends = np.cumsum([len(chunk.counts) for chunk in chunks])
        dealt = np.split(mixed, ends[:-1])
        return [chunk._replace(counts=own) for chunk, own in zip(chunks, dealt, strict=True)]

    def distinct_ids(self) -> DistinctIds:
        return DistinctIds.of(self.words, self.contexts)

    def renumbered(self, words: Ids, contexts: Ids) -> "Cooccurrences":
        new = words.take(self.words), contexts.take(self.contexts)
        for ids in new:
            ids.flags.writeable = False  # like Arrow's, so that the kernel compiles only once
        return Cooccurrences(*new, self.counts)


@dataclass(frozen=True)
class Window:
    radius: int
    symmetric: bool  # otherwise only the preceding words are context
    harmonic: bool  # a context word adds 1/distance, and otherwise 1

    def count(self, text: Ids, size: int, first: int, step: int) -> Entries:
        """Count the matrix rows first, first + step, ... in a text from `join_lines`."""
        distances = np.arange(1, self.radius + 1) if self.harmonic else np.ones(self.radius)
        weights = np.rint(_UNIT / distances).astype(np.int64)
        sides = np.array([-1, 1] if self.symmetric else [-1], np.int64)
        return Entries(*count_rows(text, size, first, step, weights, sides))

    def most_entries(self, counts: Counts, share: float = 1.0) -> int:
        """Bound the entries in a fraction of the corpus. Each neighbour adds at most one."""
        neighbours = self.radius * (2 if self.symmetric else 1)
        return int(np.minimum(counts * (share * neighbours), len(counts)).sum()) + 1


def join_lines(columns: Iterable[pa.ChunkedArray]) -> Ids:
    pieces = [np.array([LINE_END], np.int32)]
    for lines in columns:
        offsets, words = Sentences.from_arrow(lines)
        pieces.append(np.insert(words, offsets[1:], LINE_END))
    return np.concatenate(pieces)


def to_table(entries: Entries) -> pa.Table:
    counts = (entries.sums / _UNIT).astype(np.float32)
    return pa.table([entries.words, entries.contexts, counts], schema=SCHEMA)


def sample(entries: Entries, share: float) -> NDArray[np.bool_]:
    """Flag this fraction of the entries, in symmetric pairs, but never over half of a row."""
    words, contexts, _ = entries
    chosen = scramble(~np.maximum(words, contexts), np.minimum(words, contexts)) < share * 2.0**64
    in_row = np.bincount(words)
    loses_most = 2 * np.bincount(words[chosen], minlength=len(in_row)) > in_row
    return np.asarray(chosen & ~loses_most[words])
