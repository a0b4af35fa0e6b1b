"""Turns the cells of an `input.order_by` column into values that sort as a person expects.

CSV has no types, so `9` must come before `10`, and a time must sort by the moment that it names.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.arrays import Counts, Doubles
from wordkiln.config import time_formats
from wordkiln.text.cell_errors import CellError
from wordkiln.text.ids import WITH_ZEROS

Kind = Literal["a number", "a time", "a time of day", "text"]

# A number or a time is split, because a float64 holds neither a long id nor a nanosecond exactly.
SCHEMA = pa.schema({"whole": pa.int64(), "fraction": pa.float64(), "text": pa.string()})
_NUMBER = re.compile(r"[-+]?(\d{1,19}\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", re.ASCII)
_CLOCK = re.compile(
    r"(?:(\d+) days?,? )?(\d\d?):(\d\d)(?::(\d\d)(\.\d+)?)?(?:\s*([ap])\.?m\.?)?", re.IGNORECASE
)
_YEAR_FIRST = re.compile(r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[ T]+(\d\d?)(?=:))?", re.ASCII)
_SPACED_ZONE = re.compile(r" (?:UTC|GMT|Z|([-+]\d\d(?::?\d\d)?))$")  # of Snowflake and BigQuery
_NANOSECONDS = re.compile(r":\d\d[.,]\d{6}(\d+)")  # Python keeps only six digits
# Sorted as text, these would give a wrong order without any sign of it.
_MONTH = r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/., ]+\d"
_LIKE_A_VALUE = re.compile(rf"^[-+$€£]?\d[-\d\s.,/'’%$€£]*$|\d:\d\d|{_MONTH}", re.IGNORECASE)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECOND = timedelta(seconds=1)
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_LATEST_SECOND = 7_258_118_400  # the year 2200
_NEXT_UNIT_FROM = 10**11  # 1973, in milliseconds
DAY = 86_400  # seconds
_SPREADSHEET_DAY_OF_1970 = 25_569


class OrderValues(NamedTuple):
    table: pa.Table  # of SCHEMA; every column is null for an empty cell
    kinds: dict[Kind, int]  # the first row of each kind

    @property
    def numbers(self) -> Counts:
        """The whole part of each value, if all are numbers."""
        are_numbers = list(self.kinds) == ["a number"]
        return np.asarray(self.table["whole"].drop_null() if are_numbers else [], np.int64)

    def in_seconds(self, unit: str) -> "OrderValues":
        """Convert numbers of one of the `time_formats.UNITS`."""
        if list(self.kinds) != ["a number"]:
            return self
        whole, fraction = self._parts()
        if unit == time_formats.SPREADSHEET:
            self._require_times(whole, _LATEST_SECOND // DAY, "is not a spreadsheet's date")
            milliseconds = np.rint(fraction * DAY * 1000).astype(np.int64)
            seconds, rest = np.divmod(milliseconds, 1000)
            seconds += (whole - _SPREADSHEET_DAY_OF_1970) * DAY
            fraction = rest / 1000
        else:
            ticks = time_formats.TICKS_A_SECOND.get(unit) or 1000 ** size_classes(whole)
            seconds, rest = np.divmod(whole, ticks)
            fraction = (rest + fraction) / ticks
        is_empty = np.asarray(self.table["whole"].is_null())
        parts = [pa.array(seconds, mask=is_empty), pa.array(fraction, mask=is_empty)]
        return self._replace(table=pa.table([*parts, self.table["text"]], schema=SCHEMA))

    def microseconds(self) -> Counts:
        """Numbers are taken for seconds."""
        if "text" in self.kinds:
            raise CellError(self.kinds["text"], "is not a time", "input.session_gap needs one")
        whole, fraction = self._parts()
        if list(self.kinds) == ["a number"]:
            self._require_times(whole, _LATEST_SECOND, "is not a Unix time")
        return np.asarray(whole * 10**6 + np.rint(fraction * 1e6).astype(np.int64))

    def _parts(self) -> tuple[Counts, Doubles]:
        whole, fraction = (
            self.table[name].fill_null(0).to_numpy() for name in ("whole", "fraction")
        )
        return whole, fraction

    @staticmethod
    def _require_times(numbers: Counts, latest: int, cause: str) -> None:
        if len(late := np.flatnonzero(abs(numbers) > latest)):
            advice = "set input.time_format to its form, such as %Y%m%d%H%M%S, or to its unit"
            raise CellError(int(late[0]), cause, advice)


def size_classes(unix_times: Counts) -> Counts:
    """Tell the unit of each by its size: 0 for seconds, and so on to 3 for nanoseconds."""
    edges = _NEXT_UNIT_FROM * 1000 ** np.arange(3)
    return np.asarray(np.searchsorted(edges, abs(unix_times), "right"))


def order_values(cells: pa.Array, time_format: str | None) -> OrderValues:
    """`cells` has nulls for the empty ones. `time_format` is as in the settings."""
    if time_format in time_formats.UNITS:
        return order_values(cells, None).in_seconds(time_format)
    if cells.null_count == len(cells):
        return OrderValues(pa.table([pa.nulls(len(cells), f.type) for f in SCHEMA], SCHEMA), {})
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(cells.type) or pa.types.is_duration(cells.type):
        return _of_ticks(cells.cast(pa.int64()), _TICKS[cells.type.unit], "a time")
    if not pa.types.is_temporal(cells.type):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            if not time_format:
                return _of_ticks(cells.cast(pa.int64()), 1, "a number")
            if pa.types.is_floating(cells.type):  # or its text may have an exponent
                cells = cells.cast(pa.int64())
    encoded = cells.cast(pa.string()).dictionary_encode()
    rows = []
    first_of_kind = dict[Kind, int]()
    for place, text in enumerate(encoded.dictionary.to_pylist()):
        try:
            kind, whole, fraction = _parse(text, time_format)
        except ValueError as error:
            raise CellError(pc.index(encoded.indices, place).as_py(), *error.args) from None
        first_of_kind.setdefault(kind, place)
        rows.append((whole, fraction, text if kind == "text" else None))
    values = pa.table([*map(list, zip(*rows, strict=True))], schema=SCHEMA).take(encoded.indices)
    kinds = {kind: pc.index(encoded.indices, at).as_py() for kind, at in first_of_kind.items()}
    return OrderValues(values, kinds)


def _of_ticks(ticks: pa.Int64Array, a_second: int, kind: Kind) -> OrderValues:
    whole, rest = np.divmod(ticks.fill_null(0).to_numpy(), a_second)
    empty = np.asarray(ticks.is_null())
    columns = [pa.array(whole, mask=empty), pa.array(rest / a_second, mask=empty)]
    table = pa.table([*columns, pa.nulls(len(ticks), pa.string())], schema=SCHEMA)
    return OrderValues(table, {kind: int(empty.argmin())})


def _parse(text: str, time_format: str | None) -> tuple[Kind, int | None, float | None]:
    if time_format:
        return _of_moment(_as_formatted(text, time_format))
    if _NUMBER.fullmatch(text) and abs(number := Decimal(text)) < 2**63 - 1:
        return "a number", (whole := number.__floor__()), float(number - whole)
    if clock := _CLOCK.fullmatch(text):
        return _of_clock(*clock.groups("0"))
    for spelling in (str, _as_iso):
        with suppress(ValueError):
            kind, whole, fraction = _of_moment(datetime.fromisoformat(spelling(text)))
            finer = _NANOSECONDS.search(text)
            return kind, whole, round(fraction + float(f"0.000000{finer[1] if finer else 0}"), 9)
    if _LIKE_A_VALUE.search(text):
        raise ValueError(
            "is neither a plain number nor a time such as 2024-03-17 08:26",
            "for another form of time, set input.time_format, such as %d/%m/%Y %H:%M",
        )
    return "text", None, None


def _as_formatted(text: str, time_format: str) -> datetime:
    if digits := time_formats.digits_in(time_format):
        text = re.sub(WITH_ZEROS, r"\1", text)
        # A column of numbers has lost its leading zero.
        text = text if time_format.startswith("%Y") or len(text) != digits - 1 else f"0{text}"
    with suppress(ValueError, re.error):
        if digits in (None, len(text)):
            return datetime.strptime(text, time_format)
    cause = f"does not match input.time_format, {time_format}"
    raise ValueError(cause, "all files need the same form")


def _of_clock(
    days: str, hours: str, minutes: str, seconds: str, fraction: str, half_of_day: str
) -> tuple[Kind, int, float]:
    hour = int(hours)
    if half_of_day.isalpha():
        hour = hour % 12 + (12 if half_of_day.lower() == "p" else 0)
    return (
        "a time of day",
        DAY * int(days) + 3600 * hour + 60 * int(minutes) + int(seconds),
        float(fraction),
    )


def _as_iso(text: str) -> str:
    """A date that starts with the year is unambiguous, whatever its separators and padding."""

    def padded(found: re.Match[str]) -> str:
        year, month, day, hour = found.groups()
        return f"{year}-{month:0>2}-{day:0>2}" + (f" {hour:0>2}" if hour else "")

    return _SPACED_ZONE.sub(r"\1", _YEAR_FIRST.sub(padded, text))


def _of_moment(moment: datetime) -> tuple[Kind, int, float]:
    whole, rest = divmod(moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH, _SECOND)
    return "a time", whole, rest / _SECOND
