"""Commands that run stages: one for each, and `run` for all."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from wordkiln.cli.console import open_console
from wordkiln.cli.formatting import format_scores
from wordkiln.cli.options import read_options, settings_options, verbose_option
from wordkiln.config.settings import Settings
from wordkiln.corpus.stage import Stage
from wordkiln.engines.base import Engine
from wordkiln.engines.choice import choose_engine
from wordkiln.errors import WordkilnError
from wordkiln.storage.manifest import Artifact
from wordkiln.vectors.versions.version import METRICS
from wordkiln.workflow import runner
from wordkiln.workflow.configuration import build_settings
from wordkiln.workflow.export import EXPORT
from wordkiln.workflow.stages import all_stages


@contextmanager
def open_engine(verbose: bool, settings: Settings) -> Iterator[Engine]:
    try:
        with choose_engine(settings, open_console(verbose), verbose) as engine:
            yield engine
    except BaseException as error:
        if _began_with_interrupt(error):
            raise WordkilnError("interrupted", "repeat the command to resume") from None
        raise


def run_stage(stage: str, values: dict[str, Any], verbose: bool) -> Artifact:
    settings = build_settings(values)
    with open_engine(verbose, settings) as engine:
        return runner.run(stage, settings, engine)


def _began_with_interrupt(error: BaseException | None) -> bool:
    """Ctrl-C breaks the connection to the JVM, so Spark's clean-up raises further errors."""
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


def print_scores(version: Artifact) -> None:
    if scores := format_scores(json.loads((version.folder / METRICS).read_bytes())):
        click.echo(scores)


def _command(name: str, stage: Stage, summary: str) -> click.Command:
    @click.command(name, short_help=summary, help=f"{summary}\n\nOptions override CONFIG.toml.")
    @settings_options
    @verbose_option
    def command(verbose: bool, **options: Any) -> None:
        artifact = run_stage(stage.name, {**stage.defaults, **read_options(**options)}, verbose)
        if stage.makes_version:
            print_scores(artifact)
        click.echo(artifact.folder)

    return command


COMMANDS = [
    _command("run", EXPORT, "Run every stage, from text to scored vectors."),
    *(_command(stage.name, stage, stage.summary) for stage in all_stages().values()),
]
