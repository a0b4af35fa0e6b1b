"""Lists of word ids in two flat arrays: the form that Arrow and the kernels share."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wordkiln.arrays import Counts, Ids

SCHEMA = pa.schema([("words", pa.list_(pa.int32()))])


class Sentences(NamedTuple):
    """Sentence s is words[offsets[s]:offsets[s + 1]]."""

    offsets: Ids
    words: Ids

    @staticmethod
    def from_arrow(column: pa.ChunkedArray | pa.ListArray) -> "Sentences":
        lists = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        offsets = lists.offsets.to_numpy()
        # Writable copies: Numba would compile every kernel again for read-only arrays.
        return Sentences(offsets - offsets[0], lists.flatten().to_numpy().copy())

    def to_arrow(self) -> pa.ListArray:
        return pa.ListArray.from_arrays(self.offsets, self.words)

    def to_table(self) -> pa.Table:
        return pa.table([self.to_arrow()], schema=SCHEMA)

    @property
    def lengths(self) -> Ids:
        return np.diff(self.offsets)

    def keep_words(self, mask: NDArray[np.bool_]) -> "Sentences":
        """Without the other words, and without the sentences that this leaves empty."""
        kept_before = np.zeros(len(mask) + 1, np.int32)
        np.cumsum(mask, out=kept_before[1:])
        return Sentences(np.unique(kept_before[self.offsets]), self.words[mask])

    def take(self, sentences: Counts) -> "Sentences":
        return Sentences.from_arrow(self.to_arrow().take(sentences))

    def cut(self, longest: int) -> "Sentences":
        """With each longer sentence cut into several."""
        cuts = [
            np.arange(self.offsets[sentence], self.offsets[sentence + 1], longest, dtype=np.int32)
            for sentence in np.flatnonzero(self.lengths > longest)
        ]
        return Sentences(np.unique(np.concatenate([self.offsets, *cuts])), self.words)

    def chunks(self, tokens: int) -> list["Sentences"]:
        """Runs of whole sentences, all about equally long, near `tokens` words each."""
        count = max(1, round(len(self.words) / tokens))
        edges = np.unique(np.searchsorted(self.offsets, np.linspace(0, len(self.words), count + 1)))
        runs = (self.offsets[first : last + 1] for first, last in pairwise(edges))
        return [Sentences(run - run[0], self.words[run[0] : run[-1]]) for run in runs]
