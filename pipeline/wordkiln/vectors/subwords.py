"""fastText's n-gram vectors, which give a vector to any spelling."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from wordkiln.arrays import Counts, Floats, Ids
from wordkiln.text.subwords import Ngrams
from wordkiln.vectors.neighbours import unit_rows
from wordkiln.vectors.precision import Matrix


@dataclass(frozen=True)
class Subwords:
    """The vectors of some buckets. Those of the others are zero."""

    ngrams: Ngrams
    buckets: Ids  # ascending
    vectors: Matrix
    normalizes: bool = False  # the words' vectors have unit length, so composed ones get it too

    def add_up(self, words: Sequence[str] | Sequence[bytes]) -> tuple[Floats, Counts]:
        """Return, for each word, the sum of its n-grams' vectors, and their number."""
        offsets, buckets = self.ngrams.hash(words)
        sizes = np.diff(offsets)
        rows = np.searchsorted(self.buckets, buckets)
        trained = np.zeros(len(buckets), np.bool_)
        inside = rows < len(self.buckets)
        trained[inside] = self.buckets[rows[inside]] == buckets[inside]
        sums = np.zeros((len(words), self.vectors.shape[1]), np.float32)
        for index in range(sizes.max()):
            longer = np.flatnonzero(sizes > index)
            longer = longer[trained[offsets[longer] + index]]
            sums[longer] += self.vectors[rows[offsets[longer] + index]]
        return sums, sizes

    def transformed(self, linear: Callable[[Floats], Floats]) -> "Subwords":
        return replace(self, vectors=linear(self.vectors[:]))

    def normalized(self) -> "Subwords":
        return replace(self, normalizes=True)

    def compose(self, words: Sequence[str]) -> Floats:
        """Return the vectors of words that have no row of their own."""
        sums, sizes = self.add_up(words)
        means = np.asarray(sums / np.maximum(sizes, 1)[:, None], np.float32)
        return unit_rows(means) if self.normalizes else means
