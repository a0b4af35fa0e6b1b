"""Divides a table into the pieces that a shuffle takes."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def by_bucket(table: pa.Table, bucket_of: NDArray[np.integer]) -> Iterator[tuple[int, pa.Table]]:
    """Yield each bucket that has rows, with those rows in their order."""
    order = np.argsort(bucket_of, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(bucket_of[order])) + 1):
        if len(rows):
            yield int(bucket_of[rows[0]]), table.take(rows)
