"""Builds the sequences of an event table on an engine, by a distributed sample sort.

The first pass stores the events and samples them. The sample gives boundaries that divide the
sorted events into buckets of about equal size. A boundary lies between two groups, unless a group
is so large that it has to be divided. Each of its parts is then a stretch of its own order.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Counts
from wordkiln.config.sections import InputSettings
from wordkiln.corpus.arrow_records import from_batches
from wordkiln.corpus.coalescing import join_pieces
from wordkiln.corpus.columns import Columns, choose_typed_columns
from wordkiln.corpus.events.rows import EventReader, Findings, sort_columns
from wordkiln.corpus.events.sequences import sort_order, to_sequences
from wordkiln.corpus.gaps import require_filled
from wordkiln.corpus.splits import FileSplit, plan_splits
from wordkiln.engines.base import Engine
from wordkiln.engines.buckets import by_bucket
from wordkiln.errors import InputError
from wordkiln.storage.location import Location
from wordkiln.storage.parquet import open_parquet, write_parquet
from wordkiln.storage.parts import attempt_path
from wordkiln.storage.stored_file import StoredFile, unchanged

log = logging.getLogger(__name__)

Result = TypeVar("Result")

EVENTS_A_TASK = 1 << 20
_SAMPLES_A_BUCKET = 128


class _Stored(NamedTuple):
    files: list[Location]
    samples: list[pa.Table]
    findings: Findings


def map_sequences(
    task: Callable[[int, pa.Table], Result],
    source: InputSettings,
    files: Sequence[StoredFile],
    scratch: Location,
    engine: Engine,
) -> tuple[list[Result], Findings]:
    """Call the task with each bucket's number and sequences. The caller removes `scratch`."""
    stored, findings = _Store(source, scratch, EVENTS_A_TASK).all(files, engine), Findings()
    for each in stored:
        findings.add(each.findings)
    findings.require_one_kind_a_column()
    skipped = list(findings.warnings(source))
    if not findings.counts["events"]:
        raise InputError("; ".join([f"there is no event in {source.name}", *skipped]))
    require_filled(findings.gaps)
    for warning in skipped:
        log.warning("events: %s", warning)
    sample = pa.concat_tables(table for each in stored for table in each.samples)
    buckets = _Buckets.of(sample, source)
    parts, gather = [file for each in stored for file in each.files], partial(buckets.gather, task)
    results = engine.shuffle(buckets.scatter, parts, gather, len(buckets.boundaries) + 1, "events")
    return [result for own in results for result in own], findings


@dataclass(frozen=True)
class _Store:
    """The first pass."""

    source: InputSettings
    folder: Location
    bucket_size: int

    def all(self, files: Sequence[StoredFile], engine: Engine) -> list[_Stored]:
        if self.source.table:
            table = engine.open_table(self.source.name)
            columns = choose_typed_columns(self.source.name, table.schema, self.source)
            return table.map_partitions(partial(self.of_partition, columns), columns.names)
        by_location = {file.location: file for file in files}
        tasks = [
            (number, splits, {by_location[split.file] for split in splits})
            for number, splits in enumerate(plan_splits(files, self.source))
        ]
        return engine.map_gil_bound(self.of_splits, tasks, "read events")

    def of_splits(self, task: tuple[int, Sequence[FileSplit], set[StoredFile]]) -> _Stored:
        number, splits, files = task
        reader = EventReader(self.source, number)
        with unchanged(files):
            return self._write(reader, reader.of_splits(splits))

    def of_partition(
        self, columns: Columns, number: int, batches: Iterable[pa.RecordBatch]
    ) -> _Stored:
        reader, name = EventReader(self.source, number), self.source.name
        records = from_batches(name, batches, columns, self.source)
        return self._write(reader, reader.of_partition(records))

    def _write(self, reader: EventReader, batches: Iterable[pa.Table]) -> _Stored:
        stored, random = _Stored([], [], reader.findings), np.random.default_rng(reader.task)
        for pieces in join_pieces(batches, lambda _: 0, lambda one: len(one) / self.bucket_size):
            events = pa.concat_tables(pieces).combine_chunks()
            stored.files.append(self.folder / attempt_path("events", ".parquet"))
            write_parquet(stored.files[-1], events)
            is_sampled = random.random(len(events)) * self.bucket_size < _SAMPLES_A_BUCKET
            stored.samples.append(events.filter(is_sampled))
        return stored


@dataclass(frozen=True)
class _Buckets:
    """The two sides of the shuffle. Bucket b + 1 starts at boundary b, which is a sampled event."""

    source: InputSettings
    boundaries: pa.Table
    divides_group: Counts  # if not, the boundary moves to the end of the groups with its hash

    @staticmethod
    def of(sample: pa.Table, source: InputSettings) -> "_Buckets":
        order = sort_order(sample, sort_columns(source))
        boundaries = sample.take(order[_SAMPLES_A_BUCKET::_SAMPLES_A_BUCKET])
        hashes, own = sample["hash"].to_numpy()[order], boundaries["hash"].to_numpy()
        sizes = np.searchsorted(hashes, own, "right") - np.searchsorted(hashes, own)
        return _Buckets(source, boundaries, 2 * sizes > _SAMPLES_A_BUCKET)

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
        return [task(bucket, to_sequences(events, self.source, following if is_divided else None))]

    def _bucket_of(self, events: pa.Table) -> Counts:
        hashes, edges = events["hash"].to_numpy(), self.boundaries["hash"].to_numpy()
        buckets = np.searchsorted(edges, hashes)
        if len(rows := np.flatnonzero(np.isin(hashes, edges[self.divides_group]))):
            both = pa.concat_tables([self.boundaries, events.take(rows)])
            order = sort_order(both, sort_columns(self.source))
            is_edge = order < len(edges)
            buckets[rows[order[~is_edge] - len(edges)]] = np.cumsum(is_edge)[~is_edge]
        return np.asarray(buckets)
