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
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wordkiln.arrays import Floats
from wordkiln.kernels.exchange import add_merged, unpack_levels
from wordkiln.storage.parts import attempt_path
from wordkiln.storage.read_ahead import read_ahead
from wordkiln.storage.segments import write_segments
from wordkiln.training.base_rate import BaseRate
from wordkiln.training.exchange import Deltas, Download, Piece, read_pieces
from wordkiln.training.stored_model import Shard, StoredModel, Written, round_folder, write_shard
from wordkiln.training.tables import MergeRule, Table
from wordkiln.vectors.neighbours import unit_rows

_CAP_EXPONENT = 0.25
_ROWS_FOR_DIRECTION = 1024
_POWER_STEPS = 8


@dataclass(frozen=True)
class MergeTask:
    """Writes some shards of the next model, and the rows of them that each replica requested."""

    number: int
    before: StoredModel
    rule: MergeRule
    replicas: int  # that trained in this round
    base_rate: BaseRate | None = None

    def __call__(self, task: tuple[Sequence[Shard], Sequence[Piece]]) -> tuple[Written, Piece]:
        shards, pieces = task
        folder = self.before.folder
        written = Written()
        uploads = list(read_pieces(folder, pieces))
        downloads: list[list[NDArray[Any]]] = [[] for _ in uploads]
        stored = read_ahead(self.before.read, shards, folder, depth=2)
        for shard, values, *segments in zip(shards, stored, *uploads, strict=True):
            deltas = [Deltas.parse(shard.table, *arrays[:-1]) for arrays in segments]
            deltas = [delta for delta in deltas if len(delta.rows)]
            if deltas:
                before = values
                values = merge(shard.table, before, deltas, self.rule, self.replicas)
                if self.base_rate:
                    self.base_rate.restore_frozen(shard, before, values)
                written[shard.index] = write_shard(folder, self.number, shard, values)
                values.flags.writeable = False  # like stored rows, so that kernels compile once
            for download, arrays in zip(downloads, segments, strict=True):
                download += Download.take(shard.table, values, arrays[-1].view(np.int32))
        path = attempt_path(f"{round_folder(self.number)}/merge", ".segments")
        return written, Piece(path, write_segments(folder / path, downloads))


def merge(
    table: Table, before: Floats, deltas: Sequence[Deltas], rule: MergeRule, replicas: int
) -> Floats:
    """Return the new rows. `replicas` also counts those that changed none of them."""
    rows, scales, levels, state = map(np.concatenate, zip(*deltas, strict=True))
    if levels.dtype == np.uint8:
        levels = unpack_levels(levels, table.weight_columns)
    after = before.copy()
    order = np.argsort(rows, kind="stable")
    fixed_scale = {"adaptive": 0.0, "mean": 1 / replicas, "sum": 1.0}[table.merge or rule]
    sample = order[:: len(order) // _ROWS_FOR_DIRECTION + 1]
    direction = common_direction(levels[sample].astype(np.float32))
    caps = np.asarray(np.maximum(np.arange(len(deltas) + 1), 1) ** -_CAP_EXPONENT, np.float32)
    add_merged(after, rows, order, levels, scales, fixed_scale, direction, caps)
    if state.size:
        if table.state.merge == "averaged":
            state /= np.bincount(rows)[rows, None]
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
