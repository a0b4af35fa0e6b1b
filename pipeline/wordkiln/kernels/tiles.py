"""Operations on a tile: TILE rows that are worked on together, one register a row.

A tile's addresses and its registers are both tuples. `offset` is in bytes along the rows.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from wordkiln.kernels.compiler import instruction
from wordkiln.kernels.simd import (
    FLOATS,
    INT32,
    LANES,
    Typed,
    emit_load,
    emit_multiply_add,
    emit_splat,
    emit_store,
    lanes_type,
)

# An update holds each row's value and its change, plus three more registers: 15 of AVX2's 16.
TILE = 6

_registers = types.UniTuple(lanes_type, TILE)
_addresses = types.UniTuple(types.intp, TILE)


@instruction
def tile_addresses(_: Any, row_ids: Any, table: Any, stride: Any) -> Typed:
    """Where the rows start, given the address of TILE int32 row ids."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        ids, base, step = arguments
        first = builder.inttoptr(ids, INT32.as_pointer())
        rows = [builder.load(builder.gep(first, [INT32(row)])) for row in range(TILE)]
        starts = [
            builder.add(base, builder.mul(builder.sext(row, step.type), step)) for row in rows
        ]
        return context.make_tuple(builder, _addresses, starts)

    return _addresses(types.intp, types.intp, types.intp), generate


@instruction
def load_weights(_: Any, address: Any) -> Typed:
    """One float for each row of a tile in the first lanes, and zero in the rest."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.VectorType(ir.FloatType(), TILE)
        weights = builder.load(builder.inttoptr(arguments[0], kind.as_pointer()), align=4)
        lanes = ir.VectorType(INT32, LANES)([min(lane, TILE) for lane in range(LANES)])
        return builder.shuffle_vector(weights, kind(None), lanes)

    return lanes_type(types.intp), generate


@instruction
def zero_tile(_: Any) -> Typed:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_tuple(builder, _registers, [FLOATS(None)] * TILE)

    return _registers(), generate


@instruction
def load_tile(_: Any, rows: Any, offset: Any) -> Typed:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        starts = cgutils.unpack_tuple(builder, arguments[0])
        values = [emit_load(builder, builder.add(start, arguments[1])) for start in starts]
        return context.make_tuple(builder, _registers, values)

    return _registers(_addresses, types.intp), generate


@instruction
def add_to_tile(_: Any, rows: Any, offset: Any, changes: Any) -> Typed:
    """Add to the rows in memory one by one, so that a row listed twice gets both changes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        starts = cgutils.unpack_tuple(builder, arguments[0])
        for start, change in zip(starts, cgutils.unpack_tuple(builder, arguments[2]), strict=True):
            address = builder.add(start, arguments[1])
            emit_store(builder, address, builder.fadd(emit_load(builder, address), change))

    return types.void(_addresses, types.intp, _registers), generate


@instruction
def add_products(_: Any, sums: Any, tile: Any, value: Any) -> Typed:
    """sums[j] + tile[j] * value, for each row j."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addends, rows = (cgutils.unpack_tuple(builder, argument) for argument in arguments[:2])
        results = [
            emit_multiply_add(builder, row, arguments[2], addend)
            for row, addend in zip(rows, addends, strict=True)
        ]
        return context.make_tuple(builder, _registers, results)

    return _registers(_registers, _registers, lanes_type), generate


@instruction
def exchange(_: Any, weights: Any, value: Any, tile: Any, changes: Any) -> Typed:
    """(value + Σⱼ wⱼ tile[j], and changes[j] + wⱼ value for each j), with w read from an address.

    Both uses of a weight are emitted together, so that all the weights share one register.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.inttoptr(arguments[0], ir.FloatType().as_pointer())
        before = after = arguments[1]
        rows, sums = (cgutils.unpack_tuple(builder, argument) for argument in arguments[2:])
        for row in range(TILE):
            weight = emit_splat(builder, builder.load(builder.gep(first, [INT32(row)])))
            after = emit_multiply_add(builder, weight, rows[row], after)
            sums[row] = emit_multiply_add(builder, weight, before, sums[row])
        results = [after, context.make_tuple(builder, _registers, sums)]
        return context.make_tuple(builder, signature.return_type, results)

    result = types.Tuple([lanes_type, _registers])
    return result(types.intp, lanes_type, _registers, _registers), generate


@instruction
def row_totals(_: Any, tile: Any) -> Typed:
    """Lane j holds the sum of tile[j]'s lanes. The lanes after the tile's hold other sums."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def pick(left: Any, right: Any, lanes: list[int]) -> Any:
            return builder.shuffle_vector(left, right, ir.VectorType(INT32, LANES)(lanes))

        def add_neighbours(left: Any, right: Any) -> Any:
            # Shuffles that stay inside a group of four lanes are the cheap ones.
            even = [group + lane for group in groups for lane in (0, 2, LANES, LANES + 2)]
            odd = [lane + 1 for lane in even]
            return builder.fadd(pick(left, right, even), pick(left, right, odd))

        groups = range(0, LANES, 4)
        a, b, c, d, e, f = cgutils.unpack_tuple(builder, arguments[0])
        low = add_neighbours(add_neighbours(a, b), add_neighbours(c, d))
        last_two = add_neighbours(e, f)
        high = add_neighbours(last_two, last_two)
        # Each group of `low` now holds partial sums of a, b, c, d, and of `high` those of e, f.
        lanes = [lane % 4 + (LANES if lane >= 4 else 0) for lane in range(LANES)]
        result = pick(low, high, lanes)
        for group in groups[1:]:
            result = builder.fadd(result, pick(low, high, [group + lane for lane in lanes]))
        return result

    return lanes_type(_registers), generate
