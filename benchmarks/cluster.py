"""The longest path of a whole run on a cluster, against the same run on one core.

Each task runs alone and is timed, so two cores can measure any cluster. Then the path gets each
task's bytes at the speed of the links, and Spark's costs, which spark_costs.py measures.
Both runs are kept in the folder, so another call with other links does not repeat them.
"""

import logging
import os
import pickle
import zlib
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import wordkiln
from harness import make_parser, print_rows, read_options, scores_of
from timed_engine import Job, Network, TimedEngine
from wordkiln.config.loading import read_assignments
from wordkiln.engines.base import Capacity
from wordkiln.workflow import runner
from wordkiln.workflow.configuration import build_settings

TOKENS = "Tokens and ids"
REPLICAS = "Replicas"
STEPS = {
    **dict.fromkeys(("tokenize", "repeats", "drop repeats", "count", "encode"), TOKENS),
    **dict.fromkeys(("Replicas.train_whole", "Replicas.train_working_set"), REPLICAS),
    "MergeTask": "Merges",
}
_OTHER = "Export and single tasks"
_DRIVER = "The driver"


def _run(values: dict, executors: int, cores: int) -> tuple[list[Job], str]:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    # More threads would only take turns. A task's time is divided by its cores instead.
    os.sched_setaffinity(0, list(os.sched_getaffinity(0))[:1])
    with TimedEngine(executors, cores) as engine:
        version = runner.run("export", build_settings(values), engine)
        return engine.finish(), version.folder.path


def timed_run(options, executors: int, cores: int, *assignments: str) -> tuple[list[Job], str]:
    """Return the jobs and the version of a run in a process of its own, or of an earlier call."""
    workload = zlib.crc32(repr([options.corpus, *assignments]).encode())
    output = options.work / f"{executors}x{cores}-{workload:08x}"
    record = output.with_suffix(".pickle")
    if not record.exists():
        if output.exists():
            raise SystemExit(f"error: {output} is of an unfinished run; delete it")
        values = read_assignments(assignments)
        values |= {"input.paths": options.corpus, "output.folder": str(output)}
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            record.write_bytes(pickle.dumps(pool.submit(_run, values, executors, cores).result()))
    return pickle.loads(record.read_bytes())


def seconds_by_step(jobs: list[Job], capacity: Capacity, network: Network) -> dict[str, float]:
    seconds = defaultdict(float)
    for job in jobs:
        seconds[_DRIVER] += job.driver_seconds
        if job.tasks:
            seconds[STEPS.get(job.step, _OTHER)] += job.path(capacity, network)
    return seconds | {"Total": sum(seconds.values())}


def _on_one_core(jobs: list[Job]) -> dict[str, float]:
    seconds = seconds_by_step(jobs, Capacity(1, 1, local=True), Network())
    chores = sum(job.chore_seconds for job in jobs)
    return seconds | {name: seconds[name] + chores for name in (_DRIVER, "Total")}


def _row(step: str, cores: int, alone: dict, work: dict, *paths: dict) -> list[str]:
    cells = [step, f"{alone[step]:.1f}" if step in alone else "", f"{work.get(step, 0):.1f}"]
    for path in paths:
        speed_up = alone.get(step, 0) / path[step]
        gain = f"{speed_up:.1f}×, {speed_up / cores:.0%}" if speed_up else ""
        cells += [f"{path[step]:.1f}", gain]
    return cells


def add_network_options(parser) -> None:
    parser.add_argument("--gbits", type=float, default=10, help="each executor's link")
    parser.add_argument("--store-gbits", type=float, default=float("inf"), help="the store's link")
    for name, usual in {"job": 37.6, "task": 3.2, "worker": 9.0}.items():
        parser.add_argument(f"--{name}-ms", type=float, default=usual, help="from spark_costs.py")


def network_of(options) -> Network:
    return Network(
        bytes_a_second=options.gbits * 1e9 / 8,
        store_bytes_a_second=options.store_gbits * 1e9 / 8,
        job_seconds=options.job_ms / 1e3,
        task_seconds=options.task_ms / 1e3,
        worker_seconds=options.worker_ms / 1e3,
    )


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("--work", type=Path, required=True, help="a folder for the runs")
    parser.add_argument("--executors", type=int, default=64)
    parser.add_argument("--cores", type=int, default=1, help="of an executor")
    parser.add_argument("--replicas", type=int, help="by default, as a run chooses")
    add_network_options(parser)
    given = parser.parse_args()
    _, suite = read_options(given)
    given.work.mkdir(parents=True, exist_ok=True)
    replicas = [f"train.replicas={given.replicas}"] if given.replicas else []
    cluster = Capacity(given.executors * given.cores, given.cores, local=False)
    alone, first = timed_run(given, 1, 1, *given.set)
    spread, second = timed_run(given, given.executors, given.cores, *given.set, *replicas)
    columns = [
        _on_one_core(alone),
        _on_one_core(spread),
        seconds_by_step(spread, cluster, Network()),
        seconds_by_step(spread, cluster, network_of(given)),
    ]
    steps = [*dict.fromkeys(STEPS.values()), _OTHER, _DRIVER, "Total"]
    gain = "Speed-up, efficiency"
    heading = [
        "Seconds",
        "One core",
        "All tasks",
        "Longest path",
        gain,
        "With Spark and links",
        gain,
    ]
    print_rows(
        heading, (_row(step, cluster.cores, *columns) for step in steps if step in columns[2])
    )
    if suite:
        scores = [scores_of(wordkiln.load(version), suite) for version in (first, second)]
        rows = ([name, *(f"{of_run[name]:.3f}" for of_run in scores)] for name in scores[0])
        print()
        print_rows(["Score", "One core", "The cluster"], rows)
