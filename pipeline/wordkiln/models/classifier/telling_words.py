"""Finds the words that speak most for each label of a classifier."""

from collections.abc import Sequence

import numpy as np

from wordkiln.arrays import Floats
from wordkiln.kernels.label_losses import Head, label_probabilities
from wordkiln.vectors.neighbours import highest

_MOST_WORDS = 20_000
_MOST_NUMBERS = 1 << 24
_LABELS_DESCRIBED = 300
_WORDS_A_LABEL = 8
_SMALL_WEIGHT = np.float32(0.02)  # a whole word would bring many probabilities to 1


def words_searched(labels: int) -> int:
    return min(_MOST_WORDS, _MOST_NUMBERS // labels)


def telling_words(
    head: Head, outputs: Floats, labels: Sequence[str], vectors: Floats, words: Sequence[str]
) -> dict[str, list[str]]:
    """Rank the words by how much a little of each raises a label's probability in an empty text."""
    hidden = np.pad(vectors * _SMALL_WEIGHT, ((0, 1), (0, 0)))
    probabilities = np.zeros((len(hidden), len(outputs)), np.float32)
    label_probabilities(head, outputs, hidden, False, probabilities)
    gains = (probabilities[:-1] - probabilities[-1]).T
    return {
        label: [words[row] for row in highest(gain, _WORDS_A_LABEL).tolist() if gain[row] > 0]
        for label, gain in zip(labels[:_LABELS_DESCRIBED], gains, strict=False)
    }
