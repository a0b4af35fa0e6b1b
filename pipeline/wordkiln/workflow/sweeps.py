"""Trains a grid of settings on shared stages, and ranks them. It writes no version."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product
from math import prod
from typing import Any

from wordkiln.config.settings import Settings
from wordkiln.engines.base import Engine
from wordkiln.errors import InputError
from wordkiln.evaluation.suite import Suite, flatten
from wordkiln.training.fitted import FittedModel, count_zero_rows
from wordkiln.training.stage import TRAIN
from wordkiln.training.stored_model import DivergenceError
from wordkiln.training.version_files import absent_words
from wordkiln.vectors.loading import Pinned
from wordkiln.workflow import runner
from wordkiln.workflow.chosen_settings import chosen_by
from wordkiln.workflow.configuration import (
    build_settings,
    foreign_keys,
    idle_stage_settings,
    require_effect,
    without_foreign_keys,
)
from wordkiln.workflow.evaluate import Evaluation, require_metric
from wordkiln.workflow.export import EXPORT, fitted_model, keeps_base_words, prepare_export
from wordkiln.workflow.fingerprints import survey
from wordkiln.workflow.trial_ranking import (
    best_first,
    held_out_task,
    overall_score,
    require_one_task,
)

log = logging.getLogger(__name__)

MOST_TRIALS = 1000


def engine_settings(values: Mapping[str, Any]) -> Settings:
    """The other values may be valid only together with a point of the grid."""
    prefixes = ("run.", "input.table", "train.replicas", "train.threads")
    return build_settings({name: values[name] for name in values if name.startswith(prefixes)})


def sweep(
    values: Mapping[str, Any], grid: Mapping[str, Sequence[Any]], metric: str | None, engine: Engine
) -> tuple[str, list[dict[str, Any]]]:
    """Return the metric, and the trials from best to worst. All are validated before any runs."""
    if (size := prod(map(len, grid.values()))) > MOST_TRIALS:
        raise InputError(f"the grid has {size:,} points, and a sweep takes {MOST_TRIALS:,}")
    if "run.engine" in grid:
        raise InputError("a sweep runs on one engine", "take run.engine out of the grid")
    points = [dict(zip(grid, point, strict=True)) for point in product(*grid.values())]
    trials = _trial_settings(values, points)
    first = trials[0]
    metric = metric or Suite.read(first.evaluation, first.input).default_metric()
    if metric is None:
        raise InputError(
            "nothing to rank by",
            "set a development set, such as evaluation.similarity, or give the metric "
            "held_out.loss if the grid leaves the model's own settings alone",
        )
    for settings in {(trial.model.kind, trial.evaluation): trial for trial in trials}.values():
        require_metric(metric, Evaluation(settings).metric_names, "the metric")

    results: list[dict[str, Any]] = []
    last_error = None
    held_out_tasks = []
    for number, (point, settings) in enumerate(zip(points, trials, strict=True), 1):
        shown = ", ".join(f"{name}={value}" for name, value in point.items())
        log.info("sweep: trial %d/%d: %s", number, size, shown)
        trial: dict[str, Any] = {"settings": dict.fromkeys(point) | settings.select(*point)}
        trial |= dict.fromkeys(("score", "coverage", "overall", "seconds", "metrics"))
        try:
            trial["seconds"], trial["metrics"] = _train_and_measure(settings, engine)
            flat = flatten(trial["metrics"])
            test = metric.rpartition(".")[0]
            trial["score"] = flat.get(metric)
            trial["coverage"] = flat.get(f"{test}.coverage")
            trial["overall"] = overall_score(metric, trial["score"], trial["coverage"])
        except (DivergenceError, InputError) as error:  # such as a min_count that no word has
            log.warning("sweep: %s", error)
            last_error = error
        results.append(trial)
        if metric.startswith("held_out.") and trial["metrics"]:
            held_out_tasks.append(held_out_task(metric, trial["metrics"]["held_out"], settings))
            require_one_task(metric, held_out_tasks)
    if last_error and not any(result["metrics"] for result in results):
        raise last_error
    return metric, best_first(results, metric)


def _trial_settings(
    values: Mapping[str, Any], points: Sequence[Mapping[str, Any]]
) -> list[Settings]:
    """Validate each trial. In a grid of several models, each takes the keys that it has."""
    by_trial = [{**values, **point} for point in points]
    idle = [_idle_keys(trial) for trial in by_trial]
    idle_in_all = set.intersection(*idle)  # these stay, so that they are refused
    trials = []
    table_version = None
    for trial, unused in zip(by_trial, idle, strict=True):
        taken = {name: value for name, value in trial.items() if name not in unused - idle_in_all}
        taken["input.version"] = taken.get("input.version") or table_version
        settings = build_settings(taken).with_table_version()
        table_version = settings.input.version  # so that a table is read once
        require_effect(settings, TRAIN)
        trials.append(settings)
    return trials


def _idle_keys(values: Mapping[str, Any]) -> set[str]:
    settings = build_settings(without_foreign_keys(values))
    return {*foreign_keys(values), *idle_stage_settings(settings)}


def train_without_export(settings: Settings, engine: Engine) -> tuple[FittedModel, Pinned | None]:
    """Train a model, and return it with its base model."""
    runner.run(TRAIN.name, settings, engine)
    targets = survey(TRAIN, settings)
    inputs = {}
    for stage in EXPORT.reads(settings):
        built = targets[stage].artifact if stage in targets else None  # only export may read it
        inputs[stage] = built or runner.run(stage.name, settings, engine)
    return fitted_model(settings.with_values(chosen_by(inputs)), inputs), targets[TRAIN].base_model


def _train_and_measure(settings: Settings, engine: Engine) -> tuple[float, dict[str, Any]]:
    fitted, base_model = train_without_export(settings, engine)
    suite = Suite.read(settings.evaluation, settings.input)
    task = partial(_measure, fitted, base_model if keeps_base_words(settings) else None, suite)
    return fitted.trained.manifest.seconds, engine.run_alone(task)


def _measure(fitted: FittedModel, kept_base: Pinned | None, suite: Suite) -> dict[str, Any]:
    fitted, measured = prepare_export(fitted, kept_base)
    vectors = fitted.embeddings(absent_words(fitted, kept_base) if kept_base else ())
    sizes = fitted.size_metrics(count_zero_rows(vectors.vectors[: len(fitted.model.vocabulary)]))
    return sizes | {"words": len(vectors), "held_out": measured["held_out"]} | suite.score(vectors)
