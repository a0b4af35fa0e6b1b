"""`train.base_rate`: the rows that came from a base model learn more slowly, or not at all.

The kernels have one rate for all rows. So after each chunk, a pretrained row that moved by δ is
set back to have moved by base_rate · δ. This needs a second copy of those tables in each replica.
"""

import threading
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wordkiln.arrays import Counts, Floats, Ids
from wordkiln.corpus.examples.distinct_ids import DistinctIds
from wordkiln.text.hashing import WORDS_AT_ONCE
from wordkiln.training.model import TrainedModel
from wordkiln.training.stored_model import Shard
from wordkiln.training.tables import Tables


@dataclass(frozen=True)
class BaseRate:
    """Marks the rows that came from the base model, with the factor on their rate."""

    factor: float
    dim: int
    pretrained: Mapping[str, NDArray[np.uint8]]  # by table, a bit for each row

    @staticmethod
    def of(model: TrainedModel, factor: float, words: Ids, with_contexts: bool) -> "BaseRate":
        """Mark the rows that make up the exported vectors of these words."""
        sizes = {table.name: table.rows for table in model.shared_tables()}
        names = [name for name in ("word", "context") if name in sizes]
        bits: dict[str, NDArray[np.uint8]] = {}
        for name in names if with_contexts else names[:1]:
            is_pretrained = np.zeros(sizes[name], np.bool_)
            for start in range(0, len(words), WORDS_AT_ONCE):
                batch = DistinctIds(words[start : start + WORDS_AT_ONCE])
                is_pretrained[model.vector_rows(name, batch)] = True
            bits[name] = np.packbits(is_pretrained)
        return BaseRate(factor, model.dim, bits)

    def restore_frozen(self, shard: Shard, before: Floats, merged: Floats) -> None:
        """Put the frozen vectors of a shard back after a merge.

        Deltas are rounded, so a row whose bias learns would also move its vector a little.
        """
        if not self.factor and (bits := self.pretrained.get(shard.table.name)) is not None:
            rows = np.flatnonzero(np.unpackbits(bits, count=shard.stop)[shard.start :])
            merged[rows, : self.dim] = before[rows, : self.dim]


class SlowedRows:
    """One replica's pretrained rows during one round. Threads may share it."""

    def __init__(
        self, rate: BaseRate, model: TrainedModel, tables: Tables, rows: Mapping[str, Ids] | None
    ) -> None:
        """`rows` are those of the replica's working set, or None if it has the whole model."""
        self._factor = np.float32(rate.factor)
        self._model = model
        self._lock = threading.Lock()
        self._values = {name: tables[name][:, : model.dim] for name in rate.pretrained}
        self._settled = {name: values.copy() for name, values in self._values.items()}
        self._is_slowed: dict[str, NDArray[np.bool_]] = {}
        for name, bits in rate.pretrained.items():
            held_rows = rows[name] if rows else slice(len(tables[name]))
            self._is_slowed[name] = np.unpackbits(bits).view(np.bool_)[held_rows]

    def settle(self, ids: DistinctIds) -> None:
        """Scale down what these words' rows have moved since they were last settled."""
        for name, is_slowed in self._is_slowed.items():
            rows = self._model.vector_rows(name, ids)
            self._settle(name, rows[is_slowed[rows]])

    def settle_all(self) -> None:
        """Settle every row, because noise words and other threads move rows outside any chunk."""
        for name, is_slowed in self._is_slowed.items():
            rows = np.flatnonzero(is_slowed)
            for start in range(0, len(rows), WORDS_AT_ONCE):
                self._settle(name, rows[start : start + WORDS_AT_ONCE])

    def _settle(self, name: str, rows: Ids | Counts) -> None:
        values = self._values[name]
        settled = self._settled[name]
        with self._lock:
            before = settled[rows]
            values[rows] = settled[rows] = before + self._factor * (values[rows] - before)
