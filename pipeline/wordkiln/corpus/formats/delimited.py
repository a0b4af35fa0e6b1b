"""Reads the records of a CSV or TSV file, a block of lines at a time.

Arrow parses a regular block many times as fast as the csv module. But it refuses a short row,
overlooks broken quoting and names no line. So the csv module takes any other block.
"""

import codecs
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from wordkiln.arrays import Counts
from wordkiln.config.sections import InputSettings
from wordkiln.corpus.columns import Columns, FieldPath, are_numbered, choose_columns
from wordkiln.corpus.file_formats import format_by_name
from wordkiln.corpus.formats.dialect import Dialect, ParseError, filled_width
from wordkiln.corpus.formats.headings import LINES_SEARCHED, find_headings
from wordkiln.corpus.formats.records import (
    ColumnFilter,
    Records,
    arrow_input,
    keys_in_path,
    to_records,
    with_constants,
)
from wordkiln.corpus.splits import FileSplit, count_line_ends, first_lines, read_whole_lines
from wordkiln.errors import InputError
from wordkiln.storage.location import Location
from wordkiln.text.arrow import as_cell, contiguous
from wordkiln.text.token_block import Counters

_SEPARATORS = {"csv": ",;\t", "tsv": "\t,;"}
_UNIT_SEPARATOR = b"\x1f"
_BYTES_SEARCHED = 1 << 20  # of a line, for headings

_Rows = tuple[list[pa.StringArray], Counts]  # the columns, and the line on which each row starts


def read_delimited(
    split: FileSplit, settings: InputSettings, counts: Counters, keeps: ColumnFilter | None
) -> Iterator[Records]:
    """Read a whole file. It is never cut, because a line may start inside a cell."""
    top, blocks = first_lines(read_whole_lines(split, settings), LINES_SEARCHED)
    starts = [line[:_BYTES_SEARCHED].decode(errors="ignore") for line in top]
    separators = _SEPARATORS[format_by_name(split.file, settings)]
    headings = find_headings(split.file, starts, separators, settings)
    del top, starts
    counts[split.number, "rows_above_headings"] = headings.titles

    parser = _Parser(split.file, _Cursor(blocks), headings.dialect, settings)
    parser.skip_lines(headings.line)
    numbers = [str(number + 1) for number in range(headings.unheaded_columns)]
    titles = numbers or parser.read_headings()
    if not titles:
        return
    in_path = keys_in_path(split.file, titles, settings)
    names = _unique(titles)
    columns = _choose_columns(split.file, [*titles, *in_path], [*names, *in_path], settings)
    for cells, lines in parser.read_rows(len(names)):
        batch = with_constants(pa.record_batch(cells, names), in_path)
        records = to_records(str(split.file), batch, lines, columns, settings, keeps)
        yield _with_trimmed_ids(records) if columns.id else records


class _Cursor:
    """A place in a file, from which it is read by the line or by the block."""

    def __init__(self, blocks: Iterator[bytearray]) -> None:
        self.line = 0  # the number of lines before it
        self._blocks = blocks
        self._block = bytearray()

    def rest_of_block(self) -> bytearray:
        """Return the lines up to the next end of a block, which are none at the file's end."""
        if not self._block:
            self._block = next(self._blocks, self._block)
        return self._block

    def skip_block(self) -> None:
        self.line += count_line_ends(self._block)
        self._block.clear()

    def lines(self) -> Iterator[str]:
        while self.rest_of_block():
            yield self._take_line()

    def _take_line(self) -> str:
        end = self._block.index(b"\n") + 1
        line = self._block[:end]
        del self._block[:end]  # a bytearray does this without moving the rest
        self.line += 1
        return line.decode()


