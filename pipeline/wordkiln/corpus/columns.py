"""Chooses the columns of a table, and converts their cells to text.

A column may be a field inside structs and lists, such as `review.body`. A path that leads through a
list has several values in a row. Texts then become the lines of one text, lists of tokens are
joined, and integers become a list of tokens.
"""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wordkiln.config.sections import InputSettings, PairInput
from wordkiln.corpus.splits import decoding
from wordkiln.errors import InputError
from wordkiln.text.arrow import TOKEN_LISTS

_OBVIOUS = ("text", "content", "body", "sentence", "document", "tokens", "words", "items")
ITEM_COLUMNS = ("item", "item_id", "itemid", "items", "product", "product_id", "sku")
ANCHOR_COLUMNS = ("anchor", "query", "question", "question1", "premise", "sentence1", "text1")
_STRINGS = (pa.string(), pa.large_string(), pa.string_view())
_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())

# How much of a JSON value is searched for fields.
_DEEPEST = 8
_ITEMS_SEARCHED = 16
_KEYS_SEARCHED = 256

FieldPath = tuple[str, ...]  # a column's name, and then those of the fields within it


class ColumnError(InputError):
    """A column is missing or ambiguous. `choices` lists those that the table has."""

    choices = ""


class Columns(NamedTuple):
    """The chosen columns, or fields within them, by the names that the source gives them."""

    text: FieldPath
    id: FieldPath | None
    date: FieldPath | None
    keys: tuple[FieldPath, ...] = ()  # those of input.group_by, and then those of input.order_by

    @property
    def paths(self) -> list[FieldPath | None]:
        return [self.text, self.id, self.date, *self.keys]

    @property
    def names(self) -> list[str]:
        """The columns that have to be read."""
        return list(dict.fromkeys(path[0] for path in self.paths if path))


def key_names(settings: InputSettings) -> list[str]:
    """Return what a batch of records calls the columns that group and order events."""
    return [f"key_{number}" for number in range(len(settings.group_by + settings.order_by))]


def filters_by_date(settings: InputSettings) -> bool:
    return bool(settings.period and settings.date_column)


def _obvious(settings: InputSettings) -> tuple[str, tuple[str, ...]]:
    """Return what `input.column` holds, and its usual names."""
    if isinstance(settings, PairInput):
        return "anchors", ANCHOR_COLUMNS
    return ("items", ITEM_COLUMNS) if settings.group_by else ("text", _OBVIOUS)


def names_the_text(headings: Sequence[str], settings: InputSettings) -> bool:
    given = settings.column or next(iter(settings.group_by), None)
    wanted = [fold_name(given)] if given else _obvious(settings)[1]
    return any(fold_name(name) in wanted for name in headings)


def choose_columns(
    origin: str, paths: Sequence[FieldPath], settings: InputSettings, are_headings: bool = False
) -> Columns:
    """Choose among a table's columns and their fields. A column wins over a field of its name."""
    columns = [path for path in paths if len(path) == 1]
    parents = {path[:-1] for path in paths}
    content, obvious = _obvious(settings)

    def named(wanted: str) -> list[FieldPath]:
        for among in (columns, paths):
            if alike := [path for path in among if fold_name(dotted(path)) == fold_name(wanted)]:
                exact = [path for path in alike if dotted(path) == wanted]
                return exact if len(exact) == 1 else alike
        return []

    def only(setting: str, wanted: str | None, default: Sequence[FieldPath] = ()) -> FieldPath:
        matches = named(wanted) if wanted else default
        if len(matches) == 1 and matches[0] not in parents:
            return matches[0]
        problem = f"no single column {wanted!r}" if wanted else f"no obvious column of {content}"
        offered = [path for path in paths if path not in parents]
        if len(matches) == 1:
            problem = f"fields inside {dotted(matches[0])!r}"
            offered = [path for path in offered if path[: len(matches[0])] == matches[0]]
        listed = ", ".join(repr(dotted(path)[:60]) for path in offered[:20])
        where = ", in its headings" if are_headings else ""
        advice = f"set {setting} to one of {listed}"
        if are_headings and isinstance(settings, PairInput):
            advice += ", or add a first row of headings, such as anchor and positive"
        error = ColumnError(f"{origin} has {problem}{where}", advice)
        error.choices = listed
        raise error

    date = only("input.date_column", settings.date_column) if filters_by_date(settings) else None
    id_path = only("input.id_column", settings.id_column) if settings.id_column else None
    keys = [only("input.group_by", name) for name in settings.group_by]
    keys += [only("input.order_by", name) for name in settings.order_by]
    others = [path for path in columns if path not in keys]
    likely = [path for path in others if fold_name(path[0]) in obvious]
    # A CSV file with one unfamiliar heading more likely has no headings at all.
    if not likely and (keys or not are_headings):
        likely = [path for path in others if path not in (id_path, date)]
    if (text := only("input.column", settings.column, likely)) in keys:
        raise InputError(
            f"{dotted(text)} holds the items, so it cannot also group or order them",
            "a model would learn the order of the ids, and its scores would be too high",
        )
    return Columns(text, id_path, date, tuple(keys))


