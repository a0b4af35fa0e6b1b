"""Reads records as events, and joins sorted events into sequences.

An event has an item, a group, and a place in the order of that group. A sequence ends at each new
group and each long pause.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from wordkiln.arrays import Counts
from wordkiln.config.durations import seconds_in
from wordkiln.config.sections import InputSettings
from wordkiln.corpus.columns import key_names
from wordkiln.corpus.events import order_values as values
from wordkiln.corpus.events.order_values import CellError, Kind, order_values
from wordkiln.corpus.formats.records import Records
from wordkiln.corpus.gaps import Origin, SplitGaps
from wordkiln.corpus.reader import SplitReader, UsableRows, lines_of_records
from wordkiln.corpus.splits import join_pieces
from wordkiln.errors import InputError
from wordkiln.text.hashing import hash_words, mix
from wordkiln.text.token_block import Counters

# How databases, R and pandas write a missing value. It is neither a group nor an item.
_MISSING = pa.array([*csv.ConvertOptions().null_values, r"\N", "None", "NaT", "<NA>"])
_BATCH_BYTES = 4 << 20  # a batch parses each of its distinct groups and times once
_DAY = 86_400 * 10**6  # in microseconds
_YEAR_1971 = 365 * _DAY
_START = pa.timestamp("us", "UTC")
_LATER_COLUMN_ADVICE = "input.time_format applies only to the first column, so write it as 14:39:44"
_REASONS = {
    "no_item": "have no item",
    "no_group": "have no {group}",
    "no_order": "have no {order}",
}


def group_columns(settings: InputSettings) -> list[str]:
    return [f"group_{number}" for number in range(len(settings.group_by))]


def sort_columns(settings: InputSettings) -> list[str]:
    """Name the sort's keys. The hash spreads the groups, and `position` keeps ties as read."""
    order = (f"{name}_{at}" for at in range(len(settings.order_by)) for name in values.SCHEMA.names)
    return ["hash", *group_columns(settings), *order, "position"]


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

    def warnings(self, settings: InputSettings) -> Iterator[str]:
        names = {
            "group": " or no ".join(settings.group_by),
            "order": "".join(settings.order_by[:1]),
        }
        for reason, text in _REASONS.items():
            if count := self.counts[reason]:
                yield f"skipped {count:,} rows that {text.format_map(names)}"
        if small := self.counts["small_times"]:
            yield (
                f"read {small:,} small numbers in {names['order']} as seconds; if they count days, "
                "as a spreadsheet's dates do, save them as dates"
            )
        is_short = settings.session_gap and 1e6 * seconds_in(settings.session_gap) < _DAY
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

    settings: InputSettings
    task: int = 0
    findings: Findings = field(default_factory=Findings)

    def read(self, splits: Iterable[SplitReader]) -> Iterator[pa.Table]:
        for split in splits:
            counts: Counters = Counter()
            gaps = SplitGaps()
            joined = join_pieces(
                split.records(counts),
                lambda batch: batch.table.schema,
                lambda batch: batch.table.nbytes / _BATCH_BYTES,
            )
            rows = UsableRows(split.number, split.describe_line, self.settings, counts, gaps)
            for records in lines_of_records(map(_as_one_batch, joined), rows):
                if len(events := self._events(records, split.describe_line, gaps)):
                    yield events
            gaps.lines = counts[split.number, "lines_ended"]
            self.findings.gaps.append((split.origin, gaps))
            self.findings.counts.update(
                no_item=counts[split.number, "rows_without_text"],
                outside_period=counts[split.number, "rows_outside_period"],
                above_headings=counts[split.number, "rows_above_headings"],
            )

    def _events(
        self, records: pa.Table, describe: Callable[[int], str], gaps: SplitGaps
    ) -> pa.Table:
        settings = self.settings
        counts = self.findings.counts
        groups = len(settings.group_by)
        keys = [_cleaned(records[name].combine_chunks()) for name in key_names(settings)]
        for name, cells in zip(settings.group_by + settings.order_by[:1], keys, strict=False):
            gaps.note(f"key {name}", name, np.asarray(cells.is_valid()), records["line"])
        usable = np.ones(len(records), np.bool_)
        for reason, required in (("no_group", keys[:groups]), ("no_order", keys[groups:][:1])):
            for cells in required:
                is_empty = np.asarray(cells.is_null())
                counts[reason] += int((usable & is_empty).sum())
                usable &= ~is_empty
        records = records.filter(usable)
        keys = [cells.filter(usable) for cells in keys]

        labels = [without_decimal_points(cells.cast(pa.string())) for cells in keys[:groups]]
        columns = {"hash": _hash(labels), **dict(zip(group_columns(settings), labels, strict=True))}
        columns |= self._order(keys[groups:], lambda row: describe(records["line"][row].as_py()))
        if settings.id_column:
            columns["id"] = records["id"]
        lists = records["text"].combine_chunks()  # a row may list several items
        events = pa.table(columns).take(pc.list_parent_indices(lists))
        positions = (self.task << 36) + counts["events"] + np.arange(len(events))
        counts["events"] += len(events)
        return events.append_column("position", [positions]).append_column("item", lists.flatten())

    def _order(self, keys: Sequence[pa.Array], describe: Callable[[int], str]) -> dict[str, Any]:
        settings = self.settings
        columns: dict[str, Any] = {}
        for at, (name, cells) in enumerate(zip(settings.order_by, keys, strict=True)):
            try:
                parsed = order_values(cells, None if at else settings.time_format)
                # A date may have its time of day in the next column.
                if settings.session_gap and (
                    not at or (at == 1 and "a time of day" in parsed.kinds)
                ):
                    columns["time"] = columns.get("time", 0) + parsed.microseconds()
                if settings.session_gap and not at and "a number" in parsed.kinds:
                    self.findings.counts["small_times"] += int((columns["time"] < _YEAR_1971).sum())
            except CellError as error:
                row, cause, advice = error.args
                advice = _LATER_COLUMN_ADVICE if at else advice
                cell = f"{name} {str(cells[row])!r:.60}"
                raise InputError(f"{describe(row)}: {cell} {cause}", advice) from None
            for kind, row in parsed.kinds.items():
                self.findings.examples.setdefault((name, kind), (describe(row), str(cells[row])))
            columns |= {f"{part}_{at}": parsed.table[part] for part in values.SCHEMA.names}
        if settings.session_gap:
            self.findings.counts["times_of_day"] += int(np.count_nonzero(columns["time"] % _DAY))
        return dict(sorted(columns.items()))


