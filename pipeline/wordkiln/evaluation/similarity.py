"""Word similarity: Spearman's rho between people's ratings and the vectors' cosines."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wordkiln.arrays import Doubles, Floats
from wordkiln.errors import InputError
from wordkiln.evaluation.lookup import Lookup, coverage
from wordkiln.evaluation.tables import Row, read_rows
from wordkiln.storage import Location
from wordkiln.vectors.embeddings import row_norms

_SCORE_HEADING = re.compile(r"score|similarity|sim|rating|simlex999|human \(mean\)", re.IGNORECASE)


@dataclass(frozen=True)
class SimilaritySet:
    pairs: list[tuple[str, str]]
    ratings: Doubles

    def score(self, lookup: Lookup, vectors: Floats) -> dict[str, Any]:
        """Pairs with an unknown word are left out, and lower the coverage."""
        rows = lookup.rows(self.pairs)
        known = (rows >= 0).all(axis=1)
        left, right = vectors[rows[known, 0]], vectors[rows[known, 1]]
        cosines = np.einsum("ij,ij->i", left, right) / (row_norms(left) * row_norms(right))
        rho = spearman(cosines, self.ratings[known])
        return {"spearman": rho, **coverage(len(cosines), len(self.pairs))}


def spearman(first: NDArray[Any], second: NDArray[Any]) -> float | None:
    """None unless both sides have two different values."""
    if len(np.unique(first)) < 2 or len(np.unique(second)) < 2:
        return None
    return float(np.corrcoef(_ranks(first), _ranks(second))[0, 1])


def _ranks(values: NDArray[Any]) -> Doubles:
    """Tied values share the mean of their ranks."""
    _, which, ties = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(ties) - (ties - 1) / 2)[which])


def read_similarity(file: Location, score_column: int | None = None) -> SimilaritySet:
    """Two words and a score a row. A title and a row of headings may come first."""
    rows = read_rows(file, columns=3)
    first = next((index for index, row in enumerate(rows) if _number_columns(row)), None)
    if first is None:
        raise InputError(f"{file} has no row of two words and a score")
    column = _score_column(file, rows[first], rows[first - 1] if first else None, score_column)
    pairs, ratings = [], []
    for line, cells in rows[first:]:
        rating = _number(cells[column]) if column < len(cells) else None
        if rating is None or not all(cells[:2]):
            raise InputError(
                f"{file}, line {line}: expected two words and, in column {column + 1}, a score, "
                f"not {cells}"
            )
        pairs.append((cells[0], cells[1]))
        ratings.append(rating)
    return SimilaritySet(pairs, np.array(ratings))


def _score_column(file: Location, first: Row, headings: Row | None, chosen: int | None) -> int:
    candidates = _number_columns(first)
    if len(candidates) == 1:
        return candidates[0]
    if chosen:
        return chosen - 1
    names = dict(enumerate(headings.cells if headings else []))
    named = [column for column in candidates if _SCORE_HEADING.fullmatch(names.get(column, ""))]
    if len(named) == 1:
        return named[0]
    raise InputError(
        f"{file} has numbers in columns {', '.join(str(column + 1) for column in candidates)}; "
        "name the score's with evaluation.score_column, or --score-column for `evaluate`"
    )


def _number_columns(row: Row) -> list[int]:
    return [
        place for place, cell in enumerate(row.cells) if place > 1 and _number(cell) is not None
    ]


def _number(cell: str) -> float | None:
    try:
        number = float(cell.replace(",", "."))  # no rating scale runs into thousands
    except ValueError:
        return None
    return number if math.isfinite(number) else None
