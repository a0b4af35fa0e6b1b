"""Splits delimited text into cells. Corpora, test sets and lists of words all share these rules."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from wordkiln.corpus import splits

ParseError = csv.Error

_DECLARED_SEPARATOR = re.compile(r'"?sep=([,;\t|])"?[,;\t\s]*', re.IGNORECASE)
_LINES_SAMPLED = 1000
_IN_NO_TEXT = "\ud800"


class Dialect(NamedTuple):
    separator: str  # a space stands for any white space, and then quotes are text
    quoted: bool = True
    backslash: bool = False  # whether it escapes the next character
    strict: bool = True  # whether broken quoting is an error
    skips_spaces: bool = False  # after a separator, so that a quote may follow them

    def rows(self, lines: Iterable[str]) -> Iterator[list[str]]:
        """Yield the cells of each row. No line is taken before its row is asked for."""
        if self.separator == " ":
            return (line.split() for line in lines)
        if len(self.separator) > 1:
            return self._rows_by_stand_in(lines)
        csv.field_size_limit(splits.LARGEST_RECORD)
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar='"' if self.quoted else None,
            escapechar="\\" if self.backslash else None,
            strict=self.strict,
            skipinitialspace=self.skips_spaces,
        )

    def _rows_by_stand_in(self, lines: Iterable[str]) -> Iterator[list[str]]:
        """The csv module takes only one character as the separator."""
        replaced = (line.replace(self.separator, _IN_NO_TEXT) for line in lines)
        for cells in self._replace(separator=_IN_NO_TEXT).rows(replaced):
            yield [cell.replace(_IN_NO_TEXT, self.separator) for cell in cells]


def cells_in(line: str, separator: str, quoted: bool = True) -> list[str]:
    """Split one line by itself, and trim its cells. Broken quotes are no error."""
    if '"' not in line and separator != " " and line.strip():  # several times as fast
        return [cell.strip() for cell in line.split(separator)]
    dialect = Dialect(separator, quoted, strict=False, skips_spaces=True)
    return [cell.strip() for cell in next(dialect.rows([line]))]


def filled_width(cells: Sequence[str]) -> int:
    """Count the cells up to the last that is not blank. Spreadsheets pad short rows."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def declared_separator(first_line: str) -> str | None:
    """Return the separator that a line such as Excel's `sep=;` names."""
    declaration = _DECLARED_SEPARATOR.fullmatch(first_line)
    return declaration[1] if declaration else None


def choose_separator(lines: Sequence[str], candidates: Sequence[str], columns: int = 2) -> str:
    """Return the first candidate that splits the most lines into at least `columns` cells.

    `csv.Sniffer` will not do: it looks for a character that every line has equally often, which
    title rows, short rows and decimal commas all defeat.
    """

    def has_columns(line: str, separator: str) -> bool:
        cells = cells_in(line, separator)
        return len(cells) >= columns and filled_width(cells) >= min(2, columns)

    def lines_split_by(separator: str) -> int:
        return sum(has_columns(line, separator) for line in lines[:_LINES_SAMPLED])

    return max(candidates, key=lines_split_by)
