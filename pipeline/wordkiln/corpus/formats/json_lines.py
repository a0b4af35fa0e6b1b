"""Reads the records of a JSON Lines file, a block of lines at a time.

Arrow parses a regular block many times as fast as the json module. But it refuses a field that
changes its type, cannot tell a missing field from a null, and names no line. So the json module
takes any other block, and every block whose other fields are wanted too.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.json

from wordkiln.config.sections import InputSettings, WideInput
from wordkiln.corpus.cells import from_value
from wordkiln.corpus.columns import (
    Columns,
    FieldPath,
    choose_columns,
    dotted,
    key_names,
    paths_in_value,
)
from wordkiln.corpus.formats.json_values import (
    DECODER,
    SURROGATE,
    Object,
    as_column_of_texts,
    as_record,
    as_string,
    scalar_as_string,
    with_valid_strings,
)
from wordkiln.corpus.formats.records import (
    BATCH_SIZE,
    KEEP_ADVICE,
    OR_KEEP_ADVICE,
    ColumnFilter,
    Records,
    arrow_input,
    kept_names,
    keys_in_path,
    to_records,
    with_constants,
)
from wordkiln.corpus.gaps import NeededField
from wordkiln.corpus.splits import (
    FileSplit,
    count_line_ends,
    first_lines,
    is_within_a_line,
    read_whole_lines,
)
from wordkiln.errors import InputError
from wordkiln.text.arrow import TOKEN_LISTS, contiguous
from wordkiln.text.token_block import Counters

_ARROW_TYPES = {str: pa.string(), int: pa.int64()}
_JSON_NAMES: dict[type, str] = {dict: "object", list: "list", str: "string"}


def read_json_lines(
    split: FileSplit, settings: InputSettings, counts: Counters, keeps: ColumnFilter | None
) -> Iterator[Records]:
    """Read a split. The first records of the whole file decide its columns."""
    if is_within_a_line(split):  # or every split of a long first record would parse it
        return iter(())
    return read_json_blocks(split, read_whole_lines(split, settings), settings, counts, keeps)


def read_json_blocks(
    split: FileSplit,
    blocks: Iterator[bytearray],
    settings: InputSettings,
    counts: Counters,
    keeps: ColumnFilter | None,
) -> Iterator[Records]:
    """Read a split's blocks, in which each line is a record."""
    if split.start or split.end:
        with closing(read_whole_lines(FileSplit(split.number, split.file), settings)) as whole:
            top, _ = first_lines(whole, BATCH_SIZE)
    else:  # it is opened only once, because a tar archive cannot go back
        top, blocks = first_lines(blocks, BATCH_SIZE)
    parser = _Parser(split, _Survey(top, settings), settings, keeps)
    del top
    for block in blocks:
        first_line = counts[split.number, "lines_ended"]
        counts[split.number, "lines_ended"] += count_line_ends(block)
        yield from parser.parse(block, first_line)
    parser.require_no_renamed_field()


class _Survey:
    """The fields of a file's first records. One record will not do: writers leave out nulls."""

    def __init__(self, lines: Iterable[bytearray], settings: InputSettings) -> None:
        self.shapes: set[frozenset[FieldPath]] = set()
        self.types: dict[str, pa.DataType | None] = {}  # of each field's first value
        self.record_type: type | None = None  # of the first record
        self._paths: dict[FieldPath, None] = {}
        for line in lines:
            with suppress(ValueError, RecursionError):  # reported later, with its line number
                value = DECODER.decode(line.decode())
                if (record := as_record(value, settings)) is not None:
                    self.record_type = self.record_type or type(value)
                    self._add(record if type(value) is self.record_type else {})

    @property
    def paths(self) -> list[FieldPath]:
        """A stray object in a column of text is an error in its own line, and makes no fields."""
        texts = {name for name, kind in self.types.items() if kind == pa.string()}
        return [path for path in self._paths if len(path) == 1 or path[0] not in texts]

    def _add(self, record: Object) -> None:
        paths = dict.fromkeys(paths_in_value(record))
        self._paths |= paths
        self.shapes.add(frozenset(paths))
        for name, value in record.items():
            if value and name not in self.types:
                self.types[name] = _arrow_type(value)


def _arrow_type(value: Any) -> pa.DataType | None:
    """Return the type of a string, an integer, or a list of either."""
    if not isinstance(value, list):
        return _ARROW_TYPES.get(type(value))
    item_type = _ARROW_TYPES.get(type(value[0]))
    return None if item_type is None else pa.list_(item_type)


def _first_bytes_of_lines(block: bytearray) -> bytes:
    utf8 = np.frombuffer(block, np.uint8)
    return bytes(utf8[np.append(0, np.flatnonzero(utf8[:-1] == ord("\n")) + 1)])


class _Row(NamedTuple):
    """A record whose chosen fields have been checked."""

    line: int
    text: str | list[str] | None
    id: str | None
    date: Any
    keys: Sequence[str | None]
    fields: Object  # all of them


class _Parser:
    """Parses the blocks of one split, in their order."""

    def __init__(
        self, split: FileSplit, survey: _Survey, settings: InputSettings, keeps: ColumnFilter | None
    ) -> None:
        self._split = split
        self._survey = survey
        self._settings = settings
        self._keeps = keeps
        self._in_path = keys_in_path(split.file, (path[0] for path in survey.paths), settings)
        self._holds_lists: bool | None = None  # unknown until a record has a text
        self._has_records = False

    def parse(self, block: bytearray, first_line: int) -> Iterator[Records]:
        """Parse a block, and empty it so that its memory is free while its text is tokenized."""
        if records := self._with_arrow(block, first_line):
            block.clear()
            yield records
            return
        lines = block.decode().split("\n")
        block.clear()
        objects = self._objects(lines, first_line)
        while rows := [self._row(line, record) for line, record in islice(objects, BATCH_SIZE)]:
            yield self._to_records(rows)

    def _objects(self, lines: Iterable[str], first_line: int) -> Iterator[tuple[int, Object]]:
        """Yield the number and the record of each line that is not blank."""
        expected = self._survey.record_type or dict
        for number, line in enumerate(lines, first_line):
            if not line or line.isspace():
                continue
            try:
                value = DECODER.decode(line)
                is_missing = value is None and expected is not dict
                if not is_missing and type(value) is not expected:
                    raise ValueError(f"found {line.strip()[:20]!r}")
            except (ValueError, RecursionError) as error:
                reason = getattr(error, "msg", error)
                what = f"one JSON {_JSON_NAMES[expected]} a {self._split.unit}"
                cause = f"{self._split.describe_line(number)}: expected {what} ({reason})"
                raise InputError(cause) from None
            yield number, as_record(value, self._settings) or {}

    def require_no_renamed_field(self) -> None:
        for field in self._needed if self._has_records else ():
            field.require_not_renamed(self._split, are_events=bool(self._settings.group_by))

    # These are worked out on first use, so that a file that is not JSON Lines is refused as such.

    @cached_property
    def _columns(self) -> Columns:
        paths = [*self._survey.paths, *((name,) for name in self._in_path)]
        return choose_columns(str(self._split.file), paths, self._settings, are_in_order=False)

    @cached_property
    def _further_fields(self) -> list[str]:
        """The other fields that a model needs. A batch job only copies what it keeps."""
        if not self._keeps or not isinstance(self._settings, WideInput):
            return []
        return [path[0] for path in self._survey.paths if len(path) == 1 and self._keeps(path[0])]

    @cached_property
    def _needed(self) -> list[NeededField]:
        paths = [*filter(None, self._columns.paths), *((name,) for name in self._further_fields)]
        return [NeededField(path, self._survey.shapes) for path in paths]

    @cached_property
    def _schema(self) -> pa.Schema | None:
        """The chosen fields, unless one of them is nested or has an unusual type."""
        fields = {}
        for role, path in enumerate(self._columns.paths):
            if not path or path[0] in self._in_path:
                continue
            kind = self._survey.types.get(path[0])
            is_text = role == 0
            if len(path) > 1 or kind is None or (pa.types.is_list(kind) and not is_text):
                return None
            fields[path[0]] = kind
        return pa.schema(fields) if fields and not SURROGATE.search("".join(fields)) else None

    def _with_arrow(self, block: bytearray, first_line: int) -> Records | None:
        """Parse a block in which every line has every chosen field, with its usual type."""
        first_bytes = _first_bytes_of_lines(block)
        line_count = len(first_bytes)
        has_only_objects = first_bytes.count(b"{") == line_count
        if self._keeps or not has_only_objects or not self._survey.shapes or not self._schema:
            return None
        if any(field.has_stand_ins for field in self._needed):
            return None
        try:
            table = pyarrow.json.read_json(
                arrow_input(block),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
                pyarrow.json.ParseOptions(self._schema, unexpected_field_behavior="ignore"),
            )
            table.validate(full=True)  # half of a surrogate pair may have become invalid UTF-8
        except pa.ArrowException:
            return None
        if len(table) != line_count or any(column.null_count for column in table.columns):
            return None
        batch = pa.record_batch(
            [contiguous(column) for column in table.columns], table.schema.names
        )
        batch = with_constants(batch, self._in_path)
        holds_lists = pa.types.is_list(batch[self._columns.text[0]].type)
        if self._holds_lists not in (None, holds_lists):
            return None
        self._holds_lists = holds_lists
        for field in self._needed:
            field.note_present(line_count)
        lines = np.arange(first_line, first_line + line_count)
        return to_records(str(self._split.file), batch, lines, self._columns, self._settings, None)

    def _row(self, line: int, record: Object) -> _Row:
        self._has_records = True
        record |= self._in_path
        for field in self._needed:
            field.note(record, line)
        for (
            name
        ) in self._further_fields:  # or a split without labels would take all rows for matches
            record.setdefault(name, None)
        text, document_id, date, *keys = (
            path and from_value(record, path) for path in self._columns.paths
        )
        settings = self._settings
        groups = len(settings.group_by)
        try:
            return _Row(
                line,
                self._text(text),
                as_string(document_id, settings),
                date,
                [scalar_as_string(key, settings, is_id=at < groups) for at, key in enumerate(keys)],
                record,
            )
        except InputError as error:
            where = self._split.describe_line(line)
            raise InputError(f"{where}: {error.cause}", error.advice) from None

    def _text(self, value: Any) -> str | list[str] | None:
        if value is None:
            return None
        is_list = isinstance(value, list)
        if self._holds_lists not in (None, is_list):
            raise InputError("text and lists of tokens are mixed in one file")
        self._holds_lists = is_list
        if is_list:
            return [as_string(item, self._settings) or "" for item in value]
        return as_string(value, self._settings)

    def _to_records(self, rows: Sequence[_Row]) -> Records:
        lines, texts, ids, dates, keys, fields = zip(*rows, strict=True)
        text_type = TOKEN_LISTS if self._holds_lists else pa.string()
        columns = {"text": pa.array(texts, text_type), "line": np.array(lines)}
        if self._columns.id:
            columns["id"] = pa.array(ids, pa.string())
        if self._columns.date:
            utf8 = [None if date is None else str(date).encode(errors="replace") for date in dates]
            columns["date"] = pa.array(utf8, pa.string())
        for name, cells in zip(key_names(self._settings), zip(*keys, strict=True), strict=True):
            columns[name] = pa.array(cells, pa.string())
        table = pa.table(columns)
        kept = {}
        for name in kept_names(dict.fromkeys(chain(*fields)), self._settings, self._keeps):
            try:
                kept[name] = self._kept_column(name, rows)
            except InputError:
                if self._keeps and self._keeps(name):  # pairs merely look at the others
                    raise
        text_name = dotted(self._columns.text)
        return Records(table, pa.table(kept) if kept else table.select([]), text_name)

    def _kept_column(self, name: str, rows: Sequence[_Row]) -> pa.Array:
        where = f"{self._split.describe_line(rows[0].line)} and on"
        if SURROGATE.search(name):
            cause = f"{where}: the name {name!r} has half of a surrogate pair"
            raise InputError(cause, KEEP_ADVICE)
        are_texts = isinstance(self._settings, WideInput)
        cells = []
        for row in rows:
            try:
                cells.append(with_valid_strings(row.fields.get(name), self._settings, are_texts))
            except (InputError, RecursionError) as error:
                place = self._split.describe_line(row.line)
                if isinstance(error, RecursionError):
                    raise InputError(f"{place}: {name} is nested too deeply", KEEP_ADVICE) from None
                raise InputError(f"{place}: {error.cause}", error.advice) from None
        try:
            return as_column_of_texts(cells) if are_texts else pa.array(cells)
        except (pa.ArrowException, OverflowError, ValueError) as error:
            cause = f"{where}: {name} should keep to one type ({error})"
            raise InputError(cause, OR_KEEP_ADVICE) from None
