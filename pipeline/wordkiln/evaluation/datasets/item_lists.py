"""Reads a list of item ids, such as the candidates of a recommendation."""

import csv

from wordkiln.errors import InputError
from wordkiln.evaluation.datasets.delimited import LARGEST_FILE
from wordkiln.storage.location import Location


def read_items(file: Location) -> list[str]:
    """A line is one id, whatever it holds. A heading does no harm, as unknown ids are ignored."""
    lines = [line.strip() for line in file.read_text(LARGEST_FILE).split("\n")]
    if file.suffix not in (".csv", ".tsv"):
        return [line for line in lines if line]
    separator = next((each for each in "\t;" if each in "".join(lines[:50])), ",")
    try:
        rows = [
            [cell.strip() for cell in row if cell.strip()]
            for row in csv.reader(lines, delimiter=separator)
        ]
    except csv.Error as error:
        raise InputError(f"{file} is not a table: {error}") from None
    if wide := next((number for number, row in enumerate(rows, 1) if len(row) > 1), None):
        raise InputError(f"{file}, line {wide}: several columns", "keep only the column of ids")
    return [cell for row in rows for cell in row]
