"""Analogies by 3CosAdd: for `a b c d`, is d the word nearest to b - a + c?"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wordkiln.arrays import Floats
from wordkiln.errors import InputError
from wordkiln.evaluation.lookup import Lookup, coverage
from wordkiln.evaluation.tables import read_rows
from wordkiln.storage import Location
from wordkiln.vectors.neighbours import row_norms

_COSINES_AT_ONCE = 1 << 23


@dataclass(frozen=True)
class AnalogySet:
    questions: list[list[str]]

    def score(self, lookup: Lookup, vectors: Floats, cutoff: int) -> dict[str, Any]:
        """Only the first `cutoff` words take part. Other questions lower the coverage."""
        unit = vectors[:cutoff] / row_norms(vectors[:cutoff])[:, None]
        representative = lookup.representative[:cutoff]
        variants = np.flatnonzero(representative != np.arange(len(unit)))
        rows = lookup.rows(self.questions)
        rows = rows[((rows >= 0) & (rows < cutoff)).all(axis=1)]
        correct = 0
        size = max(1, _COSINES_AT_ONCE // len(unit))
        for start in range(0, len(rows), size):
            batch = rows[start : start + size]
            a, b, c, expected = batch.T
            cosines = (unit[b] - unit[a] + unit[c]) @ unit.T
            # The question's own words are no answer, in any spelling.
            np.put_along_axis(cosines, batch[:, :3], -np.inf, axis=1)
            for given in (a, b, c):
                question, variant = np.nonzero(given[:, None] == representative[variants])
                cosines[question, variants[variant]] = -np.inf
            correct += int((representative[cosines.argmax(axis=1)] == expected).sum())
        return {
            "accuracy": correct / len(rows) if len(rows) else None,
            **coverage(len(rows), len(self.questions)),
            "cutoff": cutoff,
        }


def read_analogies(file: Location) -> AnalogySet:
    """Google's layout: four words a line, and `: name` at the start of each section."""
    rows = [row for row in read_rows(file, columns=4) if not row.cells[0].startswith(":")]
    for line, cells in rows:
        if len(cells) != 4 or not all(cells):
            raise InputError(f"{file}, line {line}: expected four words, not {cells}")
    if not rows:
        raise InputError(f"{file} has no line of four words")
    return AnalogySet([row.cells for row in rows])
