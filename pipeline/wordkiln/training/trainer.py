"""The driver's loop: start or resume, run each round, and commit it."""

import logging
import time
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise

from wordkiln.config.sections import TrainSettings
from wordkiln.corpus.examples.example_files import Examples
from wordkiln.engines.base import Engine
from wordkiln.storage.lease import Lease
from wordkiln.storage.location import Location
from wordkiln.training.base_rate import BaseRate
from wordkiln.training.checkpoint import Checkpoint, RoundRecord, find_checkpoint
from wordkiln.training.initial_values import average_with_base, initialise
from wordkiln.training.model import TrainedModel
from wordkiln.training.model_source import ModelSource
from wordkiln.training.planner import Workload, make_plan, usual_plan
from wordkiln.training.replica import Replicas
from wordkiln.training.rounds import RoundResult, train_and_merge, train_whole
from wordkiln.training.schedule import Plan, Round, rounds
from wordkiln.training.stored_model import DivergenceError, StoredModel, cut_into_shards
from wordkiln.training.tables import Table
from wordkiln.training.warm_start import WarmStart

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trainer:
    model: TrainedModel
    source: ModelSource
    settings: TrainSettings
    examples: Examples
    folder: Location
    engine: Engine
    lease: Lease
    warm: WarmStart | None

    def run(self) -> Checkpoint:
        checkpoint, warm = self._start_or_resume(), self.warm
        plan, done = checkpoint.plan, len(checkpoint.history)
        threads = self.settings.threads or self.engine.capacity.threads(plan.replicas)
        last = plan.rounds_an_epoch * self.settings.epochs
        log.info(
            "train: replicas %d, threads each %d, rounds %d, starting rate %.3g%s",
            *(plan.replicas, threads, last, plan.starting_rate),
            f", resuming after round {done}" if done else "",
        )
        passes, is_new = self.examples.passes, warm.is_mostly_new if warm else lambda _: False
        schedule = rounds(plan, self.settings, passes, self.model.pins_files, done, is_new)
        result = RoundResult(local_state=checkpoint.local_state)
        nothing = Round(done, 0, 0, {})  # in this round, replicas only request their first rows
        with self.engine.progress.track("train", last - done) as advance:
            for round_, following in pairwise(chain([nothing], schedule, [nothing])):
                started = time.monotonic()
                result = self._run_round(checkpoint, (round_, following), result, threads)
                if round_ is nothing:
                    continue
                checkpoint = _after(checkpoint, round_, result, time.monotonic() - started)
                if warm and warm.base_weight and round_.number == last:
                    # This is committed with the last round, so a resumed run does it exactly once.
                    trained = self._stored(checkpoint)
                    averaged = average_with_base(self.engine, self.source, trained, last, warm)
                    checkpoint = checkpoint.with_parts(averaged)
                self.lease.confirm()
                checkpoint.commit(self.folder, also_keep=result.exchange_files)
                _log_round(checkpoint.history[-1], round_.number, last)
                advance()
        return checkpoint

    def _start_or_resume(self) -> Checkpoint:
        checkpoint = find_checkpoint(self.folder)
        self.lease.confirm()
        if checkpoint:
            checkpoint.remove_the_rest(self.folder)  # a failed round may have filled the disk
            return checkpoint
        self.folder.remove()
        plan, (tables, counts, _), seed = self._plan(), self._described, self.settings.seed
        shards = cut_into_shards(tables, self.examples.passes[0], plan.replicas)
        starts = (seed, self.warm, self.examples.start)
        written = initialise(self.engine, self.folder, self.source, shards, *starts)
        parts = [written[shard.index] for shard in shards]
        checkpoint = Checkpoint(plan=plan, history=[], parts=parts, counts=counts)
        self.lease.confirm()
        checkpoint.commit(self.folder)
        return checkpoint

    def _plan(self) -> Plan:
        replicas = self.settings.replicas or self.engine.capacity.replicas
        job = (self.model, self.settings, replicas, Workload.of(self.examples.passes[0]))
        plan, usual = make_plan(*job), usual_plan(*job)
        if plan != usual:
            counts = (plan.rounds_an_epoch, usual.rounds_an_epoch)
            log.info("train: to fit train.memory_mb, an epoch has %d rounds instead of %d", *counts)
        return plan

    @cached_property
    def _described(self) -> tuple[list[Table], dict[str, int], BaseRate | None]:
        """This is a task, because the size of a table may take a pass over all words."""
        source, warm, factor = self.source, self.warm, self.settings.base_rate
        tables, (counts, base_rate) = self.engine.run_alone(
            lambda: (
                source.open().tables(),
                warm.match_words(source.open(), factor) if warm else ({}, None),
            )
        )
        if warm:
            others = "only exported" if self.settings.keep_base_words else "retired"
            words = "words kept {words_kept:,}, new {words_new:,}, " + others + " {words_retired:,}"
            log.info(
                "train: warm start from %s: %s", warm.source.location, words.format_map(counts)
            )
        return tables, counts, base_rate

    def _stored(self, checkpoint: Checkpoint) -> StoredModel:
        return StoredModel(self.folder, self.model.estimated_tables, checkpoint.parts)

    def _run_round(
        self, checkpoint: Checkpoint, pair: tuple[Round, Round], last: RoundResult, threads: int
    ) -> RoundResult:
        (round_, following), examples = pair, replace(self.examples, parts=())
        stored, slowed = self._stored(checkpoint), self.warm and self.settings.base_rate < 1
        base_rate = self._described[2] if slowed else None
        work = Replicas(round_.number, self.source, stored, examples, threads, base_rate)
        try:
            if checkpoint.plan.holds_whole_model:
                result = train_whole(self.engine, work, round_.shares)
            else:
                shares = (round_.shares, following.shares)
                result = train_and_merge(self.engine, work, self.settings.merge, shares, last)
            if not (result.loss.mean or 0.0) <= self.model.loss_limit():  # NaN fails too
                raise DivergenceError(f"the loss rose to {result.loss.mean:.3g}")
        except DivergenceError as error:
            cause = f"training diverged in round {round_.number} ({error})"
            advice = f"lower train.learning_rate from {self.settings.learning_rate:g}"
            raise DivergenceError(f"{cause}, and nothing was published", advice) from None
        return result


def _after(before: Checkpoint, round_: Round, result: RoundResult, seconds: float) -> Checkpoint:
    figures = (result.loss.mean, result.loss.examples, round_.tokens, round(seconds, 3))
    history = [*before.history, RoundRecord(round_.epoch, *figures, result.uploaded)]
    changes = {"history": history, "local_state": result.local_state}
    return before.with_parts(result.written).model_copy(update=changes)


def _log_round(record: RoundRecord, number: int, last: int) -> None:
    loss = "none" if record.loss is None else f"{record.loss:.4f}"
    speed = f"{record.tokens / max(record.seconds, 1e-3):,.0f}"
    log.info(f"train: round {number}/{last}, epoch {record.epoch}, loss {loss}, {speed} words/s")
