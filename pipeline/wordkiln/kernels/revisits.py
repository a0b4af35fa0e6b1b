"""Counts how often an item of a sequence comes again. `vectors/revisits.py` uses the counts."""

import numpy as np

from wordkiln.arrays import Counts, Ids
from wordkiln.kernels.compiler import kernel


@kernel
def count_revisits(offsets: Ids, items: Ids, classes: Counts, counts: Counts) -> None:
    """Add each step of each sequence to `counts`, whose axes are:

    the class of the number of distinct items before it; the class of an earlier item's place among
    those, from the latest; whether that came more than once; and whether it comes now.

    `classes` has an entry for each number from 0. Items beyond the last place are forgotten.
    """
    recent = np.empty(len(classes), np.int32)
    came_again = np.empty(len(classes), np.int64)
    for sequence in range(len(offsets) - 1):
        size = 0
        for item in items[offsets[sequence] : offsets[sequence + 1]]:
            found = size
            for place in range(size):
                comes = np.int64(recent[place] == item)
                counts[classes[size - 1], classes[place], came_again[place], comes] += 1
                found = place if comes else found
            for place in range(min(found, len(classes) - 1), 0, -1):
                recent[place] = recent[place - 1]
                came_again[place] = came_again[place - 1]
            recent[0] = item
            came_again[0] = found < size
            size = min(size + (found == size), len(classes))
