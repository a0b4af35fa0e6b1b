"""Ranks the rows of a matrix for some queries, by inner product or by cosine."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from wordkiln.arrays import Counts, Floats
from wordkiln.errors import InputError
from wordkiln.text.token_ids import Sentences
from wordkiln.vectors.precision import CompactRows, Matrix, in_blocks, select_rows

_QUERIES_AT_ONCE = 512
_RESULTS_AT_ONCE = 1 << 22
_CANDIDATES_AT_ONCE = 4096
_PRODUCTS_AT_ONCE = 1 << 21
_FEW_QUERIES = 16  # fewer than these take longer blocks


@dataclass(frozen=True)
class Filter:
    """The rows that any query may return."""

    excluded: Counts = field(default_factory=lambda: np.zeros(0, np.int64))
    candidates: Counts | None = None  # by default, all rows


def row_norms(vectors: Matrix) -> Floats:
    """Return lengths that are safe to divide by: a zero vector has cosine 0 to everything."""
    if isinstance(vectors, CompactRows):
        return np.concatenate([row_norms(values) for _, values in in_blocks(vectors)])
    norms: Floats = np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-12)
    return norms


def unit_rows(vectors: Floats) -> Floats:
    return vectors / row_norms(vectors)[:, None]


def rank(
    queries: Floats,
    matrix: Matrix,
    topn: int,
    given: Sentences,
    allowed: Filter,
    norms: Floats | None = None,
) -> tuple[Sentences, Floats]:
    """Return each query's best rows, best first, and all their scores in one flat array.

    Ties go to the earlier row.

    Args:
        given: For each query, the rows that it was made from, and therefore cannot return.
        norms: The `row_norms` of the matrix, to rank by cosine. Without them, a score is an
            inner product.
    """
    _require_topn(topn)
    excluded = allowed.excluded[allowed.excluded < len(matrix)]
    among = None
    if allowed.candidates is not None:
        among = np.setdiff1d(allowed.candidates[allowed.candidates < len(matrix)], excluded)
    elif len(excluded) > _QUERIES_AT_ONCE:  # too many to repeat for each query
        among = np.setdiff1d(np.arange(len(matrix)), excluded)
    if among is not None:
        matrix = select_rows(matrix, among)
        norms = None if norms is None else norms[among]
    if norms is not None:
        queries = unit_rows(queries)

    count = min(topn, len(matrix))
    rows = np.empty((len(queries), count), np.int64)
    scores = np.empty((len(queries), count), np.float32)
    step = max(1, min(_QUERIES_AT_ONCE, _RESULTS_AT_ONCE // max(1, count)))
    for start in range(0, len(queries) if count else 0, step):
        batch = slice(start, start + step)
        skip = _pairs_to_skip(given.cut_out(batch), excluded, among)
        rows[batch], scores[batch] = _best_rows(queries[batch], matrix, norms, count, skip)

    is_result = scores > -np.inf
    offsets = np.zeros(len(queries) + 1, np.int32)
    offsets[1:] = is_result.sum(axis=1).cumsum()
    best = rows[is_result] if among is None else among[rows[is_result]]
    return Sentences(offsets, best.astype(np.int32)), scores[is_result]


def rank_scores(
    scores_of: Callable[[slice], Floats],
    step: int,
    rows: int,
    topn: int,
    given: Sentences,
    allowed: Filter,
) -> tuple[Sentences, Floats]:
    """Like `rank`, for scores that are no products. `scores_of` is asked for `step` queries."""
    _require_topn(topn)
    is_barred = np.full(rows, allowed.candidates is not None)
    if allowed.candidates is not None:
        is_barred[allowed.candidates[allowed.candidates < rows]] = False
    is_barred[allowed.excluded[allowed.excluded < rows]] = True
    barred = np.flatnonzero(is_barred)
    best = [np.zeros(0, np.int64)]
    best_scores = [np.zeros(0, np.float32)]
    for start in range(0, len(given.lengths), step):
        run = slice(start, start + step)
        block = scores_of(run)
        own = given.cut_out(run)
        block[np.arange(len(block)).repeat(own.lengths), own.words] = -np.inf
        block[:, barred] = -np.inf
        for scores in block:
            places = highest(scores, topn)
            best.append(places[scores[places] > -np.inf])
            best_scores.append(scores[best[-1]])
    offsets = np.cumsum([*map(len, best)], dtype=np.int32)
    return Sentences(offsets, np.concatenate(best).astype(np.int32)), np.concatenate(best_scores)


def nearest_rows(
    vectors: Matrix, queries: Counts, count: int, others: Matrix | None = None
) -> tuple[Counts, Floats]:
    """Return the nearest rows of some queries, and their cosines, each as (queries, count).

    The queries are rows of `others`. Without that they are rows of `vectors`, and do not find
    themselves. There must be `count` rows to find.
    """
    skip = (np.arange(len(queries)), queries) if others is None else (queries[:0], queries[:0])
    asked = unit_rows((vectors if others is None else others)[queries])
    return _best_rows(asked, vectors, row_norms(vectors), count, skip)


def highest(scores: Floats, topn: int) -> Counts:
    """Return the places of the highest scores, best first. Ties go to the earlier place."""
    _require_topn(topn)
    costs = -scores
    last = min(topn, len(scores)) - 1
    places = np.flatnonzero(~(costs > np.partition(costs, last)[last]))  # a NaN is sorted last
    return places[np.argsort(costs[places], kind="stable")[:topn]]


def _require_topn(topn: object) -> None:
    if isinstance(topn, bool) or not isinstance(topn, int | np.integer) or topn < 0:
        advice = "give words to subtract as negative=" if isinstance(topn, list | str) else ""
        raise InputError(f"topn should be 0 or more, not {topn!r:.40}", advice)


def _pairs_to_skip(
    given: Sentences, excluded: Counts, among: Counts | None
) -> tuple[Counts, Counts]:
    """List the pairs of a query and a row that must not be returned. Rows are places in `among`."""
    numbers = np.arange(len(given.offsets) - 1)
    queries = numbers.repeat(given.lengths)
    rows = given.words.astype(np.int64)
    if among is not None:
        is_candidate = np.isin(rows, among)
        return queries[is_candidate], np.searchsorted(among, rows[is_candidate])
    if len(excluded):
        queries = np.concatenate([queries, numbers.repeat(len(excluded))])
        rows = np.concatenate([rows, np.tile(excluded, len(numbers))])
    return queries, rows


def _best_rows(
    queries: Floats, matrix: Matrix, norms: Floats | None, count: int, skip: tuple[Counts, Counts]
) -> tuple[Counts, Floats]:
    """Return the `count` best rows of each query, and their scores. Skipped pairs score -inf.

    Products are computed a block at a time. Only those that beat a query's worst result so far are
    sorted, and after the first block there are few.
    """
    size = len(queries)
    skipped_queries, skipped_rows = skip
    if size == 1:  # all its scores fit in one block, so there is nothing to merge
        block = np.hstack([queries @ values.T for _, values in in_blocks(matrix)])
        block /= 1 if norms is None else norms
        block[0, skipped_rows] = -np.inf
        best = highest(block[0], count)
        return best[None], block[:, best]

    step = min(_CANDIDATES_AT_ONCE * max(1, _FEW_QUERIES // size), _PRODUCTS_AT_ONCE // size)
    step = max(step, count + 1)
    rows = np.zeros((size, 0), np.int64)
    scores = np.zeros((size, 0), np.float32)
    for start in range(0, len(matrix), step):
        part = slice(start, start + step)
        block = _scores(queries, matrix[part], None if norms is None else norms[part])
        inside = (start <= skipped_rows) & (skipped_rows < start + step)
        block[skipped_queries[inside], skipped_rows[inside] - start] = -np.inf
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
        rows = all_rows[best]
        scores = all_scores[best]
    return rows, scores


def _scores(queries: Floats, rows: Floats, norms: Floats | None) -> Floats:
    """Return the products, divided by the rows' norms if there are any."""
    if norms is None:
        return queries @ rows.T
    return queries @ (rows / norms[:, None]).T
