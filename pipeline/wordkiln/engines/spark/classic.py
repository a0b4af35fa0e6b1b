"""Classic Spark, where the driver has a SparkContext. RDDs start tasks soonest."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

from py4j.protocol import Py4JError
from pyspark import AccumulatorParam, SparkContext
from pyspark.resource import ResourceProfile
from pyspark.sql import SparkSession

from wordkiln.config.settings import Settings
from wordkiln.engines.base import Capacity, Item, Piece, Result
from wordkiln.engines.progress import Advance, Progress
from wordkiln.engines.spark import frames
from wordkiln.engines.spark.engine import MOST_TASKS, Job, SparkEngine
from wordkiln.engines.spark.failures import failure
from wordkiln.engines.spark.session import (
    ensure_jvm,
    executor_cores,
    needs_jvm,
    spark_context,
    sql_session,
)
from wordkiln.engines.spark.worker import Worker
from wordkiln.engines.workers import TaskOutcome

_SETTLED_SECONDS = 3.0  # executors that were asked for together arrive about together


class ClassicEngine(SparkEngine):
    errors = (*SparkEngine.errors, Py4JError)

    def __init__(
        self,
        progress: Progress | None = None,
        settings: Settings | None = None,
        frame: frames.Frame | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(progress, settings, frame)
        self._verbose = verbose
        self._context: SparkContext | None = None
        self._meanwhile = self.enter_context(ThreadPoolExecutor(1))

    def __enter__(self) -> Self:
        if "SPARK_YARN_STAGING_DIR" in os.environ:  # YARN fails a driver that starts no context
            self.start()
        return self

    def start(self, meanwhile: Sequence[Callable[[], object]] = ()) -> SparkContext:
        if self._context is None:
            try:
                if needs_jvm():  # its launch keeps the cores busy, but the steps after it do not
                    ensure_jvm(self._verbose)
                    for work in meanwhile:
                        self._meanwhile.submit(work)
                self._context = self.enter_context(spark_context(self._verbose))
            except Py4JError as error:
                raise failure("Spark did not start", error) from error
        return self._context

    def shuffle(
        self,
        scatter: Callable[[Item], Iterable[tuple[int, Piece]]],
        items: Sequence[Item],
        gather: Callable[[int, Iterable[Piece]], Result],
        buckets: int,
        label: str,
    ) -> list[Result]:
        def job(worker: Worker) -> list[TaskOutcome]:
            spread = self.start().parallelize(items, len(items))
            pieces = spread.flatMap(partial(worker.scatter, scatter, buckets)).partitionBy(
                buckets, int
            )
            outcomes = (
                pieces.values().mapPartitionsWithIndex(partial(worker.gather, gather)).collect()
            )
            pieces.cleanShuffleDependencies()  # dynamic allocation keeps executors that have some
            return outcomes

        return self._run(job, len(items) + buckets, label)

    def _properties(self) -> Mapping[str, str]:
        return dict(self.start().getConf().getAll())

    def _session(self) -> SparkSession:
        return sql_session(self.start())

    def _measure_capacity(self) -> Capacity:
        context = self.start()
        cluster = self._cluster
        if cluster.is_local:
            return Capacity(context.defaultParallelism, context.defaultParallelism, local=True)
        size = cluster.executor_cores or min(executor_cores(context))
        return cluster.capacity(size, lambda: size * self._settled_count(), self._settings.train)

    def _settled_count(self) -> int:
        """Count the executors, once their number has stopped changing."""
        before = None
        now = len(executor_cores(self.start()))
        while now != before:
            time.sleep(_SETTLED_SECONDS)
            before = now
            now = len(executor_cores(self.start()))
        return now

    def _map(
        self,
        task: Callable[[Any], Any],
        items: Sequence[Any],
        profile: ResourceProfile | None,
        worker: Worker,
    ) -> list[TaskOutcome]:
        spread = self.start().parallelize(items, min(len(items), MOST_TASKS))
        mapped = spread.map(partial(worker.run, task))
        return (mapped.withResources(profile) if profile else mapped).collect()

    @contextmanager
    def _tagged(self, tag: str) -> Iterator[Callable[[], object]]:
        self.start().addJobTag(tag)
        try:
            yield partial(self.start().cancelJobsWithTag, tag)
        finally:
            self.start().removeJobTag(tag)

    def _collect(
        self, job: Job, advance: Advance, cancel: Callable[[], object]
    ) -> list[TaskOutcome]:
        listener = _Listener(advance, cancel)
        task_ends = self.start().accumulator(listener, _TaskEnds())
        try:
            outcomes = list(job(Worker(self._stall_seconds, self._cluster.variables, task_ends)))
        except self.errors:
            if listener.failed:
                return [listener.failed]
            raise
        self._meanwhile.shutdown()  # later jobs find the kernels in the cache
        return outcomes


class _Listener:
    """Runs on the driver. It counts finished tasks, and cancels the job at the first error."""

    def __init__(self, advance: Advance, cancel: Callable[[], object]) -> None:
        self._advance = advance
        self._cancel = cancel
        self.failed: TaskOutcome | None = None

    def __iadd__(self, task_ends: list[TaskOutcome | None]) -> Self:
        for outcome in task_ends:
            if outcome and not self.failed:
                self.failed = outcome
                self._cancel()
            else:
                self._advance()
        return self


class _TaskEnds(AccumulatorParam[Any]):
    """The accumulator's value is a list in a task, and the `_Listener` on the driver."""

    def zero(self, value: Any) -> Any:
        return []

    def addInPlace(self, value1: Any, value2: Any) -> Any:
        value1 += value2
        return value1
