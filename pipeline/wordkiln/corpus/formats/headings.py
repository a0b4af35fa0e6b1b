"""Finds the row of headings in a CSV or TSV file, below any title. A file may have none."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from operator import length_hint
from statistics import mode
from typing import NamedTuple

from wordkiln.config.sections import InputSettings
from wordkiln.corpus.columns import are_numbered, given_columns, is_usual_heading, names_the_text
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
_NUMBER = re.compile(r"\s*-?\d[-+\d.,:eE/ TZ]*")  # or a time


class Headings(NamedTuple):
    line: int  # from 0
    dialect: Dialect
    titles: int  # the rows above, apart from blank ones and `sep=`
    unheaded_columns: int = 0  # their number, if the file has no headings and `line` is data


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
    file: Location, lines: Sequence[str], separators: Sequence[str], settings: InputSettings
) -> Headings:
    """Find the headings among a file's first lines. Their separator is that of the table."""
    declared = declared_separator(lines[0]) if lines else None
    start = 1 if declared else 0
    separators = [given] if (given := settings.separator or declared) else separators
    rows = [row for row in _rows(lines[:LINES_SEARCHED], start, separators, settings) if row.width]
    if not rows:
        return Headings(start, _dialect(separators[0], settings), titles=0)
    if settings.headings is False or are_numbered(settings):
        separator = choose_separator(lines[start:], separators)
        rows = [row for row in _rows(lines, start, [separator], settings) if row.width]
        width = mode(len(row.cells) for row in rows)
        dialect = _dialect(separator, settings)
        at = _place_among_numbered(file, rows, width, settings)
        if at is None:
            return Headings(start, dialect, titles=0, unheaded_columns=width)
        return Headings(rows[at].line, dialect, titles=at)
    at = _place_of_headings(file, rows, settings)
    return Headings(rows[at].line, _dialect(rows[at].separator, settings), titles=at)


def _place_among_numbered(
    file: Location, rows: Sequence[_Row], width: int, settings: InputSettings
) -> int | None:
    """Columns by number suggest that there are no headings. Return their place if there are."""
    if settings.headings is False:
        return None
    at = next(at for at, row in enumerate(rows) if len(row.cells) == width)
    cells = [cell.strip() for cell in rows[at].cells]
    given = given_columns(settings)
    are_names = set(given) <= set(cells)
    if settings.headings or (are_names and max(map(int, given)) > width):  # such as `2024`
        return at
    counted = [str(number) for number in range(width)]
    if are_names and cells in (counted, ["", *counted[:-1]]):  # as pandas heads unnamed columns
        raise InputError(
            f"{file}, line {rows[at].line + 1}: {','.join(cells):.60} may be headings or data",
            "set input.headings to true or false",
        )
    if any(_NUMBER.fullmatch(cell) for cell in cells):
        return None
    below = [row.cells for row in rows[at + 1 :] if len(row.cells) == width]
    columns = [[cell.strip() for cell in column] for column in zip(*below, strict=True)]
    has_numbers = any(all(map(_NUMBER.fullmatch, column)) for column in columns)
    recurs = any(cell in column for cell, column in zip(cells, columns, strict=False))
    return at if (has_numbers and not recurs) or any(map(is_usual_heading, cells)) else None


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
    lines: Sequence[str], start: int, separators: Sequence[str], settings: InputSettings
) -> Iterator[_Row]:
    """Split each row at its own separator, because a title need not have that of the table."""
    with suppress(ParseError):  # reported when the file is read
        while start < len(lines):
            present = [mark for mark in separators if mark in lines[start]]
            separator = choose_separator([lines[start]], present or separators)
            remaining = iter(lines[start:])
            cells = next(_dialect(separator, settings)._replace(strict=False).rows(remaining))
            yield _Row(start, separator, cells)
            start = len(lines) - length_hint(remaining)


def _dialect(separator: str, settings: InputSettings) -> Dialect:
    return Dialect(separator, quoted=settings.quoted is not False, backslash=settings.backslash)
