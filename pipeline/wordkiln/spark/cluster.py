"""Runs plain functions as Spark tasks.

Spark schedules, retries and shuffles. Tasks read and write files themselves, because moving an
epoch's data through the JVM takes longer than training on it.
"""

import logging
import re
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from logging.handlers import BufferingHandler
from typing import Any, Self, TypeVar

from py4j.protocol import Py4JError
from pyspark import RDD, AccumulatorParam, SparkContext
from pyspark.errors import PySparkException

from wordkiln.errors import WordkilnError
from wordkiln.progress import Advance, Progress
from wordkiln.spark.resources import Capacity, measure_capacity, profile_for
from wordkiln.spark.session import spark_context

log = logging.getLogger("wordkiln")

Item = TypeVar("Item")
Piece = TypeVar("Piece")
Result = TypeVar("Result")


class Cluster(ExitStack):
    """Spark, started on first use, so that a run with nothing to do starts no JVM."""

    def __init__(self, progress: Progress | None = None, verbose: bool = False) -> None:
        super().__init__()
        self.progress = progress or Progress()
        self._verbose = verbose
        self._context: SparkContext | None = None
        self._profiles: dict[int, Any] = {}

    def start(self) -> SparkContext:
        if self._context is None:
            try:
                self._context = self.enter_context(spark_context(self._verbose))
            except Py4JError as error:
                raise WordkilnError(f"Spark did not start: {_root_cause(error)}") from error
        return self._context

    @cached_property
    def capacity(self) -> Capacity:
        return measure_capacity(self.start())

    def map(
        self,
        task: Callable[[Item], Result],
        items: Sequence[Item],
        label: str | None = None,
        threads: int = 1,
    ) -> list[Result]:
        """Run one task an item, and return the results in order. A label shows its progress."""

        def job(rdd: RDD[Item], reports: Any) -> RDD[Any]:
            return rdd.map(partial(_run_task, reports, task))

        return self._collect(job, items, len(items), label, threads)

    def shuffle(
        self,
        scatter: Callable[[Item], Iterable[tuple[int, Piece]]],
        items: Sequence[Item],
        gather: Callable[[int, Iterable[Piece]], Result],
        buckets: int,
        label: str,
    ) -> list[Result]:
        """Send each item's pieces to their buckets, and stream each bucket through one task."""

        def job(rdd: RDD[Item], reports: Any) -> RDD[Any]:
            pieces = rdd.flatMap(partial(_scatter, reports, scatter)).partitionBy(buckets, int)
            return pieces.values().mapPartitionsWithIndex(
                lambda bucket, own: [_run_task(reports, gather, bucket, own)]
            )

        return self._collect(job, items, len(items) + buckets, label, threads=1)

    def _collect(
        self,
        job: Callable[[RDD[Item], Any], RDD[Any]],
        items: Sequence[Item],
        tasks: int,
        label: str | None,
        threads: int,
    ) -> list[Any]:
        context, tag = self.start(), uuid.uuid4().hex
        with ExitStack() as stack:
            advance = stack.enter_context(self.progress.track(label, tasks)) if label else None
            listener = _Listener(advance, lambda: context.cancelJobsWithTag(tag))
            reports = context.accumulator(listener, _Reports())
            mapped = job(context.parallelize(items, len(items)), reports)
            if profile := self._profile(threads):
                mapped = mapped.withResources(profile)
            context.addJobTag(tag)
            stack.callback(context.removeJobTag, tag)
            try:
                results = mapped.collect()
            except (Py4JError, PySparkException) as error:
                failure = WordkilnError(f"a Spark task failed: {_root_cause(error)}")
                raise listener.refusal or failure from error
        for result in results:
            if isinstance(result, WordkilnError):
                raise result
        return results

    def _profile(self, threads: int) -> Any:
        if threads not in self._profiles:
            self._profiles[threads] = profile_for(self.start(), self.capacity, threads)
        return self._profiles[threads]


def _run_task(reports: Any, task: Callable[..., Any], *arguments: Any) -> Any:
    """A `WordkilnError` is returned, not raised: a retry would only meet it again.

    Warnings go to the driver, because nobody reads an executor's log.
    """
    warnings = BufferingHandler(capacity=sys.maxsize)
    warnings.setLevel(logging.WARNING)
    log.addHandler(warnings)
    try:
        result = task(*arguments)
    except WordkilnError as refusal:
        result = refusal
    finally:
        log.removeHandler(warnings)
    reports.add([record.getMessage() for record in warnings.buffer])
    reports.add([result if isinstance(result, WordkilnError) else None])
    return result


def _scatter(reports: Any, scatter: Callable[[Any], Iterable[Any]], item: Any) -> Iterator[Any]:
    """This one fails on any error: Spark would carry on with the pieces that it got."""
    yield from scatter(item)
    reports.add([None])


class _Listener:
    """Hears on the driver from each task as it ends, and stops the job at the first refusal."""

    def __init__(self, advance: Advance | None, cancel: Callable[[], None]) -> None:
        self._advance, self._cancel = advance, cancel
        self.refusal: WordkilnError | None = None

    def __iadd__(self, reports: list[str | WordkilnError | None]) -> Self:
        for report in reports:
            if isinstance(report, str):
                log.warning("%s", report)
            elif report and not self.refusal:
                self.refusal = report
                self._cancel()
            elif self._advance:
                self._advance()
        return self


class _Reports(AccumulatorParam[Any]):
    """A list in a task, and the listener on the driver."""

    def zero(self, value: Any) -> Any:
        return []

    def addInPlace(self, value1: Any, value2: Any) -> Any:
        value1 += value2
        return value1


def _root_cause(error: Exception) -> str:
    """The line of a JVM and Python stack trace that says what went wrong."""
    text = str(error)
    python = re.findall(r"^[\w.]*(?:Error|Exception|Invalid)\b.*", text, re.MULTILINE)
    jvm = re.findall(r"^(?:Caused by)?: [\w.$]+: (.*)", text, re.MULTILINE)
    cause = python[-1] if python else jvm[0] if jvm else text.partition("\n")[0]
    cause = re.sub(r"^wordkiln\.[\w.]+: ", "", cause)
    return f"{cause.strip()} (--verbose shows the whole trace)"
