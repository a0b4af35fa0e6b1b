"""The logistic loss between a few input rows and a tile of output rows, and its SGD step.

With s = +1 for an output that should score high and -1 for one that should score low,

    loss = Σᵢⱼ log(1 + exp(-sⱼ xᵢ·yⱼ)),    gᵢⱼ = rate · sⱼ · sigmoid(-sⱼ xᵢ·yⱼ)
    xᵢ += Σⱼ gᵢⱼ yⱼ,    yⱼ += Σᵢ gᵢⱼ xᵢ

An output with s = 0 is left out. These are three small matrix products, done in registers.
A step is `score_rows`, `to_gradients` and `update`. `row_bytes` is how much of a row they use.
"""

from wordkiln.kernels import simd, tiles
from wordkiln.kernels.compiler import inlined
from wordkiln.kernels.raw_arrays import address_at
from wordkiln.kernels.simd import (
    LANE_BYTES,
    LANES,
    Address,
    Lanes,
    load,
    no_unrolling,
    store,
    where_less,
)
from wordkiln.kernels.tiles import SLOT

SLOT_BYTES = 4 * SLOT
_SLOTS_A_REGISTER = LANES // SLOT
_IS_WIDE = LANES == 2 * SLOT  # AVX-512 also has twice the registers, which hold two tiles

_LOG2_E = 1.4426950408889634
_ROUNDER = 1.5 * 2**23  # adding it to a float32 leaves no fraction
_SMALLEST_EXPONENT = -40.0  # keeps gradients clear of denormal numbers, which are slow
# Polynomials, highest power first: 2^f on [-1/2, 1/2] and log(1 + e)/e on [0, 1], both to 1e-5.
_EXP2 = (0.009666369, 0.05592198, 0.2402235, 0.693121, 1.0)
_LOG1P = (-0.02344366, 0.1001397, -0.2090795, 0.3248496, -0.4993147, 0.9999906)


@inlined
def _polynomial(coefficients: tuple[float, ...], x: Lanes) -> Lanes:
    value = simd.splat(coefficients[0])
    for power in range(1, len(coefficients)):
        value = simd.multiply_add(value, x, coefficients[power])
    return value


@inlined
def _loss_and_slope(margin: Lanes) -> tuple[Lanes, Lanes]:
    """log(1 + exp(-m)) and sigmoid(-m), both from exp(-|m|), which cannot overflow."""
    shortfall = where_less(0.0, margin, 0.0, margin * -1.0)
    exponent = where_less(margin, 0.0, margin, margin * -1.0) * _LOG2_E
    exponent = where_less(_SMALLEST_EXPONENT, exponent, exponent, _SMALLEST_EXPONENT)
    whole = (exponent + _ROUNDER) - _ROUNDER
    small = _polynomial(_EXP2, exponent - whole) * simd.power_of_two(whole)
    loss = simd.multiply_add(small, _polynomial(_LOG1P, small), shortfall)
    return loss, where_less(margin, 0.0, 1.0, small) / (small + 1.0)


@inlined
def _score_row(row: Address, outputs: tuple[Address, ...], row_bytes: int) -> Lanes:
    """The row's products with the outputs, in the first slot."""
    sums, offset = tiles.zero_tile(), 0
    while offset < row_bytes:
        no_unrolling()
        sums = tiles.add_products(sums, tiles.load_tile(outputs, offset), load(row + offset))
        offset += LANE_BYTES
    return tiles.row_totals(sums)


@inlined
def _score_pair(one: Address, other: Address, outputs: tuple[Address, ...], size: int) -> Lanes:
    first, second, offset = tiles.zero_tile(), tiles.zero_tile(), 0
    while offset < size:
        no_unrolling()
        tile = tiles.load_tile(outputs, offset)
        first = tiles.add_products(first, tile, load(one + offset))
        second = tiles.add_products(second, tile, load(other + offset))
        offset += LANE_BYTES
    return tiles.paired_row_totals(first, second)


@inlined
def score_rows(
    inputs: Address, count: int, outputs: tuple[Address, ...], row_bytes: int, scores: Address
) -> None:
    """Fill a slot for each of `count` inputs. `inputs` is where their addresses are."""
    for i in range(0, count, _SLOTS_A_REGISTER):
        no_unrolling()
        if _IS_WIDE and i + 1 < count:
            found = _score_pair(
                address_at(inputs, i), address_at(inputs, i + 1), outputs, row_bytes
            )
        else:
            found = _score_row(address_at(inputs, i), outputs, row_bytes)
        store(scores + i * SLOT_BYTES, found)


@inlined
def to_gradients(scores: Address, count: int, signs: Lanes, rate: float) -> Lanes:
    """Replace each score by its g. Return the losses, which are still to be summed."""
    losses = simd.splat(0.0)
    for i in range(0, count, _SLOTS_A_REGISTER):
        no_unrolling()
        own = signs * simd.first_lanes((count - i) * SLOT)
        loss, slope = _loss_and_slope(load(scores + i * SLOT_BYTES) * own)
        store(scores + i * SLOT_BYTES, slope * (own * rate))
        losses = simd.multiply_add(loss, own * own, losses)
    return losses


@inlined
def update(
    inputs: Address,
    count: int,
    outputs: tuple[Address, ...],
    row_bytes: int,
    gradients: Address,
    upcoming: tuple[Address, ...],
    frozen: bool,
) -> None:
    """upcoming: rows to fetch meanwhile for later steps. frozen: leave the outputs as they are."""
    offset = 0
    while _IS_WIDE and offset + LANE_BYTES < row_bytes:  # two registers share each load of a g
        no_unrolling()
        beyond = offset + LANE_BYTES
        tiles.prefetch_rows(upcoming, offset)
        tiles.prefetch_rows(upcoming, beyond)
        left, right = tiles.load_tile(outputs, offset), tiles.load_tile(outputs, beyond)
        to_left, to_right = tiles.zero_tile(), tiles.zero_tile()
        for i in range(count):
            no_unrolling()
            row, own = address_at(inputs, i), gradients + i * SLOT_BYTES
            first, to_left = tiles.add_gradients(own, load(row + offset), left, to_left)
            second, to_right = tiles.add_gradients(own, load(row + beyond), right, to_right)
            store(row + offset, first)
            store(row + beyond, second)
        if not frozen:
            tiles.add_to_tile(outputs, offset, to_left)
            tiles.add_to_tile(outputs, beyond, to_right)
        offset += 2 * LANE_BYTES
    while offset < row_bytes:
        no_unrolling()
        # Prefetches overlap the arithmetic if they are spread out. A burst would stall it.
        tiles.prefetch_rows(upcoming, offset)
        before, changes = tiles.load_tile(outputs, offset), tiles.zero_tile()
        for i in range(count):
            no_unrolling()
            address, own = address_at(inputs, i) + offset, gradients + i * SLOT_BYTES
            moved, changes = tiles.add_gradients(own, load(address), before, changes)
            store(address, moved)
        if not frozen:
            tiles.add_to_tile(outputs, offset, changes)
        offset += LANE_BYTES
