"""Reads any input file as blocks of numbered lines.

A block is a table with these columns:

    text   a line, or a ready list of tokens
    span   the number of its file split
    line   its line or row within that split, from 0
    id     the name of its document, if input.id_column is set
    role   in pairs, which text of its row this is
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.arrays import Counts
from wordkiln.config.periods import Period, date_at_start
from wordkiln.config.settings import InputSettings, PairInput
from wordkiln.corpus import splits
from wordkiln.corpus.arrow_records import from_batches
from wordkiln.corpus.coalescing import join_pieces
from wordkiln.corpus.columns import Columns, Source, choose_typed_columns, filters_by_date
from wordkiln.corpus.files import format_of
from wordkiln.corpus.long_text import as_cell, bytes_of, contiguous
from wordkiln.corpus.record_batches import KEEP_ADVICE, ColumnFilter, Records
from wordkiln.corpus.records import read_records
from wordkiln.corpus.splits import Counters, FileSplit
from wordkiln.corpus.text_pairs import PairColumns
from wordkiln.errors import InputError
from wordkiln.storage.parts import pack

_LINE = re.compile(rb"[^\r\n]*")
_TO_LAST_LINE_END = re.compile(rb".*[\r\n]", re.DOTALL)


def read_blocks(
    file_splits: Sequence[FileSplit], settings: InputSettings, counts: Counters
) -> Iterator[pa.Table]:
    """Blank lines are kept, and empty rows are added to `counts`."""
    return _gather(
        (split.number, lines) for split in file_splits for lines in _read(split, settings, counts)
    )


@dataclass(frozen=True)
class TableReader:
    """Like `read_blocks`, for a Spark table. Each partition counts as one split."""

    settings: InputSettings
    columns: Columns
    names: list[str]  # the columns that have to be read

    @staticmethod
    def of(schema: pa.Schema, settings: InputSettings) -> "TableReader":
        columns = choose_typed_columns(settings.name, schema, settings)
        if not isinstance(settings, PairInput):
            return TableReader(settings, columns, columns.names)
        pairs = PairColumns(settings.name, settings)
        names = [*filter(pairs.keeps, schema.names)]
        pairs.check(pa.schema(map(schema.field, names)))
        pairs.require_named()
        return TableReader(settings, columns, list(dict.fromkeys(columns.names + names)))

    def blocks(
        self, number: int, batches: Iterable[pa.RecordBatch], counts: Counters
    ) -> Iterator[pa.Table]:
        settings, name = self.settings, self.settings.name
        read = partial(from_batches, name, batches, self.columns, settings, 0)
        lines = _of_records(read, name, number, lambda _: f"{name}, a row", settings, counts)
        return _gather((number, each) for each in lines)


def split_lines(texts: pa.Array) -> pa.ListArray:
    """Each text's lines. A cell of a table may hold any kind of line end."""
    return pc.split_pattern(pc.replace_substring(texts, "\r", "\n"), "\n")


def with_texts(rows: pa.Table, texts: pa.ListArray) -> pa.Table:
    """Repeat each row once for each of its texts."""
    repeated = rows.drop_columns("text").take(pc.list_parent_indices(texts))
    return repeated.add_column(0, "text", texts.flatten())


def read_lines(split: FileSplit, settings: InputSettings, counts: Counters) -> Iterator[pa.Table]:
    """Read a text file. A line that is cut between two blocks has the same number in both."""
    for utf8 in splits.read_utf8(split, settings):
        if settings.document == "file":
            yield pa.table({"text": as_cell(utf8.replace(b"\n", b" ")), "line": [0]})
            continue
        lines = pc.split_pattern(as_cell(utf8), "\n").flatten()
        del utf8  # the lines are a copy
        first = counts[split.number, "lines_ended"]
        counts[split.number, "lines_ended"] += len(lines) - 1
        yield pa.table({"text": lines, "line": np.arange(first, first + len(lines))})


def _gather(pieces: Iterable[tuple[int, pa.Table]]) -> Iterator[pa.Table]:
    """Join the lines of small splits into blocks of about BLOCK_SIZE."""
    numbered = (
        lines.append_column("span", [np.full(len(lines), number, np.int32)])
        for number, lines in pieces
    )
    batches = join_pieces(
        numbered, lambda lines: lines.schema, lambda lines: lines["text"].nbytes / splits.BLOCK_SIZE
    )
    return map(pa.concat_tables, batches)


def _read(split: FileSplit, settings: InputSettings, counts: Counters) -> Iterator[pa.Table]:
    if format_of(split.file, settings) == "text":
        if isinstance(settings, PairInput):
            advice = "give CSV or TSV with headings, JSON Lines or Parquet, or set input.format"
            raise InputError(f"{split.file} is plain text, and holds no pairs", advice)
        return read_lines(split, settings, counts)
    read = partial(read_records, split, settings, counts)
    where = (split.file, split.number, split.describer(settings))
    return _of_records(read, *where, settings, counts, is_first_split=not split.start)


