"""Hashes the words of raw text, and compares texts by their runs of words: the shingles.

A signature is Broder's MinHash (1997). Two texts agree in a slot with the probability that is the
Jaccard similarity of their shingles.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wordkiln.arrays import Bits, Counts, Hashes, Ids
from wordkiln.kernels.compiler import inlined, kernel

SHINGLE_WORDS = 5
SLOTS = 128
LONGEST_RUN = 13  # words that a text shares with a test, as in GPT-3's check (Brown et al. 2020)
SHORTEST_RUN = 8  # a shorter text of a test matches only a whole text

Signatures = NDArray[np.uint16]  # a row of SLOTS for each text

_BASE = np.uint64(0x9E3779B97F4A7C15)
_ZERO = np.uint64(0)
_ONE = np.uint64(1)
_SHINGLES_AT_ONCE = 4


class Alphabet(NamedTuple):
    """By code point: a word's hash becomes hash * factor + term. The last stands for the rest."""

    factors: Hashes
    terms: Hashes
    masks: NDArray[np.int8]  # 0 if the word ends after it, or else -1, which has every bit


class Words(NamedTuple):
    """Text t has the words from offsets[t] to offsets[t + 1]."""

    offsets: Counts
    hashes: Hashes


@inlined
def _mix(bits: np.uint64) -> np.uint64:
    """SplitMix64's finaliser: each input bit affects each output bit."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def _hash_run(hashes: Hashes, start: int, length: int) -> np.uint64:
    total = _ZERO
    for at in range(start, start + length):
        total = total * _BASE + hashes[np.uint64(at)]
    return total


@kernel
def hash_words(offsets: Ids, utf8: NDArray[np.uint8], alphabet: Alphabet) -> Words:
    """Split texts of valid UTF-8 into words."""
    factors, terms, masks = alphabet
    last_code = np.uint64(len(factors) - 1)
    # A word takes at least two bytes, except at the end of a text.
    hashes = np.empty((offsets[-1] - offsets[0]) // 2 + len(offsets), np.uint64)
    word_offsets = np.zeros(len(offsets), np.int64)
    count = _ZERO
    for text in range(len(offsets) - 1):
        word = _ZERO
        at = np.uint64(offsets[text])
        end = np.uint64(offsets[text + 1])
        while at < end:
            code = np.uint64(utf8[at])
            at += _ONE
            if code >= np.uint64(0x80):
                following = (
                    _ONE + np.uint64(utf8[at - _ONE] >= 0xE0) + np.uint64(utf8[at - _ONE] >= 0xF0)
                )
                code &= np.uint64(0x3F) >> following
                stop = min(at + following, end)
                while at < stop:
                    code = (code << np.uint64(6)) | np.uint64(utf8[at] & 0x3F)
                    at += _ONE
                code = min(code, last_code)
            # Without a branch, because the processor cannot predict where a word ends.
            word = word * factors[code] + terms[code]
            hashes[count] = word
            mask = np.uint64(np.int64(masks[code]))
            count += np.uint64(word != _ZERO) & ~mask
            word &= mask
        hashes[count] = word
        count += np.uint64(word != _ZERO)
        word_offsets[text + 1] = count
    for index in range(np.int64(count)):
        hashes[index] = _mix(hashes[index])
    return Words(word_offsets, hashes[: np.int64(count)])


@inlined
def _hash_shingles(hashes: Hashes, start: int, end: int, low: Bits, high: Bits) -> int:
    """Write the halves of a text's shingles, and count them. Copies of the first one follow."""
    count = max(1, end - start - SHINGLE_WORDS + 1)
    for at in range(count):
        if end - start >= SHINGLE_WORDS:
            shingle = _mix(_hash_run(hashes, start + at, SHINGLE_WORDS))
        else:
            shingle = _mix(_hash_run(hashes, start, end - start))
        low[at] = np.uint32(shingle)
        high[at] = np.uint32(shingle >> np.uint64(32))
    for at in range(count, count + _SHINGLES_AT_ONCE - 1):
        low[at] = low[0]
        high[at] = high[0]
    return count


