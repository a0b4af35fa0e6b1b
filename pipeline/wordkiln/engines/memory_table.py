"""Rows that a Python program holds, as a table that the embedded engine can read."""

import mmap
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
from xxhash import xxh3_128_hexdigest

from wordkiln.engines.base import Engine, Result

PARTITION_BYTES = 16 << 20


@dataclass(frozen=True)
class MemoryRows:
    """A copy of the rows, in a mapped file without a name. Even a kill leaves nothing of it."""

    schema: pa.Schema
    partitions: Sequence[pa.RecordBatch]
    checksum: str  # of the content, so that a run on the same rows is up to date

    @staticmethod
    def store(schema: pa.Schema, tables: Iterable[pa.Table]) -> "MemoryRows":
        """Read the tables once. They need not fit in memory together."""
        with tempfile.TemporaryFile() as file:
            with pa.ipc.new_stream(file, schema) as writer:
                for partition in _partitions(tables):
                    writer.write_table(partition.combine_chunks())
            file.flush()
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        partitions = list(pa.ipc.open_stream(pa.py_buffer(content)))
        return MemoryRows(schema, partitions, xxh3_128_hexdigest(content))


def _partitions(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Join small tables and cut large ones, to about PARTITION_BYTES each."""
    held: list[pa.Table] = []
    size = 0
    for table in tables:
        rows = max(1, len(table) * PARTITION_BYTES // max(1, table.nbytes))
        for start in range(0, len(table), rows):
            held.append(table.slice(start, rows))
            size += held[-1].nbytes
            if 2 * size >= PARTITION_BYTES:
                yield pa.concat_tables(held)
                held = []
                size = 0
    if held:
        yield pa.concat_tables(held)


@dataclass(frozen=True)
class MemoryTable:
    """The `SourceTable` of such rows. Each task is handed its partition."""

    rows: MemoryRows
    engine: Engine

    @property
    def schema(self) -> pa.Schema:
        return self.rows.schema

    def map_partitions(
        self, task: Callable[[int, Iterable[pa.RecordBatch]], Result], columns: Sequence[str] = ()
    ) -> list[Result]:
        names = list(columns or self.schema.names)
        items = [(at, batch.select(names)) for at, batch in enumerate(self.rows.partitions)]
        return self.engine.map_gil_bound(partial(_run_on_partition, task), items, "read")


def _run_on_partition(
    task: Callable[[int, Iterable[pa.RecordBatch]], Result], item: tuple[int, pa.RecordBatch]
) -> Result:
    number, batch = item
    return task(number, [batch])
