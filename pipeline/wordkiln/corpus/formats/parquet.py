"""Reads the records of a Parquet file."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wordkiln.arrays import Counts
from wordkiln.config.sections import InputSettings
from wordkiln.corpus import splits
from wordkiln.corpus.formats.records import BATCH_SIZE, ColumnFilter, Records, read_typed
from wordkiln.corpus.splits import FileSplit
from wordkiln.errors import InputError
from wordkiln.storage.delta import DeltaFile
from wordkiln.storage.location import Location
from wordkiln.text.token_block import Counters


def read_parquet(
    split: FileSplit, settings: InputSettings, counts: Counters, keeps: ColumnFilter | None
) -> Iterator[Records]:
    """Read the row groups that start in the split. Rows are numbered through the whole file."""
    with _opened(split.file) as reader:
        read = partial(_current_batches, reader, split)
        yield from read_typed(split.file, reader.schema_arrow, read, settings, keeps)


def read_parquet_schema(
    split: FileSplit, settings: InputSettings, counts: Counters, keeps: ColumnFilter | None
) -> Iterator[Records]:
    """Yield a batch without rows, unless the file has none. Only its footer is read."""
    with _opened(split.file) as reader:
        empty = _in_utc(_without_rows(reader.schema_arrow), reader.schema)
        batches = [(np.arange(0), empty)] if reader.metadata.num_rows else []
        yield from read_typed(split.file, reader.schema_arrow, lambda _: batches, settings, keeps)


@contextmanager
def _opened(file: Location) -> Iterator[pq.ParquetFile]:
    with file.reporting_read_errors(), file.open() as source:
        yield pq.ParquetFile(
            source, pre_buffer=False, buffer_size=1 << 20, coerce_int96_timestamp_unit="us"
        )


def _without_rows(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(0, kind) for kind in schema.types], schema=schema)


def _current_batches(
    reader: pq.ParquetFile, split: FileSplit, names: list[str] | None
) -> Iterator[tuple[Counts, pa.RecordBatch]]:
    """Yield each batch with the numbers of its rows. A Delta table may have deleted some."""
    file = split.file
    is_deleted = file.is_deleted(reader.metadata.num_rows) if isinstance(file, DeltaFile) else None
    for first_row, stored in _batches(reader, split, names):
        rows = np.arange(first_row, first_row + len(stored))
        batch = _in_utc(stored, reader.schema)
        if is_deleted is None:
            yield rows, batch
        elif (is_current := ~is_deleted[rows]).any():
            yield rows[is_current], batch.filter(is_current)


def _batches(
    reader: pq.ParquetFile, split: FileSplit, names: list[str] | None
) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Yield each batch of the split with the number of its first row."""
    rows_before = 0
    for number in range(reader.num_row_groups):
        group = reader.metadata.row_group(number)
        # Reading a damaged offset aborts the process, so it is read only when needed.
        is_own = split.end is None or split.start <= group.column(0).data_page_offset < split.end
        if min(group.num_rows, group.total_byte_size) < 0:
            raise InputError(f"cannot read {split.file}: a row group's size is damaged")
        if group.num_rows and is_own:
            fitting = splits.BLOCK_SIZE * group.num_rows // max(1, group.total_byte_size)
            size = min(BATCH_SIZE, fitting + 1)
            batches = reader.iter_batches(size, [number], names, use_threads=False)
            first_row = rows_before
            for batch in _closing_early(batches, group.num_rows):
                yield first_row, batch
                first_row += len(batch)
        rows_before += group.num_rows


def _closing_early(batches: Generator[pa.RecordBatch], rows: int) -> Iterator[pa.RecordBatch]:
    """Close the reader before its last batch is used. It holds two copies of a large cell."""
    for batch in batches:
        rows -= len(batch)
        if not rows:
            batches.close()
        yield batch


def _in_utc(batch: pa.RecordBatch, stored: pq.ParquetSchema) -> pa.RecordBatch:
    """Mark Spark's timestamps as UTC. It stores them as INT96, which has no time zone."""
    unmarked = {column.path for column in stored if column.physical_type == "INT96"}
    fields = [
        field.with_type(pa.timestamp("us", "UTC")) if field.name in unmarked else field
        for field in batch.schema
    ]
    return batch.cast(pa.schema(fields)) if unmarked else batch
