"""Keeps the warnings of a run, for its manifests and its report."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from wordkiln.addresses import without_credentials

_MOST_WARNINGS = 50
_LONGEST_WARNING = 1000


class _Recorder(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        message = without_credentials(record.getMessage())[:_LONGEST_WARNING]
        self.messages.append(message.encode(errors="backslashreplace").decode())


@contextmanager
def recorded_warnings() -> Iterator[list[str]]:
    """Yield a list that grows with the log's warnings. They are shown as they would be anyway."""
    log = logging.getLogger("wordkiln")
    recorder = _Recorder()
    handlers = [recorder] if log.hasHandlers() else [recorder, logging.lastResort]
    for handler in filter(None, handlers):
        log.addHandler(handler)
    try:
        yield recorder.messages
    finally:
        for handler in filter(None, handlers):
            log.removeHandler(handler)


def distinct(warnings: Iterable[str]) -> list[str]:
    return [*dict.fromkeys(warnings)][:_MOST_WARNINGS]
