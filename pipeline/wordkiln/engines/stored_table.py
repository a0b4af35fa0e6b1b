"""A copy of a table in files, for work that reads it twice.

Spark computes a DataFrame again for each job, and its rows may then come in another order.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import pyarrow as pa

from wordkiln.engines.base import Engine, Result, SourceTable
from wordkiln.errors import InputError
from wordkiln.storage.location import Location
from wordkiln.storage.parquet import COMPRESSED, open_parquet, write_row_groups
from wordkiln.storage.parts import Part, attempt_path


@dataclass(frozen=True)
class StoredTable:
    """The `SourceTable` of such a copy. Each file is a partition."""

    schema: pa.Schema
    files: Sequence[Location]
    engine: Engine

    def map_partitions(
        self, task: Callable[[int, Iterable[pa.RecordBatch]], Result], columns: Sequence[str] = ()
    ) -> list[Result]:
        read = partial(_run_on_file, task, [*columns] or None)
        items = list(enumerate(self.files))
        return self.engine.map_gil_bound(read, items, "read") if items else []


def store_table(table: SourceTable, folder: Location, columns: Sequence[str] = ()) -> list[Part]:
    """Write a file for each partition that has rows."""
    return [*filter(None, table.map_partitions(partial(_store_partition, folder), columns))]


def _store_partition(
    folder: Location, number: int, batches: Iterable[pa.RecordBatch]
) -> Part | None:
    tables = (pa.table(batch) for batch in batches if len(batch))
    if (first := next(tables, None)) is None:
        return None
    path = attempt_path(f"rows/part-{number:06d}", "")
    try:
        write_row_groups(folder / path, first.schema, chain([first], tables), COMPRESSED)
    except pa.ArrowNotImplementedError as error:
        raise InputError(error, "leave that column out of the table") from None
    return Part.written(folder, path, use="rows")


def _run_on_file(
    task: Callable[[int, Iterable[pa.RecordBatch]], Result],
    columns: list[str] | None,
    item: tuple[int, Location],
) -> Result:
    number, file = item

    def batches() -> Iterable[pa.RecordBatch]:
        with open_parquet(file) as reader:
            for group in range(reader.num_row_groups):
                rows = reader.read_row_group(group, use_threads=False)
                yield from (rows.select(columns) if columns else rows).to_batches()

    return task(number, batches())