@kernel
def sign(words: Words, multipliers: Bits) -> Signatures:
    """Return each text's signature. A text of few words is one shingle.

    Slot s orders the shingles by low * multipliers[s] + high, the halves of their hashes. It keeps
    16 bits that depend on all of the minimum, so unrelated slots agree once in 65,536 times.
    """
    offsets, hashes = words
    signatures = np.empty((len(offsets) - 1, SLOTS), np.uint16)
    least = np.empty(len(multipliers), np.uint32)
    low = np.empty(len(hashes) + _SHINGLES_AT_ONCE, np.uint32)
    high = np.empty_like(low)
    for text in range(len(signatures)):
        count = _hash_shingles(hashes, offsets[text], offsets[text + 1], low, high)
        least[:] = 0xFFFFFFFF
        for at in range(0, count, _SHINGLES_AT_ONCE):
            lows = (low[at], low[at + 1], low[at + 2], low[at + 3])
            highs = (high[at], high[at + 1], high[at + 2], high[at + 3])
            for slot in range(len(multipliers)):
                value = least[slot]
                for shingle in range(_SHINGLES_AT_ONCE):
                    ordered = np.uint32(lows[shingle] * multipliers[slot] + highs[shingle])
                    value = min(value, ordered)
                least[slot] = value
        for slot in range(SLOTS):
            signatures[text, slot] = np.uint32(least[slot] * np.uint32(0x9E3779B1)) >> 16
    return signatures


@kernel
def band_keys(signatures: Signatures, width: int) -> Hashes:
    """Return a key for each band of `width` slots. Keys of different bands differ."""
    keys = np.empty((len(signatures), SLOTS // width), np.uint64)
    for text in range(len(signatures)):
        for band in range(SLOTS // width):
            key = np.uint64(band + 1)
            for slot in range(band * width, (band + 1) * width):
                key = key * _BASE + np.uint64(signatures[text, slot])
            keys[text, band] = _mix(key)
    return keys


@kernel
def first_with_key(keys: Hashes) -> Counts:
    """Return for each key the index at which it first occurs. The keys are hashes already."""
    bits = 1
    while 1 << bits < 2 * len(keys):
        bits += 1
    slots = np.full(1 << bits, -1, np.int32)
    firsts = np.empty(len(keys), np.int64)
    for index, key in enumerate(keys):
        slot = np.int64(key >> np.uint64(64 - bits))  # the low bits have chosen a bucket
        while slots[slot] >= 0 and keys[slots[slot]] != key:
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] < 0:
            slots[slot] = index
        firsts[index] = slots[slot]
    return firsts


@kernel
def first_similar(signatures: Signatures, candidates: Counts, equal_slots: int) -> Counts:
    """Return for each text the first earlier candidate that is similar enough, or itself."""
    firsts = np.arange(len(signatures))
    for text in range(len(signatures)):
        for candidate in candidates[text]:
            if candidate < firsts[text]:
                equal = 0
                for slot in range(SLOTS):
                    equal += signatures[text, slot] == signatures[candidate, slot]
                if equal >= equal_slots:
                    firsts[text] = candidate
    return firsts


@kernel
def hash_runs(words: Words) -> tuple[Hashes, Hashes, Counts]:
    """Return the hash of each run in a test's texts, that of its opening, and its text's number.

    A run has LONGEST_RUN words, or is a whole shorter text. Its opening has up to SHORTEST_RUN.
    """
    offsets, hashes = words
    runs = np.empty(len(hashes), np.uint64)
    openings = np.empty(len(hashes), np.uint64)
    owners = np.empty(len(hashes), np.int64)
    count = 0
    for text in range(len(offsets) - 1):
        size = offsets[text + 1] - offsets[text]
        length = min(size, LONGEST_RUN)
        for first in range(offsets[text], offsets[text] + min(size, size - length + 1)):
            runs[count] = _hash_run(hashes, first, length)
            openings[count] = _hash_run(hashes, first, min(size, SHORTEST_RUN))
            owners[count] = text
            count += 1
    return runs[:count], openings[:count], owners[:count]


@inlined
def _place_of(runs: Hashes, wanted: np.uint64) -> int:
    low = 0
    high = len(runs)
    while low < high:
        middle = (low + high) // 2
        if runs[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low if low < len(runs) and runs[low] == wanted else -1


@kernel
def find_runs(words: Words, runs: Hashes, may_open: NDArray[np.bool_]) -> Counts:
    """Return for each text the place of a run that it has among the sorted `runs`, or -1.

    `may_open` flags the openings by their lowest bits. It spares nearly all searches.
    """
    offsets, hashes = words
    mask = np.uint64(len(may_open) - 1)
    places = np.full(len(offsets) - 1, -1)
    for text in range(len(places)):
        start = offsets[text]
        end = offsets[text + 1]
        if 0 < end - start < SHORTEST_RUN:
            places[text] = _place_of(runs, _hash_run(hashes, start, end - start))
        for first in range(start, end - SHORTEST_RUN + 1):
            if may_open[_hash_run(hashes, first, SHORTEST_RUN) & mask]:
                for length in range(SHORTEST_RUN, min(LONGEST_RUN, end - first) + 1):
                    found = _place_of(runs, _hash_run(hashes, first, length))
                    places[text] = max(places[text], found)
                if places[text] >= 0:
                    break
    return places
