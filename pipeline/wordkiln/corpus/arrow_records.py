"""Records from Arrow batches: those of a Parquet file, or of a Spark table."""

from collections.abc import Generator, Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wordkiln.config.sections import InputSettings
from wordkiln.corpus import splits
from wordkiln.corpus.columns import (
    Columns,
    Source,
    as_keys,
    as_labels,
    as_text,
    cells_of,
    choose_typed_columns,
    dotted,
    key_names,
)
from wordkiln.corpus.partition_keys import keys_in_path
from wordkiln.corpus.record_batches import BATCH_SIZE, ColumnFilter, Records
from wordkiln.corpus.splits import FileSplit
from wordkiln.errors import InputError


def from_batches(
    source: Source,
    batches: Iterable[pa.RecordBatch],
    columns: Columns,
    settings: InputSettings,
    first: int = 0,
    keeps: ColumnFilter | None = None,
) -> Iterator[Records]:
    """Convert Arrow batches, from Parquet or from a Spark table. `first` is the first row."""
    text, id_path, date, keys = columns
    for batch in batches:
        texts = as_text(source, dotted(text), cells_of(batch, text), settings)
        records = {"text": texts, "line": np.arange(first, first + len(batch))}
        if id_path:
            records["id"] = as_labels(source, dotted(id_path), cells_of(batch, id_path), settings)
        if date:
            records["date"] = cells_of(batch, date).cast(pa.string())
        for name, path in zip(key_names(settings), keys, strict=True):
            records[name] = as_keys(source, dotted(path), cells_of(batch, path), settings)
        kept = batch.select([*filter(keeps, batch.schema.names)] if keeps else [])
        yield Records(pa.table(records), pa.Table.from_batches([kept]), dotted(text))
        first += len(batch)


def read_parquet(
    split: FileSplit, settings: InputSettings, keeps: ColumnFilter | None
) -> Iterator[Records]:
    """A row group belongs to the split in which it starts."""
    with split.file.reporting_read_errors(), split.file.open() as source:
        reader = pq.ParquetFile(
            source, pre_buffer=False, buffer_size=1 << 20, coerce_int96_timestamp_unit="us"
        )
        in_path = keys_in_path(split, reader.schema_arrow.names, settings)
        schema = pa.schema(
            [*reader.schema_arrow, *(pa.field(name, pa.string()) for name in in_path)]
        )
        columns, first = choose_typed_columns(split.file, schema, settings), 0
        names = None if keeps else [name for name in columns.names if name not in in_path]
        in_utc = partial(_in_utc, stored=reader.schema)
        for number in range(reader.num_row_groups):
            group = reader.metadata.row_group(number)
            # Reading a damaged offset aborts the process, so it is read only when needed.
            is_own = (
                split.end is None or split.start <= group.column(0).data_page_offset < split.end
            )
            if min(group.num_rows, group.total_byte_size) < 0:
                raise InputError(f"cannot read {split.file}: a row group's size is damaged")
            if group.num_rows and is_own:
                fitting = splits.BLOCK_SIZE * group.num_rows // max(1, group.total_byte_size)
                size = min(BATCH_SIZE, fitting + 1)
                batches = reader.iter_batches(size, [number], names, use_threads=False)
                batches = map(in_utc, _closing_early(batches, group.num_rows))
                batches = map(partial(_with_constants, in_path), batches)
                yield from from_batches(split.file, batches, columns, settings, first, keeps)
            first += group.num_rows


def _with_constants(values: dict[str, str | None], batch: pa.RecordBatch) -> pa.RecordBatch:
    for name, value in values.items():
        batch = batch.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(batch)))
    return batch


def _closing_early(batches: Generator[pa.RecordBatch], rows: int) -> Iterator[pa.RecordBatch]:
    """Close the reader before its last batch is used. It holds two copies of a large cell."""
    for batch in batches:
        if not (rows := rows - len(batch)):
            batches.close()
        yield batch


def _in_utc(batch: pa.RecordBatch, stored: pq.ParquetSchema) -> pa.RecordBatch:
    """Spark stores its timestamps as INT96, which does not say that they are in UTC."""
    old = {column.path for column in stored if column.physical_type == "INT96"}
    kinds = [
        each.with_type(pa.timestamp("us", "UTC")) if each.name in old else each
        for each in batch.schema
    ]
    return batch.cast(pa.schema(kinds)) if old else batch
