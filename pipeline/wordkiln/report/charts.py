"""The coordinates of the report's charts, as percentages, so that their text keeps its size."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wordkiln.arrays import Doubles, Floats
from wordkiln.evaluation.bias import known_pairs
from wordkiln.evaluation.suite import Suite
from wordkiln.evaluation.vectors_under_test import VectorsUnderTest

_ARROWS = 9
_FEWEST_ARROWS = 3
_WORDS_WITHOUT_ARROWS = 24
_NAMED_ITEMS = 14
_MOST_POINTS = 400
_LEVELS = 4
_MARKS = 5
# For vectors of English that come with no evaluation set.
_CAPITALS = (
    "france paris, germany berlin, italy rome, spain madrid, russia moscow, japan tokyo, "
    "china beijing, greece athens, poland warsaw, egypt cairo, england london, cuba havana"
)


def word_map(tested: VectorsUnderTest, suite: Suite) -> dict[str, Any]:
    relations = {"country → capital": [pair.split() for pair in _CAPITALS.split(",")]}
    for test in suite.tests["analogies"].values():
        for name, questions in getattr(test, "sections", {}).items():
            pairs = dict.fromkeys(pair for question in questions for pair in question)
            relations[name] = [[word, answers[0]] for word, answers in pairs if answers]
    for name, listed in relations.items():
        if len(rows := known_pairs(tested, listed)[:_ARROWS]) >= _FEWEST_ARROWS:
            title = name
            chosen = rows.ravel()
            break
    else:
        most = _NAMED_ITEMS if suite.item_names else _WORDS_WITHOUT_ARROWS
        title = ""
        chosen = np.arange(min(len(tested.vectors), most))
    points = _flattened([tested.vectors.words[row] for row in chosen.tolist()], tested.unit(chosen))
    arrows = list(zip(points[::2], points[1::2], strict=True)) if title else []
    return {"relation": title, "points": points, "arrows": arrows}


def loss_curve(losses: Sequence[float | None]) -> dict[str, Any] | None:
    known = [(number, loss) for number, loss in enumerate(losses, 1) if loss is not None]
    if len(known) < 2:
        return None
    rounds, values = np.array(known[:: -(-len(known) // _MOST_POINTS)]).T
    xs = _scale(rounds, 0, 100)
    ys = _scale(values, 100, 0)
    levels = np.unique(np.linspace(values.min(), values.max(), _LEVELS))
    marks = np.unique(np.linspace(0, len(rounds) - 1, _MARKS).round().astype(int))
    return {
        "points": list(zip(xs, ys, strict=True)),
        "levels": list(zip(_scale(levels, 100, 0), levels.tolist(), strict=True)),
        "rounds": [(xs[at], int(rounds[at])) for at in marks],
    }


def _flattened(words: Sequence[str], unit: Floats) -> list[dict[str, Any]]:
    """The words on their first two principal components. The page's script places the labels."""
    centred = unit - unit.mean(axis=0)
    flat = np.pad(centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T, ((0, 0), (0, 1)))
    places = zip(words, _scale(flat[:, 0], 12, 88), _scale(flat[:, 1], 94, 6), strict=True)
    return [{"word": word, "x": x, "y": y} for word, x, y in places]


def _scale(values: Doubles, start: float, end: float) -> list[float]:
    extent = np.ptp(values)
    shares = (values - values.min()) / extent if extent else np.full(len(values), 0.5)
    return [round(float(start + share * (end - start)), 2) for share in shares]
