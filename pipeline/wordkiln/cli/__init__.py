"""The `wordkiln` command. Results go to standard output, and all else to standard error."""

import atexit
import gc
import importlib
import logging
import os
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple, NoReturn

import click

import wordkiln
from wordkiln.addresses import without_credentials
from wordkiln.cli.process import open_console, tune_process
from wordkiln.errors import WordkilnError, printable
from wordkiln.watchdog import has_abandoned_work

__all__ = ["run_job"]

log = logging.getLogger("wordkiln")


class _Section(NamedTuple):
    title: str
    module_of: dict[str, str]  # each command, with the module of this package that has it


def _in(module: str, *commands: str) -> dict[str, str]:
    return dict.fromkeys(commands, module)


# The commands as the help lists them. Only the module of the one that is called is imported, so a
# query does not wait for Numba. The stages are not named here, because each family brings its own.
_SECTIONS = (
    _Section("Train", _in("training", "run", "plan", "sweep", "periods") | _in("demo", "demo")),
    _Section("Query", _in("queries", "neighbors", "analogy", "similarity", "recommend")),
    _Section("Evaluate", _in("evaluation", "evaluate", "compare", "report")),
    _Section("Write new vectors", _in("convert", "convert", "align", "debias")),
    _Section("Batch jobs", _in("batch", "clean", "embed", "classify", "knn", "recommend-all")),
    _Section("Versions", _in("versions", "status", "rollback")),
    _Section("Prepare a job", _in("deployment", "init", "pack")),
)
_MODULE_OF = {name: module for section in _SECTIONS for name, module in section.module_of.items()}


def _import_quickly(module: str) -> ModuleType:
    """Import a module with the garbage collector off. Modules live until the end anyway."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return importlib.import_module(module)
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


def _module(name: str) -> ModuleType:
    module = f"{__name__}.{name}"
    return sys.modules.get(module) or _import_quickly(module)


def _named_command(name: str) -> click.Command:
    command: click.Command = getattr(_module(_MODULE_OF[name]), name.replace("-", "_"))
    return command


def _stage_commands() -> dict[str, click.Command]:
    by_name: dict[str, click.Command] = _module("training").stage_commands()
    return by_name


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*_MODULE_OF, *_stage_commands()]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _MODULE_OF:
            return _named_command(cmd_name)
        return _stage_commands().get(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups = {title: [*map(_named_command, names)] for title, names in _SECTIONS}
        groups["Run one stage"] = [*_stage_commands().values()]
        width = max(map(len, self.list_commands(ctx)))  # so that all groups line up
        for title, group in groups.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{command.name:<{width}}", command.short_help or "") for command in group]
                )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:  # it may quote file names that the shell expanded
            raise click.UsageError(printable(error.format_message()), error.ctx) from None


@click.group("wordkiln", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(wordkiln.__version__, prog_name="wordkiln")
def commands() -> None:
    """Train word embeddings on one machine or on Spark, then score and query them.

    Start with `wordkiln run --input corpus/ --output out/mine`.
    A stage's command first runs the earlier stages that are not up to date.
    """
    open_console(verbose=False)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    tune_process()
    atexit.register(gc.freeze)  # the last collection would search all of Numba
    try:
        commands.main(arguments, prog_name="wordkiln")
    except (WordkilnError, OSError) as error:
        log.debug("the trace of the error below", exc_info=True)
        message = error.for_command() if isinstance(error, WordkilnError) else error
        click.echo(printable(without_credentials(f"error: {message}")), err=True)
        status = error.exit_status if isinstance(error, WordkilnError) else 1
        if has_abandoned_work():
            os._exit(status)
        sys.exit(status)


def run_job(command: str) -> NoReturn:
    """Run a command, such as a stage's, with the script's arguments, and exit with its status."""
    main([command, *sys.argv[1:]])
