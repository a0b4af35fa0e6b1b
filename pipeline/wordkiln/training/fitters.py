"""The two ways to fit a model, and what each needs."""

import logging
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

from pydantic import Field

from wordkiln.config.sections import TrainSettings
from wordkiln.config.settings import Settings
from wordkiln.corpus.examples.example_files import Examples
from wordkiln.corpus.examples.sentences import no_contexts_left
from wordkiln.corpus.stage import Job
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import StageResult
from wordkiln.storage.parts import Part
from wordkiln.training import held_out_loss
from wordkiln.training.checkpoint import RoundRecord
from wordkiln.training.fitted import FittedModel
from wordkiln.training.footprint import Footprint
from wordkiln.training.jit_warmup import compile_exchange, compile_step
from wordkiln.training.model import SolvedModel, TrainedModel, model_class
from wordkiln.training.model_source import ModelSource
from wordkiln.training.planner import Workload, make_plan, round_size, smallest_plan, task_bytes
from wordkiln.training.schedule import Plan
from wordkiln.training.stored_model import cut_into_shards, write_shards
from wordkiln.training.trainer import Trainer
from wordkiln.training.warm_start import WarmStart

log = logging.getLogger(__name__)


class FitResult(StageResult):
    plan: Plan | None = None
    history: list[RoundRecord] = Field(default=[])


class Fit(NamedTuple):
    summary: str  # for the log
    shards: list[Part]
    result: FitResult


class Fitter(ABC):
    """A way to fit a model. Its methods receive only the models that `fitter_for` gives it."""

    warm_starts: ClassVar[bool] = False  # if so, a version also stores the model's tables
    uses_replicas: ClassVar[bool] = False

    @abstractmethod
    def settings(self, settings: Settings) -> list[str]:
        """Name the settings that affect the result, besides the model's own."""

    @abstractmethod
    def fit(self, model: Any, source: ModelSource, examples: Examples, job: Job) -> Fit:
        """Fit the model. Tasks build their own copy of it from `source`."""

    @abstractmethod
    def footprint(
        self, model: Any, settings: Settings, replicas: int, size: Workload
    ) -> Footprint: ...

    def warm_up(self, settings: Settings) -> None:  # noqa: B027 (there may be no kernel)
        """Compile the kernels."""

    def held_out_names(self, model: Any) -> list[str]:
        """Name the held-out metrics that a gate or a sweep can use."""
        return []

    def measure_held_out(self, fitted: FittedModel) -> dict[str, Any] | None:
        return None


class RoundFitter(Fitter):
    """Replicas train on their shares of the examples, and are merged after each round."""

    warm_starts = uses_replicas = True

    def fit(self, model: TrainedModel, source: ModelSource, examples: Examples, job: Job) -> Fit:
        settings, warm = job.settings.train, None
        if job.base_model:
            warm = WarmStart.plan(job.base_model, model, job.settings, job.lineage)
            settings = settings.model_copy(update={"epochs": warm.epochs})
        elif settings.warm_start:
            log.info("train: there is no current version yet, so this run starts cold")
        elif settings.keep_base_words or settings.base_rate < 1:
            log.warning("train: train.keep_base_words and train.base_rate need train.warm_start")
        where = (job.folder, job.engine, job.lease)
        final = Trainer(model, source, settings, examples, *where, warm).run()
        losses = [record.loss for record in final.history if record.loss is not None]
        if not losses:
            raise no_contexts_left("train")
        counts: dict[str, Any] = {"epochs": settings.epochs, "rounds": len(final.history)}
        for name in ("tokens", "examples", "bytes_uploaded"):
            counts[name] = sum(getattr(record, name) for record in final.history)
        start = f"from {losses[0]:.4f} to " if losses[1:] else ""
        result = FitResult(plan=final.plan, history=final.history, **final.counts | counts)
        return Fit(f"loss {start}{losses[-1]:.4f}", final.parts, result)

    def settings(self, settings: Settings) -> list[str]:
        """A memory limit may shorten the rounds, so it counts when it is set."""
        keys = [key for key in TrainSettings.model_fields if key != "memory_mb"]
        return [f"train.{key}" for key in keys + ["memory_mb"] * bool(settings.train.memory_mb)]

    def footprint(
        self, model: TrainedModel, settings: Settings, replicas: int, size: Workload
    ) -> Footprint:
        usual, train = Footprint.of_export(model, settings), settings.train
        plan = make_plan(model, train, replicas, size)
        each_round = round_size(model, plan, size)
        return replace(
            usual,
            task=task_bytes(model, plan, size),
            least_task=task_bytes(model, smallest_plan(model, plan, size), size),
            checkpoints=2 * (usual.tables + each_round.exchanged_bytes),  # of two rounds
            version=usual.version + usual.tables,
            replicas=plan.replicas,
            replica=usual.task + each_round.replica_bytes,
            rounds=plan.rounds_an_epoch * train.epochs,
            working_rows=each_round.rows,
            round_traffic=2 * (usual.tables + each_round.exchanged_bytes),  # written, then read
        )

    def warm_up(self, settings: Settings) -> None:
        compile_step(settings.model)
        if (settings.train.replicas or 1) > 1:
            compile_exchange()

    def held_out_names(self, model: type[TrainedModel]) -> list[str]:
        return ["loss", "gain", "coverage", *model.own_metric_names]

    def measure_held_out(self, fitted: FittedModel) -> dict[str, Any]:
        return held_out_loss.measure_held_out(fitted)


class SolverFitter(Fitter):
    """One task computes the model from the whole co-occurrence matrix."""

    def settings(self, settings: Settings) -> list[str]:
        return ["train.seed"]

    def fit(self, model: SolvedModel, source: ModelSource, examples: Examples, job: Job) -> Fit:
        kind, train = model.settings.kind, job.settings.train
        if train.warm_start:
            log.warning("train: %s is computed directly, with no warm start", kind)
        task = partial(_solve, source, examples, train.seed, job.folder)
        entries = sum(part.examples for part in examples.parts)
        result = FitResult.model_validate({"examples": entries})
        return Fit(f"{kind} from {entries:,} entries", job.engine.run_alone(task, "train"), result)

    def footprint(
        self, model: SolvedModel, settings: Settings, replicas: int, size: Workload
    ) -> Footprint:
        usual = Footprint.of_export(model, settings)
        task = usual.task + usual.tables + model.solver_bytes(size.examples)
        return replace(usual, task=task, least_task=task, replica=usual.tables)


def fitter_for(settings: Settings) -> Fitter:
    is_trained = issubclass(model_class(settings.model.kind), TrainedModel)
    return RoundFitter() if is_trained else SolverFitter()


def _solve(source: ModelSource, matrix: Examples, seed: int, folder: Location) -> list[Part]:
    model: SolvedModel = source.open()
    tables = model.solve(partial(matrix.read, [*matrix.passes[0], *matrix.held_out]), seed)
    return list(write_shards(folder, 0, cut_into_shards(model.tables()), tables).values())
