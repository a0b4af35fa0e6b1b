"""Finds the row of headings in a CSV or TSV file, below any title."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from operator import length_hint
from typing import NamedTuple

from wordkiln.config.sections import InputSettings
from wordkiln.corpus.columns import names_the_text
from wordkiln.corpus.formats.dialect import (
    Dialect,
    ParseError,
    choose_separator,
    declared_separator,
    filled_width,
)
from wordkiln.errors import InputError
from wordkiln.storage.location import Location

LINES_SEARCHED = 50


class Headings(NamedTuple):
    line: int  # from 0
    dialect: Dialect
    titles: int  # the rows above, apart from blank ones and `sep=`


class _Row(NamedTuple):
    line: int
    separator: str
    cells: list[str]

    @property
    def width(self) -> int:
        return filled_width(self.cells)

    @property
    def numbers(self) -> int:
        return sum(cell.strip().isdigit() for cell in self.cells)


def find_headings(
    file: Location, lines: Sequence[str], separators: str, settings: InputSettings
) -> Headings:
    """Find the headings among a file's first lines. Their separator is that of the table."""
    declared = declared_separator(lines[0]) if lines else None
    start = 1 if declared else 0
    separators = declared or separators
    rows = [row for row in _rows(lines[:LINES_SEARCHED], start, separators, settings) if row.width]
    if not rows:
        return Headings(start, _dialect(separators[0], settings), titles=0)
    at = _place_of_headings(file, rows, settings)
    return Headings(rows[at].line, _dialect(rows[at].separator, settings), titles=at)


def _place_of_headings(file: Location, rows: Sequence[_Row], settings: InputSettings) -> int:
    named = [at for at, row in enumerate(rows) if names_the_text(row.cells, settings)]
    if not named:  # the error about the columns will list this row
        return next((at for at, row in enumerate(rows) if row.width > 1), 0)
    below_titles = [at for at in named if at and _heads_a_table(rows, at, settings)]
    if named[0] == 0:  # a title may itself be a word such as `Content`
        alike = (at for at in below_titles if rows[at].separator == rows[0].separator)
        return next((at for at in alike if rows[at].width > rows[0].width == 1), 0)
    if below_titles:
        return below_titles[0]
    first = rows[0]
    second = rows[named[0]]
    heading = next(cell for cell in second.cells if names_the_text([cell], settings))
    raise InputError(
        f"{file}: its headings may be in line {first.line + 1} or {second.line + 1}",
        f"set input.column to one of {', '.join(map(repr, first.cells)):.300} for the first, "
        f"or to {heading!r} for the second",
    )


def _heads_a_table(rows: Sequence[_Row], at: int, settings: InputSettings) -> bool:
    """Tell headings from a row of data in which a cell happens to be `text`."""
    if settings.column:
        return True
    row = rows[at]
    below = next((later for later in rows[at + 1 :] if later.separator == row.separator), row)
    if row.numbers or len(below.cells) < row.width or (below is row and at + 1 < len(rows)):
        return False
    if below.numbers and row.width > 1:
        return True
    if row.width == 1:
        return at == 1 or row.line > rows[at - 1].line + 1
    return all(title.width < row.width or len(title.cells) > len(row.cells) for title in rows[:at])


def _rows(
    lines: Sequence[str], start: int, separators: str, settings: InputSettings
) -> Iterator[_Row]:
    """Split each row at its own separator, because a title need not have that of the table."""
    with suppress(ParseError):  # reported when the file is read
        while start < len(lines):
            present = "".join(mark for mark in separators if mark in lines[start])
            separator = choose_separator([lines[start]], present or separators)
            remaining = iter(lines[start:])
            cells = next(_dialect(separator, settings)._replace(strict=False).rows(remaining))
            yield _Row(start, separator, cells)
            start = len(lines) - length_hint(remaining)


def _dialect(separator: str, settings: InputSettings) -> Dialect:
    return Dialect(separator, quoted=settings.quoted is not False, backslash=settings.backslash)
