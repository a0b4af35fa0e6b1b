"""How many replicas and threads a cluster has room for, and how a task asks for its cores."""

from dataclasses import dataclass

from pyspark import SparkContext
from pyspark.resource import ResourceProfile, ResourceProfileBuilder, TaskResourceRequests


@dataclass(frozen=True)
class Capacity:
    cores: int  # in the whole application
    replica_cores: int  # the most that one task can have
    local: bool

    @property
    def replicas(self) -> int:
        return max(1, self.cores // self.replica_cores)

    def threads(self, replicas: int) -> int:
        """Replicas share the cores evenly, as far as one executor allows."""
        return max(1, min(self.replica_cores, self.cores // replicas))


def measure_capacity(context: SparkContext) -> Capacity:
    conf = context.getConf()
    if _is_local(context):
        return Capacity(context.defaultParallelism, context.defaultParallelism, local=True)
    executor_cores = int(conf.get("spark.executor.cores", "0"))
    # Executors may still be starting, so what was asked for counts before what has arrived.
    requested = int(conf.get("spark.executor.instances", "0")) * executor_cores
    cores = int(conf.get("spark.cores.max", "0")) or requested or context.defaultParallelism
    return Capacity(cores, executor_cores or _task_cores(context), local=False)


def profile_for(context: SparkContext, capacity: Capacity, threads: int) -> ResourceProfile | None:
    """A request for a core a thread, where the cluster manager takes one and tasks get fewer."""
    cores = min(threads, capacity.replica_cores)
    if capacity.local or cores <= _task_cores(context):
        return None
    return ResourceProfileBuilder().require(TaskResourceRequests().cpus(cores)).build


def _is_local(context: SparkContext) -> bool:
    return str(context.master).partition("[")[0] == "local"


def _task_cores(context: SparkContext) -> int:
    return max(1, int(float(context.getConf().get("spark.task.cpus", "1"))))  # may be a decimal
