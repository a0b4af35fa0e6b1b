"""A stored model. Each table is cut into shards, which are ranges of rows in files of their own.

Only tasks read and write the values. The driver holds the names of the files.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np

from wordkiln.arrays import Floats, Ids
from wordkiln.errors import WordkilnError
from wordkiln.kernels.table_layout import allocate_rows, padded
from wordkiln.storage.location import Location
from wordkiln.storage.parts import Part, attempt_path
from wordkiln.storage.row_blocks import RowBlocks
from wordkiln.storage.segments import read_arrays, write_arrays
from wordkiln.training.tables import Table, Tables

# Every replica needs the rows of the frequent words, so the first shards of a table are smaller.
FIRST_SHARD_BYTES = 4 << 20
SHARD_BYTES = 32 << 20
# A merge task holds each replica's copy of one shard, so shards are smaller with many replicas.
_BYTES_OF_ALL_COPIES = 512 << 20
_SHARD_BYTES_WITH_MANY = 8 << 20

Written = dict[int, Part]  # by the shard's index


class DivergenceError(WordkilnError):
    """A weight or the loss has exceeded its limit, or is not finite."""


@dataclass(frozen=True)
class Shard:
    """A range of rows of one table, which is stored as one file."""

    index: int  # among the shards of all tables
    table: Table
    start: int
    stop: int

    @property
    def size(self) -> int:
        return 4 * (self.stop - self.start) * self.table.columns

    def of(self, tables: Tables) -> Floats:
        """Return a view of these rows, padding included."""
        return tables[self.table.name][self.start : self.stop]


def largest_shard_rows(table: Table, replicas: int) -> int:
    size = min(SHARD_BYTES, max(_BYTES_OF_ALL_COPIES // replicas, _SHARD_BYTES_WITH_MANY))
    return max(1, size // (4 * table.columns))


def cut_into_shards(
    tables: Sequence[Table],
    examples: Sequence[Part] = (),
    replicas: int = 1,
    cuts: Mapping[str, Sequence[int]] | None = None,
) -> list[Shard]:
    """List the shards. Shared tables come first, cut by size. Owned ones follow the examples.

    `cuts` has further rows, by table, at which a shard starts.
    """
    shards: list[Shard] = []
    for table in sorted(tables, key=lambda table: table.owned):
        if table.owned:
            edges = [0, *accumulate(part.examples for part in examples)]
        else:
            least = max(1, FIRST_SHARD_BYTES // (4 * table.columns))
            most = largest_shard_rows(table, replicas)
            edges = [0]
            while edges[-1] < table.rows:
                edges.append(min(table.rows, edges[-1] + min(max(edges[-1], least), most)))
            further = (row for row in (cuts or {}).get(table.name, ()) if row < table.rows)
            edges = sorted({*edges, *further})
        for start, stop in pairwise(edges):
            shards.append(Shard(len(shards), table, start, stop))
    return shards


def round_folder(number: int) -> str:
    return f"rounds/{number:06d}"


def write_shard(folder: Location, round_number: int, shard: Shard, values: Floats) -> Part:
    """Check the values and write them. No checkpoint can hold weights that have diverged."""
    values = np.ascontiguousarray(values[:, : shard.table.columns])
    weights = values[:, : shard.table.weight_columns]
    totals = values[:, shard.table.weight_columns :]
    bounded = -shard.table.largest < weights.min() and weights.max() < shard.table.largest
    if not (bounded and np.isfinite(totals).all()):
        raise DivergenceError(f"the {shard.table.name} table is out of bounds")
    rows = (shard.table.name, shard.start, shard.stop)
    name = f"{shard.table.name}-{shard.start}-{shard.stop}"
    path = attempt_path(f"{round_folder(round_number)}/{name}", ".rows")
    return write_arrays(folder, path, [values], shard=rows)


def write_shards(
    folder: Location, round_number: int, shards: Sequence[Shard], tables: Tables, threads: int = 1
) -> Written:
    """Write these shards of the tables."""

    def write(shard: Shard) -> Part:
        return write_shard(folder, round_number, shard, shard.of(tables))

    with ThreadPoolExecutor(threads) as pool:
        parts = pool.map(write, shards)
        return {shard.index: part for shard, part in zip(shards, parts, strict=True)}


class StoredModel:
    """Reads a model's shards.

    Each part records its range of rows, so the model stays readable if shard sizes change.
    """

    def __init__(self, folder: Location, tables: Sequence[Table], parts: Sequence[Part]) -> None:
        self.folder = folder
        self.parts = parts
        sizes = {part.shard[0]: part.shard[2] for part in parts if part.shard}
        self.tables = [
            table if table.owned else replace(table, rows=sizes[table.name]) for table in tables
        ]
        by_name = {table.name: table for table in self.tables}
        ranges = enumerate(part.shard for part in parts if part.shard)
        self.shards = [
            Shard(index, by_name[name], start, stop) for index, (name, start, stop) in ranges
        ]
        self.shared = [shard for shard in self.shards if not shard.table.owned]
        self.owned = {  # by table, a shard for each file of examples
            table.name: [shard for shard in self.shards if shard.table is table]
            for table in self.tables
            if table.owned
        }

    def read(self, shard: Shard) -> Floats:
        """Read a shard's rows. They are read-only, and have no padding."""
        (values,) = read_arrays(self.folder, self.parts[shard.index])
        return values.view(np.float32).reshape(shard.stop - shard.start, shard.table.columns)

    def matrix(self, name: str) -> RowBlocks:
        """Return a table as a matrix that reads its shards on demand."""
        shards = [shard for shard in self.shared if shard.table.name == name]
        edges = [0, *(shard.stop for shard in shards)]
        columns = shards[0].table.columns
        return RowBlocks(edges, columns, lambda block: self.read(shards[block]))

    def gather(self, rows: Mapping[str, Ids]) -> Tables:
        """Load some rows of each table, in the layout that the kernels need."""
        return {name: padded(self.matrix(name)[wanted]) for name, wanted in rows.items()}

    def load(self, threads: int = 1, pageable: bool = False) -> Tables:
        """Load the whole of the shared tables, in the same layout."""
        shared = (table for table in self.tables if not table.owned)
        tables = {
            table.name: allocate_rows(table.rows, table.columns, pageable) for table in shared
        }

        def copy(shard: Shard) -> None:
            shard.of(tables)[:, : shard.table.columns] = self.read(shard)

        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(copy, self.shared))
        return tables

    def load_owned(self, part: int) -> Tables:
        """Load the rows that one file of examples owns, in the same layout."""
        return {name: padded(self.read(shards[part])) for name, shards in self.owned.items()}


def divide(shards: Sequence[Shard], costs: Sequence[float], count: int) -> list[list[Shard]]:
    """Cut the shards into at most `count` consecutive groups of about equal cost."""
    middles = (np.cumsum(costs) - np.divide(costs, 2)) / max(sum(costs), 1)
    groups: dict[int, list[Shard]] = {}
    for shard, middle in zip(shards, middles, strict=True):
        groups.setdefault(min(int(middle * count), count - 1), []).append(shard)
    return list(groups.values())


def together(results: Sequence[Written]) -> Written:
    """Join the shards that several tasks wrote."""
    return {index: part for written in results for index, part in written.items()}
