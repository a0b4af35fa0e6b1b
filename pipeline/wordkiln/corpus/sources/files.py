"""A corpus in files, which may be of several formats."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.config.sections import (
    InputSettings,
    LabelledInput,
    PairInput,
    TokenizeSettings,
    WideInput,
)
from wordkiln.config.value_types import InputFormat
from wordkiln.corpus.cells import has_content
from wordkiln.corpus.columns import fold_name
from wordkiln.corpus.file_formats import checked_format, format_by_name
from wordkiln.corpus.files import input_roots, partition_values
from wordkiln.corpus.formats.arrow_ipc import read_arrow
from wordkiln.corpus.formats.delimited import read_delimited
from wordkiln.corpus.formats.json_array import read_json_array
from wordkiln.corpus.formats.json_lines import read_json_lines
from wordkiln.corpus.formats.parquet import read_parquet, read_parquet_schema
from wordkiln.corpus.formats.records import OR_KEEP_ADVICE, ColumnFilter, Records
from wordkiln.corpus.formats.wet import read_wet
from wordkiln.corpus.gaps import Origin, SplitGaps
from wordkiln.corpus.labelled import labelled_lines
from wordkiln.corpus.reader import SplitReader, with_lists_apart
from wordkiln.corpus.sources.base import Portion, Result, RowCopier, Rows, RowSource
from wordkiln.corpus.splits import FileSplit, count_line_ends, plan_splits, read_utf8
from wordkiln.corpus.written_lists import unmistakable_lists
from wordkiln.engines.base import Engine
from wordkiln.errors import InputError
from wordkiln.storage.location import Location, StoredFile
from wordkiln.storage.stored_file import unchanged
from wordkiln.text.arrow import as_cell, contiguous
from wordkiln.text.cell_errors import naming_lines
from wordkiln.text.token_block import Counters

_READERS = {
    "csv": read_delimited,
    "tsv": read_delimited,
    "jsonl": read_json_lines,
    "json": read_json_array,
    "parquet": read_parquet,
    "arrow": read_arrow,
    "wet": read_wet,
}
_CAN_BE_CUT = ("jsonl", "parquet")
# The rows of these are numbered through the whole file.
_WITHOUT_LINES = ("json", "parquet", "arrow", "wet")
_ROWS_OF_TEXT = pa.schema([("file", pa.string()), ("line", pa.int64()), ("text", pa.string())])

_Placed = tuple[FileSplit, int]  # a split, and the number of lines before it in its file


class FileSource(RowSource):
    def __init__(
        self,
        settings: InputSettings,
        engine: Engine,
        files: Sequence[StoredFile],
        whole_documents: bool = False,
    ) -> None:
        """With `whole_documents`, `map` has the splits of `copy_rows`, which cut no document."""
        super().__init__(settings, engine)
        self._whole_documents = whole_documents
        self._files = files

    def map(
        self, task: Callable[[Portion], Result], label: str, reused: Mapping[int, Any] | None = None
    ) -> list[Result]:
        reused = reused or {}
        by_location = {file.location: file for file in self._files}
        items = []
        for number, splits in enumerate(self._splits_by_task):
            skipped = {
                split.number: reused[split.number] for split in splits if split.number in reused
            }
            to_read = {by_location[split.file] for split in splits if split.number not in reused}
            items.append((Portion(number, file_readers(splits, self.settings), skipped), to_read))
        return self.engine.map_gil_bound(partial(_read_portion, task), items, label)

    def copy_rows(self, copier: RowCopier[Result]) -> list[Result]:
        """A first pass finds the columns of all files, and numbers the lines of text files."""
        groups = plan_splits(self._files, self.settings, whole_documents=True)
        roots = input_roots(self.settings)
        with unchanged(self._files):  # they are read twice, and each by several tasks
            survey_task = partial(_survey, self.settings, copier.keeps, roots)
            surveys = self.engine.map(survey_task, groups, "columns")
            schema = pa.schema([])
            lines_before = 0
            tasks: list[list[_Placed]] = []
            for splits, survey in zip(groups, surveys, strict=True):
                tasks.append([])
                for split, (split_schema, line_ends) in zip(splits, survey, strict=True):
                    schema = _unify(schema, split_schema, split)
                    if not split.start:
                        lines_before = 0
                    tasks[-1].append((split, lines_before))
                    lines_before += line_ends
            copier.check(schema)
            copy = partial(_copy_splits, copier, self.settings, roots, schema)
            return self.engine.map(copy, list(enumerate(tasks)), copier.job)

    def describe(self) -> str:
        return f"files {len(self._files):,}"

    def file_splits(self) -> Sequence[FileSplit]:
        return [split for splits in self._splits_by_task for split in splits]

    @cached_property
    def _splits_by_task(self) -> list[list[FileSplit]]:
        return plan_splits(self._files, self.settings, self._whole_documents)


@dataclass(frozen=True)
class _FileReader(SplitReader):
    split: FileSplit

    @property
    def origin(self) -> Origin:
        """This is also asked of a split that is not read again, so it must not open the file."""
        kind = vars(self).get("_format") or format_by_name(self.split.file, self.settings)
        return Origin(str(self.split.file), "row" if kind in _WITHOUT_LINES else "line")

    @property
    def byte_range(self) -> tuple[int, int | None]:
        return self.split.start, self.split.end

    def describe_line(self, line: int) -> str:
        if self._format in _WITHOUT_LINES:
            return self.origin.describe_line(line)
        return self.split.describe_line(line)

    def records(self, counts: Counters, keeps: ColumnFilter | None = None) -> Iterator[Records]:
        assert self._format != "text"  # `checked_format` refuses that if columns are named
        return _read_records(self.split, self._format, self.settings, counts, keeps)

    def lines(
        self, counts: Counters, gaps: SplitGaps, tokenize: TokenizeSettings
    ) -> Iterator[pa.Table]:
        if self._format != "text":
            return super().lines(counts, gaps, tokenize)
        if isinstance(self.settings, PairInput):
            advice = "give CSV or TSV with headings, JSON Lines or Parquet, or set input.format"
            raise InputError(f"{self.split.file} is plain text, and holds no pairs", advice)
        blocks = _read_text(self.split, self.settings, counts)
        if isinstance(self.settings, LabelledInput):
            return (self._with_labels(block, counts) for block in blocks)
        if not tokenize.holds_ids or self.settings.exact_ids:
            return blocks
        find_lists = partial(unmistakable_lists, are_ids=True)
        return (
            lines
            for block in blocks
            for lines in with_lists_apart(block, find_lists, self.describe_line)
        )

    def documents(self, counts: Counters, keeps: ColumnFilter | None = None) -> Iterator[pa.Table]:
        if self._format != "text" or isinstance(self.settings, WideInput):
            return super().documents(counts, keeps)
        return _read_documents(self.split, self.settings, counts)

    def _with_labels(self, block: pa.Table, counts: Counters) -> pa.Table:
        filled = block.filter(has_content(block["text"]))
        with naming_lines(filled["line"], self.describe_line):
            lines, skipped = labelled_lines(filled, self.settings.exact_ids)
        self.count(counts, skipped)
        return lines

    @cached_property
    def _format(self) -> InputFormat:
        return checked_format(self.split.file, self.settings)


def _read_records(
    split: FileSplit,
    kind: InputFormat,
    settings: InputSettings,
    counts: Counters,
    keeps: ColumnFilter | None,
) -> Iterator[Records]:
    """Read a split of a table. It was planned by the file's name, perhaps as one of plain text."""
    readable = replace(split, whole_lines=True) if kind in _CAN_BE_CUT else split.as_whole_file()
    return _READERS[kind](readable, settings, counts, keeps) if readable else iter(())


