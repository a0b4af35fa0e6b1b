"""Cuts a model into shards, and groups them so that the merge tasks have equal work.

Nearly every replica changes the row of a frequent word in every round, and hardly any that of a
rare one. So a thousand rows at the start of a table can take as long as a million at its end. Which
rows are frequent depends on the model, and so a few real working sets are counted.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wordkiln.arrays import Doubles, Ids
from wordkiln.storage.parts import Part
from wordkiln.training.exchange import row_bytes
from wordkiln.training.stored_model import Shard, cut_into_shards
from wordkiln.training.tables import Table

SHARES_SAMPLED = 4
# Work is counted in bytes that are exchanged. A byte of the checkpoint is both read and written.
_WORK_A_STORED_BYTE = 2
_WORK_A_TASK = 2_000_000  # takes as long as Spark's driver needs to start and end one
_WORK_A_DELTA = 100  # to sort it and find its row, whatever its width


class Layout(NamedTuple):
    shards: list[Shard]
    merges: list[int]  # the first shard of each merge task


def balanced_layout(
    tables: Sequence[Table],
    examples: Sequence[Part],
    replicas: int,
    working_sets: Sequence[Mapping[str, Ids]],
) -> Layout:
    """Cut the shards where the merge tasks' equal shares of the work end."""
    shared = [table for table in tables if not table.owned]
    totals = {table.name: _work_so_far(table, replicas, working_sets) for table in shared}
    starts = np.cumsum([0, *(work[-1] for work in totals.values())])
    totals = {
        name: work + start for (name, work), start in zip(totals.items(), starts, strict=False)
    }
    count = merge_tasks(starts[-1], replicas)
    limits = np.arange(1, count) * starts[-1] / count
    # The merge needs many rows to find their common direction, which a dense table may lack.
    cuts = {
        table.name: np.searchsorted(totals[table.name], limits).tolist()
        for table in shared
        if not table.dense
    }
    shards = cut_into_shards(tables, examples, replicas, cuts)
    middles = [
        totals[shard.table.name][[shard.start, shard.stop]].mean()
        for shard in shards
        if not shard.table.owned
    ]
    _, merges = np.unique(np.searchsorted(limits, middles), return_index=True)
    return Layout(shards, merges.tolist())


def merge_tasks(work: float, replicas: int) -> int:
    """Return the count that merges fastest, up to one for each replica.

    The driver starts n tasks one by one, and each has 1/n of the work. That sum is least if n is
    the square root of the work, in units of one start.
    """
    return min(max(round(math.sqrt(work / _WORK_A_TASK)), 1), replicas)


def work_of(table: Table, deltas: Any, rows: Any) -> Any:
    """Return the work of merging so many deltas into so many stored rows. Both may be arrays."""
    of_deltas = deltas * (sum(row_bytes(table)) + _WORK_A_DELTA)
    return of_deltas + rows * _WORK_A_STORED_BYTE * 4 * table.columns


def _work_so_far(table: Table, replicas: int, working_sets: Sequence[Mapping[str, Ids]]) -> Doubles:
    """Return the work of a round for the rows before each row, and for all of them."""
    held = np.concatenate([rows[table.name] for rows in working_sets])
    copies = np.bincount(held, minlength=table.rows) * (replicas / len(working_sets))
    return np.concatenate([[0], np.cumsum(work_of(table, copies, rows=1))])
