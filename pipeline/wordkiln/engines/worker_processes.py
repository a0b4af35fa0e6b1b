"""The embedded engine's worker processes, for tasks that hold the GIL."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from functools import partial
from types import ModuleType
from typing import Any

from wordkiln.engines.tasks import TaskOutcome, run_task
from wordkiln.errors import WordkilnError


class WorkerProcesses(ProcessPoolExecutor):
    """Each future gives a `TaskOutcome`. The processes end with the `with` block.

    They are spawned, because a fork would copy locks that the driver's other threads hold.
    """

    def __init__(self, count: int, stall_seconds: float) -> None:
        super().__init__(count, multiprocessing.get_context("spawn"), _follow_the_driver)
        self._stall_seconds, self._starting = stall_seconds, threading.Lock()

    def submit(self, task: Callable[..., Any], /, *arguments: Any) -> Future[TaskOutcome]:  # type: ignore[override]
        with self._starting:
            # A new process imports the main module. That is the user's script, which may run a job.
            main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
            # It also inherits this mask, so that Ctrl-C cannot interrupt its start.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            try:
                return super().submit(_run, partial(task, *arguments), self._stall_seconds)
            finally:
                sys.modules["__main__"] = main
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Running tasks are ended too. That is safe, because each attempt writes new files."""
        with self._starting:
            for process in list((self._processes or {}).values()):
                process.kill()
            super().shutdown(cancel_futures=cancel_futures)

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        self.shutdown()
        if isinstance(error, BrokenExecutor):
            advice = "it may have run out of memory; repeat the command to resume"
            raise WordkilnError("a worker process was killed", advice) from None


def _run(task: Callable[[], Any], stall_seconds: float) -> TaskOutcome:
    outcome = run_task(task, stall_seconds)
    if outcome.error:
        raise outcome.error  # so that the other tasks stop
    return outcome


def _follow_the_driver() -> None:
    """Leave Ctrl-C to the driver, and end when it ends, even if it is killed."""

    def exit_with_driver() -> None:
        driver = multiprocessing.parent_process()
        assert driver
        driver.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_driver, daemon=True).start()
