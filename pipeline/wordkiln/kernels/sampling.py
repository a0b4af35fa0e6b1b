"""Random draws: frequent-word subsampling, dynamic windows and noise words.

The generator is SplitMix64. Its n-th number depends only on the seed and n, so threads share no
state, and a draw does not have to wait for the one before it.
"""

import numpy as np

from wordkiln.arrays import Bits, Counts, Doubles, Ids
from wordkiln.kernels.compiler import inlined, kernel
from wordkiln.kernels.simd import (
    LANE_BYTES,
    LANES,
    Address,
    address_of,
    id_at,
    load,
    no_unrolling,
    prefetch_to_read,
    set_id,
    store,
)

_ONE = 1 << 32  # probability 1, in 32-bit fixed point
_LOW_HALF = _ONE - 1
# Where each use starts in a seed's stream.
_SUBSAMPLING = 0
_RADII = 1 << 60
_NOISE = 2 << 60
_DRAWS_AHEAD = 16


@inlined
def random_pair(seed: int, position: int) -> tuple[int, int]:
    """Draw two independent numbers in 0..2³²-1."""
    bits = np.uint64(seed) + np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return np.int64(bits >> np.uint64(32)), np.int64(bits) & _LOW_HALF  # type: ignore[return-value]


def keep_thresholds(counts: Counts, subsample: float) -> Bits:
    """Return the largest 32-bit draw that keeps each word: P(keep) = min(1, √(t/f) + t/f)."""
    if subsample == 0:
        return np.full(len(counts), _LOW_HALF, np.uint32)
    ratio = subsample * counts.sum() / np.maximum(counts, 1)
    return np.asarray(np.minimum(1.0, np.sqrt(ratio) + ratio) * _LOW_HALF, np.uint32)


# The kernels below are given their results' arrays. One that allocates takes far longer to compile.


def subsample_sentences(offsets: Ids, words: Ids, keep: Bits, seed: int) -> tuple[Ids, Ids]:
    """Drop frequent words at random from the sentences words[offsets[s]:offsets[s + 1]]."""
    kept_offsets = np.zeros(len(offsets), np.int32)
    kept = np.empty(len(words), np.int32)
    _subsample(offsets, np.ascontiguousarray(words, np.int32), keep, seed, kept_offsets, kept)
    return kept_offsets, kept[: kept_offsets[-1]]


@kernel
def _subsample(offsets: Ids, words: Ids, keep: Bits, seed: int, ends: Ids, kept: Ids) -> None:
    source = address_of(words)
    thresholds = address_of(keep)
    destination = address_of(kept)
    size = 0
    for sentence in range(len(offsets) - 1):
        for position in range(offsets[sentence], offsets[sentence + 1]):
            no_unrolling()
            word = id_at(source, position)
            set_id(destination, size, word)
            threshold = id_at(thresholds, word) & _LOW_HALF
            size += random_pair(seed, _SUBSAMPLING + position)[0] <= threshold
        ends[sentence + 1] = size


def draw_windows(
    offsets: Ids, words: Ids, radius: int, shrink: bool, alone: bool, seed: int
) -> tuple[Ids, Ids, Ids]:
    """For each word, list the words of its sentence that are within a radius of it.

    shrink: each window's own radius is drawn from 1..radius.
    alone: a word alone in its sentence has a window too, without contexts.
    Returns (centres, context_offsets, contexts).
    """
    lengths = np.subtract(offsets[1:], offsets[:-1], dtype=np.int64)
    # Ids are copied a register at a time, so both ends need room for one more.
    contexts = np.empty(lengths @ np.minimum(lengths, 2 * radius) + LANES, np.int32)
    padded = np.concatenate([words, np.zeros(LANES, np.int32)])
    centres = np.empty(len(words), np.int32)
    ends = np.zeros(len(words) + 1, np.int32)
    rows = _list_windows(offsets, padded, radius, shrink, alone, seed, centres, ends, contexts)
    return centres[:rows], ends[: rows + 1], contexts[: ends[rows]]


