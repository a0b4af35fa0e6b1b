"""A table that the engine reads, such as a Spark table. Each partition is one split."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from wordkiln.config.sections import InputSettings, LabelledInput, PairInput
from wordkiln.corpus.cells import as_text, cells_of
from wordkiln.corpus.columns import (
    Columns,
    FieldPath,
    choose_typed_columns,
    dotted,
    is_id_column,
)
from wordkiln.corpus.formats.records import ColumnFilter, Records, to_records
from wordkiln.corpus.gaps import Origin
from wordkiln.corpus.labelled import LabelReader
from wordkiln.corpus.pairs.columns import PairColumns
from wordkiln.corpus.reader import SplitReader
from wordkiln.corpus.sources.base import Portion, Result, RowCopier, Rows, RowSource
from wordkiln.engines.base import Engine, SourceTable
from wordkiln.text.token_block import Counters


class TableSource(RowSource):
    def __init__(
        self, settings: InputSettings, engine: Engine, table: SourceTable, with_ids: bool = False
    ) -> None:
        """`with_ids` also reads a column that has the usual name of ids."""
        super().__init__(settings, engine)
        self._id_columns = [*filter(is_id_column, table.schema.names)] if with_ids else []
        self._table = table
        self._columns = choose_typed_columns(settings.name, table.schema, settings)

    def map(
        self, task: Callable[[Portion], Result], label: str, reused: Mapping[int, Any] | None = None
    ) -> list[Result]:
        read = partial(_read_partition, task, self.settings, self._columns)
        return self._table.map_partitions(read, self.columns_read())

    def copy_rows(self, copier: RowCopier[Result]) -> list[Result]:
        copier.check(pa.schema(field for field in self._table.schema if copier.keeps(field.name)))
        copy = partial(_copy_partition, copier, self.settings, self._columns.text)
        return self._table.map_partitions(copy)

    def describe(self) -> str:
        return self.settings.name

    def columns_read(self) -> list[str]:
        return self._wide_columns() or [*dict.fromkeys([*self._columns.names, *self._id_columns])]

    def _wide_columns(self) -> list[str]:
        """Check a model's further columns. It reads all, because an unused one may hold labels."""
        if isinstance(self.settings, LabelledInput):
            labels = LabelReader(self.settings.name, self.settings)
            labels.find(self._table.schema, dotted(self._columns.text))
            labels.require_labels(self._table.schema.names)
            return list(self._table.schema.names)
        if not isinstance(self.settings, PairInput):
            return []
        pairs = PairColumns(self.settings.name, self.settings)
        pairs.find(pa.schema(field for field in self._table.schema if pairs.keeps(field.name)))
        pairs.require_named()
        return list(self._table.schema.names)


@dataclass(frozen=True)
class _PartitionReader(SplitReader):
    columns: Columns
    batches: Iterable[pa.RecordBatch]

    @property
    def origin(self) -> Origin:
        return Origin(self.settings.name)

    def records(self, counts: Counters, keeps: ColumnFilter | None = None) -> Iterator[Records]:
        first_row = 0
        for batch in self.batches:
            rows = np.arange(first_row, first_row + len(batch))
            yield to_records(self.settings.name, batch, rows, self.columns, self.settings, keeps)
            first_row += len(batch)
        counts[self.number, "rows_of_partition"] = first_row


def _read_partition(
    task: Callable[[Portion], Result],
    settings: InputSettings,
    columns: Columns,
    number: int,
    batches: Iterable[pa.RecordBatch],
) -> Result:
    return task(Portion(number, [_PartitionReader(number, settings, columns, batches)]))


def _copy_partition(
    copier: RowCopier[Result],
    settings: InputSettings,
    text: FieldPath,
    number: int,
    batches: Iterable[pa.RecordBatch],
) -> Result:
    def pieces() -> Iterator[Rows]:
        first_row = 0
        for batch in batches:
            table = pa.table(batch).select([*filter(copier.keeps, batch.schema.names)])
            texts = as_text(settings.name, dotted(text), cells_of(batch, text), settings)
            yield Rows(table, texts, number, np.arange(first_row, first_row + len(batch)))
            first_row += len(batch)

    return copier.write(number, pieces())
