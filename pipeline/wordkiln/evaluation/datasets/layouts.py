"""Which columns of an evaluation file hold what: as declared, or as in a well-known set."""

import re
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from wordkiln.corpus.formats.small_tables import Row
from wordkiln.errors import InputError
from wordkiln.storage.location import Location

_WORD = r"[^\t]+"
_MEAN = r"\d+[.,]\d+"
_RATING = r"\d+(?:[.,]\d+)?"
_ROWS_SAMPLED = 100


class Layout(NamedTuple):
    name: str
    cells: tuple[str, ...]  # a pattern for each, and the last may span several
    columns: tuple[int, int, int]  # of the two items and the score, from 0
    tag: str = ""  # a pattern for the end of a word that is not part of it
    has_raters: bool = False  # whose ratings follow the score, which is about their mean
    is_strict: bool = False  # a row of another form would give the wrong items

    def fits(self, row: Row) -> bool:
        if not re.fullmatch("\t".join(self.cells), "\t".join(row.cells)):
            return False
        if not self.has_raters:
            return True
        score, *ratings = (float(cell.replace(",", ".")) for cell in row.cells[self.columns[2] :])
        return abs(score - fmean(ratings)) <= 1

    def require(self, file: Location, rows: Sequence[Row]) -> None:
        if odd := next((row for row in rows if not self.fits(row)), None):
            raise InputError(
                f"{file}, line {odd.line}: expected a row as in {self.name}, not {odd.cells!r:.200}"
            )


# Only the sets whose columns neither their headings nor their types give away.
_KNOWN = (
    Layout("the STS benchmark", (r"main-\w+", _WORD, _WORD, r"\d+", _RATING, ".+"), (5, 6, 4)),
    Layout(
        "Rare Words", (_WORD, _WORD, _MEAN, r"\d\d?(?:\t\d\d?){2,}"), (0, 1, 2), has_raters=True
    ),
    Layout(
        "SCWS", (r"\d+", _WORD, "[a-z]", _WORD, "[a-z]", _WORD, _WORD, _RATING, ".+"), (1, 3, 7)
    ),
    Layout("WordSim-353 by Agirre", ("[isaShHmMtu]", r"\w\w+", r"\w\w+", _RATING), (1, 2, 3)),
    Layout("MEN's lemmas", (r"\S+-[nvj]", r"\S+-[nvj]", _RATING), (0, 1, 2), "-[nvj]$"),
    Layout("Rel-122", (_RATING, _WORD, "--", _WORD), (1, 3, 0), is_strict=True),
)


def known_layout(rows: Sequence[Row]) -> Layout | None:
    """The layout that most rows have. A file's name says nothing, since copies are converted."""
    sample = rows[:_ROWS_SAMPLED]
    return next((known for known in _KNOWN if 2 * sum(map(known.fits, sample)) > len(sample)), None)


def resolve_columns(
    file: Location, rows: Sequence[Row], declared: Sequence[str], meanings: Sequence[str]
) -> tuple[list[int], list[Row]]:
    """The declared columns from 0, and the rows below the headings if any column is named."""
    if len(declared) != len(meanings):
        cause = f"evaluation.columns: {file.name} needs {len(meanings)} columns"
        raise InputError(cause, f"they are {', '.join(meanings)}")
    wanted = {name.casefold() for name in declared if not name.isdecimal()}
    if not wanted:
        return [int(name[:9]) - 1 for name in declared], list(rows)
    for at, row in enumerate(rows[:_ROWS_SAMPLED]):
        if wanted <= set(names := [cell.casefold() for cell in row.cells]):
            places = (
                int(name[:9]) - 1 if name.isdecimal() else names.index(name.casefold())
                for name in declared
            )
            return list(places), list(rows[at + 1 :])
    cause = f"evaluation.columns: {file} has no row with the headings {', '.join(sorted(wanted))}"
    raise InputError(cause, f"it starts with {rows[0].cells!r:.200}" if rows else "")
