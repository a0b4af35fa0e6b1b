"""Hashes that are the same in every process, unlike Python's own."""

import zlib
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from wordkiln.arrays import Bits, Counts, Hashes
from wordkiln.text.token_ids import Sentences

WORDS_AT_ONCE = 1 << 16
_TOKENS_AT_ONCE = 1 << 16  # so that the arrays stay in the cache
_BASE = 0x9E3779B97F4A7C15  # odd, so that it has an inverse modulo 2^64


def hash_words(words: pa.StringArray) -> Bits:
    return np.fromiter(map(zlib.crc32, _as_bytes(words)), np.uint32, len(words))


def _as_bytes(words: pa.StringArray) -> Iterator[bytes]:
    starts = range(0, len(words), WORDS_AT_ONCE)
    batches = (words[at : at + WORDS_AT_ONCE].cast(pa.binary()).to_pylist() for at in starts)
    return chain.from_iterable(batches)


def hash_sentences(sentences: Sentences, word_hashes: Bits) -> Bits:
    """Hash each sentence by its words and their order. `word_hashes` is indexed by word id."""
    starts = sentences.offsets[:-1]
    places = np.arange(len(sentences.words), dtype=np.int32) - np.repeat(starts, sentences.lengths)
    mixed = mix(word_hashes[sentences.words] + places.astype(np.uint32))
    return mix(np.add.reduceat(mixed, starts, dtype=np.uint32))


def identify_texts(texts: pa.StringArray) -> Hashes:
    return np.fromiter(map(xxh3_64_intdigest, _as_bytes(texts)), np.uint64, len(texts))


def identify_numbers(numbers: Counts) -> Hashes:
    """Hash to 64 bits, so that the sum of the hashes stands for a set of numbers."""
    bits = (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(_BASE)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(_BASE)
    return np.asarray(bits ^ (bits >> np.uint64(32)))


def identify_sentences(sentences: Sentences, spellings: pa.StringArray) -> Hashes:
    """Hash each sentence to 64 bits, which tell billions of them apart. None may be empty.

    The hash is Σ hash(word i) · base^i modulo 2^64. Here i counts through a run of sentences, and
    each sum is then divided by the power at which its sentence starts.
    """
    of_words = identify_texts(spellings)
    runs = sentences.chunks(_TOKENS_AT_ONCE)
    longest = max(len(run.words) for run in runs)
    powers = np.full(longest, _BASE, np.uint64).cumprod()
    inverses = np.full(longest, pow(_BASE, -1, 2**64), np.uint64).cumprod()
    hashes = []
    for offsets, words in runs:
        sums = np.add.reduceat(of_words[words] * powers[: len(words)], offsets[:-1])
        hashes.append(sums * inverses[offsets[:-1]])
    return np.concatenate(hashes)


def mix(bits: Bits) -> Bits:
    """MurmurHash3's finaliser: each input bit affects each output bit."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return np.asarray(bits ^ (bits >> 16), np.uint32)
