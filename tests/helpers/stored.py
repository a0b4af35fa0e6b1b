"""Stores tiny output folders, with their answers, as released/format-N.zip.

With the argument `texts` or `elmo`, it stores those models, as format-N-texts.zip and the like.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import wordkiln
from corpora import write_topics
from stage_cases import needs_of
from wordkiln.engines.local import LocalEngine
from wordkiln.storage.manifest import FORMAT_VERSION
from wordkiln.workflow import runner
from wordkiln.workflow.configuration import build_settings, without_foreign_keys

RELEASED = Path(__file__).parents[1] / "released"
LAST_RELEASED_FORMAT = 2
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
ARCHIVES = {"": MODELS, "texts": TEXT_MODELS, "elmo": ELMO}
TINY_ELMO = {"model.cells": 5, "model.filters": [2, 3]}


def train(kind, corpus, output, changes=None):
    values = {
        "input.paths": str(corpus),
        "output.folder": str(output),
        "model.kind": kind,
        "vocabulary.min_count": 5,
        "model.dim": 4,
        "model.subsample": 0,
        "train.epochs": 1,
        "train.threads": 1,
        "export.formats": "parquet",
    }
    values = without_foreign_keys(values | TINY_ELMO) | (MODELS | TEXT_MODELS | ELMO)[kind]
    return runner.run("export", build_settings(values | (changes or {})), LocalEngine(cores=2))


def answers(kind, output):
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
    if kind in ("nplm", "elmo"):
        found["scores"] = [wordkiln.load_language_model(output).score(TEXT)]
    return found


if __name__ == "__main__":
    archive = RELEASED / "-".join([f"format-{FORMAT_VERSION}", *sys.argv[1:]])
    if FORMAT_VERSION <= LAST_RELEASED_FORMAT:
        raise SystemExit(f"error: {archive}.zip stands for a release, and is never made again")
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        corpus = write_topics(root / "topics.txt", lines=200)
        for kind in ARCHIVES["".join(sys.argv[1:])]:
            train(kind, corpus, root / kind, {} if kind in ELMO else needs_of(kind, root))
            (root / f"{kind}.json").write_text(json.dumps(answers(kind, root / kind)))
            for name in ("stages", "_turns"):
                shutil.rmtree(root / kind / name)
        shutil.make_archive(str(archive), "zip", root)
