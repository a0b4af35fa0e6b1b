"""A table of events, whose sequences are built by a distributed sample sort.

The first pass stores the events and samples them. The sample gives boundaries that divide the
sorted events into buckets of about equal size. A boundary lies between two groups, unless a group
is so large that it has to be divided. Each of its parts is then a stretch of its own order.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Counts
from wordkiln.config.sections import InputSettings, TokenizeSettings
from wordkiln.corpus.events.findings import Findings
from wordkiln.corpus.events.sequences import (
    EventReader,
    group_columns,
    sort_columns,
    sort_order,
    to_sequences,
)
from wordkiln.corpus.formats.records import ColumnFilter, Records
from wordkiln.corpus.gaps import Origin, SplitGaps, require_filled
from wordkiln.corpus.reader import SplitReader
from wordkiln.corpus.sources.base import Portion, Result, RowCopier, Rows, RowSource, Source
from wordkiln.corpus.splits import join_pieces
from wordkiln.engines.buckets import by_bucket
from wordkiln.errors import InputError
from wordkiln.storage.location import Location
from wordkiln.storage.parquet import open_parquet, write_parquet
from wordkiln.storage.parts import attempt_path
from wordkiln.text.token_block import Counters

log = logging.getLogger(__name__)

EVENTS_A_TASK = 1 << 20
_SAMPLES_A_BUCKET = 128


class EventSource(RowSource):
    """The sequences that the rows of another source make. Each bucket of them is one split."""

    def __init__(self, rows: Source, scratch: Location) -> None:
        super().__init__(rows.settings, rows.engine)
        self._rows = rows
        self._scratch = scratch
        self._findings = Findings()

    def map(
        self, task: Callable[[Portion], Result], label: str, reused: Mapping[int, Any] | None = None
    ) -> list[Result]:
        return self._map_buckets(partial(_read_bucket, task, self.settings))

    def copy_rows(self, copier: RowCopier[Result]) -> list[Result]:
        """A row is a sequence. Its columns are those of its group, and the start of a session."""
        names = dict(zip(group_columns(self.settings), self.settings.group_by, strict=True))
        if self.settings.session_gap:
            names["start"] = "session_start"
        copier.check(pa.schema((name, pa.string()) for name in names.values()))
        return self._map_buckets(partial(_copy_bucket, copier, names))

    def describe(self) -> str:
        return self._rows.describe()

    def files_behind(self, first: int, last: int) -> None:
        """Any file may add to any sequence."""

    @property
    def units(self) -> tuple[str, str]:
        return "sequences", "events"

    @property
    def skipped_tokens(self) -> Mapping[str, int]:
        return self._findings.skipped

    def _map_buckets(self, task: Callable[[int, pa.Table], Result]) -> list[Result]:
        """Call the task with each bucket's number and sequences."""
        store = partial(_store_events, self.settings, self._scratch, EVENTS_A_TASK)
        portions = self._rows.map(store, "read events")
        self._findings = Findings()
        for stored in portions:
            self._findings.add(stored.findings)
        self._check_findings()

        sample = pa.concat_tables(table for stored in portions for table in stored.samples)
        buckets = _Buckets.of(sample, self.settings)
        files = [file for stored in portions for file in stored.files]
        gather = partial(buckets.gather, task)
        count = len(buckets.boundaries) + 1
        gathered = self.engine.shuffle(buckets.scatter, files, gather, count, "events")
        return [result for results in gathered for result in results]

    def _check_findings(self) -> None:
        self._findings.require_one_meaning(self.settings)
        warnings = list(self._findings.warnings(self.settings))
        if not self._findings.counts["events"]:
            raise InputError("; ".join([f"there is no event in {self.settings.name}", *warnings]))
        require_filled(self._findings.gaps)
        for warning in warnings:
            log.warning("events: %s", warning)


