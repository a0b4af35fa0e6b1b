"""The distribution of noise words, and its form for a replica that holds only some rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wordkiln.arrays import Counts, Doubles, Ids
from wordkiln.corpus.examples.distinct_ids import positions
from wordkiln.kernels.sampling import noise_weights
from wordkiln.text.token_ids import distinct
from wordkiln.training.model import NoisePool


@dataclass(frozen=True)
class NoiseDistribution:
    """A word's weight is its count to the power `exponent`."""

    counts: Counts
    exponent: float

    def pooled(self, words: Ids, noise: NoisePool) -> tuple[Ids, Doubles]:
        """Rows and their weights. These words keep theirs, and a pool stands for all the others.

        The pool's points are evenly spaced on the others' cumulative distribution, from a random
        offset. So each word's expected share of the noise is exactly its probability.
        """
        ends = self._cumulative[words + 1]
        own = ends - self._cumulative[words]
        skipped = np.concatenate([[0], np.cumsum(own)])
        spacing = max(0, self._cumulative[-1] - skipped[-1]) / noise.draws
        points = (noise.offset + np.arange(noise.draws)) * spacing
        points += skipped[np.searchsorted(ends - skipped[1:], points, "right")]
        pool = np.searchsorted(self._cumulative[1:-1], points, "right").astype(np.int32)
        rows = np.concatenate([words, distinct(pool[~np.isin(pool, words, kind="table")])])
        weights = np.bincount(positions(rows)[pool], minlength=len(rows)) * spacing
        weights[: len(words)] += own
        return rows, weights

    @cached_property
    def _cumulative(self) -> Doubles:
        """Word i has the interval from entry i to entry i + 1."""
        weights = np.insert(noise_weights(self.counts, self.exponent), 0, 0)
        return np.cumsum(weights, out=weights)
