"""Notices that JSON records have another field in place of one that is needed.

JSON has no schema, and writers leave out the fields that are null. So a missing field means nothing
by itself. It was renamed if many records lack it and have a field that never stands beside it.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from wordkiln.corpus.columns import dotted
from wordkiln.corpus.gaps import ADVICE, is_most
from wordkiln.corpus.nested import FieldPath, from_value, paths_in_value
from wordkiln.corpus.splits import FileSplit
from wordkiln.errors import InputError

_LONGEST_BURST = 1000  # records of another kind that may end a split
_MOST_STAND_INS = 1000  # some writers use ids as the names of fields

Shape = frozenset[FieldPath]  # the fields of a record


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
            self.streak, self.streak_line = 0, line
        self.records += 1
        self.streak += 1
        self.last_record = number


class NeededField:
    """Follows one field through the records of a split."""

    def __init__(self, path: FieldPath, first_shapes: Iterable[Shape]) -> None:
        self._path = path
        self._companions = {other for shape in first_shapes if path in shape for other in shape}
        self._stand_ins: dict[FieldPath, _StandIn] = {}
        self._records = 0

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
                line, count = stand_in.streak_line, streak
            elif not are_events and is_most(stand_in.records, self._records):
                line, count = stand_in.first_line, stand_in.records
            else:
                continue
            raise InputError(
                f"{split.describe_line(line)}: {dotted(self._path)!r} is missing, and {count:,} "
                f"records from here on have {dotted(other)!r:.60} instead",
                ADVICE,
            )
