"""What a Spark application's properties say about its executors."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from wordkiln.config.sections import TrainSettings
from wordkiln.engines.base import Capacity

# Platforms set the maximum to thousands, so only a small one says how large the cluster will be.
_LARGEST_MEANT_MAXIMUM = 64
_GUESSED_EXECUTORS = 8  # only for splitting work into tasks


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
        self, each: int | None, registered_cores: Callable[[], int], train: TrainSettings
    ) -> Capacity:
        """`each` is the number of cores of an executor, if that is known."""
        if each and (cores := self._requested_cores(each)):
            unknown = None  # executors may still be starting, so the registered ones do not count
        elif each and not self.is_dynamic:
            cores, unknown = registered_cores(), None
        else:
            unknown = "the cluster autoscales" if each else "Spark does not say its executors' size"
            cores = (train.replicas or _GUESSED_EXECUTORS) * (each or train.threads or 1)
        replica_cores = each or train.threads or 1
        memory = self._python_memory(replica_cores)
        return Capacity(cores, replica_cores, False, memory, unknown, knows_executors=bool(each))

    @property
    def _has_containers(self) -> bool:
        return self._get("master").startswith(("yarn", "k8s"))

    def _requested_cores(self, each: int) -> int:
        """A standalone master ignores executor.instances, and the other managers cores.max."""
        most_cores = 0 if self._has_containers else int(self._get("cores.max", "0"))
        if self.is_dynamic:
            limits = (most_cores, each * int(self._get("dynamicAllocation.maxExecutors", "0")))
            cores = min(filter(None, limits), default=0)
            return cores if cores <= each * _LARGEST_MEANT_MAXIMUM else 0
        if self._get("master").startswith("spark:"):
            return most_cores
        return most_cores or each * int(self._get("executor.instances", "0"))

    def _python_memory(self, cores: int) -> tuple[int, str] | None:
        """YARN and Kubernetes kill a container that outgrows its heap by more than the overhead."""
        if limit := self._bytes("executor.pyspark.memory"):
            return limit // cores, "spark.executor.pyspark.memory"  # each worker gets a share
        if not self._has_containers:
            return None
        # On Kubernetes, Spark sets this to 0.4 for Python, but only in cluster mode.
        older = self._get("kubernetes.memoryOverheadFactor") if "k8s" in self._get("master") else ""
        share = float(self._get("executor.memoryOverheadFactor", older or "0.1"))
        least = self._bytes("executor.minMemoryOverhead", "384m")
        usual = max(least, int(share * self._bytes("executor.memory", "1g")))
        return self._bytes("executor.memoryOverhead") or usual, "spark.executor.memoryOverhead"

    def _bytes(self, name: str, default: str = "0") -> int:
        """Spark has checked the value. Without a unit, it is in MiB."""
        number, unit = re.findall(r"(\d+)([bkmgtp]?)", self._get(name, default).lower())[0]
        return int(number) << 10 * "bkmgtp".index(unit or "m")

    def _get(self, name: str, default: str = "") -> str:
        return self.properties.get(f"spark.{name}", default).strip()
