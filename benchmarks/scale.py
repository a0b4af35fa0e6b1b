"""Time and memory on generated text: ten times the tokens, or a very large vocabulary."""

import argparse
import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from generated import write_corpus
from harness import print_rows, run_wordkiln, stages_of

_TIMED = ("tokenize", "vocabulary", "train", "export")
_HEADING = [
    *("Tokens", "Words", "Whole job, s", *(f"`{stage}`, s" for stage in _TIMED)),
    *("Driver, MB", "Largest worker, MB", "JVM, MB"),
]
_GATES = 'gates.require=["change.overlap >= 0", "change.coverage >= 0.9"]'


def _run(corpus: Path, assignments: list[str], output: Path) -> dict[str, Any]:
    result = run_wordkiln(corpus, assignments, output)
    job, stages = result.job, stages_of(result.vectors)
    stages["export"] = json.loads((result.vectors / "manifest.json").read_bytes())
    if not (result.vectors / "report.html").exists():
        raise SystemExit("the version has no report")
    counts = stages["vocabulary"]["counts"]
    seconds = [job.seconds, *(stages[stage]["seconds"] for stage in _TIMED)]
    sizes = [job.first_bytes, job.largest_bytes, job.jvm_bytes]
    figures = [counts["tokens"], counts["words"], *seconds, *(size / 1e6 for size in sizes)]
    shutil.rmtree(output / "stages" / "train")  # a warm start needs only the version
    return dict(zip(_HEADING, figures, strict=True))


def _runs(options: argparse.Namespace, scratch: Path) -> Iterator[dict[str, Any]]:
    if options.words:
        corpus = write_corpus(scratch / "wide", options.tokens + options.words, options.words)
        settings = ["vocabulary.min_count=1", f"vocabulary.max_size={options.words}", _GATES]
        # The text has no meaning, so a gate would refuse a model that is scored on it.
        settings += ["vocabulary.held_out=0", *options.set]
        yield _run(corpus, settings, scratch / "out")
        write_corpus(corpus / "more", options.tokens // 8)
        yield _run(corpus, [*settings, "train.warm_start=current"], scratch / "out")
        return
    small = _run(write_corpus(scratch / "small", options.tokens), options.set, scratch / "1")
    yield small
    large = write_corpus(scratch / "large", 10 * options.tokens)
    yield _run(large, options.set, scratch / "2")
    yield _run(large, [*options.set, f"vocabulary.max_size={small['Words']}"], scratch / "3")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=17_000_000, help="of the smallest corpus")
    parser.add_argument(
        "--words", type=int, help="make a cold and a warm run, with this many words"
    )
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="wordkiln-bench-") as folder:
        runs = _runs(options, Path(folder))
        print_rows(_HEADING, ([f"{value:,.0f}" for value in run.values()] for run in runs))
