"""Reads the small tables that evaluation sets come as."""

import csv
from typing import NamedTuple

from wordkiln.errors import InputError
from wordkiln.storage import Location

LARGEST_FILE = 100 << 20


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def read_rows(file: Location, columns: int) -> list[Row]:
    """The rows that are not empty or `#` comments, without the empty cells around them.

    Cells are separated by tabs, semicolons, commas or spaces: by the first of these that gives
    the most rows at least `columns` cells.
    """
    if file.describe().size > LARGEST_FILE:
        raise InputError(f"{file} is over {LARGEST_FILE >> 20} MB, too large for an evaluation set")
    lines = [
        (number, line)
        for number, line in enumerate(file.read_text().split("\n"), 1)
        if line.strip(" \t;,") and not line.lstrip(' "').startswith("#")
    ]
    try:
        readings = [
            [Row(number, _cells(line, separator)) for number, line in lines]
            for separator in "\t;, "
        ]
    except csv.Error as error:
        raise InputError(f"{file} is not a table: {error}") from None
    best = max(readings, key=lambda rows: sum(len(row.cells) >= columns for row in rows))
    rows = [row for row in best if row.cells]
    while rows and not any(row.cells[0] for row in rows):
        rows = [Row(line, cells[1:]) for line, cells in rows]
    return rows


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split()
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells
