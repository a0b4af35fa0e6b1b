"""Reads CSV, TSV, JSON Lines and Parquet files as batches of records."""

import csv
import json
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wordkiln.config.settings import InputSettings
from wordkiln.corpus import splits
from wordkiln.corpus.columns import (
    Columns,
    Source,
    as_keys,
    as_labels,
    as_text,
    cells_of,
    choose_columns,
    choose_typed_columns,
    dotted,
    fold_name,
    key_names,
)
from wordkiln.corpus.delimited import ParseError, is_blank, split_rows
from wordkiln.corpus.files import format_of, partition_values
from wordkiln.corpus.headings import find_headings
from wordkiln.corpus.long_json import as_python, parse_long
from wordkiln.corpus.long_text import LongText
from wordkiln.corpus.nested import FieldPath, from_value, paths_in_value
from wordkiln.corpus.record_batches import BATCH_SIZE, ColumnFilter, Record, Records, in_batches
from wordkiln.corpus.splits import Counters, FileSplit, is_within_a_line, open_text, reject_nuls
from wordkiln.errors import InputError

LARGEST_RECORD = 256 << 20  # characters
_SEPARATORS = {"csv": ",;\t", "tsv": "\t,;"}  # the first that occurs in the headings is used

_Line = str | LongText


def read_records(
    split: FileSplit, settings: InputSettings, counts: Counters, keeps: ColumnFilter | None = None
) -> Iterator[Records]:
    kind = format_of(split.file, settings)
    if kind == "parquet":
        return _read_parquet(split, settings, keeps)
    if kind == "jsonl":
        return in_batches(split, _parse_json(split, settings, counts, keeps), settings, keeps)
    return in_batches(split, _parse_csv(split, settings, counts, keeps), settings, keeps)


def from_batches(
    source: Source,
    batches: Iterable[pa.RecordBatch],
    columns: Columns,
    settings: InputSettings,
    first: int = 0,
    keeps: ColumnFilter | None = None,
) -> Iterator[Records]:
    """Convert Arrow batches, from Parquet or from a Spark table. `first` is the first row."""
    text, id_path, date, keys = columns
    for batch in batches:
        texts = as_text(source, dotted(text), cells_of(batch, text), settings)
        records = {"text": texts, "line": np.arange(first, first + len(batch))}
        if id_path:
            records["id"] = as_labels(source, dotted(id_path), cells_of(batch, id_path), settings)
        if date:
            records["date"] = cells_of(batch, date).cast(pa.string())
        for name, path in zip(key_names(settings), keys, strict=True):
            records[name] = as_keys(source, dotted(path), cells_of(batch, path), settings)
        kept = batch.select([*filter(keeps, batch.schema.names)] if keeps else [])
        yield Records(pa.table(records), pa.Table.from_batches([kept]))
        first += len(batch)


def _read_parquet(
    split: FileSplit, settings: InputSettings, keeps: ColumnFilter | None
) -> Iterator[Records]:
    """A row group belongs to the split in which it starts."""
    with split.file.reporting_read_errors(), split.file.open() as source:
        reader = pq.ParquetFile(
            source, pre_buffer=False, buffer_size=1 << 20, coerce_int96_timestamp_unit="us"
        )
        in_path = _keys_in_path(split, reader.schema_arrow.names, settings)
        schema = pa.schema(
            [*reader.schema_arrow, *(pa.field(name, pa.string()) for name in in_path)]
        )
        columns, first = choose_typed_columns(split.file, schema, settings), 0
        names = None if keeps else [name for name in columns.names if name not in in_path]
        in_utc = partial(_in_utc, stored=reader.schema)
        for number in range(reader.num_row_groups):
            group = reader.metadata.row_group(number)
            # Reading a damaged offset aborts the process, so it is read only when needed.
            is_own = (
                split.end is None or split.start <= group.column(0).data_page_offset < split.end
            )
            if min(group.num_rows, group.total_byte_size) < 0:
                raise InputError(f"cannot read {split.file}: a row group's size is damaged")
            if group.num_rows and is_own:
                fitting = splits.BLOCK_SIZE * group.num_rows // max(1, group.total_byte_size)
                size = min(BATCH_SIZE, fitting + 1)
                batches = reader.iter_batches(size, [number], names, use_threads=False)
                batches = map(in_utc, _closing_early(batches, group.num_rows))
                batches = map(partial(_with_constants, in_path), batches)
                yield from from_batches(split.file, batches, columns, settings, first, keeps)
            first += group.num_rows


