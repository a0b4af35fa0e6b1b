"""Reads a small delimited file, such as a test set, whose separator is not known in advance."""

import re
import sys
from collections.abc import Sequence
from statistics import mode
from typing import NamedTuple

import pyarrow as pa

from wordkiln.corpus.formats.dialect import (
    ParseError,
    cells_in,
    choose_separator,
    declared_separator,
    filled_width,
)
from wordkiln.errors import InputError
from wordkiln.storage.location import Location
from wordkiln.text.cell_errors import naming_lines
from wordkiln.text.ids import plain_ids

LARGEST_FILE = 100 << 20
_COMMENT = re.compile(r'[ "]*#(?!\w)')  # a hashtag is not a comment


class Row(NamedTuple):
    line: int
    cells: list[str]  # without the empty ones at the end
    width: int = 0  # with them

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def read_rows(
    file: Location, columns: int, separators: Sequence[str] = "\t;,| ", keep_margin: bool = False
) -> list[Row]:
    """Read the rows, without blank lines, `#` comments and empty columns at the left.

    A row should have at least `columns` cells, which decides among the separators.
    """
    lines = {
        number: line
        for number, line in enumerate(file.read_text(LARGEST_FILE).split("\n"), 1)
        if line.strip(" \t;,") and not _COMMENT.match(line)
    }
    if lines and (declared := declared_separator(lines[min(lines)])):
        del lines[min(lines)]
        separators = declared
    if not lines:
        return []
    usual_width = mode(line.count("\t") + 1 for line in lines.values())
    try:
        separator = choose_separator(list(lines.values()), separators, columns)
        rows = [_row(number, line, separator, usual_width) for number, line in lines.items()]
    except ParseError as error:
        raise InputError(f"{file} is not a table: {error}") from None
    rows = [row for row in rows if row.cells]
    margin = 0 if keep_margin else min(map(_empty_at_left, rows), default=0)
    if not margin:
        return rows
    return [Row(line, cells[margin:], width - margin) for line, cells, width in rows]


def ids_in(file: Location, rows: Sequence[Row], column: int) -> list[str]:
    """Return a column of ids, spelled as those of a corpus are."""
    lines = pa.array([row.line for row in rows], pa.int64())
    with naming_lines(lines, lambda line: f"{file}, line {line}"):
        return list(
            plain_ids(pa.array([row.cell(column) for row in rows], pa.string())).to_pylist()
        )


def is_only_an_index(row: Row) -> bool:
    """Whether this is an empty row as pandas writes it, such as `20,,,`."""
    return row.width > 2 and len(row.cells) == 1 and row.cells[0].isdecimal()


def _row(number: int, line: str, separator: str, usual_width: int) -> Row:
    cells = cells_in(line, separator)
    # In most TSV, quotes are only text. They enclose a tab only if that gives the usual width.
    if separator == "\t" and len(cells) not in (usual_width, line.count("\t") + 1):
        cells = cells_in(line, separator, quoted=False)
    filled = [*map(sys.intern, cells[: filled_width(cells)])]  # most words occur in many rows
    return Row(number, filled, len(cells))


def _empty_at_left(row: Row) -> int:
    return next(place for place, cell in enumerate(row.cells) if cell)