def _as_one_batch(batches: Sequence[Records]) -> Records:
    records = pa.concat_tables(batch.table for batch in batches)
    return Records(_with_item_lists(records), pa.table({}), batches[0].text_name)


def _with_item_lists(records: pa.Table) -> pa.Table:
    """Turn each text into a list of one item, even if it has spaces inside."""
    if not pa.types.is_string(records["text"].type):
        return records
    items = without_decimal_points(_cleaned(records["text"].combine_chunks()))
    has_item = items.is_valid()
    offsets = np.concatenate([[0], np.cumsum(has_item)]).astype(np.int32)
    return records.set_column(0, "text", pa.ListArray.from_arrays(offsets, items.filter(has_item)))


def without_decimal_points(ids: pa.StringArray) -> pa.StringArray:
    """Turn `17.0` into `17`. pandas writes all ids of a column so, once one is missing."""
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
    for encoded in (cells.dictionary_encode() for cells in labels):
        total = mix(total + hash_words(encoded.dictionary)[encoded.indices.to_numpy()])
    return pa.array(total)


def sort_order(events: pa.Table, names: list[str]) -> Counts:
    """Return the order of the events. Empty cells come last, and the sort is stable."""
    keys = [(name, "ascending") for name in names if events[name].null_count < len(events)]
    return np.asarray(pc.sort_indices(events, keys) if keys else np.arange(len(events)), np.int64)


def to_sequences(
    events: pa.Table, settings: InputSettings, following: pa.Table | None = None
) -> pa.Table:
    """Sort events into sequences. `following` is the first event after these.

    The result has the group's columns, and:

    items      the sequence
    id         its document id: that of its first event, or else its group
    start      the time of its first event, if input.session_gap is set
    continues  whether `following` belongs to it
    """
    events = events.take(sort_order(events, sort_columns(settings))).combine_chunks()
    starts = np.flatnonzero(np.concatenate([[True], _breaks(events, settings)]))
    firsts = events.take(starts)
    continues = np.zeros(len(starts), np.bool_)
    if following is not None:
        continues[-1] = not _breaks(pa.concat_tables([events[-1:], following]), settings)[0]
    groups = {name: firsts[name] for name in group_columns(settings)}
    offsets = np.append(starts, len(events)).astype(np.int32)
    ids = firsts["id"] if settings.id_column else pc.binary_join_element_wise(*groups.values(), "/")
    items = pa.ListArray.from_arrays(offsets, events["item"].combine_chunks())
    columns = groups | {"items": items, "id": ids, "continues": continues}
    if settings.session_gap:
        columns["start"] = firsts["time"].cast(_START)
    return pa.table(columns)


def _breaks(events: pa.Table, settings: InputSettings) -> pa.BooleanArray:
    """For each event but the first, whether it starts a new sequence."""
    breaks = np.zeros(len(events) - 1, np.bool_)
    for name in group_columns(settings):
        breaks |= np.asarray(pc.not_equal(events[name][1:], events[name][:-1]), np.bool_)
    if settings.session_gap:
        breaks |= np.diff(events["time"].to_numpy()) > 1e6 * seconds_in(settings.session_gap)
    return breaks
