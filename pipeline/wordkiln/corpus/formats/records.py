"""The batches of records that every format is read into."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import pyarrow as pa

from wordkiln.arrays import Counts
from wordkiln.config.sections import InputSettings, WideInput
from wordkiln.corpus.cells import as_ids, as_keys, as_order, as_text, cells_of
from wordkiln.corpus.columns import (
    Columns,
    choose_typed_columns,
    dotted,
    fold_name,
    given_columns,
    is_usual_heading,
    key_names,
)
from wordkiln.corpus.files import partition_values
from wordkiln.errors import Advice
from wordkiln.storage.delta import DeltaFile
from wordkiln.storage.location import Location

KEEP_ADVICE = Advice("name the columns to copy with keep=", "name the columns to copy with --keep")
OR_KEEP_ADVICE = Advice(*(f"or {advice}" for advice in KEEP_ADVICE))
BATCH_SIZE = 1024  # records

ColumnFilter = Callable[[str], bool]  # says, by name, which of the input's columns to keep


class Records(NamedTuple):
    """A batch of records. `table` has these columns:

    text   a string, or a list of strings
    line   where the record starts in its file split, from 0, or its row in a file without lines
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
        records["id"] = as_ids(origin, dotted(columns.id), cells_of(batch, columns.id), settings)
    if columns.date:
        records["date"] = cells_of(batch, columns.date).cast(pa.string())
    for place, (name, path) in enumerate(zip(key_names(settings), columns.keys, strict=True)):
        convert = as_keys if place < len(settings.group_by) else as_order
        records[name] = convert(origin, dotted(path), cells_of(batch, path), settings)
    kept = batch.select(kept_names(batch.schema.names, settings, keeps))
    return Records(pa.table(records), pa.Table.from_batches([kept]), text_name)


def kept_names(
    names: Iterable[str], settings: InputSettings, keeps: ColumnFilter | None
) -> list[str]:
    """A model gets the other columns too. An unused one may hold labels, and some are numbered."""
    if not keeps:
        return []
    listed = list(names)
    needed = [*filter(keeps, listed)]
    return listed if isinstance(settings, WideInput) else needed


def keys_in_path(
    file: Location, stored: Iterable[str], settings: InputSettings
) -> dict[str, str | None]:
    """Return the needed columns that a file's folders give, as in `day=2024-03-17/`."""
    values = partition_values(file)
    wanted = set(map(fold_name, given_columns(settings)))
    if isinstance(settings, WideInput):  # any folder may hold their labels
        wanted |= set(map(fold_name, values))
    if isinstance(file, DeltaFile):
        wanted |= set(map(fold_name, filter(is_usual_heading, values)))
    wanted -= set(map(fold_name, stored))
    return {name: value for name, value in values.items() if fold_name(name) in wanted}


def read_typed(
    file: Location,
    schema: pa.Schema,
    read: Callable[[list[str] | None], Iterable[tuple[Counts, pa.RecordBatch]]],
    settings: InputSettings,
    keeps: ColumnFilter | None,
) -> Iterator[Records]:
    """Read a file that has a schema. `read` takes the columns needed, and numbers the rows."""
    in_path = keys_in_path(file, schema.names, settings)
    fields = [*schema, *(pa.field(name, pa.string()) for name in in_path)]
    if isinstance(file, DeltaFile):  # the table may have gained columns since the file was written
        added = [name for name in file.columns if name not in schema.names]
        fields += [pa.field(name, pa.null()) for name in added]
        in_path |= dict.fromkeys(added)
    columns = choose_typed_columns(str(file), pa.schema(fields), settings)
    names = None if keeps else [name for name in columns.names if name not in in_path]
    for rows, stored in read(names):
        batch = with_constants(stored, in_path).replace_schema_metadata(schema.metadata)
        yield to_records(str(file), batch, rows, columns, settings, keeps)


def with_constants(batch: pa.RecordBatch, values: Mapping[str, str | None]) -> pa.RecordBatch:
    """Add columns that have the same value in every row."""
    for name, value in values.items():
        cells = pa.nulls(len(batch)) if value is None else pa.repeat(value, len(batch))
        batch = batch.append_column(name, cells)
    return batch


def arrow_input(utf8: bytearray) -> pa.NativeFile:
    """Copy text for one of Arrow's parsers.

    They read on a thread of their own, which must not be the last to hold a Python object: it
    would wait for the interpreter, even while that shuts down.
    """
    copy = pa.allocate_buffer(len(utf8))
    pa.FixedSizeBufferWriter(copy).write(utf8)
    return pa.BufferReader(copy)
