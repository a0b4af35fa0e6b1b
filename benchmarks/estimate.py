"""The size and the time of a run that is too large to try, with English word frequencies.

The sizes are the planner's. For the time, cluster.py times a small run with the same dimensions and
executors, and each kind of work is scaled by what it grows with. Threads are taken to scale fully.
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa

from cluster import REPLICAS, STEPS, TOKENS, add_network_options, network_of, timed_run
from generated import expected_counts, write_corpus
from harness import print_rows
from timed_engine import Cost, Job
from wordkiln.config.loading import read_assignments
from wordkiln.corpus.examples.sentences import chunk_tokens
from wordkiln.engines.base import Capacity
from wordkiln.storage.location import Location
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.training.balance import work_of
from wordkiln.training.exchange import row_bytes
from wordkiln.training.model import build_model
from wordkiln.training.planner import Workload, make_plan, round_size, vocabulary_bytes
from wordkiln.workflow.configuration import build_settings

_SPREAD_JOBS = ("initialise.<locals>.cold", "stage_vectors.<locals>.write")


class Run:
    """The amounts of work in a run."""

    def __init__(self, assignments: list[str], vocabulary: Vocabulary, replicas: int) -> None:
        settings = build_settings(read_assignments(assignments))
        self.model = model = build_model(settings.model, vocabulary)
        self.tokens = int(vocabulary.counts.sum())
        size = Workload(self.tokens, self.tokens // chunk_tokens(self.tokens))
        self.plan = make_plan(model, settings.train, replicas, size)
        self.round = round_size(model, self.plan, size)
        self.rounds = self.plan.rounds_an_epoch * settings.train.epochs
        self.products = model.products_a_token() * self.tokens * settings.train.epochs
        self.stored = 4 * sum(table.rows * table.columns for table in model.tables())
        table = model.tables()[0]
        deltas = self.round.exchanged_bytes / sum(row_bytes(table))
        self.merge_work = work_of(table, deltas, self.stored / 4 / table.columns)


def _total(jobs: list[Job], step: str) -> Cost:
    tasks = [task for job in jobs if STEPS.get(job.step) == step for task in job.tasks]
    return Cost(*map(sum, zip(*tasks, strict=True)))


def _times(cost: Cost, factor: float) -> Cost:
    return Cost(*(factor * amount for amount in cost))


def _spread(step: str, cost: Cost, tasks: int, threads: int = 1) -> Job:
    return Job(step, [_times(cost, 1 / tasks)] * tasks, threads, driver_seconds=0)


def scaled_seconds(alone, spread, small: Run, large: Run, cluster: Capacity, network) -> dict:
    """Return each step's seconds on one core and on the cluster."""
    by_tokens = large.tokens / small.tokens
    by_words = large.stored / small.stored
    steps = _total(alone, REPLICAS).seconds
    exchange = _total(spread, REPLICAS).seconds - steps
    exchanged = large.round.exchanged_bytes
    of_replicas = Cost(
        seconds=steps * large.products / small.products / large.rounds
        + exchange / small.rounds * exchanged / small.round.exchanged_bytes,
        read=exchanged + _total(alone, TOKENS).written * by_tokens / large.plan.rounds_an_epoch,
    )
    of_merges = Cost(
        seconds=_total(spread, "Merges").seconds
        / small.rounds
        * large.merge_work
        / small.merge_work,
        read=exchanged + large.stored,
        written=large.stored,
    )
    tokens = _times(_total(alone, TOKENS), by_tokens)
    threads = cluster.replica_cores
    single = [job for job in spread if job.step not in STEPS and job.step != "_probe" and job.tasks]

    def path(job: Job) -> float:
        return job.path(cluster, network)

    def by_size(job: Job) -> Job:
        if job.step in _SPREAD_JOBS:
            whole = Cost(*map(sum, zip(*job.tasks, strict=True)))
            return _spread(job.step, _times(whole, by_words), cluster.cores)
        return Job(job.step, [_times(task, by_words) for task in job.tasks], 1, driver_seconds=0)

    in_rounds = [job for job in spread if STEPS.get(job.step) in (REPLICAS, "Merges")]
    driver_a_round = sum(job.driver_seconds for job in in_rounds) / small.rounds
    rest = (job for job in alone if job.step not in STEPS)
    return {
        TOKENS: (tokens.seconds, path(_spread(TOKENS, tokens, cluster.cores))),
        REPLICAS: (
            steps * large.products / small.products,
            large.rounds * path(_spread(REPLICAS, of_replicas, cluster.executors, threads)),
        ),
        "Merges": (
            0,
            large.rounds * path(_spread("Merges", of_merges, large.round.merge_tasks, threads)),
        ),
        "Export and single tasks": (
            by_words * sum(task.seconds for job in rest for task in job.tasks),
            sum(path(by_size(job)) for job in single),
        ),
        "The driver, in rounds": (0, large.rounds * driver_a_round * by_words),
    }


def _print_sizes(run: Run) -> None:
    figures = {
        "Rounds": run.rounds,
        "Tokens in a share": run.tokens / run.plan.replicas / run.plan.rounds_an_epoch,
        "Rows in a working set": run.round.rows,
        "Merge tasks": run.round.merge_tasks,
        "Model, MB": run.stored / 1e6,
        "Vocabulary in a worker, MB": vocabulary_bytes(run.model) / 1e6,
        "Replica, MB": run.round.replica_bytes / 1e6,
        "Merge task, MB": run.round.merge_bytes / 1e6,
        "Written for the exchange in a round, MB": run.round.exchanged_bytes / 1e6,
    }
    print_rows(["What", "Size"], ([name, f"{value:,.0f}"] for name, value in figures.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="a folder for the small run")
    parser.add_argument("--tokens", type=int, default=10**11)
    parser.add_argument("--words", type=int, default=10**7)
    parser.add_argument("--executors", type=int, default=64)
    parser.add_argument("--cores", type=int, default=16, help="of an executor")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    add_network_options(parser)
    given = parser.parse_args()
    changes = ["model.dim=300", *given.set]
    given.corpus = str(given.work / "corpus")
    if not Path(given.corpus).exists():
        write_corpus(Path(given.corpus), tokens=40_000_000, words=400_000)
    # The text has no meaning, so none is held out, or a gate would refuse the model.
    short = [*changes, "train.epochs=1", "vocabulary.min_count=1", "vocabulary.held_out=0"]
    on_one_core, version = timed_run(given, 1, 1, *short)
    on_all, _ = timed_run(given, given.executors, 1, *short, f"train.replicas={given.executors}")
    sample = Run(short, Vocabulary.read(Location.parse(version)), given.executors)
    words = pa.array(np.arange(given.words)).cast(pa.string())
    whole = Run(
        changes, Vocabulary(words, expected_counts(given.tokens, given.words)), given.executors
    )
    _print_sizes(whole)

    capacity = Capacity(given.executors * given.cores, given.cores, local=False)
    seconds = scaled_seconds(on_one_core, on_all, sample, whole, capacity, network_of(given))
    seconds["Total"] = tuple(map(sum, zip(*seconds.values(), strict=True)))
    rows = (
        [step, f"{alone / 3600:.1f}", f"{path / 60:.1f}", f"{alone / path / capacity.cores:.0%}"]
        for step, (alone, path) in seconds.items()
    )
    print()
    print_rows(["Step", "One core, hours", "The cluster, minutes", "Efficiency"], rows)
