"""Row differences between two copies of a table, and their sums."""

import numpy as np

from wordkiln.arrays import Floats, Ids
from wordkiln.kernels.compiler import kernel


@kernel
def changed_rows(before: Floats, after: Floats) -> tuple[Ids, Floats]:
    """The rows that differ, and after - before for each. Padding in `after` is left out."""
    rows = np.empty(len(before), np.int32)
    changes = np.empty(before.shape, np.float32)
    count = 0
    for row in range(len(before)):
        differences = 0
        for column in range(before.shape[1]):
            change = after[row, column] - before[row, column]
            changes[count, column] = change
            differences += change != 0
        rows[count] = row
        count += differences > 0
    return rows[:count], changes[:count]


@kernel
def add_rows(total: Floats, rows: Ids, changes: Floats) -> None:
    """total[rows] += changes, without NumPy's two temporary copies."""
    for position in range(len(rows)):
        row = rows[position]
        for column in range(total.shape[1]):
            total[row, column] += changes[position, column]
