"""Splits lines into fields at ASCII white space, and numbers the distinct fields.

Text is read a run of 16 bytes at a time. Most fields fit in one, so the processor has no length
to guess.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from wordkiln.arrays import Ids
from wordkiln.kernels.compiler import inlined, instruction, kernel
from wordkiln.kernels.simd import (
    Address,
    address_at,
    address_of,
    id_at,
    no_unrolling,
    prefetch_to_read,
    set_address,
    set_id,
    stack_registers,
)

Bytes = NDArray[np.uint8]
_Known = tuple[Address, int, Address, Address]  # the table, its last slot, `ends` and `letters`

_RUN = 16
_RUN_OF_BYTES = ir.VectorType(ir.IntType(8), _RUN)
_HALVES = ir.VectorType(ir.IntType(64), 2)
_ODD = 0x2545F4914F6CDD1D  # a multiplier that spreads each bit over the higher ones
_BYTES_A_SLOT = 32  # the distinct fields of natural text then fill less than half of the table
_BATCH = 64  # fields
_FULL = -1


def encode_fields(offsets: Ids, utf8: Bytes) -> tuple[Ids, Ids, Ids, Bytes]:
    """Split the lines utf8[offsets[n]:offsets[n + 1]].

    Returns (edges, fields, ends, letters). Line n has the fields fields[edges[n]:edges[n + 1]].
    Field f is letters[ends[f]:ends[f + 1]], and they are numbered as they first occur.
    """
    text = np.concatenate([utf8[offsets[0] : offsets[-1]], np.zeros(_RUN, np.uint8)])
    offsets = offsets - offsets[0]
    # These have room for the worst case. The pages that stay unused take no memory.
    most_fields = (len(text) + len(offsets)) // 2
    edges = np.zeros(len(offsets), np.int32)
    fields = np.empty(most_fields, np.int32)
    ends = np.zeros(most_fields + 1, np.int32)
    letters = np.empty(len(text), np.uint8)
    slots = 1 << (len(text) // _BYTES_A_SLOT + 4 * _BATCH).bit_length()
    while True:
        table = np.zeros(slots, np.int32)
        distinct = _encode(offsets, text, table, edges, fields, ends, letters)
        if distinct != _FULL:
            return edges, fields[: edges[-1]], ends[: distinct + 1], letters[: ends[distinct]]
        slots *= 4


def _load_run(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, _RUN_OF_BYTES.as_pointer()), align=1)


@instruction(types.intp(types.intp))
def _before_blank(builder: Any, address: Any) -> Any:
    """Count the bytes of a run before its first space, or its first byte from tab to \\r."""
    run = _load_run(builder, address)
    is_space = builder.icmp_unsigned("==", run, _RUN_OF_BYTES(ord(" ")))
    after_tab = builder.sub(run, _RUN_OF_BYTES(ord("\t")))
    is_control = builder.icmp_unsigned("<=", after_tab, _RUN_OF_BYTES(ord("\r") - ord("\t")))
    bits = builder.bitcast(builder.or_(is_space, is_control), ir.IntType(_RUN))
    bits = builder.or_(builder.zext(bits, address.type), address.type(1 << _RUN))
    return builder.cttz(bits, ir.IntType(1)(1))


@instruction(types.UniTuple(types.intp, 2)(types.intp, types.intp))
def _halves_at(builder: Any, address: Any, size: Any) -> Any:
    """Load a run as two numbers, with zeros after its first `size` bytes. That is 0 to 16."""
    first = builder.insert_element(
        _RUN_OF_BYTES(None), builder.trunc(size, ir.IntType(8)), size.type(0)
    )
    sizes = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), _RUN)(None))
    is_inside = builder.icmp_signed("<", _RUN_OF_BYTES([*range(_RUN)]), sizes)
    run = builder.select(is_inside, _load_run(builder, address), _RUN_OF_BYTES(None))
    halves = builder.bitcast(run, _HALVES)
    return [builder.extract_element(halves, size.type(half)) for half in range(2)]


@instruction(types.void(types.intp, types.intp))
def _copy_run(builder: Any, source: Any, destination: Any) -> None:
    pointer = builder.inttoptr(destination, _RUN_OF_BYTES.as_pointer())
    builder.store(_load_run(builder, source), pointer, align=1)


@inlined
def _scan_field(field: Address, most: int) -> tuple[int, int]:
    """Return the size of the field at an address, and its hash."""
    size = 0
    bits = 0
    while True:
        no_unrolling()
        step = min(_before_blank(field + size), most - size)
        low, high = _halves_at(field + size, step)
        bits = (bits ^ low) * _ODD
        bits = (bits ^ (bits >> 32) ^ high) * _ODD
        size += step
        if step < _RUN:
            return size, bits >> 32


@inlined
def _are_equal(one: Address, other: Address, size: int) -> bool:
    while True:
        no_unrolling()
        low, high = _halves_at(one, min(size, _RUN))
        other_low, other_high = _halves_at(other, min(size, _RUN))
        if (low ^ other_low) | (high ^ other_high):
            return False
        if size <= _RUN:
            return True
        one += _RUN
        other += _RUN
        size -= _RUN


@inlined
def _find_batch(
    field: Address, line_end: Address, known: _Known, batch: Address
) -> tuple[int, int]:
    """List the address, size and slot of the next fields. Return their number and their end.

    Their slots are then fetched from memory together, and not one after another.
    """
    slots, last_slot, _, _ = known
    found = 0
    while field < line_end and found < _BATCH:
        size, bits = _scan_field(field, line_end - field)
        prefetch_to_read(slots + 4 * (bits & last_slot))
        set_address(batch, 3 * found, field)
        set_address(batch, 3 * found + 1, size)
        set_address(batch, 3 * found + 2, bits & last_slot)
        found += size > 0
        field += size + 1
    return found, field


@inlined
def _number_of(field: Address, size: int, slot: int, known: _Known, distinct: int) -> int:
    """Look a field up, from its slot on. A new one is added, with the number `distinct`."""
    slots, last_slot, ends, letters = known
    while id_at(slots, slot):
        number: int = id_at(slots, slot) - 1
        start = id_at(ends, number)
        if id_at(ends, number + 1) - start == size and _are_equal(field, letters + start, size):
            return number
        slot = (slot + 1) & last_slot
    start = id_at(ends, distinct)
    for offset in range(0, size, _RUN):
        no_unrolling()
        _copy_run(field + offset, letters + start + offset)
    set_id(ends, distinct + 1, start + size)
    set_id(slots, slot, distinct + 1)
    return distinct


@kernel
def _encode(
    offsets: Ids, text: Bytes, table: Ids, edges: Ids, fields: Ids, ends: Ids, letters: Bytes
) -> int:
    """Return the number of distinct fields, or _FULL once they fill half of the table.

    A slot of the hash table holds a field's number plus 1, and 0 if it is free.
    """
    known = (address_of(table), len(table) - 1, address_of(ends), address_of(letters))
    batch = stack_registers(_BATCH)
    count = 0
    distinct = 0
    for line in range(len(offsets) - 1):
        field = address_of(text) + id_at(address_of(offsets), line)
        line_end = address_of(text) + id_at(address_of(offsets), line + 1)
        while field < line_end:
            if 2 * (distinct + _BATCH) > len(table):
                return _FULL
            found, field = _find_batch(field, line_end, known, batch)
            for place in range(found):
                no_unrolling()
                start = address_at(batch, 3 * place)
                size = address_at(batch, 3 * place + 1)
                number = _number_of(start, size, address_at(batch, 3 * place + 2), known, distinct)
                distinct += number == distinct
                set_id(address_of(fields), count + place, number)
            count += found
        set_id(address_of(edges), line + 1, count)
    return distinct


def expand_fields(edges: Ids, fields: Ids, token_offsets: Ids, tokens: Ids) -> tuple[Ids, Ids]:
    """Replace each field f by tokens[token_offsets[f]:token_offsets[f + 1]].

    Line n has the fields fields[edges[n]:edges[n + 1]]. Returns the lines' (offsets, tokens).
    """
    arrays = (edges, fields, token_offsets, np.append(tokens, np.int32(0)))
    edges, fields, token_offsets, tokens = (np.require(ids, np.int32, ["C", "W"]) for ids in arrays)
    offsets = np.zeros(len(edges), np.int32)
    words = np.empty(len(fields) + len(fields) // 4 + 1, np.int32)
    while not _expand(edges, fields, token_offsets, tokens, offsets, words):
        words = np.empty(4 * len(words), np.int32)
    return offsets, words[: offsets[-1]]


@kernel
def _expand(
    edges: Ids, fields: Ids, token_offsets: Ids, tokens: Ids, offsets: Ids, words: Ids
) -> bool:
    """Return whether the tokens fit in `words`."""
    source = address_of(tokens)
    destination = address_of(words)
    size = 0
    for line in range(len(edges) - 1):
        for place in range(edges[line], edges[line + 1]):
            no_unrolling()
            field = id_at(address_of(fields), place)
            first = id_at(address_of(token_offsets), field)
            count = id_at(address_of(token_offsets), field + 1) - first
            if size + count >= len(words):
                return False
            set_id(destination, size, id_at(source, first))  # even for none, which spares a branch
            for later in range(1, count):
                no_unrolling()
                set_id(destination, size + later, id_at(source, first + later))
            size += count
        offsets[line + 1] = size
    return True
