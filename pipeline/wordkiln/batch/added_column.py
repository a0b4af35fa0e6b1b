"""Copies a data set to Parquet with more columns, which are computed from each row's text."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.batch.copied_rows import KeptColumns, PartWriter
from wordkiln.batch.results import JobOutput
from wordkiln.config.sections import InputSettings
from wordkiln.corpus.cells import as_text
from wordkiln.corpus.columns import FieldPath, choose_typed_columns, dotted
from wordkiln.corpus.formats.records import KEEP_ADVICE
from wordkiln.corpus.sources import open_source
from wordkiln.corpus.sources.base import Rows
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
        return self._kept.keeps(name)

    def check(self, schema: pa.Schema) -> None:
        self._kept.check(schema)

    def write(self, number: int, pieces: Iterable[Rows]) -> Written:
        """Write one task's rows with the new column, and count them."""
        counts: Counter[str] = Counter()
        with PartWriter(self.job, number, self.folder) as file:
            for table in self._with_column(pieces):
                file.write(table)
                added = table.columns[-1]
                counts.update(rows=len(table), nulls=added.null_count)
                counts["answers"] = counts["answers"] or self.columns.has_answer(added)
        return file.parts, counts

    @property
    def _kept(self) -> KeptColumns:
        return KeptColumns(self.source, self.keep, self.columns.names, self.if_name_is_taken)

    def _with_column(self, pieces: Iterable[Rows]) -> Iterator[pa.Table]:
        most_rows = max(1, _NUMBERS_AT_ONCE // self.columns.width)

        def share(piece: Rows) -> float:
            return float(max(piece.table.nbytes / _TEXT_AT_ONCE, len(piece.table) / most_rows))

        for batch in join_pieces(pieces, lambda piece: piece.texts.type, share):
            rows = pa.concat_tables(piece.table for piece in batch)
            texts = self._with_written_lists(pa.concat_arrays([piece.texts for piece in batch]))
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
