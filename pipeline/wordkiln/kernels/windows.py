"""The training loops: skip-gram predicts from each context word, and CBOW from their mean.

Both update the tables in place, and return the summed loss. Tables are from `allocate_rows`, and
windows from `draw_windows`, with radii up to `radius`. Ids and offsets are read by address,
so they must be contiguous int32. They are not checked. Each window has at least one tile.
"""

from wordkiln.arrays import Floats, Ids
from wordkiln.kernels.bags import add_change, average_rows
from wordkiln.kernels.compiler import inlined, kernel
from wordkiln.kernels.logistic import score_rows, to_gradients, update
from wordkiln.kernels.logistic_loss import LOSS_REGISTERS, cleared, total_loss
from wordkiln.kernels.simd import (
    LANE_BYTES,
    LANES,
    Address,
    address_of,
    assume,
    flag_at,
    id_at,
    no_unrolling,
    set_address,
    stack_registers,
)
from wordkiln.kernels.subword_cache import SubwordCache, fetch, release
from wordkiln.kernels.targets import Targets
from wordkiln.kernels.tiles import TILE_BYTES, has_repeats, load_weights, tile_addresses

# Contexts that are updated together. Their gradients add up on a target, so many would overshoot.
GROUP = 16
_TILES_AHEAD = 3

Group = tuple[Address, int]  # where the addresses of some input rows are, and their number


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
    """What a step needs, as plain numbers: arrays would be reference-counted in the loop."""
    row_bytes = -(-dim // LANES) * LANE_BYTES
    rows = address_of(targets.rows)
    signs = address_of(targets.signs)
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
def _find_gradients(
    group: Group, tile: int, layout: tuple[int, ...], rate: float, gradients: Address, loss: Address
) -> None:
    inputs, count = group
    row_bytes, stride, table, row_ids, signs, _, _ = layout
    assume(count > 0)
    assume(row_bytes > 0)
    tile_signs = load_weights(signs + tile * TILE_BYTES)
    rows = tile_addresses(row_ids + tile * TILE_BYTES, table, stride)
    score_rows(inputs, count, rows, row_bytes, tile_signs, gradients)
    to_gradients(gradients, count, tile_signs, rate, loss)


@inlined
def _descend(
    group: Group, tile: int, layout: tuple[int, ...], gradients: Address, entering: Address
) -> None:
    """`entering` is an input row to prefetch."""
    inputs, count = group
    row_bytes, stride, table, row_ids, _, learns, last = layout
    tile_ids = row_ids + tile * TILE_BYTES
    later = min(tile + _TILES_AHEAD, last)
    # A write prefetch takes a row from other cores' caches, so read-only rows are skipped.
    base, step = (table, stride) if flag_at(learns, later) else (entering, 0)
    upcoming = tile_addresses(row_ids + later * TILE_BYTES, base, step) + (entering,)  # noqa: RUF005
    rows = tile_addresses(tile_ids, table, stride)
    frozen = not flag_at(learns, tile)
    update(inputs, count, rows, row_bytes, gradients, upcoming, frozen, has_repeats(tile_ids))


@inlined
def _entering(centres: Ids, window: int, radius: int) -> int:
    """Look ahead to a later centre. Windows follow the text, so it enters a context next."""
    word: int = id_at(address_of(centres), min(window + radius + _TILES_AHEAD, len(centres) - 1))
    return word


@inlined
def _next_group(
    windows: tuple[Ids, Ids, Ids], window: int, start: int, table: Address, stride: int, to: Address
) -> tuple[int, int]:
    """List the rows of the group from context `start`. Return its window and size, or size 0."""
    ends = address_of(windows[1])
    contexts = address_of(windows[2])
    if start == id_at(ends, len(windows[0])):
        return window, 0
    while id_at(ends, window + 1) <= start:
        no_unrolling()
        window += 1
    count = _group_size(contexts, start, min(id_at(ends, window + 1), start + GROUP))
    for i in range(count):
        no_unrolling()
        set_address(to, i, table + id_at(contexts, start + i) * stride)
    return window, count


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
    layout = _layout(outputs, dim, targets)
    table = address_of(inputs)
    tiles = address_of(targets.offsets)
    row_bytes = layout[0]
    stride = layout[1]
    rows = stack_registers(GROUP)
    next_rows = stack_registers(GROUP)
    gradients = stack_registers(GROUP)
    loss = cleared(stack_registers(LOSS_REGISTERS))
    start = offsets[0]
    next_window, next_count = _next_group(windows, 0, start, table, stride, next_rows)
    while next_count:
        window, count, rows, next_rows = next_window, next_count, next_rows, rows
        if cache is not None:
            for i in range(count):
                set_address(rows, i, fetch(cache, contexts[start + i], start + i, table, row_bytes))
        start += count
        tile = id_at(tiles, window)
        last = id_at(tiles, window + 1) - 1
        entering = table + _entering(centres, window, radius) * stride
        while True:
            _find_gradients((rows, count), tile, layout, rate, gradients, loss)
            if tile == last:  # this scalar work runs while the sigmoids are on their way
                next_window, next_count = _next_group(
                    windows, window, start, table, stride, next_rows
                )
            _descend((rows, count), tile, layout, gradients, entering)
            if tile == last:
                break
            tile += 1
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
    layout = _layout(outputs, dim, targets)
    table = address_of(inputs)
    tiles = address_of(targets.offsets)
    row_bytes = layout[0]
    stride = layout[1]
    ends = address_of(offsets)
    mean = address_of(scratch)
    group = stack_registers(1)
    gradients = stack_registers(1)
    loss = cleared(stack_registers(LOSS_REGISTERS))
    set_address(group, 0, mean)
    for window in range(len(centres)):
        start = id_at(ends, window)
        count = id_at(ends, window + 1) - id_at(ends, window)
        bag = (table, stride, address_of(contexts) + 4 * start, count)
        if documents is None:
            average_rows(bag, 0, 1 / count, mean, row_bytes)
        else:
            rows = address_of(documents[0])
            ids = address_of(documents[1]) + 4 * window
            average_rows(bag, rows + id_at(ids, 0) * stride, 1 / (count + 1), mean, row_bytes)

        entering = table + _entering(centres, window, radius) * stride if radius else mean
        for tile in range(id_at(tiles, window), id_at(tiles, window + 1)):
            no_unrolling()
            _find_gradients((group, 1), tile, layout, rate, gradients, loss)
            _descend((group, 1), tile, layout, gradients, entering)

        if documents is not None:
            add_change((rows, stride, ids, 1), mean, row_bytes)
        if not frozen:
            add_change(bag, mean, row_bytes)
    return total_loss(loss)
