"""The `wordkiln` command. Results go to standard output, and all else to standard error."""

import atexit
import gc
import importlib
import logging
import os
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NoReturn

import click

import wordkiln
from wordkiln.addresses import without_credentials
from wordkiln.cli.console import open_console
from wordkiln.cli.process import tune_process
from wordkiln.errors import WordkilnError, printable
from wordkiln.watchdog import has_abandoned_work

__all__ = ["run_job"]

log = logging.getLogger("wordkiln")

# Searched in this order, so that a query finds its command before Spark and Numba are imported.
_LIGHT = ("queries", "convert", "evaluation", "versions", "deployment")
_HEAVY = ("plan", "inference", "runs", "experiments", "demo")
_MODULES = [f"wordkiln.cli.{name}" for name in _LIGHT + _HEAVY]


def _import_quickly(module: str) -> ModuleType:
    """Modules live until the end, so it is wasted time to search them for garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return importlib.import_module(module)
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


def _commands_in(module: str) -> dict[str, click.Command]:
    names = vars(sys.modules.get(module) or _import_quickly(module))
    values = names.get("COMMANDS") or names.values()
    return {each.name: each for each in values if isinstance(each, click.Command) and each.name}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for module in reversed(_MODULES) for name in _commands_in(module)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return next(filter(None, (_commands_in(each).get(cmd_name) for each in _MODULES)), None)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:  # it may quote file names that the shell expanded
            raise click.UsageError(printable(error.format_message()), error.ctx) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(wordkiln.__version__, prog_name="wordkiln")
def _wordkiln() -> None:
    """Train word embeddings on Spark or on one machine, then score and query them.

    A stage's command first runs the earlier stages that are not up to date.
    """
    open_console(verbose=False)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    tune_process()
    atexit.register(gc.freeze)  # the last collection would search all of Numba
    try:
        _wordkiln.main(arguments, prog_name="wordkiln")
    except (WordkilnError, OSError) as error:
        log.debug("the trace of the error below", exc_info=True)
        click.echo(printable(without_credentials(f"error: {error}")), err=True)
        status = error.exit_status if isinstance(error, WordkilnError) else 1
        if has_abandoned_work():
            os._exit(status)
        sys.exit(status)


def run_job(command: str) -> NoReturn:
    """Run a command, such as a stage's, with the script's arguments, and exit with its status."""
    main([command, *sys.argv[1:]])
