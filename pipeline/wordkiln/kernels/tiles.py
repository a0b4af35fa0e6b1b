"""Operations on a tile, which is TILE rows that are processed together, one register per row.

A tile's addresses and its registers are both tuples. `offset` is in bytes along the rows.
"""

from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types

from wordkiln.kernels import simd
from wordkiln.kernels.compiler import instruction
from wordkiln.kernels.simd import FLOATS, INT32, LANE_BYTES, LANES, lanes_type

# An update holds each row's old and new value, plus four more registers: all 16 of AVX2's.
TILE = 6
TILE_BYTES = 4 * TILE  # of its ids, or of its signs
SLOT = 8  # the lanes that hold one number for each row of a tile, with padding

_registers = types.UniTuple(lanes_type, TILE)
_two_tiles = types.UniTuple(_registers, 2)
_addresses = types.UniTuple(types.intp, TILE)


@instruction(_addresses(types.intp, types.intp, types.intp))
def tile_addresses(builder: Any, row_ids: Any, table: Any, stride: Any) -> Any:
    """Return the address of each row, given the address of TILE int32 row ids."""
    first = builder.inttoptr(row_ids, INT32.as_pointer())
    rows = [builder.load(builder.gep(first, [INT32(row)])) for row in range(TILE)]
    return [builder.add(table, builder.mul(builder.sext(row, stride.type), stride)) for row in rows]


@instruction(lanes_type(types.intp))
def load_weights(builder: Any, address: Any) -> Any:
    """Load one float for each row of a tile, and then zeros, in each slot of a register."""
    kind = ir.VectorType(ir.FloatType(), TILE)
    weights = builder.load(builder.inttoptr(address, kind.as_pointer()), align=4)
    lanes = ir.VectorType(INT32, LANES)([min(lane % SLOT, TILE) for lane in range(LANES)])
    return builder.shuffle_vector(weights, kind(None), lanes)


@instruction(_registers())
def zero_tile(builder: Any) -> Any:
    return [FLOATS(None)] * TILE


@instruction(_registers(_addresses, types.intp))
def load_tile(builder: Any, rows: Any, offset: Any) -> Any:
    return [simd.emit_load(builder, builder.add(start, offset)) for start in rows]


