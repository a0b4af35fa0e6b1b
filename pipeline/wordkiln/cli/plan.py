"""`wordkiln plan` shows which stages would run, and the memory and disk that they need."""

import json
from dataclasses import asdict
from typing import Any

import click

from wordkiln.cli.formatting import format_table
from wordkiln.cli.options import json_option, read_options, settings_options
from wordkiln.config.settings import Settings
from wordkiln.errors import InputError
from wordkiln.workflow.configuration import build_settings
from wordkiln.workflow.plan import Forecast, forecast


@click.command(short_help="Say which stages would run and why, and what they need.")
@settings_options
@json_option
def plan(as_json: bool, **options: Any) -> None:
    """Say what `run` would do with the same options. It starts no Spark and writes nothing."""
    settings = build_settings(read_options(**options))
    found = forecast(settings)
    click.echo(json.dumps(asdict(found), indent=2) if as_json else _describe(found, settings))
    allowed = settings.train.memory_mb
    if allowed and found.task_bytes > allowed * 2**20 and any(step.runs for step in found.steps):
        need = f"the run would need about {_size(found.task_bytes)} in one task"
        advice = "raise train.memory_mb, or lower vocabulary.max_size or model.dim"
        raise InputError(f"{need}, and train.memory_mb allows {allowed:,g} MB", advice)


def _describe(found: Forecast, settings: Settings) -> str:
    steps = [
        (each.stage, "run", _size(each.disk_bytes), each.why)
        if each.runs
        else (each.stage, "skip", "", each.why)
        for each in found.steps
    ]
    counts = f"{found.tokens:,} tokens, {found.words:,} words"
    guess = f"about {_roughly(found.tokens)} tokens and {_roughly(found.words)} words"
    free = "" if found.free_bytes is None else f", of {_size(found.free_bytes)} free"
    replica, task = _size(found.replica_bytes), _size(found.task_bytes)
    totals = [
        ("corpus", counts if found.counted else f"{guess}; `wordkiln vocabulary` counts them"),
        ("disk", f"{_size(sum(step.disk_bytes for step in found.steps))} more{free}"),
        ("memory", f"{replica} a replica, {task} in the largest task"),
    ]
    if found.round_bytes:
        replicas = f"{found.replicas:,} replica{'s' * (found.replicas > 1)}"
        hint = "" if settings.train.replicas else " (--set train.replicas=N for another count)"
        rows = f"about {found.working_set_rows:,} of the model's {found.model_rows:,} rows"
        whole = _size(found.round_bytes * found.rounds)
        totals += [
            ("rounds", f"{found.rounds:,} with {replicas}{hint}"),
            ("working set", rows),
            ("traffic", f"about {_size(found.round_bytes)} a round, {whole} in all"),
        ]
    return f"{format_table([('stage', 'action', 'disk', 'why'), *steps])}\n\n{format_table(totals)}"


def _roughly(count: int) -> str:
    return f"{float(f'{count:.2g}'):,.0f}"


def _size(size: float) -> str:
    for unit in ("kB", "MB", "GB", "TB"):
        size /= 1024
        if size < 1000 or unit == "TB":
            break
    return f"{size:,.{int(size < 10)}f} {unit}"
