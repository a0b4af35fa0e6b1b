"""Reads rows that pair texts: an anchor, texts that match it, and texts that do not.

A row becomes a line for each of its texts, the anchor first. The column `role` tells them apart.
"""

import logging
import re
from collections.abc import Callable, Sequence
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wordkiln.config.sections import PairInput
from wordkiln.corpus.columns import (
    ANCHOR_COLUMNS,
    FieldPath,
    as_text,
    dotted,
    fold_name,
    from_array,
    has_content,
    paths_in_schema,
)
from wordkiln.corpus.gaps import SplitGaps
from wordkiln.errors import InputError
from wordkiln.text.arrow import contiguous

log = logging.getLogger(__name__)

_OBVIOUS = {
    "positive_column": (
        *("positive", "positives", "pos", "answer", "response", "hypothesis"),
        *("sentence2", "text2", "question2", "title", "document", "passage", "context"),
    ),
    "negative_column": ("negative", "negatives", "neg", "hard_negative", "hard_negatives"),
    "label_column": ("label", "gold_label", "clicked", "is_duplicate"),
}
_NUMBERED_NEGATIVES = [f"negative_{number}" for number in range(1, 8)]
_LIKE_A_LABEL = re.compile("score|label|relevan|rating", re.IGNORECASE)
_MATCHES = ("entailment", "positive", "true", "yes", "1")
_MISMATCHES = ("contradiction", "negative", "false", "no", "0")
_NEITHER = ("neutral", "-", "")
_NAMES = ["text", "row", "role"]


class Role(IntEnum):
    ANCHOR = 0
    LABELLED_ANCHOR = 1  # the other rows with this anchor belong to it too
    POSITIVE = 2
    NEGATIVE = 3


