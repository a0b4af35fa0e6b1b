"""Turns a line of JSON into a record, and its values into text or Arrow columns."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from wordkiln.config.sections import InputSettings, PairInput
from wordkiln.corpus.columns import are_numbered
from wordkiln.errors import InputError
from wordkiln.text.ids import float_as_id

SURROGATE = re.compile("[\ud800-\udfff]")  # JSON escapes can produce unpaired surrogates
# Python writes a missing value of pandas as NaN.
DECODER = json.JSONDecoder(parse_constant=lambda name: None if name == "NaN" else float(name))

Object = dict[str, Any]


def as_record(value: Any, settings: InputSettings) -> Object | None:
    """Give names to the parts of a record that is no object. None means that it is no record."""
    if isinstance(value, dict):
        return value
    if isinstance(value, str):
        return {"text": value}
    if not isinstance(value, list):
        return None
    if are_numbered(settings) or settings.group_by:
        return {str(number): cell for number, cell in enumerate(value, 1)}
    if not isinstance(settings, PairInput):
        return {"tokens": value}
    record = dict(zip(("anchor", "positive"), value, strict=False))
    if len(value) == 3 and isinstance(value[2], int | float):
        return record | {"label": value[2]}
    return record | {"negative": value[2:]}


def as_string(value: Any, settings: InputSettings) -> str | None:
    """Convert a text or an id."""
    if isinstance(value, str):
        if value.isascii() or not SURROGATE.search(value):
            return value
        if settings.undecodable == "replace":
            return SURROGATE.sub("\ufffd", value)
        raise InputError("half of a surrogate pair is no text", "set input.undecodable to replace")
    if value is None:
        return None
    if type(value) is int:
        return str(value)
    if isinstance(value, float) and value.is_integer():
        return float_as_id(value)
    raise InputError(f"expected a string or an integer, not {json.dumps(value)[:40]}")


def scalar_as_string(value: Any, settings: InputSettings, is_id: bool = False) -> str | None:
    """Convert any single value, such as one that groups or orders events."""
    if isinstance(value, float):
        return float_as_id(value) if is_id else repr(value)
    return json.dumps(value) if isinstance(value, bool) else as_string(value, settings)


def with_valid_strings(value: Any, settings: InputSettings, only_strings: bool) -> Any:
    """Check every string inside a value. With `only_strings`, numbers become strings too."""
    if isinstance(value, list):
        return [with_valid_strings(item, settings, only_strings) for item in value]
    if isinstance(value, dict):
        fields = {
            as_string(name, settings): with_valid_strings(inner, settings, only_strings)
            for name, inner in value.items()
        }
        return fields or None  # Parquet has no type for an empty object
    return scalar_as_string(value, settings) if only_strings or isinstance(value, str) else value


def as_column_of_texts(cells: Sequence[Any]) -> pa.Array:
    """Convert cells in which one text may stand in place of a list of texts."""
    with suppress(pa.ArrowException):
        if any(isinstance(cell, list) for cell in cells):
            return pa.array([[cell] if isinstance(cell, str | dict) else cell for cell in cells])
    return pa.array(cells)
