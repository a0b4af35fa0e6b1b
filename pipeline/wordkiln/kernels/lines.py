"""Passes over lines of word ids, for the stages that visit every token of the corpus.

Line n is words[offsets[n]:offsets[n + 1]]. Both arrays are contiguous int32, and are not checked.
"""

import numpy as np
from numpy.typing import NDArray

from wordkiln.arrays import Bits, Counts, Hashes, Ids
from wordkiln.kernels.compiler import inlined, kernel
from wordkiln.kernels.simd import address_of, id_at, no_unrolling, set_id

_BASE = np.uint64(0x9E3779B97F4A7C15)
_LOW_HALF = (1 << 32) - 1


def compile_all() -> None:
    """Compile the kernels now. In a stage, all its threads would wait for one to do that."""
    offsets = np.array([0, 1], np.int32)
    words = np.zeros(1, np.int32)
    count_words(offsets, words, 1)
    hash_lines(offsets, words, np.zeros(1, np.uint32))
    identify_lines(offsets, words, np.zeros(1, np.uint64))
    take_lines(offsets, words, np.zeros(1, np.int64), words)
    flag_accompanied(offsets, words, np.ones(1, np.bool_))


def count_words(offsets: Ids, words: Ids, size: int) -> tuple[Ids, Ids]:
    """Return how often each of `size` words occurs, and in how many lines."""
    tallies = np.zeros((size, 4), np.int32)  # those two, the word's last line, and padding
    _count_words(offsets, words, tallies)
    return tallies[:, 0], tallies[:, 1]


@kernel
def _count_words(offsets: Ids, words: Ids, tallies: Ids) -> None:
    for line in range(1, len(offsets)):
        for place in range(offsets[line - 1], offsets[line]):
            no_unrolling()
            tally = address_of(tallies) + 16 * id_at(address_of(words), place)
            set_id(tally, 0, id_at(tally, 0) + 1)
            set_id(tally, 1, id_at(tally, 1) + (id_at(tally, 2) != line))
            set_id(tally, 2, line)


def hash_lines(offsets: Ids, words: Ids, word_hashes: Bits) -> Bits:
    """Hash each line by its words and their order. Stored versions hold sums of these hashes."""
    hashes = np.empty(len(offsets) - 1, np.uint32)
    _hash_lines(offsets, words, word_hashes, hashes)
    return hashes


@inlined
def _mix(bits: int) -> int:
    """MurmurHash3's finaliser, on the low 32 bits."""
    bits &= _LOW_HALF
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B & _LOW_HALF
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35 & _LOW_HALF
    return bits ^ (bits >> 16)


@kernel
def _hash_lines(offsets: Ids, words: Ids, word_hashes: Bits, hashes: Bits) -> None:
    for line in range(len(hashes)):
        first = address_of(words) + 4 * offsets[line]
        total = 0
        for place in range(offsets[line + 1] - offsets[line]):
            no_unrolling()
            total += _mix(id_at(address_of(word_hashes), id_at(first, place)) + place)
        hashes[line] = _mix(total)


def identify_lines(offsets: Ids, words: Ids, word_hashes: Hashes) -> Hashes:
    """Hash each line to 64 bits, which tell billions of them apart.

    The hash is Σ hash(word i) · base^i modulo 2^64.
    """
    hashes = np.empty(len(offsets) - 1, np.uint64)
    _identify_lines(offsets, words, word_hashes, hashes)
    return hashes


@kernel
def _identify_lines(offsets: Ids, words: Ids, word_hashes: Hashes, hashes: Hashes) -> None:
    for line in range(len(hashes)):
        total = np.uint64(0)
        for place in range(offsets[line + 1] - 1, offsets[line] - 1, -1):
            no_unrolling()
            total = total * _BASE + word_hashes[id_at(address_of(words), place)]
        hashes[line] = total


def take_lines(offsets: Ids, words: Ids, lines: Counts, new_ids: Ids) -> tuple[Ids, Ids]:
    """Return (offsets, words) of some lines, with new_ids[w] in place of each word w."""
    taken_offsets = np.zeros(len(lines) + 1, np.int32)
    np.cumsum(offsets[lines + 1] - offsets[lines], out=taken_offsets[1:])
    taken = np.empty(taken_offsets[-1], np.int32)
    _take_lines(offsets[lines], words, new_ids, taken_offsets, taken)
    return taken_offsets, taken


@kernel
def _take_lines(starts: Ids, words: Ids, new_ids: Ids, offsets: Ids, taken: Ids) -> None:
    for line in range(len(starts)):
        source = address_of(words) + 4 * (starts[line] - offsets[line])
        for place in range(offsets[line], offsets[line + 1]):
            no_unrolling()
            set_id(address_of(taken), place, id_at(address_of(new_ids), id_at(source, place)))


def flag_accompanied(offsets: Ids, words: Ids, is_known: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Flag each word of the lines that have two different known words."""
    flags = np.zeros(len(is_known), np.bool_)
    _flag_accompanied(offsets, words, is_known, flags)
    return flags


@kernel
def _flag_accompanied(
    offsets: Ids, words: Ids, is_known: NDArray[np.bool_], flags: NDArray[np.bool_]
) -> None:
    source = address_of(words)
    for line in range(len(offsets) - 1):
        first_known = -1
        for place in range(offsets[line], offsets[line + 1]):
            no_unrolling()
            word = id_at(source, place)
            if not is_known[word] or word == first_known:
                continue
            if first_known >= 0:
                for other in range(offsets[line], offsets[line + 1]):
                    no_unrolling()
                    flags[id_at(source, other)] = True
                break
            first_known = word
