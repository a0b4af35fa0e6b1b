"""Fails a task that has stopped making progress, so that it can be retried.

Progress means CPU time on any thread of the process, or a storage operation. A slow task shows one
of the two. A task that waits forever for a lock or a reply shows neither.
"""

import faulthandler
import logging
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, wait
from typing import Any, TypeVar

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")

STALL_ADVICE = "repeat the command, or raise run.stall_minutes if the storage is that slow"
_LEAST_CPU_SECONDS = 0.01  # idle libraries wake up now and then, and use far less
_IDLE_CPU_SHARE = 0.01  # the driver's own threads, such as the lease's, and an idle JVM use less
_POLLS = 10  # checks within one time limit
# A call that hangs while it holds the GIL also stops the watchdog. After this long, a thread that
# needs no GIL prints the stacks and ends the process.
_SECONDS_WITHOUT_GIL = 3600
_STDERR = 2

_last_heartbeat = 0.0  # a time and not a flag, because several runs may watch it
_owns_process = threading.Event()
_hosts_jvm = threading.Event()
_awaits_input = threading.Event()
_this_thread = threading.local()
_unfinished: set[Future[Any]] = set()


class StalledError(Exception):
    """The message ends with the stack of every thread, indented."""


def heartbeat() -> None:
    """Report progress that uses almost no CPU time, such as a storage operation."""
    global _last_heartbeat
    if not hasattr(_this_thread, "is_ignored"):
        _last_heartbeat = time.monotonic()


def own_this_process() -> None:
    """Declare that the driver is wordkiln's own command, so a hang may end the whole process."""
    _owns_process.set()


def owns_process() -> bool:
    return _owns_process.is_set()


def note_jvm() -> None:
    """Declare that this process hosts a JVM, as libhdfs starts one. Its threads never rest."""
    _hosts_jvm.set()


def ignore_this_thread() -> None:
    """Stop counting this thread's heartbeats, because they go on while a task hangs."""
    _this_thread.is_ignored = True


def cancellable(work: Callable[[], Result], cancelled: threading.Event) -> Result:
    """Run a thread's only work, which `stop_if_cancelled` ends once the event is set."""
    _this_thread.cancelled = cancelled
    return work()


def stop_if_cancelled() -> None:
    if hasattr(_this_thread, "cancelled") and _this_thread.cancelled.is_set():
        raise CancelledError


def has_abandoned_work() -> bool:
    """Whether work still runs after a stall or an interrupt. Python would wait for it at exit."""
    return not all(outcome.done() for outcome in [*_unfinished])


def log_stall(message: str) -> None:
    log.warning("a task made %s", message)


def unwatched(inputs: Iterable[Item]) -> Iterator[Item]:
    """Wrap a task's input, so that waiting for it does not count as a stall."""
    try:
        _awaits_input.set()
        for item in inputs:
            _awaits_input.clear()
            heartbeat()
            yield item
            _awaits_input.set()
    finally:
        heartbeat()
        _awaits_input.clear()


def watched(work: Callable[[], Result], limit_seconds: float) -> Result:
    """Watch a task in a worker process, which can be ended and replaced."""
    return _watch(work, limit_seconds, has_other_threads=False, may_exit=True)


def watched_in_driver(work: Callable[[], Result], limit_seconds: float) -> Result:
    """Watch a task in the driver. A user's program keeps its process, and its own fault timer."""
    return _watch(work, limit_seconds, has_other_threads=True, may_exit=owns_process())


def _watch(
    work: Callable[[], Result], limit_seconds: float, has_other_threads: bool, may_exit: bool
) -> Result:
    """Run the work on another thread, because a thread that hangs cannot be interrupted."""
    outcome: Future[Result] = Future()
    _unfinished.add(outcome)
    outcome.add_done_callback(_unfinished.discard)

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    def postpone_exit() -> None:
        if may_exit:
            hard_limit = limit_seconds + _SECONDS_WITHOUT_GIL
            faulthandler.dump_traceback_later(hard_limit, file=_STDERR, exit=True)

    idle_polls = 0
    used = _cpu_seconds_of_other_threads()
    seen_heartbeat = _last_heartbeat
    postpone_exit()
    try:
        threading.Thread(target=run, name="task", daemon=True).start()
        while not wait([outcome], limit_seconds / _POLLS).done:
            postpone_exit()
            # Counting polls instead of seconds keeps a suspended machine from failing the task.
            idle_polls += 1
            total = _cpu_seconds_of_other_threads()
            has_heartbeat = _last_heartbeat != seen_heartbeat
            idle_share = _IDLE_CPU_SHARE if has_other_threads or _hosts_jvm.is_set() else 0
            least_cpu = max(_LEAST_CPU_SECONDS, idle_share * limit_seconds)
            if total - used >= least_cpu or has_heartbeat or _awaits_input.is_set():
                seen_heartbeat = _last_heartbeat
                idle_polls = 0
                used = total
            if idle_polls == _POLLS:
                raise StalledError(f"no progress for {limit_seconds:g} s\n{_stacks()}")
        return outcome.result()
    finally:
        if may_exit:
            faulthandler.cancel_dump_traceback_later()


def _cpu_seconds_of_other_threads() -> float:
    return time.process_time() - time.thread_time()


def _stacks() -> str:
    names = {thread.ident: thread.name for thread in threading.enumerate()}
    return "".join(
        f"  Thread {names.get(ident, ident)}:\n{''.join(traceback.format_stack(frame))}"
        for ident, frame in sys._current_frames().items()
        if ident != threading.get_ident()
    )
