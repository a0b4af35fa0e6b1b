"""Spark Connect, where the driver has only DataFrames. Items, pieces and results are pickled."""

import os
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

import pyarrow as pa
from pyspark import __version__ as client_version
from pyspark import cloudpickle
from pyspark.resource import ResourceProfile
from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

from wordkiln.engines.base import Capacity, Item, Piece, Result
from wordkiln.engines.progress import Advance
from wordkiln.engines.spark import frames
from wordkiln.engines.spark.engine import MOST_TASKS, Job, SparkEngine
from wordkiln.engines.spark.failures import failure
from wordkiln.engines.spark.worker import Worker
from wordkiln.engines.workers import TaskOutcome
from wordkiln.errors import InputError

_PARTITIONS_A_BUCKET = 4  # buckets are hashed to partitions, and should seldom share one
_Batches = Iterable[pa.RecordBatch]


class ConnectEngine(SparkEngine):
    _connected: SparkSession | None = None

    def start(self, meanwhile: Sequence[Callable[[], object]] = ()) -> SparkSession:
        if self._connected is None:
            try:
                _require_version(client_version, "pyspark")
                session = self._connect() if self._frame is None else self._frame.sparkSession
                _require_version(session.version, "the server")
            except ImportError as error:
                raise InputError(error, "run: pip install 'wordkiln[connect]'") from None
            except self.errors as error:
                raise failure("cannot reach the Spark Connect server", error) from error
            self._connected = session
        return self._connected

    def shuffle(
        self,
        scatter: Callable[[Item], Iterable[tuple[int, Piece]]],
        items: Sequence[Item],
        gather: Callable[[int, Iterable[Piece]], Result],
        buckets: int,
        label: str,
    ) -> list[Result]:
        def job(worker: Worker) -> Iterable[TaskOutcome]:
            write = partial(_scatter, worker, scatter, _pickled(items), buckets)
            pieces = self._numbers(len(items)).mapInArrow(write, "bucket long, piece binary")
            partitions = min(_PARTITIONS_A_BUCKET * buckets, MOST_TASKS) if buckets > 1 else 1
            grouped = pieces.repartition(partitions, "bucket").sortWithinPartitions("bucket")
            return frames.map_batches(grouped, partial(_gather, worker, gather))

        return [result for _, result in sorted(self._run(job, buckets, label), key=itemgetter(0))]

    def _connect(self) -> SparkSession:
        """Use the caller's session and leave it open, or else open one and close it afterwards."""
        with suppress(*self.errors):
            return SparkSession.active()
        frames.ignore_pandas_notice()
        session = SparkSession.builder.remote(os.environ.get("SPARK_REMOTE", "")).getOrCreate()
        self.callback(session.stop)
        return session

    def _properties(self) -> Mapping[str, str]:
        with suppress(*self.errors):  # a managed server may hide them
            return self.start().conf.getAll
        return {}

    def _session(self) -> SparkSession:
        return self.start()

    def _measure_capacity(self) -> Capacity:
        """Even a server in local mode may be on another machine, so this is never `local`."""
        if self._cluster.is_local:
            cores = self._registered_cores()
            return Capacity(cores, cores, local=False)
        size = self._cluster.executor_cores
        return self._cluster.capacity(size, self._registered_cores, self._settings.train)

    def _registered_cores(self) -> int:
        """Count the cores. By default, a range has one partition for each."""
        return self.start().range(MOST_TASKS**2).select(sql.spark_partition_id()).distinct().count()

    def _map(
        self,
        task: Callable[[Any], Any],
        items: Sequence[Any],
        profile: ResourceProfile | None,
        worker: Worker,
    ) -> Iterable[TaskOutcome]:
        run = partial(_run_items, worker, task, _pickled(items))
        return frames.map_batches(self._numbers(len(items)), run, profile)

    def _numbers(self, count: int) -> frames.Frame:
        return self.start().range(0, count, numPartitions=min(max(count, 1), MOST_TASKS))

    @contextmanager
    def _tagged(self, tag: str) -> Iterator[Callable[[], object]]:
        cancel = partial(self.start().interruptTag, tag)
        self.start().addTag(tag)
        try:
            yield cancel
        except KeyboardInterrupt:
            cancel()  # the server would go on without its client
            raise
        finally:
            self.start().removeTag(tag)

    def _collect(
        self, job: Job, advance: Advance, cancel: Callable[[], object]
    ) -> list[TaskOutcome]:
        outcomes = []
        for outcome in job(Worker(self._stall_seconds, self._cluster.variables)):
            if outcome.error:
                cancel()
                return [outcome]
            outcomes.append(outcome)
            advance()
        return outcomes


def _require_version(version: str, owner: str) -> None:
    if int(version.partition(".")[0]) < 4:
        cause = f"wordkiln needs Spark 4.0 or later for Spark Connect, and {owner} has {version}"
        raise InputError(cause, "use a classic session")


def _pickled(items: Sequence[Any]) -> list[bytes]:
    """Pickle each item alone. Every task receives the list, but unpickles only its own items."""
    return [cloudpickle.dumps(item) for item in items]


def _rows(batches: _Batches) -> Iterator[tuple[Any, ...]]:
    for batch in batches:
        for row in zip(*batch.columns, strict=True):
            yield tuple(cell.as_py() for cell in row)


def _run_items(
    worker: Worker, task: Callable[[Any], Any], items: list[bytes], numbers: _Batches
) -> Iterator[bytes]:
    for (number,) in _rows(numbers):
        yield cloudpickle.dumps(worker.run(task, pickle.loads(items[number])))


def _scatter(
    worker: Worker, scatter: Callable[..., Any], items: list[bytes], buckets: int, numbers: _Batches
) -> Iterator[pa.RecordBatch]:
    for (number,) in _rows(numbers):
        if number == 0:  # a null in each bucket, so that the empty ones are gathered too
            nulls = pa.nulls(buckets, pa.binary())
            yield pa.record_batch({"bucket": range(buckets), "piece": nulls})
        for bucket, piece in worker.scatter(scatter, buckets, pickle.loads(items[number])):
            yield pa.record_batch({"bucket": [int(bucket)], "piece": [pickle.dumps(piece)]})


def _gather(worker: Worker, gather: Callable[..., Any], batches: _Batches) -> Iterator[bytes]:
    def numbered(bucket: int, pieces: Iterable[Any]) -> tuple[int, Any]:
        return bucket, gather(bucket, pieces)

    for bucket, rows in groupby(_rows(batches), itemgetter(0)):
        pieces = (pickle.loads(piece) for _, piece in rows if piece is not None)
        yield from map(cloudpickle.dumps, worker.gather(numbered, bucket, pieces))
