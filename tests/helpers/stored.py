"""Stores a tiny output folder for each case, with its answers, as a new archive in released/."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import wordkiln
from corpora import EVENTS, write_events, write_topics
from stage_cases import needs_of
from wordkiln.engines.local import LocalEngine
from wordkiln.storage.manifest import FORMAT_VERSION
from wordkiln.workflow import runner
from wordkiln.workflow.configuration import build_settings, without_foreign_keys

RELEASED = Path(__file__).parents[1] / "released"
TEXT = "T0w1 t0w2 t1w3 unheard"
MODELS = {
    "skipgram": {"phrases.enabled": True, "phrases.min_count": 2, "phrases.threshold": 0.01},
    "fasttext": {"model.buckets": 50},
    "cbow": {"model.loss": "hierarchical"},
    "doc2vec": {},
    "nplm": {"model.hidden": 3},
    "glove": {"gates.require": "words >= 2"},
    "svd": {},
}
# These came with format 2, and have an archive of their own.
TEXT_MODELS = {
    "distilled": {"export.formats": ["parquet", "model2vec"]},
    "contrastive": {"tokenize.kind": "wordpiece", "tokenize.pieces": 60},
}
ELMO = {"elmo": {"model.layers": 2, "substitution.pairs": [["t0w1", "t1w1"]]}}
# These came with format 3. A case that names no kind is the model of its name.
LATER_CASES = {
    "classifier": {"train.epochs": 5},
    "items": {"model.kind": "skipgram", **EVENTS},
    "int8": {"model.kind": "skipgram", "export.precision": "int8"},
    "float16": {"model.kind": "fasttext", "model.buckets": 50, "export.precision": "float16"},
    "cleaned": {"model.kind": "skipgram", "clean.near_duplicates": 0.8},
    "teacher-space": {"model.kind": "distilled", "model.space": "teacher", "model.dim": None},
}
CASES = MODELS | TEXT_MODELS | ELMO | LATER_CASES
TINY_ELMO = {"model.cells": 5, "model.filters": [2, 3]}


def kind_of(case):
    return CASES[case].get("model.kind", case)


def train(case, corpus, output, changes=None):
    values = {
        "input.paths": str(corpus),
        "output.folder": str(output),
        "model.kind": kind_of(case),
        "vocabulary.min_count": 5,
        "model.dim": 4,
        "model.subsample": 0,
        "train.epochs": 1,
        "train.threads": 1,
        "export.formats": "parquet",
    }
    values = without_foreign_keys(values | TINY_ELMO) | CASES[case]
    return runner.run("export", build_settings(values | (changes or {})), LocalEngine(cores=2))


def answers(case, output):
    kind = kind_of(case)
    vectors = wordkiln.load(output)
    found = {
        "words": vectors.words,
        "tokens": vectors.tokenize(" ".join(vectors.words).replace("_", " ").upper()),
        "vectors": vectors.vectors.tolist(),
        "text": vectors.embed(TEXT).tolist(),
        **{name: vectors.embed(TEXT, name).tolist() for name in ("mean", "tfidf", "sif")},
    }
    if kind == "fasttext":
        found["unknown"] = vectors["t0w99"].tolist()
    if kind == "doc2vec":
        documents = wordkiln.load_documents(output)
        found |= {"ids": documents.ids, "documents": documents.vectors.tolist()}
        found["inferred"] = documents.infer(TEXT).tolist()
    if kind == "elmo":
        found["unknown"] = vectors["t0w99"].tolist()
        found["in context"] = wordkiln.load_encoder(output).embed_tokens(TEXT)[1].tolist()
        found["next"] = [score for _, score in vectors.recommend(["t0w1", "t0w2"])]
    if kind == "classifier":
        classifier = wordkiln.load_classifier(output)
        found["labels"] = list(classifier.labels)
        found["probabilities"] = classifier.predict_proba([TEXT]).tolist()
    if case == "items":
        items, scores = zip(*vectors.recommend(["i3", "i4", "i3"], 30), strict=True)
        found |= {"next items": list(items), "next": list(scores)}
    if kind in ("nplm", "elmo"):
        found["scores"] = [wordkiln.load_language_model(output).score(TEXT)]
    return found


def write_sessions_with_returns(file):
    """Each second session ends on an item that it had before."""
    rows = write_events(file, sessions=200).read_text().splitlines()
    firsts = [row.replace(",60,", ",999,") for row in rows if ",60," in row]
    file.write_text("\n".join([*rows, *firsts[::2]]) + "\n")
    return file


if __name__ == "__main__":
    archive = RELEASED / f"format-{FORMAT_VERSION}-{sys.argv[1]}.zip"
    if archive.exists():
        raise SystemExit(f"error: {archive} stands for a release, and is never made again")
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        topics = write_topics(root / "topics.txt", lines=200)
        for case in CASES:
            corpus = write_sessions_with_returns(root / "events.csv") if case == "items" else topics
            train(case, corpus, root / case, {} if case in ELMO else needs_of(kind_of(case), root))
            (root / f"{case}.json").write_text(json.dumps(answers(case, root / case)))
            for name in ("stages", "_turns"):
                shutil.rmtree(root / case / name)
        shutil.make_archive(str(archive.with_suffix("")), "zip", root)
