"""Converts rows to and from the narrow types in which they are exchanged, and merges deltas.

Rows go down to a replica in 8 bits a number, and deltas come up in 4 bits. Each row has a float32
scale, and stands for its integer levels times that scale.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wordkiln.arrays import Counts, Floats, Ids
from wordkiln.kernels.compiler import kernel, summing_kernel

Levels = NDArray[np.int8]
Packed = NDArray[np.uint8]  # two levels a byte: one from each half of the row
_ZERO, _ONE, _ROW_LEVELS, _DELTA_LEVELS = map(np.float32, (0, 1, 127, 7))
_MAGNITUDE = np.int32(0x7FFFFFFF)
_INFINITY = np.int32(0x7F800000)
_SMALLEST = np.float32(1e-30)  # the inverse of a smaller number could overflow
_HASH_FACTOR = np.uint32(0x9E3779B1)
_HASH_TO_FRACTION = np.float32(2**-24)


@kernel
def quantise_rows(table: Floats, rows: Ids, columns: int) -> tuple[Levels, Floats]:
    """Round table[rows, :columns] to the nearest levels.

    The scales have 16 significant bits, so that their products with the levels are exact. A row
    that a replica leaves alone then has a delta of exactly 0.
    """
    levels = np.empty((len(rows), columns), np.int8)
    scales = np.empty(len(rows), np.float32)
    bits = table.view(np.int32)
    scale_bits = scales.view(np.int32)
    for place in range(len(rows)):
        source = table[rows[place]]
        source_bits = bits[rows[place]]
        target = levels[place]
        largest = np.int32(0)  # magnitudes order as their bits do
        for column in range(columns):
            largest = max(largest, np.int32(source_bits[column] & _MAGNITUDE))
        scale_bits[place] = largest
        scales[place] = max(scales[place], _SMALLEST) / _ROW_LEVELS
        scale_bits[place] = (scale_bits[place] + 0xFF) & ~0xFF
        inverse = _ONE / scales[place]
        for column in range(columns):
            target[column] = np.int32(np.rint(source[column] * inverse))
    return levels, scales


@kernel
def restore_rows(table: Floats, rows: Ids, levels: Levels, scales: Floats) -> None:
    """Set the first columns of table[rows]."""
    for place in range(len(rows)):
        source = levels[place]
        scale = scales[place]
        target = table[rows[place]]
        for column in range(len(source)):
            target[column] = np.float32(source[column]) * scale


@kernel
def quantise_deltas(
    table: Floats, rows: Ids, before: Levels, before_scales: Floats
) -> tuple[Packed, Floats]:
    """Round the changes to table[rows] stochastically, so that small ones are kept on average.

    A hash of the new value stands in for the random number. A row that did not change has the
    scale 0. If a row is not finite, neither is its scale.
    """
    columns = before.shape[1]
    half = (before.shape[1] + 1) // 2
    packed = np.zeros((len(rows), half), np.uint8)
    scales = np.empty(len(rows), np.float32)
    delta = np.empty(columns + 1, np.float32)
    levels = np.zeros(2 * half, np.int32)
    bits = delta.view(np.int32)
    table_bits = table.view(np.uint32)
    low = levels
    high = levels[half:]
    for place in range(len(rows)):
        after = table[rows[place]]
        old = before[place]
        old_scale = before_scales[place]
        for column in range(columns):
            delta[column] = after[column] - np.float32(old[column]) * old_scale
        largest = np.int32(0)  # NaN orders above infinity
        for column in range(columns):
            largest = max(largest, np.int32(bits[column] & _MAGNITUDE))
        bits[columns] = largest
        peak = delta[columns]
        scales[place] = _ZERO if peak < _SMALLEST else peak / _DELTA_LEVELS
        if largest < _INFINITY and peak >= _SMALLEST:
            inverse = _DELTA_LEVELS / peak
            after_bits = table_bits[rows[place]]
            for column in range(columns):
                mixed = np.uint32(after_bits[column] * _HASH_FACTOR) >> np.uint32(8)
                chance = np.float32(np.int32(mixed)) * _HASH_TO_FRACTION
                level = np.floor(delta[column] * inverse + chance)
                levels[column] = np.int32(min(max(level, -_DELTA_LEVELS), _DELTA_LEVELS))
            target = packed[place]
            for column in range(half):
                target[column] = (low[column] & 0xF) | (high[column] << 4)
    return packed, scales


@kernel
def unpack_levels(packed: Packed, columns: int) -> Levels:
    levels = np.empty((len(packed), columns), np.int8)
    half = packed.shape[1]
    for row in range(len(packed)):
        source = packed[row]
        low = levels[row]
        high = levels[row, half:]
        for column in range(half):
            low[column] = np.int8(source[column] << 4) >> 4
        for column in range(columns - half):
            high[column] = np.int8(source[column]) >> 4
    return levels


@summing_kernel
def add_merged(
    table: Floats,
    rows: Ids,
    order: Counts,
    deltas: NDArray[Any],
    scales: Floats,
    fixed_scale: float,
    direction: Floats,
    caps: Floats,
) -> None:
    """Add to each row of the table its merged deltas. `training.merge` explains the rule.

    Delta i is deltas[i] * scales[i], and belongs to rows[i]. `order` sorts them by row.
    fixed_scale: the factor for the sum of a row's deltas, or 0 for the adaptive rule.
    caps: the largest adaptive factor, by the number of deltas.
    """
    columns = len(direction)
    total = np.empty(columns, np.float32)
    end = 0
    while end < len(order):
        start = end
        row = rows[order[end]]
        squares = _ZERO
        total[:] = 0
        while end < len(order) and rows[order[end]] == row:
            delta = deltas[order[end]]
            scale = scales[order[end]]
            squared = _ZERO
            along = _ZERO
            for column in range(columns):
                change = np.float32(delta[column]) * scale
                total[column] += change
                squared += change * change
                along += change * direction[column]
            squares += max(squared - along * along, _ZERO)
            end += 1
        factor = np.float32(fixed_scale)
        excess = _ZERO
        if not fixed_scale:
            mean = _ONE / np.float32(end - start)
            squared = _ZERO
            along = _ZERO
            for column in range(columns):
                squared += total[column] * total[column]
                along += total[column] * direction[column]
            factor = caps[end - start]
            across = squared - along * along
            if factor * across > squares:
                factor = max(squares / across, mean)  # less than the mean is a rounding error
            excess = along * (factor - mean)
        target = table[row]
        for column in range(columns):
            target[column] += factor * total[column] - excess * direction[column]
