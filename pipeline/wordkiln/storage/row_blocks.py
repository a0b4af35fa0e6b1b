"""A matrix that is stored in blocks of rows, and never has to be in memory as a whole."""

import math
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache

import numpy as np

from wordkiln.arrays import Counts, Floats, Ids
from wordkiln.errors import WordkilnError

LARGEST_IN_MEMORY = 128 << 20  # bytes


class RowBlocks:
    """Indexing by a slice or by row numbers reads only the blocks that hold those rows.

    Block b has the rows edges[b]:edges[b + 1]. The last block that was read is kept.
    """

    def __init__(self, edges: Sequence[int], columns: int, read: Callable[[int], Floats]) -> None:
        self._edges = np.array(edges)
        self._read = lru_cache(maxsize=1)(read)
        self.shape = (int(edges[-1]), columns)
        self.block_count = len(edges) - 1

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | Ids | Counts) -> Floats:
        if isinstance(rows, slice):
            return self._slice(*rows.indices(len(self))[:2])
        gathered = np.empty((len(rows), self.shape[1]), np.float32)
        order = np.argsort(rows, kind="stable")
        ends = np.searchsorted(rows[order], self._edges)
        for block in np.flatnonzero(np.diff(ends)):
            in_block = order[ends[block] : ends[block + 1]]
            gathered[in_block] = self._read(int(block))[rows[in_block] - self._edges[block]]
        return gathered

    def blocks(self, numbers: range | None = None) -> Iterator[tuple[slice, Floats]]:
        for block in range(self.block_count) if numbers is None else numbers:
            yield slice(*self._edges[block : block + 2].tolist()), self._read(block)

    def transformed(self, change: Callable[[Floats], Floats], columns: int) -> "RowBlocks":
        """The matrix after a change that treats each row by itself."""
        return RowBlocks(self._edges.tolist(), columns, lambda block: change(self._read(block)))

    def from_row(self, first: int) -> "RowBlocks":
        edges = [first, *(int(edge) for edge in self._edges if edge > first)]

        def read(block: int) -> Floats:
            return self._slice(edges[block], edges[block + 1])

        return RowBlocks([edge - first for edge in edges], self.shape[1], read)

    def first(self, rows: int) -> "RowBlocks":
        edges = [*self._edges[self._edges < min(rows, len(self))].tolist(), min(rows, len(self))]
        return RowBlocks(edges, self.shape[1], lambda block: self._slice(*edges[block : block + 2]))

    def kept_from_row(self, first: int) -> "RowBlocks":
        """The same matrix, in which the rows from `first` on are read only once."""
        edges = [*self._edges[self._edges < first], first]
        kept = cache(self.from_row(first).whole)

        def read(block: int) -> Floats:
            return self._slice(*edges[block : block + 2]) if edges[block] < first else kept()

        return RowBlocks([*edges, len(self)], self.shape[1], read) if first < len(self) else self

    def whole(self, pageable: bool = True) -> Floats:
        matrix = scratch_zeros(*self.shape) if pageable else np.empty(self.shape, np.float32)
        for rows, values in self.blocks():
            matrix[rows] = values
        return matrix

    def _slice(self, start: int, stop: int) -> Floats:
        first, end = np.searchsorted(self._edges, [start + 1, stop])
        pieces = [
            self._read(block)[max(0, start - self._edges[block]) : stop - self._edges[block]]
            for block in range(first - 1, end if start < stop else 0)
        ]
        empty = np.zeros((0, self.shape[1]), np.float32)
        return pieces[0] if len(pieces) == 1 else np.concatenate([empty, *pieces])


def scratch_zeros(*shape: int) -> Floats:
    """A large array is backed by a temporary file, so that the system can page it out."""
    if (size := 4 * math.prod(shape)) <= LARGEST_IN_MEMORY:
        return np.zeros(shape, np.float32)
    with tempfile.TemporaryFile() as file:
        try:  # without reserved space, a full disk would end the process with SIGBUS
            if sys.platform == "linux":
                os.posix_fallocate(file.fileno(), 0, size)
        except OSError as error:
            cause = f"cannot reserve {size / 2**20:,.0f} MB in {tempfile.gettempdir()}: {error}"
            raise WordkilnError(cause, "free some space, or set TMPDIR to another folder") from None
        return np.asarray(np.memmap(file, np.float32, "r+", shape=shape))
