"""Finds the row of headings in a CSV or TSV file, below any title."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from wordkiln.config.sections import InputSettings
from wordkiln.corpus.columns import names_the_text
from wordkiln.corpus.delimited import ParseError, split_rows
from wordkiln.corpus.long_text import LongText
from wordkiln.errors import InputError
from wordkiln.storage.location import Location

DECLARED_SEPARATOR = re.compile(r'"?sep=([,;\t|])"?[,;\t\s]*', re.IGNORECASE)  # as in Excel
_LINES_SEARCHED = 50


class Headings(NamedTuple):
    line: int  # from 0
    separator: str
    titles: int  # the rows above, apart from blank ones and `sep=`


class _Row(NamedTuple):
    line: int
    separator: str
    cells: list[str]

    @property
    def width(self) -> int:
        """A spreadsheet pads a title with empty cells."""
        return max((at for at, cell in enumerate(self.cells, 1) if cell.strip()), default=0)

    @property
    def numbers(self) -> int:
        return sum(cell.strip().isdigit() for cell in self.cells)


def find_headings(
    file: Location, top: Sequence[str | LongText], separators: str, settings: InputSettings
) -> Headings:
    """`top` is the file's first lines. The first of `separators` that a row has is its own."""
    lines = [*map(str, takewhile(lambda line: isinstance(line, str), top[:_LINES_SEARCHED]))]
    declared = DECLARED_SEPARATOR.fullmatch(lines[0]) if lines else None
    start, separators = (1, declared[1]) if declared else (0, separators)
    rows = [row for row in _rows(lines, start, separators, settings) if row.width]
    if not rows:
        first = next((line for line in top[start:] if not line.isspace()), "")
        return Headings(start, _separator(first, separators), 0)
    named = [at for at, row in enumerate(rows) if names_the_text(row.cells, settings)]
    below_titles = [at for at in named if at and _heads_a_table(rows, at, settings)]
    if named[:1] == [0]:  # a title may itself be a word such as `Content`
        wider = (at for at in below_titles if rows[at].separator == rows[0].separator)
        at = next((at for at in wider if rows[at].width > rows[0].width == 1), 0)
    elif below_titles:
        at = below_titles[0]
    elif named:
        heading = next(cell for cell in rows[named[0]].cells if names_the_text([cell], settings))
        raise InputError(
            f"{file}: its headings may be in line {rows[0].line + 1} or {rows[named[0]].line + 1}",
            f"set input.column to one of {', '.join(map(repr, rows[0].cells)):.300} for the first, "
            f"or to {heading!r} for the second",
        )
    else:  # the error will list this row
        at = next((at for at, row in enumerate(rows) if row.width > 1), 0)
    return Headings(rows[at].line, rows[at].separator, at)


def _heads_a_table(rows: Sequence[_Row], at: int, settings: InputSettings) -> bool:
    """Otherwise it may be a row of data, in which a cell happens to be `text`."""
    row = rows[at]
    below = next((each for each in rows[at + 1 :] if each.separator == row.separator), row)
    if settings.column:
        return True
    if row.numbers or len(below.cells) < row.width or (below is row and at + 1 < len(rows)):
        return False
    if below.numbers and row.width > 1:
        return True
    if row.width == 1:
        return at == 1 or row.line > rows[at - 1].line + 1
    return all(each.width < row.width or len(each.cells) > len(row.cells) for each in rows[:at])


def _rows(
    lines: Sequence[str], start: int, separators: str, settings: InputSettings
) -> Iterator[_Row]:
    quote, escape = None if settings.quoted is False else '"', "\\" if settings.backslash else None
    with suppress(ParseError):  # reported when the file is read
        while start < len(lines):
            separator = _separator(lines[start], separators)
            cells, length = next(split_rows(lines[start:], separator, quote, escape, strict=False))
            yield _Row(start, separator, [*map(str, cells)])
            start += length


def _separator(line: str | LongText, separators: str) -> str:
    return next((each for each in separators if each in line), separators[0])
