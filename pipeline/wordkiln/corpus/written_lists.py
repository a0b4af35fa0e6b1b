"""Reads a list that was written out as text, such as `['a1', 'b2']` in a CSV cell."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.text.arrow import TOKEN_LISTS
from wordkiln.text.cell_errors import CellError, within_lists
from wordkiln.text.ids import plain_ids

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_NUMBER = r"-?\d++(?:\.\d*+)?(?:[eE][-+]?\d++)?"
_MISSING = "None|NULL|null|nan|NaN|<NA>"
_FLAG = "[Tt]rue|[Ff]alse"
_CUT = "..."
# NumPy prints an item of a list as `np.int64(17)`, and an array without commas.
_UNQUOTED = rf"(?:{_NUMBER}|{_MISSING}|{_FLAG}|\.\.\.)(?![^\s,)\]}}])"
_ITEM = rf"(?:(?:np\.\w+|UUID|Decimal)\()?({_QUOTED}|{_UNQUOTED})\)?"
_ITEMS = re.compile(rf"\s*+(?:{_ITEM}\s*+,?\s*+)*+", re.DOTALL)
_ONE_ITEM = re.compile(_ITEM, re.DOTALL)
# PostgreSQL, DuckDB and Spark quote an item only if they must.
_BARE_ITEM = re.compile(rf"\s*+({_QUOTED}(?=\s*(?:,|$))|[^,]+)", re.DOTALL)
_IN_BRACKETS = r"(?s)^\s*(\[.*\]|\{.*\}|\(.*,.*\))\s*$"

_BareWords = Literal["items", "text", "refused"]  # what `[a1, b2]` is taken for


def written_lists(cells: pa.StringArray, exact: bool | None) -> pa.ListArray | None:
    """Return the list in each cell, or null for other cells. None means that there is no list.

    `exact` is `input.exact_ids`. `[a1, b2]` could also be one item, so it has to be set for that.
    """
    if exact:
        return None
    return _lists(cells, bare_words="refused" if exact is None else "items", are_ids=True)


def unmistakable_lists(cells: pa.StringArray, are_ids: bool) -> pa.ListArray | None:
    """Like `written_lists`, but brackets around bare words are text, as in `[laughter]`.

    Unless the items are ids, so are brackets around numbers.
    """
    return _lists(cells, bare_words="text", are_ids=are_ids)


def lists_or(lists: pa.ListArray | None, others: pa.ListArray) -> pa.ListArray:
    """Take the written list of each cell, or else the one in `others`."""
    return others if lists is None else pc.if_else(lists.is_valid(), lists, others)


def as_single_items(cells: pa.StringArray) -> pa.ListArray:
    """Make a list of each cell. That of a null is empty."""
    has_item = cells.is_valid()
    offsets = np.concatenate([[0], np.cumsum(has_item)]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, cells.filter(has_item))


def _lists(cells: pa.StringArray, bare_words: _BareWords, are_ids: bool) -> pa.ListArray | None:
    in_brackets = pc.match_substring_regex(cells, _IN_BRACKETS).fill_null(False)
    if not in_brackets.true_count:
        return None
    rows = np.flatnonzero(in_brackets)
    parsed: list[list[str] | None] = [None] * len(cells)
    for row, cell in zip(rows.tolist(), cells.take(rows).to_pylist(), strict=True):
        parsed[row] = _items_in(cell.strip(), row, bare_words, are_ids)
    lists = pa.array(parsed, TOKEN_LISTS)
    if lists.null_count == len(lists):
        return None
    return with_plain_ids(lists, None) if are_ids else lists


def with_plain_ids(lists: pa.ListArray, exact: bool | None) -> pa.ListArray:
    """Apply `plain_ids` to the items of each list."""
    with within_lists(lists):
        items = plain_ids(lists.flatten(), exact)
    offsets = np.asarray(lists.offsets) - lists.offsets[0].as_py()
    return pa.ListArray.from_arrays(offsets, items, TOKEN_LISTS, mask=lists.is_null())


def _items_in(cell: str, row: int, bare_words: _BareWords, are_ids: bool) -> list[str] | None:
    inside = cell[1:-1]
    if _ITEMS.fullmatch(inside):
        written = _ONE_ITEM.findall(inside)
        has_quotes = any(item[0] in "'\"" for item in written)
        if written == [_CUT] or (written and not has_quotes and not are_ids):
            return None
    elif bare_words == "items" and cell[0] != "(":
        written = [item.strip() for item in _BARE_ITEM.findall(inside)]
    elif (
        bare_words == "refused" and cell[0] != "(" and re.fullmatch(r"[^\s,][^,]*(,[^,]+)+", inside)
    ):
        raise CellError(
            row,
            f"{cell!r:.60} may be a list without quotes, or one item",
            "set input.exact_ids to false for a list, or to true for one item",
        )
    else:
        return None
    if _CUT in written:
        cause = f"{cell!r:.60} is a list that was printed without its middle"
        raise CellError(row, cause, "save the lists as Parquet or JSON Lines")
    try:
        return [_unquoted(item) for item in written if not re.fullmatch(_MISSING, item)]
    except (SyntaxError, ValueError):
        raise CellError(row, f"{cell!r:.60} is a list with a broken escape") from None


def _unquoted(item: str) -> str:
    if not re.fullmatch(_QUOTED, item, re.DOTALL):
        return item.removesuffix(".") if re.fullmatch(r"-?\d+\.", item) else item  # NumPy's `17.`
    if "\\" not in item:
        return item[1:-1]
    text = None
    with suppress(ValueError):
        text = json.loads(item)
    if text is None:
        with warnings.catch_warnings(action="ignore"):  # about an unknown escape
            text = ast.literal_eval(item)
    return str(text.encode().decode())  # refuses half of a surrogate pair
