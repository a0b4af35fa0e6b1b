"""The batches of records that every format is read into."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import pyarrow as pa

from wordkiln.arrays import Counts
from wordkiln.config.sections import InputSettings
from wordkiln.corpus.columns import (
    Columns,
    as_keys,
    as_labels,
    as_text,
    cells_of,
    dotted,
    fold_name,
    key_names,
)
from wordkiln.corpus.files import partition_values
from wordkiln.errors import Advice
from wordkiln.storage.location import Location

KEEP_ADVICE = Advice("name the columns to copy with keep=", "name the columns to copy with --keep")
OR_KEEP_ADVICE = Advice(*(f"or {advice}" for advice in KEEP_ADVICE))
BATCH_SIZE = 1024  # records

ColumnFilter = Callable[[str], bool]  # says, by name, which of the input's columns to keep


class Records(NamedTuple):
    """A batch of records. `table` has these columns:

    text   a string, or a list of strings
    line   where the record starts in its file split, from 0, or its row in a Parquet file
    id     if input.id_column is set
    date   as text, if input.period and input.date_column are set
    key_N  each column of input.group_by and input.order_by
    """

    table: pa.Table
    kept: pa.Table  # the input's own columns, if a `ColumnFilter` asked for any
    text_name: str  # what the input calls the column of text


def to_records(
    origin: str,
    batch: pa.RecordBatch,
    lines: Counts,
    columns: Columns,
    settings: InputSettings,
    keeps: ColumnFilter | None,
) -> Records:
    """Take the chosen columns from a batch of rows. `origin` names the file or table."""
    text_name = dotted(columns.text)
    texts = as_text(origin, text_name, cells_of(batch, columns.text), settings)
    records = {"text": texts, "line": lines}
    if columns.id:
        records["id"] = as_labels(origin, dotted(columns.id), cells_of(batch, columns.id), settings)
    if columns.date:
        records["date"] = cells_of(batch, columns.date).cast(pa.string())
    for name, path in zip(key_names(settings), columns.keys, strict=True):
        records[name] = as_keys(origin, dotted(path), cells_of(batch, path), settings)
    kept = batch.select([name for name in batch.schema.names if keeps and keeps(name)])
    return Records(pa.table(records), pa.Table.from_batches([kept]), text_name)


def keys_in_path(
    file: Location, stored: Iterable[str], settings: InputSettings
) -> dict[str, str | None]:
    """Return the keys of events that a file's folders give, as in `day=2024-03-17/`."""
    wanted = set(map(fold_name, settings.group_by + settings.order_by))
    wanted -= set(map(fold_name, stored))
    values = partition_values(file)
    return {name: value for name, value in values.items() if fold_name(name) in wanted}


def with_constants(batch: pa.RecordBatch, values: Mapping[str, str | None]) -> pa.RecordBatch:
    """Add columns that have the same value in every row."""
    for name, value in values.items():
        batch = batch.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(batch)))
    return batch


def arrow_input(utf8: bytearray) -> pa.NativeFile:
    """Copy text for one of Arrow's parsers.

    They read on a thread of their own, which must not be the last to hold a Python object: it
    would wait for the interpreter, even while that shuts down.
    """
    copy = pa.allocate_buffer(len(utf8))
    pa.FixedSizeBufferWriter(copy).write(utf8)
    return pa.BufferReader(copy)
