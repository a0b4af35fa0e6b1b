"""Progress reports for long-running work. On a terminal, the command line draws bars instead."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import timedelta

log = logging.getLogger(__name__)

Advance = Callable[[], None]

_SECONDS_BETWEEN_LINES = 30


class Progress:
    """Reports progress with an occasional log line."""

    def track_if_labelled(self, label: str | None, steps: int) -> AbstractContextManager[Advance]:
        return self.track(label, steps) if label else nullcontext(lambda: None)

    @contextmanager
    def track(self, label: str, steps: int) -> Iterator[Advance]:
        """Yield a function to call after each step."""
        started = time.monotonic()
        logged = started
        done = 0

        def advance() -> None:
            nonlocal done, logged
            done += 1
            now = time.monotonic()
            if now - logged >= _SECONDS_BETWEEN_LINES and done < steps:
                logged = now
                left = timedelta(seconds=round((now - started) / done * (steps - done)))
                log.info("%s: %d%% done, about %s left", label, 100 * done // steps, left)

        yield advance


@dataclass(frozen=True)
class Display:
    """How an engine shows its work."""

    progress: Progress = field(default_factory=Progress)
    verbose: bool = False  # whether Spark's own log is shown


_display: ContextVar[Display] = ContextVar("display")


def current_display() -> Display:
    return _display.get(Display())


@contextmanager
def displayed_by(display: Display) -> Iterator[None]:
    """Give the display to the engines that are chosen inside the block.

    A command can thus call the public Python interface, which has no parameter for it.
    """
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
