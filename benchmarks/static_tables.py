"""Compares static tables with their teacher and with model2vec: scores, and texts a second."""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import wordkiln
from harness import print_rows
from wordkiln.config.sections import InputSettings
from wordkiln.corpus.files import find_corpus
from wordkiln.corpus.sample import sample_lines
from wordkiln.corpus.sources import open_rows
from wordkiln.engines.local import LocalEngine
from wordkiln.evaluation.suite import headline_scores
from wordkiln.text.tokenizers import mark_sentences


def speeds(models: list[Callable[[list[str]], object]], texts: list[str], size: int) -> list[float]:
    """The median rate of each model. They take turns, and none gets a text twice."""
    rates = np.zeros(
        (min(len(texts) // size, max(10, 20_000 // size) if models[1:] else 6), len(models))
    )
    for call, row in enumerate(rates):
        batch = texts[call * size : (call + 1) * size]
        for model in np.roll(range(len(models)), call):
            started = time.perf_counter()
            models[model](batch)
            row[model] = size / (time.perf_counter() - started)
    return list(np.median(rates[1:], axis=0))  # the first call loads the code


def print_speeds(version: Path, teacher: str, corpus: str) -> None:
    from model2vec import StaticModel

    source = InputSettings(paths=[corpus])
    lines = sample_lines(
        open_rows(source, find_corpus(source), LocalEngine()), 60 << 20, False
    ).lines
    sentences = mark_sentences("\n".join(lines[:30_000])).replace("\r", "\n").splitlines()
    sentences = [each.strip() for each in sentences if each.strip()]
    encoder, rows = wordkiln.load_encoder(teacher), []
    for name, texts, size in (
        ("Sentences", sentences, 10_000),
        ("Lines", lines, 10_000),
        ("Sentences", sentences, 1000),
        ("Sentences", sentences, 100),
        ("Sentences", sentences, 1),
    ):
        ours = partial(wordkiln.load(version).embed, normalize=True)
        with tempfile.TemporaryDirectory(prefix="wordkiln-bench-") as folder:
            wordkiln.load(version).save(Path(folder, "static"), "model2vec")
            theirs = StaticModel.from_pretrained(Path(folder, "static")).encode
        own, peer = speeds([ours, theirs], texts, size)
        (slow,) = speeds([encoder.embed], texts, min(size, 200))
        cells = [f"{each:,.0f}" for each in (own, peer, slow, own / slow)]
        rows.append([name, f"{size:,}", *cells[:3], f"{own / peer:.2f}×", f"{cells[3]}×"])
    ratios = ("wordkiln / model2vec", "wordkiln / teacher")
    print_rows(["Texts", "In each call", "wordkiln", "model2vec", "Teacher", *ratios], rows)


def print_scores(models: list[str], teacher: str, sets: dict[str, list[str]]) -> None:
    from model2vec.distill import distill

    with tempfile.TemporaryDirectory(prefix="wordkiln-bench-") as peer:
        distill(teacher, pca_dims=256).save_pretrained(peer)
        named = {"model2vec's `distill`": peer, "The teacher": wordkiln.load_encoder(teacher)}
        found = {
            name: headline_scores(wordkiln.evaluate(model, **sets))
            for name, model in (dict(zip(models, models, strict=True)) | named).items()
        }
    rows = ([name, *(f"{score:.3f}" for score in own.values())] for name, own in found.items())
    print_rows(["", *found["The teacher"]], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("versions", nargs="+", help="the first is timed, and needs WordPiece")
    parser.add_argument("--teacher", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--sentences", action="append", default=[], metavar="FILE")
    parser.add_argument("--retrieval", action="append", default=[], metavar="FOLDER")
    parser.add_argument("--corpus", help="texts to time the models on")
    options = parser.parse_args()
    if options.sentences or options.retrieval:
        sets = {"sentences": options.sentences, "retrieval": options.retrieval}
        print_scores(options.versions, options.teacher, sets)
    if options.corpus:
        print_speeds(Path(options.versions[0]), options.teacher, options.corpus)
