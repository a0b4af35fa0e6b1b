"""Ranges of dates. A date is a year, a month or a day: `2024`, `2024-03` or `2024-03-17`."""

import re
from dataclasses import dataclass
from typing import Self

_DATE = r"\d{4}(?:-(?:0[1-9]|1[0-2])(?:-(?:0[1-9]|[12]\d|3[01]))?)?"
_PERIOD = re.compile(rf"({_DATE})|({_DATE})?\.\.({_DATE})?|(\d{{4}})-(\d{{4}})", re.ASCII)
_PARTS = r"([12]\d{3})(?:[-_/.]?(0[1-9]|1[0-2])(?:[-_/.]?(0[1-9]|[12]\d|3[01]))?)?(?!\d)"
# UUIDs, hashes and part numbers may contain four digits that look like a year.
_SERIAL = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=\d*[a-f])[0-9a-f]{12,}|part-\d+"
)


@dataclass(frozen=True)
class Period:
    first: str  # both ends are included, and an empty end is open
    last: str

    @classmethod
    def parse(cls, text: str) -> Self:
        if match := _PERIOD.fullmatch(text.strip()):
            only, first, last, first_year, last_year = match.groups(default="")
            period = cls(only or first or first_year, only or last or last_year)
            if (period.first or period.last) and period.contains(period.first or period.last):
                return period
        raise ValueError("should be a date or a range of dates, such as 1801..1900 or 2024-03")

    def __str__(self) -> str:
        return self.first if self.first == self.last else f"{self.first}..{self.last}"

    def contains(self, date: str) -> bool:
        """Whether the range contains the date. A year or a month counts as its first day."""
        day = date + "-01-01"[len(date) - 4 :]
        return self.first <= day and day[: len(self.last)] <= self.last


def date_at_start(text: str) -> str | None:
    """Parse a date that starts with its year. Other orders, such as 01/02/2024, are ambiguous."""
    match = re.match(_PARTS, text.strip())
    return "-".join(filter(None, match.groups())) if match else None


def date_in_path(path: str) -> str | None:
    """Return the date in the file's name, or else in the nearest folder that has one."""
    plain = re.sub(r"/(?:month|day)=(\d\d?)(?=/)", lambda part: f"/{int(part[1]):02d}", path)
    names = _SERIAL.sub("", plain).split("/")
    for start in reversed(range(len(names))):
        match = re.search(rf"(?<!\d){_PARTS}", "/".join(names[start:]))
        if match and match.start() < len(names[start]):
            return "-".join(filter(None, match.groups()))
    return None