@instruction(types.boolean(types.intp))
def has_repeats(builder: Any, row_ids: Any) -> Any:
    """Whether any two of the TILE int32 ids at an address are equal."""
    kind = ir.VectorType(INT32, TILE)
    matches = []
    ids = builder.load(builder.inttoptr(row_ids, kind.as_pointer()), align=4)
    for turn in range(1, TILE // 2 + 1):
        turned = builder.shuffle_vector(ids, ids, kind([(j + turn) % TILE for j in range(TILE)]))
        matches.append(builder.icmp_signed("==", ids, turned))
    bits = builder.bitcast(reduce(builder.or_, matches), ir.IntType(TILE))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


@instruction(types.void(_addresses, types.intp, _registers, types.boolean))
def store_tile(builder: Any, rows: Any, offset: Any, tile: Any, repeats: Any) -> None:
    """If rows repeat, add their changes one by one, so that a row listed twice gets both."""
    places = [(builder.add(start, offset), tile[j]) for j, start in enumerate(rows)]
    with builder.if_else(repeats, likely=False) as (one_by_one, at_once):
        with one_by_one:
            changes = [(at, builder.fsub(new, simd.emit_load(builder, at))) for at, new in places]
            for at, change in changes:
                simd.emit_store(builder, at, builder.fadd(simd.emit_load(builder, at), change))
        with at_once:
            for at, new in places:
                simd.emit_store(builder, at, new)


@instruction(types.void(types.UniTuple(types.intp, TILE + 1), types.intp))
def prefetch_rows(builder: Any, rows: Any, offset: Any) -> None:
    """A tile's rows, and one more."""
    for start in rows:
        simd.emit_prefetch(builder, builder.add(start, offset))


@instruction(_registers(_registers, _registers, lanes_type))
def add_products(builder: Any, sums: Any, tile: Any, value: Any) -> Any:
    """Return sums[j] + tile[j] * value, for each row j."""
    return [simd.emit_multiply_add(builder, tile[j], value, sums[j]) for j in range(TILE)]


@instruction(_two_tiles(_registers, _registers, _addresses, types.intp, lanes_type, lanes_type))
def add_paired_products(
    builder: Any, first: Any, second: Any, rows: Any, offset: Any, one: Any, other: Any
) -> Any:
    """The same for two values, which share each load of a row's register."""
    for j, start in enumerate(rows):
        loaded = simd.emit_load(builder, builder.add(start, offset))
        first[j] = simd.emit_multiply_add(builder, loaded, one, first[j])
        second[j] = simd.emit_multiply_add(builder, loaded, other, second[j])
    return [first, second]


@instruction(_registers(types.intp, types.intp, _registers, _registers))
def add_gradients(builder: Any, weights: Any, at: Any, old: Any, new: Any) -> Any:
    """With the register x and the weights w at these addresses, store x + Σⱼ wⱼ old[j].

    Return new[j] + wⱼ x for each j.
    """
    return _add_gradients(builder, weights, at, [old], [new])[0]


@instruction(_two_tiles(types.intp, types.intp, _registers, _registers, _registers, _registers))
def add_paired_gradients(
    builder: Any, weights: Any, at: Any, left: Any, right: Any, new_left: Any, new_right: Any
) -> Any:
    """The same for two neighbouring registers, which share each load of a weight."""
    return _add_gradients(builder, weights, at, [left, right], [new_left, new_right])


def _add_gradients(builder: Any, weights: Any, at: Any, old: list[Any], new: list[Any]) -> Any:
    """Emit the updates weight by weight, so that the weights share one register.

    A multiply-add waits for the one before it, so with AVX2 two sums take turns. With AVX-512,
    which updates most registers in pairs, a second sum measures slower.
    """
    places = [builder.add(at, at.type(side * LANE_BYTES)) for side in range(len(old))]
    values = [simd.emit_load(builder, place) for place in places]
    first = builder.inttoptr(weights, ir.FloatType().as_pointer())
    sums = [[value] if LANES > SLOT else [value, FLOATS([-0.0] * LANES)] for value in values]
    for row in range(TILE):
        weight = simd.emit_splat(builder, builder.load(builder.gep(first, [INT32(row)])))
        for side, value in enumerate(values):
            parts = sums[side]
            turn = row % len(parts)
            parts[turn] = simd.emit_multiply_add(builder, weight, old[side][row], parts[turn])
            new[side][row] = simd.emit_multiply_add(builder, weight, value, new[side][row])
    for place, parts in zip(places, sums, strict=True):
        simd.emit_store(builder, place, reduce(builder.fadd, parts))
    return new


@instruction(lanes_type(_registers))
def row_totals(builder: Any, tile: Any) -> Any:
    """Put the sum of tile[j]'s lanes in lane j. The lanes from TILE on have no meaning."""
    return _totals(builder, [tile])


@instruction(lanes_type(_registers, _registers))
def paired_row_totals(builder: Any, first: Any, second: Any) -> Any:
    """Sum each row of two tiles. The second one's totals start at lane SLOT, if there is one."""
    return _totals(builder, [first, second])


def _totals(builder: Any, tiles: list[Any]) -> Any:
    """Each level adds neighbouring parts of two registers into one, until a lane is a whole row."""

    def pick(left: Any, right: Any, lanes: list[int]) -> Any:
        return builder.shuffle_vector(left, right, ir.VectorType(INT32, LANES)(lanes))

    # Shuffles that stay inside a group of four lanes, or move whole groups, are the cheap ones.
    inside = [group + lane for group in range(0, LANES, 4) for lane in (0, 2, LANES, LANES + 2)]
    across = [group + lane for group in range(0, 2 * LANES, 8) for lane in range(4)]
    registers = [register for tile in tiles for register in tile]
    for even, distance in [(inside, 1), (inside, 1), *[(across, 4)] * (LANES // 8)]:
        odd = [lane + distance for lane in even]
        pairs = zip(registers[::2], [*registers[1::2], registers[-1]], strict=False)
        registers = [builder.fadd(pick(*pair, even), pick(*pair, odd)) for pair in pairs]
    slots = [lane // SLOT * TILE + lane % SLOT for lane in range(LANES)]
    return pick(registers[0], registers[0], slots if tiles[1:] else [*range(LANES)])
