"""Limits BLAS to one thread, so that results do not depend on the number of cores."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_WITH_OWN_BLAS = ("numpy", "scipy.linalg")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit the BLAS libraries that are loaded by now. Threads may enter in any order."""
    loaded = tuple(name in sys.modules for name in _WITH_OWN_BLAS)
    per_thread, per_process = _libraries(loaded)
    with _process_limit.held(per_process), per_thread.limit(limits=1):
        yield


class _ProcessLimit:
    """The limit on libraries that have one count for all threads. The last to leave lifts it."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limiters: dict[ThreadpoolController, Any] = {}

    @contextmanager
    def held(self, libraries: ThreadpoolController) -> Iterator[None]:
        with self._lock:
            # Only the first limiter knows the host's own counts.
            self._limiters.setdefault(libraries, libraries.limit(limits=1))
            self._holders += 1
            _give_up_control(libraries)
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    for limiter in reversed(self._limiters.values()):
                        limiter.restore_original_limits()
                    self._limiters.clear()
                    _give_up_control(libraries)


def _give_up_control(libraries: ThreadpoolController) -> None:
    """threadpoolctl ignores other threads until the one that set a count leaves a `with` block."""
    with libraries.limit(limits=None):
        pass


@cache
def _libraries(_loaded: tuple[bool, ...]) -> tuple[ThreadpoolController, ThreadpoolController]:
    """Return the libraries that have a count for each thread, and then the others.

    They are cached, because finding them takes longer than a small task.
    """
    blas = ThreadpoolController().select(user_api="blas")
    per_thread = blas.select(threading_layer="openmp", internal_api="mkl")
    others = [info["filepath"] for info in blas.info() if info not in per_thread.info()]
    return per_thread, blas.select(filepath=others)


_process_limit = _ProcessLimit()
os.register_at_fork(after_in_child=_process_limit.reset)  # the child has none of the other threads
