"""The embedded engine runs tasks on one machine, without Java.

Tasks run on threads of the calling process, because the kernels, NumPy and Arrow release the GIL.
A failed task is not tried again. The next run resumes instead.
"""

import pickle
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from queue import SimpleQueue
from typing import IO, Any

import pyarrow as pa
from joblib import cpu_count

from wordkiln.blas import one_blas_thread
from wordkiln.config.settings import Settings
from wordkiln.engines.base import Capacity, Engine, Item, Piece, Result, SourceTable
from wordkiln.engines.memory_table import MemoryRows, MemoryTable
from wordkiln.engines.progress import Advance, Progress
from wordkiln.engines.workers import WorkerProcess
from wordkiln.errors import InputError, WordkilnError
from wordkiln.watchdog import (
    STALL_ADVICE,
    StalledError,
    cancellable,
    log_stall,
    watched_in_driver,
)


class LocalEngine(Engine):
    def __init__(
        self,
        progress: Progress | None = None,
        settings: Settings | None = None,
        cores: int | None = None,
        rows: MemoryRows | None = None,
    ) -> None:
        """`rows` are the caller's data, which is read in place of `input.table`."""
        super().__init__(progress, settings)
        self._rows = rows
        self._cores = cores or cpu_count()  # it follows the CPU affinity and a container's quota
        self._meanwhile: list[Callable[[], object]] = []

    def start(self, meanwhile: Sequence[Callable[[], object]] = ()) -> None:
        """Keep `meanwhile` for when the driver is idle, which is while worker processes start."""
        self._meanwhile = [*meanwhile]

    @property
    def capacity(self) -> Capacity:
        return Capacity(self._cores, self._cores, local=True)

    def map(
        self,
        task: Callable[[Item], Result],
        items: Sequence[Item],
        label: str | None = None,
        threads: int = 1,
    ) -> list[Result]:
        pool = ThreadPoolExecutor(max(1, self._cores // threads))
        # BLAS has one thread, as in Spark's workers.
        with self._job(pool, label, len(items)) as advance, one_blas_thread():
            work = partial(_results, pool, task, items, advance)
            return watched_in_driver(work, self._stall_seconds)

    def map_gil_bound(
        self, task: Callable[[Item], Result], items: Sequence[Item], label: str
    ) -> list[Result]:
        """Run the tasks in worker processes. The driver joins them after `start`'s `meanwhile`."""
        if (workers := min(self._cores, len(items))) < 2:
            return self.map(task, items, label)
        pool = ThreadPoolExecutor(workers)
        with (
            self._job(pool, label, len(items)) as advance,
            one_blas_thread(),
            closing(_Workers(self._stall_seconds)) as free,
        ):
            for _ in range(workers - 1):
                free.add_process()
            futures = [pool.submit(free.run, task, item) for item in items]
            while self._meanwhile:
                with suppress(Exception):  # the work is only done early, and will fail again
                    self._meanwhile.pop(0)()
            free.add_driver()
            return _collect(pool, futures, advance, free.close)

    def shuffle(
        self,
        scatter: Callable[[Item], Iterable[tuple[int, Piece]]],
        items: Sequence[Item],
        gather: Callable[[int, Iterable[Piece]], Result],
        buckets: int,
        label: str,
    ) -> list[Result]:
        """Shuffle through a file, because the pieces together may not fit in memory."""
        with tempfile.TemporaryFile() as file:  # it has no name, so even a kill leaves nothing
            spill = _Spill(file)
            places = self.map(lambda item: spill.write(scatter(item)), items, label)

            def pieces(bucket: int) -> Iterator[Piece]:
                for by_bucket in places:
                    for offset, size in by_bucket.get(bucket, ()):
                        yield spill.read(offset, size)

            return self.map(lambda bucket: gather(bucket, pieces(bucket)), range(buckets), label)

    def open_table(self, name: str) -> SourceTable:
        if self._rows:
            return MemoryTable(self._rows, self)
        raise InputError(f"only Spark can read the table {name}", "unset run.engine")

    @contextmanager
    def _job(self, pool: Executor, label: str | None, steps: int) -> Iterator[Advance]:
        try:
            with self.progress.track_if_labelled(label, steps) as advance:
                yield advance
        except StalledError as error:
            log_stall(str(error))
            cause = f"a task made {str(error).splitlines()[0]}"
            raise WordkilnError(cause, STALL_ADVICE) from None
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            pa.default_memory_pool().release_unused()  # the next job's threads may not reuse it


def _results(pool: Executor, task: Any, items: Sequence[Any], advance: Advance) -> list[Any]:
    return _collect(pool, [pool.submit(task, item) for item in items], advance)


def _collect(
    pool: Executor,
    futures: Sequence[Future[Any]],
    advance: Advance,
    end_workers: Callable[[], object] = lambda: None,
) -> list[Any]:
    """Return the results in order. At the first error, start no other task and raise it."""
    for future in as_completed(futures):
        if future.exception():
            pool.shutdown(wait=False, cancel_futures=True)
            end_workers()
            pool.shutdown()
        future.result()
        advance()
    return [future.result() for future in futures]


class _Workers:
    """Gives each task to whichever is free: a worker process, or later the driver."""

    def __init__(self, stall_seconds: float) -> None:
        self._stall_seconds = stall_seconds
        self._processes = ExitStack()
        self._idle = SimpleQueue[Callable[..., Any]]()
        self._cancelled = threading.Event()

    def add_process(self) -> None:
        process = WorkerProcess(self._stall_seconds)
        self._processes.callback(process.close)
        self._idle.put(process.run)

    def add_driver(self) -> None:
        self._idle.put(self._in_driver)

    def run(self, task: Callable[[Any], Any], item: Any) -> Any:
        worker = self._idle.get()
        try:
            return worker(partial(task, item))
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        """End the running tasks."""
        self._cancelled.set()
        self._processes.close()

    def _in_driver(self, work: Callable[[], Any]) -> Any:
        return watched_in_driver(partial(cancellable, work, self._cancelled), self._stall_seconds)


class _Spill:
    """Pickled pieces in one file, which threads share."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._lock = threading.Lock()

    def write(self, pieces: Iterable[tuple[int, Any]]) -> dict[int, list[tuple[int, int]]]:
        """Return the offset and size of each bucket's pieces."""
        places = defaultdict(list)
        for bucket, piece in pieces:
            content = pickle.dumps(piece, pickle.HIGHEST_PROTOCOL)
            with self._lock:
                places[bucket].append((self._file.tell(), self._file.write(content)))
        return places

    def read(self, offset: int, size: int) -> Any:
        with self._lock:
            self._file.seek(offset)
            content = self._file.read(size)
        return pickle.loads(content)
