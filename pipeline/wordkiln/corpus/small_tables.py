"""Reads a small delimited file whose separator is not known in advance."""

import re
from statistics import mode
from typing import NamedTuple

from wordkiln.corpus.delimited import ParseError, split_rows
from wordkiln.corpus.headings import DECLARED_SEPARATOR
from wordkiln.errors import InputError
from wordkiln.storage.location import Location

LARGEST_FILE = 100 << 20
_COMMENT = re.compile(r'[ "]*#(?!\w)')  # a hashtag is not a comment


class Row(NamedTuple):
    line: int
    cells: list[str]  # without the empty ones at the end
    width: int = 0  # with them

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def read_rows(
    file: Location, columns: int, separators: str = "\t;,| ", keep_margin: bool = False
) -> list[Row]:
    """Read the rows, without blank lines, `#` comments and empty columns at the left.

    The separator is the first that gives the most rows with at least `columns` cells.
    """
    lines = [
        (number, line)
        for number, line in enumerate(file.read_text(LARGEST_FILE).split("\n"), 1)
        if line.strip(" \t;,") and not _COMMENT.match(line)
    ]
    if lines and (declared := DECLARED_SEPARATOR.fullmatch(lines[0][1])):
        lines, separators = lines[1:], declared[1]
    readings = (_rows(lines, each) for each in separators)
    try:
        best = max(readings, key=lambda rows: sum(_has(columns, row) for row in rows))
    except ParseError as error:
        raise InputError(f"{file} is not a table: {error}") from None
    rows = [row for row in best if row.cells]
    margin = min((next(at for at, cell in enumerate(row.cells) if cell) for row in rows), default=0)
    margin *= not keep_margin
    return [Row(line, cells[margin:], width - margin) for line, cells, width in rows]


def is_only_an_index(row: Row) -> bool:
    """pandas writes an empty last row as `20,,,`."""
    return row.width > 2 and len(row.cells) == 1 and row.cells[0].isdecimal()


def _has(columns: int, row: Row) -> bool:
    return len(row.cells) >= columns or (len(row.cells) > 1 and row.width >= columns > 2)


def _rows(lines: list[tuple[int, str]], separator: str) -> list[Row]:
    usual_tabs = mode(line.count("\t") for _, line in lines) if lines else 0
    return [_row(number, line, separator, usual_tabs) for number, line in lines]


def _row(number: int, line: str, separator: str, usual_tabs: int) -> Row:
    if separator == " ":
        return Row(number, line.split(), len(line.split()))
    parsed, _ = next(split_rows([line], separator, strict=False, skip_spaces=True))
    # In most TSV, quotes are only text. They enclose a tab only if that gives the usual width.
    if separator == "\t" and len(parsed) != usual_tabs + 1 and any("\t" in each for each in parsed):
        parsed = [*line.split("\t")]
    cells = [str(cell).strip() for cell in parsed]
    while cells and not cells[-1]:
        cells.pop()
    return Row(number, cells, len(parsed))
