"""Bias and the usual scores: without debiasing, with projection, with substitution, and with both.

A cell is the mean over the seeds, with the standard deviation. For WEAT it is the mean size of the
effect. A star marks a test in which some words were swapped.
"""

import argparse
import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

import wordkiln
from harness import make_parser, print_rows, run_wordkiln
from wordkiln.corpus.word_lists import read_word_rows
from wordkiln.evaluation.datasets.weat import read_weats
from wordkiln.evaluation.suite import headline_scores
from wordkiln.storage.location import Location

METHODS = ("None", "Projection", "Substitution", "Both")
SETS = ("similarity", "analogies", "weat", "bias_pairs", "bias_words", "bias_exempt")


def train(options: argparse.Namespace, output: Path, seed: int, files: list[str]) -> Path:
    settings = [f"train.seed={seed}", "export.formats=parquet", "run.engine=local", *options.set]
    settings += [f"substitution.pairs={json.dumps(files)}", f"substitution.seed={seed}"]
    return run_wordkiln(options.corpus, settings, output).vectors


def weat_labels(options: argparse.Namespace, files: list[str]) -> dict[str, str]:
    pairs = (pair for file in files for pair in read_word_rows(Location.parse(file), 2))
    swapped = {word.lower() for pair in pairs for word in pair}
    return {
        name: f"WEAT: {test.title}" + " *" * any(word.lower() in swapped for word in test.words)
        for name, test in read_weats(Location.parse(options.weat)).items()
        if options.only in name
    }


def main(options: argparse.Namespace, output: Path) -> None:
    files = [options.bias_pairs, options.equalize, options.names]
    labels, sets = weat_labels(options, files), {name: getattr(options, name) for name in SETS}
    # The words that lean most are taken from a run of their own. Otherwise its noise would count.
    reference = train(options, output, 0, [])

    def scores(vectors: wordkiln.Embeddings) -> dict[str, float | None]:
        found = wordkiln.evaluate(vectors, bias_reference=reference, **sets)
        (bias,), weats = found.pop("bias").values(), found.pop("weat")
        own = {name: bias[name] for name in ("direct", "clustering", "classification")}
        effects = {label: abs(weats[name]["effect_size"]) for name, label in labels.items()}
        return own | effects | headline_scores(found)

    def projected(vectors: wordkiln.Embeddings) -> wordkiln.Embeddings:
        how = {"equalize": options.equalize, "exempt": options.bias_exempt}
        return wordkiln.debias(vectors, options.bias_pairs, **how)

    results: dict[str, list[dict[str, float | None]]] = defaultdict(list)
    for seed in range(1, options.seeds + 1):
        plain, swapped = (wordkiln.load(train(options, output, seed, own)) for own in ([], files))
        variants = (plain, projected(plain), swapped, projected(swapped))
        for method, vectors in zip(METHODS, variants, strict=True):
            results[method].append(scores(vectors))
            print(seed, method, np.round([*results[method][-1].values()], 3), file=sys.stderr)

    def cell(method: str, measure: str) -> str:
        values = [each[measure] for each in results[method]]
        return f"{np.mean(values):.3f} ± {np.std(values, ddof=1):.3f}"

    measures = results[METHODS[0]][0]
    print_rows(["", *METHODS], ([name, *(cell(m, name) for m in METHODS)] for name in measures))


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("--bias-pairs", required=True, metavar="FILE", help="defines the direction")
    parser.add_argument("--equalize", required=True, metavar="FILE", help="more gendered pairs")
    parser.add_argument("--names", required=True, metavar="FILE", help="pairs of first names")
    parser.add_argument("--bias-words", required=True, metavar="FILE")
    parser.add_argument("--bias-exempt", required=True, metavar="FILE")
    parser.add_argument("--weat", required=True, metavar="FILE")
    parser.add_argument(
        "--only", default="male", help="part of the names of the WEAT tests to show"
    )
    parser.add_argument("--seeds", type=int, default=3)
    with tempfile.TemporaryDirectory(prefix="wordkiln-bench-") as scratch:
        main(parser.parse_args(), Path(scratch))
