"""Reads analogy questions.

Google's layout has four words a line, and `: name` before each section. The BATS layout has one
file a section, with a word and its answers, separated by slashes, on each line.
"""

import logging
import re
from collections.abc import Sequence
from itertools import permutations

from wordkiln.corpus.files import find_files_in
from wordkiln.corpus.formats.small_tables import Row, is_only_an_index, read_rows
from wordkiln.errors import InputError
from wordkiln.evaluation.analogy import AnalogySet, Pair
from wordkiln.evaluation.datasets.answer_files import answer_file, with_answers
from wordkiln.evaluation.datasets.layouts import resolve_columns
from wordkiln.storage.archives import as_folder
from wordkiln.storage.location import Location

log = logging.getLogger(__name__)

_Sections = dict[str, list[tuple[Pair, Pair]]]

_MEANINGS = ("a", "b", "c", "the answer d")
_NAME = r"(?:w|word|term|wort|mot)[ _]?"
# The headings of the four words, in each usual style.
_HEADINGS = (
    (f"{_NAME}[1a]|a", f"{_NAME}[2b]|b", f"{_NAME}[3c]|c", f"{_NAME}[4d]|d|target|expected|answer"),
    ("a", "a(?:['*]|_star|_prime)", "b", "b(?:['*]|_star|_prime)"),
    ("a_?1", "a_?2", "b_?1", "b_?2"),
)
_SECTION_HEADING = re.compile("type|category|relation|section", re.IGNORECASE)
_ROWS_ABOVE_HEADINGS = 10
_MOST_PAIRS = 1000  # in a BATS file, where every two pairs make a question


def analogy_files(path: Location) -> list[Location]:
    if not (path := as_folder(path)).is_folder():
        return [path]
    if files := [file.location for file in find_files_in(path) if file.location.suffix == ".txt"]:
        return files
    raise InputError(f"{path} holds no .txt file of analogies")


def read_analogies(path: Location, declared: Sequence[str] = ()) -> AnalogySet:
    sections: _Sections = {}
    skipped = sum(_read_file(file, declared, sections) for file in analogy_files(path))
    if not sections:
        raise InputError(f"{path} has no line of four words")
    if skipped:
        log.warning("%s: skipped rows without words: %d", path, skipped)
    return AnalogySet(sections, skipped)


def _read_file(file: Location, declared: Sequence[str], sections: _Sections) -> int:
    """Add the file's questions to `sections`, and return the number of empty rows."""
    section = file.name.rpartition(".")[0] or file.name
    rows = read_rows(file, 4, keep_margin=bool(declared))
    lines = [row for row in rows if not row.cells[0].startswith(":")]
    if not lines:
        raise InputError(f"{file} has no line of four words")
    if all(len(row.cells) <= 2 for row in lines) and (listed := _listed_pairs(file)):
        sections.setdefault(section, []).extend(permutations(listed, 2))
        return 0
    if len(lines[0].cells) < 4 and (answers := answer_file(file)):  # `a b c`, and `section d`
        joined = with_answers(file, answers)
        rows = [Row(line, f"{text} {answer}".split()) for line, text, answer in joined]
        return _add_questions(file, rows, [0, 1, 2, 4], 3, section, sections)
    columns, named_by, below = _columns(rows)
    if declared:
        columns, below_named = resolve_columns(file, rows, declared, _MEANINGS)
        below = min(below, below_named, key=len)
    return _add_questions(file, below, columns, named_by, section, sections)


def _listed_pairs(file: Location) -> list[Pair]:
    pairs = read_rows(file, columns=2)
    if len(pairs) < 2 or any(len(row.cells) != 2 for row in pairs):
        return []
    if len(pairs) > _MOST_PAIRS:
        raise InputError(f"{file} has over {_MOST_PAIRS:,} pairs", "split it by relation")
    return [(row.cells[0], tuple(filter(None, row.cells[1].split("/")))) for row in pairs]


def _columns(rows: list[Row]) -> tuple[list[int] | None, int | None, list[Row]]:
    """The columns of the words and of the section, by the headings, and the rows below those."""
    at = next((at for at, row in enumerate(rows[:_ROWS_ABOVE_HEADINGS]) if len(row.cells) > 3), 0)
    names = rows[at].cells
    below = rows[at + 1 :]
    # Among questions about letters, `a b c d` is one more.
    if all(max(map(len, row.cells)) < 3 for row in below if not row.cells[0].startswith(":")):
        return None, None, rows
    for style in _HEADINGS:
        places = [_find(names, re.compile(heading, re.IGNORECASE)) for heading in style]
        if len(columns := [place for place in places if place is not None]) == 4:
            sections = [row for row in rows[:at] if row.cells[0].startswith(":")]
            return columns, _find(names, _SECTION_HEADING), sections + below
    # Other headings are numbered where the words are not, or stand above a column of numbers.
    first = next(row.cells for row in below if not row.cells[0].startswith(":"))
    are_numbered = all(name[-1:].isdecimal() for name in names) and len(names) == 4
    if (are_numbered and not any(map(str.isdecimal, "".join(first)))) or (
        len(names) > 4 and any(map(str.isdecimal, first)) and not any(map(str.isdecimal, names))
    ):
        return None, None, rows[:at] + below
    return None, None, rows


def _find(names: Sequence[str], heading: re.Pattern[str]) -> int | None:
    return next((at for at, name in enumerate(names) if heading.fullmatch(name)), None)


def _add_questions(
    file: Location,
    rows: Sequence[Row],
    columns: Sequence[int] | None,
    named_by: int | None,
    section: str,
    sections: _Sections,
) -> int:
    skipped = 0
    for row in rows:
        words = [*map(row.cell, columns)] if columns else row.cells
        if row.cells[0].startswith(":"):
            section = " ".join(row.cells).lstrip(": ") or section
        elif not any(words) or is_only_an_index(row):
            skipped += 1
        elif len(words) != 4 or not all(words):
            advice = f"name their columns, as in evaluation.columns='{file.name}=1,2,3,4'"
            raise InputError(
                f"{file}, line {row.line}: expected four words, or two on every line, "
                f"not {row.cells!r:.200}",
                advice if len(words) > 4 else "",
            )
        else:
            name = "" if named_by is None else row.cell(named_by)
            question = (words[0], (words[1],)), (words[2], (words[3],))
            sections.setdefault(name or section, []).append(question)
    return skipped
