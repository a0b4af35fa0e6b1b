"""A model on storage: each table cut into ranges of rows, one Arrow file a range.

Only tasks read and write the values. The driver holds the names of the files.
"""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Floats
from wordkiln.errors import WordkilnError
from wordkiln.kernels.rows import allocate_rows
from wordkiln.models.base import Table, Tables
from wordkiln.parts import Part, attempt_path
from wordkiln.storage import Location

SHARD_BYTES = 8 << 20


class DivergenceError(WordkilnError):
    """A weight or the loss is out of all bounds."""


@dataclass(frozen=True)
class Shard:
    index: int  # among the shards of all tables
    table: Table
    start: int
    stop: int

    def of(self, tables: Tables) -> Floats:
        """A view of these rows, padding included."""
        return tables[self.table.name][self.start : self.stop]


def cut_into_shards(tables: Sequence[Table]) -> list[Shard]:
    shards: list[Shard] = []
    for table in tables:
        rows = max(1, SHARD_BYTES // (4 * table.columns))
        for start in range(0, table.rows, rows):
            shards.append(Shard(len(shards), table, start, min(start + rows, table.rows)))
    return shards


def round_folder(number: int) -> str:
    return f"rounds/{number:06d}"


def write_shard(folder: Location, round_number: int, shard: Shard, values: Floats) -> Part:
    """Every value of every checkpoint passes this check, so a checkpoint is always finite."""
    values = np.ascontiguousarray(values[:, : shard.table.columns])
    weights = values[:, : shard.table.weight_columns]
    totals = values[:, shard.table.weight_columns :]
    bounded = -shard.table.largest < weights.min() and weights.max() < shard.table.largest
    if not (bounded and np.isfinite(totals).all()):
        raise DivergenceError(f"the {shard.table.name} table is out of bounds")
    stem = f"{round_folder(round_number)}/{shard.table.name}-{shard.start}-{shard.stop}"
    path = attempt_path(stem, ".arrow")
    batch = pa.record_batch({"values": pa.array(values.ravel())})
    with (folder / path).create() as stream, pa.ipc.new_file(stream, batch.schema) as writer:
        writer.write_batch(batch)
    return Part.written(folder, path)


class StoredModel:
    """The files' names say which rows they hold, so a model outlives a change of SHARD_BYTES."""

    def __init__(self, folder: Location, tables: Sequence[Table], parts: Sequence[Part]) -> None:
        self.folder, self.tables, self.parts = folder, tables, parts
        by_name = {table.name: table for table in tables}
        names = (posixpath.basename(part.path).split("-") for part in parts)
        self.shards = [
            Shard(index, by_name[table], int(start), int(stop))
            for index, (table, start, stop, _) in enumerate(names)
        ]

    def read(self, shard: Shard) -> Floats:
        """The rows, read-only and without padding."""
        with (self.folder / self.parts[shard.index].path).open_mapped() as source:
            values: Floats = pa.ipc.open_file(source).get_batch(0)["values"].to_numpy()
        return values.reshape(shard.stop - shard.start, shard.table.columns)

    def load(self) -> Tables:
        """A private copy of the whole model, laid out for the kernels."""
        tables = {table.name: allocate_rows(table.rows, table.columns) for table in self.tables}
        for shard in self.shards:
            shard.of(tables)[:, : shard.table.columns] = self.read(shard)
        return tables
