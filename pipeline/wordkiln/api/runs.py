"""Runs that train, each on the engine that its settings choose: a stage, a sweep and periods.

The command line and `OutputFolder` both call these.
"""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from wordkiln.addresses import within
from wordkiln.api.arguments import Frame
from wordkiln.config.loading import plain
from wordkiln.config.settings import Settings
from wordkiln.engines.choice import choose_engine
from wordkiln.engines.memory_table import MemoryRows
from wordkiln.errors import InputError
from wordkiln.evaluation import api, transforms
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Artifact
from wordkiln.vectors.loading import load_from
from wordkiln.workflow import runner, sweeps
from wordkiln.workflow.configuration import build_settings
from wordkiln.workflow.publication.registry import Registry
from wordkiln.workflow.training_files import corpus_files

log = logging.getLogger(__name__)


def run_stage(
    stage: str, values: Mapping[str, Any], frame: Frame | MemoryRows | None = None
) -> Artifact:
    """Run a stage, after the earlier ones that are not up to date."""
    settings = build_settings(values)
    with choose_engine(settings, frame) as engine:
        return runner.run(stage, settings, engine)


def sweep(
    values: Mapping[str, Any],
    grid: Mapping[str, Sequence[Any]],
    metric: str | None,
    frame: Frame | MemoryRows | None = None,
) -> dict[str, Any]:
    """Train every point of the grid. Return `metric`, and `trials` from best to worst."""
    axes = _read_grid(grid)
    with choose_engine(sweeps.engine_settings(values), frame) as engine:
        metric, trials = sweeps.sweep(values, axes, metric, engine)
    return {"metric": metric, "trials": trials}


def compare_periods(
    values: Mapping[str, Any], periods: Sequence[str], words: Sequence[str], topn: int
) -> dict[str, Any]:
    """Train a model for each period, align all to the last, and compare the first with the last.

    The result is that of `wordkiln.compare`, with `periods`, and with the `neighbors` and the
    `scores` of every period.
    """
    runs = _settings_by_period(values, periods)
    first = next(iter(runs.values()))
    output = first.output.folder or ""

    versions = []
    with choose_engine(first) as engine:
        for period, settings in runs.items():
            log.info("periods: %s", period)
            folder = within(output, _folder_name(period))
            versions.append(runner.run("export", _with_output(settings, folder), engine).folder)

    sets = [load_from(version, in_context=False) for version in versions]
    for period, vectors in zip(runs, sets, strict=True):
        file = within(output, f"aligned/{_folder_name(period)}.parquet")
        transforms.align(vectors, sets[-1]).save(file, overwrite=True)

    comparison = api.compare(sets[0], sets[-1], topn=topn, **first.evaluation.model_dump())
    comparison["neighbors"] = api.neighbours_in_each(sets, words)
    comparison["periods"] = list(runs)
    comparison["scores"] = [api.stored_scores(version) for version in versions]
    return comparison


def _read_grid(grid: Mapping[str, Sequence[Any]]) -> dict[str, list[Any]]:
    axes = {}
    if isinstance(grid, Mapping):
        axes = {name: plain(axis) for name, axis in grid.items()}
    if not axes or not all(isinstance(axis, list) and axis for axis in axes.values()):
        raise InputError("grid should give a list for each setting, as in {'model.dim': [50, 100]}")
    return axes


def _settings_by_period(values: Mapping[str, Any], periods: Sequence[str]) -> dict[str, Settings]:
    """Validate the run of each period, so that a mistake shows before any training."""
    runs = {}
    for period in periods:
        settings = build_settings({**values, "input.period": period})
        runs[settings.input.period or ""] = settings
    if len(runs) < 2:
        raise InputError("give --period at least twice")

    output = Registry.of(settings).location
    if any(Location.parse(path).contains(output) for path in settings.input.paths):
        raise InputError(f"{output} lies inside the corpus", "choose another --output")
    for settings in runs.values():
        corpus_files(settings)  # refuses a period without files
    return runs


def _with_output(settings: Settings, folder: str) -> Settings:
    output = settings.output.model_copy(update={"folder": folder})
    return settings.model_copy(update={"output": output})


def _folder_name(period: str) -> str:
    return period.replace("..", "_to_").strip("_")
