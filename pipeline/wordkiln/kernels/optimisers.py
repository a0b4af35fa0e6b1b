"""Steps along gradients that were computed elsewhere. A row's state follows its weights."""

import numpy as np

from wordkiln.arrays import Floats, Ids
from wordkiln.kernels.compiler import summing_kernel

MOMENTUM, MEMORY = 0.9, 0.99  # Adam's β₁ and β₂
_TINY = np.float32(1e-16)
FIRST_SQUARES = 1.0  # without it, AdaGrad's first step would be long for the smallest gradient


@summing_kernel
def adam(table: Floats, gradients: Floats, rate: float) -> None:
    """Adam (Kingma and Ba 2015). A row is [weights, m, v, 1 - β₂ᵗ].

    The bias of m is not corrected, which warms the rate up over the first steps.
    """
    size, first, second = gradients.shape[1], np.float32(1 - MOMENTUM), np.float32(1 - MEMORY)
    for row in range(len(gradients)):
        own, gradient = table[row], gradients[row]
        weights, means, squares = own[:size], own[size : 2 * size], own[2 * size : 3 * size]
        seen = own[3 * size] + second * (1 - own[3 * size])
        own[3 * size] = seen
        step = np.float32(rate * np.sqrt(seen))
        for column in range(size):
            # The tiny term also keeps unused weights from slow denormal numbers.
            value = gradient[column] + _TINY
            mean = means[column] + first * (value - means[column])
            square = squares[column] + second * (value * value - squares[column])
            means[column], squares[column] = mean, square
            weights[column] -= step * mean / np.sqrt(square + _TINY)


@summing_kernel
def adagrad(table: Floats, rows: Ids, gradients: Floats, rate: float) -> None:
    """AdaGrad with one sum for each row: G += ‖g‖², row -= rate · g / √(G + FIRST_SQUARES)."""
    size = gradients.shape[1]
    for place in range(len(rows)):
        own, gradient, squares = table[rows[place]], gradients[place], np.float32(0)
        for column in range(size):
            squares += gradient[column] * gradient[column]
        squares += own[size]
        own[size] = squares
        step = np.float32(rate / np.sqrt(squares + FIRST_SQUARES))
        for column in range(size):
            own[column] -= step * gradient[column]
