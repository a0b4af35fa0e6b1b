"""An error in one cell of a column. The code that finds it knows neither the file nor the line."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.errors import InputError


class CellError(InputError):
    """A cell cannot be read."""

    def __init__(self, row: int, cause: str, advice: str = "") -> None:
        super().__init__(cause, advice)
        self.row = row  # within the array


@contextmanager
def naming_lines(lines: pa.ChunkedArray, describe_line: Callable[[int], str]) -> Iterator[None]:
    """Add its place to a `CellError`. `lines` has the line of each row."""
    try:
        yield
    except CellError as error:
        place = describe_line(lines[error.row].as_py())
        raise InputError(f"{place}: {error.cause}", error.advice) from None


@contextmanager
def within_lists(lists: pa.ListArray) -> Iterator[None]:
    """Turn the place of an item among all items into the row of its list."""
    try:
        yield
    except CellError as error:
        error.row = pc.list_parent_indices(lists)[error.row].as_py()
        raise
