"""Calibrates a classifier's probabilities on held-out rows.

Training goes on until its own rows are right, which leaves a model too sure of other texts. So the
scores get one factor (temperature scaling, Guo et al. 2017). The scores of one-vs-all also
get one offset (Platt 1999), which a softmax would cancel. Neither changes a text's best label,
except in a tree.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from wordkiln.arrays import Floats
from wordkiln.kernels.label_losses import ONE_VS_ALL, Head
from wordkiln.kernels.weighted_texts import Descent, FeatureRows, Texts, train_texts
from wordkiln.text.token_ids import Sentences

_CANDIDATES = 2
_PRIOR = 2.0  # the cost of a change of 1, as a loss. It keeps a few rows from deciding too much


class Calibration(NamedTuple):
    factor: float = 1.0
    offset: float = 0.0

    def of_head(self, head: Head) -> Head:
        return head._replace(priors=self.of_rows(head.priors) + np.float32(self.offset))

    def of_rows(self, rows: Floats) -> Floats:
        """Scale the output rows, or else the texts' vectors."""
        return rows * np.float32(self.factor)


def calibrate(
    head: Head, outputs: Floats, hidden: Floats, labels: Sentences, weights: Floats
) -> tuple[Calibration, float]:
    """Return what gives these texts' vectors the least loss, and that mean loss."""
    from scipy.optimize import minimize  # imported late because it is slow

    # The loss is that of training, on a table that has each text's vector as its one row.
    rows = np.arange(len(hidden) + 1, dtype=np.int32)
    ones = np.ones(len(hidden), np.float32)
    layout = FeatureRows(np.zeros(1, np.int64), rows[:0], ones[:0], 0, ones, sublinear=False)
    examples = (Texts(rows, rows[:-1], ones), labels, weights, np.arange(len(hidden)))
    still = Descent(input_rate=0.0, output_rate=0.0, dropout=0.0, seed=0)

    def at(point: Sequence[float]) -> Calibration:
        return Calibration(math.exp(point[0]), *map(float, point[1:]))

    def loss(found: Calibration) -> float:
        scaled = found.of_rows(outputs)
        return train_texts(hidden, scaled, found.of_head(head), layout, *examples, still)

    unknowns = 1
    to_lower: Callable[[Calibration], float] = loss
    if head.loss == ONE_VS_ALL:
        unknowns = 2
        to_lower = _loss_of_candidates(hidden @ outputs.T + head.priors, labels, weights)
    simplex = np.vstack([np.zeros(unknowns), -0.5 * np.eye(unknowns)])
    best = minimize(
        lambda point: to_lower(at(point)) + _PRIOR * point @ point,
        simplex[0],
        method="Nelder-Mead",
        options={"initial_simplex": simplex, "xatol": 0.02, "fatol": math.inf},
    ).x
    return at(best), loss(at(best)) / len(hidden)


def _loss_of_candidates(
    scores: Floats, labels: Sentences, weights: Floats
) -> Callable[[Calibration], float]:
    """Return the logistic loss of each text's best few labels, among which a threshold decides.

    With all labels, the hundreds that are hopeless would settle the fit.
    """
    signs = np.ones(scores.shape, np.int8)
    signs[np.repeat(np.arange(len(scores)), labels.lengths), labels.words] = -1
    best = np.argpartition(scores, -_CANDIDATES, axis=1)[:, -_CANDIDATES:]
    candidates = np.take_along_axis(scores, best, axis=1)
    of_candidates = np.take_along_axis(signs, best, axis=1)

    def loss(found: Calibration) -> float:
        wrong_way = of_candidates * (found.of_rows(candidates) + found.offset)
        return float(weights @ np.logaddexp(0, wrong_way).sum(axis=1))

    return loss
