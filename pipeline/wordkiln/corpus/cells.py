"""Takes a column's cells from a batch or a JSON value, and converts them to text.

A path that leads through a list has several values in a row. Texts then become the lines of one
text, lists of tokens are joined, and integers become a list of tokens.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wordkiln.config.sections import InputSettings
from wordkiln.corpus.columns import STRINGS, FieldPath, is_list
from wordkiln.corpus.splits import decoding
from wordkiln.errors import InputError
from wordkiln.text import ids
from wordkiln.text.arrow import TOKEN_LISTS
from wordkiln.text.cell_errors import CellError

_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())


def cells_of(batch: pa.RecordBatch, path: FieldPath) -> pa.Array:
    return from_array(batch[path[0]], path[1:])


def as_text(origin: str, name: str, column: pa.Array, settings: InputSettings) -> pa.Array:
    """Return the column as strings, or as lists of strings."""
    if not is_list(column.type):
        convert = as_ids if settings.group_by else _as_strings
        return convert(origin, name, column, settings)
    items = as_ids(origin, name, pc.list_flatten(column), settings)
    filled = items.fill_null("") if items.null_count else items  # an empty one is no token
    return pa.ListArray.from_arrays(_offsets(column), filled, TOKEN_LISTS)


def as_ids(origin: str, name: str, column: pa.Array, settings: InputSettings) -> pa.StringArray:
    """Convert the ids of items or documents. A fraction shows that the column holds none."""
    texts = as_keys(origin, name, column, settings)
    kind = _decoded(column[:0]).type
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        fractions = texts.filter(pc.match_substring_regex(texts, "[.eE]"))
        if len(fractions):
            cause = f"{origin}: {name} holds {kind}, such as {fractions[0]}"
            raise InputError(cause, "it should hold strings or integers")
    return texts


def as_keys(origin: str, name: str, column: pa.Array, settings: InputSettings) -> pa.StringArray:
    """Convert a column of any single values, such as those that group events."""
    if getattr(column.type, "extension_name", None) == "arrow.uuid":
        return ids.uuids_as_ids(column.storage)
    column = _decoded(column)
    kind = column.type
    if pa.types.is_floating(kind):
        try:
            return ids.floats_as_ids(column)
        except CellError as error:
            raise InputError(f"{origin}: in {name}, {error.cause}", error.advice) from None
    if pa.types.is_decimal(kind):
        return ids.decimals_as_ids(column)
    if pa.types.is_temporal(kind) and not pa.types.is_interval(kind):
        return ids.times_as_ids(column)
    if pa.types.is_boolean(kind):
        return column.cast(pa.string())
    if _is_bytes(kind) and settings.encoding == "utf-8":
        column = ids.with_digests_spelled(column.cast(pa.binary()))
    return _as_strings(origin, name, column, settings)


def as_order(origin: str, name: str, column: pa.Array, settings: InputSettings) -> pa.Array:
    """Convert a column that orders events. Numbers and times keep their types."""
    kind = _decoded(column[:0]).type
    if pa.types.is_primitive(kind) and not pa.types.is_interval(kind):
        return _decoded(column)
    if pa.types.is_fixed_size_binary(kind) and kind.byte_width != ids.UUID_BYTES:
        cause = f"{origin}: {name} holds intervals or other raw bytes, which have no order"
        raise InputError(cause, "export it as a time or a number")
    return as_keys(origin, name, column, settings)


def _as_strings(origin: str, name: str, column: pa.Array, settings: InputSettings) -> pa.Array:
    """Return a column of strings, bytes or integers as strings."""
    column = _decoded(column)
    kind = column.type
    if pa.types.is_integer(kind) or pa.types.is_null(kind):
        return column.cast(pa.string())
    if kind not in STRINGS and not _is_bytes(kind):
        if pa.types.is_floating(kind) and not pc.any(pc.is_finite(column)).as_py():
            return pa.nulls(len(column), pa.string())  # as pandas saves an empty column
        raise InputError(f"{origin}: {name} holds {kind}", "it should hold strings or integers")
    stored = column.cast(pa.binary())
    encoding = settings.encoding if _is_bytes(kind) else "utf-8"
    try:
        if encoding == "utf-8":
            return stored.cast(pa.string())  # the cast validates UTF-8, which Parquet does not
    except pa.ArrowInvalid:
        pass  # Python's decoder reports the position, or replaces the bytes
    with decoding(origin, settings) as errors:
        cells = [cell and cell.decode(encoding, errors) for cell in stored.to_pylist()]
    return pa.array([cell or None for cell in cells], pa.string())


def _decoded(column: pa.Array) -> pa.Array:
    """Return the values of a dictionary, or the storage of a library's own type."""
    if isinstance(column, pa.ExtensionArray):
        return _decoded(column.storage)
    if not pa.types.is_dictionary(column.type):
        return column
    values = column.dictionary
    # Arrow cannot select from the views that Polars makes.
    values = values.cast(pa.large_string()) if values.type == pa.string_view() else values
    return _decoded(values.take(column.indices))


def _is_bytes(kind: pa.DataType) -> bool:
    return kind in _BYTES or pa.types.is_fixed_size_binary(kind)


def has_content(cells: pa.Array | pa.ChunkedArray) -> NDArray[np.bool_]:
    """Whether each text is more than white space, or each list has an item."""
    if pa.types.is_string(cells.type):
        filled = pc.and_not(pc.greater(pc.binary_length(cells), 0), pc.ascii_is_space(cells))
    else:
        filled = pc.greater(pc.list_value_length(cells), 0)
    return np.asarray(filled.fill_null(False), np.bool_)


def from_array(array: pa.Array, names: Sequence[str], joins_texts: bool = True) -> pa.Array:
    """Return the field that `names` lead to, within each cell."""
    if not names:
        return array
    if not is_list(array.type):
        return from_array(pc.struct_field(array, [names[0]]), names[1:], joins_texts)
    offsets = _offsets(array)
    inner = from_array(pc.list_flatten(array), names, joins_texts)
    inner = _decoded(inner) if pa.types.is_dictionary(inner.type) else inner
    if is_list(inner.type):
        return pa.ListArray.from_arrays(_offsets(inner)[offsets], pc.list_flatten(inner))
    if joins_texts and inner.type in STRINGS:
        lines = pa.ListArray.from_arrays(offsets, inner.cast(pa.string()).fill_null(""))
        return pc.binary_join(lines, "\n")
    return pa.ListArray.from_arrays(offsets, inner)


def from_value(value: Any, names: Sequence[str]) -> Any:
    """Return the field that `names` lead to in a JSON value, or None if it is missing."""
    if not names:
        return value
    if isinstance(value, dict):
        return from_value(value.get(names[0]), names[1:])
    if not isinstance(value, list):
        return None
    fields = [field for item in value if (field := from_value(item, names)) is not None]
    if all(isinstance(field, str) for field in fields):
        return "\n".join(fields) or None
    return [*chain(*fields)] if all(isinstance(field, list) for field in fields) else fields


def _offsets(lists: pa.Array) -> Any:
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
