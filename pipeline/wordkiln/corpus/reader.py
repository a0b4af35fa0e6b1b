"""Reads the splits of any source as blocks of numbered lines.

A block is a table with these columns:

    text   a line, or a ready list of tokens
    span   the number of its split
    line   its line or row within that split, from 0
    id     the name of its document, if input.id_column is set
    role   in pairs, which text of its row this is

Labelled rows have the further columns that `corpus/labelled.py` describes.
"""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wordkiln.arrays import Counts
from wordkiln.config.periods import Period, date_at_start
from wordkiln.config.sections import (
    InputSettings,
    LabelledInput,
    PairInput,
    TokenizeSettings,
    WideInput,
)
from wordkiln.corpus import splits
from wordkiln.corpus.cells import has_content
from wordkiln.corpus.columns import filters_by_date
from wordkiln.corpus.formats.records import KEEP_ADVICE, OR_KEEP_ADVICE, ColumnFilter, Records
from wordkiln.corpus.gaps import GapsBySplit, Origin, SplitGaps
from wordkiln.corpus.labelled import LabelReader
from wordkiln.corpus.pairs.rows import PairReader
from wordkiln.corpus.splits import join_pieces
from wordkiln.corpus.written_lists import written_lists
from wordkiln.errors import InputError
from wordkiln.storage.parts import pack
from wordkiln.text.arrow import as_cell, bytes_of, contiguous, split_lines, with_texts
from wordkiln.text.cell_errors import naming_lines
from wordkiln.text.markup import strip_across_lines
from wordkiln.text.token_block import Counters
from wordkiln.text.word_list import buffers_of

_LINE = re.compile(rb"[^\r\n]*")
_TO_LAST_LINE_END = re.compile(rb".*[\r\n]", re.DOTALL)

AS_WRITTEN = TokenizeSettings(markup=False)  # the reader leaves every cell as it is

_Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class SplitReader(ABC):
    """Reads one split of a source: a part of a file, a partition, or a bucket of sequences."""

    number: int  # among all splits of the source
    settings: InputSettings

    @property
    @abstractmethod
    def origin(self) -> Origin: ...

    @property
    def byte_range(self) -> tuple[int, int | None]:
        """Where it lies in its file. Any other split is whole, like a file that is not cut."""
        return 0, None

    def describe_line(self, line: int) -> str:
        """Name a record's place, for messages."""
        return self.origin.describe_line(line)

    @abstractmethod
    def records(self, counts: Counters, keeps: ColumnFilter | None = None) -> Iterator[Records]:
        """Yield every record, with the other columns that `keeps` accepts."""

    def lines(
        self, counts: Counters, gaps: SplitGaps, tokenize: TokenizeSettings
    ) -> Iterator[pa.Table]:
        """Yield the lines of the usable records, as blocks without the column `span`."""
        rows = UsableRows(self.number, self.describe_line, self.settings, counts, gaps)
        if isinstance(self.settings, PairInput):
            yield from self._lines_of_pairs(PairReader(self.origin.name, self.settings), rows)
        elif isinstance(self.settings, LabelledInput):
            yield from self._labelled_lines(LabelReader(self.origin.name, self.settings), rows)
        else:
            yield from lines_of_records(self.records(counts), rows, tokenize)
        gaps.lines = counts[self.number, "lines_ended"]

    def documents(self, counts: Counters, keeps: ColumnFilter | None = None) -> Iterator[pa.Table]:
        """Like `lines`, but each text is whole and has its `date`, if the settings name one.

        The first column that `keeps` accepts becomes `id`.
        """
        if isinstance(self.settings, WideInput):
            yield from self.lines(counts, SplitGaps(), AS_WRITTEN)
            return
        rows = UsableRows(self.number, self.describe_line, self.settings, counts, SplitGaps())
        for batch in self.records(counts, keeps):
            documents = batch.table
            if batch.kept.num_columns:
                documents = documents.append_column("id", batch.kept.column(0))
            usable = rows.with_text(batch)
            yield documents if len(usable) == len(documents) else documents.take(usable)

    def _lines_of_pairs(self, pairs: PairReader, rows: "UsableRows") -> Iterator[pa.Table]:
        for batch in _without_keep_advice(self.records(rows.counts, pairs.columns.keeps)):
            lines, skipped = pairs.lines(rows.of_pairs(batch), self.describe_line, rows.gaps)
            self.count(rows.counts, skipped)
            yield lines
        pairs.require_plain_meaning()
        start, _ = self.byte_range
        if not start:
            pairs.columns.require_named()

    def _labelled_lines(self, labels: LabelReader, rows: "UsableRows") -> Iterator[pa.Table]:
        for batch in _without_keep_advice(self.records(rows.counts, labels.keeps)):
            lines, skipped = labels.lines(batch, rows.with_text(batch), self.describe_line)
            self.count(rows.counts, skipped)
            yield lines
        start, _ = self.byte_range
        if not start:
            labels.require_labels()

    def count(self, counts: Counters, by_reason: Mapping[str, int]) -> None:
        counts.update({(self.number, reason): count for reason, count in by_reason.items()})


