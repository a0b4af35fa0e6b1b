"""What tasks find while they read events. Only the whole table shows what a column means."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.arrays import Counts
from wordkiln.config.durations import seconds_in
from wordkiln.config.sections import InputSettings
from wordkiln.config.time_formats import TICKS_A_SECOND
from wordkiln.corpus.events.order_values import DAY, Kind, size_classes
from wordkiln.corpus.gaps import Origin, SplitGaps
from wordkiln.errors import InputError

_REASONS = {
    "no_item": "have no item",
    "no_group": "have no {group}",
    "no_order": "have no {order}",
}
_YEAR = 365 * DAY
_RECENT = (20 * _YEAR, 130 * _YEAR)  # about 1990 to 2100, as Unix times
_MOST_STRAYS = 0.1  # of a column of Unix times, such as zeros for missing ones
_SPREADSHEET_DATES = (29_000, 62_000)  # about 1980 to 2070
_FIELDS = {
    "Y": "(19|20)[0-9]{2}",
    "y": "[1-3][0-9]",
    "m": "(0[1-9]|1[0-2])",
    "d": "(0[1-9]|[12][0-9]|3[01])",
    "H": "([01][0-9]|2[0-3])",
    "M": "[0-5][0-9]",
    "S": "[0-5][0-9]",
}
_CALENDAR_FORMATS = (
    *("%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M"),
    *("%y%m%d", "%y%m%d%H", "%y%m%d%H%M", "%y%m%d%H%M%S"),
)
# Unix times in seconds start with these digits until 2030, and a short log may fit a format.
_UNIX_TIMES_SO_FAR = (10**9, 19 * 10**8)

Example = tuple[str, str]  # a place, and its cell


@dataclass
class Numbers:
    """The numbers of a column that orders events, if no setting says what they are."""

    lowest: int
    highest: int
    count: int
    recent: Counter[int]  # by size class, those that are the Unix time of a recent year
    calendar_formats: list[str]  # those that every number fits

    @staticmethod
    def of(numbers: Counts) -> "Numbers":
        classes = size_classes(numbers)
        seconds = numbers // 1000**classes
        is_recent = (seconds >= _RECENT[0]) & (seconds < _RECENT[1])
        return Numbers(
            lowest=int(numbers.min()),
            highest=int(numbers.max()),
            count=len(numbers),
            recent=+Counter(dict(enumerate(np.bincount(classes[is_recent]).tolist()))),
            calendar_formats=[form for form in _CALENDAR_FORMATS if _all_fit(numbers, form)],
        )

    def __add__(self, other: "Numbers") -> "Numbers":
        return Numbers(
            lowest=min(self.lowest, other.lowest),
            highest=max(self.highest, other.highest),
            count=self.count + other.count,
            recent=self.recent + other.recent,
            calendar_formats=[f for f in self.calendar_formats if f in other.calendar_formats],
        )

    @property
    def are_unix_times(self) -> bool:
        return self.recent.total() >= (1 - _MOST_STRAYS) * self.count

    def doubt_about_order(self) -> tuple[str, str] | None:
        if not self.are_unix_times or len(self.recent) < 2:
            return None
        units = " and ".join(list(TICKS_A_SECOND)[size] for size in sorted(self.recent))
        return f"seems to mix Unix times in {units}", "unix if it does, or else to seconds"

    def doubt_about_pauses(self, gap_seconds: float) -> tuple[str, str] | None:
        """Return why these may not be Unix times, and the formats that settle it."""
        is_usual = _UNIX_TIMES_SO_FAR[0] <= self.lowest and self.highest < _UNIX_TIMES_SO_FAR[1]
        if self.calendar_formats and not is_usual:
            return "may be dates or Unix times", f"{self.calendar_formats[0]}, or to unix"
        if _SPREADSHEET_DATES[0] <= self.lowest and self.highest <= _SPREADSHEET_DATES[1]:
            return "may be a spreadsheet's dates", "spreadsheet, or to seconds"
        if self.are_unix_times:
            return None
        if self.highest < _YEAR and self.highest - self.lowest <= gap_seconds:
            return "as seconds would never end a session", "seconds, or for days to spreadsheet"
        if size_classes(np.array([self.highest]))[0]:
            return "are too large for seconds", "their unit, such as milliseconds, or to unix"
        return None


def _all_fit(numbers: Counts, calendar_format: str) -> bool:
    pattern = "^" + "".join(_FIELDS[code] for code in calendar_format[1::2]) + "$"
    if not re.match(pattern, str(numbers[0])):
        return False
    return bool(
        pc.all(pc.match_substring_regex(pa.array(numbers).cast(pa.string()), pattern)).as_py()
    )


@dataclass
class Findings:
    counts: Counter[str] = field(default_factory=Counter)
    # By ordering column, the first value of each kind.
    examples: dict[tuple[str, Kind], Example] = field(default_factory=dict)
    numbers: dict[str, Numbers] = field(default_factory=dict)  # by ordering column
    # The first item such as `250.0`, which was read as `250`, and the first such as `250.1`.
    item_with_zeros: Example | None = None
    item_with_fraction: Example | None = None
    gaps: list[tuple[Origin, SplitGaps]] = field(default_factory=list)  # in the order of the splits

    def add(self, other: "Findings") -> None:
        self.counts.update(other.counts)
        self.examples = other.examples | self.examples
        for column, numbers in other.numbers.items():
            self.add_numbers(column, numbers)
        self.item_with_zeros = self.item_with_zeros or other.item_with_zeros
        self.item_with_fraction = self.item_with_fraction or other.item_with_fraction
        self.gaps += other.gaps

    def add_numbers(self, column: str, numbers: Numbers) -> None:
        self.numbers[column] = self.numbers[column] + numbers if column in self.numbers else numbers

    @property
    def skipped(self) -> dict[str, int]:
        return {why: self.counts[why] for why in (*_REASONS, "outside_period") if self.counts[why]}

    def require_one_meaning(self, settings: InputSettings) -> None:
        """Refuse a column whose cells can be read in two ways, or cannot be put in order."""
        self._require_one_kind_a_column()
        for column in self.numbers:
            self._require_known_unit(column, settings)
        if self.item_with_zeros and self.item_with_fraction:
            place, cell = self.item_with_zeros
            other_place, other_cell = self.item_with_fraction
            raise InputError(
                f"{place}: the item {cell:.60} may be a whole number, or a code like "
                f"{other_cell:.60} in {other_place}",
                "set input.exact_ids to true for codes, or to false to drop the zeros",
            )

    def _require_one_kind_a_column(self) -> None:
        seen: dict[str, str] = {}
        for (column, kind), (place, cell) in self.examples.items():
            if column in seen:
                cause = f"{place}: {column} holds {kind}, {cell!r:.60}, but {seen[column]}"
                raise InputError(cause, "they cannot be put in order")
            seen[column] = f"{kind}, {cell!r:.60}, in {place}"

    def _require_known_unit(self, column: str, settings: InputSettings) -> None:
        numbers = self.numbers[column]
        is_first = column == settings.order_by[0]
        if is_first and settings.session_gap:
            doubt = numbers.doubt_about_pauses(seconds_in(settings.session_gap))
            subject = f"the numbers in {column}"
        else:
            doubt = numbers.doubt_about_order()
            subject = column
        if doubt:
            cause, choices = doubt
            place, _ = self.examples[column, "a number"]
            advice = f"set input.time_format to {choices}" if is_first else "write it in one unit"
            span = f"from {numbers.lowest} to {numbers.highest}"
            raise InputError(f"{place} and on: {subject}, {span}, {cause}", advice)

    def warnings(self, settings: InputSettings) -> Iterator[str]:
        names = {
            "group": " or no ".join(settings.group_by),
            "order": "".join(settings.order_by[:1]),
        }
        for reason, text in _REASONS.items():
            if count := self.counts[reason]:
                yield f"skipped {count:,} rows that {text.format_map(names)}"
        numbers = self.numbers.get(names["order"])
        if settings.session_gap and numbers and not numbers.are_unix_times:
            yield (
                f"read the small numbers in {names['order']} as seconds; for another unit, set "
                "input.time_format"
            )
        is_short = settings.session_gap and seconds_in(settings.session_gap) < DAY
        if is_short and self.counts["events"] and not self.counts["times_of_day"]:
            yield f"{names['order']} has no time of day, so a session ends only with its day"
        if titles := self.counts["above_headings"]:
            yield f"skipped {titles:,} rows above the headings, as titles"
