"""Single elements of an array that a kernel knows only by its address. Nothing is checked."""

from typing import Any

from numba import types
from numba.core import cgutils

from wordkiln.kernels.compiler import instruction
from wordkiln.kernels.simd import INT32


@instruction(types.intp(types.intp, types.intp))
def id_at(builder: Any, ids: Any, place: Any) -> Any:
    """An int32 of the array at an address. Indexing would also test for a negative place."""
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
