"""The exact softmax, on batches, so that the work on all output rows is three matrix products.

For an input x that predicts n words, with p = softmax(Y x) and t the count of each among them,

    loss = -Σⱼ tⱼ ln pⱼ,    g = rate · (t - n p),    x += Yᵀ g,    yⱼ += gⱼ x
"""

import math
from functools import cached_property

import numpy as np

from wordkiln.arrays import Floats
from wordkiln.errors import InputError
from wordkiln.kernels.bags import add_to_bags, average_bags
from wordkiln.models.losses.base import Bags, Output, Update, log_softmax
from wordkiln.models.losses.windows import Windows
from wordkiln.text.token_ids import Sentences

MOST_WORDS = 50_000
_BATCH = 128
_LOWEST_SCORE = -40.0  # relative to the highest; avoids denormal gradients, which are slow


class Softmax(Output):
    """Scores every word for every prediction, and so suits only a small vocabulary."""

    needs_all_words = True

    def check(self, words: int) -> None:
        if words > MOST_WORDS:
            raise InputError(
                "the exact softmax scores every word for every token, so it takes at most "
                f"{MOST_WORDS:,} words, not {words:,}",
                "lower vocabulary.max_size, or set model.loss to negative or hierarchical",
            )

    def untrained_loss(self) -> float:
        return math.log(len(self.counts))

    def from_each(self, update: Update, windows: Windows, bags: Bags | None = None) -> float:
        """Let each centre predict its contexts. The pairs are the same, with one softmax each."""
        assert bags is None
        contexts = Sentences(windows.offsets, windows.contexts)
        return self._train(update, Sentences.singly(windows.centres), contexts)

    def from_mean(self, update: Update, windows: Windows) -> float:
        assert update.documents is None
        contexts = Sentences(windows.offsets, windows.contexts)
        return self._train(update, contexts, Sentences.singly(windows.centres))

    def log_probabilities(self, inputs: Floats, outputs: Floats) -> Floats:
        return log_softmax(self._scores(inputs, outputs))

    def _train(self, update: Update, bags: Sentences, targets: Sentences) -> float:
        loss = 0.0
        for first in range(0, len(bags.lengths), _BATCH):
            batch = slice(first, first + _BATCH)
            loss += self._step(update, bags.cut_out(batch), targets.cut_out(batch))
        return loss

    def _step(self, update: Update, bags: Sentences, targets: Sentences) -> float:
        """Let the mean of each bag predict its targets. Return the batch's summed loss."""
        inputs = average_bags(update.inputs, *bags)[:, : self.columns]
        outputs = update.outputs[:, : self.columns]
        sizes = targets.lengths.astype(np.float32)
        expected = (np.repeat(np.arange(len(inputs)), targets.lengths), targets.words)
        scores = self._scores(inputs, outputs)
        scores -= scores.max(axis=1, keepdims=True)
        loss = -scores[expected].sum(dtype=np.float64)
        steps = np.exp(np.maximum(scores, _LOWEST_SCORE, out=scores), out=scores)
        totals = steps.sum(axis=1)
        loss += sizes @ np.log(totals, dtype=np.float64)
        if not update.rate:
            return float(loss)

        steps *= (-update.rate * sizes / totals)[:, None]
        # The step changes a word's scores by up to gain · their error. Past 1 it would overshoot.
        gain = -np.einsum("ij,ij->i", inputs, inputs) @ steps
        np.add.at(steps, expected, np.float32(update.rate))
        add_to_bags(update.inputs, *bags, steps @ outputs, update.rate * sizes)
        hot = np.flatnonzero(gain > 1)
        steps[:, hot] /= gain[hot]
        outputs += steps.T @ inputs
        return float(loss)

    def _scores(self, inputs: Floats, outputs: Floats) -> Floats:
        scores = inputs @ outputs.T
        if self.knows_frequencies:
            scores += self._log_counts
        return scores

    @cached_property
    def _log_counts(self) -> Floats:
        return np.asarray(np.log(self.counts), np.float32)