def read_blocks(
    readers: Iterable[SplitReader],
    counts: Counters,
    gaps: GapsBySplit | None = None,
    tokenize: TokenizeSettings = AS_WRITTEN,
) -> Iterator[pa.Table]:
    """Read splits as blocks of about BLOCK_SIZE, which may join several small ones.

    Blank lines are kept. Empty rows are added to `counts`, and their stretches to `gaps`.
    `tokenize` decides what happens to a cell before it is split into lines: it loses the markup
    that spans them, and a list of ids that was written out as text becomes that list.
    """
    gaps = defaultdict(SplitGaps) if gaps is None else gaps
    numbered = (
        lines.append_column("span", [np.full(len(lines), reader.number, np.int32)])
        for reader in readers
        for lines in reader.lines(counts, gaps[reader.number], tokenize)
    )
    batches = join_pieces(
        numbered, lambda lines: lines.schema, lambda lines: lines["text"].nbytes / splits.BLOCK_SIZE
    )
    return map(pa.concat_tables, batches)


@dataclass(frozen=True)
class UsableRows:
    """Chooses the rows of a split that can be used, and accounts for the others."""

    number: int  # of the split
    describe_line: Callable[[int], str]
    settings: InputSettings
    counts: Counters
    gaps: SplitGaps

    def with_text(self, batch: Records) -> Counts:
        """Return the numbers of the rows that have a text and are of the period."""
        filled = has_content(batch.table["text"])
        inside = self._note_gaps(batch, filled)
        self.counts[self.number, "rows_without_text"] += int((~filled).sum())
        self.counts[self.number, "rows_outside_period"] += int((filled & ~inside).sum())
        usable = np.flatnonzero(filled & inside)
        if self.settings.id_column:
            self._require_ids(batch.table.select(["id", "line"]).take(usable))
        return usable

    def of_pairs(self, batch: Records) -> Records:
        """Return the records of the period."""
        records, kept, text_name = batch
        inside = self._note_gaps(batch, has_content(records["text"]))
        if inside.all():
            return batch
        self.counts[self.number, "rows_outside_period"] += int((~inside).sum())
        return Records(records.filter(inside), kept.filter(inside), text_name)

    def _note_gaps(self, batch: Records, filled: _Mask) -> _Mask:
        """Return which rows are of the period. The others need no text."""
        records = batch.table
        inside = np.ones(len(records), np.bool_)
        if filters_by_date(self.settings):
            name = self.settings.date_column or ""
            self.gaps.note("date", name, has_content(records["date"]), records["line"])
            inside = self._in_period(records, filled)
        self.gaps.note("text", batch.text_name, filled[inside], records["line"].filter(inside))
        return inside

    def _in_period(self, records: pa.Table, filled: _Mask) -> _Mask:
        """Flag the rows of the period. One without text, such as totals, may have any date."""
        period = Period.parse(self.settings.period or "")
        inside = []
        stored = records["date"].cast(pa.binary()).to_pylist()  # Parquet's strings are not checked
        for line, utf8, has_text in zip(records["line"].to_pylist(), stored, filled, strict=True):
            cell = (utf8 or b"").decode(errors="replace")
            date = date_at_start(cell)
            if cell and has_text and not date:
                raise InputError(
                    f"{self.describe_line(line)}: {self.settings.date_column} should start with "
                    f"the year, as in 2024-03-17, not {cell!r}"
                )
            inside.append(date is not None and period.contains(date))
        return np.array(inside, np.bool_)

    def _require_ids(self, records: pa.Table) -> None:
        nameless = records["line"].filter(pc.equal(records["id"], "").fill_null(True))
        if len(nameless):
            raise InputError(
                f"{self.describe_line(nameless[0].as_py())}: no {self.settings.id_column}",
                "give every document an id, or unset input.id_column",
            )


