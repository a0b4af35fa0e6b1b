"""What the jobs that copy a data set share: the choice of columns, and the writer of one file."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from types import TracebackType
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq

from wordkiln.batch.results import part_path
from wordkiln.config.sections import InputSettings
from wordkiln.corpus.columns import fold_name
from wordkiln.corpus.files import find_corpus
from wordkiln.corpus.formats.records import KEEP_ADVICE, OR_KEEP_ADVICE
from wordkiln.errors import Advice, InputError
from wordkiln.storage.location import Location, StoredFile
from wordkiln.storage.parts import Part

_BYTES_A_ROW_GROUP = 8 << 20
_CODES = pa.list_(pa.int8())


def find_input(source: InputSettings, *results: Location) -> list[StoredFile]:
    """Find the input files. A result that lies inside a folder of the input is left out."""
    inputs = [*map(Location.parse, source.paths)]
    return find_corpus(source, [place for place in results if not any(map(place.contains, inputs))])


def require_new_column(name: str, names: Iterable[str], advice: str | Advice) -> None:
    if name.casefold() in map(str.casefold, names):
        raise InputError(f"the data already has a column {name}", advice)


@dataclass(frozen=True)
class KeptColumns:
    source: InputSettings
    keep: Sequence[str]  # the columns to copy, or none for all
    added: Sequence[str]
    if_name_is_taken: Advice = KEEP_ADVICE

    def keeps(self, name: str) -> bool:
        return not self.keep or fold_name(name) in map(fold_name, self.keep)

    def check(self, schema: pa.Schema) -> None:
        """Refuse kept columns that clash with a new one, are missing, or do not suit Parquet."""
        for name in self.added:
            require_new_column(name, schema.names, self.if_name_is_taken)
        for name in self.keep:
            if fold_name(name) not in map(fold_name, schema.names):
                raise InputError(f"{self.source.name} has no column {name} to keep")
        try:
            pq.write_table(schema.empty_table(), pa.BufferOutputStream())
        except pa.ArrowNotImplementedError as error:
            raise InputError(error, OR_KEEP_ADVICE) from None


class PartWriter:
    """Writes one task's Parquet file, if it is given any table. Small tables share a row group."""

    def __init__(self, job: str, number: int, folder: Location) -> None:
        self.parts: list[Part] = []  # the file, once it is closed
        self._folder = folder
        self._path = part_path(job, number)
        self._open = ExitStack()
        self._file: pq.ParquetWriter | None = None
        self._held: list[pa.Table] = []
        self._held_bytes = 0
        self._rows = 0

    def __enter__(self) -> Self:
        return self

    def write(self, table: pa.Table) -> None:
        self._held.append(table)
        self._held_bytes += table.nbytes
        self._rows += len(table)
        if self._held_bytes >= _BYTES_A_ROW_GROUP:
            self._flush()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if error:
            self._open.__exit__(kind, error, trace)
            return
        with self._open:
            self._flush()
        if self._file:
            self.parts.append(Part.written(self._folder, self._path, examples=self._rows))

    def _flush(self) -> None:
        if not self._held:
            return
        table = pa.concat_tables(self._held)
        self._held = []
        self._held_bytes = 0
        if not self._file:
            stream = self._open.enter_context((self._folder / self._path).create())
            # Parquet stores every integer in 32 bits, unless it has a dictionary.
            codes = [f"{field.name}.list.element" for field in table.schema if field.type == _CODES]
            writer = pq.ParquetWriter(stream, table.schema, use_dictionary=codes)
            self._file = self._open.enter_context(writer)
        self._file.write_table(table)
