"""Chooses the columns of a table, by their names or their numbers.

A column may also be a field inside structs and lists, such as `review.body`.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

from wordkiln.config.sections import InputSettings, LabelledInput, PairInput
from wordkiln.errors import InputError

_OBVIOUS = ("text", "content", "body", "sentence", "document", "tokens", "words", "items")
ITEM_COLUMNS = ("item", "item_id", "itemid", "items", "product", "product_id", "sku")
ANCHOR_COLUMNS = ("anchor", "query", "question", "question1", "premise", "sentence1", "text1")
LABEL_COLUMNS = ("label", "labels", "class", "category", "target", "intent", "sentiment", "tags")
STRINGS = (pa.string(), pa.large_string(), pa.string_view())

# How much of a JSON value is searched for fields.
_DEEPEST = 8
_ITEMS_SEARCHED = 16
_KEYS_SEARCHED = 256

FieldPath = tuple[str, ...]  # a column's name, and then those of the fields within it


class ColumnError(InputError):
    """A column is missing or ambiguous. `choices` lists those that the table has."""

    choices = ""


class Columns(NamedTuple):
    """The chosen columns, or fields within them, by the names that the source gives them."""

    text: FieldPath
    id: FieldPath | None
    date: FieldPath | None
    keys: tuple[FieldPath, ...] = ()  # those of input.group_by, and then those of input.order_by

    @property
    def paths(self) -> list[FieldPath | None]:
        return [self.text, self.id, self.date, *self.keys]

    @property
    def names(self) -> list[str]:
        """The columns that have to be read."""
        return list(dict.fromkeys(path[0] for path in self.paths if path))


def key_names(settings: InputSettings) -> list[str]:
    """Return what a batch of records calls the columns that group and order events."""
    return [f"key_{number}" for number in range(len(settings.group_by + settings.order_by))]


def filters_by_date(settings: InputSettings) -> bool:
    return bool(settings.period and settings.date_column)


def _obvious(settings: InputSettings) -> tuple[str, tuple[str, ...]]:
    """Return what `input.column` holds, and its usual names."""
    if isinstance(settings, PairInput):
        return "anchors", ANCHOR_COLUMNS
    return ("items", ITEM_COLUMNS) if settings.group_by else ("text", _OBVIOUS)


def names_the_text(headings: Sequence[str], settings: InputSettings) -> bool:
    given = settings.column or next(iter(settings.group_by), None)
    wanted = [fold_name(given)] if given else _obvious(settings)[1]
    return any(fold_name(name) in wanted for name in headings)


def given_columns(settings: InputSettings) -> list[str]:
    """List the columns that the settings name."""
    single = [settings.column, settings.id_column, settings.date_column, settings.weight_column]
    of_pairs = [settings.positive_column, settings.negative_column, settings.label_column]
    return [name for name in (*single, *of_pairs, *settings.group_by, *settings.order_by) if name]


def column_number(name: str) -> int | None:
    """Return the number, from 1, that a setting gives in place of a name."""
    return int(name) if re.fullmatch("[1-9][0-9]{0,5}", name) else None


def are_numbered(settings: InputSettings) -> bool:
    """Whether the settings give columns, and all of them by number."""
    given = given_columns(settings)
    return bool(given) and all(map(column_number, given))


def is_id_column(name: str) -> bool:
    """Whether cleaning takes this column for the documents' ids, if the settings name none."""
    return fold_name(name) in ("id", "_id")


def is_usual_heading(name: str) -> bool:
    return fold_name(name) in (*_OBVIOUS, *ITEM_COLUMNS, *ANCHOR_COLUMNS)


