"""Character n-grams, hashed to buckets exactly as fastText does it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.arrays import Counts, Ids
from wordkiln.text.arrow import as_binary, as_numpy

_FNV_BASIS = np.uint32(2166136261)
_FNV_PRIME = np.uint32(16777619)
_WORDS_AT_ONCE = 1 << 14


@dataclass(frozen=True)
class Ngrams:
    shortest: int
    longest: int
    buckets: int

    def hash(self, words: Sequence[str] | Sequence[bytes] | pa.StringArray) -> tuple[Counts, Ids]:
        """Word w's n-grams, duplicates included, are in buckets[offsets[w]:offsets[w + 1]]."""
        starts = range(0, len(words), _WORDS_AT_ONCE)
        batches = [self._hash_batch(words[start : start + _WORDS_AT_ONCE]) for start in starts]
        sizes, buckets = map(np.concatenate, zip(*batches, strict=True))
        return np.concatenate([[0], np.cumsum(sizes)]), buckets

    def _hash_batch(self, words: Sequence[str | bytes] | pa.StringArray) -> tuple[Counts, Ids]:
        """Compute FNV-1a for all start positions at once, extending each by a character a step."""
        if isinstance(words, pa.Array):
            utf8 = words.cast(pa.binary())
        else:
            utf8 = as_binary([word.encode() if isinstance(word, str) else word for word in words])
        opening, closing, nothing = as_binary([b"<", b">", b""])
        marked = pc.binary_join_element_wise(opening, utf8, closing, nothing)
        lengths = as_numpy(pc.utf8_length(marked.view(pa.string())))
        size = pc.sum(pc.binary_length(marked)).as_py()
        encoded = np.frombuffer(marked.buffers()[2], np.int8, size)
        signed = encoded.astype(np.uint32)  # fastText sign-extends each byte
        characters = np.flatnonzero(encoded.view(np.uint8) & 0xC0 != 0x80)
        widths = np.diff(characters, append=len(encoded))
        ends = np.cumsum(lengths)
        remaining = np.repeat(ends, lengths) - np.arange(len(characters))

        hashes = np.full((self.longest + 1, len(characters)), _FNV_BASIS)
        for n in range(1, self.longest + 1):
            first_bytes = characters[n - 1 :]
            sizes = widths[n - 1 :]
            grown = (hashes[n - 1, : len(sizes)] ^ signed[first_bytes]) * _FNV_PRIME
            for byte in range(1, widths.max()):
                wide = np.flatnonzero(sizes > byte)
                grown[wide] = (grown[wide] ^ signed[first_bytes[wide] + byte]) * _FNV_PRIME
            hashes[n, : len(sizes)] = grown
        fits = np.arange(self.shortest, self.longest + 1) <= remaining[:, None]
        if self.shortest == 1:  # `<` or `>` alone is not an n-gram
            fits[ends - lengths, 0] = fits[ends - 1, 0] = False
        buckets = hashes[self.shortest :].T[fits] % np.uint32(self.buckets)
        return np.add.reduceat(fits.sum(axis=1), ends - lengths), buckets.astype(np.int32)