def _without_keep_advice(batches: Iterable[Records]) -> Iterator[Records]:
    """Remove the advice for batch jobs from errors. A model needs every column that is read."""
    try:
        yield from batches
    except InputError as error:
        if error.advice not in (KEEP_ADVICE, OR_KEEP_ADVICE):
            raise
        raise InputError(error.cause) from None


def lines_of_records(
    batches: Iterable[Records], rows: UsableRows, tokenize: TokenizeSettings = AS_WRITTEN
) -> Iterator[pa.Table]:
    """Drop the records that are empty or of another period, and split texts into lines."""
    for batch in batches:
        texts = batch.table["text"]
        usable = rows.with_text(batch)
        if len(usable):
            # The texts are taken apart from the other columns, so that they are not copied.
            names = [name for name in batch.table.schema.names if name not in ("text", "date")]
            others = batch.table.select(names)
            cells = _take(texts, usable)
            is_text = pa.types.is_string(texts.type)
            if is_text and tokenize.markup == "html":
                cells = pa.chunked_array(map(strip_across_lines, cells.chunks))
            records = others.take(usable).add_column(0, "text", cells)
            parts = [records]
            if is_text and tokenize.holds_ids:
                find_lists = partial(written_lists, exact=rows.settings.exact_ids)
                parts = with_lists_apart(records, find_lists, rows.describe_line)
            for part in parts:
                yield from [part] if pa.types.is_list(part["text"].type) else _bounded_lines(part)


def with_lists_apart(
    records: pa.Table,
    find_lists: Callable[[pa.StringArray], pa.ListArray | None],
    describe_line: Callable[[int], str],
) -> list[pa.Table]:
    """Give the records whose text is a written list a table of their own, with those lists."""
    with naming_lines(records["line"], describe_line):
        lists = find_lists(contiguous(records["text"]))
    if lists is None:
        return [records]
    is_list = lists.is_valid()
    parts = [
        records.filter(pc.invert(is_list)),
        records.set_column(0, "text", lists).filter(is_list),
    ]
    return [part for part in parts if len(part)]


def _take(texts: pa.ChunkedArray, rows: Counts) -> pa.ChunkedArray:
    """Select rows without copying large texts."""
    if len(rows) == len(texts):
        return texts
    if texts.nbytes <= splits.BLOCK_SIZE:
        return texts.take(rows)
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
    return pa.chunked_array([part for run in runs for part in texts.slice(run[0], len(run)).chunks])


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
    texts = contiguous(records["text"])
    _, utf8 = buffers_of(texts)
    has_line_ends = any(np.any(utf8 == ord(end)) for end in "\r\n")
    return with_texts(records, split_lines(texts)) if has_line_ends else records


def _size_as_lines(records: pa.Table) -> int:
    """Return the size in Arrow, where each line has a four-byte offset and no line end."""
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
