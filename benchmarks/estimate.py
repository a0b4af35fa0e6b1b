"""What the planner gives for a corpus that is too large to run, with English word frequencies."""

import argparse
import time
import timeit

import numpy as np
import pyarrow as pa

from generated import expected_counts
from harness import print_rows
from wordkiln.config.loading import read_assignments
from wordkiln.corpus.examples.distinct_ids import DistinctIds
from wordkiln.corpus.examples.sentences import chunk_tokens
from wordkiln.kernels.table_layout import allocate_rows
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.training.duration import training_seconds
from wordkiln.training.exchange import Deltas, Download, routes
from wordkiln.training.merge import merge
from wordkiln.training.model import POOL_DRAWS_A_WORD, NoisePool, build_model
from wordkiln.training.planner import Workload, make_plan, round_size, vocabulary_bytes
from wordkiln.training.stored_model import cut_into_shards
from wordkiln.workflow.configuration import build_settings


def _seconds(work, *arguments):
    return min(timeit.repeat(lambda: work(*arguments), timer=time.thread_time, number=1, repeat=3))


def _seconds_a_row(table):
    """One core sends a row down, finds its delta and merges it. The rows exceed the caches."""
    rows, random = np.arange(100_000, dtype=np.int32), np.random.default_rng(0)
    stored, local = table.initial_values(len(rows), random), allocate_rows(len(rows), table.columns)
    sent = Download.take(table, stored, rows)
    seconds = _seconds(Download.take, table, stored, rows) + _seconds(sent.put, table, local, rows)
    found = (table, sent, local * np.float32(1.1), rows, rows)
    merged = (table, stored, Deltas.find(*found), "adaptive", 1)
    return (seconds + _seconds(Deltas.find, *found) + _seconds(merge, *merged)) / len(rows)


def _choose_rows(model, words, shards):
    pool = NoisePool(round(POOL_DRAWS_A_WORD * len(words)), 0)
    return list(routes(model.working_set(DistinctIds(words), pool).rows, shards))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=10**11)
    parser.add_argument("--words", type=int, default=10**7)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    given = parser.parse_args()
    settings = build_settings(read_assignments(["model.dim=300", "train.replicas=64", *given.set]))
    words = pa.array(np.arange(given.words)).cast(pa.string())
    counts = expected_counts(given.tokens, given.words)
    model, train = build_model(settings.model, Vocabulary(words, counts)), settings.train
    size = Workload(given.tokens, given.tokens // chunk_tokens(given.tokens))
    plan = make_plan(model, train, train.replicas, size)
    each, shards = round_size(model, plan, size), cut_into_shards(model.tables(), (), plan.replicas)
    threads = train.threads or 16
    expected = counts / plan.replicas / plan.rounds_an_epoch
    share = np.flatnonzero(np.random.default_rng(0).poisson(expected)).astype(np.int32)
    figures = {
        "Rounds": plan.rounds_an_epoch * train.epochs,
        "Tokens in a share": given.tokens / plan.replicas / plan.rounds_an_epoch,
        "Rows in a working set": each.rows,
        "Merge tasks": each.merge_tasks,
        "Model, MB": sum(shard.size for shard in shards) / 1e6,
        "Vocabulary in a worker, MB": vocabulary_bytes(model) / 1e6,
        "Replica, MB": each.replica_bytes / 1e6,
        "Merge task, MB": each.merge_bytes / 1e6,
        "Written for the exchange in a round, MB": each.exchanged_bytes / 1e6,
        "Training with the exchange, s": training_seconds(model, plan, size, train.epochs, threads),
        "Choosing the rows, twice, ms": 2e3 * _seconds(_choose_rows, model, share, shards),
        "Converting and merging them, core-ms": 1e3 * each.rows * _seconds_a_row(shards[0].table),
    }
    print_rows(["What", "Size"], ([name, f"{value:,.0f}"] for name, value in figures.items()))
