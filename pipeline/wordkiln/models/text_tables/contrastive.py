"""A static table, trained so that each anchor is nearer to its positive than to the other texts.

The other texts are the positives and hard negatives of its batch (Henderson et al. 2017). With a
and c the unit vectors of the anchors and of those candidates, and τ the temperature,

    p_ij = softmax_j(a_i · c_j / τ),    loss = -Σ_i ln p_ii,    E = (p - I) / τ
    ∂loss/∂a = E c,    ∂loss/∂c = Eᵀ a

A gradient d of the unit vector u = x / ‖x‖ is (d - (d·u) u) / ‖x‖ for the mean x.
"""

import math

import numpy as np
from numpy.typing import NDArray

from wordkiln.arrays import Counts, Floats
from wordkiln.kernels.bags import average_bags
from wordkiln.kernels.text_means import descend_texts
from wordkiln.models.text_tables.text_pairs_stage import TEXT_PAIRS, TextPairs, hash_texts
from wordkiln.models.text_tables.text_table import (
    MOST_NEGATIVES,
    ContrastiveSettings,
    TextTable,
)
from wordkiln.training.model import Loss
from wordkiln.training.tables import Tables
from wordkiln.vectors.neighbours import row_norms


class Contrastive(TextTable):
    """Learns from pairs of texts, with the rest of each batch as negatives."""

    settings: ContrastiveSettings
    settings_class = ContrastiveSettings
    stages = (TEXT_PAIRS,)
    objective = ("input.column", *ContrastiveSettings.takes)

    def loss_limit(self) -> float:
        return 2 / self.settings.temperature + math.log(2 * self.settings.batch * MOST_NEGATIVES)

    def step(self, tables: Tables, chunk: TextPairs, rate: float, seed: int) -> Loss:
        table = tables["word"]
        total = 0.0
        order = np.random.default_rng(seed).permutation(len(chunk.offsets) - 1)
        for pairs in np.array_split(order, max(1, round(len(order) / self.settings.batch))):
            texts = chunk.batch(pairs)
            means = average_bags(table, *texts)[:, : self.dim]
            excluded = false_negatives(hash_texts(texts), len(pairs))
            loss, gradients = in_batch_loss(means, excluded, self.settings.temperature)
            total += loss
            if rate:
                descend_texts(table, *texts, gradients, rate)
        return Loss(total, len(order))


def false_negatives(hashes: Counts, pairs: int) -> NDArray[np.bool_]:
    """For each anchor, flag the candidates that are itself or a positive of any pair with it.

    A popular query or title occurs many times in a batch, and must not be its own negative.
    """
    _, texts = np.unique(hashes, return_inverse=True)
    anchors, which = np.unique(texts[:pairs], return_inverse=True)
    matches = np.zeros((len(anchors), len(texts)), np.bool_)
    matches[which, texts[pairs : 2 * pairs]] = matches[which, texts[:pairs]] = True
    excluded = matches[which][:, texts[pairs:]]
    np.fill_diagonal(excluded, False)
    return np.asarray(excluded)


def in_batch_loss(
    means: Floats, excluded: NDArray[np.bool_], temperature: float
) -> tuple[float, Floats]:
    """Return the summed loss, and its gradient for each mean. The anchors' means come first."""
    norms = row_norms(means)[:, None]
    pairs = np.arange(len(excluded))
    units = means / norms
    anchors = units[: len(pairs)]
    candidates = units[len(pairs) :]
    scores = anchors @ candidates.T / np.float32(temperature)
    scores[excluded] = -np.inf
    scores -= scores.max(axis=1, keepdims=True)
    errors = np.exp(scores)
    sums = errors.sum(axis=1)
    loss = float((np.log(sums) - scores[pairs, pairs]).sum(dtype=np.float64))
    errors /= sums[:, None]
    errors[pairs, pairs] -= 1
    of_units = np.vstack([errors @ candidates, errors.T @ anchors]) / np.float32(temperature)
    return loss, (of_units - np.einsum("ij,ij->i", of_units, units)[:, None] * units) / norms
