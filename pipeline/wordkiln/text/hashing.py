"""Hashes that are the same in every process, unlike Python's own."""

import zlib
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from wordkiln.arrays import Bits, Counts, Hashes

WORDS_AT_ONCE = 1 << 16
_BASE = 0x9E3779B97F4A7C15  # odd, so that a product with it loses no bit


def hash_words(words: pa.StringArray) -> Bits:
    return np.fromiter(map(zlib.crc32, _as_bytes(words)), np.uint32, len(words))


def _as_bytes(words: pa.StringArray) -> Iterator[bytes]:
    starts = range(0, len(words), WORDS_AT_ONCE)
    batches = (words[at : at + WORDS_AT_ONCE].cast(pa.binary()).to_pylist() for at in starts)
    return chain.from_iterable(batches)


def identify_texts(texts: pa.StringArray) -> Hashes:
    return np.fromiter(map(xxh3_64_intdigest, _as_bytes(texts)), np.uint64, len(texts))


def identify_numbers(numbers: Counts) -> Hashes:
    """Hash to 64 bits, so that the sum of the hashes stands for a set of numbers."""
    bits = (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(_BASE)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(_BASE)
    return np.asarray(bits ^ (bits >> np.uint64(32)))


def mix(bits: Bits) -> Bits:
    """MurmurHash3's finaliser: each input bit affects each output bit."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return np.asarray(bits ^ (bits >> 16), np.uint32)
