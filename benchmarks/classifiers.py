"""The accuracy of a classifier with no settings, beside tuned fastText and TF-IDF with an SVM.

Each pair of files is in any form that wordkiln reads. With several labels a row, the accuracy is
the precision at 1.
"""

import argparse
import ast
import re
import tempfile
import time
from pathlib import Path
from statistics import fmean

import numpy as np

import wordkiln
from harness import print_rows
from wordkiln.config.loading import read_assignments
from wordkiln.corpus.labelled import cells_of_row, split_cell
from wordkiln.evaluation.datasets.labelled import read_labelled
from wordkiln.storage.location import Location
from wordkiln.workflow.configuration import build_settings

# With fewer than 10 threads, fastText initialises only a part of its matrix.
_TUNED = {"wordNgrams": 2, "epoch": 25, "lr": 1.0, "dim": 50, "thread": 10, "verbose": 0}


def read_rows(path: str, values: dict) -> tuple[list[str], list[list[str]]]:
    rows = read_labelled(Location.parse(path), build_settings(values).input)
    cells = map(cells_of_row, rows.labels)
    return rows.texts.to_pylist(), [[n for c in row for n in split_cell(c, ",")] for row in cells]


def _accuracy(best, truth) -> float:
    return fmean(label in labels for label, labels in zip(best, truth, strict=True))


def of_wordkiln(training: str, test: str, values: dict, seed: int) -> tuple[float, float, float]:
    """Return the accuracy, the calibration error and the seconds of the whole job."""
    with tempfile.TemporaryDirectory() as scratch:
        started = time.perf_counter()
        wordkiln.train_classifier(training, output=scratch, settings=values | {"train.seed": seed})
        seconds = time.perf_counter() - started
        (scores,) = wordkiln.evaluate(scratch, labelled=test)["labelled"].values()
    return scores["accuracy"], scores["calibration_error"], seconds


def of_fasttext(training, test, options: dict, seed: int) -> float:
    import fasttext

    def prepared(text: str) -> str:
        return " ".join(re.sub(r"([.!?,'/()\"])", r" \1 ", text.lower()).split())

    with tempfile.TemporaryDirectory() as scratch:
        lines = [
            " ".join([*(f"__label__{label}" for label in labels), prepared(text)])
            for text, labels in zip(*training, strict=True)
        ]
        np.random.default_rng(seed).shuffle(lines)  # fastText reads them in order
        Path(scratch, "train.txt").write_text("\n".join(lines) + "\n")
        model = fasttext.train_supervised(f"{scratch}/train.txt", **_TUNED | options)
    found, _ = model.predict([*map(prepared, test[0])])
    return _accuracy((labels[0].removeprefix("__label__") for labels in found), test[1])


def of_svm(training, test) -> float:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    features = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), sublinear_tf=True)
    model = make_pipeline(features, LinearSVC()).fit(training[0], [y for (y,) in training[1]])
    return _accuracy(model.predict(test[0]), test[1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs="+", metavar="TRAINING,TEST")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--fasttext", type=ast.literal_eval, help="changes to its tuning, or {}")
    parser.add_argument("--svm", action="store_true", help="for one label a row")
    given = parser.parse_args()
    settings = read_assignments(["model.kind=classifier", *given.set])

    def row(pair: str) -> list[str]:
        training, test = pair.split(",")
        runs = [of_wordkiln(training, test, settings, seed) for seed in given.seeds]
        accuracy, error, seconds = map(fmean, zip(*runs, strict=True))
        cells = [Path(training).name, f"{accuracy:.3f}", f"{error:.3f}", f"{seconds:.1f}", "", ""]
        rows = [read_rows(path, settings) for path in (training, test)]
        if given.fasttext is not None:
            tuned = fmean(of_fasttext(*rows, given.fasttext, seed) for seed in given.seeds)
            cells[4] = f"{tuned:.3f}"
        if given.svm:
            cells[5] = f"{of_svm(*rows):.3f}"
        return cells

    heading = ["Set", "Accuracy", "Calibration error", "Seconds", "Tuned fastText", "TF-IDF, SVM"]
    print_rows(heading, map(row, given.pairs))
