"""A bag is a set of rows that act as one input. Their mean is trained, and each gets its change.

word2vec and fastText do the same. The mean then moves as far as a single row would.
"""

from typing import Any

import numpy as np
from numba import types

from wordkiln.arrays import Counts, Floats, Ids
from wordkiln.kernels import simd
from wordkiln.kernels.compiler import inlined, instruction, kernel
from wordkiln.kernels.simd import LANE_BYTES, Address, id_at, no_unrolling, splat

Bag = tuple[Address, int, Address, int]  # a table, its stride, some int32 rows, and their number

_RUN = 7  # registers of a row that are held together; with AVX-512, a row of 100 dimensions
_offsets = types.UniTuple(types.intp, _RUN)
_registers = types.UniTuple(simd.lanes_type, _RUN)


@instruction(_offsets(types.intp, types.intp))
def _run_offsets(builder: Any, first: Any, last: Any) -> Any:
    """Return the offsets of a run's registers. Where a row ends early, its last is repeated."""
    offsets = (builder.add(first, first.type(k * LANE_BYTES)) for k in range(_RUN))
    return [builder.select(builder.icmp_signed("<", at, last), at, last) for at in offsets]


@instruction(_registers())
def _zero_run(builder: Any) -> Any:
    return [simd.FLOATS([-0.0] * simd.LANES)] * _RUN  # adding to -0 takes no instruction


@instruction(_registers(_registers, types.intp, _offsets))
def _add_run(builder: Any, sums: Any, row: Any, offsets: Any) -> Any:
    values = (simd.emit_load(builder, builder.add(row, offset)) for offset in offsets)
    return [builder.fadd(*two) for two in zip(sums, values, strict=True)]


@instruction(_registers(_registers, simd.lanes_type))
def _scale_run(builder: Any, values: Any, factor: Any) -> Any:
    return [builder.fmul(value, factor) for value in values]


@instruction(types.void(types.intp, _offsets, _registers))
def _store_run(builder: Any, row: Any, offsets: Any, values: Any) -> None:
    for offset, value in zip(offsets, values, strict=True):
        simd.emit_store(builder, builder.add(row, offset), value)


@inlined
def average_rows(bag: Bag, extra: Address, share: float, mean: Address, row_bytes: int) -> None:
    """Store share * (the bag's sum + the row `extra`) in the row `mean`, and its negative after it.

    An `extra` of 0 is no row.
    """
    table, stride, ids, count = bag
    for first in range(0, row_bytes, _RUN * LANE_BYTES):
        no_unrolling()
        offsets = _run_offsets(first, row_bytes - LANE_BYTES)
        sums = _zero_run()
        if extra:
            sums = _add_run(sums, extra, offsets)
        for i in range(count):
            no_unrolling()
            sums = _add_run(sums, table + id_at(ids, i) * stride, offsets)
        _store_run(mean, offsets, _scale_run(sums, splat(share)))
        _store_run(mean + stride, offsets, _scale_run(sums, splat(-share)))


@inlined
def add_change(bag: Bag, mean: Address, row_bytes: int) -> None:
    """Move each row of the bag as far as the mean has moved since `average_rows`."""
    table, stride, ids, count = bag
    for first in range(0, row_bytes, _RUN * LANE_BYTES):
        no_unrolling()
        offsets = _run_offsets(first, row_bytes - LANE_BYTES)
        change = _add_run(_add_run(_zero_run(), mean + stride, offsets), mean, offsets)
        for i in range(count):
            no_unrolling()
            row = table + id_at(ids, i) * stride
            _store_run(row, offsets, _add_run(change, row, offsets))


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
            row = rows[place]
            share = shares[place]
            for column in range(changes.shape[1]):
                table[row, column] += share * changes[bag, column]
