"""The skip-gram loop: the input row of each context word predicts the window's targets."""

import numpy as np

from wordkiln.arrays import Floats, Ids
from wordkiln.kernels.compiler import inlined, kernel
from wordkiln.kernels.logistic import logistic_step
from wordkiln.kernels.simd import LANE_BYTES, LANES, address_of, stack_registers
from wordkiln.kernels.tiles import TILE, load_weights, tile_addresses

# Contexts that step together. Their gradients add up on a target, so many more would overshoot.
GROUP = 16
_TILES_AHEAD = 2
_TILE_BYTES = 4 * TILE


@inlined
def _group_size(contexts: Ids, start: int, end: int) -> int:
    """Up to a word's third copy: copies multiply its step, and a line of one word would diverge."""
    seen = 0  # a bit for each id modulo 64, which spares most words the search
    for position in range(start, end):
        word = contexts[position]
        bit = 1 << (word & 63)
        if seen & bit:
            copies = 0
            for earlier in range(start, position):
                copies += contexts[earlier] == word
            if copies == 2:
                return position - start
        seen |= bit
    return end - start


@kernel
def train_windows(
    inputs: Floats,
    outputs: Floats,
    dim: int,
    centres: Ids,
    offsets: Ids,
    contexts: Ids,
    radius: int,
    targets: Ids,
    signs: Floats,
    rate: float,
) -> float:
    """Update both tables in place, and return the loss summed over (centre, context) pairs.

    inputs, outputs: from `allocate_rows`.
    centres, offsets, contexts: from `draw_windows`, with radii up to `radius`.
    targets, signs: (windows, whole tiles), the output rows that all of a window's contexts share.
    Ids are not checked.
    """
    input_table, output_table, stride = address_of(inputs), address_of(outputs), inputs.strides[0]
    row_bytes = -(-dim // LANES) * LANE_BYTES
    tiles = targets.shape[1] // TILE
    last_tile = len(centres) * tiles - 1
    group = np.empty(GROUP, np.intp)
    scratch = stack_registers(GROUP)
    loss = 0.0
    for window in range(len(centres)):
        # Windows follow the text, so a later centre is the next word to enter a context.
        entering = input_table + centres[min(window + radius + 2, len(centres) - 1)] * stride
        start, end = offsets[window], offsets[window + 1]
        while start < end:
            count = _group_size(contexts, start, min(end, start + GROUP))
            for i in range(count):
                group[i] = input_table + contexts[start + i] * stride
            for tile in range(window * tiles, (window + 1) * tiles):
                now, later = tile * _TILE_BYTES, min(tile + _TILES_AHEAD, last_tile) * _TILE_BYTES
                rows = tile_addresses(address_of(targets) + now, output_table, stride)
                upcoming = tile_addresses(address_of(targets) + later, output_table, stride)
                upcoming_rows = upcoming + (entering,)  # noqa: RUF005 (Numba cannot unpack here)
                tile_signs = load_weights(address_of(signs) + now)
                loss += logistic_step(
                    group, count, rows, tile_signs, row_bytes, rate, scratch, upcoming_rows
                )
            start += count
    return loss
