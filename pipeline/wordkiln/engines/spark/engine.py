"""Runs plain functions as Spark tasks. This is what classic Spark and Spark Connect share.

Spark schedules, retries and shuffles. Tasks read and write files themselves, because moving an
epoch's data through the JVM takes longer than training on it.
"""

import logging
import math
import threading
import uuid
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, ClassVar

import pyarrow as pa
from pyspark.errors import AnalysisException, PySparkException
from pyspark.resource import ResourceProfile, ResourceProfileBuilder, TaskResourceRequests
from pyspark.sql import SparkSession

from wordkiln import extras
from wordkiln.config.settings import Settings
from wordkiln.engines.base import (
    Capacity,
    Chores,
    ChoresMeanwhile,
    Engine,
    Item,
    Result,
    SourceTable,
)
from wordkiln.engines.progress import Advance, Progress
from wordkiln.engines.spark import frames
from wordkiln.engines.spark.capacity import Cluster
from wordkiln.engines.spark.failures import STALLED_STACKS, TRANSIENT, failure
from wordkiln.engines.spark.worker import Worker, map_on_threads
from wordkiln.engines.workers import TaskOutcome
from wordkiln.errors import InputError
from wordkiln.watchdog import log_stall

log = logging.getLogger(__name__)

MOST_TASKS = 4096  # also the limit on replicas; further items share tasks, and their caches
_SECONDS_BEFORE_WARNING = 20
_SECONDS_FOR_NEW_EXECUTORS = 180  # by default, Spark releases an idle executor after 60
_LOCAL_TRIES = 3  # Spark retries no task in local mode

Job = Callable[[Worker], Iterable[TaskOutcome]]


