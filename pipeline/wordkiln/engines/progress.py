"""Progress reports for long-running work: in the log, on a terminal or in a notebook."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

log = logging.getLogger(__name__)

Advance = Callable[[], None]

_SECONDS_BETWEEN_LINES = 30
_SECONDS_BETWEEN_UPDATES = 0.25
_BAR_WIDTH = 30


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
class Bars(Progress):
    """Draws a bar on the terminal."""

    redirects: bool = False  # this replaces the standard streams, which only a command may do

    @contextmanager
    def track(self, label: str, steps: int) -> Iterator[Advance]:
        from rich import progress as bars  # imported late, because queries show no bar
        from rich.console import Console

        with bars.Progress(
            bars.TextColumn("{task.description}"),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TimeElapsedColumn(),
            bars.TextColumn("elapsed,"),
            bars.TimeRemainingColumn(),
            bars.TextColumn("left"),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=self.redirects,
            redirect_stderr=self.redirects,
            refresh_per_second=4,
            speed_estimate_period=3600,  # a step may take minutes
        ) as display:
            task = display.add_task(label, total=steps)
            display.advance(task, 0)  # so that the first step already gives an estimate
            yield lambda: display.advance(task)


class NotebookLine(Progress):
    """Shows one line below a notebook's cell, and keeps it up to date. It needs no widgets."""

    def __init__(self) -> None:
        self._handle: Any = None

    @contextmanager
    def track(self, label: str, steps: int) -> Iterator[Advance]:
        started = time.monotonic()
        shown = started
        done = 0

        def show() -> None:
            filled = _BAR_WIDTH * done // max(1, steps)
            bar = "█" * filled + "░" * (_BAR_WIDTH - filled)
            elapsed = timedelta(seconds=round(time.monotonic() - started))
            self._show(f"{label} {bar} {done}/{steps} {elapsed}")

        def advance() -> None:
            nonlocal done, shown
            done += 1
            if time.monotonic() - shown >= _SECONDS_BETWEEN_UPDATES:
                shown = time.monotonic()
                show()

        show()
        yield advance
        self._show("")

    def _show(self, line: str) -> None:
        from IPython.display import display

        if self._handle:
            self._handle.update({"text/plain": line}, raw=True)
        else:
            self._handle = display({"text/plain": line}, raw=True, display_id=True)


def _progress_for_caller() -> Progress:
    """Choose what suits a Python program: a notebook, a terminal, or else its log."""
    shell = sys.modules["IPython"].get_ipython() if sys.modules.get("IPython") else None
    if hasattr(shell, "kernel"):
        return NotebookLine()
    return Bars() if sys.stderr and sys.stderr.isatty() else Progress()


@dataclass(frozen=True)
class Display:
    """How an engine shows its work."""

    progress: Progress = field(default_factory=Progress)
    verbose: bool = False  # whether Spark's own log is shown


_display: ContextVar[Display] = ContextVar("display")


def current_display() -> Display:
    return _display.get(None) or Display(_progress_for_caller())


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
