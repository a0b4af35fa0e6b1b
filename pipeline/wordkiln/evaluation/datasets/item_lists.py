"""Reads a list of item ids, such as the candidates of a recommendation."""

from wordkiln.corpus.columns import ITEM_COLUMNS, fold_name
from wordkiln.corpus.formats.dialect import Dialect, ParseError, choose_separator
from wordkiln.corpus.formats.small_tables import LARGEST_FILE
from wordkiln.errors import InputError
from wordkiln.storage.location import Location


def read_items(file: Location) -> list[str]:
    """Read an id from each line or row. A heading does no harm, as unknown ids are ignored."""
    lines = [line.strip() for line in file.read_text(LARGEST_FILE).split("\n")]
    if file.suffix not in (".csv", ".tsv"):
        return [line for line in lines if line]
    try:
        dialect = Dialect(choose_separator(lines, ",\t;"), strict=False)
        rows = [[cell.strip() for cell in cells] for cells in dialect.rows(lines)]
    except ParseError as error:
        raise InputError(f"{file} is not a table: {error}") from None
    filled = [[cell for cell in row if cell] for row in rows]
    if not (wide := next((number for number, row in enumerate(filled, 1) if len(row) > 1), None)):
        return [cell for row in filled for cell in row]
    named = [at for at, name in enumerate(rows[wide - 1]) if fold_name(name) in ITEM_COLUMNS]
    if len(named) != 1:
        advice = "keep only the column of ids, or give it the heading `item`"
        raise InputError(f"{file}, line {wide}: several columns", advice)
    return [row[named[0]] for row in rows[wide:] if len(row) > named[0] and row[named[0]]]
