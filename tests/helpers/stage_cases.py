"""A small run that reaches each stage, and what that stage made."""

import pytest

from corpora import folder, write_labelled, write_pairs, write_topics
from teachers import tiny_teacher

_OF_THE_RUN = ("inputs.json", "inspection.json", "metrics.json", "settings.json")
PHRASES = {"phrases.enabled": True, "phrases.min_count": 2, "phrases.threshold": 0.5}
SMALL_ELMO = {"model.cells": 24, "model.filters": [8, 16, 16], "train.learning_rate": 0.01}
# By stage, the settings with which a run uses it.
REACHING = {
    "cleaning": {"clean.near_duplicates": 0.8},
    "wordpiece": {"tokenize.kind": "wordpiece"},
    "tokenize": {},
    "substitution": {"substitution.pairs": [["t0w0", "t1w0"]]},
    "repeats": {},
    "phrases": PHRASES,
    "vocabulary": PHRASES,
    "pairs": {"pairs.stored": True},
    "cooccurrence": {"model.kind": "glove"},
    "documents": {"model.kind": "doc2vec"},
    "teacher": {"model.kind": "distilled"},
    "targets": {"model.kind": "distilled"},
    "text_pairs": {"model.kind": "contrastive"},
    "labels": {"model.kind": "classifier"},
    "train": {"train.replicas": 2},
    "export": PHRASES | {"model.kind": "doc2vec", "train.replicas": 2},
}


def needs_of(kind, place):
    """Return what a model needs besides a corpus of text, or in place of it."""
    if kind == "contrastive":
        return {"input.paths": str(write_pairs(place / "pairs.csv", rows=200)), "model.batch": 16}
    if kind == "classifier":
        return {"input.paths": str(write_labelled(place / "labelled.txt", lines=200))}
    if kind == "elmo":
        pytest.importorskip("torch")
        return SMALL_ELMO
    return {"model.teacher": tiny_teacher()} if kind == "distilled" else {}


def small_settings(place, changes):
    """Write a corpus, and return values for any model. Each model takes the keys that it has.

    The corpus has capitals, sentences, stop words and rare words, for settings to act on.
    """
    corpus = write_topics(place / "corpus.txt", lines=200)
    corpus.write_text(corpus.read_text() + "The cat sat. It is T0w1's cat!\n" * 6 + "rare rare\n")
    return {
        "input.paths": str(corpus),
        "vocabulary.held_out": 0.1,
        "model.dim": 16,
        "model.window": 1,
        "model.subsample": 0,
        "model.buckets": 50,
        "model.hidden": 3,
        "train.epochs": 2,
        "train.threads": 1,
        **needs_of(changes.get("model.kind"), place),
        **changes,
    }


def contents(artifact):
    """Return an artifact's counts and data, without the files that describe the run."""
    parts = [part for part in artifact.manifest.parts if not part.path.endswith(_OF_THE_RUN)]
    assert parts
    return artifact.manifest.counts, [(folder(artifact) / part.path).read_bytes() for part in parts]