def file_readers(splits: Sequence[FileSplit], settings: InputSettings) -> list[SplitReader]:
    return [_FileReader(split.number, settings, split) for split in splits]


def _read_portion(
    task: Callable[[Portion], Result], item: tuple[Portion, set[StoredFile]]
) -> Result:
    portion, files_to_read = item
    with unchanged(files_to_read):
        return task(portion)


def _read_text(split: FileSplit, settings: InputSettings, counts: Counters) -> Iterator[pa.Table]:
    """Read a text file. A line that is cut between two blocks has the same number in both."""
    for utf8 in read_utf8(split, settings):
        if settings.document == "file":
            yield pa.table({"text": as_cell(utf8.replace(b"\n", b" ")), "line": [0]})
            continue
        lines = pc.split_pattern(as_cell(utf8), "\n").flatten()
        del utf8  # the lines are a copy
        first = counts[split.number, "lines_ended"]
        counts[split.number, "lines_ended"] += len(lines) - 1
        yield pa.table({"text": lines, "line": np.arange(first, first + len(lines))})


def _read_documents(
    split: FileSplit, settings: InputSettings, counts: Counters
) -> Iterator[pa.Table]:
    """Read the whole documents of a text file. A blank one is none."""
    if settings.document == "file":
        whole = b"".join(read_utf8(split, settings)).decode()
        blocks = iter([pa.table({"text": [whole], "line": [0]})])
    else:
        blocks = _read_text(split, settings, counts)
    return (block.filter(has_content(block["text"])) for block in blocks)


