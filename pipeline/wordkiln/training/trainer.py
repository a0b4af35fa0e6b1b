"""The driver's loop: start or resume, run the tasks of each round, and commit it.

The driver holds no weights. It starts the tasks, and tells each where its input lies.
"""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, islice, pairwise
from typing import NamedTuple

from wordkiln.config.sections import TrainSettings
from wordkiln.corpus.examples.example_files import Examples
from wordkiln.engines.base import Engine
from wordkiln.storage.lease import Lease
from wordkiln.storage.location import Location
from wordkiln.storage.parts import Part
from wordkiln.training.balance import SHARES_SAMPLED, Layout, balanced_layout
from wordkiln.training.base_rate import BaseRate
from wordkiln.training.checkpoint import Checkpoint, RoundRecord, find_checkpoint
from wordkiln.training.duration import choose_replicas
from wordkiln.training.exchange import Inbox, Outbox, deliver
from wordkiln.training.initial_values import average_with_base, initialise
from wordkiln.training.merge import MergeTask
from wordkiln.training.model import Loss, TrainedModel
from wordkiln.training.model_source import ModelSource
from wordkiln.training.planner import Workload, make_plan, usual_plan
from wordkiln.training.replica import Assignment, Replicas, rows_of_share
from wordkiln.training.schedule import Plan, Round, Share, Shares, rounds
from wordkiln.training.stored_model import (
    DivergenceError,
    StoredModel,
    Written,
    cut_into_shards,
    together,
)
from wordkiln.training.tables import Table
from wordkiln.training.warm_start import WarmStart

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RoundResult:
    """The loss of a round, and the files that its tasks wrote."""

    loss: Loss = field(default_factory=Loss)
    written: Written = field(default_factory=dict)
    local_state: dict[int, Part] = field(default_factory=dict)  # by replica
    inboxes: dict[int, Inbox] = field(default_factory=dict)  # for the next round
    uploaded: int = 0

    @property
    def exchange_files(self) -> set[str]:
        return set().union(*(inbox.paths for inbox in self.inboxes.values()))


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

    def threads(self, plan: Plan) -> int:
        return self.settings.threads or self.engine.capacity.threads(plan.replicas)

    def run(self) -> Checkpoint:
        """Run the rounds that are left, and return the last checkpoint."""
        checkpoint = self._resume_or_start()
        plan = checkpoint.plan
        done = len(checkpoint.history)
        total = plan.rounds(self.settings.epochs)
        threads = self.threads(plan)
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
        with (
            self.engine.progress.track("train", total - done) as advance,
            self.engine.chores() as chores,
        ):
            for round_, following in pairwise(schedule):
                started = time.monotonic()
                result = self._run_round(checkpoint, round_, following, result, threads)
                if round_ is empty:
                    continue
                checkpoint = _after_round(checkpoint, round_, result, time.monotonic() - started)
                if round_.number == total:
                    # This is committed with the last round, so a resumed run does it exactly once.
                    checkpoint = self._averaged_with_base(checkpoint, total)
                chores.wait()
                self.lease.confirm()
                checkpoint.write(self.folder)
                chores.start(
                    partial(checkpoint.remove_superseded, self.folder, result.exchange_files)
                )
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
        shards, merges = self._layout(plan)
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
        checkpoint = Checkpoint(
            plan=plan, history=[], parts=parts, counts=description.word_counts, merges=merges
        )
        self.lease.confirm()
        checkpoint.write(self.folder)
        checkpoint.remove_the_rest(self.folder)
        return checkpoint

    def _plan(self) -> Plan:
        workload = Workload.of(self.examples.passes[0])
        capacity = self.engine.capacity
        replicas = choose_replicas(self.model, self.settings, workload, capacity)
        if not self.settings.replicas and replicas < capacity.executors:
            log.info(
                "train: uses %d of the %d executors, because more would not be faster",
                replicas,
                capacity.executors,
            )
        plan = make_plan(self.model, self.settings, replicas, workload)
        usual = usual_plan(self.model, self.settings, replicas, workload)
        if plan != usual:
            log.info(
                "train: to fit train.memory_mb, an epoch has %d rounds instead of %d",
                plan.rounds_an_epoch,
                usual.rounds_an_epoch,
            )
        return plan

    def _layout(self, plan: Plan) -> Layout:
        tables = self._description.tables
        if plan.holds_whole_model:
            return Layout(cut_into_shards(tables, self.examples.passes[0]), merges=[])
        shares = (
            share for round_ in self._rounds_after(0, plan) for share in round_.shares.values()
        )
        sample = list(islice(shares, SHARES_SAMPLED))
        task = partial(_balance, self.source, self.examples, plan.replicas, sample)
        return self.engine.run_alone(task)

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
            merges=checkpoint.merges,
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
                inbox=previous.inboxes.get(replica),
                local_state=previous.local_state.get(replica),
                next_share=next_shares.get(replica),
            )
            for replica in replicas
        ]
        uploads = self.engine.map(work.train_working_set, assignments, threads=work.threads)
        own_ids, *for_merges = deliver([upload.outbox for upload in uploads])
        merged, downloads = self._merge(work, for_merges, len(shares))
        next_rows = deliver(downloads)

        local_state = dict(previous.local_state)
        inboxes = {}
        for place, (replica, upload) in enumerate(zip(replicas, uploads, strict=True)):
            if upload.local_state:
                local_state[replica] = upload.local_state
            next_ids = Inbox([upload.outbox.path], own_ids.segments[place : place + 1])
            inboxes[replica] = next_ids + next_rows[place]
        return RoundResult(
            loss=sum((upload.loss for upload in uploads), Loss()),
            written=together([upload.owned for upload in uploads]) | merged,
            local_state=local_state,
            inboxes=inboxes,
            uploaded=sum(upload.outbox.size for upload in uploads),
        )

    def _merge(
        self, work: Replicas, inboxes: Sequence[Inbox], trained_replicas: int
    ) -> tuple[Written, list[Outbox]]:
        """Run the merge tasks. Return the new shards, and each task's file of requested rows."""
        task = MergeTask(
            number=work.number,
            before=work.before,
            rule=self.settings.merge,
            replicas=trained_replicas,
            threads=work.threads,
            base_rate=work.base_rate,
        )
        ends = [*work.merges[1:], len(work.before.shared)]
        items = list(zip(work.merges, ends, inboxes, strict=True))
        results = self.engine.map(task, items, threads=work.threads)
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


def _balance(
    source: ModelSource, examples: Examples, replicas: int, shares: Sequence[Share]
) -> Layout:
    model: TrainedModel = source.open()
    working_sets = [rows_of_share(model, examples, share)[1] for share in shares]
    return balanced_layout(model.tables(), examples.passes[0], replicas, working_sets)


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
