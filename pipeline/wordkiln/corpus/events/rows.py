"""Reads records as events: an item, its group, and its place in the order of that group."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from wordkiln.config.durations import seconds_in
from wordkiln.config.sections import InputSettings
from wordkiln.corpus.coalescing import join_pieces
from wordkiln.corpus.columns import key_names
from wordkiln.corpus.events import order_values as values
from wordkiln.corpus.events.order_values import CellError, Kind, order_values
from wordkiln.corpus.gaps import Origin, SplitGaps
from wordkiln.corpus.reader import lines_of_records
from wordkiln.corpus.record_batches import Records
from wordkiln.corpus.records import read_records
from wordkiln.corpus.splits import Counters, FileSplit
from wordkiln.corpus.usable_rows import UsableRows
from wordkiln.errors import InputError
from wordkiln.text.hashing import hash_words, mix

# How databases, R and pandas write a missing value. It is neither a group nor an item.
_MISSING = pa.array([*csv.ConvertOptions().null_values, r"\N", "None", "NaT", "<NA>"])
_BATCH_BYTES = 4 << 20  # a batch parses each of its distinct groups and times once
_DAY = 86_400 * 10**6  # in microseconds
_YEAR_1971 = 365 * _DAY
_LATER_COLUMN_ADVICE = "input.time_format applies only to the first column, so write it as 14:39:44"
_REASONS = {
    "no_item": "have no item",
    "no_group": "have no {group}",
    "no_order": "have no {order}",
}


def group_columns(source: InputSettings) -> list[str]:
    return [f"group_{number}" for number in range(len(source.group_by))]


def sort_columns(source: InputSettings) -> list[str]:
    """The hash spreads the groups. `position` keeps ties in the order in which they were read."""
    order = (f"{name}_{at}" for at in range(len(source.order_by)) for name in values.SCHEMA.names)
    return ["hash", *group_columns(source), *order, "position"]


@dataclass
class Findings:
    """What tasks found while they read events."""

    counts: Counter[str] = field(default_factory=Counter)
    # By ordering column, the place and the cell of the first value of each kind.
    examples: dict[tuple[str, Kind], tuple[str, str]] = field(default_factory=dict)
    gaps: list[tuple[Origin, SplitGaps]] = field(default_factory=list)  # in the order of the splits

    def add(self, other: "Findings") -> None:
        self.counts.update(other.counts)
        self.examples = other.examples | self.examples
        self.gaps += other.gaps

    @property
    def skipped(self) -> dict[str, int]:
        return {why: self.counts[why] for why in (*_REASONS, "outside_period") if self.counts[why]}

    def require_one_kind_a_column(self) -> None:
        seen: dict[str, str] = {}
        for (column, kind), (place, cell) in self.examples.items():
            if column in seen:
                cause = f"{place}: {column} holds {kind}, {cell!r:.60}, but {seen[column]}"
                raise InputError(cause, "they cannot be put in order")
            seen[column] = f"{kind}, {cell!r:.60}, in {place}"

    def warnings(self, source: InputSettings) -> Iterator[str]:
        names = {"group": " or no ".join(source.group_by), "order": "".join(source.order_by[:1])}
        for reason, text in _REASONS.items():
            if count := self.counts[reason]:
                yield f"skipped {count:,} rows that {text.format_map(names)}"
        if small := self.counts["small_times"]:
            yield (
                f"read {small:,} small numbers in {names['order']} as seconds; if they count days, "
                "as a spreadsheet's dates do, save them as dates"
            )
        is_short = source.session_gap and 1e6 * seconds_in(source.session_gap) < _DAY
        if is_short and self.counts["events"] and not self.counts["times_of_day"]:
            yield f"{names['order']} has no time of day, so a session ends only with its day"
        if titles := self.counts["above_headings"]:
            yield f"skipped {titles:,} rows above the headings, as titles"


@dataclass
class EventReader:
    """Reads the events of one task. They have the `sort_columns`, and these:

    item   a string
    time   in microseconds, if input.session_gap is set
    id     if input.id_column is set
    """

    source: InputSettings
    task: int = 0
    findings: Findings = field(default_factory=Findings)

    def of_splits(self, splits: Sequence[FileSplit]) -> Iterator[pa.Table]:
        for split in splits:
            counts: Counters = Counter()
            gaps, records = SplitGaps(), read_records(split, self.source, counts)
            yield from self._of_records(records, split.describer(self.source), gaps)
            gaps.lines = counts[split.number, "lines_ended"]
            self.findings.gaps.append((Origin.of(split.file, self.source), gaps))
            self.findings.counts["above_headings"] += counts[split.number, "rows_above_headings"]

    def of_partition(self, batches: Iterable[Records]) -> Iterator[pa.Table]:
        table, gaps = Origin(self.source.name), SplitGaps()
        yield from self._of_records(batches, table.describe_line, gaps)
        self.findings.gaps.append((table, gaps))

    def _of_records(
        self, batches: Iterable[Records], describe: Callable[[int], str], gaps: SplitGaps
    ) -> Iterator[pa.Table]:
        counts: Counters = Counter()
        joined = join_pieces(
            batches,
            lambda batch: batch.table.schema,
            lambda batch: batch.table.nbytes / _BATCH_BYTES,
        )
        rows = UsableRows(0, describe, self.source, counts, gaps)
        for records in lines_of_records(map(_as_one_batch, joined), rows):
            if len(events := self._events(records, describe, gaps)):
                yield events
        self.findings.counts.update(
            no_item=counts[0, "rows_without_text"], outside_period=counts[0, "rows_outside_period"]
        )

    def _events(
        self, records: pa.Table, describe: Callable[[int], str], gaps: SplitGaps
    ) -> pa.Table:
        source, counts, groups = self.source, self.findings.counts, len(self.source.group_by)
        keys = [_cleaned(records[name].combine_chunks()) for name in key_names(source)]
        for name, cells in zip(source.group_by + source.order_by[:1], keys, strict=False):
            gaps.note(f"key {name}", name, np.asarray(cells.is_valid()), records["line"])
        usable = np.ones(len(records), np.bool_)
        for reason, required in (("no_group", keys[:groups]), ("no_order", keys[groups:][:1])):
            for cells in required:
                is_empty = np.asarray(cells.is_null())
                counts[reason] += int((usable & is_empty).sum())
                usable &= ~is_empty
        records, keys = records.filter(usable), [cells.filter(usable) for cells in keys]

        labels = [without_decimal_points(cells.cast(pa.string())) for cells in keys[:groups]]
        columns = {"hash": _hash(labels), **dict(zip(group_columns(source), labels, strict=True))}
        columns |= self._order(keys[groups:], lambda row: describe(records["line"][row].as_py()))
        if source.id_column:
            columns["id"] = records["id"]
        lists = records["text"].combine_chunks()  # a row may list several items
        events = pa.table(columns).take(pc.list_parent_indices(lists))
        positions = (self.task << 36) + counts["events"] + np.arange(len(events))
        counts["events"] += len(events)
        return events.append_column("position", [positions]).append_column("item", lists.flatten())

    def _order(self, keys: Sequence[pa.Array], describe: Callable[[int], str]) -> dict[str, Any]:
        source, columns = self.source, dict[str, Any]()
        for at, (name, cells) in enumerate(zip(source.order_by, keys, strict=True)):
            try:
                found = order_values(cells, None if at else source.time_format)
                # A date may have its time of day in the next column.
                if source.session_gap and (not at or (at == 1 and "a time of day" in found.kinds)):
                    columns["time"] = columns.get("time", 0) + found.microseconds()
                if source.session_gap and not at and "a number" in found.kinds:
                    self.findings.counts["small_times"] += int((columns["time"] < _YEAR_1971).sum())
            except CellError as error:
                row, cause, advice = error.args
                advice = _LATER_COLUMN_ADVICE if at else advice
                cell = f"{name} {str(cells[row])!r:.60}"
                raise InputError(f"{describe(row)}: {cell} {cause}", advice) from None
            for kind, row in found.kinds.items():
                self.findings.examples.setdefault((name, kind), (describe(row), str(cells[row])))
            columns |= {f"{part}_{at}": found.table[part] for part in values.SCHEMA.names}
        if source.session_gap:
            self.findings.counts["times_of_day"] += int(np.count_nonzero(columns["time"] % _DAY))
        return dict(sorted(columns.items()))


def _as_one_batch(batches: Sequence[Records]) -> Records:
    records = pa.concat_tables(batch.table for batch in batches)
    return Records(_with_item_lists(records), pa.table({}), batches[0].text_name)


def _with_item_lists(records: pa.Table) -> pa.Table:
    """A cell is one item, even if it has spaces inside."""
    if not pa.types.is_string(records["text"].type):
        return records
    items = without_decimal_points(_cleaned(records["text"].combine_chunks()))
    has_item = items.is_valid()
    offsets = np.concatenate([[0], np.cumsum(has_item)]).astype(np.int32)
    return records.set_column(0, "text", pa.ListArray.from_arrays(offsets, items.filter(has_item)))


def without_decimal_points(ids: pa.StringArray) -> pa.StringArray:
    """pandas writes every id of a column as `17.0` once one is missing."""
    is_float_column = pc.all(pc.match_substring_regex(ids, r"^-?\d+\.0$")).as_py()
    return pc.utf8_slice_codeunits(ids, 0, -2) if is_float_column else ids


def _cleaned(cells: pa.Array) -> pa.Array:
    """Trim the strings, and make every missing value a null."""
    if pa.types.is_floating(cells.type):
        return pc.if_else(pc.is_finite(cells), cells, None)
    if not pa.types.is_string(cells.type):
        return cells
    trimmed = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(trimmed, _MISSING), None, trimmed)


def _hash(labels: Sequence[pa.StringArray]) -> pa.Array:
    total = np.zeros(len(labels[0]), np.uint32)
    for encoded in (each.dictionary_encode() for each in labels):
        total = mix(total + hash_words(encoded.dictionary)[encoded.indices.to_numpy()])
    return pa.array(total)
