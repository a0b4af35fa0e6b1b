"""Chooses the candidates of a sampled softmax (Jean et al. 2015).

A batch's softmax runs over the true word and one shared sample of words. If π is a word's chance of
being in that sample, subtracting ln π from its score gives about the optimum of the full softmax.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wordkiln.arrays import Counts, Doubles, Floats, Ids
from wordkiln.kernels.sampling import noise_weights
from wordkiln.models.losses.noise import NoiseDistribution
from wordkiln.text.token_ids import distinct
from wordkiln.training.model import NoisePool

_EXPONENT = 0.75


class Candidates(NamedTuple):
    rows: Ids  # distinct: the sample, and then the other true words
    sampled: int
    offsets: Floats  # to add to each row's score: ln count - ln π
    targets: Counts  # the place of each true word in `rows`


@dataclass(frozen=True)
class SampledSoftmax:
    counts: Counts
    samples: int
    pooled_weights: Doubles | None = None  # in a working set, a row may stand for several words

    def restricted(self, words: Ids, noise: NoisePool | None) -> tuple["SampledSoftmax", Ids]:
        """The softmax for predicting only these words, numbered from 0, and the rows it needs."""
        rows, weights = self._noise.pooled(words, noise) if noise else (words, None)
        return SampledSoftmax(self.counts[rows], self.samples, weights), rows

    def candidates(self, targets: Ids, random: np.random.Generator) -> Candidates:
        """The points are evenly spaced, so the frequent words are always in the sample."""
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
        own = noise_weights(self.counts, _EXPONENT)
        weights = own if self.pooled_weights is None else self.pooled_weights
        draws = weights * (self.samples / weights.sum())
        chances = np.minimum(draws, 1) * own / weights  # the last factor is that of being pooled
        return np.cumsum(draws), np.log(self.counts / chances).astype(np.float32)