def choose_typed_columns(origin: str, schema: pa.Schema, settings: InputSettings) -> Columns:
    """Like `choose_columns`, but a single column of strings or lists is taken as the text."""
    if not (settings.column or settings.group_by or names_the_text(schema.names, settings)):
        taken = [fold_name(name or "") for name in (settings.id_column, settings.date_column)]
        others = (field for field in schema if fold_name(field.name) not in taken)
        possible = [field.name for field in others if _may_be_text(field.type)]
        if len(possible) == 1:
            settings = settings.model_copy(update={"column": possible[0]})
    return choose_columns(origin, [*paths_in_schema(schema)], settings)


def dotted(path: FieldPath) -> str:
    return ".".join(path)


def cells_of(batch: pa.RecordBatch, path: FieldPath) -> pa.Array:
    return from_array(batch[path[0]], path[1:])


def as_text(origin: str, name: str, column: pa.Array, settings: InputSettings) -> pa.Array:
    """Return the column as strings, or as lists of strings."""
    if not is_list(column.type):
        return as_labels(origin, name, column, settings)
    lists = column.cast(pa.list_(column.type.value_type))
    labels = without_nulls(as_labels(origin, name, lists.values, settings))
    return pa.ListArray.from_arrays(lists.offsets, labels, TOKEN_LISTS)


def without_nulls(tokens: pa.StringArray) -> pa.StringArray:
    """Replace nulls by empty strings, which produce no token."""
    return tokens.fill_null("") if tokens.null_count else tokens


def as_labels(origin: str, name: str, column: pa.Array, settings: InputSettings) -> pa.Array:
    """Return a column of strings, bytes or integers as strings."""
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if pa.types.is_integer(kind) or pa.types.is_null(kind):
        return column.cast(kind).cast(pa.string())
    if pa.types.is_floating(kind) and settings.group_by:  # in pandas, one gap makes ids floats
        with suppress(pa.ArrowInvalid):
            whole = pc.if_else(pc.is_nan(column), None, column).cast(pa.int64())
            whole.cast(kind)  # fails for ids that are too long for a float to hold exactly
            return whole.cast(pa.string())
    if kind not in _STRINGS + _BYTES:
        raise InputError(f"{origin}: {name} holds {kind}", "it should hold strings or integers")
    stored = column.cast(kind).cast(pa.binary())
    encoding = settings.encoding if kind in _BYTES else "utf-8"
    try:
        if encoding == "utf-8":
            return stored.cast(pa.string())  # the cast validates UTF-8, which Parquet does not
    except pa.ArrowInvalid:
        pass  # Python's decoder reports the position, or replaces the bytes
    with decoding(origin, settings) as errors:
        cells = [cell and cell.decode(encoding, errors) for cell in stored.to_pylist()]
    return pa.array([cell or None for cell in cells], pa.string())


def as_keys(origin: str, name: str, column: pa.Array, settings: InputSettings) -> pa.Array:
    """Convert a column that groups or orders events. Numbers and times keep their types."""
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    if pa.types.is_nested(column.type):
        raise InputError(f"{origin}: {name} holds {column.type}", "it should hold single values")
    return as_labels(origin, name, column, settings) if column.type in _STRINGS + _BYTES else column


def has_content(cells: pa.Array | pa.ChunkedArray) -> NDArray[np.bool_]:
    """Whether each text is more than white space, or each list has an item."""
    if pa.types.is_string(cells.type):
        filled = pc.and_not(pc.greater(pc.binary_length(cells), 0), pc.ascii_is_space(cells))
    else:
        filled = pc.greater(pc.list_value_length(cells), 0)
    return np.asarray(filled.fill_null(False), np.bool_)


def _may_be_text(kind: pa.DataType) -> bool:
    if is_list(kind):
        return bool(pa.types.is_integer(kind.value_type) or _may_be_text(kind.value_type))
    return kind in _STRINGS or (pa.types.is_dictionary(kind) and kind.value_type in _STRINGS)


def fold_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def is_list(kind: pa.DataType) -> bool:
    return hasattr(kind, "value_field")


def paths_in_schema(fields: Iterable[pa.Field], above: FieldPath = ()) -> Iterator[FieldPath]:
    for field in fields:
        yield (path := (*above, field.name))
        kind = field.type
        while is_list(kind):
            kind = kind.value_type
        if pa.types.is_struct(kind):
            yield from paths_in_schema(kind, path)


def paths_in_value(value: Any, above: FieldPath = (), depth: int = 0) -> Iterator[FieldPath]:
    """Yield the fields of a JSON value. Only a sample of a large value is searched."""
    if isinstance(value, dict) and depth < _DEEPEST:
        for name, inner in islice(value.items(), _KEYS_SEARCHED if above else None):
            yield (*above, name)
            yield from paths_in_value(inner, (*above, name), depth + 1)
    elif isinstance(value, list) and depth < _DEEPEST:
        for item in value[:_ITEMS_SEARCHED]:
            yield from paths_in_value(item, above, depth + 1)


def from_array(array: pa.Array, names: Sequence[str]) -> pa.Array:
    """Return the field that `names` lead to, within each cell."""
    if not names:
        return array
    if not is_list(array.type):
        return from_array(pc.struct_field(array, [names[0]]), names[1:])
    offsets = _offsets(array)
    inner = from_array(pc.list_flatten(array), names)
    inner = inner.dictionary_decode() if pa.types.is_dictionary(inner.type) else inner
    if is_list(inner.type):
        return pa.ListArray.from_arrays(_offsets(inner)[offsets], pc.list_flatten(inner))
    if inner.type in (pa.string(), pa.large_string(), pa.string_view()):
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
