"""Batches of records as Arrow tables, and how values parsed from CSV or JSON get into them."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from wordkiln.config.sections import InputSettings
from wordkiln.corpus import splits
from wordkiln.corpus.columns import TOKEN_LISTS, filters_by_date, key_names, without_nulls
from wordkiln.corpus.long_json import as_python
from wordkiln.corpus.long_text import LongText, as_cell, contiguous
from wordkiln.corpus.splits import FileSplit
from wordkiln.errors import InputError

KEEP_ADVICE = "name the columns to copy with --keep"
BATCH_SIZE = 1024  # records
_TOKEN_SIZE = 16  # the size charged for a token in a list, which is a Python object
_SURROGATE = re.compile("[\ud800-\udfff]")  # JSON escapes can produce unpaired surrogates
_LONG = (LongText, pa.Array)
_LISTS = (list, pa.Array)

ColumnFilter = Callable[[str], bool]  # says, by name, which of a file's columns to keep


class Record(NamedTuple):
    """The text and the values of `row` may be long values, as `parse_long` returns them."""

    line: int
    text: Any
    id: Any
    date: Any
    keys: Sequence[Any]
    row: Any  # every column, by name
    text_name: str


class Records(NamedTuple):
    """A batch of records. `table` has these columns:

    text   a string, or a list of strings
    line   where the record starts in its file split, from 0, or its row in a Parquet file
    id     if input.id_column is set
    date   as text, if input.period and input.date_column are set
    key_N  each column of input.group_by and input.order_by
    """

    table: pa.Table
    kept: pa.Table  # the source's own columns, if a `ColumnFilter` asked for any
    text_name: str  # what the source calls the column of text


def in_batches(
    split: FileSplit, records: Iterable[Record], settings: InputSettings, keeps: ColumnFilter | None
) -> Iterator[Records]:
    batch: list[Record] = []
    lists, size = None, 0

    def finish() -> Records:
        """Empties the batch, so that its Python objects are freed before the table is used."""
        lines, texts, names, dates, keys, rows, text_names = zip(*batch, strict=True)
        batch.clear()
        kind = TOKEN_LISTS if lists else pa.string()
        columns = {"text": _to_arrow(texts, kind), "line": np.array(lines)}
        if settings.id_column:
            columns["id"] = pa.array(names, pa.string())
        if filters_by_date(settings):
            utf8 = [None if each is None else str(each).encode(errors="replace") for each in dates]
            columns["date"] = pa.array(utf8, pa.string())
        for key, cells in zip(key_names(settings), zip(*keys, strict=True), strict=True):
            columns[key] = pa.array(cells, pa.string())
        table, where = pa.table(columns), f"{split.describe_line(lines[0])} and on"
        fields = filter(keeps, dict.fromkeys(chain(*rows))) if keeps else ()
        kept = {name: _column(where, name, rows, settings) for name in fields}
        return Records(table, pa.table(kept) if kept else table.select([]), text_names[0])

    for line, text, name, date, keys, row, text_name in records:
        if keeps:  # the other columns count towards the batch's size
            others = (each for each in row.values() if each is not text)
            size += sum(len(each) for each in others if isinstance(each, (str, *_LONG)))
        try:
            if text is not None:
                is_list = isinstance(text, _LISTS)
                lists = is_list if lists is None else lists
                if lists != is_list:
                    raise InputError("text and lists of tokens are mixed in one file")
                text = _labels(text, settings) if lists else _label(text, settings)
                size += len(text) * _TOKEN_SIZE if lists else len(text)
            name = _label(name, settings) if settings.id_column else None
            keys = keys and [_key(each, settings) for each in keys]
        except InputError as error:
            raise InputError(f"{split.describe_line(line)}: {error.cause}", error.advice) from None
        batch.append(Record(line, text, name, date, keys, row if keeps else None, text_name))
        if len(batch) == BATCH_SIZE or size > splits.BLOCK_SIZE:
            size = 0
            yield finish()
    if batch:
        yield finish()


def _labels(items: list[Any] | pa.Array, settings: InputSettings) -> list[str] | pa.Array:
    """A list of tokens, with an empty string for each null."""
    if isinstance(items, list):
        return [_label(item, settings) or "" for item in items]
    return without_nulls(items.cast(pa.string()))


def _key(value: Any, settings: InputSettings) -> str | None:
    label = str(value) if isinstance(value, float | bool) else _label(value, settings)
    return None if label is None else str(label)


def _label(value: Any, settings: InputSettings) -> Any:
    """The value as a string, a `LongText` or None."""
    if isinstance(value, str):
        if value.isascii() or not _SURROGATE.search(value):
            return value
        value = _SURROGATE.sub("\ufffd", value)
    elif type(value) is int:
        return str(value)
    elif value is None:
        return None
    elif not isinstance(value, LongText):
        raise InputError(f"expected a string or an integer, not {json.dumps(value)[:40]}")
    elif not value.replace_surrogates():
        return value
    if settings.undecodable == "replace":
        return value
    raise InputError("half of a surrogate pair is no text", "set input.undecodable to replace")


def _column(where: str, name: str, rows: Sequence[Any], settings: InputSettings) -> pa.Array:
    if _SURROGATE.search(name):
        raise InputError(f"{where}: the name {name!r} has half of a surrogate pair", KEEP_ADVICE)
    cells = (row.get(name) for row in rows)
    try:
        plain = (
            _label(each, settings) if isinstance(each, (str, LongText)) else each for each in cells
        )
        # Parquet has no type for an empty object.
        return contiguous(_to_arrow([None if each == {} else each for each in plain]))
    except (pa.ArrowException, OverflowError, ValueError, InputError) as error:
        cause = f"{where}: {name} should keep to one type ({error})"
        raise InputError(cause, f"or {KEEP_ADVICE}") from None


def _to_arrow(cells: Sequence[Any], kind: pa.DataType | None = None) -> pa.ChunkedArray:
    """A long value is not copied, but becomes a chunk of its own."""
    if not any(issubclass(each, _LONG) for each in set(map(type, cells))):
        return pa.chunked_array([pa.array(cells, kind)])
    try:
        chunks = [_chunk(cell, kind) for cell in cells]
        (kind,) = {chunk.type for chunk in chunks} - {pa.null()}
        return pa.chunked_array([chunk.cast(kind) for chunk in chunks])
    except (pa.ArrowException, ValueError):  # let Arrow find a common type, or explain
        return pa.chunked_array([pa.array([*map(as_python, cells)])])


def _chunk(cell: Any, kind: pa.DataType | None) -> pa.Array:
    if isinstance(cell, LongText):
        return as_cell(cell.utf8)
    if isinstance(cell, pa.Array):
        return pa.ListArray.from_arrays([0, len(cell)], cell)
    return pa.array([cell], kind)
