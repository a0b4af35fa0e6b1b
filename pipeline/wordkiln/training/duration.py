"""Estimates how long training takes on a cluster, and chooses the number of replicas by that.

The rates are constants, so that the choice does not depend on how busy a machine happens to be.
benchmarks/cluster.py and benchmarks/spark_costs.py measure them.
"""

import math
from typing import NamedTuple

from wordkiln.config.sections import TrainSettings
from wordkiln.engines.base import Capacity
from wordkiln.training.model import TrainedModel
from wordkiln.training.planner import Workload, make_plan, round_size, task_bytes, vocabulary_bytes
from wordkiln.training.schedule import Plan

_SECONDS_A_PRODUCT = 1.5e-10
_SECONDS_A_BYTE_EXCHANGED = 4e-9  # for a replica to choose, restore and round rows, on one core
_SECONDS_A_BYTE_MERGED = 2e-9
_SECONDS_A_BYTE_STORED = 1e-9
_LINK_BYTES_A_SECOND = 1.25e9  # 10 Gbit/s
_SECONDS_A_JOB = 0.05
_SECONDS_A_TASK = 0.003  # on the driver
ALWAYS_FITS = 256 << 20  # a task's data; even a small container has that much to spare
_AS_GOOD = 1.05  # fewer replicas are chosen if they take at most this much longer


class _Work(NamedTuple):
    core_seconds: float
    moved: float  # bytes, to or from the store


def training_seconds(
    model: TrainedModel, plan: Plan, size: Workload, epochs: int, threads: int
) -> float:
    """Estimate the time of all rounds, if each replica has its threads to itself."""
    products = model.products_a_token() * size.tokens * epochs
    steps = products * _SECONDS_A_PRODUCT / (plan.replicas * threads)
    stored = 4 * sum(table.rows * table.columns for table in model.estimated_tables)
    rounds = plan.rounds(epochs)
    checkpoint = _Work(2 * stored * _SECONDS_A_BYTE_STORED, 2 * stored)  # read, and written
    if plan.holds_whole_model:
        return steps + rounds * _job_seconds(1, threads, checkpoint)
    one_round = round_size(model, plan, size)
    exchanged = one_round.exchanged_bytes
    exchange = _Work(exchanged * _SECONDS_A_BYTE_EXCHANGED, exchanged)
    merge = _Work(exchanged * _SECONDS_A_BYTE_MERGED, exchanged)
    of_replicas = _job_seconds(plan.replicas, threads, exchange)
    of_merges = _job_seconds(one_round.merge_tasks, threads, merge, checkpoint)
    return steps + rounds * (of_replicas + of_merges)


def _job_seconds(tasks: int, threads: int, *shared: _Work) -> float:
    """Estimate a job whose tasks have equal parts of the work, and each a link of its own."""
    alone = sum(work.core_seconds / threads + work.moved / _LINK_BYTES_A_SECOND for work in shared)
    return _SECONDS_A_JOB + tasks * _SECONDS_A_TASK + alone / tasks


def choose_replicas(
    model: TrainedModel, train: TrainSettings, size: Workload, capacity: Capacity
) -> int:
    """Return `train.replicas`, or else the count that is fastest, up to one that uses all cores.

    More replicas need more rounds to learn as much. On a small corpus, those cost more time than
    the further cores save.
    """
    if train.replicas or capacity.replicas == 1:
        return train.replicas or 1
    executors = capacity.executors
    steps = {round(2 ** (step / 2)) for step in range(2 * executors.bit_length())}
    counts = sorted(count for count in steps if count < executors)
    counts += range(executors, capacity.replicas + 1, executors)  # as many on each executor
    plans = [make_plan(model, train, count, size) for count in counts]

    def threads(plan: Plan) -> int:
        return train.threads or capacity.threads(plan.replicas)

    if memory := capacity.python_memory:  # a working set shrinks as replicas are added
        limit = max(ALWAYS_FITS, memory.for_data(vocabulary_bytes(model)))

        def fits(plan: Plan) -> bool:
            sharing = math.ceil(plan.replicas / executors)
            return sharing * task_bytes(model, plan, size) <= limit

        plans = list(filter(fits, plans)) or plans[-1:]
    seconds = [training_seconds(model, plan, size, train.epochs, threads(plan)) for plan in plans]
    timed = zip(plans, seconds, strict=True)
    return next(plan.replicas for plan, taken in timed if taken <= _AS_GOOD * min(seconds))
