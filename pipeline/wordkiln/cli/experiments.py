"""Commands that train several models: `sweep` and `periods`."""

import json
import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

import click

from wordkiln.addresses import within
from wordkiln.cli.evaluation import movers_option, word_option
from wordkiln.cli.formatting import format_comparison, format_table, number
from wordkiln.cli.options import json_option, read_options, settings_options, verbose_option
from wordkiln.cli.runs import open_engine
from wordkiln.config.loading import read_assignments
from wordkiln.errors import InputError
from wordkiln.evaluation import api, transforms
from wordkiln.storage.location import Location
from wordkiln.vectors.embeddings import as_embeddings
from wordkiln.vectors.loading import load_from
from wordkiln.workflow import runner, sweeps
from wordkiln.workflow.configuration import build_settings
from wordkiln.workflow.publication.registry import Registry
from wordkiln.workflow.training_files import corpus_files

log = logging.getLogger(__name__)

_list_option = partial(click.option, multiple=True, required=True)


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
    grid: dict[str, list[Any]] = {}
    for axis in axes:
        name, equals, listed = (piece.strip() for piece in axis.partition("="))
        if not (equals and listed.strip("[], ")):
            raise InputError(f"--grid takes KEY=A,B, such as model.window=2,5,10, not {axis!r}")
        assignments = (f"{name}={each}" for each in listed.strip("[]").split(","))
        values = (read_assignments([each])[name] for each in assignments)
        grid[name] = list(dict.fromkeys([*grid.get(name, []), *values]))
    given = read_options(**options)
    with open_engine(verbose, sweeps.engine_settings(given)) as engine:
        metric, trials = sweeps.sweep(given, grid, metric, engine)
    if as_json:
        click.echo(json.dumps({"metric": metric, "trials": trials}, indent=2))
        return
    rows = [
        [
            *(str(each["settings"][name]) for name in grid),
            number(each["score"]),
            "" if each["coverage"] is None else f"{each['coverage']:.0%}",
            number(each["overall"]),
            "failed" if each["seconds"] is None else f"{each['seconds']:.1f}",
        ]
        for each in trials
    ]
    click.echo(format_table([[*grid, metric, "coverage", "overall", "training, s"], *rows]))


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
    validated = (build_settings(values | {"input.period": period}) for period in dates)
    runs = {settings.input.period or "": settings for settings in validated}
    if len(runs) < 2:
        raise InputError("give --period at least twice")
    first = next(iter(runs.values()))
    output, versions = Registry.of(first).location, []
    if any(Location.parse(path).contains(output) for path in first.input.paths):
        raise InputError(f"{output} lies inside the corpus", "choose another --output")
    for settings in runs.values():
        corpus_files(settings)  # rejects an empty period before any training
    with open_engine(verbose, first) as engine:
        for name, settings in runs.items():
            log.info("periods: %s", name)
            folder = within(settings.output.folder or "", _folder_name(name))
            own = {"output": settings.output.model_copy(update={"folder": folder})}
            versions.append(runner.run("export", settings.model_copy(update=own), engine).folder)
    records = [load_from(version) for version in versions]
    sets = [*map(as_embeddings, records)]
    for name, vectors in zip(runs, sets, strict=True):
        file = within(first.output.folder or "", f"aligned/{_folder_name(name)}.parquet")
        transforms.align(vectors, sets[-1]).save(file, overwrite=True)
    found = api.compare(sets[0], sets[-1], topn=top, **first.evaluation.model_dump())
    found |= {"neighbors": api.neighbours_in_each(records, words), "periods": list(runs)}
    found["scores"] = [api.stored_scores(version) for version in versions]
    click.echo(json.dumps(found, indent=2) if as_json else format_comparison(list(runs), found))


def _folder_name(period: str) -> str:
    return period.replace("..", "_to_").strip("_")
