"""An engine that poses as a cluster. It runs each task alone, and records what each one cost.

Time is processor time, and bytes are those that the process reads and writes, so this needs Linux.
Tasks and results are pickled as Spark pickles them. The tasks share one process, so what a worker
does once, such as reading the vocabulary, falls on the first task, which is then the longest.
"""

import heapq
import pickle
import re
import time
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from pyspark import cloudpickle

from wordkiln.blas import one_blas_thread
from wordkiln.engines.base import Capacity, Chores, Engine
from wordkiln.storage.location import Location


class Cost(NamedTuple):
    seconds: float = 0.0
    read: int = 0
    written: int = 0


class Network(NamedTuple):
    """What a real cluster adds. The defaults add nothing."""

    bytes_a_second: float = float("inf")  # of each executor's link
    store_bytes_a_second: float = float("inf")  # in each direction
    job_seconds: float = 0.0
    task_seconds: float = 0.0  # on the driver, which starts and ends the tasks one by one
    worker_seconds: float = 0.0  # for each task, on its executor


@dataclass
class Job:
    step: str
    tasks: list[Cost]
    threads: int
    driver_seconds: float  # before it
    chore_seconds: float = 0.0  # on the driver, while it runs

    def path(self, capacity: Capacity, network: Network) -> float:
        """Hand each task to the first free slot, and return when the last one ends."""
        threads = min(self.threads, capacity.replica_cores)
        slots = capacity.executors * (capacity.replica_cores // threads)
        sharing = -(-min(slots, len(self.tasks)) // capacity.executors)
        free = [0.0] * slots
        for number, task in enumerate(self.tasks, 1):
            start = max(heapq.heappop(free), number * network.task_seconds)
            transfer = (task.read + task.written) * sharing / network.bytes_a_second
            heapq.heappush(free, start + task.seconds / threads + transfer + network.worker_seconds)
        most = max(sum(task.read for task in self.tasks), sum(task.written for task in self.tasks))
        tasks = max(*free, most / network.store_bytes_a_second) + network.job_seconds
        return max(tasks, self.chore_seconds)


def _counters() -> Cost:
    read, written = re.findall(r"[rw]char: (\d+)", Path("/proc/self/io").read_text())
    return Cost(time.process_time(), int(read), int(written))


def _measured(work):
    before = _counters()
    result = work()
    return result, Cost(*(now - then for now, then in zip(_counters(), before, strict=True)))


def _name_of(task) -> str:
    while isinstance(task, partial):
        task = task.func
    return getattr(task, "__qualname__", type(task).__name__)


@dataclass
class _Driver:
    since: float = field(default_factory=time.process_time)  # the end of the last job
    chore_seconds: float = 0.0


class _TimedChores(Chores):
    def __init__(self, driver: _Driver) -> None:
        super().__init__()
        self._driver = driver

    def start(self, chore) -> None:
        _, cost = _measured(chore)
        self._driver.chore_seconds += cost.seconds
        self._driver.since += cost.seconds


class TimedEngine(Engine):
    def __init__(self, executors: int, cores: int) -> None:
        super().__init__()
        self.jobs: list[Job] = []
        self._capacity = Capacity(executors * cores, cores, local=False)
        self._driver = _Driver()
        # A remote file cannot be mapped, and the reads of a mapped one would not be counted.
        self.enter_context(mock.patch.object(Location, "open_mapped", Location.open))

    @property
    def capacity(self) -> Capacity:
        return self._capacity

    def start(self, meanwhile=()) -> None:
        """Compile the kernels without timing it, as if the executors had them in their caches."""
        _, cost = _measured(lambda: [work() for work in meanwhile])
        self._driver.since += cost.seconds

    def chores(self) -> Chores:
        return _TimedChores(self._driver)

    def open_table(self, name):
        raise ValueError("give files")

    def map(self, task, items, label=None, threads=1):
        step = _name_of(task) if label in (None, "train") else label
        shipped = cloudpickle.dumps(task)
        sent = [cloudpickle.dumps(item) for item in items]

        def run(item: bytes) -> bytes:
            return cloudpickle.dumps(pickle.loads(shipped)(pickle.loads(item)))

        return [*map(pickle.loads, self._job(step, run, sent, threads))]

    def shuffle(self, scatter, items, gather, buckets, label):
        by_bucket = defaultdict(list)

        def spread(item) -> None:
            for bucket, piece in scatter(item):
                by_bucket[bucket].append(pickle.dumps(piece))

        def collect(bucket: int):
            return gather(bucket, map(pickle.loads, by_bucket[bucket]))

        self._job(label, spread, items, threads=1)
        results = self._job(label, collect, range(buckets), threads=1)
        tasks = self.jobs[-1].tasks
        for bucket, pieces in by_bucket.items():  # they cross a link on their way to the bucket
            tasks[bucket] = tasks[bucket]._replace(read=tasks[bucket].read + sum(map(len, pieces)))
        return results

    def finish(self) -> list[Job]:
        """Return the jobs, with a last one that holds the driver's work after them."""
        self._job("", None, [], threads=1)
        return self.jobs

    def _job(self, step: str, run, items, threads: int) -> list:
        driver = self._driver
        job = Job(step, [], threads, time.process_time() - driver.since, driver.chore_seconds)
        results = []
        with one_blas_thread():
            for item in items:
                result, cost = _measured(partial(run, item))
                results.append(result)
                job.tasks.append(cost)
        self.jobs.append(job)
        driver.since = time.process_time()
        driver.chore_seconds = 0.0
        return results
