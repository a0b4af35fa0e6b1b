"""The logistic loss between a few input rows and a tile of output rows, and its SGD step.

With s = +1 for an output that should score high and -1 for one that should score low,

    loss = Σᵢⱼ log(1 + exp(-sⱼ xᵢ·yⱼ)),    gᵢⱼ = rate · sⱼ · sigmoid(-sⱼ xᵢ·yⱼ)
    xᵢ += Σⱼ gᵢⱼ yⱼ,    yⱼ += Σᵢ gᵢⱼ xᵢ

An output with s = 0 is left out. These are three small matrix products, done in registers.
A step is `score_rows`, `to_gradients` and `update`. `row_bytes` is how much of a row they use.
"""

from wordkiln.kernels import simd, tiles
from wordkiln.kernels.compiler import inlined
from wordkiln.kernels.logistic_loss import LARGEST_EXPONENT, renormalise, slopes
from wordkiln.kernels.simd import (
    LANE_BYTES,
    LANES,
    Address,
    Lanes,
    address_at,
    load,
    no_unrolling,
    store,
    where_less,
)
from wordkiln.kernels.tiles import SLOT

SLOT_BYTES = 4 * SLOT
_SLOTS_A_REGISTER = LANES // SLOT
_IS_WIDE = LANES == 2 * SLOT  # AVX-512 also has twice the registers, which hold two tiles


@inlined
def _score_row(row: Address, outputs: tuple[Address, ...], row_bytes: int) -> Lanes:
    """Return the row's products with the outputs, in the first slot."""
    sums = tiles.zero_tile()
    offset = 0
    while offset < row_bytes:
        no_unrolling()
        sums = tiles.add_products(sums, tiles.load_tile(outputs, offset), load(row + offset))
        offset += LANE_BYTES
    return tiles.row_totals(sums)


@inlined
def _score_pair(
    one: Address, other: Address, outputs: tuple[Address, ...], row_bytes: int, scores: Address
) -> None:
    """Fill the slots of two rows."""
    first = tiles.zero_tile()
    second = tiles.zero_tile()
    offset = 0
    while offset < row_bytes:
        no_unrolling()
        first, second = tiles.add_paired_products(
            first, second, outputs, offset, load(one + offset), load(other + offset)
        )
        offset += LANE_BYTES
    if _IS_WIDE:
        store(scores, tiles.paired_row_totals(first, second))
    else:
        store(scores, tiles.row_totals(first))
        store(scores + SLOT_BYTES, tiles.row_totals(second))


@inlined
def score_rows(
    inputs: Address,
    count: int,
    outputs: tuple[Address, ...],
    row_bytes: int,
    signs: Lanes,
    scores: Address,
) -> None:
    """Fill a slot for each of `count` inputs. `inputs` is where their addresses are."""
    for i in range(0, count, 2):
        no_unrolling()
        row = address_at(inputs, i)
        slot = scores + i * SLOT_BYTES
        if i + 1 < count:
            _score_pair(row, address_at(inputs, i + 1), outputs, row_bytes, slot)
            continue
        products = _score_row(row, outputs, row_bytes)
        if _IS_WIDE:  # the spare slot gets perfect scores, which have no loss
            products = where_less(0.0, simd.first_lanes(SLOT), products, signs * LARGEST_EXPONENT)
        store(slot, products)


@inlined
def to_gradients(scores: Address, count: int, signs: Lanes, rate: float, loss: Address) -> None:
    """Replace each score by its g, and add to the loss."""
    for i in range(0, count, _SLOTS_A_REGISTER):
        no_unrolling()
        slope = slopes(load(scores + i * SLOT_BYTES), signs, loss)
        store(scores + i * SLOT_BYTES, slope * (signs * rate))
    renormalise(loss)


@inlined
def update(
    inputs: Address,
    count: int,
    outputs: tuple[Address, ...],
    row_bytes: int,
    gradients: Address,
    upcoming: tuple[Address, ...],
    frozen: bool,
    repeats: bool,
) -> None:
    """upcoming: rows to fetch meanwhile for later steps.

    frozen: leave the outputs as they are. repeats: some of them are the same row.
    """
    offset = 0
    while _IS_WIDE and offset + LANE_BYTES < row_bytes:
        no_unrolling()
        beyond = offset + LANE_BYTES
        tiles.prefetch_rows(upcoming, offset)
        tiles.prefetch_rows(upcoming, beyond)
        new_left = left = tiles.load_tile(outputs, offset)
        new_right = right = tiles.load_tile(outputs, beyond)
        for i in range(count):
            no_unrolling()
            weights_at = gradients + i * SLOT_BYTES
            at = address_at(inputs, i) + offset
            new_left, new_right = tiles.add_paired_gradients(
                weights_at, at, left, right, new_left, new_right
            )
        if not frozen:
            tiles.store_tile(outputs, offset, new_left, repeats)
            tiles.store_tile(outputs, beyond, new_right, repeats)
        offset += 2 * LANE_BYTES
    while offset < row_bytes:
        no_unrolling()
        # Prefetches overlap the arithmetic if they are spread out. A burst would stall it.
        tiles.prefetch_rows(upcoming, offset)
        new = old = tiles.load_tile(outputs, offset)
        for i in range(count):
            no_unrolling()
            weights_at = gradients + i * SLOT_BYTES
            at = address_at(inputs, i) + offset
            new = tiles.add_gradients(weights_at, at, old, new)
        if not frozen:
            tiles.store_tile(outputs, offset, new, repeats)
        offset += LANE_BYTES
