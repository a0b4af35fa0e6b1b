"""What runs around each task on a Spark executor."""

import gc
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark import TaskContext

from wordkiln.engines.workers import TaskOutcome, run_task
from wordkiln.errors import WordkilnError
from wordkiln.storage.s3_client import kept_variables
from wordkiln.watchdog import unwatched, watched

_MANY_OBJECTS = 20_000


@dataclass(frozen=True)
class Worker:
    """Wraps the tasks of one job."""

    stall_seconds: float
    own_variables: frozenset[str]  # the names in spark.executorEnv
    # In classic Spark, an accumulator tells the driver when each task ends. It is used only for the
    # progress bar and to stop early, so the results do not depend on it.
    task_ends: Any = None

    def run(self, task: Callable[..., Any], *arguments: Any) -> TaskOutcome:
        _freeze_long_lived_objects()
        kept_variables.update(self.own_variables)
        outcome = run_task(partial(task, *arguments), self.stall_seconds)
        self._report(outcome if outcome.error else None)
        return outcome

    def run_on_rows(
        self, task: Callable[..., Any], names: list[str], batches: Iterable[pa.RecordBatch]
    ) -> list[bytes]:
        context = TaskContext.get()
        assert context is not None
        rows = (batch.rename_columns(names) for batch in unwatched(batches))
        outcome = self.run(task, context.partitionId(), rows)
        deque(rows, maxlen=0)  # Spark expects all rows to be consumed, even after an error
        return [pickle.dumps(outcome)]

    def scatter(
        self, scatter: Callable[[Any], Iterable[Any]], buckets: int, item: Any
    ) -> Iterator[Any]:
        """An error is sent to every bucket, or else `gather` would work on incomplete data."""
        failed = None
        kept_variables.update(self.own_variables)
        try:
            pieces = iter(watched(partial(scatter, item), self.stall_seconds))
            while piece := watched(partial(next, pieces, None), self.stall_seconds):
                yield piece
        except WordkilnError as error:
            failed = TaskOutcome(None, [], error)
            yield from ((bucket, failed) for bucket in range(buckets))
        self._report(failed)

    def gather(self, gather: Callable[..., Any], bucket: int, pieces: Iterable[Any]) -> list[Any]:
        arriving = unwatched(pieces)
        checked = (
            piece.unwrap() if isinstance(piece, TaskOutcome) else piece for piece in arriving
        )
        return [self.run(gather, bucket, checked)]

    def _report(self, failed: TaskOutcome | None) -> None:
        if self.task_ends is not None:
            self.task_ends.add([failed])


def map_on_threads(task: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(task, items))


def _freeze_long_lived_objects() -> None:
    """PySpark collects garbage after each task. Searching Numba's objects takes tens of ms."""
    if len(gc.get_objects()) > _MANY_OBJECTS:
        gc.collect()
        gc.freeze()
