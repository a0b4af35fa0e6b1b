"""The coordinates of the report's charts, as percentages, so that text keeps its size."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wordkiln.arrays import Doubles, Floats

_MOST_POINTS, _LEVELS, _MARKS = 400, 4, 5


def loss_curve(losses: Sequence[float | None]) -> dict[str, Any] | None:
    known = [(number, loss) for number, loss in enumerate(losses, 1) if loss is not None]
    if len(known) < 2:
        return None
    rounds, values = np.array(known[:: -(-len(known) // _MOST_POINTS)]).T
    xs, ys = _scale(rounds, 0, 100), _scale(values, 100, 0)
    levels = np.unique(np.linspace(values.min(), values.max(), _LEVELS))
    marks = np.unique(np.linspace(0, len(rounds) - 1, _MARKS).round().astype(int))
    return {
        "points": list(zip(xs, ys, strict=True)),
        "levels": list(zip(_scale(levels, 100, 0), levels.tolist(), strict=True)),
        "rounds": [(xs[at], int(rounds[at])) for at in marks],
    }


def word_map(words: Sequence[str], unit: Floats) -> list[dict[str, Any]]:
    """The words on their first two principal components. The page's script places the labels."""
    centred = unit - unit.mean(axis=0)
    flat = np.pad(centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T, ((0, 0), (0, 1)))
    places = zip(words, _scale(flat[:, 0], 12, 88), _scale(flat[:, 1], 94, 6), strict=True)
    return [{"word": word, "x": x, "y": y} for word, x, y in places]


def _scale(values: Doubles, start: float, end: float) -> list[float]:
    extent = np.ptp(values)
    shares = (values - values.min()) / extent if extent else np.full(len(values), 0.5)
    return [round(float(start + share * (end - start)), 2) for share in shares]
