"""A vector register as a Numba type, so that kernels read as Python and compile to SIMD.

Memory is addressed by plain integers, because an array view would be reference-counted in the hot
loop. Arithmetic operators work lane by lane, and a number on the right applies to every lane.
"""

import operator
from collections.abc import Callable
from functools import wraps
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from wordkiln.kernels.compiler import generic_instruction, instruction

Lanes = Any  # LANES floats in a register; exists only inside compiled code
Address = int
Typed = tuple[Any, Callable[..., Any]]  # an intrinsic's signature and code generator


def _has_avx512() -> bool:
    features = config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return "+avx512f" in features


# One register on AVX-512 and AVX2, two on NEON. A wider type would spill AVX2's 16 registers.
LANES = 16 if _has_avx512() else 8
LANE_BYTES = 4 * LANES
EXPONENT_ROUNDER = 1.5 * 2**23 + 127  # adding it to a float32 leaves no fraction

INT32 = ir.IntType(32)
FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(INT32, LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, FLOATS)


lanes_type = _LanesType()


def emit_load(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, FLOATS.as_pointer()), align=4)


def emit_store(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.inttoptr(address, FLOATS.as_pointer()), align=4)


def emit_splat(builder: Any, number: Any) -> Any:
    first = builder.insert_element(FLOATS(None), number, INT32(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def emit_multiply_add(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return left * right + addend, fused where the processor can."""
    kind = ir.FunctionType(FLOATS, [FLOATS] * 3)
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
    return builder.call(function, [left, right, addend])


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Like `instruction`, for an operation on registers that also takes numbers as operands."""
    generate = _generator(emit)
    return generic_instruction(wraps(emit)(lambda _, *kinds: (lanes_type(*kinds), generate)))


def _generator(emit: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def as_lanes(value: Any, kind: Any) -> Any:
            if kind == lanes_type:
                return value
            return emit_splat(builder, context.cast(builder, value, kind, types.float32))

        return emit(builder, *map(as_lanes, arguments, signature.args))

    return generate


load = instruction(lanes_type(types.intp))(emit_load)
store = instruction(types.void(types.intp, lanes_type))(emit_store)
multiply_add = _lanewise(emit_multiply_add)


@_lanewise
def splat(builder: Any, number: Any) -> Any:
    """Put the number in every lane."""
    return number


@_lanewise
def where_less(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where left < right, `otherwise` in the rest and where either is NaN."""
    return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)


@_lanewise
def first_lanes(builder: Any, count: Any) -> Any:
    """Return 1 in the first `count` lanes, and 0 in the rest."""
    inside = builder.fcmp_ordered("<", FLOATS([float(lane) for lane in range(LANES)]), count)
    return builder.select(inside, FLOATS([1.0] * LANES), FLOATS(None))


@_lanewise
def exponent(builder: Any, value: Any) -> Any:
    """Return the n of a positive value = 2ⁿ · mantissa."""
    biased = builder.lshr(builder.bitcast(value, _INTEGERS), _INTEGERS([23] * LANES))
    return builder.sitofp(builder.sub(biased, _INTEGERS([127] * LANES)), FLOATS)


@_lanewise
def mantissa(builder: Any, value: Any) -> Any:
    """Return the mantissa of a positive value, from 1 up to 2."""
    bits = builder.and_(builder.bitcast(value, _INTEGERS), _INTEGERS([2**23 - 1] * LANES))
    return builder.bitcast(builder.or_(bits, _INTEGERS([127 << 23] * LANES)), FLOATS)


@_lanewise
def power_of_two(builder: Any, rounded: Any) -> Any:
    """2ⁿ, given n + EXPONENT_ROUNDER for n in -126..127. Its low bits are a float's exponent."""
    bits = builder.shl(builder.bitcast(rounded, _INTEGERS), _INTEGERS([23] * LANES))
    return builder.bitcast(bits, FLOATS)


@_lanewise
def log(builder: Any, value: Any) -> Any:
    """Return the natural logarithm. This is slow, as it calls the C library for each lane."""
    kind = ir.FunctionType(FLOATS, [FLOATS])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.log.v{LANES}f32")
    return builder.call(function, [value])


@generic_instruction
def address_of(_: Any, array: Any) -> Typed:
    """An array's address. Use it only on arguments, as Numba frees a local after its last use."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.ptrtoint(data, cgutils.intp_t)

    return types.intp(array), generate


@generic_instruction
def stack_registers(_: Any, count: Any) -> Typed:
    """Reserve stack space for a constant number of registers, until the caller returns."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        with builder.goto_entry_block():  # Numba's `alloca_once` would clear it at every use
            memory = builder.alloca(FLOATS, count.literal_value)
        return builder.ptrtoint(memory, cgutils.intp_t)

    return types.intp(count), generate


@instruction(types.float32(lanes_type))
def total(builder: Any, value: Any) -> Any:
    """Return the sum of the lanes."""
    half = LANES // 2
    while half:
        rotation = _INTEGERS([(lane + half) % LANES for lane in range(LANES)])
        value = builder.fadd(value, builder.shuffle_vector(value, value, rotation))
        half //= 2
    return builder.extract_element(value, INT32(0))


def emit_prefetch(builder: Any, address: Any, for_writing: bool = True) -> None:
    """Start fetching a cache line. For writing, other cores lose theirs. Any address is safe."""
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    pointer = builder.inttoptr(address, cgutils.voidptr_t)
    keep_close = INT32(3 if for_writing else 2)  # the second cache can wait for more lines at once
    data_cache = INT32(1)
    builder.call(function, [pointer, INT32(int(for_writing)), keep_close, data_cache])


@instruction(types.void(types.intp))
def prefetch(builder: Any, address: Any) -> None:
    emit_prefetch(builder, address)


@instruction(types.void(types.intp))
def prefetch_to_read(builder: Any, address: Any) -> None:
    emit_prefetch(builder, address, for_writing=False)


@instruction(types.void(types.boolean))
def assume(builder: Any, fact: Any) -> None:
    """Spare the compiled code a test. If the fact is false, anything may happen."""
    builder.assume(fact)


@instruction(types.void())
def no_unrolling(builder: Any) -> None:
    """Keep the enclosing loop as it is written.

    The loops here turn only a few times. Unrolling them only adds branches and code.
    LLVM does not unroll a loop of unknown length that holds a convergent call.
    """
    call = builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
    call.attributes.add("convergent")
    call.attributes.add("nounwind")


def _define_operator(python_operator: Callable[..., Any], opcode: str) -> None:
    """Define an operator on registers. `overload` would compile one for each pair of types."""

    @type_callable(python_operator)  # type: ignore[untyped-decorator]
    def result_type(_: Any) -> Callable[..., Any]:
        return lambda left, right: lanes_type if left == lanes_type else None

    emit = _generator(lambda builder, left, right: getattr(builder, opcode)(left, right))
    lower_builtin(python_operator, _LanesType, types.Any)(emit)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


# These reach single elements of an array that is known only by its address. Nothing is checked.


@instruction(types.intp(types.intp, types.intp))
def id_at(builder: Any, ids: Any, place: Any) -> Any:
    """Load an int32 of the array at an address. Indexing would also test for a negative place."""
    address = builder.gep(builder.inttoptr(ids, INT32.as_pointer()), [place])
    return builder.sext(builder.load(address), place.type)


@instruction(types.void(types.intp, types.intp, types.intp))
def set_id(builder: Any, ids: Any, place: Any, value: Any) -> None:
    address = builder.gep(builder.inttoptr(ids, INT32.as_pointer()), [place])
    builder.store(builder.trunc(value, INT32), address)


@instruction(types.boolean(types.intp, types.intp))
def flag_at(builder: Any, flags: Any, place: Any) -> Any:
    byte = builder.load(builder.inttoptr(builder.add(flags, place), cgutils.voidptr_t))
    return builder.icmp_unsigned("!=", byte, byte.type(0))


@instruction(types.intp(types.intp, types.intp))
def address_at(builder: Any, addresses: Any, place: Any) -> Any:
    return builder.load(builder.gep(builder.inttoptr(addresses, place.type.as_pointer()), [place]))


@instruction(types.void(types.intp, types.intp, types.intp))
def set_address(builder: Any, addresses: Any, place: Any, value: Any) -> None:
    builder.store(value, builder.gep(builder.inttoptr(addresses, place.type.as_pointer()), [place]))


@generic_instruction
def as_float32(_: Any, number: Any) -> Typed:
    """Widen an int8, or the bits of a finite float16, which are given as a uint16."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if number != types.uint16:
            return context.cast(builder, arguments[0], number, types.float32)
        # The sign is copied, and the other bits move up. A product then corrects the exponent.
        bits = builder.shl(builder.sext(arguments[0], INT32), INT32(13))
        moved = builder.bitcast(builder.and_(bits, INT32(0x8FFFE000)), ir.FloatType())
        return builder.fmul(moved, ir.FloatType()(2.0**112))

    return types.float32(number), generate
