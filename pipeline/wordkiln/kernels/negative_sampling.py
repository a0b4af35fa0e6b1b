"""Negative sampling as a choice of output rows and signs for the logistic step."""

import numpy as np

from wordkiln.arrays import Floats, Ids
from wordkiln.kernels.compiler import kernel
from wordkiln.kernels.tiles import TILE


@kernel
def negative_targets(words: Ids, noise: Ids) -> tuple[Ids, Floats]:
    """For each word the rows to score, and their signs: the word +1, its noise words -1.

    Both have a row a word, padded to whole tiles. Padding, and noise equal to the word, get 0.
    """
    count, negatives = noise.shape
    width = (negatives // TILE + 1) * TILE
    rows = np.empty((count, width), np.int32)
    signs = np.empty((count, width), np.float32)
    for example in range(count):
        word = words[example]
        rows[example, 0], signs[example, 0] = word, 1.0
        for column in range(1, width):
            other = noise[example, column - 1] if column <= negatives else word
            rows[example, column] = other
            signs[example, column] = 0.0 if other == word else -1.0
    return rows, signs
