"""The held-out perplexity of a neural model and two trigram models, on one split and vocabulary."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

from harness import stages_of
from trigram import jelinek_mercer, kneser_ney, trigrams
from wordkiln.corpus.examples.sentences import SentenceChunk


def main(corpus: str, assignments: list[str], output: Path) -> None:
    command = [sys.executable, "-m", "wordkiln", "run", "--input", corpus, "--output", str(output)]
    settings = [f"--set={each}" for each in ("model.kind=nplm", *assignments)]
    printed = subprocess.check_output([*command, *settings], text=True)
    version = Path(printed.splitlines()[-1])
    encoded = output / "stages/vocabulary" / stages_of(version)["vocabulary"]["fingerprint"]
    kind = json.loads((version / "settings.json").read_bytes())["model"]["kind"]
    unknown = pq.read_metadata(encoded / "vocabulary.parquet").num_rows
    lines = (
        SentenceChunk(pq.read_table(encoded / use)).all_words(unknown).to_arrow().to_pylist()
        for use in ("examples", "held_out")
    )
    train, test = (list(trigrams(each, edge=unknown + 1)) for each in lines)
    perplexities = {
        kind: json.loads((version / "metrics.json").read_bytes())["held_out"]["perplexity"],
        "Trigram, Jelinek-Mercer": jelinek_mercer(train, test, unknown + 2),
        "Trigram, Kneser-Ney": kneser_ney(train, test, unknown + 2),
    }
    print(f"Words: {unknown:,}; held-out tokens and line ends: {len(test):,}\n")
    print("| | Perplexity |\n|---|---|")
    for name, perplexity in perplexities.items():
        print(f"| {name} | {perplexity:.1f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="a file, folder or glob")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--output", type=Path, help="an output folder that keeps the model")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="wordkiln-bench-") as scratch:
        main(options.corpus, options.set, options.output or Path(scratch))
