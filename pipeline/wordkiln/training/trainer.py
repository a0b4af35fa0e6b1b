"""The driver's loop: start or resume, run the tasks of each round, and commit it.

The driver holds no weights. It starts the tasks, and tells each where its input lies.
"""

import logging
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, pairwise
from typing import NamedTuple

from wordkiln.config.sections import TrainSettings
from wordkiln.corpus.examples.example_files import Examples
from wordkiln.engines.base import Engine
from wordkiln.storage.lease import Lease
from wordkiln.storage.location import Location
from wordkiln.storage.parts import Part
from wordkiln.training.base_rate import BaseRate
from wordkiln.training.checkpoint import Checkpoint, RoundRecord, find_checkpoint
from wordkiln.training.exchange import Piece
from wordkiln.training.initial_values import average_with_base, initialise
from wordkiln.training.merge import MergeTask
from wordkiln.training.model import Loss, TrainedModel
from wordkiln.training.model_source import ModelSource
from wordkiln.training.planner import Workload, make_plan, usual_plan
from wordkiln.training.replica import Assignment, Replicas
from wordkiln.training.schedule import Plan, Round, Shares, rounds
from wordkiln.training.stored_model import (
    DivergenceError,
    StoredModel,
    Written,
    cut_into_shards,
    divide,
    together,
)
from wordkiln.training.tables import Table
from wordkiln.training.warm_start import WarmStart

log = logging.getLogger(__name__)

# A merge task holds its deltas, two copies, and the rows that it sends: six times their size.
UPLOAD_BYTES_A_MERGE = 48 << 20


@dataclass(frozen=True)
class RoundResult:
    """The loss of a round, and the files that its tasks wrote."""

    loss: Loss = field(default_factory=Loss)
    written: Written = field(default_factory=dict)
    local_state: dict[int, Part] = field(default_factory=dict)  # by replica
    inboxes: dict[int, list[Piece]] = field(default_factory=dict)  # for the next round
    uploaded: int = 0

    @property
    def exchange_files(self) -> set[str]:
        return {piece.path for inbox in self.inboxes.values() for piece in inbox}


class _Description(NamedTuple):
    """The facts about a model that take a pass over all its words."""

    tables: list[Table]
    word_counts: dict[str, int]  # the words that a warm start kept, added and retired
    base_rate: BaseRate | None


