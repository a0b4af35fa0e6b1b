"""A bag is a set of rows that act as one input. Their mean is trained, and each gets its change.

word2vec and fastText do the same. The mean then moves as far as a single row would.
"""

import numpy as np

from wordkiln.arrays import Counts, Floats, Ids
from wordkiln.kernels.compiler import inlined, kernel
from wordkiln.kernels.raw_arrays import id_at
from wordkiln.kernels.simd import LANE_BYTES, Address, load, no_unrolling, splat, store

Bag = tuple[Address, int, Address, int]  # a table, its stride, some int32 rows, and their number


@inlined
def add_row(row: Address, other: Address, row_bytes: int) -> None:
    for offset in range(0, row_bytes, LANE_BYTES):
        no_unrolling()
        store(row + offset, load(row + offset) + load(other + offset))


@inlined
def average_rows(bag: Bag, extra: Address, share: float, mean: Address, row_bytes: int) -> None:
    """Store share * (the bag's sum + the row `extra`) in the row `mean`, and in the row after it.

    The sums stay in registers, two at a time. With an odd number of them, the last is done twice.
    """
    table, stride, ids, count = bag
    for left in range(0, row_bytes, 2 * LANE_BYTES):
        no_unrolling()
        right = min(left + LANE_BYTES, row_bytes - LANE_BYTES)
        first, second = load(extra + left), load(extra + right)
        for i in range(count):
            no_unrolling()
            row = table + id_at(ids, i) * stride
            first, second = first + load(row + left), second + load(row + right)
        for row in (mean, mean + stride):
            store(row + left, first * share)
            store(row + right, second * share)


@inlined
def add_change(bag: Bag, mean: Address, row_bytes: int) -> None:
    """Move each row of the bag as far as the mean has moved since `average_rows`."""
    table, stride, ids, count = bag
    for left in range(0, row_bytes, 2 * LANE_BYTES):
        no_unrolling()
        right = min(left + LANE_BYTES, row_bytes - LANE_BYTES)
        to_left = load(mean + left) - load(mean + stride + left)
        to_right = load(mean + right) - load(mean + stride + right)
        for i in range(count):
            no_unrolling()
            row = table + id_at(ids, i) * stride
            first, second = load(row + left) + to_left, load(row + right) + to_right
            store(row + left, first)
            store(row + right, second)


@inlined
def begin_mean(mean: Address, copy: Address, count: int, row_bytes: int) -> None:
    """Turn a sum of `count` rows into their mean, and keep a copy to measure its change from."""
    share = splat(1.0) / count
    for offset in range(0, row_bytes, LANE_BYTES):
        no_unrolling()
        value = load(mean + offset) * share
        store(mean + offset, value)
        store(copy + offset, value)


@inlined
def end_mean(mean: Address, copy: Address, row_bytes: int) -> None:
    """Replace the copy with the change of the mean, and clear the mean for the next sum."""
    for offset in range(0, row_bytes, LANE_BYTES):
        no_unrolling()
        store(copy + offset, load(mean + offset) - load(copy + offset))
        store(mean + offset, splat(0.0))


@kernel
def average_bags(table: Floats, offsets: Ids | Counts, rows: Ids) -> Floats:
    """Average each bag table[rows[offsets[b]:offsets[b + 1]]]. No bag may be empty."""
    means = np.zeros((len(offsets) - 1, table.shape[1]), np.float32)
    for bag in range(len(means)):
        share = np.float32(1 / (offsets[bag + 1] - offsets[bag]))
        for row in rows[offsets[bag] : offsets[bag + 1]]:
            for column in range(table.shape[1]):
                means[bag, column] += share * table[row, column]
    return means


def add_to_bags(table: Floats, offsets: Ids, rows: Ids, changes: Floats, rates: Floats) -> None:
    """Add each bag's change, which was made at the given rate, to its rows.

    The changes in a batch are computed independently, so on a frequent row their sum would
    overshoot. They are scaled down where a row's learning rates add up to more than 1.
    """
    _, which = np.unique(rows, return_inverse=True)
    summed_rates = np.bincount(which, np.repeat(rates, np.diff(offsets)))[which]
    shares = (1 / np.maximum(summed_rates, 1)).astype(np.float32)
    _add_shares(table, offsets, rows, np.ascontiguousarray(changes), shares)


@kernel
def _add_shares(table: Floats, offsets: Ids, rows: Ids, changes: Floats, shares: Floats) -> None:
    for bag in range(len(changes)):
        for place in range(offsets[bag], offsets[bag + 1]):
            row, share = rows[place], shares[place]
            for column in range(changes.shape[1]):
                table[row, column] += share * changes[bag, column]
