"""Commands that train: `run`, one for each stage, `plan`, `sweep` and `periods`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import click

from wordkiln.api import runs
from wordkiln.cli.formatting import format_comparison, format_scores, format_table, number
from wordkiln.cli.options import (
    json_option,
    movers_option,
    read_options,
    settings_options,
    verbose_option,
    word_option,
)
from wordkiln.cli.process import shown_job
from wordkiln.config.loading import read_assignments
from wordkiln.config.settings import Settings
from wordkiln.corpus.stage import Stage
from wordkiln.errors import InputError
from wordkiln.storage.manifest import Artifact
from wordkiln.vectors.versions.version import METRICS
from wordkiln.workflow.chosen_settings import describe
from wordkiln.workflow.configuration import build_settings
from wordkiln.workflow.export import EXPORT
from wordkiln.workflow.plan import Forecast, forecast
from wordkiln.workflow.stages import all_stages, command_defaults

_ON_PRESETS = (
    "Later presets and files override earlier ones, and options override all. "
    "`wordkiln init` lists the presets."
)
_list_option = partial(click.option, multiple=True, required=True)


def print_scores(version: Artifact) -> None:
    metrics = json.loads((version.folder / METRICS).read_bytes())
    if scores := format_scores(metrics):
        click.echo(scores)


def _stage_command(name: str, stage: Stage, summary: str) -> click.Command:
    @click.command(name, short_help=summary, help=f"{summary}\n\n{_ON_PRESETS}")
    @settings_options
    @verbose_option
    def command(verbose: bool, **options: Any) -> None:
        values = command_defaults(stage) | read_options(**options)
        with shown_job(verbose):
            artifact = runs.run_stage(stage.name, values)
        if stage.makes_version:
            print_scores(artifact)
        click.echo(artifact.folder)

    return command


run = _stage_command("run", EXPORT, "Run every stage, from text to scored vectors.")


def stage_commands() -> dict[str, click.Command]:
    """Make a command for each stage, the families' own stages among them."""
    return {
        name: _stage_command(name, stage, stage.summary) for name, stage in all_stages().items()
    }


@click.command(short_help="Say which stages would run and why, and what they need.")
@settings_options
@json_option
def plan(as_json: bool, **options: Any) -> None:
    """Say what `run` would do with the same options. It starts no Spark and writes nothing."""
    settings = build_settings(read_options(**options))
    estimate = forecast(settings)
    if as_json:
        click.echo(json.dumps(asdict(estimate), indent=2))
    else:
        click.echo(_describe_plan(estimate, settings))

    allowed = settings.train.memory_mb
    has_work = any(step.runs for step in estimate.steps)
    if allowed and has_work and estimate.task_bytes > allowed * 2**20:
        need = f"the run would need about {_size(estimate.task_bytes)} in one task"
        advice = "raise train.memory_mb, or lower vocabulary.max_size or model.dim"
        raise InputError(f"{need}, and train.memory_mb allows {allowed:,g} MB", advice)


def _describe_plan(estimate: Forecast, settings: Settings) -> str:
    steps = [
        (step.stage, "run", _size(step.disk_bytes), step.why)
        if step.runs
        else (step.stage, "skip", "", step.why)
        for step in estimate.steps
    ]
    counts = f"{estimate.tokens:,} tokens, {estimate.words:,} words"
    guess = f"about {_roughly(estimate.tokens)} tokens and {_roughly(estimate.words)} words"
    free = "" if estimate.free_bytes is None else f", of {_size(estimate.free_bytes)} free"
    replica = _size(estimate.replica_bytes)
    task = _size(estimate.task_bytes)
    totals = [
        ("corpus", counts if estimate.counted else f"{guess}; `wordkiln vocabulary` counts them"),
        ("disk", f"{_size(sum(step.disk_bytes for step in estimate.steps))} more{free}"),
        ("memory", f"{replica} a replica, {task} in the largest task"),
    ]
    if estimate.chosen:
        totals.insert(1, ("chosen for it", describe(estimate.chosen)))
    if estimate.round_bytes:
        replicas = f"{estimate.replicas:,} replica{'s' * (estimate.replicas > 1)}"
        hint = "" if settings.train.replicas else " (--set train.replicas=N for another count)"
        rows = f"about {estimate.working_set_rows:,} of the model's {estimate.model_rows:,} rows"
        whole = _size(estimate.round_bytes * estimate.rounds)
        totals += [
            ("rounds", f"{estimate.rounds:,} with {replicas}{hint}"),
            ("working set", rows),
            ("traffic", f"about {_size(estimate.round_bytes)} a round, {whole} in all"),
        ]
    totals += _describe_cluster(estimate, settings)
    stages = format_table([("stage", "action", "disk", "why"), *steps])
    return f"{stages}\n\n{format_table(totals)}"


