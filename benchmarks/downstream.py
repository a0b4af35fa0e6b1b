"""Trains each model on its defaults, and scores it on classification and sentence similarity."""

import argparse
import sys
import tempfile
from pathlib import Path

import wordkiln
from harness import print_rows, run_wordkiln

KINDS = ("skipgram", "glove", "fasttext", "svd", "tfidf", "count")


def scores_of(output: str, options: argparse.Namespace) -> tuple[dict[str, str], dict[str, str]]:
    """The vectors' cells of the table, and those of the baseline that uses no vectors."""
    own, baseline = {}, {}
    found = wordkiln.evaluate(output, classification=options.classification, weighting="mean")
    for name, score in found["classification"].items():
        own[f"{name}: logistic, network"] = (
            f"{score['accuracy']:.3f}, {score['accuracy_network']:.3f}"
        )
        baseline[f"{name}: logistic, network"] = f"{score['accuracy_tfidf']:.3f}"
    each = [
        wordkiln.evaluate(output, sentences=options.sentences, weighting=how)
        for how in ("mean", "sif")
    ]
    for name in each[0]["sentences"]:
        own[f"{name}: mean, SIF"] = ", ".join(
            f"{one['sentences'][name]['spearman']:.3f}" for one in each
        )
    return own, baseline


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="a file, folder or glob")
    parser.add_argument("--classification", nargs=2, action="append", required=True, metavar="FILE")
    parser.add_argument("--sentences", action="append", required=True, metavar="FILE")
    parser.add_argument("--kind", action="append", help=f"by default, {', '.join(KINDS)}")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--output", help="an output folder that keeps the models, or has them")
    options = parser.parse_args()
    rows = {}
    with tempfile.TemporaryDirectory(prefix="wordkiln-bench-") as scratch:
        for kind in options.kind or KINDS:
            settings = [f"model.kind={kind}", "export.formats=parquet", *options.set]
            folder = Path(options.output or scratch)
            output = str(run_wordkiln(options.corpus, settings, folder).vectors)
            rows[f"`{kind}`"], baseline = scores_of(output, options)
            print(kind, rows[f"`{kind}`"], file=sys.stderr)
    rows["TF-IDF of the texts, no vectors"] = baseline
    columns = list(next(iter(rows.values())))
    print_rows(
        ["Model", *columns],
        ([name, *(cells.get(column, "") for column in columns)] for name, cells in rows.items()),
    )
