"""Copies a data set to Parquet with one more column, which is computed from each row's text."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Protocol

import pyarrow as pa
import pyarrow.parquet as pq

from wordkiln.batch.results import JobOutput, part_path
from wordkiln.config.sections import InputSettings
from wordkiln.corpus.coalescing import join_pieces
from wordkiln.corpus.columns import as_text, cells_of, choose_typed_columns, dotted, fold_name
from wordkiln.corpus.files import find_corpus
from wordkiln.corpus.nested import FieldPath
from wordkiln.corpus.raw_rows import conform, read_raw_rows, survey_splits, unify
from wordkiln.corpus.record_batches import KEEP_ADVICE
from wordkiln.corpus.splits import FileSplit, plan_splits
from wordkiln.engines.base import Engine
from wordkiln.errors import InputError
from wordkiln.storage.location import Location
from wordkiln.storage.parts import Part
from wordkiln.storage.stored_file import StoredFile, unchanged

_NUMBERS_AT_ONCE, _TEXT_AT_ONCE = 1 << 23, 8 << 20

_ToText = Callable[[pa.Array], pa.Array]
Written = tuple[list[Part], Counter[str]]


class AddedColumn(Protocol):
    """Tasks call it with the texts. It gives null for a text that it can do nothing with."""

    @property
    def name(self) -> str: ...

    @property
    def width(self) -> int:
        """About how many numbers a row takes."""

    def __call__(self, texts: pa.Array, /) -> pa.ChunkedArray: ...

    def has_answer(self, cells: pa.ChunkedArray, /) -> bool:
        """Whether any of these cells tells something about its text."""


def text_column(schema: pa.Schema, source: InputSettings) -> tuple[FieldPath, _ToText]:
    """The path of a table's text column, and the function that converts its cells to text."""
    path = choose_typed_columns(source.name, schema, source).text
    return path, partial(as_text, source.name, dotted(path), settings=source)


def require_new_column(name: str, names: Iterable[str], advice: str) -> None:
    if name.casefold() in map(str.casefold, names):
        raise InputError(f"the data already has a column {name}", advice)


def find_input(source: InputSettings, result: Location) -> list[StoredFile]:
    """The result may lie inside a folder of the input, and is then not read as input."""
    excluded = [] if any(map(result.contains, map(Location.parse, source.paths))) else [result]
    return [] if source.table else find_corpus(source, excluded)


def outcome_of(
    results: Sequence[Written], source: str, nulls_as: str, if_no_answer: InputError
) -> JobOutput:
    """A result without any answer is refused, so that it cannot replace a good one."""
    rows, nulls = (sum(counts[name] for _, counts in results) for name in ("rows", "nulls"))
    if not rows:
        raise InputError(f"there is no row in {source}")
    if not any(counts["answers"] for _, counts in results):
        raise if_no_answer
    return JobOutput(
        [part for parts, _ in results for part in parts], {"rows": rows, nulls_as: nulls}
    )


@dataclass(frozen=True)
class RowWriter:
    """Writes one Parquet file in each task."""

    job: str
    column: AddedColumn
    source: InputSettings
    folder: Location
    keep: Sequence[str] = ()  # the columns to copy, or none for all
    if_name_is_taken: str = KEEP_ADVICE

    def copy(self, files: Sequence[StoredFile], engine: Engine) -> list[Written]:
        """Without files, the source is a table."""
        with unchanged(files):  # they are read twice, and each by several tasks
            return _from_files(self, files, engine) if files else _from_table(self, engine)

    def keeps(self, name: str) -> bool:
        return not self.keep or fold_name(name) in map(fold_name, self.keep)

    def check(self, names: Sequence[str]) -> None:
        require_new_column(self.column.name, filter(self.keeps, names), self.if_name_is_taken)
        for name in self.keep:
            if fold_name(name) not in map(fold_name, names):
                raise InputError(f"--keep: {self.source.name} has no column {name}")

    def of_splits(
        self, schema: pa.Schema, task: tuple[int, Sequence[tuple[FileSplit, int]]]
    ) -> Written:
        number, splits = task
        pieces = (
            piece
            for split, before in splits
            for piece in read_raw_rows(split, before, self.source, self.keeps)
        )
        return self.write(number, ((conform(rows, schema), texts) for rows, texts in pieces))

    def of_partition(
        self, text: FieldPath, to_text: _ToText, number: int, batches: Iterable[pa.RecordBatch]
    ) -> Written:
        def piece(batch: pa.RecordBatch) -> tuple[pa.Table, pa.Array]:
            kept = [*filter(self.keeps, batch.schema.names)]
            return pa.table(batch).select(kept), to_text(cells_of(batch, text))

        return self.write(number, map(piece, batches))

    def write(self, number: int, pieces: Iterable[tuple[pa.Table, pa.Array]]) -> Written:
        """Each piece has rows to copy, and their texts."""
        tables, path = self._with_column(pieces), part_path(self.job, number)
        counts: Counter[str] = Counter()
        if (first := next(tables, None)) is None:
            return [], counts
        with (
            (self.folder / path).create() as stream,
            pq.ParquetWriter(stream, first.schema, use_dictionary=False) as file,
        ):
            for table in chain([first], tables):
                file.write_table(table)
                added = table.columns[-1]
                counts.update(rows=len(table), nulls=added.null_count)
                counts["answers"] = counts["answers"] or self.column.has_answer(added)
        return [Part.written(self.folder, path, examples=counts["rows"])], counts

    def _with_column(self, pieces: Iterable[tuple[pa.Table, pa.Array]]) -> Iterator[pa.Table]:
        most_rows = max(1, _NUMBERS_AT_ONCE // self.column.width)

        def share(piece: tuple[pa.Table, pa.Array]) -> float:
            return float(max(piece[0].nbytes / _TEXT_AT_ONCE, len(piece[0]) / most_rows))

        for batch in join_pieces(pieces, lambda piece: piece[1].type, share):
            tables, arrays = zip(*batch, strict=True)
            rows, texts = pa.concat_tables(tables), pa.concat_arrays(arrays)
            for start in range(0, len(rows), most_rows):
                added = self.column(texts.slice(start, most_rows))
                yield rows.slice(start, most_rows).append_column(self.column.name, added)


def _from_files(writer: RowWriter, files: Sequence[StoredFile], engine: Engine) -> list[Written]:
    """A first pass finds the columns, so that all files of the result have the same schema."""
    groups = plan_splits(files, writer.source, whole_documents=True)
    surveys = engine.map(partial(survey_splits, writer.source, writer.keeps), groups, "columns")
    schema, before, tasks = pa.schema([]), 0, []
    for number, (splits, found) in enumerate(zip(groups, surveys, strict=True)):
        placed = []
        for split, (own, line_ends) in zip(splits, found, strict=True):
            schema, before = unify(schema, own, split), before if split.start else 0
            placed.append((split, before))
            before += line_ends
        tasks.append((number, placed))
    writer.check(schema.names)
    try:
        pq.write_table(schema.empty_table(), pa.BufferOutputStream())
    except pa.ArrowNotImplementedError as error:
        raise InputError(error, f"or {KEEP_ADVICE}") from None
    return engine.map(partial(writer.of_splits, schema), tasks, writer.job)


def _from_table(writer: RowWriter, engine: Engine) -> list[Written]:
    table = engine.open_table(writer.source.name)
    task = partial(writer.of_partition, *text_column(table.schema, writer.source))
    writer.check(table.schema.names)
    return table.map_partitions(task)
