"""The values of `input.time_format`: a unit for numbers, or a format for `strptime`."""

import re

from wordkiln.errors import InputError

UNIX = "unix"  # each number's size tells its unit
SPREADSHEET = "spreadsheet"  # days since 1899-12-30
TICKS_A_SECOND = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}
UNITS = (UNIX, SPREADSHEET, *TICKS_A_SECOND)

_DIGITS = {"Y": 4, "y": 2, "m": 2, "d": 2, "j": 3, "H": 2, "M": 2, "S": 2}


def check_time_format(time_format: str) -> None:
    """Refuse a format that `strptime` would accept, and then read as the wrong moments."""
    if time_format not in UNITS and (mistake := _mistake_in(time_format)):
        cause, advice = mistake
        raise InputError(f"input.time_format {time_format!r:.60} {cause}", advice)


def _mistake_in(time_format: str) -> tuple[str, str] | None:
    listed = [code for code in re.findall("%(.)", time_format) if code != "%"]
    codes = set(listed)
    if not codes:
        units = ", ".join(UNITS)
        return "has no code", f"write it as in %d/%m/%Y %H:%M, or name a unit: {units}"
    if re.search("%[HI]:%m|%[Yyd][-/.]%M[-/.]|^%M[-/.]%d", time_format):
        return "confuses the month and the minutes", "%m is the month, and %M the minutes"
    if len(listed) > len(codes):
        return "has a code twice", "%m is the month, and %M the minutes"
    if "p" in codes and "I" not in codes:
        return "would ignore AM and PM", "write %I for the hour, in place of %H"
    if "I" in codes and "p" not in codes:
        return "cannot tell morning from afternoon", "add %p, or write %H for hours up to 23"
    if "d" in codes and codes & set("Yy") and not codes & set("mbB"):
        return "has a day but no month", "%m is the month, and %M the minutes"
    return None


def digits_in(time_format: str) -> int | None:
    """Return the length of a time such as %Y%m%d, or None if its fields stand apart.

    `strptime` lets each field be short, so it would also accept a time that lacks one.
    """
    if not re.fullmatch(f"(%[{''.join(_DIGITS)}]){{2,}}", time_format):
        return None
    return sum(_DIGITS[code] for code in time_format[1::2])
