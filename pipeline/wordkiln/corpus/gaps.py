"""Refuses input in which a column that every row needs has stopped being filled.

Rows without a value are skipped, and they are common: a rating without a review, a visitor without
a login. Those are scattered. A column that was renamed or lost leaves a gap instead: a long stretch
of rows that all lack it. A task sees only its own splits, so it notes their stretches, and the
driver joins them.

JSON has no schema, and writers leave out the fields that are null. There, a field was also renamed
if many records lack it and have a field that never stands beside it.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import TypeAdapter

from wordkiln.corpus.cells import from_value
from wordkiln.corpus.columns import FieldPath, dotted, paths_in_value
from wordkiln.corpus.splits import FileSplit
from wordkiln.errors import InputError

SHORTEST_GAP = 100  # rows
ADVICE = "if it was renamed or lost, restore it; otherwise leave those rows out of the input"
_LONGEST_BURST = 1000  # records of another kind that may end a split
_MOST_STAND_INS = 1000  # some writers use ids as the names of fields


class Stretch(NamedTuple):
    """Consecutive rows without a value."""

    start: int  # among the rows that need the column
    length: int
    line: int  # of its first row, from 0


@dataclass
class ColumnGaps:
    """A column's gaps, and the stretches at its two ends, which other splits may continue."""

    name: str
    rows: int = 0
    stretches: list[Stretch] = field(default_factory=list)

    def extend(self, rows: int, stretches: Iterable[Stretch]) -> None:
        """Append rows. Their stretches are counted from the first of them."""
        for start, length, line in stretches:
            if start == 0 and (last := self.final_stretch):
                self.stretches[-1] = last._replace(length=last.length + length)
            else:
                self.stretches.append(Stretch(self.rows + start, length, line))
        self.rows += rows

    @property
    def final_stretch(self) -> Stretch | None:
        last = self.stretches[-1] if self.stretches else None
        return last if last and last.start + last.length == self.rows else None


@dataclass
class SplitGaps:
    """What was missing in one file split, or in one partition of a table."""

    columns: dict[str, ColumnGaps] = field(default_factory=dict)  # by role, such as `text`
    lines: int = 0  # by which the numbers of the file's next split are offset

    def note(self, role: str, name: str, has_value: NDArray[np.bool_], lines: pa.Array) -> None:
        """Add the next rows that need a column, with the line of each."""
        is_missing = ~has_value
        edges = np.flatnonzero(np.diff(is_missing, prepend=False, append=False))
        starts = edges[::2]
        ends = edges[1::2]
        matters = (ends - starts >= SHORTEST_GAP) | (starts == 0) | (ends == len(is_missing))
        stretches = [
            Stretch(start, end - start, lines[start].as_py())
            for start, end in zip(starts[matters].tolist(), ends[matters].tolist(), strict=True)
        ]
        self.columns.setdefault(role, ColumnGaps(name)).extend(len(is_missing), stretches)

    def to_json(self) -> str:
        return _adapter().dump_json(self).decode()

    @staticmethod
    def from_json(stored: str) -> "SplitGaps":
        return _adapter().validate_json(stored)


@cache
def _adapter() -> TypeAdapter[SplitGaps]:
    return TypeAdapter(SplitGaps)


GapsBySplit = defaultdict[int, SplitGaps]


class Origin(NamedTuple):
    """A file, or a table."""

    name: str
    unit: str | None = None  # `line` or `row`; a table's rows have no numbers

    def describe_line(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line + 1}" if self.unit else f"{self.name}, a row"


def require_filled(splits: Sequence[tuple[Origin, SplitGaps]]) -> None:
    """Raise if a column ends before the middle of a file, or if its gaps cover most of all rows.

    Gaps inside one file of many are allowed, because anonymous visits come in bursts.
    """
    files = [
        (origin, _joined([gaps for _, gaps in group]))
        for origin, group in groupby(splits, lambda split: split[0])
    ]
    for origin, columns in files:
        for column in columns.values():
            if (last := column.final_stretch) and is_most(last.length, column.rows):
                raise InputError(
                    f"{origin.describe_line(last.line)}: {column.name!r} has no value from here "
                    f"to the end, in {last.length:,} of {column.rows:,} rows",
                    ADVICE,
                )
    for role in dict.fromkeys(role for _, columns in files for role in columns):
        with_role = [(origin, columns[role]) for origin, columns in files if role in columns]
        _require_most_rows(with_role)


