"""Reads the records of a Parquet file."""

from collections.abc import Generator, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wordkiln.config.sections import InputSettings
from wordkiln.corpus import splits
from wordkiln.corpus.columns import choose_typed_columns
from wordkiln.corpus.formats.records import (
    BATCH_SIZE,
    ColumnFilter,
    Records,
    keys_in_path,
    to_records,
    with_constants,
)
from wordkiln.corpus.splits import FileSplit
from wordkiln.errors import InputError
from wordkiln.text.token_block import Counters


def read_parquet(
    split: FileSplit, settings: InputSettings, counts: Counters, keeps: ColumnFilter | None
) -> Iterator[Records]:
    """Read the row groups that start in the split. Rows are numbered through the whole file."""
    origin = str(split.file)
    with split.file.reporting_read_errors(), split.file.open() as source:
        reader = pq.ParquetFile(
            source, pre_buffer=False, buffer_size=1 << 20, coerce_int96_timestamp_unit="us"
        )
        in_path = keys_in_path(split.file, reader.schema_arrow.names, settings)
        fields = [*reader.schema_arrow, *(pa.field(name, pa.string()) for name in in_path)]
        columns = choose_typed_columns(origin, pa.schema(fields), settings)
        names = None if keeps else [name for name in columns.names if name not in in_path]
        for first_row, stored in _batches(reader, split, names):
            batch = with_constants(_in_utc(stored, reader.schema), in_path)
            rows = np.arange(first_row, first_row + len(batch))
            yield to_records(origin, batch, rows, columns, settings, keeps)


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