def _keys_in_path(
    split: FileSplit, stored: Iterable[str], settings: InputSettings
) -> dict[str, str | None]:
    """The partition columns that events are grouped or ordered by."""
    wanted = {*map(fold_name, settings.group_by + settings.order_by)} - {*map(fold_name, stored)}
    return {
        name: value
        for name, value in partition_values(split.file).items()
        if fold_name(name) in wanted
    }


def _with_constants(values: dict[str, str | None], batch: pa.RecordBatch) -> pa.RecordBatch:
    for name, value in values.items():
        batch = batch.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(batch)))
    return batch


def _closing_early(batches: Generator[pa.RecordBatch], rows: int) -> Iterator[pa.RecordBatch]:
    """Close the reader before its last batch is used. It holds two copies of a large cell."""
    for batch in batches:
        if not (rows := rows - len(batch)):
            batches.close()
        yield batch


def _in_utc(batch: pa.RecordBatch, stored: pq.ParquetSchema) -> pa.RecordBatch:
    """Spark stores its timestamps as INT96, which does not say that they are in UTC."""
    old = {column.path for column in stored if column.physical_type == "INT96"}
    kinds = [
        each.with_type(pa.timestamp("us", "UTC")) if each.name in old else each
        for each in batch.schema
    ]
    return batch.cast(pa.schema(kinds)) if old else batch


def _lines(split: FileSplit, stream: TextIO) -> Iterator[_Line]:
    size = min(splits.LONGEST_LINE, LARGEST_RECORD)
    for number, start in enumerate(iter(partial(stream.readline, size), "")):
        if len(start) < size:
            yield reject_nuls(start)
            continue
        line, piece = LongText(start), start
        while not piece.endswith("\n") and (piece := stream.readline(size)):
            line.append(piece)
            if len(line) > LARGEST_RECORD:
                limit = f"a record may have {LARGEST_RECORD:,} characters"
                advice = "save longer documents as text files"
                raise InputError(f"{split.describe_line(number)}: {limit}", advice)
        yield reject_nuls(line)


def _first_lines(lines: Iterator[_Line], skip_blank: bool = False) -> Iterator[_Line]:
    """Enough lines to find a file's columns, but at most about one block.

    With `skip_blank`, blank lines are yielded but do not count as records.
    """
    size = records = 0
    for line in lines:
        yield line
        size, records = size + len(line), records + (not (skip_blank and line.isspace()))
        if size > splits.BLOCK_SIZE or records == BATCH_SIZE:
            break


