"""What replicas and merge tasks send each other. Each task writes one file per round.

    a replica's upload    the ids of its next share; then for each merge task, the deltas of that
                          task's shards, and the rows of them that it requests for its next share
    a merge's download    for each replica, the requested rows

Each entry of these lists is a segment, so a task needs one ranged read of each file.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wordkiln.arrays import Floats, Ids
from wordkiln.kernels.exchange import quantise_deltas, quantise_rows, restore_rows
from wordkiln.storage.location import Location
from wordkiln.storage.read_ahead import read_ahead
from wordkiln.storage.segments import Bytes, Segment, read_segment, write_segments
from wordkiln.training.stored_model import Shard
from wordkiln.training.tables import Table


class Outbox(NamedTuple):
    """A task's file in the stage's folder, with a segment for each task that reads it."""

    path: str
    segments: NDArray[np.uint64]  # a row is a `Segment`

    @staticmethod
    def write(folder: Location, path: str, contents: Sequence[Sequence[NDArray[Any]]]) -> "Outbox":
        return Outbox(path, np.array(write_segments(folder / path, contents), np.uint64))

    @property
    def size(self) -> int:
        return int(self.segments[:, 1].sum())


class Inbox(NamedTuple):
    """One segment of each of some files."""

    paths: Sequence[str]
    segments: NDArray[np.uint64]

    def __add__(self, other: "Inbox") -> "Inbox":  # type: ignore[override]
        return Inbox([*self.paths, *other.paths], np.concatenate([self.segments, other.segments]))

    def read(self, folder: Location) -> list[list[Bytes]]:
        """Return the arrays of each segment."""

        def read(place: tuple[str, list[int]]) -> list[Bytes]:
            path, segment = place
            return read_segment(folder / path, Segment(*segment))

        return list(read_ahead(read, zip(self.paths, self.segments.tolist(), strict=True), folder))


def deliver(outboxes: Sequence[Outbox]) -> list[Inbox]:
    """Give the n-th reader the n-th segment of every file. For the driver, this is a transpose."""
    paths = [outbox.path for outbox in outboxes]
    by_reader = np.stack([outbox.segments for outbox in outboxes], axis=1)
    return [Inbox(paths, segments) for segments in by_reader]


class Download(NamedTuple):
    """Rows of one shard, on their way to a replica."""

    levels: NDArray[Any]  # int8, or the float32 weights of a dense table
    scales: Floats
    state: Floats

    @staticmethod
    def take(table: Table, values: Floats, rows: Ids) -> "Download":
        """Select these rows of a shard, and round them if the table is sparse."""
        columns = table.weight_columns
        state = values[rows, table.shared_state]
        if table.dense:
            return Download(values[rows, :columns], np.ones(len(rows), np.float32), state)
        return Download(*quantise_rows(values, rows, columns), state)

    @staticmethod
    def for_each(table: Table, values: Floats, requests: Sequence[Ids]) -> list["Download"]:
        """Answer the request of each replica. A row that many of them want is rounded once."""
        rows = np.concatenate(requests)
        if len(rows) > len(values):
            whole = Download.take(table, values, _read_only(np.arange(len(values), dtype=np.int32)))
            levels, scales, state = (array.take(rows, 0) for array in whole)
        else:
            levels, scales, state = Download.take(table, values, _read_only(rows))
        edges = pairwise(accumulate(map(len, requests), initial=0))
        return [Download(levels[a:b], scales[a:b], state[a:b]) for a, b in edges]

    @staticmethod
    def parse(table: Table, levels: Bytes, scales: Bytes, state: Bytes) -> "Download":
        weights = levels.view(np.float32 if table.dense else np.int8).reshape(
            -1, table.weight_columns
        )
        return Download(weights, scales.view(np.float32), _state_rows(table, state, len(weights)))

    def put(self, table: Table, values: Floats, rows: Ids) -> None:
        """Write the received rows into a replica's table."""
        if table.dense:
            values[rows, : table.weight_columns] = self.levels
        else:
            restore_rows(values, rows, self.levels, self.scales)
        values[rows, table.shared_state] = self.state


class Deltas(NamedTuple):
    """What one replica added to the rows of one shard. The weights moved by levels * scales."""

    rows: Ids  # within the shard
    scales: Floats
    levels: NDArray[Any]  # packed, or float32 for a dense table
    state: Floats

    @staticmethod
    def find(table: Table, before: Download, values: Floats, places: Ids, rows: Ids) -> "Deltas":
        """Compare values[places] with what was downloaded, and leave out the unchanged rows."""
        levels: NDArray[Any]
        if table.dense:
            levels = values[places, : table.weight_columns] - before.levels
            scales = levels.any(axis=1).astype(np.float32)
        else:
            levels, scales = quantise_deltas(values, places, before.levels, before.scales)
        state = values[places, table.shared_state] - before.state
        changed = np.flatnonzero((scales != 0) | state.any(axis=1))
        return Deltas(rows[changed], scales[changed], levels.take(changed, 0), state[changed])

    @staticmethod
    def parse(table: Table, rows: Bytes, scales: Bytes, levels: Bytes, state: Bytes) -> "Deltas":
        width = table.weight_columns if table.dense else _packed_bytes(table)
        changes = levels.view(np.float32 if table.dense else np.uint8).reshape(-1, width)
        return Deltas(
            rows=rows.view(np.int32),
            scales=scales.view(np.float32),
            levels=changes,
            state=_state_rows(table, state, len(changes)),
        )


class Route(NamedTuple):
    """A working set's rows of one table, in ascending order, and so shard by shard."""

    shards: Sequence[Shard]  # all of the table's
    places: Ids  # their compact numbers
    rows: Ids  # their numbers within their shards
    edges: list[int]  # where each shard's rows start, and where the last end

    @staticmethod
    def of(ids: Ids, shards: Sequence[Shard]) -> "Route":
        places = np.argsort(ids, kind="stable").astype(np.int32)
        ascending = ids[places]
        starts = np.array([shard.start for shard in shards], np.int32)
        edges = np.append(np.searchsorted(ascending, starts), len(ids))
        return Route(shards, places, ascending - np.repeat(starts, np.diff(edges)), edges.tolist())

    def by_shard(self, array: NDArray[Any]) -> list[NDArray[Any]]:
        return [array[start:stop] for start, stop in pairwise(self.edges)]


def routes(rows: dict[str, Ids], shards: Sequence[Shard]) -> Iterator[Route]:
    """Yield the route of each table, in the order of the shards."""
    for name, of_table in groupby(shards, lambda shard: shard.table.name):
        yield Route.of(rows[name], list(of_table))


def on_threads(threads: int, work: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
    """Like `map`, over the shards. Their kernels release the GIL."""
    if threads == 1:
        return list(map(work, *arguments))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, *arguments))


def row_bytes(table: Table) -> tuple[int, int]:
    """Return the size of a row on its way down, and of its request and delta on their way up."""
    weights = table.weight_columns
    state = 4 * (table.columns - table.shared_state.start)
    down, up = (4 * weights, 4 * weights) if table.dense else (weights, _packed_bytes(table))
    return down + state + 4, up + state + 12


def _read_only(rows: Ids) -> Ids:
    """Kernels compile once for each kind of array, and what tasks read is read-only."""
    rows.flags.writeable = False
    return rows


def _packed_bytes(table: Table) -> int:
    return (table.weight_columns + 1) // 2


def _state_rows(table: Table, state: Bytes, rows: int) -> Floats:
    return state.view(np.float32).reshape(rows, table.columns - table.shared_state.start)
