"""The interface through which everything runs tasks.

A task receives its arguments and returns a value. Tasks may share a process, on separate threads.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

import pyarrow as pa

from wordkiln.config.settings import Settings
from wordkiln.engines.progress import Progress
from wordkiln.errors import InputError

Item = TypeVar("Item")
Piece = TypeVar("Piece")
Result = TypeVar("Result")
_CONNECT_FRAME = ("pyspark.sql.connect.dataframe", "DataFrame")


# A replica's threads take turns to own the row of the most frequent word. With more threads, it
# would have to move between their caches faster than it can. benchmarks/collisions.py counts that.
MOST_THREADS = 16


class PythonMemory(NamedTuple):
    """What an executor's Python processes may use together."""

    allowed: int  # bytes
    setting: str  # the Spark property that sets them
    workers: int  # that share them. Each stays alive between tasks
    idle_bytes: int  # of a worker: its Python and its libraries

    def for_data(self, vocabulary: int) -> int:
        """Return the bytes left for one task, if each other worker holds the vocabulary."""
        return max(0, self.allowed - self.workers * (self.idle_bytes + vocabulary) + vocabulary)


@dataclass(frozen=True)
class Capacity:
    cores: int  # in the whole application
    replica_cores: int  # the most that one task can have
    local: bool
    python_memory: PythonMemory | None = None
    unknown_because: str | None = None  # if set, `cores` is a guess
    knows_executors: bool = True  # if not, so is `replica_cores`

    @property
    def executors(self) -> int:
        return max(1, self.cores // self.replica_cores)

    @property
    def replicas(self) -> int:
        """The replicas that use all cores. Their number changes the model, so is never guessed."""
        self._require(not self.unknown_because)
        return self.executors * math.ceil(self.replica_cores / MOST_THREADS)

    def threads(self, replicas: int) -> int:
        """Threads per replica: an even share of the cores, up to the cores of one executor."""
        self._require(self.knows_executors)
        most = min(self.replica_cores, MOST_THREADS)
        return most if self.unknown_because else max(1, min(most, self.cores // replicas))

    def replicas_an_executor(self, replicas: int, threads: int) -> int:
        """Return how many replicas one executor may run at once."""
        return min(replicas, max(1, self.replica_cores // threads))

    def _require(self, is_known: bool) -> None:
        if not is_known:
            raise InputError(
                f"the size of the cluster is unknown, because {self.unknown_because}",
                "set train.replicas to the executors to use, and train.threads to the cores of one",
            )


class Chores(ExitStack):
    """Does a chore at once. An engine whose driver idles during a job does it meanwhile."""

    def start(self, chore: Callable[[], object]) -> None:
        chore()

    def wait(self) -> None:
        """Wait for the last chore, and raise its error."""


class ChoresMeanwhile(Chores):
    def __init__(self) -> None:
        super().__init__()
        self._thread = self.enter_context(ThreadPoolExecutor(1))
        self._running: list[Future[object]] = []
        self.callback(self.wait)

    def start(self, chore: Callable[[], object]) -> None:
        self._running.append(self._thread.submit(chore))

    def wait(self) -> None:
        while self._running:
            self._running.pop().result()


class SourceTable(Protocol):
    """A table that the engine reads itself, such as a Spark table or a DataFrame."""

    @property
    def schema(self) -> pa.Schema: ...

    def map_partitions(
        self, task: Callable[[int, Iterable[pa.RecordBatch]], Result], columns: Sequence[str] = ()
    ) -> list[Result]:
        """Call the task with each partition's number and rows. No columns means all of them."""


class Engine(ExitStack, ABC):
    """An engine starts on first use, so a run with nothing to do does not start Spark."""

    def __init__(self, progress: Progress | None = None, settings: Settings | None = None) -> None:
        super().__init__()
        self.progress = progress or Progress()
        self._settings = settings or Settings()
        self._stall_seconds = 60 * self._settings.run.stall_minutes

    @abstractmethod
    def start(self, meanwhile: Sequence[Callable[[], object]] = ()) -> object:
        """Start the engine. The driver may call `meanwhile` when it has to wait anyway."""

    @property
    @abstractmethod
    def capacity(self) -> Capacity: ...

    @abstractmethod
    def map(
        self,
        task: Callable[[Item], Result],
        items: Sequence[Item],
        label: str | None = None,
        threads: int = 1,
    ) -> list[Result]:
        """Run a task for each item, and return the results in order. A label shows progress."""

    def map_gil_bound(
        self, task: Callable[[Item], Result], items: Sequence[Item], label: str
    ) -> list[Result]:
        """Like `map`, for tasks that spend their time in Python code. `pickle` must take them."""
        return self.map(task, items, label)

    @abstractmethod
    def shuffle(
        self,
        scatter: Callable[[Item], Iterable[tuple[int, Piece]]],
        items: Sequence[Item],
        gather: Callable[[int, Iterable[Piece]], Result],
        buckets: int,
        label: str,
    ) -> list[Result]:
        """`scatter` yields (bucket, piece) pairs, and `gather` reads the pieces of one bucket."""

    @abstractmethod
    def open_table(self, name: str) -> SourceTable: ...

    def chores(self) -> "Chores":
        """Return a place for work of the driver that no task waits for."""
        return Chores()

    def run_alone(self, task: Callable[[], Result], label: str | None = None) -> Result:
        """Run a task that holds a whole model, with an executor to itself."""
        return self.map(lambda _: task(), [None], label, self.capacity.replica_cores)[0]


def is_connect(frame: object) -> bool:
    """Whether this is a DataFrame of Spark Connect. Importing its class would need gRPC."""
    return (type(frame).__module__, type(frame).__name__) == _CONNECT_FRAME
