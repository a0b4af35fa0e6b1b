"""What Spark adds to a job and to a task, as options for cluster.py. The tasks do nothing.

The executors must be processes of their own, so that the driver's time can be told from theirs.
"""

import argparse
import os
import time
from statistics import median

import psutil

from wordkiln.engines.spark.classic import ClassicEngine

_MANY = 64
_WARM_UP_JOBS = 60  # the JVM compiles as it runs
_JOBS = 30


def _driver_seconds() -> float:
    """Processor time of this process and of its JVM."""
    processes = [psutil.Process(), *psutil.Process().children()]
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def _measure(engine: ClassicEngine, tasks: int, jobs: int) -> tuple[float, float]:
    """Return the elapsed time of a job, and the driver's processor time for it."""
    elapsed = []
    used = _driver_seconds()
    for _ in range(jobs):
        started = time.perf_counter()
        engine.map(bool, range(tasks))
        elapsed.append(time.perf_counter() - started)
    return median(elapsed), (_driver_seconds() - used) / jobs


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--master", default="local-cluster[1,1,1024]", help="of one core")
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ["MASTER"] = parser.parse_args().master
    with ClassicEngine() as spark:
        _measure(spark, 4, _WARM_UP_JOBS)
        few_elapsed, few_driver = _measure(spark, 1, 4 * _JOBS)
        many_elapsed, many_driver = _measure(spark, _MANY, _JOBS // 3)
    a_task = (many_elapsed - few_elapsed) / (_MANY - 1)
    on_driver = (many_driver - few_driver) / (_MANY - 1)
    costs = {"job": few_elapsed - a_task, "task": on_driver, "worker": a_task}
    print(*(f"--{name}-ms {1e3 * seconds:.1f}" for name, seconds in costs.items()))
