"""How one replica's speed grows with its threads. It times the steps alone, without Spark."""

import argparse
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from wordkiln.config.loading import build_settings, read_assignments
from wordkiln.kernels.rows import allocate_rows
from wordkiln.manifest import Artifact, Manifest
from wordkiln.models import MODELS
from wordkiln.models.base import TrainedModel
from wordkiln.parts import ChunkReader
from wordkiln.storage import Location
from wordkiln.text.vocabulary import Vocabulary

_CHUNKS_A_THREAD, _REPEATS = 64, 3


def _speeds(model: TrainedModel, chunks: list[pa.Table], counts: list[int]) -> list[float]:
    """Millions of tokens a second: the median of a few runs, taken in turn."""
    tables, random = {}, np.random.default_rng(0)
    for table in model.tables():
        tables[table.name] = allocate_rows(table.rows, table.columns)
        tables[table.name][:, : table.columns] = table.initial_values(table.rows, random)

    def step(number: int) -> int:
        chunk = chunks[number % len(chunks)]
        model.step(tables, chunk, model.settings.train.learning_rate, number)
        return len(chunk["words"].combine_chunks().flatten())

    def speed(threads: int) -> float:
        numbers, started = (
            random.integers(2**31, size=threads * _CHUNKS_A_THREAD),
            time.perf_counter(),
        )
        with ThreadPoolExecutor(threads) as pool:
            return sum(pool.map(step, numbers.tolist())) / (time.perf_counter() - started) / 1e6

    speed(1)  # compiles
    return list(np.median([list(map(speed, counts)) for _ in range(_REPEATS)], axis=0))


def main(folder: Location, variants: list[str], most_threads: int) -> None:
    stage = Artifact(
        folder, Manifest.model_validate(json.loads((folder / "manifest.json").read_bytes()))
    )
    chunks = list(ChunkReader(folder).read_all(stage.parts_in("examples")))
    counts = [2**power for power in range(most_threads.bit_length())]
    print(f"| Million tokens/s by threads | {' | '.join(map(str, counts))} |")
    print("|---" * (len(counts) + 1) + "|")
    for variant in variants:
        settings = build_settings(read_assignments(variant.split()))
        model = MODELS[settings.model.kind](settings, Vocabulary.read(folder))
        with threadpool_limits(1, "blas"):
            speeds = _speeds(model, chunks, counts)
        print(f"| `{variant}` | {' | '.join(f'{each:.2f}' for each in speeds)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage", help="the folder that `wordkiln vocabulary` prints")
    parser.add_argument("variants", nargs="+", metavar="'KEY=VALUE ...'")
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="the most to try")
    options = parser.parse_args()
    main(Location.parse(options.stage), options.variants, options.threads)
