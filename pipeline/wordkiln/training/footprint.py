"""Estimates the memory, disk and traffic that fitting and exporting a model need, in bytes."""

from dataclasses import dataclass, replace
from typing import cast

from wordkiln.config.sections import ExportSettings, TrainSettings
from wordkiln.training.exported import exported_width
from wordkiln.training.model import Model, SolvedModel, TrainedModel
from wordkiln.training.planner import (
    Workload,
    make_plan,
    round_size,
    smallest_plan,
    task_bytes,
    vocabulary_bytes,
)

_TEXT_BYTES = 2.85  # bytes in a text format for each byte of a float32


@dataclass(frozen=True)
class Footprint:
    tables: int
    task: int  # the data in the largest task, apart from buffers of a fixed size
    least_task: int  # the same with the shortest rounds
    checkpoints: int  # on disk, while the model is fitted
    version: float
    staging: int  # on disk, while the version is written
    replicas: int = 1
    replica: int = 0  # held by each replica; an executor may run several at once
    rounds: int = 0
    working_rows: int = 0
    round_traffic: int = 0  # read and written


def estimate_footprint(
    model: Model, train: TrainSettings, export: ExportSettings, replicas: int, size: Workload
) -> Footprint:
    """Estimate what a run needs: the needs of the export, with those of fitting added."""
    of_export = _of_export(model, export)
    if isinstance(model, TrainedModel):
        return _with_training(of_export, model, train, replicas, size)
    return _with_solving(of_export, cast(SolvedModel, model), size)


def _of_export(model: Model, export: ExportSettings) -> Footprint:
    tables = 4 * sum(table.rows * table.columns for table in model.estimated_tables)
    vectors = 4 * len(model.vocabulary) * exported_width(model, export)
    formats = {"parquet", *export.formats}
    copies = sum(_TEXT_BYTES if name.endswith(("text", "projector")) else 1 for name in formats)
    return Footprint(
        tables=tables,
        task=vocabulary_bytes(model),
        least_task=vocabulary_bytes(model),
        checkpoints=tables,
        version=vectors * copies + model.subword_bytes(formats),
        staging=round(
            vectors * (1 + _TEXT_BYTES * any(name.endswith("_text") for name in formats))
        ),
    )


def _with_training(
    of_export: Footprint, model: TrainedModel, train: TrainSettings, replicas: int, size: Workload
) -> Footprint:
    plan = make_plan(model, train, replicas, size)
    one_round = round_size(model, plan, size)
    written_in_a_round = of_export.tables + one_round.exchanged_bytes
    return replace(
        of_export,
        task=task_bytes(model, plan, size),
        least_task=task_bytes(model, smallest_plan(model, plan, size), size),
        checkpoints=2 * written_in_a_round,  # a round is deleted only after the next
        version=of_export.version + of_export.tables * model.stores_weights,
        replicas=plan.replicas,
        replica=of_export.task + one_round.replica_bytes,
        rounds=plan.rounds(train.epochs),
        working_rows=one_round.rows,
        round_traffic=2 * written_in_a_round,  # written, then read
    )


def _with_solving(of_export: Footprint, model: SolvedModel, size: Workload) -> Footprint:
    task = of_export.task + of_export.tables + model.solver_bytes(size.examples)
    return replace(of_export, task=task, least_task=task, replica=of_export.tables)
