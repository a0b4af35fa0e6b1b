"""Chooses the number of rounds and the rate, and estimates the memory and traffic that follow."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from wordkiln.config.sections import TrainSettings
from wordkiln.kernels.table_layout import padded_width
from wordkiln.storage.parts import Part
from wordkiln.training.balance import merge_tasks, work_of
from wordkiln.training.exchange import row_bytes
from wordkiln.training.model import Model, TrainedModel
from wordkiln.training.schedule import Plan
from wordkiln.training.stored_model import largest_shard_rows
from wordkiln.training.tables import Table

# A failure loses one round, so even one replica's rounds are bounded. A checkpoint costs more for a
# larger model, so the bound grows with its rows.
_ROUND_TOKENS_ALONE = 50_000_000
_ROUND_TOKENS_A_ROW = 15
SMALLEST_SLOW_CHECKPOINT = 64 << 20  # bytes
_PRODUCTS_A_CHECKPOINT_BYTE = 200  # so that checkpoints take under a tenth of the time
# docs/explanation/training.md gives the formulas in which these stand.
_FEWEST_ROUNDS = 1.5
_ROUNDS_A_REPLICA = 0.4
_FEWEST_ROUNDS_LIMIT = 16
_MOST_ROUNDS_A_ROOT = 10  # of the replicas; it raises a model's own bound
_CHEAP_ROUNDS = 5  # few replicas can afford more merges
_TOKENS_A_CHEAP_ROUND = 3_000_000
_TOKENS_A_WORD_A_ROUND = 150
_TOKENS_A_WORD_AT_FULL_RATE = 250
_FEWEST_TOKENS_A_SHARE = 4000
_HIGHEST_RATE_SCALE = 1.8
_REPLICAS_AT_HIGHEST_RATE = 16
_BYTES_A_WORD = 36  # a worker's counts, lookup index and sampling tables
_BYTES_A_WORKING_ROW = 40  # a replica's ids, routes and sampling tables


class Workload(NamedTuple):
    """The size of one pass over the examples."""

    tokens: int
    chunks: int
    examples: int = 0

    @staticmethod
    def of(parts: Sequence[Part]) -> "Workload":
        return Workload(
            tokens=sum(part.tokens for part in parts),
            chunks=sum(part.chunks for part in parts),
            examples=sum(part.examples for part in parts),
        )


class RoundSize(NamedTuple):
    """The expected size of a round."""

    rows: int  # in a replica's working set
    replica_bytes: int
    merge_bytes: int
    merge_tasks: int
    exchanged_bytes: int  # that replicas and merge tasks write for each other


def make_plan(model: TrainedModel, train: TrainSettings, replicas: int, size: Workload) -> Plan:
    """Plan a run. With `train.memory_mb`, shorten its rounds until they fit or are the shortest."""
    plan = usual_plan(model, train, replicas, size)

    def fits(candidate: Plan) -> bool:
        return not train.memory_mb or task_bytes(model, candidate, size) <= train.memory_mb * 2**20

    if fits(plan):
        return plan
    smallest = smallest_plan(model, plan, size)
    counts = range(plan.rounds_an_epoch, smallest.rounds_an_epoch)
    first = bisect_left(counts, True, key=lambda count: fits(_with_rounds(plan, count)))
    return _with_rounds(plan, counts[first]) if first < len(counts) else smallest


def smallest_plan(model: TrainedModel, plan: Plan, size: Workload) -> Plan:
    """Return the form of this plan that needs the least memory: usually one chunk a share."""
    shortest = _with_rounds(plan, math.ceil(size.chunks / plan.replicas))
    return min(plan, shortest, key=lambda candidate: task_bytes(model, candidate, size))


def usual_plan(model: TrainedModel, train: TrainSettings, replicas: int, size: Workload) -> Plan:
    """Choose the rounds and the rate that train best, whatever memory they need."""
    scheduling = model.scheduling
    replicas = min(replicas, size.chunks)
    if replicas == 1:
        rows = sum(table.rows for table in _shared(model))
        longest = max(_ROUND_TOKENS_ALONE / scheduling.token_cost, _ROUND_TOKENS_A_ROW * rows)
        rounds = min(math.ceil(size.tokens / longest), size.chunks)
        epochs = _epochs_a_checkpoint(model, size) if rounds == 1 else 1
        return Plan(1, rounds, train.learning_rate, holds_whole_model=True, epochs_a_round=epochs)
    # The more often a word occurs, the further the replicas drift apart between two merges.
    tokens_a_word = size.tokens / len(model.vocabulary)
    root = math.sqrt(replicas)
    fewest = min(_FEWEST_ROUNDS + _ROUNDS_A_REPLICA * replicas, _FEWEST_ROUNDS_LIMIT)
    most = max(scheduling.most_rounds, _MOST_ROUNDS_A_ROOT * root)
    wanted = min(root * tokens_a_word / _TOKENS_A_WORD_A_ROUND, most / train.epochs)
    wanted = max(fewest, wanted) * scheduling.merge_frequency
    wanted = min(wanted, size.tokens / replicas / _FEWEST_TOKENS_A_SHARE)
    cheap = min(_CHEAP_ROUNDS, size.tokens / _TOKENS_A_CHEAP_ROUND)
    rounds = min(round(max(fewest, wanted, cheap)), size.chunks // replicas)
    # A higher rate makes up for the progress that merging loses. On a large corpus it adds noise.
    scale = min(replicas, _REPLICAS_AT_HIGHEST_RATE) ** scheduling.rate_exponent
    scale *= min(1, _TOKENS_A_WORD_AT_FULL_RATE / tokens_a_word) ** 0.2
    return Plan(replicas, rounds, train.learning_rate * min(max(scale, 1), _HIGHEST_RATE_SCALE))


def round_size(model: TrainedModel, plan: Plan, size: Workload) -> RoundSize:
    """Estimate the rows, memory and traffic of one round of a plan."""
    # Chunks are not split, so a share may have one more than the average.
    fraction = math.ceil(size.chunks / (plan.replicas * plan.rounds_an_epoch)) / size.chunks
    all_rows = 0.0
    merged = 0.0  # what all merge tasks hold: a copy of each delta and row, and the unpacked deltas
    dense_shard = 0.0
    work = 0.0
    work_on_deltas = 0.0
    exchanged = 0.0
    held: float = model.step_bytes()
    for table in _shared(model):
        is_whole = plan.holds_whole_model or table.dense
        rows = table.rows if is_whole else min(table.rows, model.working_rows(table, fraction))
        all_rows += rows
        held += rows * 4 * padded_width(table.columns)
        if not plan.holds_whole_model:
            down, up = row_bytes(table)
            held += rows * (down + up + _BYTES_A_WORKING_ROW)
            exchanged += plan.replicas * rows * (down + up)
            merged += plan.replicas * rows * (down + 4 * up)
            work += work_of(table, deltas=plan.replicas * rows, rows=table.rows)
            work_on_deltas += work_of(table, deltas=plan.replicas * rows, rows=0)
            if table.dense:  # its shards are not cut to even out the work
                in_shard = min(rows, largest_shard_rows(table, plan.replicas))
                dense_shard = max(dense_shard, plan.replicas * in_shard * (down + 4 * up))
    merges = merge_tasks(work, plan.replicas)
    # A task that has frequent rows spends all its work on deltas, and so holds the most.
    most_deltas = min(1, work / merges / work_on_deltas) if work_on_deltas else 0
    return RoundSize(
        rows=math.ceil(all_rows),
        replica_bytes=math.ceil(held),
        merge_bytes=math.ceil(max(merged * most_deltas, dense_shard)),
        merge_tasks=merges,
        exchanged_bytes=math.ceil(exchanged),
    )


def task_bytes(model: TrainedModel, plan: Plan, size: Workload) -> int:
    """Estimate the data in the largest task of a round, be it a replica or a merge."""
    one_round = round_size(model, plan, size)
    return vocabulary_bytes(model) + max(one_round.replica_bytes, one_round.merge_bytes)


def vocabulary_bytes(model: Model) -> int:
    """Estimate what every worker holds for the vocabulary."""
    return int(model.vocabulary.words.nbytes) + _BYTES_A_WORD * len(model.vocabulary)


def _epochs_a_checkpoint(model: TrainedModel, size: Workload) -> int:
    """Rows that examples own are read and written in each step, so they need a round an epoch."""
    stored = 4 * sum(table.rows * table.columns for table in _shared(model))
    if stored < SMALLEST_SLOW_CHECKPOINT or any(table.owned for table in model.estimated_tables):
        return 1
    an_epoch = model.products_a_token() * size.tokens
    return max(1, int(_PRODUCTS_A_CHECKPOINT_BYTE * stored / max(1, an_epoch)))


def _with_rounds(plan: Plan, count: int) -> Plan:
    return replace(plan, rounds_an_epoch=count, holds_whole_model=False, epochs_a_round=1)


def _shared(model: Model) -> list[Table]:
    return [table for table in model.estimated_tables if not table.owned]
