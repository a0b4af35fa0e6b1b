"""Entries of the co-occurrence matrix: partial sums while counting, and Parquet rows after."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.random import Generator
from numpy.typing import NDArray

from wordkiln.arrays import Counts, Floats, Ids
from wordkiln.corpus.examples.distinct_ids import DistinctIds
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


class Entries(NamedTuple):
    """Entries that are being counted. The sums are integers, so they add up in any order."""

    words: Ids
    contexts: Ids
    sums: Counts

    @staticmethod
    def join(pieces: Sequence["Entries"]) -> "Entries":
        none = Entries(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, np.int64))
        return Entries(*map(np.concatenate, zip(none, *pieces, strict=True)))

    def take(self, places: NDArray[np.intp] | NDArray[np.bool_]) -> "Entries":
        return Entries(self.words[places], self.contexts[places], self.sums[places])

    def to_table(self) -> pa.Table:
        counts = (self.sums / _UNIT).astype(np.float32)
        return pa.table([self.words, self.contexts, counts], schema=SCHEMA)

    def sample(self, share: float) -> NDArray[np.bool_]:
        """Flag this fraction of the entries, in symmetric pairs, but never over half of a row."""
        low, high = np.minimum(self.words, self.contexts), np.maximum(self.words, self.contexts)
        chosen = _scramble(~high, low) < share * 2.0**64
        in_row = np.bincount(self.words)
        loses_most = 2 * np.bincount(self.words[chosen], minlength=len(in_row)) > in_row
        return np.asarray(chosen & ~loses_most[self.words])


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


@dataclass(frozen=True)
class Sharding:
    """Words go to shards round-robin, so that each shard gets both frequent and rare words.

    The first `spread` words are too frequent for one task, so their rows are split by context.
    """

    shards: int
    spread: int

    @staticmethod
    def for_counts(counts: Counts, shards: int) -> "Sharding":
        return Sharding(shards, spread=int((counts > counts.sum() / (4 * shards)).sum()))

    def split(self, entries: Entries) -> Iterator[tuple[int, Entries]]:
        shard = (entries.words + entries.contexts * (entries.words < self.spread)) % self.shards
        # NumPy sorts narrow integers by radix.
        order = np.argsort(shard.astype(np.min_scalar_type(self.shards)), kind="stable")
        ends = np.cumsum(np.bincount(shard))
        for number, places in enumerate(np.split(order, ends[:-1])):
            if len(places):
                yield number, entries.take(places)


def add_up(pieces: Iterable[Entries], most_waiting: int) -> Entries:
    """Sum equal entries. The result is shuffled, in an order that depends only on the entries."""
    held: list[Entries] = []
    waiting = 0  # entries that have arrived since the last merge
    for piece in pieces:
        held.append(piece)
        waiting += len(piece.sums)
        if waiting > most_waiting:
            held, waiting = [_merge(held)], 0
    return _merge(held)


def _merge(pieces: Sequence[Entries]) -> Entries:
    """One sort by a one-to-one hash both brings equal entries together and shuffles the rest."""
    entries = Entries.join(pieces)
    if not len(entries.sums):
        return entries
    keys = _scramble(entries.words, entries.contexts)
    order = np.argsort(keys)
    keys = keys[order]
    starts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))
    firsts = order[starts]
    sums = np.add.reduceat(entries.sums[order], starts)
    return Entries(entries.words[firsts], entries.contexts[firsts], sums)


def _scramble(high: Ids, low: Ids) -> NDArray[np.uint64]:
    """Hash each pair of 32-bit numbers with SplitMix64's finaliser, which is invertible."""
    bits = high.astype(np.uint64) << np.uint64(32) | low.astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return np.asarray(bits ^ (bits >> np.uint64(31)), np.uint64)
