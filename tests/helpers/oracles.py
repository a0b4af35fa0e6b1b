"""The three losses in plain NumPy, from their definitions."""

import heapq

import numpy as np


def huffman_paths(counts):
    """Each word's (fork, sign) pairs. At equal weight forks go first, and then later words."""
    heap = [(count, 1, -word, [word]) for word, count in enumerate(counts)]
    heapq.heapify(heap)
    paths = [[] for _ in counts]
    for inner in range(len(counts) - 1):
        left = heapq.heappop(heap)
        right = heapq.heappop(heap)
        for sign, side in ((-1, left), (1, right)):
            for word in side[3]:
                paths[word].append((inner, sign))
        heapq.heappush(heap, (left[0] + right[0], 0, inner, left[3] + right[3]))
    return paths


def prediction_loss(kind, counts, outputs, vector, word, noise=(), prior=0.0):
    scores = outputs @ vector
    if kind == "softmax":
        return np.logaddexp.reduce(scores + prior) - (scores + prior)[word]
    if kind == "hierarchical":
        terms = huffman_paths(counts)[word]
    else:
        terms = [(word, 1), *((other, -1) for other in noise if other != word)]
    return sum(np.logaddexp(0, -sign * scores[row]) for row, sign in terms)
