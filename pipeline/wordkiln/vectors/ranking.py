"""Ranks the words for many queries, with exclusions and a list of candidates."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from wordkiln.arrays import Counts, Floats
from wordkiln.errors import InputError
from wordkiln.text.token_ids import Sentences
from wordkiln.vectors.neighbours import best_rows

_QUERIES_AT_ONCE, _RESULTS_AT_ONCE = 512, 1 << 22


@dataclass(frozen=True)
class Filter:
    """The rows that any query may return."""

    excluded: Counts = field(default_factory=lambda: np.zeros(0, np.int64))
    candidates: Counts | None = None  # by default, all rows


def rank(
    queries: Floats,
    matrix: Floats,
    topn: int,
    given: Sentences,
    allowed: Filter,
    prepare: Callable[[Floats], Floats] = lambda block: block,
) -> tuple[Sentences, Floats]:
    """Return each query's best rows, and the scores of them all, in one flat array.

    `given` lists the rows that each query was made from, and which it therefore cannot return.
    """
    if isinstance(topn, bool) or not isinstance(topn, int | np.integer) or topn < 0:
        raise InputError(f"topn should be 0 or more, not {topn!r:.40}")
    excluded, among = allowed.excluded[allowed.excluded < len(matrix)], None
    if allowed.candidates is not None:
        among = np.setdiff1d(allowed.candidates[allowed.candidates < len(matrix)], excluded)
    elif len(excluded) > _QUERIES_AT_ONCE:  # too many to repeat for each query
        among = np.setdiff1d(np.arange(len(matrix)), excluded)
    matrix = matrix if among is None else matrix[among]
    count = min(topn, len(matrix))

    def batches() -> Iterator[tuple[Counts, Floats]]:
        step = max(1, min(_QUERIES_AT_ONCE, _RESULTS_AT_ONCE // count))
        for start in range(0, len(queries), step):
            own = given.cut_out(slice(start, start + step))
            numbers = np.arange(len(own.lengths))
            owners, rows = np.repeat(numbers, own.lengths), own.words.astype(np.int64)
            if among is None:
                owners = np.concatenate([owners, np.repeat(numbers, len(excluded))])
                skip = owners, np.concatenate([rows, np.tile(excluded, len(numbers))])
            else:
                is_candidate = np.isin(rows, among)
                skip = owners[is_candidate], np.searchsorted(among, rows[is_candidate])
            yield best_rows(queries[start : start + step], matrix, count, skip, prepare)

    rows, scores = np.zeros((len(queries), 0), np.int64), np.zeros((len(queries), 0), np.float32)
    if count and len(queries):
        rows, scores = map(np.concatenate, zip(*batches(), strict=True))
    found = scores > -np.inf
    offsets = np.concatenate([[0], np.cumsum(found.sum(axis=1))]).astype(np.int32)
    best = rows[found] if among is None else among[rows[found]]
    return Sentences(offsets, best.astype(np.int32)), scores[found]
