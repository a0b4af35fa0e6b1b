"""Steps along gradients that were computed elsewhere. A row's state follows its weights."""

import numpy as np

from wordkiln.arrays import Floats, Ids
from wordkiln.kernels.compiler import summing_kernel

# Adam's β₁ and β₂
MOMENTUM = 0.9
MEMORY = 0.99
_TINY = np.float32(1e-16)
FIRST_SQUARES = 1.0  # without it, AdaGrad's first step would be long for the smallest gradient


@summing_kernel
def adam(table: Floats, gradients: Floats, rate: float) -> None:
    """Adam (Kingma and Ba 2015). A row is [weights, m, v, 1 - β₂ᵗ].

    The bias of m is not corrected, which warms the rate up over the first steps.
    """
    size = gradients.shape[1]
    first = np.float32(1 - MOMENTUM)
    second = np.float32(1 - MEMORY)
    for row in range(len(gradients)):
        values = table[row]
        gradient = gradients[row]
        weights = values[:size]
        means = values[size : 2 * size]
        squares = values[2 * size : 3 * size]
        seen = values[3 * size] + second * (1 - values[3 * size])
        values[3 * size] = seen
        step = np.float32(rate * np.sqrt(seen))
        for column in range(size):
            # The tiny term also keeps unused weights from slow denormal numbers.
            value = gradient[column] + _TINY
            mean = means[column] + first * (value - means[column])
            square = squares[column] + second * (value * value - squares[column])
            means[column] = mean
            squares[column] = square
            weights[column] -= step * mean / np.sqrt(square + _TINY)


@summing_kernel
def adagrad(table: Floats, rows: Ids, gradients: Floats, rate: float) -> None:
    """AdaGrad with one sum for each row: G += ‖g‖², row -= rate · g / √(G + FIRST_SQUARES)."""
    size = gradients.shape[1]
    for place in range(len(rows)):
        values = table[rows[place]]
        gradient = gradients[place]
        squares = np.float32(0)
        for column in range(size):
            squares += gradient[column] * gradient[column]
        squares += values[size]
        values[size] = squares
        step = np.float32(rate / np.sqrt(squares + FIRST_SQUARES))
        for column in range(size):
            values[column] -= step * gradient[column]
