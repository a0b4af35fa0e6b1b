"""Skip-gram in wordkiln and in gensim: one after the other, on the same cores and settings.

wordkiln starts from raw text, with no JVM running and no kernel compiled. gensim starts from
wordkiln's tokens, and is not charged for them. Scoring is outside both timings.
"""

import argparse
import json
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow.compute as pc
import pyarrow.parquet as pq

import wordkiln
from measure import Measurement, measure
from wordkiln.config.loading import build_settings, read_assignments
from wordkiln.config.settings import Settings
from wordkiln.evaluation.suite import Suite
from wordkiln.models import MODELS


@dataclass(frozen=True)
class Result:
    job: Measurement
    training_seconds: float
    vectors: Path


def run_wordkiln(corpus: str, assignments: list[str], output: Path, cores: int) -> Result:
    command = [sys.executable, "-m", "wordkiln", "run", "--input", corpus, "--output", str(output)]
    environment = {"MASTER": f"local[{cores}]", "NUMBA_CACHE_DIR": str(output / "kernels")}
    job = measure([*command, *(f"--set={each}" for each in assignments)], os.environ | environment)
    (manifest,) = output.glob("stages/train/*/manifest.json")
    return Result(job, json.loads(manifest.read_bytes())["seconds"], output)


def write_tokens(output: Path, file: Path) -> None:
    with file.open("w", encoding="utf-8") as text:
        for part in sorted(output.glob("stages/tokenize/*/tokens/*.parquet")):
            lines = pc.binary_join(pq.read_table(part)["tokens"], " ").to_pylist()
            text.writelines(f"{line}\n" for line in lines)


def run_gensim(tokens: Path, settings: Settings, vectors: Path, cores: int) -> Result:
    options = {
        "sg": 1,
        "vector_size": settings.model.dim,
        "window": settings.model.window,
        "negative": settings.model.negatives,
        "ns_exponent": settings.model.noise_exponent,
        "sample": settings.model.subsample,
        "min_count": settings.vocabulary.min_count,
        "max_final_vocab": settings.vocabulary.max_size,
        "epochs": settings.train.epochs,
        "alpha": settings.train.learning_rate or MODELS["skipgram"].default_rate,
        "seed": settings.train.seed,
        "workers": cores,
    }
    peer = Path(__file__).with_name("gensim_peer.py")
    print("gensim: training", file=sys.stderr)
    job = measure([sys.executable, str(peer), str(tokens), str(vectors), json.dumps(options)])
    return Result(job, float(job.output), vectors)


def figures(result: Result, suite: Suite) -> dict[str, Any]:
    scores = suite.score(wordkiln.load(result.vectors))
    return {
        "Training, s": result.training_seconds,
        "Whole job, s": result.job.seconds,
        "Peak memory, MB": result.job.peak_bytes / 1e6,
        **{name: score["accuracy"] for name, score in scores["analogies"].items()},
        **{name: score["spearman"] for name, score in scores["similarity"].items()},
    }


def print_table(ours: dict[str, Any], theirs: dict[str, Any]) -> None:
    print("| | wordkiln | gensim | gensim / wordkiln |\n|---|---|---|---|")
    for name in ours:
        pair = (ours[name], theirs[name])
        if name.endswith((", s", ", MB")):
            cells = [*(f"{value:,.1f}" for value in pair), f"{pair[1] / pair[0]:.2f}"]
        else:
            cells = [*("none" if value is None else f"{value:.3f}" for value in pair), ""]
        print(f"| {name} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="a file, folder or glob")
    parser.add_argument("--similarity", action="append", default=[], metavar="FILE")
    parser.add_argument("--analogies", action="append", default=[], metavar="FILE")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    sets = {"evaluation.similarity": options.similarity, "evaluation.analogies": options.analogies}
    settings = build_settings(read_assignments(options.set) | sets)
    suite = Suite.read(settings.evaluation)
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with tempfile.TemporaryDirectory(prefix="wordkiln-bench-") as scratch:
        folder = Path(scratch)
        ours = run_wordkiln(options.corpus, options.set, folder / "wordkiln", cores)
        write_tokens(ours.vectors, folder / "tokens.txt")
        theirs = run_gensim(folder / "tokens.txt", settings, folder / "gensim.bin", cores)
        print(f"Cores: {cores}\n")
        print_table(figures(ours, suite), figures(theirs, suite))


if __name__ == "__main__":
    try:
        main()
    except wordkiln.WordkilnError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
