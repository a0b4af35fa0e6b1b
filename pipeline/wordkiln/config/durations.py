"""Lengths of time, such as `30m` and `1h30m`."""

import re

_UNITS = {
    1: ("s", "sec", "second"),
    60: ("m", "min", "minute"),
    3600: ("h", "hr", "hour"),
    86_400: ("d", "day"),
    604_800: ("w", "week"),
}
_SECONDS = {
    name + plural: seconds
    for seconds, names in _UNITS.items()
    for name in names
    for plural in (("", "s") if len(name) > 1 else ("",))  # `ms` is not minutes
}
_TERM = re.compile(r"\s*(\d{1,9}(?:\.\d{1,6})?) ?([a-z]+)\s*")


def seconds_in(duration: str) -> float:
    text = duration.lower()
    terms = _TERM.findall(text)
    if _TERM.sub("", text) or not terms or any(unit not in _SECONDS for _, unit in terms):
        raise ValueError("should be a time with its unit, such as 90s, 30m, 1h30m or 7d")
    return sum(float(number) * _SECONDS[unit] for number, unit in terms)


def check_duration(text: str) -> str:
    seconds_in(text)
    return text
