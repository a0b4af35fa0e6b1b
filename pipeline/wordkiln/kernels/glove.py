"""GloVe's weighted least squares, by AdaGrad.

For an entry with count X and weight f, the error and the loss are

    e = w·c + b_w + b_c - ln X,    loss = f e² / 2

and the steps for the word, with the same for the context, are

    g = rate · f e c,    w -= g / √(1 + G),      G += mean(g²)
                       b_w -= f e / √(1 + G_b),  G_b += (f e)²

One G covers a whole vector. A row holds the vector, b, G and G_b, in the same few cache lines.
"""

from typing import Any

import numpy as np

from wordkiln.arrays import Floats, Ids
from wordkiln.kernels import simd
from wordkiln.kernels.compiler import inlined, kernel
from wordkiln.kernels.simd import LANE_BYTES, LANES, Address, load, multiply_add, store
from wordkiln.kernels.table_layout import LINE_BYTES

BIAS, VECTOR_SQUARES, BIAS_SQUARES = range(3)  # the columns after the vector
_ENTRIES_AHEAD = 14
_ONE = np.float32(1)


@inlined
def _prefetch(rows: tuple[Address, Address], offset: int) -> None:
    simd.prefetch(rows[0] + offset)
    simd.prefetch(rows[1] + offset)


@inlined
def _finish_row(rows: Floats, row: Any, dim: int, slope: Any, mean_square: Any) -> None:
    rows[row, dim + BIAS] -= slope / np.sqrt(_ONE + rows[row, dim + BIAS_SQUARES])
    rows[row, dim + VECTOR_SQUARES] += mean_square
    rows[row, dim + BIAS_SQUARES] += slope * slope


@kernel
def train_entries(
    word_rows: Floats,
    context_rows: Floats,
    dim: int,
    words: Ids,
    contexts: Ids,
    log_counts: Floats,
    weights: Floats,
    rate: float,
) -> float:
    """Update both tables in place, and return the summed loss. A rate of 0 changes nothing.

    word_rows, context_rows: from `allocate_rows`, with dim + 3 columns. Ids are not checked.
    """
    word_table = simd.address_of(word_rows)
    context_table = simd.address_of(context_rows)
    stride = word_rows.strides[0]
    # The last register holds the end of the vector, and the columns after it, which are masked.
    last = dim // LANES * LANE_BYTES
    mask = simd.first_lanes(dim % LANES)
    step_size = np.float32(rate)
    per_dimension = np.float32(1 / dim)
    loss = 0.0
    simd.assume(dim > 0)
    for entry in range(len(words)):
        simd.assume(entry >= 0)
        later = min(entry + _ENTRIES_AHEAD, len(words) - 1)
        upcoming = word_table + words[later] * stride, context_table + contexts[later] * stride
        _prefetch(upcoming, last)
        _prefetch(upcoming, stride - LINE_BYTES)

        i, j = np.uint32(words[entry]), np.uint32(contexts[entry])
        word = word_table + np.intp(i) * stride
        context = context_table + np.intp(j) * stride
        w_end = load(word + last) * mask
        c_end = load(context + last) * mask
        products = w_end * c_end
        w_squares = w_end * w_end
        c_squares = c_end * c_end
        for offset in range(0, last, LANE_BYTES):
            simd.no_unrolling()
            _prefetch(upcoming, offset)
            w, c = load(word + offset), load(context + offset)
            products = multiply_add(w, c, products)
            w_squares = multiply_add(w, w, w_squares)
            c_squares = multiply_add(c, c, c_squares)
        biases = word_rows[i, dim + BIAS] + context_rows[j, dim + BIAS]
        error = simd.total(products) + (biases - log_counts[entry])
        slope = weights[entry] * error
        loss += slope * error
        if rate == 0:
            continue

        w_norm = simd.total(w_squares)
        c_norm = simd.total(c_squares)
        w_rate = step_size / np.sqrt(_ONE + word_rows[i, dim + VECTOR_SQUARES])
        c_rate = step_size / np.sqrt(_ONE + context_rows[j, dim + VECTOR_SQUARES])
        # The step changes e by -gain · e. Above a gain of 1 it overshoots, and above 2 it diverges.
        gain = weights[entry] * (w_rate * c_norm + c_rate * w_norm)
        descent = -slope / max(gain, _ONE)
        w_step = simd.splat(descent * w_rate)
        c_step = simd.splat(descent * c_rate)
        for offset in range(0, last, LANE_BYTES):
            simd.no_unrolling()
            w, c = load(word + offset), load(context + offset)
            store(word + offset, multiply_add(w_step, c, w))
            store(context + offset, multiply_add(c_step, w, c))
        store(word + last, multiply_add(w_step, c_end, load(word + last)))
        store(context + last, multiply_add(c_step, w_end, load(context + last)))

        squared = slope * slope
        mean_square = squared * step_size * step_size * per_dimension
        _finish_row(word_rows, i, dim, slope, mean_square * c_norm)
        _finish_row(context_rows, j, dim, slope, mean_square * w_norm)
    return loss / 2
