"""What replicas and merge tasks send each other. Each task writes one file per round.

    a replica's upload    the ids of its next share; then for each shard, its deltas, and the rows
                          that it requests for its next share
    a merge's download    for each replica, the requested rows of the shards that this task merged

Each entry of these lists is a segment, so a task needs one ranged read of each file.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wordkiln.arrays import Floats, Ids
from wordkiln.kernels.exchange import quantise_deltas, quantise_rows, restore_rows
from wordkiln.storage.location import Location
from wordkiln.storage.read_ahead import read_ahead
from wordkiln.storage.segments import Bytes, Segment, read_segments
from wordkiln.training.stored_model import Shard
from wordkiln.training.tables import Table


@dataclass(frozen=True)
class Piece:
    """Consecutive segments of a file in the stage's folder."""

    path: str
    segments: Sequence[Segment]

    @property
    def size(self) -> int:
        return sum(segment.size for segment in self.segments)

    def cut(self, start: int, stop: int) -> "Piece":
        return Piece(self.path, self.segments[start:stop])


def read_pieces(folder: Location, pieces: Sequence[Piece]) -> Iterator[list[list[Bytes]]]:
    """Yield the arrays of each segment of each piece."""

    def read(piece: Piece) -> list[list[Bytes]]:
        return read_segments(folder / piece.path, piece.segments)

    return read_ahead(read, pieces, folder)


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


def route(rows: dict[str, Ids], shards: Sequence[Shard]) -> Iterator[tuple[Ids, Ids]]:
    """For each shard, yield a working set's rows in it: their compact numbers, and the shard's."""
    orders = {name: np.argsort(ids, kind="stable").astype(np.int32) for name, ids in rows.items()}
    ascending = {name: rows[name][order] for name, order in orders.items()}
    for shard in shards:
        sorted_rows = ascending[shard.table.name]
        inside = slice(*np.searchsorted(sorted_rows, np.array([shard.start, shard.stop], np.int32)))
        yield orders[shard.table.name][inside], sorted_rows[inside] - np.int32(shard.start)


def row_bytes(table: Table) -> tuple[int, int]:
    """Return the size of a row on its way down, and of its request and delta on their way up."""
    weights = table.weight_columns
    state = 4 * (table.columns - table.shared_state.start)
    down, up = (4 * weights, 4 * weights) if table.dense else (weights, _packed_bytes(table))
    return down + state + 4, up + state + 12


def _packed_bytes(table: Table) -> int:
    return (table.weight_columns + 1) // 2


def _state_rows(table: Table, state: Bytes, rows: int) -> Floats:
    return state.view(np.float32).reshape(rows, table.columns - table.shared_state.start)
