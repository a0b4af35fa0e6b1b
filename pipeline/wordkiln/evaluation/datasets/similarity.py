"""Reads rated pairs of words or sentences."""

import logging
import re
from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from wordkiln.corpus.small_tables import Row, is_only_an_index, read_rows
from wordkiln.errors import InputError
from wordkiln.evaluation.datasets import rated_columns
from wordkiln.evaluation.datasets.answer_files import answer_file, with_answers
from wordkiln.evaluation.datasets.layouts import known_layout, resolve_columns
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


def read_similarity(
    file: Location,
    score_column: int | None = None,
    sentences: bool = False,
    declared: Sequence[str] = (),
    is_one_of_several: bool = False,
) -> SimilaritySet:
    """Read two words, or two sentences, and a score a row. A title and headings may come first."""
    rows = read_rows(file, 3, "\t;,|" if sentences else "\t;,| :", keep_margin=bool(declared))
    if declared:
        table = _as_declared(file, rows, declared)
    elif (answers := answer_file(file)) and not rated_columns.kinds_of_column(rows, sentences)[1]:
        joined = with_answers(file, answers)
        rows = [Row(line, [answer.strip(), *text.split("\t")], 3) for line, text, answer in joined]
        table = _Table(rows, (1, 2, 0))
    else:
        table = _as_detected(file, rows, sentences, score_column, is_one_of_several)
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


def _as_detected(
    file: Location, rows: list[Row], sentences: bool, chosen: int | None, is_shared: bool
) -> _Table:
    """`chosen` is the setting score_column, and `is_shared` says that it serves other files too."""
    above = list(takewhile(lambda row: len(row.cells) < 3 and not _lacks_last_cell(row), rows))
    rows = rows[len(above) :]
    words, numbers = rated_columns.kinds_of_column(rows, sentences)
    if not numbers:
        return _Table([], ())
    layout = None if rated_columns.named_scores(rows[0], numbers) else known_layout(rows)
    if layout:
        words, likely = [*layout.columns[:2]], [layout.columns[2]]
        is_marked = rows[0].cells[0].startswith("#") and not layout.fits(rows[0])
        has_headings = is_marked or starts_with_headings(file, rows, words, likely)
        if layout.is_strict:
            layout.require(file, rows[has_headings:])
    else:
        has_headings = starts_with_headings(file, rows, words, numbers)
        likely = rated_columns.likely_scores(words, numbers, rows[0] if has_headings else None)
    # Beside a set whose layout is known, the setting is meant for the other files.
    chosen = None if layout and is_shared else chosen
    score = rated_columns.choose_score(file, likely, numbers, chosen, is_shared)
    short = [] if has_headings else [row for row in above if not rated_columns.is_title(file, row)]
    tag = layout.tag if layout else ""
    return _Table(short + rows[has_headings:], [*words, score], has_headings, tag)


def _lacks_last_cell(row: Row) -> bool:
    """A spreadsheet pads a title in the same way, but a title has one cell, or is a label."""
    return row.width >= 3 and len(row.cells) == 2 and not row.cells[0].endswith(":")


def _rated_pairs(
    file: Location, table: _Table, unit: str
) -> tuple[list[tuple[str, str]], list[float], int]:
    """The pairs, their ratings, and the number of rows whose cell for the rating is empty."""
    pairs, ratings, unrated = list[tuple[str, str]](), [], []
    for row in table.rows:
        first, second, score = table.columns
        pair, rating = (row.cell(first), row.cell(second)), number_in(row, score)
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
