"""The rows of a matrix that are nearest to a vector, by cosine."""

import numpy as np

from wordkiln.arrays import Floats
from wordkiln.errors import InputError


def row_norms(vectors: Floats) -> Floats:
    """Lengths that are safe to divide by: a zero vector has cosine 0 to everything."""
    norms: Floats = np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-12)
    return norms


def nearest(
    vectors: Floats, norms: Floats, query: Floats, topn: int, skip: int | None
) -> list[tuple[int, float]]:
    """(row, cosine), best first, without the row `skip`."""
    if query.shape != vectors.shape[1:]:
        raise InputError(
            f"expected a vector of {vectors.shape[1]} numbers, not of shape {query.shape}"
        )
    cosines = np.asarray(vectors @ (query / row_norms(query[None])) / norms, np.float32)
    if skip is not None:
        cosines[skip] = -np.inf
    return highest(cosines, min(topn, len(vectors) - (skip is not None)))


def highest(scores: Floats, topn: int) -> list[tuple[int, float]]:
    """(place, score), best first."""
    if topn < 0:
        raise InputError(f"topn should be 0 or more, not {topn}")
    best = np.sort(np.argpartition(-scores, min(topn, len(scores) - 1))[:topn])
    ranked = best[np.argsort(-scores[best], kind="stable")]
    return [(int(place), float(scores[place])) for place in ranked]
