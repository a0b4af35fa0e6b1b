"""The merge combines the replicas' deltas of a shard into one update.

Under the adaptive rule, the n deltas δₖ of a row are averaged along the direction in which most
rows moved. In all other directions, the update is

    s · Σδₖ,    s = min(n^(-1/4), Σ‖δₖ‖² / ‖Σδₖ‖²)

Replicas that made the same change give s = 1/n, their mean, because a sum would overshoot.
Unrelated changes come near their sum, because a mean would slow a rare word down. Many replicas
train at a higher rate, and the bound n^(-1/4) offsets that on the rows that many of them change.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from wordkiln.arrays import Floats
from wordkiln.kernels.exchange import add_merged, unpack_levels
from wordkiln.storage.parts import Part, attempt_path
from wordkiln.storage.segments import Bytes
from wordkiln.training.base_rate import BaseRate
from wordkiln.training.exchange import Deltas, Download, Inbox, Outbox, on_threads
from wordkiln.training.stored_model import Shard, StoredModel, Written, round_folder, write_shard
from wordkiln.training.tables import MergeRule, Table
from wordkiln.vectors.neighbours import unit_rows

_CAP_EXPONENT = 0.25
_ROWS_FOR_DIRECTION = 1024
_POWER_STEPS = 8
_ARRAYS_A_SHARD = len(Deltas._fields) + 1  # in an upload; the last is the request
_SHARDS_IN_FLIGHT = 3  # so that one is merged while others wait for a remote store


@dataclass(frozen=True)
class MergeTask:
    """Writes some shards of the next model, and the rows of them that each replica requested."""

    number: int
    before: StoredModel
    rule: MergeRule
    replicas: int  # that trained in this round
    threads: int
    base_rate: BaseRate | None = None

    def __call__(self, task: tuple[int, int, Inbox]) -> tuple[Written, Outbox]:
        """The task is its first shard, the shard after its last, and the replicas' uploads."""
        first, end, inbox = task
        folder = self.before.folder
        shards = self.before.shared[first:end]
        uploads = inbox.read(folder)
        by_shard = [
            [arrays[start : start + _ARRAYS_A_SHARD] for arrays in uploads]
            for start in range(0, _ARRAYS_A_SHARD * len(shards), _ARRAYS_A_SHARD)
        ]
        threads = self.threads if folder.is_local else max(self.threads, _SHARDS_IN_FLIGHT)
        parts, answers = zip(*on_threads(threads, self._merge_shard, shards, by_shard), strict=True)
        written = {shard.index: part for shard, part in zip(shards, parts, strict=True) if part}
        downloads = [
            [*chain.from_iterable(of_replica)] for of_replica in zip(*answers, strict=True)
        ]
        path = attempt_path(f"{round_folder(self.number)}/merge", ".segments")
        return written, Outbox.write(folder, path, downloads)

    def _merge_shard(
        self, shard: Shard, uploads: Sequence[Sequence[Bytes]]
    ) -> tuple[Part | None, list[Download]]:
        """Return the shard's new file if it has changed, and its rows for each replica."""
        values = self.before.read(shard)
        *of_deltas, requests = zip(*uploads, strict=True)
        deltas = Deltas.parse(shard.table, *map(np.concatenate, of_deltas))
        part = None
        if len(deltas.rows):
            before = values
            values = merge(shard.table, before, deltas, self.rule, self.replicas)
            if self.base_rate:
                self.base_rate.restore_frozen(shard, before, values)
            part = write_shard(self.before.folder, self.number, shard, values)
            values.flags.writeable = False  # like stored rows, so that kernels compile once
        requested = [rows.view(np.int32) for rows in requests]
        return part, Download.for_each(shard.table, values, requested)


def merge(table: Table, before: Floats, deltas: Deltas, rule: MergeRule, replicas: int) -> Floats:
    """Return the new rows. `deltas` has those of each replica in turn.

    `replicas` also counts those that changed no row.
    """
    rows, scales, levels, state = deltas
    if levels.dtype == np.uint8:
        levels = unpack_levels(levels, table.weight_columns)
    after = before.copy()
    order = np.argsort(rows, kind="stable")
    fixed_scale = {"adaptive": 0.0, "mean": 1 / replicas, "sum": 1.0}[table.merge or rule]
    sample = order[:: len(order) // _ROWS_FOR_DIRECTION + 1]
    direction = common_direction(levels[sample].astype(np.float32))
    caps = np.asarray(np.maximum(np.arange(replicas + 1), 1) ** -_CAP_EXPONENT, np.float32)
    add_merged(after, rows, order, levels, scales, fixed_scale, direction, caps)
    if state.size:
        if table.state.merge == "averaged":
            state = (state / np.bincount(rows)[rows, None]).astype(np.float32)
        for column, increments in enumerate(state.T, table.weight_columns):
            after[:, column] += np.bincount(rows, increments, len(after))
    return after


def common_direction(deltas: Floats) -> Floats:
    """Find the top singular vector of the normalised deltas, or zeros if no row moved.

    The vectors of a table share one large component, so the loss is far steeper in that direction
    than in others. Along it, every replica makes the whole correction by itself.
    """
    units = unit_rows(deltas[deltas.any(axis=1)])
    direction = np.zeros(deltas.shape[1], np.float32)
    if not len(units):
        return direction
    direction[np.einsum("ij,ij->j", units, units).argmax()] = 1
    for _ in range(_POWER_STEPS):  # einsum, because BLAS's sums depend on its thread count
        direction = np.einsum("ij,i->j", units, np.einsum("ij,j->i", units, direction))
        direction /= np.sqrt(np.square(direction).sum())
    return direction
