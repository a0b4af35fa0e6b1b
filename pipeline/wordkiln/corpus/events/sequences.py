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
from wordkiln.config.time_formats import UNIX
from wordkiln.corpus.columns import key_names
from wordkiln.corpus.events import order_values as values
from wordkiln.corpus.events.findings import Example, Findings, Numbers
from wordkiln.corpus.events.order_values import order_values
from wordkiln.corpus.formats.records import Records
from wordkiln.corpus.gaps import SplitGaps
from wordkiln.corpus.reader import SplitReader, UsableRows, lines_of_records
from wordkiln.corpus.splits import join_pieces
from wordkiln.corpus.written_lists import as_single_items, lists_or, with_plain_ids, written_lists
from wordkiln.errors import InputError
from wordkiln.text.arrow import as_strings
from wordkiln.text.cell_errors import CellError, naming_lines
from wordkiln.text.hashing import hash_words, mix
from wordkiln.text.ids import WITH_FRACTION, WITH_ZEROS, plain_ids
from wordkiln.text.token_block import Counters

# How databases, R and pandas write a missing value. It is neither a group nor an item.
_MISSING = as_strings([*csv.ConvertOptions().null_values, r"\N", "None", "NaT", "<NA>"])
_BATCH_BYTES = 4 << 20  # a batch parses each of its distinct groups and times once
_MICROSECONDS_A_DAY = values.DAY * 10**6
_START = pa.timestamp("us", "UTC")
_LATER_COLUMN_ADVICE = "input.time_format applies only to the first column, so write it as 14:39:44"


def group_columns(settings: InputSettings) -> list[str]:
    return [f"group_{number}" for number in range(len(settings.group_by))]


def sort_columns(settings: InputSettings) -> list[str]:
    """Name the sort's keys. The hash spreads the groups, and `position` keeps ties as read."""
    order = (f"{name}_{at}" for at in range(len(settings.order_by)) for name in values.SCHEMA.names)
    return ["hash", *group_columns(settings), *order, "position"]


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
            batches = (self._as_one_batch(pieces, split.describe_line) for pieces in joined)
            for records in lines_of_records(batches, rows):
                if len(events := self._events(records, split.describe_line, gaps)):
                    yield events
            gaps.lines = counts[split.number, "lines_ended"]
            self.findings.gaps.append((split.origin, gaps))
            self.findings.counts.update(
                no_item=counts[split.number, "rows_without_text"],
                outside_period=counts[split.number, "rows_outside_period"],
                above_headings=counts[split.number, "rows_above_headings"],
            )

    def _as_one_batch(self, batches: Sequence[Records], describe: Callable[[int], str]) -> Records:
        """Give each row a list of items. A text is one item, even if it has spaces inside."""
        records = pa.concat_tables(batch.table for batch in batches)
        exact = self.settings.exact_ids
        lists = cells = records["text"].combine_chunks()
        with naming_lines(records["line"], describe):
            if pa.types.is_string(cells.type):
                cells = _cleaned(cells)
                lists = lists_or(written_lists(cells, exact), as_single_items(cells))
            if exact is None:
                self._note_decimals(lists, lambda row: describe(records["line"][row].as_py()))
            lists = with_plain_ids(lists, exact)
        return Records(records.set_column(0, "text", lists), pa.table({}), batches[0].text_name)

    def _note_decimals(self, lists: pa.ListArray, describe: Callable[[int], str]) -> None:
        def first(pattern: str) -> Example | None:
            place = pc.index(pc.match_substring_regex(items, pattern), True).as_py()
            if place < 0:
                return None
            return describe(pc.list_parent_indices(lists)[place].as_py()), items[place].as_py()

        items = lists.flatten()
        findings = self.findings
        if pc.any(pc.match_substring(items, ".")).as_py():
            findings.item_with_zeros = findings.item_with_zeros or first(WITH_ZEROS)
            findings.item_with_fraction = findings.item_with_fraction or first(WITH_FRACTION)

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

        with naming_lines(records["line"], describe):
            labels = [plain_ids(cells, settings.exact_ids) for cells in keys[:groups]]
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
                time_format = None if at else settings.time_format
                parsed = order_values(cells, time_format)
                if not time_format and len(numbers := parsed.numbers):
                    self.findings.add_numbers(name, Numbers.of(numbers))
                if not time_format and settings.session_gap and not at:
                    parsed = parsed.in_seconds(UNIX)
                # A date may have its time of day in the next column.
                if settings.session_gap and (
                    not at or (at == 1 and "a time of day" in parsed.kinds)
                ):
                    columns["time"] = columns.get("time", 0) + parsed.microseconds()
            except CellError as error:
                advice = _LATER_COLUMN_ADVICE if at else error.advice
                cell = f"{name} {_spelled(cells[error.row])!r:.60}"
                raise InputError(f"{describe(error.row)}: {cell} {error.cause}", advice) from None
            for kind, row in parsed.kinds.items():
                example = (describe(row), _spelled(cells[row]))
                self.findings.examples.setdefault((name, kind), example)
            columns |= {f"{part}_{at}": parsed.table[part] for part in values.SCHEMA.names}
        if settings.session_gap:
            self.findings.counts["times_of_day"] += int(
                np.count_nonzero(columns["time"] % _MICROSECONDS_A_DAY)
            )
        return dict(sorted(columns.items()))


def _spelled(cell: pa.Scalar) -> str:
    """Arrow spells a time, in UTC. Python's own times lack nanoseconds, and years after 9999."""
    if pa.types.is_timestamp(cell.type):
        cell = cell.cast(pa.timestamp(cell.type.unit))
    return str(cell.cast(pa.string()) if pa.types.is_temporal(cell.type) else cell)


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