class SparkEngine(Engine):
    errors: ClassVar[tuple[type[Exception], ...]] = (PySparkException,)

    def __init__(
        self,
        progress: Progress | None = None,
        settings: Settings | None = None,
        frame: frames.Frame | None = None,
    ) -> None:
        """`frame` is the caller's DataFrame, which is read in place of `input.table`."""
        super().__init__(progress, settings)
        self._frame = frame
        self._profiles: dict[int, ResourceProfile | None] = {}

    @cached_property
    def capacity(self) -> Capacity:
        if not self._cluster.is_local:
            notice = "waiting for an executor; check that the cluster has the cores and memory"
            with _after(_SECONDS_BEFORE_WARNING, partial(log.warning, notice)):
                self.map(bool, [None])
        return self._measure_capacity()

    def map(
        self,
        task: Callable[[Item], Result],
        items: Sequence[Item],
        label: str | None = None,
        threads: int = 1,
    ) -> list[Result]:
        cores = self._cores_a_task(len(items), threads)
        profile = self._profiles.get(cores)
        if not profile or cores < 2 * threads:
            return self._run(partial(self._map, task, items, profile), len(items), label)
        count = max(self.capacity.executors, math.ceil(len(items) / (cores // threads)))
        edges = sorted({len(items) * group // count for group in range(count + 1)})
        groups = [items[start:stop] for start, stop in pairwise(edges)]
        job = partial(self._map, partial(map_on_threads, task), groups, profile)
        return [result for results in self._run(job, len(groups), label) for result in results]

    def chores(self) -> Chores:
        return ChoresMeanwhile()

    def open_table(self, name: str) -> SourceTable:
        extras.require("pandas", "reading a Spark table")
        try:
            frame = self._session().table(name) if self._frame is None else self._frame
            return _Table(self, frame, frames.schema_of(frame))
        except AnalysisException as error:
            raise InputError(f"input.table: {str(error).strip().splitlines()[0]}") from None
        except self.errors as error:
            raise failure(f"cannot open the table {name}", error) from error

    @cached_property
    def _cluster(self) -> Cluster:
        return Cluster(self._properties())

    def _cores_a_task(self, items: int, threads: int) -> int:
        """Return the cores that each task requests, and prepare its resource profile.

        Under dynamic allocation, Spark starts separate executors for each profile, and a full
        cluster has room for them only once the others have idled out. So there is one profile, for
        whole executors, and once it is in use all tasks take it.
        """
        if self._cluster.is_dynamic and self._profiles:
            return next(iter(self._profiles))
        if items < 2 or threads < 2 or self._cluster.is_local:
            return threads
        most = self.capacity.replica_cores
        cores = most if self._cluster.is_dynamic else min(threads, most)
        if cores > self._cluster.task_cores and cores not in self._profiles:
            self._profiles[cores] = self._request(cores)
        return cores

    def _request(self, cores: int) -> ResourceProfile | None:
        """Return a profile, once a task has run with it. Not every cluster can provide one."""
        if self._cluster.is_dynamic:
            log.info("waiting for executors that run one task each; Spark frees the idle ones")
        profile = ResourceProfileBuilder().require(TaskResourceRequests().cpus(cores)).build
        patience = _SECONDS_FOR_NEW_EXECUTORS if self._cluster.is_dynamic else None
        try:
            self._run_once(partial(self._map, bool, [None], profile), 1, None, patience)
        except self.errors:
            log.debug("the resource profile failed", exc_info=True)
            log.warning(
                "Spark reserved no executor's cores for one task, so replicas may share cores; "
                "set spark.task.cpus=%d to prevent that",
                cores,
            )
            return None
        return profile

    def _run(self, job: Job, tasks: int, label: str | None) -> list[Any]:
        """Run a job, with retries in local mode. That is safe, as each attempt writes new files."""
        tries_left = _LOCAL_TRIES if self._cluster.is_local else 1
        while True:
            try:
                return [outcome.unwrap() for outcome in self._run_once(job, tasks, label)]
            except self.errors as error:
                if stall := STALLED_STACKS.search(str(error)):
                    log_stall(stall[1])
                tries_left -= 1
                if not tries_left or not TRANSIENT.search(str(error)):
                    raise failure("a Spark task failed", error) from error
                log.warning("%s", failure("a Spark task failed, and is tried again", error).cause)

    def _run_once(
        self, job: Job, tasks: int, label: str | None, patience: float | None = None
    ) -> list[TaskOutcome]:
        with (
            self.progress.track_if_labelled(label, tasks) as advance,
            self._tagged(uuid.uuid4().hex) as cancel,
            _after(patience, cancel) if patience else nullcontext(),
        ):
            return self._collect(job, advance, cancel)

    @abstractmethod
    def _properties(self) -> Mapping[str, str]: ...

    @abstractmethod
    def _session(self) -> SparkSession: ...

    @abstractmethod
    def _measure_capacity(self) -> Capacity:
        """On a cluster, this is called after the first executor has registered."""

    @abstractmethod
    def _map(
        self,
        task: Callable[[Any], Any],
        items: Sequence[Any],
        profile: ResourceProfile | None,
        worker: Worker,
    ) -> Iterable[TaskOutcome]: ...

    @abstractmethod
    def _tagged(self, tag: str) -> AbstractContextManager[Callable[[], object]]:
        """Tag the jobs that this thread starts, and yield a function that cancels them."""

    @abstractmethod
    def _collect(
        self, job: Job, advance: Advance, cancel: Callable[[], object]
    ) -> list[TaskOutcome]:
        """Run the job. At a task's error, cancel the others and return only its outcome."""


@dataclass(frozen=True)
class _Table:
    engine: SparkEngine
    frame: frames.Frame
    schema: pa.Schema

    def map_partitions(
        self, task: Callable[[int, Iterable[pa.RecordBatch]], Result], columns: Sequence[str] = ()
    ) -> list[Result]:
        frame = frames.select(self.frame, columns) if columns else self.frame

        def job(worker: Worker) -> Iterable[TaskOutcome]:
            return frames.map_batches(frame, partial(worker.run_on_rows, task, frame.columns))

        return self.engine._run(job, 0, None)


@contextmanager
def _after(seconds: float, action: Callable[[], object]) -> Iterator[None]:
    """Call the action if the block takes this long."""
    timer = threading.Timer(seconds, action)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
