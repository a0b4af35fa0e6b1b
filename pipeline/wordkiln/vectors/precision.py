"""Vectors in fewer bits: `float16`, or `int8` with a scale for each row.

They stay that small in memory. Only the rows that a computation asks for become float32.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from wordkiln.arrays import Floats
from wordkiln.config.value_types import Precision
from wordkiln.errors import InputError

PRECISIONS: tuple[Precision, ...] = get_args(Precision)

_LARGEST_CODE = 127
_NUMBERS_A_BLOCK = 1 << 18  # as float32, they stay in the processor's cache


@dataclass(frozen=True, eq=False)
class CompactRows:
    """Row r is values[r] * scales[r]. Indexing gives float32, as it does for a plain matrix."""

    values: NDArray[Any]
    scales: Floats | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> Floats:
        floats: Floats = self.values[rows].astype(np.float32)
        if self.scales is not None:
            floats *= self.scales[rows][..., None]
        return floats

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        if copy is False:
            raise ValueError("these rows are not stored as float32, so an array is a copy")
        return self[:].astype(dtype or np.float32, copy=False)


Matrix = Floats | CompactRows


def require_precision(precision: object) -> None:
    if precision not in PRECISIONS:
        raise InputError(f"precision should be {', '.join(PRECISIONS)}, not {precision!r:.40}")


def precision_of(matrix: object) -> Precision:
    if not isinstance(matrix, CompactRows):
        return "float32"
    return "int8" if matrix.values.dtype == np.int8 else "float16"


def rounded(matrix: Floats, precision: Precision) -> Matrix:
    """Round the numbers. In `int8`, the largest number of each row gets the largest code."""
    if precision == "float32":
        return matrix
    largest = np.abs(matrix).max(axis=1, initial=0)
    if precision == "float16":
        if largest.max(initial=0) > np.finfo(np.float16).max:
            cause = f"float16 cannot hold a number as large as {largest.max():.3g}"
            raise InputError(cause, "choose int8, or normalise the vectors")
        return CompactRows(matrix.astype(np.float16))
    scales = largest / np.float32(_LARGEST_CODE)
    codes = np.rint(matrix / np.where(scales > 0, scales, np.float32(1))[:, None])
    return CompactRows(codes.clip(-_LARGEST_CODE, _LARGEST_CODE).astype(np.int8), scales)


def stored_form(matrix: Matrix) -> tuple[NDArray[Any], Floats | None]:
    """Return the numbers as they are held, and the scale of each row if it has one."""
    return (matrix.values, matrix.scales) if isinstance(matrix, CompactRows) else (matrix, None)


def of_stored(values: NDArray[Any], scales: Floats | None = None) -> Matrix:
    """The reverse of `stored_form`. Numbers of any other type become float32."""
    if values.dtype == np.float16 or (values.dtype == np.int8 and scales is not None):
        return CompactRows(np.ascontiguousarray(values), scales)
    floats = np.ascontiguousarray(values, np.float32)
    return floats if scales is None else floats * scales[:, None]


def select_rows(matrix: Matrix, rows: Any) -> Matrix:
    """Like indexing, but the result is as compact as the matrix."""
    if not isinstance(matrix, CompactRows):
        return np.asarray(matrix[rows])
    return CompactRows(matrix.values[rows], None if matrix.scales is None else matrix.scales[rows])


def in_blocks(matrix: Matrix) -> Iterator[tuple[slice, Floats]]:
    """Yield all rows as float32. A plain matrix is one block."""
    step = max(1, len(matrix))
    if isinstance(matrix, CompactRows):
        step = max(1, _NUMBERS_A_BLOCK // matrix.shape[1])
    for start in range(0, max(1, len(matrix)), step):
        rows = slice(start, start + step)
        yield rows, matrix[rows]