def _joined(splits: Sequence[SplitGaps]) -> dict[str, ColumnGaps]:
    """Join the splits of one file."""
    columns: dict[str, ColumnGaps] = {}
    lines_before = 0
    for split in splits:
        for role, column in split.columns.items():
            placed = (gap._replace(line=lines_before + gap.line) for gap in column.stretches)
            columns.setdefault(role, ColumnGaps(column.name)).extend(column.rows, placed)
        lines_before += split.lines
    return columns


def _require_most_rows(files: Sequence[tuple[Origin, ColumnGaps]]) -> None:
    """Raise if gaps cover most rows. A gap may run through many small files."""
    whole = ColumnGaps("")
    for _, column in files:
        whole.extend(column.rows, column.stretches)
    gaps = [stretch for stretch in whole.stretches if stretch.length >= SHORTEST_GAP]
    missing = sum(gap.length for gap in gaps)
    if is_most(missing, whole.rows):
        longest = max(gaps, key=lambda gap: gap.length)
        ends = np.cumsum([column.rows for _, column in files])
        origin, column = files[int(np.searchsorted(ends, longest.start, "right"))]
        raise InputError(
            f"{origin.describe_line(longest.line)}: {column.name!r} has no value in the "
            f"{longest.length:,} rows from here; such gaps cover {missing:,} of the input's "
            f"{whole.rows:,} rows",
            ADVICE,
        )


def is_most(missing: int, rows: int) -> bool:
    """Whether over half of the rows are missing, and too many for chance."""
    return missing >= SHORTEST_GAP and 2 * missing > rows


@dataclass
class _StandIn:
    """A field that has occurred only where the needed one is missing."""

    first_line: int
    records: int = 0
    last_record: int = 0
    streak: int = 0  # consecutive records, up to the last
    streak_line: int = 0

    def note(self, number: int, line: int) -> None:
        if not self.records or number != self.last_record + 1:
            self.streak = 0
            self.streak_line = line
        self.records += 1
        self.streak += 1
        self.last_record = number


class NeededField:
    """Follows one field through the JSON records of a split."""

    def __init__(self, path: FieldPath, first_shapes: Iterable[frozenset[FieldPath]]) -> None:
        self._path = path
        self._companions = {other for shape in first_shapes if path in shape for other in shape}
        self._stand_ins: dict[FieldPath, _StandIn] = {}
        self._records = 0

    @property
    def has_stand_ins(self) -> bool:
        return bool(self._stand_ins)

    def note_present(self, records: int) -> None:
        """Count records that have the field. If there are stand-ins, each record needs `note`."""
        self._records += records

    def note(self, record: Mapping[str, Any], line: int) -> None:
        self._records += 1
        path = self._path
        is_plainly_there = path[0] in record if len(path) == 1 else from_value(record, path)
        if is_plainly_there and not self._stand_ins:
            return
        shape = [(name,) for name in record] if len(path) == 1 else [*paths_in_value(record)]
        others = [other for other in dict.fromkeys(shape) if other not in self._companions]
        if is_plainly_there or path in shape:
            for other in others:
                if self._stand_ins.pop(other, None):
                    self._companions.add(other)
            return
        for other in others:
            if isinstance(from_value(record, other), bool):  # a mark, such as `deleted`
                continue
            if other in self._stand_ins or len(self._stand_ins) < _MOST_STAND_INS:
                self._stand_ins.setdefault(other, _StandIn(line)).note(self._records, line)

    def require_not_renamed(self, split: FileSplit, are_events: bool) -> None:
        """Raise if a stand-in has taken over by the end of the split, or fills most of it.

        The latter is usual among events, where most records may be of a kind that has no item.
        """
        for other, stand_in in self._stand_ins.items():
            streak = stand_in.streak if stand_in.last_record == self._records else 0
            if streak >= _LONGEST_BURST or is_most(streak, self._records):
                line = stand_in.streak_line
                count = streak
            elif not are_events and is_most(stand_in.records, self._records):
                line = stand_in.first_line
                count = stand_in.records
            else:
                continue
            raise InputError(
                f"{split.describe_line(line)}: {dotted(self._path)!r} is missing, and {count:,} "
                f"records from here on have {dotted(other)!r:.60} instead",
                ADVICE,
            )
