"""Moves text and numbers between Arrow, NumPy and Python, without importing pandas.

If pandas is installed, pyarrow imports it on the first call of `pa.array`, `pa.scalar` or
`to_numpy`, and whenever a NumPy array or a Python value is passed in place of an Arrow one. That
takes longer than loading a model. So the code that embeds a text converts with these functions.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

TOKEN_LISTS = pa.list_(pa.string())


def contiguous(column: pa.ChunkedArray) -> pa.Array:
    """Join the chunks of a column. Unlike `combine_chunks`, this does not copy a single chunk."""
    if not column.num_chunks:
        return pa.nulls(0, column.type)
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def as_numpy(values: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """Convert integers or flags that have no nulls. Integers are a read-only view."""
    if isinstance(values, pa.ChunkedArray):
        values = contiguous(values)
    if values.null_count:
        raise ValueError("an array with nulls has no NumPy form")
    if pa.types.is_boolean(values.type):
        return as_numpy(values.cast(pa.uint8())).astype(np.bool_)
    if not pa.types.is_integer(values.type):
        raise TypeError(f"{values.type} is no integer type")
    dtype = np.dtype(str(values.type))
    if not len(values):
        return np.zeros(0, dtype)
    numbers = np.frombuffer(values.buffers()[1], dtype, len(values), values.offset * dtype.itemsize)
    numbers.flags.writeable = False
    return numbers


def as_arrow(values: NDArray[Any]) -> pa.Array:
    """Convert numbers or flags of one dimension. Contiguous numbers are not copied."""
    values = np.ascontiguousarray(values)
    if values.dtype == np.bool_:
        data = pa.py_buffer(np.packbits(values, bitorder="little"))
    else:
        data = pa.py_buffer(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, data])


def as_lists(offsets: NDArray[Any], values: pa.Array) -> pa.ListArray:
    """Return the lists values[offsets[i]:offsets[i + 1]]."""
    return pa.ListArray.from_arrays(as_arrow(offsets.astype(np.int32, copy=False)), values)


def as_strings(texts: Iterable[str | None]) -> pa.StringArray:
    """Convert strings. None becomes null."""
    listed = list(texts)
    encoded = [b"" if text is None else text.encode() for text in listed]
    strings = as_binary(encoded).view(pa.string())
    return _with_nulls(strings, listed)


def as_binary(cells: Sequence[bytes]) -> pa.BinaryArray:
    buffers = [None, pa.py_buffer(_offsets_of(cells)), pa.py_buffer(b"".join(cells))]
    return pa.Array.from_buffers(pa.binary(), len(cells), buffers)


def as_token_lists(lists: Iterable[Sequence[str] | None]) -> pa.ListArray:
    """Convert lists of strings. None becomes null."""
    listed = list(lists)
    filled = [tokens or () for tokens in listed]
    tokens = as_strings(chain.from_iterable(filled))
    return _with_nulls(as_lists(_offsets_of(filled), tokens), listed)


def _offsets_of(cells: Sequence[Any]) -> NDArray[np.int32]:
    ends = np.cumsum(np.fromiter(map(len, cells), np.int64, len(cells)))
    if len(ends) and ends[-1] >= 2**31:
        raise pa.ArrowCapacityError("an array cannot hold 2 GB of text")
    return np.concatenate([[0], ends]).astype(np.int32)


def _with_nulls(array: pa.Array, originals: Sequence[Any]) -> pa.Array:
    if None not in originals:
        return array
    is_given = np.array([original is not None for original in originals])
    return pc.if_else(as_arrow(is_given), array, pa.nulls(len(array), array.type))


def as_cell(utf8: bytearray | memoryview) -> pa.StringArray:
    """Return an array of one string, without a copy."""
    offsets = np.array([0, len(utf8)], np.int32)
    return pa.StringArray.from_buffers(1, pa.py_buffer(offsets), pa.py_buffer(utf8))


def bytes_of(cell: pa.StringArray) -> memoryview:
    """Return the UTF-8 of an array's first string. Indexing the array would copy it."""
    _, offsets, data = cell.buffers()
    start, end = np.frombuffer(offsets, np.int32, 2, 4 * cell.offset)
    return memoryview(data).cast("B")[start:end]


def on_one_line(texts: pa.Array) -> pa.Array:
    return pc.replace_substring(pc.replace_substring(texts, "\r", " "), "\n", " ")


def split_lines(texts: pa.Array) -> pa.ListArray:
    """Return each text's lines. A cell of a table may hold any kind of line end."""
    return pc.split_pattern(pc.replace_substring(texts, "\r", "\n"), "\n")


def with_texts(rows: pa.Table, texts: pa.ListArray) -> pa.Table:
    """Repeat each row once for each of its texts, which become the column `text`."""
    repeated = rows.drop_columns("text").take(pc.list_parent_indices(texts))
    return repeated.add_column(0, "text", texts.flatten())
