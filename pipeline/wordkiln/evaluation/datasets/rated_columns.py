"""Finds the headings and the columns in a file of rated pairs that declares neither."""

import logging
import math
import re
from itertools import islice
from statistics import median_high

from wordkiln.corpus.formats.small_tables import Row
from wordkiln.storage.location import Location

log = logging.getLogger(__name__)

_SCORE_HEADING = re.compile(
    r"score|similarity(_score)?|sim|rating|simlex999|human \(mean\)", re.IGNORECASE
)
_MEAN_HEADING = re.compile(r"mean|(average|avg|mean|relatedness)[ _]score", re.IGNORECASE)
_ITEM_HEADING = re.compile(r"#?(word|sentence|text|term)[ _]?[12ab]", re.IGNORECASE)
# These also mark a row as headings, but do not choose the score column.
_ABOUT_SCORES = re.compile(
    r"score|sim|rating|related|human|mean|average|avg|gold|label|value|judg", re.IGNORECASE
)
_NUMBERED_ITEMS = re.compile(r"(\D*)1\t\1[2]|(.+[ _])a\t\2b", re.IGNORECASE)
# A malformed number, a spreadsheet's missing value, or a number with a letter for a digit.
_BROKEN_SCORE = re.compile(
    r"[-+.]?\d|#|-?(n/?a|nan|null|none|inf)$|.{1,2}[.,]\d|[-+]?[\d.,oil]{1,4}$(?<!oil)",
    re.IGNORECASE,
)
_THOUSANDS = re.compile(r"\d{1,3}(,\d{3})+\.\d+")
_LONGEST_HEADING = 3  # words
_HIGHEST_RATING = 100  # on any usual scale


def is_title(file: Location, row: Row) -> bool:
    """Whether a short first row is a title. A row of two cells is data that lacks a cell."""
    pieces = Row(row.line, re.split(r"[\s,;|]+", row.cells[0]))
    last = number_in(pieces, len(pieces.cells) - 1)
    has_other_separators = len(pieces.cells) > 2 and last is not None and last <= _HIGHEST_RATING
    if len(row.cells) > 1 or has_other_separators:
        return False
    log.warning("%s, line %d: took %.200r for a title", file, row.line, row.cells[0])
    return True


def starts_with_headings(
    file: Location, rows: list[Row], words: list[int], numbers: list[int]
) -> bool:
    """Whether the first row is headings. Unfamiliar ones may be bad data, and cause a warning."""
    first = rows[0]
    names = [name for name in map(first.cell, numbers) if _is_heading(name)]
    items = [first.cell(column) for column in words]
    if any(map(_ITEM_HEADING.fullmatch, items)):
        return bool(names)
    others = (column for column in range(len(first.cells)) if column not in words)
    looks_like_data = (
        any(number_in(first, column) is not None for column in others)  # a cell was split or lost
        or (len(rows) > 1 and all(len(first.cells) < len(row.cells) for row in rows[1:]))
        or any(len(item.split()) > _LONGEST_HEADING for item in items)
        or any(re.search(r"\d[.,]\d", name) and not _ABOUT_SCORES.search(name) for name in names)
    )
    if not names or looks_like_data:
        return any(map(_SCORE_HEADING.fullmatch, names))
    are_numbered = _NUMBERED_ITEMS.fullmatch("\t".join(items))
    if not any(map(_ABOUT_SCORES.search, names)) and not are_numbered:
        log.warning("%s, line %d: took %.200r for headings", file, *first[:2])
    return True


def heads_items(row: Row, columns: list[int]) -> bool:
    return all(_ITEM_HEADING.fullmatch(row.cell(column)) for column in columns)


def _is_heading(cell: str) -> bool:
    """A malformed score is not a heading, so its row is reported and never silently dropped."""
    return bool(re.search(r"[^\W\d_]", cell)) and not _BROKEN_SCORE.match(cell)


def kinds_of_column(rows: list[Row], sentences: bool) -> tuple[list[int], list[int]]:
    """Return the two columns of words, and those that may hold the score."""
    sample = rows[:100]
    # Only columns that half of the rows have are examined, so one very long row costs nothing.
    columns = range(median_high([len(row.cells) for row in sample] or [0]))
    numeric = [column for column in columns if _is_numeric(rows, column)]
    words = sorted(set(columns) - set(numeric))
    if sentences:  # without headings, they are the two longest columns
        words.sort(key=lambda column: -sum(len(row.cell(column)) for row in sample))
    headed = [at for at in columns if _ITEM_HEADING.fullmatch(sample[0].cell(at))]
    words = headed if len(headed) == 2 else sorted(words[:2])
    if len(words) < 2:  # the words are numbers too, such as product ids
        words = [0, 1]
    return words, [column for column in numeric if column not in words]


def _is_numeric(rows: list[Row], column: int) -> bool:
    """Blank cells do not count, because most rows of a SemEval file have no rating."""
    filled = [*islice((row for row in rows if row.cell(column) or column >= row.width), 100)]
    return 0 < len(filled) <= 2 * sum(number_in(row, column) is not None for row in filled)


def named_scores(headings: Row | None, numbers: list[int]) -> list[int]:
    """Return the columns of numbers whose heading says that they hold the score."""
    if headings:
        for pattern in (_SCORE_HEADING, _MEAN_HEADING):
            if named := [column for column in numbers if pattern.fullmatch(headings.cell(column))]:
                return named
    return []


def likely_scores(words: list[int], numbers: list[int], headings: Row | None) -> list[int]:
    """Return the columns that may hold the score. Numbers before the words are usually an index."""
    return named_scores(headings, numbers) or [at for at in numbers if at > words[0]] or numbers


def number_in(row: Row, column: int) -> float | None:
    cell = row.cell(column)
    try:  # a comma is a decimal mark, unless a point follows it
        number = float(cell.replace(",", "" if _THOUSANDS.fullmatch(cell) else "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None
