"""Adds up the counts of pairs of words across tasks, for phrases and for co-occurrence."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wordkiln.arrays import Counts, Ids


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
            held = [_merge(held)]
            waiting = 0
    return _merge(held)


def _merge(pieces: Sequence[Entries]) -> Entries:
    """One sort by a one-to-one hash both brings equal entries together and shuffles the rest."""
    entries = Entries.join(pieces)
    if not len(entries.sums):
        return entries
    keys = scramble(entries.words, entries.contexts)
    order = np.argsort(keys)
    keys = keys[order]
    starts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))
    firsts = order[starts]
    sums = np.add.reduceat(entries.sums[order], starts)
    return Entries(entries.words[firsts], entries.contexts[firsts], sums)


def scramble(high: Ids, low: Ids) -> NDArray[np.uint64]:
    """Hash each pair of 32-bit numbers with SplitMix64's finaliser, which is invertible."""
    bits = high.astype(np.uint64) << np.uint64(32) | low.astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return np.asarray(bits ^ (bits >> np.uint64(31)), np.uint64)