@dataclass(frozen=True)
class Trainer:
    """Trains one model in rounds, with a checkpoint in `folder` after each."""

    model: TrainedModel
    source: ModelSource
    settings: TrainSettings
    examples: Examples
    folder: Location
    engine: Engine
    lease: Lease
    warm: WarmStart | None

    def run(self) -> Checkpoint:
        """Run the rounds that are left, and return the last checkpoint."""
        checkpoint = self._resume_or_start()
        plan = checkpoint.plan
        done = len(checkpoint.history)
        total = plan.rounds_an_epoch * self.settings.epochs
        threads = self.settings.threads or self.engine.capacity.threads(plan.replicas)
        log.info(
            "train: replicas %d, threads each %d, rounds %d, starting rate %.3g%s",
            plan.replicas,
            threads,
            total,
            plan.starting_rate,
            f", resuming after round {done}" if done else "",
        )
        # In each round, replicas request the rows for the next. So an empty round comes first.
        empty = Round(number=done, epoch=0, tokens=0, shares={})
        schedule = chain([empty], self._rounds_after(done, plan), [empty])
        result = RoundResult(local_state=checkpoint.local_state)
        with self.engine.progress.track("train", total - done) as advance:
            for round_, following in pairwise(schedule):
                started = time.monotonic()
                result = self._run_round(checkpoint, round_, following, result, threads)
                if round_ is empty:
                    continue
                checkpoint = _after_round(checkpoint, round_, result, time.monotonic() - started)
                if round_.number == total:
                    # This is committed with the last round, so a resumed run does it exactly once.
                    checkpoint = self._averaged_with_base(checkpoint, total)
                self.lease.confirm()
                checkpoint.commit(self.folder, also_keep=result.exchange_files)
                _log_round(checkpoint.history[-1], round_.number, total)
                advance()
        return checkpoint

    def _resume_or_start(self) -> Checkpoint:
        """Return the stored checkpoint. If there is none, write the initial model as the first."""
        checkpoint = find_checkpoint(self.folder)
        self.lease.confirm()
        if checkpoint:
            checkpoint.remove_the_rest(self.folder)  # a failed round may have filled the disk
            return checkpoint
        self.folder.remove()
        plan = self._plan()
        description = self._description
        shards = cut_into_shards(description.tables, self.examples.passes[0], plan.replicas)
        written = initialise(
            engine=self.engine,
            folder=self.folder,
            source=self.source,
            shards=shards,
            seed=self.settings.seed,
            warm=self.warm,
            start=self.examples.start,
        )
        parts = [written[shard.index] for shard in shards]
        checkpoint = Checkpoint(plan=plan, history=[], parts=parts, counts=description.word_counts)
        self.lease.confirm()
        checkpoint.commit(self.folder)
        return checkpoint

    def _plan(self) -> Plan:
        replicas = self.settings.replicas or self.engine.capacity.replicas
        workload = Workload.of(self.examples.passes[0])
        plan = make_plan(self.model, self.settings, replicas, workload)
        usual = usual_plan(self.model, self.settings, replicas, workload)
        if plan != usual:
            log.info(
                "train: to fit train.memory_mb, an epoch has %d rounds instead of %d",
                plan.rounds_an_epoch,
                usual.rounds_an_epoch,
            )
        return plan

    @cached_property
    def _description(self) -> _Description:
        task = partial(_describe, self.source, self.warm, self.settings.base_rate)
        description = self.engine.run_alone(task)
        if self.warm:
            counts = description.word_counts
            fate = "only exported" if self.settings.keep_base_words else "retired"
            words = (
                f"words kept {counts['words_kept']:,}, new {counts['words_new']:,}, "
                f"{fate} {counts['words_retired']:,}"
            )
            log.info("train: warm start from %s: %s", self.warm.source.location, words)
        return description

    def _rounds_after(self, done: int, plan: Plan) -> Iterator[Round]:
        return rounds(
            plan,
            self.settings,
            self.examples.passes,
            dealing=self.model.scheduling.dealing,
            after=done,
            is_mostly_new=self.warm.is_mostly_new if self.warm else lambda _: False,
        )

    def _stored(self, checkpoint: Checkpoint) -> StoredModel:
        return StoredModel(self.folder, self.model.estimated_tables, checkpoint.parts)

    def _run_round(
        self,
        checkpoint: Checkpoint,
        round_: Round,
        following: Round,
        previous: RoundResult,
        threads: int,
    ) -> RoundResult:
        """Run the tasks of a round, and refuse a result that has diverged."""
        slows_base_rows = self.warm and self.settings.base_rate < 1
        work = Replicas(
            number=round_.number,
            source=self.source,
            before=self._stored(checkpoint),
            examples=replace(self.examples, parts=()),
            threads=threads,
            base_rate=self._description.base_rate if slows_base_rows else None,
        )
        try:
            if checkpoint.plan.holds_whole_model:
                result = self._train_whole(work, round_.shares)
            else:
                result = self._train_and_merge(work, round_.shares, following.shares, previous)
            if not (result.loss.mean or 0.0) <= self.model.loss_limit():  # NaN fails too
                raise DivergenceError(f"the loss rose to {result.loss.mean:.3g}")
        except DivergenceError as error:
            cause = f"training diverged in round {round_.number} ({error})"
            advice = f"lower train.learning_rate from {self.settings.learning_rate:g}"
            raise DivergenceError(f"{cause}, and nothing was published", advice) from None
        return result

    def _train_whole(self, work: Replicas, shares: Shares) -> RoundResult:
        """Train the only replica, which holds the whole model and needs no merge."""
        if not shares:  # a very long sentence filled this round and its neighbour
            return RoundResult()
        results = self.engine.map(work.train_whole, list(shares.values()), threads=work.threads)
        loss, written = results[0]
        return RoundResult(loss, written)

    def _train_and_merge(
        self, work: Replicas, shares: Shares, next_shares: Shares, previous: RoundResult
    ) -> RoundResult:
        """Train each replica on its share, merge them, and prepare the rows for the next shares."""
        replicas = sorted({*shares, *next_shares})
        if not replicas:
            return RoundResult(local_state=previous.local_state)
        assignments = [
            Assignment(
                share=shares.get(replica),
                inbox=previous.inboxes.get(replica, ()),
                local_state=previous.local_state.get(replica),
                next_share=next_shares.get(replica),
            )
            for replica in replicas
        ]
        uploads = self.engine.map(work.train_working_set, assignments, threads=work.threads)
        merged, downloads = self._merge(work, [upload.file for upload in uploads], len(shares))

        local_state = dict(previous.local_state)
        inboxes = {}
        for place, (replica, upload) in enumerate(zip(replicas, uploads, strict=True)):
            if upload.local_state:
                local_state[replica] = upload.local_state
            next_ids = upload.file.cut(0, 1)
            next_rows = [download.cut(place, place + 1) for download in downloads]
            inboxes[replica] = [next_ids, *next_rows]
        return RoundResult(
            loss=sum((upload.loss for upload in uploads), Loss()),
            written=together([upload.owned for upload in uploads]) | merged,
            local_state=local_state,
            inboxes=inboxes,
            uploaded=sum(upload.file.size for upload in uploads),
        )

    def _merge(
        self, work: Replicas, uploads: Sequence[Piece], trained_replicas: int
    ) -> tuple[Written, list[Piece]]:
        """Run the merge tasks. Return the new shards, and each task's file of requested rows.

        The result does not depend on how the shards are grouped, so that may follow the cluster.
        """
        shards = work.before.shared
        costs = []
        for shard in shards:
            size = sum(upload.segments[1 + shard.index].size for upload in uploads)
            if not trained_replicas:  # requests have no deltas beside them
                size = size * shard.table.columns // 4
            costs.append(size + shard.size / 8)
        count = max(self.engine.capacity.cores, math.ceil(sum(costs) / UPLOAD_BYTES_A_MERGE))
        groups = [
            (group, [upload.cut(group[0].index + 1, group[-1].index + 2) for upload in uploads])
            for group in divide(shards, costs, count)
        ]
        task = MergeTask(
            number=work.number,
            before=work.before,
            rule=self.settings.merge,
            replicas=trained_replicas,
            base_rate=work.base_rate,
        )
        results = self.engine.map(task, groups)
        merged = together([written for written, _ in results])
        return merged, [download for _, download in results]

    def _averaged_with_base(self, checkpoint: Checkpoint, number: int) -> Checkpoint:
        """End a short warm run with the weighted mean of its model and the base model."""
        if not self.warm or not self.warm.base_weight:
            return checkpoint
        trained = self._stored(checkpoint)
        averaged = average_with_base(self.engine, self.source, trained, number, self.warm)
        return checkpoint.with_parts(averaged)


def _describe(source: ModelSource, warm: WarmStart | None, base_rate: float) -> _Description:
    model: TrainedModel = source.open()
    tables = model.tables()
    if not warm:
        return _Description(tables, word_counts={}, base_rate=None)
    word_counts, slowed = warm.match_words(model, base_rate)
    return _Description(tables, word_counts, slowed)


def _after_round(
    before: Checkpoint, round_: Round, result: RoundResult, seconds: float
) -> Checkpoint:
    record = RoundRecord(
        epoch=round_.epoch,
        loss=result.loss.mean,
        examples=result.loss.examples,
        tokens=round_.tokens,
        seconds=round(seconds, 3),
        bytes_uploaded=result.uploaded,
    )
    changes = {"history": [*before.history, record], "local_state": result.local_state}
    return before.with_parts(result.written).model_copy(update=changes)


def _log_round(record: RoundRecord, number: int, total: int) -> None:
    loss = "none" if record.loss is None else f"{record.loss:.4f}"
    speed = f"{record.tokens / max(record.seconds, 1e-3):,.0f}"
    log.info(f"train: round {number}/{total}, epoch {record.epoch}, loss {loss}, {speed} words/s")