def _describe_cluster(estimate: Forecast, settings: Settings) -> list[tuple[str, str]]:
    cluster = estimate.cluster
    rows = []
    if cluster.seconds is not None and cluster.seconds_alone is not None:
        cores = f"{cluster.threads} core{'s' * (cluster.threads > 1)}"
        hint = "" if settings.train.threads else " (--set train.threads=N for another count)"
        rows.append(
            ("training", f"about {_duration(cluster.seconds)} if a replica has {cores}{hint}")
        )
        if cluster.one_machine_would_do:
            alone = _duration(cluster.seconds_alone)
            reason = f"one replica takes about {alone}, and a cluster needs a minute to start"
            rows.append(("", f"one machine would do: {reason}"))
    if estimate.replicas > 1 or settings.run.engine == "spark":
        lines = [f"{name}={value}" for name, value in cluster.spark_properties.items()]
        rows += [("Spark", lines[0]), *(("", line) for line in lines[1:])]
    return rows


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"


def _roughly(count: int) -> str:
    return f"{float(f'{count:.2g}'):,.0f}"


def _size(size: float) -> str:
    for unit in ("kB", "MB", "GB", "TB"):
        size /= 1024
        if size < 1000 or unit == "TB":
            break
    return f"{size:,.{int(size < 10)}f} {unit}"


@click.command(short_help="Train a grid of settings, and rank them.")
@settings_options
@_list_option(
    "--grid", "axes", metavar="KEY=A,B,...", help="Such as model.window=2,5,10. May be repeated."
)
@click.option("--metric", metavar="NAME", help="A metric, as in a gate. Default: the first score.")
@json_option
@verbose_option
def sweep(
    axes: Sequence[str], metric: str | None, as_json: bool, verbose: bool, **options: Any
) -> None:
    """Train every combination on shared stages, and list them from best to worst.

    Nothing is published. `run` with the best settings then only has to export.
    """
    grid = _read_grid(axes)
    values = read_options(**options)
    with shown_job(verbose):
        ranking = runs.sweep(values, grid, metric)
    click.echo(json.dumps(ranking, indent=2) if as_json else _describe_ranking(ranking, [*grid]))


def _read_grid(axes: Sequence[str]) -> dict[str, list[Any]]:
    grid: dict[str, list[Any]] = {}
    for axis in axes:
        name, equals, listed = (piece.strip() for piece in axis.partition("="))
        if not (equals and listed.strip("[], ")):
            raise InputError(f"--grid takes KEY=A,B, such as model.window=2,5,10, not {axis!r}")
        texts = listed.strip("[]").split(",")
        values = [read_assignments([f"{name}={text}"])[name] for text in texts]
        grid[name] = list(dict.fromkeys([*grid.get(name, []), *values]))
    return grid


def _describe_ranking(ranking: Mapping[str, Any], names: Sequence[str]) -> str:
    heading = [*names, ranking["metric"], "coverage", "overall", "training, s"]
    rows = [
        [
            *(str(trial["settings"][name]) for name in names),
            number(trial["score"]),
            "" if trial["coverage"] is None else f"{trial['coverage']:.0%}",
            number(trial["overall"]),
            "failed" if trial["seconds"] is None else f"{trial['seconds']:.1f}",
        ]
        for trial in ranking["trials"]
    ]
    return format_table([heading, *rows])


@click.command(short_help="Train a model for each period, and find the words that moved.")
@settings_options
@_list_option(
    "--period", "dates", metavar="FROM..TO", help="Such as 1801..1900 or 2024-03. Give two or more."
)
@word_option
@movers_option
@json_option
@verbose_option
def periods(
    dates: Sequence[str], words: Sequence[str], top: int, as_json: bool, verbose: bool, **given: Any
) -> None:
    """Train each period in a folder of its own, align all to the last, and compare first and last.

    A file's date is in its path, and a row's in input.date_column.
    """
    values = read_options(**given)
    with shown_job(verbose):
        comparison = runs.compare_periods(values, dates, words, top)
    if as_json:
        click.echo(json.dumps(comparison, indent=2))
    else:
        click.echo(format_comparison(comparison["periods"], comparison))
