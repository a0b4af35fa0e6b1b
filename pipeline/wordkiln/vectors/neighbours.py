"""The rows of a matrix that are nearest to a vector, by cosine or by inner product."""

from collections.abc import Callable, Sequence

import numpy as np

from wordkiln.arrays import Counts, Floats
from wordkiln.errors import InputError

_CANDIDATES_AT_ONCE, _PRODUCTS_AT_ONCE = 4096, 1 << 21
_FEW_QUERIES = 16  # fewer than these take longer blocks


def row_norms(vectors: Floats) -> Floats:
    """Lengths that are safe to divide by: a zero vector has cosine 0 to everything."""
    norms: Floats = np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-12)
    return norms


def unit_rows(vectors: Floats) -> Floats:
    return vectors / row_norms(vectors)[:, None]


def nearest(
    vectors: Floats, norms: Floats, query: Floats, topn: int, skip: Sequence[int]
) -> list[tuple[int, float]]:
    """The nearest rows as (row, cosine), best first, without the rows in `skip`."""
    if query.shape != (dim := vectors.shape[1],):
        raise InputError(f"expected a vector of {dim} numbers, not of shape {query.shape}")
    cosines = np.asarray(vectors @ (query / row_norms(query[None])) / norms, np.float32)
    cosines[list(skip)] = -np.inf
    return highest(cosines, min(topn, len(vectors) - len(set(skip))))


def highest(scores: Floats, topn: int) -> list[tuple[int, float]]:
    """The highest scores as (index, score), best first."""
    if topn < 0:
        raise InputError(f"topn should be 0 or more, not {topn}")
    best = np.sort(np.argpartition(-scores, min(topn, len(scores) - 1))[:topn])
    ranked = best[np.argsort(-scores[best], kind="stable")]
    return [(int(index), float(scores[index])) for index in ranked]


def nearest_rows(vectors: Floats, queries: slice | Counts, count: int) -> tuple[Counts, Floats]:
    """For each query row, the `count` nearest other rows and their cosines."""
    own = np.arange(*queries.indices(len(vectors))) if isinstance(queries, slice) else queries
    return best_rows(unit_rows(vectors[own]), vectors, count, (np.arange(len(own)), own), unit_rows)


def best_rows(
    queries: Floats,
    matrix: Floats,
    count: int,
    skip: tuple[Counts, Counts],
    prepare: Callable[[Floats], Floats] = lambda block: block,
) -> tuple[Counts, Floats]:
    """For each query, the `count` rows with the highest inner product, and those products.

    `skip` lists pairs of a query and a row, which score -inf. `prepare` changes a block of rows.
    Products are computed a block at a time. Only those that beat a query's worst result so far are
    sorted, and after the first block there are few. Ties go to the earlier row.
    """
    size = len(queries)
    step = min(_CANDIDATES_AT_ONCE * max(1, _FEW_QUERIES // size), _PRODUCTS_AT_ONCE // size)
    step = max(step, count + 1)
    rows, scores = np.zeros((size, 0), np.int64), np.zeros((size, 0), np.float32)
    for start in range(0, len(matrix), step):
        block = queries @ prepare(matrix[start : start + step]).T
        inside = (start <= skip[1]) & (skip[1] < start + step)
        block[skip[0][inside], skip[1][inside] - start] = -np.inf
        if start:
            better = np.flatnonzero(block > scores[:, -1:])
        else:
            better = np.flatnonzero(block >= np.partition(block, -count)[:, [-count]])
        new_query, new_row = np.divmod(better, block.shape[1])
        query = np.concatenate([np.repeat(np.arange(size), rows.shape[1]), new_query])
        all_rows = np.concatenate([rows.ravel(), start + new_row])
        all_scores = np.concatenate([scores.ravel(), block.ravel()[better]])
        order = np.lexsort((-all_scores, query))
        best = order[np.searchsorted(query[order], np.arange(size))[:, None] + np.arange(count)]
        rows, scores = all_rows[best], all_scores[best]
    return rows, scores