@dataclass(frozen=True)
class _SequenceReader(SplitReader):
    sequences: pa.Table

    @property
    def origin(self) -> Origin:
        return Origin(self.settings.name)

    def records(self, counts: Counters, keeps: ColumnFilter | None = None) -> Iterator[Records]:
        rows = np.arange(len(self.sequences))
        table = pa.table(
            {"text": self.sequences["items"], "line": rows, "id": self.sequences["id"]}
        )
        yield Records(table, table.select([]), "items")

    def lines(
        self, counts: Counters, gaps: SplitGaps, tokenize: TokenizeSettings
    ) -> Iterator[pa.Table]:
        """Every sequence is usable, because its events were checked when they were read."""
        return (records.table for records in self.records(counts))


def _read_bucket(
    task: Callable[[Portion], Result], settings: InputSettings, number: int, sequences: pa.Table
) -> Result:
    return task(Portion(number, [_SequenceReader(number, settings, sequences)]))


def _copy_bucket(
    copier: RowCopier[Result], names: Mapping[str, str], number: int, sequences: pa.Table
) -> Result:
    ended = sequences.filter(~np.asarray(sequences["continues"]))  # its last part stands for it
    keys = ended.select(list(names)).rename_columns(list(names.values()))
    rows = Rows(keys, ended["items"].combine_chunks(), number, np.arange(len(ended)))
    return copier.write(number, [rows])


class _Stored(NamedTuple):
    files: list[Location]
    samples: list[pa.Table]
    findings: Findings


def _store_events(
    settings: InputSettings, folder: Location, bucket_size: int, portion: Portion
) -> _Stored:
    """Do a task of the first pass: store the events, and sample them."""
    reader = EventReader(settings, portion.number)
    stored = _Stored([], [], reader.findings)
    random = np.random.default_rng(portion.number)
    batches = reader.read(portion.splits)
    for pieces in join_pieces(batches, lambda _: 0, lambda batch: len(batch) / bucket_size):
        events = pa.concat_tables(pieces).combine_chunks()
        file = folder / attempt_path("events", ".parquet")
        write_parquet(file, events)
        is_sampled = random.random(len(events)) * bucket_size < _SAMPLES_A_BUCKET
        stored.files.append(file)
        stored.samples.append(events.filter(is_sampled))
    return stored


@dataclass(frozen=True)
class _Buckets:
    """The two sides of the shuffle. Bucket b + 1 starts at boundary b, which is a sampled event."""

    settings: InputSettings
    boundaries: pa.Table
    divides_group: Counts  # if not, the boundary moves to the end of the groups with its hash

    @staticmethod
    def of(sample: pa.Table, settings: InputSettings) -> "_Buckets":
        order = sort_order(sample, sort_columns(settings))
        boundaries = sample.take(order[_SAMPLES_A_BUCKET::_SAMPLES_A_BUCKET])
        hashes = sample["hash"].to_numpy()[order]
        edges = boundaries["hash"].to_numpy()
        sizes = np.searchsorted(hashes, edges, "right") - np.searchsorted(hashes, edges)
        return _Buckets(settings, boundaries, 2 * sizes > _SAMPLES_A_BUCKET)

    def scatter(self, file: Location) -> Iterator[tuple[int, pa.Table]]:
        with open_parquet(file) as reader:
            events = reader.read(use_threads=False)
        yield from by_bucket(events, self._bucket_of(events))

    def gather(
        self, task: Callable[[int, pa.Table], Result], bucket: int, pieces: Iterable[pa.Table]
    ) -> list[Result]:
        if not (tables := list(pieces)):
            return []
        following = self.boundaries[bucket : bucket + 1]
        is_divided = len(following) and self.divides_group[bucket]
        events = pa.concat_tables(tables)
        return [
            task(bucket, to_sequences(events, self.settings, following if is_divided else None))
        ]

    def _bucket_of(self, events: pa.Table) -> Counts:
        hashes = events["hash"].to_numpy()
        edges = self.boundaries["hash"].to_numpy()
        buckets = np.searchsorted(edges, hashes)
        if len(rows := np.flatnonzero(np.isin(hashes, edges[self.divides_group]))):
            both = pa.concat_tables([self.boundaries, events.take(rows)])
            order = sort_order(both, sort_columns(self.settings))
            is_edge = order < len(edges)
            buckets[rows[order[~is_edge] - len(edges)]] = np.cumsum(is_edge)[~is_edge]
        return np.asarray(buckets)