def choose_columns(
    origin: str,
    paths: Sequence[FieldPath],
    settings: InputSettings,
    are_headings: bool = False,
    are_in_order: bool = True,
) -> Columns:
    """Choose among a table's columns and their fields.

    A column wins over a field of its name, and a name over a number. The fields of JSON objects are
    not in any order, and so have no numbers.
    """
    columns: list[FieldPath] = [path for path in paths if len(path) == 1]
    parents = {path[:-1] for path in paths}
    content, obvious = _obvious(settings)

    def named(wanted: str) -> list[FieldPath]:
        for among in (columns, paths):
            if alike := [path for path in among if fold_name(dotted(path)) == fold_name(wanted)]:
                exact = [path for path in alike if dotted(path) == wanted]
                return exact if len(exact) == 1 else alike
        number = column_number(wanted)
        return columns[number - 1 : number] if number and are_in_order else []

    def only(setting: str, wanted: str | None, default: Sequence[FieldPath] = ()) -> FieldPath:
        matches = named(wanted) if wanted else default
        if len(matches) == 1 and matches[0] not in parents:
            return matches[0]
        problem = f"no single column {wanted!r}" if wanted else f"no obvious column of {content}"
        offered = [path for path in paths if path not in parents]
        if len(matches) == 1:
            problem = f"fields inside {dotted(matches[0])!r}"
            offered = [path for path in offered if path[: len(matches[0])] == matches[0]]
        listed = ", ".join(repr(dotted(path)[:60]) for path in offered[:20])
        where = ", in its headings" if are_headings else ""
        advice = f"set {setting} to one of {listed}"
        if offered and all(len(path) == 2 and path[1].isdecimal() for path in offered):
            advice = "if pandas wrote it, write it again with to_json(orient='records')"
        elif are_headings and len(columns) == 1 and re.search(r"[^\w ]", columns[0][0]):
            advice = f"set input.separator to what stands between the cells of {listed}"
        elif are_headings and isinstance(settings, PairInput):
            advice += "; if it has no headings, set input.column=1 and input.positive_column=2"
        elif are_headings:
            advice += "; if it has no headings, give the columns by number, from 1"
        error = ColumnError(f"{origin} has {problem}{where}", advice)
        error.choices = listed
        raise error

    date = only("input.date_column", settings.date_column) if settings.date_column else None
    id_path = only("input.id_column", settings.id_column) if settings.id_column else None
    keys = [only("input.group_by", name) for name in settings.group_by]
    keys += [only("input.order_by", name) for name in settings.order_by]
    others = [path for path in columns if path not in keys]
    likely = [path for path in others if fold_name(path[0]) in obvious]
    # A CSV file with one unfamiliar heading more likely has no headings at all.
    if not likely and (keys or not are_headings):
        likely = [path for path in others if path not in (id_path, date)]
    if (text := only("input.column", settings.column, likely)) in keys:
        raise InputError(
            f"{dotted(text)} holds the items, so it cannot also group or order them",
            "a model would learn the order of the ids, and its scores would be too high",
        )
    return Columns(text, id_path, date, tuple(keys))


def choose_typed_columns(origin: str, schema: pa.Schema, settings: InputSettings) -> Columns:
    """Like `choose_columns`, but a single column of strings or lists is taken as the text."""
    if not (settings.column or settings.group_by or names_the_text(schema.names, settings)):
        taken = [*map(fold_name, given_columns(settings))]
        taken += LABEL_COLUMNS if isinstance(settings, LabelledInput) else ()
        others = (field for field in schema if fold_name(field.name) not in taken)
        possible = [field.name for field in others if _may_be_text(field.type)]
        if len(possible) == 1:
            settings = settings.model_copy(update={"column": possible[0]})
    return choose_columns(origin, [*paths_in_schema(schema)], settings)


def dotted(path: FieldPath) -> str:
    return ".".join(path)


def _may_be_text(kind: pa.DataType) -> bool:
    if is_list(kind):
        return bool(pa.types.is_integer(kind.value_type) or _may_be_text(kind.value_type))
    return kind in STRINGS or (pa.types.is_dictionary(kind) and kind.value_type in STRINGS)


def fold_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def is_list(kind: pa.DataType) -> bool:
    return hasattr(kind, "value_field")


def paths_in_schema(fields: Iterable[pa.Field], above: FieldPath = ()) -> Iterator[FieldPath]:
    for field in fields:
        yield (path := (*above, field.name))
        kind = field.type
        while is_list(kind):
            kind = kind.value_type
        if pa.types.is_struct(kind):
            yield from paths_in_schema(kind, path)


def paths_in_value(value: Any, above: FieldPath = (), depth: int = 0) -> Iterator[FieldPath]:
    """Yield the fields of a JSON value. Only a sample of a large value is searched."""
    if isinstance(value, dict) and depth < _DEEPEST:
        for name, inner in islice(value.items(), _KEYS_SEARCHED if above else None):
            yield (*above, name)
            yield from paths_in_value(inner, (*above, name), depth + 1)
    elif isinstance(value, list) and depth < _DEEPEST:
        for item in value[:_ITEMS_SEARCHED]:
            yield from paths_in_value(item, above, depth + 1)
