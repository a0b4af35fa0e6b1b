"""A classifier's speed against fastText's library: training on all cores, or predicting on one."""

import argparse
import ast
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil

from harness import CORES, print_rows
from measure import measure

_TURNS = 3
_PROGRAM = """
import ast, sys, {library} as fasttext
training, options, file = sys.argv[1:]
model = fasttext.train_supervised(training, verbose=0, **ast.literal_eval(options))
model.save_model(file)
"""


def compare_training(training: str, test: str, options: dict) -> None:
    """Run one program with each import. wordkiln runs before and after, and compiles each time.

    fastText then scores the file that each has saved.
    """
    jobs = []
    for library in ("wordkiln.fasttext", "fasttext", "wordkiln.fasttext"):
        with tempfile.TemporaryDirectory() as scratch:
            arguments = [training, repr(options | {"thread": CORES}), f"{scratch}/model.bin"]
            command = [sys.executable, "-c", _PROGRAM.format(library=library), *arguments]
            job = measure(command, os.environ | {"NUMBA_CACHE_DIR": scratch})
            _, accuracy, _ = import_module("fasttext").load_model(arguments[-1]).test(test)
        jobs.append((job.seconds, job.peak_bytes / 1e6, accuracy))
    ours = np.mean(jobs[::2], axis=0)
    rows = [
        [name, f"{seconds:.1f}", f"{jobs[1][0] / seconds:.1f}×", f"{size:,.0f}", f"{score:.3f}"]
        for name, (seconds, size, score) in (("wordkiln", ours), ("fastText", jobs[1]))
    ]
    print_rows(["Program", "Whole job, s", "Speed", "Peak memory, MB", "Accuracy"], rows)


def _predict(library: str, file: str, texts: list[str]) -> tuple[float, float, float, list]:
    """Return the seconds, the memory of the model and of the process, and the answers."""
    os.sched_setaffinity(0, list(os.sched_getaffinity(0))[:1])
    module = import_module(library)
    load = module.load_classifier if library == "wordkiln" else module.load_model
    if library == "wordkiln":
        load(file).predict(texts[:1])  # Numba's own memory is not the model's
    before = psutil.Process().memory_info().rss
    model = load(file)
    for start in range(0, len(texts), 1000):
        model.predict(texts[start : start + 1000])
    after = psutil.Process().memory_info().rss
    seconds = []
    for _ in range(_TURNS):
        started = time.perf_counter()
        found = model.predict(texts)
        seconds.append(time.perf_counter() - started)
    if library == "fasttext":
        both = zip(*found, strict=True)
        found = [[(labels[0].removeprefix("__label__"), values[0])] for labels, values in both]
    return min(seconds), (after - before) / 1e6, after / 1e6, [best for (best,) in found]


def compare_predicting(file: str, texts: list[str]) -> None:
    results = {}
    for library in ("wordkiln", "fasttext"):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            results[library] = pool.submit(_predict, library, file, texts).result()
    slowest = results["fasttext"][0]
    rows = [
        [
            name,
            f"{len(texts) / seconds:,.0f}",
            f"{slowest / seconds:.1f}×",
            f"{model:.0f}",
            f"{whole:.0f}",
        ]
        for name, (seconds, model, whole, _) in results.items()
    ]
    print_rows(["Library", "Texts a second", "Speed", "The model, MB", "The process, MB"], rows)
    pairs = list(zip(*(answers for *_, answers in results.values()), strict=True))
    others = sum(ours[0] != theirs[0] for ours, theirs in pairs)
    gap = max(abs(ours[1] - theirs[1]) for ours, theirs in pairs)
    print(f"\nAnother best label: {others} of {len(texts):,}. Largest difference: {gap:.1e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", nargs=2, metavar=("TRAINING", "TEST"), help="__label__ lines")
    parser.add_argument("--options", type=ast.literal_eval, default={}, help="of train_supervised")
    parser.add_argument("--predict", nargs=2, metavar=("MODEL", "TEXTS"), help="a text a line")
    given = parser.parse_args()
    if given.train:
        compare_training(*given.train, given.options)
    if given.predict:
        lines = Path(given.predict[1]).read_bytes().decode().removesuffix("\n").split("\n")
        compare_predicting(given.predict[0], lines)