def read_raw_rows(
    split: FileSplit,
    lines_before: int,
    settings: InputSettings,
    keeps: ColumnFilter,
    roots: Sequence[Location] = (),
) -> Iterator[Rows]:
    """Yield batches of the columns that `keeps` accepts, each with the text of `input.column`.

    Further text columns are among the kept ones, and `cells.as_text` converts them. The folders
    below the `roots` give columns too.
    """
    partitions = partition_values(split.file, roots)
    counts: Counters = Counter()

    def as_rows(records: pa.Table, columns: pa.Table) -> Rows:
        table = _with_partitions(columns, partitions, keeps)
        return Rows(table, contiguous(records["text"]), split.number, records["line"].to_numpy())

    if (kind := checked_format(split.file, settings)) != "text":
        for records, columns, _ in _read_records(split, kind, settings, counts, keeps):
            yield as_rows(records, columns)
        return
    for lines in _read_documents(split, settings, counts):
        numbers = np.asarray(lines["line"]) + lines_before + 1
        files = pa.repeat(str(split.file), len(lines))
        yield as_rows(lines, pa.table([files, numbers, lines["text"]], schema=_ROWS_OF_TEXT))


def _copy_splits(
    copier: RowCopier[Result],
    settings: InputSettings,
    roots: Sequence[Location],
    schema: pa.Schema,
    task: tuple[int, Sequence[_Placed]],
) -> Result:
    number, splits = task
    pieces = (
        rows._replace(table=_conform(rows.table, schema))
        for split, lines_before in splits
        for rows in read_raw_rows(split, lines_before, settings, copier.keeps, roots)
    )
    return copier.write(number, pieces)


def _survey(
    settings: InputSettings,
    keeps: ColumnFilter,
    roots: Sequence[Location],
    splits: Sequence[FileSplit],
) -> list[tuple[pa.Schema, int]]:
    """Return each split's schema, and its number of line ends if it is part of a text file."""
    surveyed = []
    for split in splits:
        kind = checked_format(split.file, settings)
        partitions = partition_values(split.file, roots)
        if kind == "text":
            blocks = read_utf8(split, settings) if split.end else ()
            schema = _with_partitions(_ROWS_OF_TEXT.empty_table(), partitions, keeps).schema
            surveyed.append((schema, sum(map(count_line_ends, blocks))))
            continue
        schema = pa.schema([])
        batches = _read_records(split, kind, settings, Counter(), keeps)
        if kind == "parquet":
            batches = read_parquet_schema(split, settings, Counter(), keeps)
        for batch in batches:
            schema = _unify(schema, _with_partitions(batch.kept, partitions, keeps).schema, split)
            if kind not in ("jsonl", "json"):  # in JSON, any record may add a field
                break
        surveyed.append((schema, 0))
    return surveyed


def _unify(schema: pa.Schema, other: pa.Schema, split: FileSplit) -> pa.Schema:
    """Return a schema with the columns of both, in types that hold the values of both."""
    other = pa.schema(map(pa.Field.with_name, other, _spelled_as(schema, other.names)))
    try:
        both = pa.unify_schemas([schema, other], promote_options="permissive")
    except pa.ArrowException as error:
        cause = f"{split.file}: each column should keep to one type ({error})"
        raise InputError(cause, OR_KEEP_ADVICE) from None
    return pa.schema([field.with_nullable(True) for field in both])


def _conform(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """Give the rows every column of the schema, with the schema's types."""
    if not rows.num_columns:
        rows = pa.table({schema.names[0]: pa.nulls(len(rows))})
    rows = rows.rename_columns(_spelled_as(schema, rows.schema.names))
    widened = pa.concat_tables([schema.empty_table(), rows], promote_options="permissive")
    return widened.select(schema.names).cast(schema)


def _spelled_as(schema: pa.Schema, names: Sequence[str]) -> list[str]:
    """Use the schema's spelling of each name, because Spark treats `Text` and `text` alike."""
    first = {fold_name(name): name for name in schema.names}
    return [name if name in schema.names else first.get(fold_name(name), name) for name in names]


def _with_partitions(
    rows: pa.Table, partitions: Mapping[str, str | None], keeps: ColumnFilter
) -> pa.Table:
    for name, value in partitions.items():
        if fold_name(name) not in map(fold_name, rows.schema.names):
            cell = pa.scalar(value, pa.string())
            rows = rows.append_column(name, pa.repeat(cell, len(rows)))
    return rows.select([name for name in rows.schema.names if keeps(name)])
