"""Runs a task in another process, and brings back its result, warnings and error.

Spark's executors use `run_task`. So do the embedded engine's worker processes, which take the tasks
that hold the GIL. Those are plain subprocesses. A fork would copy locks that the driver's other
threads hold. And `multiprocessing` would import the user's script, fix the program's start method,
and refuse to work inside a worker of its own pools.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from multiprocessing import spawn
from multiprocessing.connection import Connection, Pipe
from typing import Any

import pyarrow as pa

from wordkiln.errors import WordkilnError
from wordkiln.watchdog import watched

log = logging.getLogger("wordkiln")

# The arguments are the connection's descriptor, and then the driver's import path.
_PROGRAM = (
    f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(int(sys.argv[1]))"
)


@dataclass(frozen=True)
class TaskOutcome:
    value: Any
    warnings: list[str]  # for the driver's log, because nobody reads an executor's
    error: WordkilnError | None  # returned instead of raised, because a retry would fail too

    def unwrap(self) -> Any:
        for warning in self.warnings:
            log.warning("%s", warning)
        if self.error:
            raise self.error
        return self.value


def run_task(task: Callable[[], Any], stall_seconds: float) -> TaskOutcome:
    """Run a task under the watchdog, and keep what it logs as warnings."""
    value = None
    error = None
    logged = BufferingHandler(capacity=sys.maxsize)
    logged.setLevel(logging.WARNING)
    log.addHandler(logged)
    try:
        value = watched(task, stall_seconds)
    except WordkilnError as raised:
        error = raised
    finally:
        log.removeHandler(logged)
    return TaskOutcome(value, [record.getMessage() for record in logged.buffer], error)


class WorkerProcess:
    """Runs one task at a time. It ends when it is closed, or when the driver ends."""

    def __init__(self, stall_seconds: float) -> None:
        self._stall_seconds = stall_seconds
        self._busy = threading.Lock()
        self._connection, workers_end = Pipe()
        with workers_end:
            self._process = _start(workers_end.fileno())

    def run(self, task: Callable[[], Any]) -> Any:
        request = pickle.dumps((task, self._stall_seconds), pickle.HIGHEST_PROTOCOL)
        try:
            with self._busy:
                self._connection.send_bytes(request)
                reply = self._connection.recv_bytes()
        except (EOFError, OSError):
            advice = "it may have run out of memory; repeat the command to resume"
            raise WordkilnError("a worker process was killed", advice) from None
        outcome = pickle.loads(reply)
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome.unwrap()

    def close(self) -> None:
        """End the process, even in a task. That is safe, because each attempt writes new files."""
        with self._process:  # which closes its input, and waits for it
            self._process.kill()
        with self._busy:
            self._connection.close()


def _start(descriptor: int) -> subprocess.Popen[bytes]:
    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    import_path = [entry for entry in sys.path if isinstance(entry, str)]
    command = [spawn.get_executable(), *flags, "-c", _PROGRAM, str(descriptor), *import_path]
    # The worker inherits this thread's mask, and so leaves Ctrl-C to the driver from its start.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        return subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[descriptor])
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class _NoPandas:
    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def keep_arrow_from_pandas() -> None:
    """Arrow looks for pandas once, at its first conversion. Its import takes 40 MB a process."""
    finder = _NoPandas()
    sys.meta_path.insert(0, finder)
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)


def serve(descriptor: int) -> None:
    """The main loop of a worker process."""
    threading.Thread(target=_exit_with_driver, daemon=True).start()
    keep_arrow_from_pandas()
    connection = Connection(descriptor)
    try:
        while True:
            connection.send_bytes(_answer(connection.recv_bytes()))
    except (EOFError, OSError):
        os._exit(1)  # the driver has ended


def _answer(request: bytes) -> bytes:
    """Return the pickle of a `TaskOutcome`, or of an unexpected error."""
    try:
        return pickle.dumps(run_task(*pickle.loads(request)), pickle.HIGHEST_PROTOCOL)
    except BaseException as error:
        trace = f"In a worker process:\n{traceback.format_exc()}"
        error.add_note(trace)
        try:
            reply = pickle.dumps(error)
            pickle.loads(reply)  # some libraries' errors cannot be rebuilt
        except Exception:
            return pickle.dumps(RuntimeError(trace))
        return reply


def _exit_with_driver() -> None:
    """Exit when standard input closes. The system closes it, even if the driver is killed."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)
