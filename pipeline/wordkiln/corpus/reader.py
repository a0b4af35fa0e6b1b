"""Reads any input file as blocks of numbered lines.

A block is a table with these columns:

    text   a line, or a ready list of tokens
    span   the number of its file split
    line   its line or row within that split, from 0
    id     the name of its document, if input.id_column is set
    role   in pairs, which text of its row this is
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.arrays import Counts
from wordkiln.config.sections import InputSettings, PairInput
from wordkiln.corpus import splits
from wordkiln.corpus.arrow_records import from_batches
from wordkiln.corpus.coalescing import join_pieces
from wordkiln.corpus.columns import Columns, Source, choose_typed_columns
from wordkiln.corpus.files import format_of
from wordkiln.corpus.gaps import GapsBySplit, Origin, SplitGaps
from wordkiln.corpus.long_text import as_cell, bytes_of, contiguous
from wordkiln.corpus.record_batches import KEEP_ADVICE, ColumnFilter, Records
from wordkiln.corpus.records import read_records
from wordkiln.corpus.splits import Counters, FileSplit
from wordkiln.corpus.text_pairs import PairColumns
from wordkiln.corpus.usable_rows import UsableRows
from wordkiln.errors import InputError
from wordkiln.storage.parts import pack

_LINE = re.compile(rb"[^\r\n]*")
_TO_LAST_LINE_END = re.compile(rb".*[\r\n]", re.DOTALL)


def read_blocks(
    file_splits: Sequence[FileSplit],
    settings: InputSettings,
    counts: Counters,
    gaps: GapsBySplit | None = None,
) -> Iterator[pa.Table]:
    """Blank lines are kept. Empty rows are added to `counts`, and their stretches to `gaps`."""
    gaps = defaultdict(SplitGaps) if gaps is None else gaps
    return _gather(
        (split.number, lines)
        for split in file_splits
        for lines in _read(split, settings, counts, gaps[split.number])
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
        self, number: int, batches: Iterable[pa.RecordBatch], counts: Counters, gaps: SplitGaps
    ) -> Iterator[pa.Table]:
        settings, name = self.settings, self.settings.name
        read = partial(from_batches, name, batches, self.columns, settings, 0)
        rows = UsableRows(number, Origin(name).describe_line, settings, counts, gaps)
        return _gather((number, lines) for lines in _of_records(read, name, rows))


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


def _read(
    split: FileSplit, settings: InputSettings, counts: Counters, gaps: SplitGaps
) -> Iterator[pa.Table]:
    if format_of(split.file, settings) == "text":
        if isinstance(settings, PairInput):
            advice = "give CSV or TSV with headings, JSON Lines or Parquet, or set input.format"
            raise InputError(f"{split.file} is plain text, and holds no pairs", advice)
        yield from read_lines(split, settings, counts)
        return
    rows = UsableRows(split.number, split.describer(settings), settings, counts, gaps)
    read = partial(read_records, split, settings, counts)
    yield from _of_records(read, split.file, rows, is_first_split=not split.start)
    gaps.lines = counts[split.number, "lines_ended"]


def _of_records(
    read: Callable[[ColumnFilter | None], Iterable[Records]],
    source: Source,
    rows: UsableRows,
    is_first_split: bool = False,
) -> Iterator[pa.Table]:
    if not isinstance(rows.settings, PairInput):
        yield from lines_of_records(read(None), rows)
        return
    pairs = PairColumns(source, rows.settings)
    for batch in _without_keep_advice(read(pairs.keeps)):
        records, kept = rows.of_pairs(batch)
        lines, unlabelled = pairs.lines(records, kept, rows.describe_line, rows.gaps)
        rows.counts[rows.number, "rows_with_other_label"] += unlabelled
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


def lines_of_records(batches: Iterable[Records], rows: UsableRows) -> Iterator[pa.Table]:
    """Drop the records that are empty or of another period, and split texts into lines."""
    for batch in batches:
        texts, usable = batch.table["text"], rows.with_text(batch)
        if len(usable):
            # The texts are taken apart from the other columns, so that they are not copied.
            names = [name for name in batch.table.schema.names if name not in ("text", "date")]
            others = batch.table.select(names)
            records = others.take(usable).add_column(0, "text", _take(texts, usable))
            yield from _bounded_lines(records) if pa.types.is_string(texts.type) else [records]


def _take(texts: pa.ChunkedArray, rows: Counts) -> pa.ChunkedArray:
    """Select rows without copying large texts."""
    if len(rows) == len(texts):
        return texts
    if texts.nbytes <= splits.BLOCK_SIZE:
        return texts.take(rows)
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
    return pa.chunked_array([each for run in runs for each in texts.slice(run[0], len(run)).chunks])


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
