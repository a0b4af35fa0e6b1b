"""The records of a JSON Lines file."""

import json
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from wordkiln.config.sections import InputSettings, PairInput
from wordkiln.corpus.columns import Columns, choose_columns, dotted
from wordkiln.corpus.long_json import as_python, parse_long
from wordkiln.corpus.long_text import LongText
from wordkiln.corpus.nested import FieldPath, from_value, paths_in_value
from wordkiln.corpus.partition_keys import keys_in_path
from wordkiln.corpus.record_batches import ColumnFilter, Record
from wordkiln.corpus.record_lines import Line, first_lines, record_lines
from wordkiln.corpus.renamed_fields import NeededField, Shape
from wordkiln.corpus.splits import Counters, FileSplit, is_within_a_line, open_text
from wordkiln.errors import InputError


def parse_json(
    split: FileSplit, settings: InputSettings, counts: Counters, keeps: ColumnFilter | None
) -> Iterator[Record]:
    if is_within_a_line(split):  # or every split of a long first record would parse it
        return
    paths: list[FieldPath] = []
    shapes: set[Shape] = set()
    if split.end is not None:
        with open_text(whole := FileSplit(split.number, split.file), settings) as stream:
            paths, shapes = _fields_in(first_lines(record_lines(whole, stream), skip_blank=True))
    layout = None
    with open_text(split, settings) as stream:
        lines, top = record_lines(split, stream), deque[Line]()
        if split.end is None:  # it is opened only once, because a tar archive cannot go back
            top += first_lines(lines, skip_blank=True)
            paths, shapes = _fields_in(top)
        in_path = keys_in_path(split, (path[0] for path in paths), settings)
        paths += [(name,) for name in in_path]
        for line, content in enumerate(chain((top.popleft() for _ in range(len(top))), lines)):
            counts[split.number, "lines_ended"] = line + 1
            if content.isspace():
                continue
            try:
                record = _parse_object(content)
            except (ValueError, RecursionError) as error:
                where, reason = split.describe_line(line), getattr(error, "msg", error)
                raise InputError(f"{where}: expected one JSON object a line ({reason})") from None
            layout = layout or _Layout.of(split, paths, shapes, settings, keeps)
            record |= in_path
            for field in layout.needed:
                field.note(record, line)
            for key in layout.of_pairs:  # or a split without labels would take all rows for matches
                record.setdefault(key, None)
            if isinstance(content, LongText):
                content.utf8 = bytearray()  # free the line before its text is tokenized
                record = _needed_fields(record, layout.columns, keeps)
            values = (path and from_value(record, path) for path in layout.columns.paths)
            text, name, date, *keys = values
            yield Record(line, text, name, date, keys, record, layout.text_name)
    for field in layout.needed if layout else ():
        field.require_not_renamed(split, are_events=bool(settings.group_by))


class _Layout(NamedTuple):
    """What is read from each record of a split."""

    columns: Columns
    text_name: str
    of_pairs: list[str]  # the fields of positives, negatives and labels
    needed: list[NeededField]

    @staticmethod
    def of(
        split: FileSplit,
        paths: list[FieldPath],
        shapes: set[Shape],
        settings: InputSettings,
        keeps: ColumnFilter | None,
    ) -> "_Layout":
        columns = choose_columns(split.file, paths, settings)
        of_pairs = []
        if keeps and isinstance(settings, PairInput):  # a batch job only copies what it keeps
            of_pairs = [path[0] for path in paths if len(path) == 1 and keeps(path[0])]
        needed = [*filter(None, columns.paths), *((name,) for name in of_pairs)]
        fields = [NeededField(path, shapes) for path in needed]
        return _Layout(columns, dotted(columns.text), of_pairs, fields)


def _fields_in(lines: Iterable[Line]) -> tuple[list[FieldPath], set[Shape]]:
    """The file's first records decide the columns: writers leave out the fields that are null."""
    paths, shapes, holds_text = dict[FieldPath, None](), set[Shape](), dict[str, bool]()
    for line in lines:
        with suppress(ValueError, RecursionError):  # reported later, with its line number
            record = _parse_object(line)
            own = dict.fromkeys(paths_in_value(record))
            paths |= own
            shapes.add(frozenset(own))
            for name in (name for name, value in record.items() if value):
                holds_text.setdefault(name, isinstance(record[name], str | LongText))
    # A stray object in a column of text is an error in its own line, and makes no fields.
    return [path for path in paths if len(path) == 1 or not holds_text.get(path[0])], shapes


def _needed_fields(
    record: dict[str, Any], columns: Columns, keeps: ColumnFilter | None
) -> dict[str, Any]:
    """Drop unused fields. Nested values, ids, dates and keys become plain Python values."""
    return {
        name: as_python(value)
        if isinstance(value, dict | list) or (name,) in columns.paths[1:]
        else value
        for name, value in record.items()
        if name in columns.names or (keeps and keeps(name))
    }


def _parse_object(content: Line) -> dict[str, Any]:
    record = json.loads(content) if isinstance(content, str) else parse_long(content)
    if not isinstance(record, dict):
        raise ValueError(f"found {str(content).strip()[:20]!r}")
    return record
