"""Counts co-occurrences one row at a time. A dense row of sums takes the place of a hash table.

The sums are integers, so that they come out the same in any order and any grouping.
"""

import numpy as np

from wordkiln.arrays import Counts, Ids
from wordkiln.kernels.compiler import kernel

LINE_END = -1


@kernel
def _places_by_word(text: Ids, size: int, first: int, step: int) -> tuple[Counts, Ids]:
    """A counting sort: word w is at places[starts[w]:starts[w + 1]], for every step-th word."""
    wanted = np.zeros(size + 1, np.bool_)  # LINE_END, which is -1, indexes the last entry
    wanted[first:size:step] = True
    starts = np.zeros(size + 2, np.int64)
    for word in text:
        if wanted[word]:
            starts[word + 2] += 1
    for word in range(size):
        starts[word + 2] += starts[word + 1]
    places = np.empty(starts[-1], np.int32)
    for place, word in enumerate(text):
        if wanted[word]:
            places[starts[word + 1]] = place
            starts[word + 1] += 1
    return starts[:-1], places


@kernel
def count_rows(
    text: Ids, size: int, first: int, step: int, weights: Counts, sides: Counts
) -> tuple[Ids, Ids, Counts]:
    """Count the entries (words, contexts, sums) in the rows first, first + step, and so on.

    text: ids below `size`, with LINE_END before and after every line.
    weights: what a context adds at distance 1, 2, ... sides: -1 for the left, +1 for the right.
    """
    starts, places = _places_by_word(text, size, first, step)
    most = 0
    for word in range(first, size, step):
        most += min(size, (starts[word + 1] - starts[word]) * len(weights) * len(sides))
    words = np.empty(most, np.int32)
    contexts = np.empty(most + 1, np.int32)
    sums = np.empty(most, np.int64)
    row = np.zeros(size, np.int64)
    entries = 0
    for word in range(first, size, step):
        row_start = entries
        for occurrence in range(starts[word], starts[word + 1]):
            for side in sides:
                place = places[occurrence]
                for weight in weights:
                    place += side
                    context = text[place]
                    if context == LINE_END:
                        break
                    contexts[entries] = context  # kept only if it is new, without a branch
                    entries += row[context] == 0
                    row[context] += weight
        for entry in range(row_start, entries):
            words[entry] = word
            sums[entry] = row[contexts[entry]]
            row[contexts[entry]] = 0
    return words[:entries], contexts[:entries], sums[:entries]
