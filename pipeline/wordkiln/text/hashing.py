"""Hashes that are the same in every process, unlike Python's own."""

import zlib
from itertools import chain

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Bits
from wordkiln.text.token_ids import Sentences

WORDS_AT_ONCE = 1 << 16


def hash_words(words: pa.StringArray) -> Bits:
    starts = range(0, len(words), WORDS_AT_ONCE)
    batches = (words[at : at + WORDS_AT_ONCE].cast(pa.binary()).to_pylist() for at in starts)
    return np.fromiter(map(zlib.crc32, chain.from_iterable(batches)), np.uint32, len(words))


def hash_sentences(sentences: Sentences, word_hashes: Bits) -> Bits:
    """Hash each sentence by its words and their order. `word_hashes` is indexed by word id."""
    starts = sentences.offsets[:-1]
    places = np.arange(len(sentences.words), dtype=np.int32) - np.repeat(starts, sentences.lengths)
    mixed = mix(word_hashes[sentences.words] + places.astype(np.uint32))
    return mix(np.add.reduceat(mixed, starts, dtype=np.uint32))


def mix(bits: Bits) -> Bits:
    """MurmurHash3's finaliser: each input bit affects each output bit."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return np.asarray(bits ^ (bits >> 16), np.uint32)
