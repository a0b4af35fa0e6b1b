"""Errors that a user can act on. Each message gives the cause and what to do about it."""

import re
from typing import Any, NamedTuple

from wordkiln.addresses import without_credentials

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Escape the control characters in words and file names, which a terminal would obey."""
    # Python passes on a byte that does not decode as U+DC00 plus that byte.
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1].replace("udc", "x"), text)


class Advice(NamedTuple):
    """Advice that differs between Python and the command line."""

    python: str
    command: str

    def __str__(self) -> str:
        return self.python


class WordkilnError(Exception):
    """The work could not be done."""

    exit_status = 1

    def __init__(self, cause: object = "", advice: str | Advice = "") -> None:
        """The cause and the advice are kept apart, so that a caller can replace the advice."""
        super().__init__(f"{cause}; {advice}" if str(advice) else cause)
        self.cause = cause
        self.advice = advice

    def __str__(self) -> str:
        # The inherited method will not do, because KeyError shows its message in quotes.
        return printable(without_credentials(str(self.args[0])))

    def for_command(self) -> str:
        """Return the message with the advice for the command line."""
        if isinstance(self.advice, Advice):
            return str(WordkilnError(self.cause, self.advice.command))
        return str(self)


class InputError(WordkilnError):
    """The usage, the settings or the data are wrong."""

    exit_status = 2


class NothingToLearnError(InputError):
    """No two words of the vocabulary stand beside each other."""


class UnknownWordError(InputError, KeyError):
    """The word has no vector."""


class RefusedError(WordkilnError):
    """A gate kept a version from becoming current."""

    exit_status = 3
    result: Any
    """The `wordkiln.RunResult`, with the version's metrics and the gates' findings."""
