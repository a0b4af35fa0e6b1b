"""What only a command may set for the whole process: the log, progress bars and the allocator.

Logs and progress go to standard error, as bars on a terminal and as plain lines elsewhere.
"""

import ctypes
import logging
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from wordkiln.addresses import without_credentials
from wordkiln.engines.progress import Bars, Display, Progress, displayed_by
from wordkiln.errors import WordkilnError, printable
from wordkiln.watchdog import own_this_process

_M_ARENA_MAX = -8  # from malloc.h


def tune_process() -> None:
    """Tune the interpreter and the allocator. Call this before Arrow is imported."""
    # While one thread compiles, another waits this long for the GIL after each call that it makes.
    sys.setswitchinterval(0.0005)
    own_this_process()
    _share_freed_memory()


def _share_freed_memory() -> None:
    # Arrow's own allocator keeps what it has freed, where NumPy cannot use it.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # glibc gives threads up to eight heaps a core, and each keeps up to 64 MB that it has freed.
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        heaps = len(os.sched_getaffinity(0))
        os.environ["MALLOC_ARENA_MAX"] = str(heaps)  # for the processes that this one starts
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, heaps)


class _Lines(logging.Handler):
    def __init__(self, timestamps: bool) -> None:
        super().__init__()
        self._timestamps = timestamps

    def emit(self, record: logging.LogRecord) -> None:
        stamp = "%(asctime)s " if self._timestamps else ""
        level = "warning: " if record.levelno == logging.WARNING else ""
        formatter = logging.Formatter(f"{stamp}{level}%(message)s", "%Y-%m-%d %H:%M:%S")
        lines = without_credentials(formatter.format(record)).split("\n")
        # sys.stderr is looked up each time, because rich replaces it to print above a bar.
        print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)


def open_console(verbose: bool) -> Progress:
    """Send the log to standard error, and return the progress reports that suit it."""
    terminal = sys.stderr.isatty()
    log = logging.getLogger("wordkiln")
    log.handlers = [_Lines(timestamps=not terminal)]
    if not logging.root.handlers:  # otherwise py4j adds one, and logs a stack trace on Ctrl-C
        logging.root.addHandler(logging.NullHandler())
    log.setLevel(logging.DEBUG if verbose else logging.INFO)
    return Bars(redirects=True) if terminal and not verbose else Progress()


@contextmanager
def shown_job(verbose: bool) -> Iterator[None]:
    """Show the progress of the job in the block, and turn Ctrl-C into an error of one line."""
    try:
        with displayed_by(Display(open_console(verbose), verbose)):
            yield
    except BaseException as error:
        if _began_with_interrupt(error):
            raise WordkilnError("interrupted", "repeat the command to resume") from None
        raise


def _began_with_interrupt(error: BaseException | None) -> bool:
    """Search the error's causes. After Ctrl-C, Spark's clean-up raises further errors."""
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None
