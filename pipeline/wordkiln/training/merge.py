"""How the replicas' changes to a range of rows become one step."""

from collections.abc import Iterable

import numpy as np

from wordkiln.arrays import Floats, Ids
from wordkiln.kernels.changes import add_rows


def merge(
    before: Floats, changes: Iterable[tuple[Ids, Floats]], rule: str, weight_columns: int
) -> Floats:
    """The new rows, given each replica's (rows, their change). Other columns add up."""
    total = np.zeros_like(before)
    squared_norms = np.zeros(len(before), np.float32)
    replicas = 0
    for rows, change in changes:
        replicas += 1
        add_rows(total, rows, change)
        squared_norms[rows] += _squared_norms(change[:, :weight_columns])
    step = total[:, :weight_columns]
    step *= adaptive_scale(step, squared_norms)[:, None] if rule == "adaptive" else 1 / replicas
    total += before
    return total


def adaptive_scale(total: Floats, squared_norms: Floats) -> Floats:
    """For each row, s = min(1, Σ‖δₖ‖² / ‖Σδₖ‖²): the share of the summed change to apply.

    K replicas that made the same change give s = 1/K, their mean: a sum would overshoot.
    Orthogonal changes give s = 1, their sum: a mean would slow a rare word down K times.
    """
    together = _squared_norms(total)
    scale: Floats = np.ones_like(together)
    np.divide(squared_norms, together, out=scale, where=together > squared_norms)
    return scale


def _squared_norms(rows: Floats) -> Floats:
    norms: Floats = np.einsum("ij,ij->i", rows, rows)
    return norms