def _of_records(
    read: Callable[[ColumnFilter | None], Iterable[Records]],
    source: Source,
    number: int,
    describe_line: Callable[[int], str],
    settings: InputSettings,
    counts: Counters,
    is_first_split: bool = False,
) -> Iterator[pa.Table]:
    if not isinstance(settings, PairInput):
        yield from lines_of_records(read(None), number, describe_line, settings, counts)
        return
    pairs = PairColumns(source, settings)
    for records, kept in _without_keep_advice(read(pairs.keeps)):
        if filters_by_date(settings):
            numbered = records.append_column("row", [np.arange(len(records))])
            records = _of_period(numbered, describe_line, settings)
            counts[number, "rows_outside_period"] += len(numbered) - len(records)
            kept = kept.take(records["row"]) if kept.num_columns else kept
        lines, unlabelled = pairs.lines(records, kept, describe_line)
        counts[number, "rows_with_other_label"] += unlabelled
        yield lines
    if is_first_split:
        pairs.require_named()


def _without_keep_advice(batches: Iterable[Records]) -> Iterator[Records]:
    """That advice is for the batch jobs. Pairs need every column that is read."""
    try:
        yield from batches
    except InputError as error:
        if KEEP_ADVICE not in error.advice:
            raise
        raise InputError(error.cause) from None


def lines_of_records(
    batches: Iterable[Records],
    number: int,
    describe_line: Callable[[int], str],
    settings: InputSettings,
    counts: Counters,
) -> Iterator[pa.Table]:
    """Drop the records that are empty or of another period, and split texts into lines."""
    for whole, _ in batches:
        texts, is_text = whole["text"], pa.types.is_string(whole["text"].type)
        sizes = pc.binary_length(texts) if is_text else pc.list_value_length(texts)
        filled = pc.greater(sizes, 0)
        filled = pc.and_not(filled, pc.ascii_is_space(texts)) if is_text else filled
        # Row numbers stand in for the texts, which each filter would copy.
        records = whole.set_column(0, "text", [np.arange(len(whole))]).filter(filled)
        counts[number, "rows_without_text"] += len(whole) - len(records)
        if filters_by_date(settings):
            dated, records = len(records), _of_period(records, describe_line, settings)
            counts[number, "rows_outside_period"] += dated - len(records)
        if settings.id_column:
            nameless = records["line"].filter(pc.equal(records["id"], "").fill_null(True))
            if len(nameless):
                raise InputError(
                    f"{describe_line(nameless[0].as_py())}: no {settings.id_column}",
                    "give every document an id, or unset input.id_column",
                )
        if len(records):
            records = records.set_column(0, "text", _take(texts, records["text"].to_numpy()))
            yield from _bounded_lines(records) if is_text else [records]


def _take(texts: pa.ChunkedArray, rows: Counts) -> pa.ChunkedArray:
    """Select rows without copying large texts."""
    if len(rows) == len(texts):
        return texts
    if texts.nbytes <= splits.BLOCK_SIZE:
        return texts.take(rows)
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
    return pa.chunked_array([each for run in runs for each in texts.slice(run[0], len(run)).chunks])


def _of_period(
    records: pa.Table, describe_line: Callable[[int], str], settings: InputSettings
) -> pa.Table:
    period, inside = Period.parse(settings.period or ""), []
    stored = records["date"].cast(pa.binary()).to_pylist()  # Parquet's strings are not checked
    for line, utf8 in zip(records["line"].to_pylist(), stored, strict=True):
        cell = (utf8 or b"").decode(errors="replace")
        date = date_at_start(cell)
        if cell and not date:
            raise InputError(
                f"{describe_line(line)}: {settings.date_column} should start with the year, as in "
                f"2024-03-17, not {cell!r}"
            )
        inside.append(date is not None and period.contains(date))
    return records.filter(pa.array(inside, pa.bool_())).drop_columns("date")


def _bounded_lines(records: pa.Table) -> Iterator[pa.Table]:
    """Split the records into lines. A cell that is larger than a block is cut as a file is."""
    sizes = pc.binary_length(records["text"]).to_numpy()
    if sizes.sum() <= splits.BLOCK_SIZE or _size_as_lines(records) <= 2 * splits.BLOCK_SIZE:
        yield _as_lines(records)
        return
    for rows in pack(range(len(records)), sizes.tolist(), splits.BLOCK_SIZE):
        run = records.slice(rows[0], len(rows))
        if len(rows) > 1:
            yield _as_lines(run)
            continue
        for lines in _cut_cell(bytes_of(contiguous(run["text"]))):
            yield with_texts(run, lines)


def _as_lines(records: pa.Table) -> pa.Table:
    return with_texts(records, split_lines(contiguous(records["text"])))


def _size_as_lines(records: pa.Table) -> int:
    """The size in Arrow, where each line has a four-byte offset and no line end."""
    texts = records["text"]
    ends = sum(pc.sum(pc.count_substring(texts, end)).as_py() for end in "\r\n")
    return int(pc.sum(pc.binary_length(texts)).as_py() + 3 * ends + 4 * len(texts))


def _cut_cell(cell: memoryview) -> Iterator[pa.ListArray]:
    """Yield runs of whole lines, and the pieces of any line that is longer than a block."""
    while len(cell) > splits.BLOCK_SIZE:
        if lines := _TO_LAST_LINE_END.match(cell, 0, splits.BLOCK_SIZE):
            end = lines.end() - 1
            yield split_lines(as_cell(cell[:end]))
        else:
            end = next(_LINE.finditer(cell)).end()
            for piece in splits.cut_line(cell[:end]):
                yield pa.ListArray.from_arrays([0, 1], as_cell(piece))
        cell = cell[end + 1 :]
    yield split_lines(as_cell(cell))