class _Parser:
    def __init__(
        self, file: Location, cursor: _Cursor, dialect: Dialect, settings: InputSettings
    ) -> None:
        self._file = file
        self._cursor = cursor
        self._dialect = dialect
        # Most TSV is not quoted, and two stray quotes would swallow the rows between.
        self._doubts_quotes = settings.quoted is None and dialect.separator == "\t"

    def skip_lines(self, count: int) -> None:
        for _ in islice(self._cursor.lines(), count):
            pass

    def read_headings(self) -> list[str]:
        """Return the next row that is not blank, if there is one."""
        return next((cells for _, cells in self._rows() if filled_width(cells)), [])

    def read_rows(self, width: int) -> Iterator[_Rows]:
        while self._cursor.rest_of_block():
            cells, lines = self._with_arrow(width) or self._with_csv_module(width)
            if len(lines):
                yield cells, lines

    def _with_arrow(self, width: int) -> _Rows | None:
        """Parse the rest of the block, if Arrow is sure to agree with the csv module."""
        block = self._cursor.rest_of_block()
        dialect = self._dialect
        if len(separator := dialect.separator.encode()) > 1:  # Arrow takes only one byte
            if _UNIT_SEPARATOR in block or b'"' in block:
                return None
            block = block.replace(separator, _UNIT_SEPARATOR)
            dialect = dialect._replace(separator=_UNIT_SEPARATOR.decode())
        if dialect.separator == " " or not _suits_arrow(block, dialect):
            return None
        names = [str(place) for place in range(width)]
        try:
            table = pyarrow.csv.read_csv(
                arrow_input(block),
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=len(block) + 1
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=dialect.separator,
                    quote_char='"' if dialect.quoted else False,
                    newlines_in_values=True,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid:  # a row has more or fewer cells
            return None
        columns = [contiguous(column) for column in table.columns]
        line_count = count_line_ends(block)
        heights = np.ones(len(table), np.int64)
        if len(table) < line_count and not self._doubts_quotes:
            for column in columns:
                heights += pc.count_substring(column, "\n").to_numpy()
        if heights.sum() != line_count:  # Arrow does not say where it skipped blank lines
            return None
        lines = self._cursor.line + np.cumsum(heights) - heights
        self._cursor.skip_block()
        return columns, lines

    def _with_csv_module(self, width: int) -> _Rows:
        """Parse the rows that start in the rest of the block. The last may end in a later one."""
        end = self._cursor.line + count_line_ends(self._cursor.rest_of_block())
        rows = []
        lines = []
        for line, cells in self._rows():
            if cells:
                rows.append(self._checked(line, cells, width))
                lines.append(line)
            if self._cursor.line >= end:
                break
        columns = [pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)]
        return columns, np.array(lines, np.int64)

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row's first line and its cells."""
        line = self._cursor.line
        try:
            for cells in self._dialect.rows(self._cursor.lines()):
                yield line, cells
                line = self._cursor.line
        except ParseError as error:
            raise InputError(
                f"{self._file}, line {line + 1}: broken quoting ({error})",
                "if its quotes are only text, set input.quoted to false; if Spark wrote it, "
                "input.backslash to true",
            ) from None

    def _checked(self, line: int, cells: list[str], width: int) -> list[str]:
        """Return the row that was just read, with a cell for each heading."""
        if len(cells) > width and filled_width(cells) > width:
            raise InputError(
                f"{self._file}, line {line + 1}: {len(cells)} cells under {width} headings",
                "put quotes around text that holds the separator",
            )
        has_several_lines = self._cursor.line > line + 1
        if has_several_lines and self._doubts_quotes and any("\t" in cell for cell in cells):
            raise InputError(
                f"{self._file}, lines {line + 1} to {self._cursor.line}: this may be one quoted "
                "cell or several rows",
                "set input.quoted to true for one, or false for several",
            )
        return cells[:width] + [""] * (width - len(cells))


def _suits_arrow(block: bytearray, dialect: Dialect) -> bool:
    """Whether the block has no escape, and every quoted cell in it ends as it should."""
    if block.startswith(codecs.BOM_UTF8) or (dialect.backslash and b"\\" in block):
        return False
    if not dialect.quoted or b'"' not in block or _has_only_paired_quotes(block, dialect):
        return True
    ends = rf"\x{ord(dialect.separator):02x}\n"
    cell = rf'"(?:[^"]|"")*"|[^"{ends}][^{ends}]*|'
    utf8 = as_cell(block).view(pa.binary())
    return bool(pc.match_substring_regex(utf8, rf"\A(?:(?:{cell})[{ends}])*\z")[0].as_py())


def _has_only_paired_quotes(block: bytearray, dialect: Dialect) -> bool:
    """Whether quotes stand only around cells, or doubled within. This is the usual, quick case."""
    utf8 = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(utf8 == ord('"'))
    # The block ends with a line end, which also stands in for the byte before its start.
    outside = np.concatenate([utf8[quotes[::2] - 1], utf8[quotes[1::2] + 1]])
    return len(quotes) % 2 == 0 and not outside.tobytes().translate(
        None, f'{dialect.separator}\n"'.encode()
    )


def _unique(titles: Sequence[str]) -> list[str]:
    """Name the columns. A blank or repeated heading is named by its position, as in Spark."""
    names: dict[str, None] = {}
    for place, title in enumerate(titles):
        name = title.strip()
        if not name or name in names:
            name = f"_c{place}"
        while name in names:
            name += "_"
        names[name] = None
    return list(names)


def _choose_columns(
    file: Location, titles: Sequence[str], names: Sequence[str], settings: InputSettings
) -> Columns:
    """Choose the columns by their headings, and return them by their unique names."""
    # A number has to find a column even if its heading is blank or repeated.
    titles = names if are_numbered(settings) else titles
    are_headings = settings.headings is not False
    chosen = choose_columns(str(file), [(title,) for title in titles], settings, are_headings)

    def renamed(path: FieldPath) -> FieldPath:
        return (names[titles.index(path[0])],)

    return Columns(
        text=renamed(chosen.text),
        id=chosen.id and renamed(chosen.id),
        date=chosen.date and renamed(chosen.date),
        keys=tuple(map(renamed, chosen.keys)),
    )


def _with_trimmed_ids(records: Records) -> Records:
    place = records.table.schema.get_field_index("id")
    ids = pc.utf8_trim_whitespace(records.table["id"])
    return records._replace(table=records.table.set_column(place, "id", ids))
