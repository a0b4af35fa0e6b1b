"""Draws noise words: their distribution, and the candidates of a sampled softmax."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wordkiln.arrays import Counts, Doubles, Floats, Ids
from wordkiln.corpus.examples.distinct_ids import positions
from wordkiln.kernels.sampling import noise_weights
from wordkiln.text.token_ids import distinct
from wordkiln.training.model import NoisePool

_EXPONENT = 0.75


@dataclass(frozen=True)
class NoiseDistribution:
    """The distribution of noise words. A word's weight is its count to the power `exponent`."""

    counts: Counts
    exponent: float

    def pooled(self, words: Ids, noise: NoisePool) -> tuple[Ids, Doubles]:
        """Return the rows and weights of the noise of a replica that holds only some rows.

        These words keep their weights, and a pool stands for all the others. The pool's points are
        evenly spaced on the others' cumulative distribution, from a random offset. So each word's
        expected share of the noise is exactly its probability.
        """
        ends = self._cumulative[words + 1]
        word_weights = ends - self._cumulative[words]
        skipped = np.concatenate([[0], np.cumsum(word_weights)])
        spacing = max(0, self._cumulative[-1] - skipped[-1]) / noise.draws
        points = (noise.offset + np.arange(noise.draws)) * spacing
        points += skipped[np.searchsorted(ends - skipped[1:], points, "right")]
        pool = np.searchsorted(self._cumulative[1:-1], points, "right").astype(np.int32)
        rows = np.concatenate([words, distinct(pool[~np.isin(pool, words, kind="table")])])
        weights = np.bincount(positions(rows)[pool], minlength=len(rows)) * spacing
        weights[: len(words)] += word_weights
        return rows, weights

    @cached_property
    def _cumulative(self) -> Doubles:
        """The running sum of the weights. Word i has the interval from entry i to entry i + 1."""
        weights = np.insert(noise_weights(self.counts, self.exponent), 0, 0)
        return np.cumsum(weights, out=weights)


class Candidates(NamedTuple):
    rows: Ids  # distinct: the sample, and then the other true words
    sampled: int
    offsets: Floats  # to add to each row's score: ln count - ln π
    targets: Counts  # the place of each true word in `rows`


@dataclass(frozen=True)
class SampledSoftmax:
    """Chooses the candidates of a sampled softmax (Jean et al. 2015).

    A batch's softmax runs over the true word and one shared sample of words. Let π be a word's
    chance of being in that sample. Subtracting ln π from its score gives about the optimum of the
    full softmax.
    """

    counts: Counts
    samples: int
    pooled_weights: Doubles | None = None  # in a working set, a row may stand for several words

    def restricted(self, words: Ids, noise: NoisePool | None) -> tuple["SampledSoftmax", Ids]:
        """Restrict the softmax to these words, numbered from 0. Also return the rows it needs."""
        rows, weights = self._noise.pooled(words, noise) if noise else (words, None)
        return SampledSoftmax(self.counts[rows], self.samples, weights), rows

    def candidates(self, targets: Ids, random: np.random.Generator) -> Candidates:
        """Draw a batch's sample. Its points are evenly spaced, so it has all frequent words."""
        ends, offsets = self._tables
        points = random.random() + np.arange(self.samples)
        sample = distinct(np.searchsorted(ends[:-1], points, "right").astype(np.int32))
        rows = np.concatenate([sample, np.setdiff1d(targets, sample)])
        order = np.argsort(rows)
        places = order[np.searchsorted(rows, targets, sorter=order)]
        return Candidates(rows, len(sample), offsets[rows], places)

    @cached_property
    def _noise(self) -> NoiseDistribution:
        return NoiseDistribution(self.counts, _EXPONENT)

    @cached_property
    def _tables(self) -> tuple[Doubles, Floats]:
        """The cumulative expected draws, and the offsets."""
        unpooled = noise_weights(self.counts, _EXPONENT)
        weights = unpooled if self.pooled_weights is None else self.pooled_weights
        draws = weights * (self.samples / weights.sum())
        chances = (
            np.minimum(draws, 1) * unpooled / weights
        )  # the last factor is that of being pooled
        return np.cumsum(draws), np.log(self.counts / chances).astype(np.float32)
