"""The two losses that are sums of logistic terms. They differ only in their targets."""

import math
from abc import abstractmethod
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from wordkiln.arrays import Bits, Floats, Ids
from wordkiln.kernels.huffman import Tree, build_tree, subtree, sum_paths
from wordkiln.kernels.sampling import draw_noise, noise_table
from wordkiln.kernels.subword_cache import empty_slots
from wordkiln.kernels.table_layout import allocate_rows
from wordkiln.kernels.targets import Targets, negative_targets, path_targets
from wordkiln.kernels.windows import GROUP, train_each, train_means
from wordkiln.models.losses.base import Bags, Output, Update, log_softmax
from wordkiln.models.losses.noise import NoiseDistribution
from wordkiln.models.losses.windows import Windows
from wordkiln.training.model import POOL_DRAWS_A_WORD, NoisePool

# The windows that share noise words are this far apart, as neighbours have almost the same inputs.
_NOISE_LAG = 128
# Every path starts with the same few inner nodes, which all threads would contend for. In a large
# tree they see more examples than they need, so only a fraction of the examples updates them.
_WORDS_A_SKIP = 2048
_MOST_SKIPS = 16
_MOST_SLOTS = 128  # the subword cache is searched linearly


class Logistic(Output):
    """A loss that the window kernels compute, given the targets of each word."""

    @abstractmethod
    def targets(self, words: Ids, seed: int) -> Targets:
        """Return the rows that predicting each word scores, with their signs."""

    def from_each(self, update: Update, windows: Windows, bags: Bags | None = None) -> float:
        radius = self.settings.radius
        targets = self.targets(windows.centres, update.seed)
        slots = min(GROUP + 2 * radius, _MOST_SLOTS)
        cache = empty_slots(*bags, slots, self.columns) if bags else None
        return train_each(
            update.inputs,
            update.outputs,
            self.columns,
            windows,
            radius,
            targets,
            update.rate,
            cache,
        )

    def from_mean(self, update: Update, windows: Windows) -> float:
        inputs, outputs, rate, seed, documents, frozen = update
        dim = self.columns
        radius = self.settings.radius if len(windows.contexts) else 0
        targets = self.targets(windows.centres, seed)
        scratch = allocate_rows(2, dim)
        if frozen:
            targets.learns[:] = False
        return train_means(
            inputs, outputs, dim, windows, radius, targets, rate, scratch, documents, frozen
        )


class NegativeSampling(Logistic):
    """Distinguishes the true word from noise words (Mikolov et al. 2013).

    All the contexts of a window share one set of noise words (Ji et al. 2016), which turns the
    window's updates into small matrix products.
    """

    def rows_scored(self) -> float:
        return 1 + self.settings.negatives

    def untrained_loss(self) -> float:
        return (1 + self.settings.negatives) * math.log(2)

    def restricted(self, words: Ids, noise: NoisePool | None) -> tuple[Self, Ids]:
        if noise is None:
            return super().restricted(words, noise)
        rows, weights = self._distribution.pooled(words, noise)
        local, _ = super().restricted(rows, noise)
        local._noise = noise_table(weights, 1)
        return local, rows

    def working_rows(self, words: float) -> float:
        return words * (1 + POOL_DRAWS_A_WORD)

    def targets(self, words: Ids, seed: int) -> Targets:
        uses = self.settings.noise_uses
        draws = min(len(words), _NOISE_LAG * -(-len(words) // (_NOISE_LAG * uses)))
        noise = draw_noise(self._noise, draws, self.settings.negatives, seed)
        return negative_targets(words, noise, _NOISE_LAG, uses)

    def log_probabilities(self, inputs: Floats, outputs: Floats) -> Floats:
        # The optimal score is ln P(word | input) - ln P(word as noise), up to a constant.
        log_noise = self.settings.noise_exponent * np.log(self.counts, dtype=np.float32)
        return log_softmax(inputs @ outputs.T + log_noise)

    @cached_property
    def _noise(self) -> Bits:
        return noise_table(self.counts, self.settings.noise_exponent)

    @cached_property
    def _distribution(self) -> NoiseDistribution:
        return NoiseDistribution(self.counts, self.settings.noise_exponent)


class HierarchicalSoftmax(Logistic):
    """P(word) is the product of the branch probabilities on its path down a Huffman tree.

    Output row f belongs to inner node f, so the last row is unused.
    """

    rows_are_words = False

    def rows_scored(self) -> float:
        return math.log2(len(self.counts))

    def untrained_loss(self) -> float:
        return int(self._tree.depths.max()) * math.log(2)

    def restricted(self, words: Ids, noise: NoisePool | None) -> tuple[Self, Ids]:
        local = copy(self)  # it keeps all counts, whose number decides how often the top learns
        local._tree, inner_nodes = subtree(self._tree, words)
        return local, inner_nodes

    def working_rows(self, words: float) -> float:
        # The paths share the top of the tree, and part where it is as wide as their number.
        return words * (1 + math.log2(max(1, len(self.counts) / words)))

    def targets(self, words: Ids, seed: int) -> Targets:
        top_every = min(1 + len(self.counts) // _WORDS_A_SKIP, _MOST_SKIPS)
        return path_targets(words, self._tree, top_every)

    def log_probabilities(self, inputs: Floats, outputs: Floats) -> Floats:
        scores = outputs @ inputs.T
        right = np.minimum(scores, 0) - np.log1p(np.exp(-abs(scores)))  # ln sigmoid
        return sum_paths(self._tree, right - scores, right).T

    def word_vectors(self, outputs: Floats) -> Floats:
        """Return the gradient of ln P(word | x) at x = 0."""
        return sum_paths(self._tree, outputs * np.float32(-0.5), outputs * np.float32(0.5))

    @cached_property
    def _tree(self) -> Tree:
        return build_tree(self.counts)
