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

from wordkiln.arrays import Counts

Kind = Literal["a number", "a time", "a time of day", "text"]

# A number or a time is split, because a float64 holds neither a long id nor a nanosecond exactly.
SCHEMA = pa.schema({"whole": pa.int64(), "fraction": pa.float64(), "text": pa.string()})
_NUMBER = re.compile(r"[-+]?(\d{1,19}\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", re.ASCII)
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d)(\.\d+)?)?", re.ASCII)
_YEAR_FIRST = re.compile(r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[ T]+(\d\d?)(?=:))?", re.ASCII)
# Sorted as text, these would give a wrong order without any sign of it.
_MONTH = r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/., ]+\d"
_LIKE_A_VALUE = re.compile(rf"^[-+$€£]?\d[-\d\s.,/'’%$€£]*$|\d:\d\d|{_MONTH}", re.IGNORECASE)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECOND = timedelta(seconds=1)
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_LATEST_SECOND = 7_258_118_400  # the year 2200
_NEXT_UNIT_FROM = 10**11  # 1973, in milliseconds


class CellError(ValueError):
    """The arguments are the row within the batch, the cause and the advice."""


class OrderValues(NamedTuple):
    table: pa.Table  # of SCHEMA; every column is null for an empty cell
    kinds: dict[Kind, int]  # the first row of each kind

    def microseconds(self) -> Counts:
        """Numbers are Unix times. Their size tells seconds from milliseconds and finer units."""
        if "text" in self.kinds:
            raise CellError(self.kinds["text"], "is not a time", "input.session_gap needs one")
        whole, fraction = (self.table[name].fill_null(0).to_numpy() for name in SCHEMA.names[:2])
        ticks = np.ones(len(whole), np.int64)
        if "a number" in self.kinds:
            ticks = 1000 ** np.searchsorted(_NEXT_UNIT_FROM * 1000 ** np.arange(3), whole, "right")
            if len(late := np.flatnonzero(abs(whole // ticks) > _LATEST_SECOND)):
                advice = "set input.time_format, such as %Y%m%d%H%M%S"
                raise CellError(int(late[0]), "is not a Unix time", advice)
        seconds, rest = np.divmod(whole, ticks)
        return np.asarray(seconds * 10**6 + np.rint((rest + fraction) * 1e6 / ticks).astype(int))


def order_values(cells: pa.Array, time_format: str | None) -> OrderValues:
    """`cells` has nulls for the empty ones. `time_format` is for `strptime`."""
    if cells.null_count == len(cells):
        return OrderValues(pa.table([pa.nulls(len(cells), f.type) for f in SCHEMA], SCHEMA), {})
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(cells.type):
        return _of_ticks(cells.cast(pa.int64()), _TICKS[cells.type.unit], "a time")
    if not time_format and not pa.types.is_temporal(cells.type):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return _of_ticks(cells.cast(pa.int64()), 1, "a number")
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
        try:
            return _of_moment(datetime.strptime(text, time_format))
        except (ValueError, re.error):
            cause = f"does not match input.time_format, {time_format}"
            raise ValueError(cause, "all files need the same form") from None
    if _NUMBER.fullmatch(text) and abs(number := Decimal(text)) < 2**63 - 1:
        return "a number", (whole := number.__floor__()), float(number - whole)
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, seconds, fraction = clock.groups("0")
        return (
            "a time of day",
            3600 * int(hours) + 60 * int(minutes) + int(seconds),
            float(fraction),
        )
    for spelling in (str, _as_iso):
        with suppress(ValueError):
            return _of_moment(datetime.fromisoformat(spelling(text)))
    if _LIKE_A_VALUE.search(text):
        raise ValueError(
            "is neither a plain number nor a time such as 2024-03-17 08:26",
            "for another form of time, set input.time_format, such as %d/%m/%Y %H:%M",
        )
    return "text", None, None


def _as_iso(text: str) -> str:
    """A date that starts with the year is unambiguous, whatever its separators and padding."""

    def padded(found: re.Match[str]) -> str:
        year, month, day, hour = found.groups()
        return f"{year}-{month:0>2}-{day:0>2}" + (f" {hour:0>2}" if hour else "")

    return _YEAR_FIRST.sub(padded, text).removesuffix(" UTC")


def _of_moment(moment: datetime) -> tuple[Kind, int, float]:
    whole, rest = divmod(moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH, _SECOND)
    return "a time", whole, rest / _SECOND
