"""Errors that a user can act on. Each message names the cause and the way out."""


class WordkilnError(Exception):
    """The work could not be done."""

    exit_status = 1


class InputError(WordkilnError):
    """The usage, the settings or the data are wrong."""

    exit_status = 2


class UnknownWordError(InputError, KeyError):
    """The word has no vector."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would show the message in quotes
