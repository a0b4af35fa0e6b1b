"""Estimates how long training takes on a cluster, and chooses the number of replicas by that.

The rates are constants, so that the choice does not depend on how busy a machine happens to be.
benchmarks/cluster.py and benchmarks/spark_costs.py measure them.
"""

from wordkiln.config.sections import TrainSettings
from wordkiln.engines.base import Capacity
from wordkiln.training.model import TrainedModel
from wordkiln.training.planner import Workload, make_plan, round_size, task_bytes
from wordkiln.training.schedule import Plan

_SECONDS_A_PRODUCT = 1.5e-10
_SECONDS_A_BYTE_EXCHANGED = 6e-9  # to choose, round and merge rows, on one core
_SECONDS_A_BYTE_STORED = 1e-9
_LINK_BYTES_A_SECOND = 1.25e9  # 10 Gbit/s
_SECONDS_A_JOB = 0.05
_SECONDS_A_TASK = 0.003  # on the driver
_AS_GOOD = 1.05  # fewer replicas are chosen if they take at most this much longer


def training_seconds(
    model: TrainedModel, plan: Plan, size: Workload, epochs: int, threads: int
) -> float:
    """Estimate the time of all rounds, if each replica has its threads to itself."""
    products = model.products_a_token() * size.tokens * epochs
    steps = products * _SECONDS_A_PRODUCT / (plan.replicas * threads)
    stored = 4 * sum(table.rows * table.columns for table in model.estimated_tables)
    moved = 2 * stored / plan.replicas  # read and written, by each executor
    computing = moved * _SECONDS_A_BYTE_STORED
    scheduling = _SECONDS_A_JOB + plan.replicas * _SECONDS_A_TASK
    if not plan.holds_whole_model:
        one_round = round_size(model, plan, size)
        exchanged = one_round.exchanged_bytes / plan.replicas
        moved += 2 * exchanged
        computing += exchanged * _SECONDS_A_BYTE_EXCHANGED
        scheduling += _SECONDS_A_JOB + one_round.merge_tasks * _SECONDS_A_TASK
    a_round = computing / threads + moved / _LINK_BYTES_A_SECOND + scheduling
    return steps + a_round * plan.rounds_an_epoch * epochs


def choose_replicas(
    model: TrainedModel, train: TrainSettings, size: Workload, capacity: Capacity
) -> int:
    """Return `train.replicas`, or else the count that is fastest, up to one for each executor.

    More replicas need more rounds to learn as much. On a small corpus, those cost more time than
    the further executors save.
    """
    if train.replicas or (executors := capacity.replicas) == 1:
        return train.replicas or 1
    threads = train.threads or capacity.replica_cores
    counts = {executors, *(round(2 ** (step / 2)) for step in range(2 * executors.bit_length()))}
    plans = [make_plan(model, train, count, size) for count in sorted(counts) if count <= executors]
    if capacity.python_memory:  # a working set shrinks as replicas are added
        limit, _ = capacity.python_memory
        plans = [plan for plan in plans if task_bytes(model, plan, size) <= limit] or plans[-1:]
    seconds = [training_seconds(model, plan, size, train.epochs, threads) for plan in plans]
    timed = zip(plans, seconds, strict=True)
    return next(plan.replicas for plan, taken in timed if taken <= _AS_GOOD * min(seconds))
