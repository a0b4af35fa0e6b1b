"""Reads a table of item ids and their names, which the report shows in place of the ids."""

import unicodedata
from collections.abc import Sequence
from statistics import mode

from wordkiln.config.sections import InputSettings
from wordkiln.corpus.columns import ITEM_COLUMNS, fold_name
from wordkiln.corpus.file_formats import separator_as_in_training
from wordkiln.corpus.formats.small_tables import Row, ids_in, read_rows
from wordkiln.errors import InputError
from wordkiln.evaluation.datasets.layouts import resolve_columns
from wordkiln.storage.location import Location

_NAME_COLUMNS = ("name", "title", "item_name", "product_name", "description")
_LINES_SEARCHED = 10


def read_item_names(
    file: Location, declared: Sequence[str], trained_on: InputSettings
) -> dict[str, str]:
    """An id keeps its first name. Ids are headed and spelled as in the training data."""
    separator = separator_as_in_training(file, trained_on)
    separators = [separator] if separator and separator != " " else "\t;,|"
    rows = read_rows(file, 2, separators, keep_margin=bool(declared))
    if not (rows := [row for row in rows if len(row.cells) > 1]):
        advice = "put a comma or a tab between an id and its name"
        raise InputError(f"{file} has no row with an id and a name", advice)
    if declared:
        (ids, names), rows = resolve_columns(file, rows, declared, ("the id", "the name"))
    else:
        (ids, names), rows = _find_columns(file, rows, trained_on.column or "")
    named = [row for row in rows if row.cell(ids) and row.cell(names)]
    keys = [row.cell(ids) for row in named] if trained_on.exact_ids else ids_in(file, named, ids)
    # The last column takes the rest of the row, because a name may have commas without quotes.
    end = None if named and names + 1 == mode(row.width for row in named) else names + 1
    values = (", ".join(row.cells[names:end]) for row in reversed(named))
    as_typed = (unicodedata.normalize("NFC", " ".join(name.split())) for name in values)
    return dict(zip(reversed(keys), as_typed, strict=True))


def _find_columns(file: Location, rows: list[Row], item_column: str) -> tuple[list[int], list[Row]]:
    for at, row in enumerate(rows[:_LINES_SEARCHED]):
        headings = [*map(fold_name, row.cells)]
        names = [headings.index(name) for name in _NAME_COLUMNS if name in headings]
        known = (fold_name(item_column), *ITEM_COLUMNS, "id")
        ids = [headings.index(name) for name in known if name and name in headings]
        ids = ids or [place for place, name in enumerate(headings) if name.endswith(("id", "code"))]
        if names and ids:
            return [ids[0], names[0]], rows[at + 1 :]
    if mode(len(row.cells) for row in rows) > 2:
        advice = f"declare the id and the name in evaluation.columns, as in {file.name}=1,2"
        raise InputError(f"{file} has several columns", advice)
    is_heading = not any(map(str.isdigit, rows[0].cells[0])) and rows[-1].cells[0].endswith(".0")
    return [0, 1], rows[is_heading:]  # any other heading does no harm, as unknown ids are ignored
