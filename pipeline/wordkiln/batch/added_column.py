"""Copies a data set to Parquet with more columns, which are computed from each row's text."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wordkiln.batch.results import JobOutput, part_path
from wordkiln.config.sections import InputSettings
from wordkiln.corpus.cells import as_text
from wordkiln.corpus.columns import FieldPath, choose_typed_columns, dotted, fold_name
from wordkiln.corpus.files import find_corpus
from wordkiln.corpus.formats.records import KEEP_ADVICE, OR_KEEP_ADVICE
from wordkiln.corpus.sources import open_source
from wordkiln.corpus.sources.base import RowsAndTexts
from wordkiln.corpus.splits import join_pieces
from wordkiln.corpus.written_lists import lists_or, written_lists
from wordkiln.engines.base import Engine
from wordkiln.errors import Advice, InputError
from wordkiln.storage.location import Location, StoredFile
from wordkiln.storage.parts import Part

_NUMBERS_AT_ONCE = 1 << 23
_TEXT_AT_ONCE = 8 << 20

_ToText = Callable[[pa.Array], pa.Array]
Written = tuple[list[Part], Counter[str]]


class AddedColumns(Protocol):
    """Tasks call it with the texts. It gives null for a text that it can do nothing with."""

    @property
    def names(self) -> Sequence[str]: ...

    @property
    def width(self) -> int:
        """About how many numbers a row takes."""

    @property
    def takes_ids(self) -> bool:
        """Whether the texts are lists of ids."""

    def __call__(self, texts: pa.Array, /) -> Sequence[pa.ChunkedArray]: ...

    def has_answer(self, cells: pa.ChunkedArray, /) -> bool:
        """Whether any of these cells of the last column tells something about its text."""


def text_column(schema: pa.Schema, source: InputSettings) -> tuple[FieldPath, _ToText]:
    """Return the path of a table's text column, and a function that converts its cells."""
    path = choose_typed_columns(source.name, schema, source).text
    return path, partial(as_text, source.name, dotted(path), settings=source)


def require_new_column(name: str, names: Iterable[str], advice: str | Advice) -> None:
    if name.casefold() in map(str.casefold, names):
        raise InputError(f"the data already has a column {name}", advice)


def find_input(source: InputSettings, result: Location) -> list[StoredFile]:
    """Find the input files. A result that lies inside a folder of the input is left out."""
    excluded = [] if any(map(result.contains, map(Location.parse, source.paths))) else [result]
    return find_corpus(source, excluded)


def outcome_of(
    results: Sequence[Written], source: str, nulls_as: str, if_no_answer: InputError
) -> JobOutput:
    """Add up the tasks. A result without any answer is refused, or it could replace a good one."""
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
    columns: AddedColumns
    source: InputSettings
    folder: Location
    keep: Sequence[str] = ()  # the columns to copy, or none for all
    if_name_is_taken: Advice = KEEP_ADVICE

    def copy(self, files: Sequence[StoredFile], engine: Engine) -> list[Written]:
        """Copy every row of the source. `files` are those that `find_input` found."""
        return open_source(self.source, files, engine, self.folder).copy_rows(self)

    def keeps(self, name: str) -> bool:
        return not self.keep or fold_name(name) in map(fold_name, self.keep)

    def check(self, schema: pa.Schema) -> None:
        """Refuse kept columns that clash with the new one, are missing, or do not suit Parquet."""
        for name in self.columns.names:
            require_new_column(name, schema.names, self.if_name_is_taken)
        for name in self.keep:
            if fold_name(name) not in map(fold_name, schema.names):
                raise InputError(f"{self.source.name} has no column {name} to keep")
        try:
            pq.write_table(schema.empty_table(), pa.BufferOutputStream())
        except pa.ArrowNotImplementedError as error:
            raise InputError(error, OR_KEEP_ADVICE) from None

    def write(self, number: int, pieces: Iterable[RowsAndTexts]) -> Written:
        """Write one task's rows with the new column, and count them."""
        tables = self._with_column(pieces)
        path = part_path(self.job, number)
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
                counts["answers"] = counts["answers"] or self.columns.has_answer(added)
        return [Part.written(self.folder, path, examples=counts["rows"])], counts

    def _with_column(self, pieces: Iterable[RowsAndTexts]) -> Iterator[pa.Table]:
        most_rows = max(1, _NUMBERS_AT_ONCE // self.columns.width)

        def share(piece: RowsAndTexts) -> float:
            return float(max(piece[0].nbytes / _TEXT_AT_ONCE, len(piece[0]) / most_rows))

        for batch in join_pieces(pieces, lambda piece: piece[1].type, share):
            tables, arrays = zip(*batch, strict=True)
            rows = pa.concat_tables(tables)
            texts = self._with_written_lists(pa.concat_arrays(arrays))
            for start in range(0, len(rows), most_rows):
                table = rows.slice(start, most_rows)
                added = self.columns(texts.slice(start, most_rows))
                for name, cells in zip(self.columns.names, added, strict=True):
                    table = table.append_column(name, cells)
                yield table

    def _with_written_lists(self, texts: pa.Array) -> pa.Array:
        """Read a cell such as `['a1', 'b2']` as training reads it."""
        if not pa.types.is_string(texts.type) or not self.columns.takes_ids:
            return texts
        try:
            lists = written_lists(texts, self.source.exact_ids)
        except InputError as error:
            raise InputError(f"{self.source.name}: {error.cause}", error.advice) from None
        return texts if lists is None else lists_or(lists, pc.utf8_split_whitespace(texts))
