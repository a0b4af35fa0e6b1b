"""Scores the default settings on small samples of a corpus, and on the corpus with copied lines."""

import argparse
import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

import wordkiln
from harness import print_rows

SAMPLE_TOKENS = (250_000, 1_000_000, 4_000_000)
COPIED_SHARE = 0.01
COPIES = 40
# The usual settings of word2vec, which suit a large corpus.
FIXED = {"train.epochs": 5, "model.window": 5, "vocabulary.min_count": 5}


def read_lines(folder: str) -> list[str]:
    files = sorted(Path(folder).iterdir())
    return [line for file in files for line in pa.input_stream(file).read().decode().splitlines()]


def sample(lines: Sequence[str], tokens: int, seed: int) -> list[str]:
    shuffled = random.Random(seed).sample(lines, len(lines))
    ends = np.cumsum([len(line.split()) for line in shuffled])
    return shuffled[: np.searchsorted(ends, tokens)]


def with_copies(lines: Sequence[str], seed: int) -> list[str]:
    """Put the copies at random places, and leave the order of the other lines."""
    generator = random.Random(seed)
    copies = generator.sample(lines, round(COPIED_SHARE * len(lines))) * COPIES
    placed = [*enumerate(lines), *((generator.uniform(0, len(lines)), line) for line in copies)]
    return [line for _, line in sorted(placed)]


def scores(
    data: Sequence[str] | Path, settings: dict[str, object], sets: dict[str, object]
) -> list[float]:
    found = wordkiln.evaluate(wordkiln.train(data, settings=settings), **sets)
    analogies = [result["accuracy"] for result in found.get("analogies", {}).values()]
    return analogies + [result["spearman"] for result in found.get("similarity", {}).values()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="a folder of text files")
    parser.add_argument("--analogies", action="append", default=[], metavar="FILE")
    parser.add_argument("--similarity", action="append", default=[], metavar="FILE")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    sets = {"analogies": options.analogies, "similarity": options.similarity}
    corpus = read_lines(options.corpus)

    results: dict[str, list[list[float]]] = {}
    for seed in range(1, options.seeds + 1):
        runs = {}
        for tokens in SAMPLE_TOKENS:
            lines = sample(corpus, tokens, seed)
            runs[f"{tokens:,} words"] = (lines, {})
            runs[f"{tokens:,} words, fixed settings"] = (lines, FIXED)
        runs["Whole"] = (corpus, {})
        runs["With copies"] = (with_copies(corpus, seed), {})
        for name, (lines, settings) in runs.items():
            found = scores(lines, settings | {"train.seed": seed}, sets)
            results.setdefault(name, []).append(found)
    rows = [[name, *map("{:.3f}".format, np.mean(runs, axis=0))] for name, runs in results.items()]
    names = (Path(file).stem for file in options.analogies + options.similarity)
    print_rows(["Corpus", *names], rows)
