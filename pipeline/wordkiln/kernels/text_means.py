"""Trains a table in which a text's vector is the mean x of its n tokens' rows.

A row that occurs k times in the text has the gradient g = (k / n) ∂loss/∂x. It moves by AdaGrad,
with one sum for the whole row, which is stored in the column after the vector:

    G += ‖g‖²,    row -= rate · g / √G

So a row's first step has the length `rate`, and frequent tokens slow down first.
"""

from typing import Any

import numpy as np

from wordkiln.arrays import Floats, Ids
from wordkiln.kernels.compiler import summing_kernel

_TINY = np.float32(1e-12)


@summing_kernel
def fit_directions(
    table: Floats, offsets: Ids, tokens: Ids, targets: Floats, order: Ids, rate: float
) -> float:
    """Turn each text toward its target t, one text at a time. Return the summed loss.

    With u = x / ‖x‖ and t of unit length,    loss = 1 - u·t,    ∂loss/∂x = ((u·t) u - t) / ‖x‖

    Text i is tokens[offsets[i]:offsets[i + 1]]. It is not empty, and equal tokens are adjacent.
    """
    dim = targets.shape[1]
    loss = 0.0
    total = np.empty(dim, np.float32)
    gradient = np.empty(dim, np.float32)
    for text in order:
        ids = tokens[offsets[text] : offsets[text + 1]]
        target = targets[text]
        total[:] = 0  # the sum serves for the mean: the loss is the same, and n cancels in g
        for token in ids:
            for column in range(dim):
                total[column] += table[token, column]
        inverse = np.float32(1) / np.sqrt(_dot(total, total) + _TINY)
        cosine = _dot(total, target) * inverse
        loss += 1 - cosine
        if rate == 0:
            continue
        for column in range(dim):
            gradient[column] = (cosine * inverse * total[column] - target[column]) * inverse
        square = _dot(gradient, gradient)
        first = 0
        for place in range(1, len(ids) + 1):
            if place == len(ids) or ids[place] != ids[first]:
                _descend(table[ids[first]], gradient, square, place - first, rate)
                first = place
    return loss


def descend_texts(table: Floats, offsets: Ids, tokens: Ids, gradients: Floats, rate: float) -> None:
    """Take one step for a batch of texts, given ∂loss/∂x of each."""
    rows, places = np.unique(tokens, return_inverse=True)
    _descend_rows(table, offsets, rows, places, np.ascontiguousarray(gradients), rate)


@summing_kernel
def _descend_rows(
    table: Floats, offsets: Ids, rows: Ids, places: Any, gradients: Floats, rate: float
) -> None:
    sums = np.zeros((len(rows), gradients.shape[1]), np.float32)
    for text in range(len(gradients)):
        share = np.float32(1 / (offsets[text + 1] - offsets[text]))
        for place in places[offsets[text] : offsets[text + 1]]:
            for column in range(gradients.shape[1]):
                sums[place, column] += share * gradients[text, column]
    for place, row in enumerate(rows):
        _descend(table[row], sums[place], _dot(sums[place], sums[place]), 1, rate)


@summing_kernel
def _descend(row: Floats, gradient: Floats, square: Any, times: int, rate: float) -> None:
    """Step along `times` the gradient, whose squared length is `square`."""
    dim = len(gradient)
    squares = row[dim] + np.float32(times * times) * square  # other threads may write row[dim]
    row[dim] = squares
    step = np.float32(rate * times) / np.sqrt(squares + _TINY)
    for column in range(dim):
        row[column] -= step * gradient[column]


@summing_kernel
def _dot(one: Floats, other: Floats) -> Any:
    total = np.float32(0)
    for column in range(len(one)):
        total += one[column] * other[column]
    return total
