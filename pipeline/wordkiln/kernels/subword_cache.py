"""A cache of the vectors of recent words, for models in which a word is a bag of subword rows.

A word is a context in several consecutive windows. Its rows are averaged once, the mean is trained
while it is cached, and its change is then added to the rows. That saves most passes over them.
"""

from typing import NamedTuple

import numpy as np

from wordkiln.arrays import Counts, Floats, Ids
from wordkiln.kernels.bags import Bag, add_change, average_rows
from wordkiln.kernels.compiler import inlined
from wordkiln.kernels.simd import Address, address_of, id_at, no_unrolling, prefetch
from wordkiln.kernels.table_layout import LINE_BYTES, allocate_rows

# Threads do not see each other's caches, and their changes add up, so an entry must expire soon.
MOST_USES = 16
_FREE = -1


class SubwordCache(NamedTuple):
    """Word w is the bag rows[offsets[w]:offsets[w + 1]]. The other fields are a thread's slots."""

    offsets: Counts
    rows: Ids
    words: Ids
    uses: Ids
    last_used: Counts
    vectors: Floats  # two rows per slot: as `average_rows` fills them


def empty_slots(offsets: Counts, rows: Ids, slots: int, columns: int) -> SubwordCache:
    words = np.full(slots, _FREE, np.int32)
    uses = np.zeros(slots, np.int32)
    last_used = np.full(slots, -1, np.int64)
    return SubwordCache(offsets, rows, words, uses, last_used, allocate_rows(2 * slots, columns))


@inlined
def _bag(cache: SubwordCache, word: int, table: Address) -> Bag:
    first = cache.offsets[word]
    stride = cache.vectors.strides[0]
    return table, stride, address_of(cache.rows) + 4 * first, cache.offsets[word + 1] - first


@inlined
def fetch(cache: SubwordCache, word: int, now: int, table: Address, row_bytes: int) -> Address:
    """Return the address of the word's vector. Eviction is LRU, so `now` must increase."""
    stride = cache.vectors.strides[0]
    slot = _FREE
    for other in range(len(cache.words)):
        slot = max(slot, other if cache.words[other] == word else _FREE)
    if slot == _FREE or cache.uses[slot] == MOST_USES:
        if slot == _FREE:
            slot = int(cache.last_used.argmin())
        bag = _bag(cache, word, table)
        for i in range(bag[3]):
            row = table + id_at(bag[2], i) * stride
            for offset in range(0, stride, LINE_BYTES):
                no_unrolling()
                prefetch(row + offset)
        release(cache, slot, table, row_bytes)
        average_rows(bag, 0, 1 / bag[3], address_of(cache.vectors) + 2 * slot * stride, row_bytes)
        cache.words[slot] = word
        cache.uses[slot] = 0
    cache.uses[slot] += 1
    cache.last_used[slot] = now
    address: Address = address_of(cache.vectors) + 2 * slot * stride
    return address


@inlined
def release(cache: SubwordCache, slot: int, table: Address, row_bytes: int) -> None:
    word = cache.words[slot]
    stride = cache.vectors.strides[0]
    if word != _FREE:
        mean = address_of(cache.vectors) + 2 * slot * stride
        add_change(_bag(cache, word, table), mean, row_bytes)
        cache.words[slot] = _FREE
