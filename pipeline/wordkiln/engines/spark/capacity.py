"""What a Spark application's properties say about its executors."""

import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from wordkiln.config.sections import TrainSettings
from wordkiln.engines.base import Capacity, PythonMemory

log = logging.getLogger(__name__)

# Platforms set the maximum to thousands, so only a small one says how large the cluster will be.
_LARGEST_MEANT_MAXIMUM = 64
_GUESSED_EXECUTORS = 8  # only for splitting work into tasks
_IDLE_WORKER = 190 << 20
_IDLE_WORKER_ON_YARN = 340 << 20  # it counts the shared libraries for each process


@dataclass(frozen=True)
class Cluster:
    properties: Mapping[str, str]

    @property
    def is_local(self) -> bool:
        return self._get("master").partition("[")[0] == "local"

    @property
    def is_dynamic(self) -> bool:
        return self._get("dynamicAllocation.enabled").lower() == "true" and not self.is_local

    @property
    def variables(self) -> frozenset[str]:
        """The environment variables that the properties set on the executors."""
        prefix = "spark.executorEnv."
        return frozenset(n.removeprefix(prefix) for n in self.properties if n.startswith(prefix))

    @property
    def task_cores(self) -> float:
        return float(self._get("task.cpus", "1"))

    @property
    def executor_cores(self) -> int | None:
        """Unless it is set, a standalone executor has all the cores of its worker."""
        return int(self._get("executor.cores", "1" if self._has_containers else "0")) or None

    def capacity(
        self, executor_size: int | None, registered_cores: Callable[[], int], train: TrainSettings
    ) -> Capacity:
        """Work out the cluster's capacity. `executor_size` is an executor's cores, if known."""
        replica_cores = executor_size or train.threads or 1
        guessed_cores = (train.replicas or _GUESSED_EXECUTORS) * replica_cores
        unknown_because = None
        if not executor_size:
            cores = guessed_cores
            unknown_because = "Spark does not say its executors' size"
        elif requested := self._requested_cores(executor_size):
            cores = requested  # executors may still be starting, so the registered do not count
        elif self.is_dynamic:
            cores = guessed_cores
            unknown_because = "the cluster autoscales"
        else:
            cores = registered_cores()
        memory = self._python_memory(replica_cores)
        if memory and not memory.for_data(vocabulary=0):
            log.warning(
                "%s allows %d MB, and Python's idle workers alone take %d MB, so executors may be "
                "killed; `wordkiln plan` prints what this job needs",
                memory.setting,
                memory.allowed >> 20,
                memory.workers * memory.idle_bytes >> 20,
            )
        return Capacity(
            cores=cores,
            replica_cores=replica_cores,
            local=False,
            python_memory=memory,
            unknown_because=unknown_because,
            knows_executors=bool(executor_size),
        )

    @property
    def _has_containers(self) -> bool:
        return self._get("master").startswith(("yarn", "k8s"))

    def _requested_cores(self, size: int) -> int:
        """Return the cores that the properties ask for, or 0 if they do not say.

        A standalone master ignores executor.instances, and the other managers cores.max.
        """
        most_cores = 0 if self._has_containers else int(self._get("cores.max", "0"))
        if self.is_dynamic:
            limits = (most_cores, size * int(self._get("dynamicAllocation.maxExecutors", "0")))
            cores = min(filter(None, limits), default=0)
            return cores if cores <= size * _LARGEST_MEANT_MAXIMUM else 0
        if self._get("master").startswith("spark:"):
            return most_cores
        return most_cores or size * int(self._get("executor.instances", "0"))

    def _python_memory(self, cores: int) -> PythonMemory | None:
        """Return the memory that Python may use.

        YARN and Kubernetes kill a container that outgrows its heap by more than the overhead.
        """
        idle = _IDLE_WORKER_ON_YARN if self._get("master").startswith("yarn") else _IDLE_WORKER
        if limit := self._bytes("executor.pyspark.memory"):  # each worker gets a share
            return PythonMemory(limit // cores, "spark.executor.pyspark.memory", 1, idle)
        if not self._has_containers:
            return None
        # On Kubernetes, Spark sets this to 0.4 for Python, but only in cluster mode.
        older = self._get("kubernetes.memoryOverheadFactor") if "k8s" in self._get("master") else ""
        share = float(self._get("executor.memoryOverheadFactor", older or "0.1"))
        least = self._bytes("executor.minMemoryOverhead", "384m")
        usual = max(least, int(share * self._bytes("executor.memory", "1g")))
        return PythonMemory(
            allowed=self._bytes("executor.memoryOverhead") or usual,
            setting="spark.executor.memoryOverhead",
            workers=max(1, int(cores / self.task_cores)),
            idle_bytes=idle,
        )

    def _bytes(self, name: str, default: str = "0") -> int:
        """Read a size, which Spark has checked already. Without a unit, it is in MiB."""
        number, unit = re.findall(r"(\d+)([bkmgtp]?)", self._get(name, default).lower())[0]
        return int(number) << 10 * "bkmgtp".index(unit or "m")

    def _get(self, name: str, default: str = "") -> str:
        return self.properties.get(f"spark.{name}", default).strip()
