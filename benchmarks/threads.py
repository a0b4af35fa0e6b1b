"""How one replica's speed grows with its threads. It times the steps alone, without Spark."""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from harness import CORES, print_rows
from steps import STAGE_HELP, read_chunks, untrained
from wordkiln.corpus.examples.sentences import SentenceChunk
from wordkiln.storage.location import Location
from wordkiln.training.model import TrainedModel
from wordkiln.training.tables import Tables

_CHUNKS_A_THREAD, _REPEATS = 64, 3


def _speeds(
    model: TrainedModel, tables: Tables, rate: float, chunks: list[SentenceChunk], counts: list[int]
) -> list[float]:
    """Millions of tokens a second: the median of a few runs, taken in turn."""
    random = np.random.default_rng(0)

    def step(number: int) -> int:
        chunk = chunks[number % len(chunks)]
        model.step(tables, chunk, rate, number)
        return len(chunk.table["words"].combine_chunks().flatten())

    def speed(threads: int) -> float:
        numbers, started = (
            random.integers(2**31, size=threads * _CHUNKS_A_THREAD),
            time.perf_counter(),
        )
        with ThreadPoolExecutor(threads) as pool:
            return sum(pool.map(step, numbers.tolist())) / (time.perf_counter() - started) / 1e6

    speed(1)  # compiles
    return list(np.median([list(map(speed, counts)) for _ in range(_REPEATS)], axis=0))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage", type=Location.parse, help=STAGE_HELP)
    parser.add_argument("variants", nargs="+", metavar="'KEY=VALUE ...'")
    parser.add_argument("--threads", type=int, default=CORES, help="the most to try")
    options = parser.parse_args()
    chunks = read_chunks(options.stage)
    counts = [2**power for power in range(options.threads.bit_length())]

    def row(variant: str) -> list[str]:
        speeds = _speeds(*untrained(options.stage, variant.split()), chunks, counts)
        return [f"`{variant}`", *(f"{each:.2f}" for each in speeds)]

    with threadpool_limits(1, "blas"):
        print_rows(["Million tokens/s by threads", *map(str, counts)], map(row, options.variants))
