"""What `plan` says about a cluster: how long training takes there, and the memory to ask for."""

import math
from dataclasses import dataclass

from wordkiln.config.sections import TrainSettings
from wordkiln.training.duration import training_seconds
from wordkiln.training.footprint import Footprint
from wordkiln.training.model import Model, TrainedModel
from wordkiln.training.planner import Workload, make_plan, vocabulary_bytes
from wordkiln.workflow.resource_checks import WORKER_BYTES

_USUAL_CORES = 4  # of an executor; the most that YARN gives unless its limits were raised
_JVM_BYTES = 384 << 20  # outside the heap; Spark's own least overhead
_SECONDS_TO_START = 60  # for a cluster to schedule the executors and unpack their code


@dataclass(frozen=True)
class ClusterNeeds:
    threads: int  # of a replica, and so the cores of an executor
    seconds: float | None  # of training; none for a model that is solved in one task
    seconds_alone: float | None  # with one replica
    one_machine_would_do: bool
    spark_properties: dict[str, str]


def cluster_needs(
    model: Model, train: TrainSettings, size: Workload, needs: Footprint
) -> ClusterNeeds:
    threads = train.threads or _USUAL_CORES
    properties = _spark_properties(model, needs, threads)
    if not isinstance(model, TrainedModel):
        return ClusterNeeds(threads, None, None, False, properties)
    seconds, alone = (
        training_seconds(model, make_plan(model, train, count, size), size, train.epochs, threads)
        for count in (needs.replicas, 1)
    )
    would_do = needs.replicas > 1 and alone <= seconds + _SECONDS_TO_START
    return ClusterNeeds(threads, seconds, alone, would_do, properties)


def _spark_properties(model: Model, needs: Footprint, cores: int) -> dict[str, str]:
    """Each core keeps a Python worker, with the vocabulary, while one task holds its data."""
    worker = WORKER_BYTES + vocabulary_bytes(model)
    return {
        "spark.executor.instances": str(needs.replicas),
        "spark.executor.cores": str(cores),
        "spark.executor.memoryOverhead": _gigabytes(_JVM_BYTES + cores * worker + needs.task),
        "spark.driver.memoryOverhead": _gigabytes(_JVM_BYTES + worker + vocabulary_bytes(model)),
    }


def _gigabytes(size: int) -> str:
    return f"{math.ceil(size / 2**30)}g"
