"""Operations on a tile, which is TILE rows that are processed together, one register per row.

A tile's addresses and its registers are both tuples. `offset` is in bytes along the rows.
"""

from typing import Any

from llvmlite import ir
from numba import types

from wordkiln.kernels import simd
from wordkiln.kernels.compiler import instruction
from wordkiln.kernels.simd import FLOATS, INT32, LANES, lanes_type

# An update holds each row's value and its change, plus three more registers: 15 of AVX2's 16.
TILE = 6
SLOT = 8  # the lanes that hold one number for each row of a tile, with padding

_registers = types.UniTuple(lanes_type, TILE)
_addresses = types.UniTuple(types.intp, TILE)


@instruction(_addresses(types.intp, types.intp, types.intp))
def tile_addresses(builder: Any, row_ids: Any, table: Any, stride: Any) -> Any:
    """The address of each row, given the address of TILE int32 row ids."""
    first = builder.inttoptr(row_ids, INT32.as_pointer())
    rows = [builder.load(builder.gep(first, [INT32(row)])) for row in range(TILE)]
    return [builder.add(table, builder.mul(builder.sext(row, stride.type), stride)) for row in rows]


@instruction(lanes_type(types.intp))
def load_weights(builder: Any, address: Any) -> Any:
    """One float for each row of a tile, and then zeros, in each slot of a register."""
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


@instruction(types.void(_addresses, types.intp, _registers))
def add_to_tile(builder: Any, rows: Any, offset: Any, changes: Any) -> None:
    """Add to the rows in memory one by one, so that a row listed twice gets both changes."""
    for start, change in zip(rows, changes, strict=True):
        address = builder.add(start, offset)
        simd.emit_store(builder, address, builder.fadd(simd.emit_load(builder, address), change))


@instruction(types.void(types.UniTuple(types.intp, TILE + 1), types.intp))
def prefetch_rows(builder: Any, rows: Any, offset: Any) -> None:
    """A tile's rows, and one more."""
    for start in rows:
        simd.emit_prefetch(builder, builder.add(start, offset))


@instruction(_registers(_registers, _registers, lanes_type))
def add_products(builder: Any, sums: Any, tile: Any, value: Any) -> Any:
    """sums[j] + tile[j] * value, for each row j."""
    return [simd.emit_multiply_add(builder, tile[j], value, sums[j]) for j in range(TILE)]


@instruction(types.Tuple([lanes_type, _registers])(types.intp, lanes_type, _registers, _registers))
def add_gradients(builder: Any, weights: Any, value: Any, tile: Any, changes: Any) -> Any:
    """(value + Σⱼ wⱼ tile[j], and changes[j] + wⱼ value for each j), with w read from an address.

    Both uses of a weight are emitted together, so that all the weights share one register.
    """
    first, moved = builder.inttoptr(weights, ir.FloatType().as_pointer()), value
    for row in range(TILE):
        weight = simd.emit_splat(builder, builder.load(builder.gep(first, [INT32(row)])))
        moved = simd.emit_multiply_add(builder, weight, tile[row], moved)
        changes[row] = simd.emit_multiply_add(builder, weight, value, changes[row])
    return moved, changes


@instruction(lanes_type(_registers))
def row_totals(builder: Any, tile: Any) -> Any:
    """Lane j holds the sum of tile[j]'s lanes. The lanes from TILE on have no meaning."""
    return _totals(builder, [tile])


@instruction(lanes_type(_registers, _registers))
def paired_row_totals(builder: Any, first: Any, second: Any) -> Any:
    """The same for two tiles. The second one's totals start at lane SLOT, if there is one."""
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
