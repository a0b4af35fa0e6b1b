"""Calibrates a classifier's probabilities on held-out rows.

Training goes on until its own rows are right, which leaves a model too sure of other texts. So the
scores get one factor (temperature scaling, Guo et al. 2017). The scores of one-vs-all also get one
offset (Platt 1999), which a softmax would cancel. Its low scores follow a steeper line: the factor
that suits a text's best labels would make hundreds of hopeless ones look possible. None of this
changes a text's best label, except in a tree.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wordkiln.arrays import Doubles, Floats
from wordkiln.kernels.label_losses import ONE_VS_ALL, Head
from wordkiln.kernels.weighted_texts import Descent, FeatureRows, Texts, train_texts
from wordkiln.text.token_ids import Sentences

_BINS = 2000
_PRIOR = 2.0  # the cost of a change of 1, as a loss. It keeps a few rows from deciding too much


class Calibration(NamedTuple):
    factor: float = 1.0
    offset: float = 0.0
    tail_slope: float = 1.0
    tail_offset: float = 0.0

    def of_head(self, head: Head) -> Head:
        priors = self.of_rows(head.priors) + np.float32(self.offset)
        return head._replace(
            priors=priors, tail_slope=self.tail_slope, tail_offset=self.tail_offset
        )

    def of_rows(self, rows: Floats) -> Floats:
        """Scale the output rows, or else the texts' vectors."""
        return rows * np.float32(self.factor)


def calibrate(
    head: Head, outputs: Floats, hidden: Floats, labels: Sentences, weights: Floats
) -> tuple[Calibration, float]:
    """Return what gives these texts' vectors the least loss, and that mean loss."""
    if head.loss == ONE_VS_ALL:
        return _calibrate_each_label(hidden @ outputs.T + head.priors, labels, weights)
    # The loss is that of training, on a table that has each text's vector as its one row.
    rows = np.arange(len(hidden) + 1, dtype=np.int32)
    ones = np.ones(len(hidden), np.float32)
    layout = FeatureRows(np.zeros(1, np.int64), rows[:0], ones[:0], 0, ones, sublinear=False)
    examples = (Texts(rows, rows[:-1], ones), labels, weights, np.arange(len(hidden)))
    still = Descent(input_rate=0.0, output_rate=0.0, dropout=0.0, seed=0)

    def loss(point: Doubles) -> float:
        found = Calibration(math.exp(point[0]))
        scaled = found.of_rows(outputs)
        return train_texts(hidden, scaled, found.of_head(head), layout, *examples, still)

    best = _minimum(loss, unknowns=1)
    return Calibration(math.exp(best[0])), loss(best) / len(hidden)


def _calibrate_each_label(
    scores: Floats, labels: Sentences, weights: Floats
) -> tuple[Calibration, float]:
    """There are millions of scores, so the loss is that of their histograms."""
    rows = labels.owners
    of_cells = np.broadcast_to(weights.astype(np.float64)[:, None], scores.shape)
    of_all, edges = np.histogram(scores, _BINS, weights=of_cells)
    of_true, _ = np.histogram(scores[rows, labels.words], edges, weights=weights[rows])
    middles = (edges[:-1] + edges[1:]) / 2

    def at(point: Doubles) -> Calibration:
        factor, offset, steepness, tail_offset = point.tolist()
        return Calibration(math.exp(factor), offset, 1 + math.exp(steepness), tail_offset)

    def loss(point: Doubles) -> float:
        found = at(point)
        line = found.factor * middles + found.offset
        odds = np.minimum(line, found.tail_slope * line + found.tail_offset)
        return float(of_all @ np.logaddexp(0, odds) - of_true @ odds)

    best = _minimum(loss, unknowns=4)
    return at(best), loss(best) / len(scores)


def _minimum(loss: Callable[[Doubles], float], unknowns: int) -> Doubles:
    from scipy.optimize import minimize  # imported late because it is slow

    simplex = np.vstack([np.zeros(unknowns), -0.5 * np.eye(unknowns)])
    found = minimize(
        lambda point: loss(point) + _PRIOR * point @ point,
        simplex[0],
        method="Nelder-Mead",
        options={"initial_simplex": simplex, "xatol": 0.02, "fatol": math.inf},
    )
    return np.asarray(found.x)
