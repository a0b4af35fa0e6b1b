"""What the benchmarks share: their options, a measured run of wordkiln, scores and tables."""

import argparse
import json
import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

import wordkiln
from measure import Measurement, measure
from wordkiln.config.loading import read_assignments
from wordkiln.config.settings import Settings
from wordkiln.corpus.stages.repeats import REPEATS, without_copies
from wordkiln.corpus.stages.tokenize import TOKENIZE
from wordkiln.evaluation.suite import Suite, headline_scores
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Artifact, Manifest
from wordkiln.text.arrow import as_lists
from wordkiln.workflow.configuration import build_settings

CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@dataclass(frozen=True)
class Result:
    job: Measurement
    training_seconds: float
    vectors: Path
    seconds_before_training: float | None = None  # of a peer, this is not known


@dataclass(frozen=True)
class Workload:
    """What a peer is given."""

    tokens: Path
    settings: Settings
    folder: Path  # to write in
    program: Path | None = None


def make_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("corpus", help="a file, folder or glob")
    parser.add_argument("--similarity", action="append", default=[], metavar="FILE")
    parser.add_argument("--analogies", action="append", default=[], metavar="FILE")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    return parser


def read_options(options: argparse.Namespace, *defaults: str) -> tuple[Settings, Suite]:
    sets = {"evaluation.similarity": options.similarity, "evaluation.analogies": options.analogies}
    try:
        settings = build_settings(read_assignments([*defaults, *options.set]) | sets)
        return settings, Suite.read(settings.evaluation)
    except wordkiln.InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)


def run_wordkiln(
    corpus: str | Path, assignments: Sequence[str], output: Path, **variables: str
) -> Result:
    """Run the whole job on all cores, and on the embedded engine unless `run.engine` is set.

    In a new output folder, no stage is done and no kernel is compiled.
    """
    command = [sys.executable, "-m", "wordkiln", "run", "--input", corpus, "--output", output]
    command += [f"--set={assignment}" for assignment in assignments]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(output / "kernels")} | variables
    environment.pop("MASTER", None)  # it would ask for Spark
    if "run.engine=spark" in assignments:
        environment["MASTER"] = f"local[{CORES}]"
    job = measure(command, environment)
    version = Path(job.text.splitlines()[-1])
    seconds = {name: stage["seconds"] for name, stage in stages_of(version).items()}
    before = sum(seconds[name] for name in seconds.keys() - {"train", "export"})
    return Result(job, seconds["train"], version, before)


def flags(options: dict[str, Any]) -> list[str]:
    return [str(each) for pair in options.items() for each in pair]


def stages_of(version: Path) -> dict[str, Any]:
    """Each stage's seconds and counts."""
    return json.loads((version / "inputs.json").read_bytes())["stages"]


def as_chosen(settings: Settings, version: Path) -> Settings:
    """Put in the values that followed the size of the corpus, so that a peer gets the same."""
    chosen = json.loads((version / "inputs.json").read_bytes())["chosen"]
    lowest_count = stages_of(version)["vocabulary"]["counts"]["lowest_count"]
    return settings.with_values(chosen | {"vocabulary.min_count": lowest_count})


def write_tokens(version: Path, file: Path) -> Path:
    stages = stages_of(version)
    artifacts = {}
    for stage in (TOKENIZE, REPEATS):
        if stage.name in stages:
            name = f"stages/{stage.name}/{stages[stage.name]['fingerprint']}"
            folder = Location.parse(version.parents[1] / name)
            artifacts[stage] = Artifact(folder, Manifest.read(folder))
    with file.open("w", encoding="utf-8") as text:
        for tokens in without_copies(artifacts[TOKENIZE], artifacts.get(REPEATS)):
            block = tokens.read()
            words = block.spellings.take(block.lines.words)
            lines = pc.binary_join(as_lists(block.lines.offsets, words), " ").to_pylist()
            text.writelines(f"{line}\n" for line in lines)
    return file


def scores_of(vectors: wordkiln.Embeddings, suite: Suite) -> dict[str, float | None]:
    return headline_scores(suite.score(vectors))


def print_rows(heading: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    print(f"| {' | '.join(heading)} |\n|{'---|' * len(heading)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def print_pairs(ours: str, peer: str, pairs: dict[str, Sequence[Any]]) -> None:
    def cells(name: str, pair: Sequence[Any]) -> list[str]:
        if name.endswith((", s", ", MB")):
            return [name, *(f"{value:,.1f}" for value in pair), f"{pair[1] / pair[0]:.2f}"]
        return [name, *("none" if value is None else f"{value:.3f}" for value in pair), ""]

    print_rows(["", ours, peer, f"{peer} / {ours}"], (cells(*each) for each in pairs.items()))
