"""Millions of words in a few bytes each, where a list and a dict would take hundreds."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wordkiln.arrays import Bits, Counts, Ids
from wordkiln.text.arrow import as_arrow, as_numpy, as_strings
from wordkiln.text.hashing import WORDS_AT_ONCE, hash_words

_LOW_HALF = np.uint64(2**32 - 1)
_HALF = np.uint64(32)


class WordList(Sequence[str]):
    """A read-only list of words, backed by an Arrow array."""

    def __init__(self, array: pa.StringArray) -> None:
        self.array = array

    @staticmethod
    def of(words: Sequence[str]) -> "WordList":
        return words if isinstance(words, WordList) else WordList(as_strings(words))

    def buffers(self) -> tuple[Ids, NDArray[np.uint8]]:
        """Word w is the UTF-8 in letters[offsets[w]:offsets[w + 1]]. Return both arrays."""
        _, offsets, letters = self.array.buffers()
        starts = np.frombuffer(offsets, np.int32)[self.array.offset :][: len(self) + 1]
        return starts, np.frombuffer(letters, np.uint8)

    def __len__(self) -> int:
        return len(self.array)

    @overload
    def __getitem__(self, row: int) -> str: ...

    @overload
    def __getitem__(self, row: slice) -> list[str]: ...

    def __getitem__(self, row: int | slice) -> Any:
        return (
            self.array[row].to_pylist() if isinstance(row, slice) else self.array[int(row)].as_py()
        )

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), WORDS_AT_ONCE):
            yield from self[start : start + WORDS_AT_ONCE]

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and self.get(word) is not None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | WordList) and list(self) == list(other)

    def get(self, word: str, default: Any = None) -> Any:
        """Return the first row of the word."""
        wanted = zlib.crc32(word.encode(errors="replace"))
        for key in self.keys[np.searchsorted(self.keys, np.uint64(wanted << 32)) :]:
            if key >> _HALF != wanted:
                break
            if self[row := int(key & _LOW_HALF)] == word:
                return row
        return default

    def find(self, words: Iterable[str] | pa.StringArray, hashes: Bits | None = None) -> Counts:
        """Return the first row of each word, or -1 if it is not here.

        `hashes` are their `hash_words`, if the caller has them.
        """
        wanted = words if isinstance(words, pa.Array) else as_strings(words)
        rows = np.full(len(wanted), -1)
        wide = (hash_words(wanted) if hashes is None else hashes).astype(np.uint64)
        pending = np.argsort(wide)  # sorted keys are found faster
        places = np.searchsorted(self.keys, wide[pending] << _HALF)
        while len(pending) and len(self):  # each pass tries the next word with the same hash
            keys = self.keys[np.minimum(places, len(self) - 1)]
            collide = (keys >> _HALF == wide[pending]) & (places < len(self))
            pending = pending[collide]
            candidates = keys[collide] & _LOW_HALF
            spellings = self.array.take(as_arrow(candidates))
            same = as_numpy(pc.equal(spellings, wanted.take(as_arrow(pending))))
            rows[pending[same]] = candidates[same]
            pending = pending[~same]
            places = places[collide][~same] + 1
        return rows

    @cached_property
    def keys(self) -> NDArray[np.uint64]:
        """The sorted index. A key has a word's CRC-32 in its high half, and its row in the low."""
        keys = hash_words(self.array).astype(np.uint64)
        keys <<= _HALF
        keys |= np.arange(len(self), dtype=np.uint32)
        keys.sort()
        return keys


class WordDict(dict[str, int]):
    """The index of a plain list of words, with the methods of `WordList`."""

    def find(self, words: Iterable[str]) -> Counts:
        return np.array([self.get(word, -1) for word in words], np.int64)


def index_of(words: Sequence[str]) -> WordList | WordDict:
    if isinstance(words, WordList):
        return words
    # Backwards, so that a word that is listed twice keeps its first row.
    return WordDict(zip(reversed(words), range(len(words) - 1, -1, -1), strict=True))


def buffers_of(texts: pa.Array) -> tuple[Ids, NDArray[np.uint8]]:
    """Return the offsets and the bytes. Both are read-only, so that a kernel compiles once."""
    offsets, letters = WordList(texts).buffers()
    offsets.flags.writeable = letters.flags.writeable = False
    return offsets, letters
