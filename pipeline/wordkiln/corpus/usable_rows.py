"""Chooses the rows of a split that can be used, and accounts for the others."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wordkiln.arrays import Counts
from wordkiln.config.periods import Period, date_at_start
from wordkiln.config.sections import InputSettings
from wordkiln.corpus.columns import filters_by_date
from wordkiln.corpus.gaps import SplitGaps
from wordkiln.corpus.record_batches import Records
from wordkiln.corpus.splits import Counters
from wordkiln.errors import InputError

_Mask = NDArray[np.bool_]


def has_content(cells: pa.Array | pa.ChunkedArray) -> _Mask:
    """Whether each text is more than white space, or each list has an item."""
    if pa.types.is_string(cells.type):
        filled = pc.and_not(pc.greater(pc.binary_length(cells), 0), pc.ascii_is_space(cells))
    else:
        filled = pc.greater(pc.list_value_length(cells), 0)
    return np.asarray(filled.fill_null(False), np.bool_)


@dataclass(frozen=True)
class UsableRows:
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

    def of_pairs(self, batch: Records) -> tuple[pa.Table, pa.Table]:
        """Return the records of the period, and their other columns."""
        records, kept, _ = batch
        inside = self._note_gaps(batch, has_content(records["text"]))
        if inside.all():
            return records, kept
        self.counts[self.number, "rows_outside_period"] += int((~inside).sum())
        return records.filter(inside), kept.filter(inside) if kept.num_columns else kept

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
        """A row without text, such as one of totals, may have anything for a date."""
        period, inside = Period.parse(self.settings.period or ""), []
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