def _parse_csv(
    split: FileSplit, settings: InputSettings, counts: Counters, keeps: ColumnFilter | None
) -> Iterator[Record]:
    csv.field_size_limit(LARGEST_RECORD)
    with open_text(split, settings) as stream:
        lines = _lines(split, stream)
        top = list(_first_lines(lines))
        above, separator, titles = find_headings(
            split.file, top, _SEPARATORS[format_of(split.file, settings)], settings
        )
        counts[split.number, "rows_above_headings"] = titles
        quote, escape = None if settings.quoted is False else '"', "\\" * settings.backslash or None
        rows = split_rows(chain(top[above:], lines), separator, quote, escape)
        del top
        names: list[str] = []
        following = above
        try:
            for cells, lines_read in rows:
                line, following = following, above + lines_read
                if not cells or (not names and is_blank(cells)):
                    continue
                if not names:
                    names = [*map(str, cells)]
                    in_path = _keys_in_path(split, names, settings)
                    constants = [value or "" for value in in_path.values()]
                    paths: list[FieldPath] = [(name,) for name in (*names, *in_path)]
                    columns = choose_columns(split.file, paths, settings, are_headings=True)
                    places = (paths.index(path or columns.text) for path in columns.paths)
                    text_at, id_at, date_at, *keys_at = places
                    fields = _unique(names)
                    continue
                if len(cells) > len(names) and not is_blank(cells[len(names) :]):
                    raise InputError(
                        f"{split.file}, line {line + 1}: {len(cells)} cells under {len(names)} "
                        "headings",
                        "put quotes around text that holds the separator",
                    )
                cells += [""] * (len(names) - len(cells))
                # Most TSV is not quoted, and two stray quotes would swallow the rows between.
                is_doubtful = following > line + 1 and settings.quoted is None and separator == "\t"
                if is_doubtful and any("\t" in cell for cell in cells):
                    raise InputError(
                        f"{split.file}, lines {line + 1} to {following}: this may be one quoted "
                        "cell or several rows",
                        "set input.quoted to true for one, or false for several",
                    )
                name = columns.id and str(cells[id_at]).strip()
                row = keeps and dict(zip(fields, cells, strict=False))
                cells[len(names) :] = constants
                keys = [cells[at] for at in keys_at] if keys_at else ()
                yield Record(line, cells[text_at], name, cells[date_at], keys, row)
        except ParseError as error:
            raise InputError(
                f"{split.file}, line {following + 1}: broken quoting ({error})",
                "if its quotes are only text, set input.quoted to false; if Spark wrote it, "
                "input.backslash to true",
            ) from None


def _unique(headings: Sequence[str]) -> list[str]:
    """A blank or repeated heading is named by its position, as in Spark."""
    names = [heading.strip() for heading in headings]
    return [name if name and name not in names[:at] else f"_c{at}" for at, name in enumerate(names)]


def _parse_json(
    split: FileSplit, settings: InputSettings, counts: Counters, keeps: ColumnFilter | None
) -> Iterator[Record]:
    if is_within_a_line(split):  # or every split of a long first record would parse it
        return
    paths, columns = [], None
    if split.end is not None:
        with open_text(whole := FileSplit(split.number, split.file), settings) as stream:
            paths = _fields_in(_first_lines(_lines(whole, stream), skip_blank=True))
    with open_text(split, settings) as stream:
        lines, top = _lines(split, stream), deque[_Line]()
        if split.end is None:  # it is opened only once, because a tar archive cannot go back
            top += _first_lines(lines, skip_blank=True)
            paths = _fields_in(top)
        in_path = _keys_in_path(split, (path[0] for path in paths), settings)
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
            columns = columns or choose_columns(split.file, paths, settings)
            if isinstance(content, LongText):
                content.utf8 = bytearray()  # free the line before its text is tokenized
                record = _needed_fields(record, columns, keeps)
            record |= in_path
            text, name, date, *keys = (path and from_value(record, path) for path in columns.paths)
            yield Record(line, text, name, date, keys, record)


def _fields_in(first_lines: Iterable[_Line]) -> list[FieldPath]:
    """The file's first records decide the columns: writers leave out the fields that are null."""
    paths, holds_text = dict[FieldPath, None](), dict[str, bool]()
    for line in first_lines:
        with suppress(ValueError, RecursionError):  # reported later, with its line number
            record = _parse_object(line)
            paths |= dict.fromkeys(paths_in_value(record))
            for name in (name for name, value in record.items() if value):
                holds_text.setdefault(name, isinstance(record[name], str | LongText))
    # A stray object in a column of text is an error in its own line, and makes no fields.
    return [path for path in paths if len(path) == 1 or not holds_text.get(path[0])]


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


def _parse_object(content: _Line) -> dict[str, Any]:
    record = json.loads(content) if isinstance(content, str) else parse_long(content)
    if not isinstance(record, dict):
        raise ValueError(f"found {str(content).strip()[:20]!r}")
    return record
