"""Lists of word ids in two flat arrays: the form that Arrow and the kernels share."""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wordkiln.arrays import Counts, Ids
from wordkiln.text.arrow import as_arrow, as_lists, as_numpy, contiguous

LONGEST_SENTENCE = 10_000  # longer lines are cut, so that replicas can share them
_FLAGS_AN_ID = 16  # with more, sorting finds the distinct ids faster


class Sentences(NamedTuple):
    """Sentence s is words[offsets[s]:offsets[s + 1]]."""

    offsets: Ids
    words: Ids

    @staticmethod
    def from_arrow(column: pa.ChunkedArray | pa.ListArray) -> "Sentences":
        if isinstance(column, pa.ChunkedArray):
            column = contiguous(column)
        offsets = as_numpy(column.offsets)
        # Writable copies: Numba would compile every kernel again for read-only arrays.
        words = as_numpy(column.values)[offsets[0] : offsets[-1]].copy()
        return Sentences(offsets - offsets[0], words)

    @staticmethod
    def of(lists: Sequence[Sequence[int] | Counts]) -> "Sentences":
        offsets = np.cumsum([0, *map(len, lists)], dtype=np.int32)
        return Sentences(offsets, np.fromiter(chain.from_iterable(lists), np.int32))

    @staticmethod
    def singly(words: Ids | Counts) -> "Sentences":
        """Each word as a sentence of its own."""
        return Sentences(np.arange(len(words) + 1, dtype=np.int32), np.asarray(words, np.int32))

    def to_arrow(self) -> pa.ListArray:
        return as_lists(self.offsets, as_arrow(self.words))

    @property
    def lengths(self) -> Ids:
        return np.diff(self.offsets)

    @property
    def owners(self) -> Counts:
        """The number of the sentence that each word is in."""
        return np.repeat(np.arange(len(self.offsets) - 1), self.lengths)

    def mask_words(self, mask: NDArray[np.bool_]) -> "Sentences":
        """Keep only the flagged words. A sentence may be left empty."""
        kept_before = np.zeros(len(mask) + 1, np.int32)
        np.cumsum(mask, out=kept_before[1:])
        return Sentences(kept_before[self.offsets], self.words[mask])

    def keep_words(self, mask: NDArray[np.bool_]) -> "Sentences":
        """Keep only the flagged words, and drop the sentences that become empty."""
        offsets, words = self.mask_words(mask)
        return Sentences(np.unique(offsets), words)

    def take(self, sentences: Counts | Ids) -> "Sentences":
        return Sentences.from_arrow(self.to_arrow().take(as_arrow(np.asarray(sentences, np.int64))))

    def sorted(self) -> "Sentences":
        """Sort the words within each sentence."""
        return Sentences(self.offsets, self.words[np.lexsort((self.words, self.owners))])

    def cut(self, longest: int) -> "Sentences":
        """Cut each sentence that is longer than `longest` into several."""
        cuts = [
            np.arange(self.offsets[sentence], self.offsets[sentence + 1], longest, dtype=np.int32)
            for sentence in np.flatnonzero(self.lengths > longest)
        ]
        return Sentences(distinct(np.concatenate([self.offsets, *cuts])), self.words)

    def heads(self, longest: int) -> "Sentences":
        """Keep the first `longest` words of each sentence."""
        starts = np.repeat(self.offsets[:-1], self.lengths)
        return self.mask_words(np.arange(len(self.words)) - starts < longest)

    def tails(self, longest: int) -> "Sentences":
        """Keep the last `longest` words of each sentence."""
        ends = np.repeat(self.offsets[1:], self.lengths)
        return self.mask_words(ends - np.arange(len(self.words)) <= longest)

    def runs(self, tokens: int) -> list[slice]:
        """Divide the sentences into consecutive ranges of about `tokens` words each."""
        count = max(1, round(len(self.words) / tokens))
        if count == 1:  # a fast path, because training threads hold the GIL here
            return [slice(0, len(self.offsets) - 1)] if len(self.words) else []
        edges = np.unique(np.searchsorted(self.offsets, np.linspace(0, len(self.words), count + 1)))
        return [slice(first, last) for first, last in pairwise(edges)]

    def cut_out(self, run: slice) -> "Sentences":
        offsets = self.offsets[run.start : run.stop + 1]
        return Sentences(offsets - offsets[0], self.words[offsets[0] : offsets[-1]])

    def chunks(self, tokens: int) -> list["Sentences"]:
        return [self.cut_out(run) for run in self.runs(tokens)]


def shuffle_words(texts: Sequence[Sentences], random: np.random.Generator) -> list[Sentences]:
    """Deal the words of all these texts out again at random. Each sentence keeps its length."""
    words = random.permutation(np.concatenate([text.words for text in texts]))
    ends = np.cumsum([len(text.words) for text in texts])
    dealt = np.split(words, ends[:-1])
    return [Sentences(text.offsets, share) for text, share in zip(texts, dealt, strict=True)]


def distinct(ids: Ids) -> Ids:
    """Return the distinct ids in order. `np.unique` hashes them, which is several times slower."""
    if len(ids) and ids.min() >= 0 and (largest := int(ids.max())) < _FLAGS_AN_ID * len(ids):
        is_used = np.zeros(largest + 1, np.bool_)
        is_used[ids.astype(np.intp)] = True
        return np.flatnonzero(is_used).astype(ids.dtype)
    ids = np.sort(ids)
    return np.concatenate([ids[:1], ids[1:][ids[1:] != ids[:-1]]])
