"""Reads rated pairs of words or sentences."""

import logging
import re
from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from wordkiln.corpus.formats.small_tables import Row, is_only_an_index, read_rows
from wordkiln.errors import Advice, InputError
from wordkiln.evaluation.datasets import rated_columns
from wordkiln.evaluation.datasets.answer_files import answer_file, with_answers
from wordkiln.evaluation.datasets.layouts import Layout, known_layout, resolve_columns
from wordkiln.evaluation.datasets.rated_columns import number_in, starts_with_headings
from wordkiln.evaluation.similarity import SentenceSet, SimilaritySet
from wordkiln.storage.location import Location

log = logging.getLogger(__name__)

_MEANINGS = ("the first item", "the second item", "the score")


class _Table(NamedTuple):
    rows: list[Row]  # of data
    columns: Sequence[int]  # of the two items and the score
    has_headings: bool = True
    tag: str = ""  # as in `Layout`


class Detected(NamedTuple):
    """What the rows of a file say about its columns, which are counted from 0."""

    above: list[Row]  # the short rows above the table
    headings: Row | None
    rows: list[Row]  # of data
    items: list[int]
    scores: list[int]  # the columns that are likely to hold the score
    numbers: list[int]  # all columns of numbers
    layout: Layout | None


def read_rated_rows(file: Location, sentences: bool, keep_margin: bool = False) -> list[Row]:
    return read_rows(file, 3, "\t;,|" if sentences else "\t;,| :", keep_margin)


def read_similarity(
    file: Location, sentences: bool = False, declared: Sequence[str] = ()
) -> SimilaritySet:
    """Read two words, or two sentences, and a score a row. A title and headings may come first."""
    rows = read_rated_rows(file, sentences, keep_margin=bool(declared))
    if declared:
        table = _as_declared(file, rows, declared)
    elif (answers := answer_file(file)) and not rated_columns.kinds_of_column(rows, sentences)[1]:
        joined = with_answers(file, answers)
        rows = [Row(line, [answer.strip(), *text.split("\t")], 3) for line, text, answer in joined]
        table = _Table(rows, (1, 2, 0))
    else:
        table = _as_detected(file, detect_columns(file, rows, sentences))
    pairs, ratings, skipped = _rated_pairs(file, table, "sentences" if sentences else "words")
    untag = partial(re.sub, table.tag, "")
    untagged = [(untag(first), untag(second)) for first, second in pairs] if table.tag else None
    kind = SentenceSet if sentences else SimilaritySet
    return kind(pairs, np.array(ratings), skipped, untagged)


def _as_declared(file: Location, rows: list[Row], declared: Sequence[str]) -> _Table:
    columns, rows = resolve_columns(file, rows, declared, _MEANINGS)
    if not all(map(str.isdecimal, declared)):
        return _Table(rows, columns)
    above = list(takewhile(lambda row: len(row.cells) < 2, rows))
    rows = [row for row in above if not rated_columns.is_title(file, row)] + rows[len(above) :]
    has_headings = bool(rows) and (
        rated_columns.heads_items(rows[0], columns[:2])
        or starts_with_headings(file, rows, columns[:2], columns[2:])
    )
    return _Table(rows[has_headings:], columns, has_headings)


def _as_detected(file: Location, detected: Detected | None) -> _Table:
    if not detected:
        return _Table([], ())
    if len(detected.scores) > 1:
        listed = ", ".join(str(column + 1) for column in detected.numbers)
        how = f"name the two items and the score, as in evaluation.columns='{file.name}=1,2,5'"
        advice = Advice(f"{how} (columns= for evaluate)", f"{how} (--columns for `evaluate`)")
        raise InputError(f"{file} has numbers in columns {listed}", advice)
    has_headings = detected.headings is not None
    above = [] if has_headings else detected.above
    short = [row for row in above if not rated_columns.is_title(file, row)]
    tag = detected.layout.tag if detected.layout else ""
    return _Table(short + detected.rows, detected.items + detected.scores, has_headings, tag)


def detect_columns(file: Location, rows: list[Row], sentences: bool) -> Detected | None:
    """Find the columns by the headings, a known layout or the cells. None means no numbers."""
    above = list(takewhile(lambda row: len(row.cells) < 3 and not _lacks_last_cell(row), rows))
    rows = rows[len(above) :]
    items, numbers = rated_columns.kinds_of_column(rows, sentences)
    if not numbers:
        return None
    layout = None if rated_columns.named_scores(rows[0], numbers) else known_layout(rows)
    if layout:
        items = list(layout.columns[:2])
        scores = [layout.columns[2]]
        is_marked = rows[0].cells[0].startswith("#") and not layout.fits(rows[0])
        has_headings = is_marked or starts_with_headings(file, rows, items, scores)
        if layout.is_strict:
            layout.require(file, rows[has_headings:])
    else:
        has_headings = starts_with_headings(file, rows, items, numbers)
        scores = rated_columns.likely_scores(items, numbers, rows[0] if has_headings else None)
    headings = rows[0] if has_headings else None
    return Detected(above, headings, rows[has_headings:], items, scores, numbers, layout)


def _lacks_last_cell(row: Row) -> bool:
    """Tell a row without a score from a padded title, which has one cell or is a label."""
    return row.width >= 3 and len(row.cells) == 2 and not row.cells[0].endswith(":")


def _rated_pairs(
    file: Location, table: _Table, unit: str
) -> tuple[list[tuple[str, str]], list[float], int]:
    """Return the pairs, their ratings, and the number of rows whose rating is empty."""
    pairs: list[tuple[str, str]] = []
    ratings = []
    unrated = []
    for row in table.rows:
        first, second, score = table.columns
        pair = (row.cell(first), row.cell(second))
        rating = number_in(row, score)
        is_blank = not row.cell(score) and score < row.width and all(pair) == any(pair)
        if is_blank or is_only_an_index(row):
            unrated.append(row.line)
        elif rating is None or not all(pair):
            hint = "; start a title with '# '" if not pairs and not table.has_headings else ""
            raise InputError(
                f"{file}, line {row.line}: expected two {unit} and, in column {score + 1}, "
                f"a score, not {row.cells!r:.200}{hint}"
            )
        else:
            pairs.append(pair)
            ratings.append(rating)
    if not pairs:
        raise InputError(f"{file} has no row of two {unit} and a score")
    if unrated:
        log.warning(
            "%s: skipped rows without a rating: %d, the first in line %d",
            *(file, len(unrated), unrated[0]),
        )
    return pairs, ratings, len(unrated)