class PairColumns:
    """Finds the other columns of one file or table, beside that of the anchors."""

    def __init__(self, origin: str, settings: PairInput) -> None:
        self._origin = origin
        self._settings = settings
        self._seen: dict[str, None] = {}  # the names of all columns, in their order
        self._found = set[str]()  # the settings whose columns have occurred
        given = {key: getattr(settings, key) for key in _OBVIOUS}
        self._wanted = {
            key: [fold_name(name)] if name else _OBVIOUS[key] for key, name in given.items()
        }
        self._names = {key: name for key, name in given.items() if name}
        self._expected = set(self._names)
        self._numbered = [] if settings.negative_column else _NUMBERED_NEGATIVES
        anchors = [fold_name(settings.column)] if settings.column else ANCHOR_COLUMNS
        for key in (key for key, name in given.items() if not name):
            taken = {*anchors, *(fold_name(name) for name in given.values() if name)}
            self._wanted[key] = [name for name in self._wanted[key] if name not in taken]

    def keeps(self, column: str) -> bool:
        self._seen[column] = None
        name = fold_name(column)
        wanted = (path for paths in self._wanted.values() for path in paths)
        return name in self._numbered or any(
            name in (path, path.partition(".")[0]) for path in wanted
        )

    def lines(
        self,
        records: pa.Table,
        kept: pa.Table,
        describe_line: Callable[[int], str],
        gaps: SplitGaps,
    ) -> tuple[pa.Table, int]:
        """Return a line for each text, and the number of rows that their label leaves out."""
        if pa.types.is_list(records["text"].type):
            cause = f"{self._origin}: an anchor should be a text, not a list"
            raise InputError(cause, "join its tokens with spaces")
        self.check(kept.schema)
        paths = [self._path(kept.schema, key) for key in _OBVIOUS]
        self._names |= {
            key: dotted(path) for key, path in zip(_OBVIOUS, paths, strict=True) if path
        }
        positives, negatives, labels = (
            from_array(contiguous(kept[path[0]]), path[1:]) if path else None for path in paths
        )
        rows = np.arange(len(records))
        roles = np.full(len(records), Role.POSITIVE)
        if labels is None and "label_column" in self._expected:  # JSON leaves out null fields
            labels = pa.nulls(len(records))
        if labels is not None:
            cells = [_plain(label) for label in labels.to_pylist()]
            roles = self._roles(cells, lambda row: describe_line(records["line"][row].as_py()))
            is_labelled = np.array([*map(bool, cells)], np.bool_)
            gaps.note("label", self._names["label_column"], is_labelled, records["line"])
        anchor = Role.ANCHOR if labels is None else Role.LABELLED_ANCHOR
        texts = [pa.table([records["text"], rows, np.full(len(rows), anchor)], _NAMES)]
        partners = self._texts("positive_column", positives, roles)
        has_partner = np.isin(rows, partners["row"].to_numpy()[has_content(partners["text"])])
        gaps.note("positive", self._names["positive_column"], has_partner, records["line"])
        texts.append(partners)
        numbered = (name for name in kept.schema.names if fold_name(name) in self._numbered)
        for column in (negatives, *(contiguous(kept[name]) for name in numbered)):
            texts.append(self._texts("negative_column", column, np.full(len(rows), Role.NEGATIVE)))
        lines = pa.concat_tables(texts).drop_null()
        lines = lines.filter(roles[lines["row"].to_numpy()] >= 0).sort_by("row")
        columns = {
            "text": pc.replace_substring_regex(lines["text"], r"[\r\n]", " "),
            "line": records["line"].take(lines["row"]),
            "role": lines["role"].cast(pa.int8()),
        }
        return pa.table(columns), int((roles < 0).sum())

    def check(self, kept: pa.Schema) -> None:
        """Note a batch's columns. The first must have the positives."""
        present = {key for key in _OBVIOUS if self._path(kept, key)}
        is_first = not self._found
        if not is_first and "label_column" in present - self._expected:
            cause = f"{self._origin}: its first rows have no label, but later ones do"
            raise InputError(cause, "set input.label_column to skip the rows without one")
        self._found |= present
        self._expected |= present
        if "positive_column" not in self._found:
            self.require_named()
            cause = f"{self._origin} has no obvious column of texts that match the anchors"
            raise InputError(cause, self._choose("positive_column"))
        if (
            is_first
            and "label_column" not in self._expected
            and (name := next(filter(_LIKE_A_LABEL.search, self._seen), None))
        ):
            log.warning("%s: every row counts as a match, whatever its %s", self._origin, name)

    def require_named(self) -> None:
        """Raise if a named column never occurred. In JSON, only the last batch settles that."""
        if self._seen and (key := min(self._expected - self._found, default=None)):
            cause = f"{self._origin} has no column {getattr(self._settings, key)!r}"
            raise InputError(cause, self._choose(key))

    def _path(self, kept: pa.Schema, key: str) -> FieldPath | None:
        paths = paths_in_schema(kept)
        matches = [path for path in paths if fold_name(dotted(path)) in self._wanted[key]]
        if len(matches) > 1:
            names = " and ".join(map(dotted, matches))
            raise InputError(f"{self._origin} has {names}", f"set input.{key} to one of them")
        return matches[0] if matches else None

    def _choose(self, key: str) -> str:
        return f"set input.{key} to one of {', '.join(map(repr, self._seen)):.600}"

    def _texts(self, key: str, cells: pa.Array | None, roles: NDArray[np.int64]) -> pa.Table:
        """Return each text with its row and role. A cell may hold a list of texts."""
        cells = pa.nulls(len(roles)) if cells is None else cells
        texts = as_text(self._origin, key.replace("_", " "), cells, self._settings)
        rows = np.arange(len(roles))
        if pa.types.is_list(texts.type):
            rows = np.asarray(pc.list_parent_indices(texts), np.int64)
            texts = texts.flatten()
        return pa.table([texts, rows, roles[rows]], _NAMES)

    def _roles(self, cells: Sequence[str], describe: Callable[[int], str]) -> NDArray[np.int64]:
        """Return the role of each row's second text, or -1 if the row says nothing."""
        given = [_plain(label) for label in self._settings.labels]
        matches, mismatches = (given[:1], given[1:]) if given else (_MATCHES, _MISMATCHES)
        known = dict.fromkeys(_NEITHER, -1) | dict.fromkeys(mismatches, Role.NEGATIVE)
        known |= dict.fromkeys(matches, Role.POSITIVE)
        if not given and (odd := _first_outside(cells, known)) is not None:
            raise InputError(
                f"{describe(odd)}: the label {cells[odd]!r:.40} has no obvious meaning",
                "set input.labels to the label of a match and that of a mismatch, such as 0,2",
            )
        return np.array([known.get(cell, -1) for cell in cells], np.int64)


def _plain(label: object) -> str:
    """Spell a label in one way. If some are missing, pandas writes NaN and 1.0."""
    text = "" if label is None else str(label).strip().lower()
    try:
        return f"{float(text):g}".replace("nan", "")
    except ValueError:
        return text


def _first_outside(cells: Sequence[str], known: dict[str, int]) -> int | None:
    return next((at for at, cell in enumerate(cells) if cell not in known), None)
