"""Sorts events, and cuts them into sequences at each new group and each long pause."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.arrays import Counts
from wordkiln.config.durations import seconds_in
from wordkiln.config.sections import InputSettings
from wordkiln.corpus.events.rows import group_columns, sort_columns

_START = pa.timestamp("us", "UTC")


def sort_order(events: pa.Table, names: list[str]) -> Counts:
    """Empty cells come last. The sort is stable."""
    keys = [(name, "ascending") for name in names if events[name].null_count < len(events)]
    return np.asarray(pc.sort_indices(events, keys) if keys else np.arange(len(events)), np.int64)


def to_sequences(
    events: pa.Table, source: InputSettings, following: pa.Table | None = None
) -> pa.Table:
    """`following` is the first event after these. The result has the group's columns, and:

    items      the sequence
    id         its document id: that of its first event, or else its group
    start      the time of its first event, if input.session_gap is set
    continues  whether `following` belongs to it
    """
    events = events.take(sort_order(events, sort_columns(source))).combine_chunks()
    starts = np.flatnonzero(np.concatenate([[True], _breaks(events, source)]))
    firsts, continues = events.take(starts), np.zeros(len(starts), np.bool_)
    if following is not None:
        continues[-1] = not _breaks(pa.concat_tables([events[-1:], following]), source)[0]
    groups = {name: firsts[name] for name in group_columns(source)}
    offsets = np.append(starts, len(events)).astype(np.int32)
    columns = groups | {
        "items": pa.ListArray.from_arrays(offsets, events["item"].combine_chunks()),
        "id": firsts["id"]
        if source.id_column
        else pc.binary_join_element_wise(*groups.values(), "/"),
        "continues": continues,
    }
    return pa.table(
        columns | ({"start": firsts["time"].cast(_START)} if source.session_gap else {})
    )


def _breaks(events: pa.Table, source: InputSettings) -> pa.BooleanArray:
    """For each event but the first, whether it starts a new sequence."""
    breaks = np.zeros(len(events) - 1, np.bool_)
    for name in group_columns(source):
        breaks |= np.asarray(pc.not_equal(events[name][1:], events[name][:-1]), np.bool_)
    if source.session_gap:
        breaks |= np.diff(events["time"].to_numpy()) > 1e6 * seconds_in(source.session_gap)
    return breaks
