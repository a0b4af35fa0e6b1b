"""The training loops: skip-gram predicts from each context word, and CBOW from their mean.

Both update the tables in place, and return the summed loss. Tables are from `allocate_rows`, and
windows from `draw_windows`, with radii up to `radius`. Ids and offsets are read by address,
so they must be contiguous int32. They are not checked.
"""

from wordkiln.arrays import Floats, Ids
from wordkiln.kernels.bags import add_change, average_rows
from wordkiln.kernels.compiler import inlined, kernel
from wordkiln.kernels.logistic import score_rows, to_gradients, update
from wordkiln.kernels.logistic_loss import LOSS_REGISTERS, cleared, total_loss
from wordkiln.kernels.raw_arrays import flag_at, id_at, set_address
from wordkiln.kernels.simd import (
    LANE_BYTES,
    LANES,
    Address,
    address_of,
    assume,
    no_unrolling,
    stack_registers,
)
from wordkiln.kernels.subword_cache import SubwordCache, fetch, release
from wordkiln.kernels.targets import Targets
from wordkiln.kernels.tiles import TILE_BYTES, has_repeats, load_weights, tile_addresses

# Contexts that are updated together. Their gradients add up on a target, so many would overshoot.
GROUP = 16
_TILES_AHEAD = 3


@inlined
def _group_size(contexts: Address, start: int, end: int) -> int:
    """End the group before a word's third copy, because copies multiply its step and diverge."""
    once = twice = 0  # a bit for each id modulo 64, which spares most words the search
    for position in range(start, end):
        no_unrolling()
        word = id_at(contexts, position)
        bit = 1 << (word & 63)
        if twice & bit:
            copies = 0
            for earlier in range(start, position):
                no_unrolling()
                copies += id_at(contexts, earlier) == word
            if copies == 2:
                return position - start
        twice |= once & bit
        once |= bit
    return end - start


@inlined
def _layout(outputs: Floats, dim: int, targets: Targets) -> tuple[int, ...]:
    """What `_predict` needs, as plain numbers: arrays would be reference-counted in the loop."""
    row_bytes = -(-dim // LANES) * LANE_BYTES
    rows, signs = address_of(targets.rows), address_of(targets.signs)
    learns = address_of(targets.learns)
    return (
        row_bytes,
        outputs.strides[0],
        address_of(outputs),
        rows,
        signs,
        learns,
        len(targets.learns) - 1,
    )


@inlined
def _predict(
    inputs: Address,
    count: int,
    tiles: tuple[int, int],
    layout: tuple[int, ...],
    rate: float,
    entering: Address,
    loss: Address,
) -> None:
    """The logistic step of some input rows on a range of tiles. It adds to the loss.

    inputs: where to find the addresses of `count` rows. entering: a row to prefetch.
    """
    row_bytes, stride, table, row_ids, signs, learns, last = layout
    scratch = stack_registers(GROUP)
    assume(count > 0)
    assume(row_bytes > 0)
    for tile in range(tiles[0], tiles[1]):
        no_unrolling()
        later = min(tile + _TILES_AHEAD, last)
        rows = tile_addresses(row_ids + tile * TILE_BYTES, table, stride)
        # A write prefetch takes a row from other cores' caches, so read-only rows are skipped.
        base, step = (table, stride) if flag_at(learns, later) else (entering, 0)
        upcoming = tile_addresses(row_ids + later * TILE_BYTES, base, step) + (entering,)  # noqa: RUF005
        own = load_weights(signs + tile * TILE_BYTES)
        score_rows(inputs, count, rows, row_bytes, own, scratch)
        to_gradients(scratch, count, own, rate, loss)
        frozen, repeats = not flag_at(learns, tile), has_repeats(row_ids + tile * TILE_BYTES)
        update(inputs, count, rows, row_bytes, scratch, upcoming, frozen, repeats)


@inlined
def _entering(centres: Ids, window: int, radius: int) -> int:
    """Windows follow the text, so a later centre is the next word to enter a context."""
    word: int = centres[min(window + radius + _TILES_AHEAD, len(centres) - 1)]
    return word


@kernel
def train_each(
    inputs: Floats,
    outputs: Floats,
    dim: int,
    windows: tuple[Ids, Ids, Ids],
    radius: int,
    targets: Targets,
    rate: float,
    cache: SubwordCache | None,
) -> float:
    """If words are bags of input rows, `cache` is an empty cache with at least GROUP slots."""
    centres, offsets, contexts = windows
    layout, table, tiles = (
        _layout(outputs, dim, targets),
        address_of(inputs),
        address_of(targets.offsets),
    )
    row_bytes, stride, ends = layout[0], layout[1], address_of(offsets)
    group = stack_registers(GROUP)
    loss = cleared(stack_registers(LOSS_REGISTERS))
    for window in range(len(centres)):
        entering = table + _entering(centres, window, radius) * stride
        start, end = id_at(ends, window), id_at(ends, window + 1)
        while start < end:
            count = _group_size(address_of(contexts), start, min(end, start + GROUP))
            for i in range(count):
                no_unrolling()
                if cache is None:
                    row = table + id_at(address_of(contexts), start + i) * stride
                else:
                    row = fetch(cache, contexts[start + i], start + i, table, row_bytes)
                set_address(group, i, row)
            own = (id_at(tiles, window), id_at(tiles, window + 1))
            _predict(group, count, own, layout, rate, entering, loss)
            start += count
    if cache is not None:
        for slot in range(len(cache.words)):
            release(cache, slot, table, row_bytes)
    return total_loss(loss)


@kernel
def train_means(
    inputs: Floats,
    outputs: Floats,
    dim: int,
    windows: tuple[Ids, Ids, Ids],
    radius: int,
    targets: Targets,
    rate: float,
    scratch: Floats,
    documents: tuple[Floats, Ids] | None,
    frozen: bool,
) -> float:
    """Predict each centre from the mean of its contexts. `scratch` is two rows.

    documents: a table, and for each window a row of it that joins the mean.
    frozen: the other inputs stay as they are.
    """
    centres, offsets, contexts = windows
    layout, table, tiles = (
        _layout(outputs, dim, targets),
        address_of(inputs),
        address_of(targets.offsets),
    )
    row_bytes, stride, ends = layout[0], layout[1], address_of(offsets)
    mean, group, loss = (
        address_of(scratch),
        stack_registers(1),
        cleared(stack_registers(LOSS_REGISTERS)),
    )
    set_address(group, 0, mean)
    for window in range(len(centres)):
        start, count = id_at(ends, window), id_at(ends, window + 1) - id_at(ends, window)
        bag = (table, stride, address_of(contexts) + 4 * start, count)
        if documents is None:
            average_rows(bag, 0, 1 / count, mean, row_bytes)
        else:
            rows, ids = address_of(documents[0]), address_of(documents[1]) + 4 * window
            average_rows(bag, rows + id_at(ids, 0) * stride, 1 / (count + 1), mean, row_bytes)

        entering = table + _entering(centres, window, radius) * stride if radius else mean
        own = (id_at(tiles, window), id_at(tiles, window + 1))
        _predict(group, 1, own, layout, rate, entering, loss)

        if documents is not None:
            add_change((rows, stride, ids, 1), mean, row_bytes)
        if not frozen:
            add_change(bag, mean, row_bytes)
    return total_loss(loss)