@inlined
def _copy_ids(source: Address, destination: Address, count: int) -> None:
    """Copy ids in runs. The usual window needs one, so the processor has no length to guess."""
    offset = 0
    while True:
        no_unrolling()
        store(destination + offset, load(source + offset))
        offset += LANE_BYTES
        if offset >= 4 * count:
            return


@kernel
def _list_windows(
    offsets: Ids,
    words: Ids,
    radius: int,
    shrink: bool,
    alone: bool,
    seed: int,
    centres: Ids,
    ends: Ids,
    contexts: Ids,
) -> int:
    source = address_of(words)
    destination = address_of(contexts)
    rows = 0
    size = 0
    for sentence in range(len(offsets) - 1):
        start = offsets[sentence]
        end = offsets[sentence + 1]
        if end - start < 2 and not alone:
            continue
        for position in range(start, end):
            reach = radius
            if shrink:
                reach = 1 + (random_pair(seed, _RADII + position)[0] * radius >> 32)
            before = min(reach, position - start)
            after = min(reach, end - position - 1)
            _copy_ids(source + 4 * (position - before), destination + 4 * size, before)
            _copy_ids(source + 4 * (position + 1), destination + 4 * (size + before), after)
            size += before + after
            set_id(address_of(centres), rows, id_at(source, position))
            rows += 1
            set_id(address_of(ends), rows, size)
    return rows


def noise_weights(counts: Counts | Doubles, exponent: float) -> Doubles:
    """Return count^exponent. A word that never occurs is never drawn, whatever the exponent."""
    return np.power(counts, float(exponent), out=np.zeros(len(counts)), where=counts > 0)


def noise_table(counts: Counts | Doubles, exponent: float) -> Bits:
    """Build Walker's alias table for P(word) ∝ count^exponent, with rows (threshold, alias)."""
    weights = noise_weights(counts, exponent)
    table = np.empty((len(counts), 2), np.uint32)
    waiting = np.empty(len(counts), np.int64)
    _fill_alias_table(weights * (len(weights) / weights.sum()), table, waiting)
    return table


@kernel
def _fill_alias_table(mass: Doubles, table: Bits, waiting: Counts) -> None:
    """Fill each light slot up to 1 from a heavy one. `mass` has mean 1, and is used up.

    Light slots wait at the front of `waiting`, and heavy ones at its back.
    """
    size = len(mass)
    light = 0
    heavy = size
    for word in range(size):
        no_unrolling()
        table[word, 0] = _LOW_HALF
        table[word, 1] = word
        if mass[word] < 1.0:
            waiting[light] = word
            light += 1
        else:
            heavy -= 1
            waiting[heavy] = word
    while light > 0 and heavy < size:
        light -= 1
        slot = waiting[light]
        donor = waiting[heavy]
        table[slot, 0] = int(mass[slot] * _LOW_HALF)
        table[slot, 1] = donor
        mass[donor] -= 1.0 - mass[slot]
        if mass[donor] < 1.0:
            heavy += 1
            waiting[light] = donor
            light += 1


def draw_noise(table: Bits, rows: int, columns: int, seed: int) -> Ids:
    """Draw noise words independently from an alias table."""
    drawn = np.empty((rows, columns), np.int32)
    _fill_with_noise(table, drawn.ravel(), seed)
    return drawn


@kernel
def _fill_with_noise(table: Bits, drawn: Ids, seed: int) -> None:
    for position in range(len(drawn)):
        no_unrolling()
        later = random_pair(seed, _NOISE + position + _DRAWS_AHEAD)[0] * len(table) >> 32
        prefetch_to_read(address_of(table) + later * table.strides[0])
        where, coin = random_pair(seed, _NOISE + position)
        slot = where * len(table) >> 32
        # This uses arithmetic, because a branch on a random number cannot be predicted.
        drawn[position] = slot + (coin >= table[slot, 0]) * (table[slot, 1] - slot)
