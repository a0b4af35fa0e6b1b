"""How often the threads of one replica would write the same cache line, for any number of them.

Rows start on cache lines, so two threads share a line only if they write the same row. Each thread
gets chunks of its own, with the windows and targets that the kernel gets. All threads take one
window at a time, in lockstep. That time is a *step*.
"""

import argparse
from typing import NamedTuple

import numpy as np

from harness import print_rows
from steps import STAGE_HELP, read_chunks, untrained
from wordkiln.storage.location import Location

_STEPS = 8192
_STEPS_IN_CACHE = 256  # a step adds about 7 rows, and a core's 1 MB holds about 2,000


class Writes(NamedTuple):
    rows: np.ndarray  # of both tables, numbered together
    steps: np.ndarray
    threads: np.ndarray


def writes_of(model, tables, chunk, thread: int) -> Writes:
    """List the rows that a thread writes in its first steps, each once a step."""
    update, windows = next(model.batches(tables, chunk, rate=0.0, seed=thread))
    centres, context_offsets, contexts = windows
    targets = model.output.targets(centres, update.seed)
    steps = np.arange(len(centres))
    steps_of_tiles = np.repeat(steps, np.diff(targets.offsets))[targets.learns]
    outputs = targets.rows[targets.learns] + len(tables["word"])
    rows = np.concatenate([contexts, outputs.ravel()])
    steps = np.concatenate(
        [np.repeat(steps, np.diff(context_offsets)), np.repeat(steps_of_tiles, outputs.shape[1])]
    )
    rows, steps = np.unique(np.stack([rows, steps])[:, steps < _STEPS], axis=1)
    return Writes(rows, steps, np.full(len(rows), thread))


def collisions(of_threads: list[Writes]) -> tuple[float, float, float]:
    """Return the share of writes that meet another thread's in one step, the share that take a
    row from another thread's cache, and how often in a step the busiest row changes hands.
    """
    rows, steps, threads = map(np.concatenate, zip(*of_threads, strict=True))
    order = np.lexsort((threads, steps, rows))
    rows, steps, threads = rows[order], steps[order], threads[order]
    follows_another = (np.diff(rows) == 0) & (np.diff(threads) != 0)
    at_once = follows_another & (np.diff(steps) == 0)
    meets = np.append(at_once, False) | np.append(False, at_once)
    takes = follows_another & (np.diff(steps) <= _STEPS_IN_CACHE)
    busiest = np.bincount(rows[1:][takes], minlength=1).max() / (steps.max() + 1)
    return meets.mean(), takes.sum() / len(rows), busiest


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage", type=Location.parse, help=STAGE_HELP)
    parser.add_argument("variants", nargs="+", metavar="'KEY=VALUE ...'")
    parser.add_argument("--threads", type=int, nargs="+", default=[2, 16, 64])
    options = parser.parse_args()
    chunks = read_chunks(options.stage)
    chosen = np.random.default_rng(0).permutation(len(chunks))[: max(options.threads)]
    table = []
    for variant in options.variants:
        model, tables, _ = untrained(options.stage, variant.split())
        writes = [writes_of(model, tables, chunks[at], thread) for thread, at in enumerate(chosen)]
        for count in options.threads:
            meets, takes, busiest = collisions(writes[:count])
            table.append([f"`{variant}`", count, f"{meets:.1%}", f"{takes:.1%}", f"{busiest:.2f}"])
    heading = ["Settings", "Threads", "In one step", "From another cache", "Busiest row, a step"]
    print_rows(heading, table)
