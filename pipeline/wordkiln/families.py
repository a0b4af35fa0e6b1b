"""The list of models. To add one, write its family's folder in `models/`, and one line here.

Shared code reaches a family only through this list, and by name. So a run imports only its own
model, and loading vectors imports no training code.
"""

import importlib
from importlib.util import find_spec
from typing import Any

# Each value of `model.kind`, with its class.
MODELS = {
    "skipgram": "wordkiln.models.word2vec.model.SkipGram",
    "cbow": "wordkiln.models.word2vec.model.Cbow",
    "fasttext": "wordkiln.models.word2vec.fasttext.FastText",
    "glove": "wordkiln.models.counts.glove.GloVe",
    "doc2vec": "wordkiln.models.doc2vec.model.Doc2Vec",
    "nplm": "wordkiln.models.language.nplm.Nplm",
    "elmo": "wordkiln.models.language.elmo.Elmo",
    "count": "wordkiln.models.counts.baselines.Count",
    "tfidf": "wordkiln.models.counts.baselines.TfIdf",
    "svd": "wordkiln.models.counts.baselines.Svd",
    "distilled": "wordkiln.models.text_tables.distilled.Distilled",
    "contrastive": "wordkiln.models.text_tables.contrastive.Contrastive",
    "classifier": "wordkiln.models.classifier.model.TextClassifier",
}


def import_model(kind: str) -> Any:
    """Import a model's class. `training.model.model_class` gives it with its type."""
    module, _, name = MODELS[kind].rpartition(".")
    return getattr(importlib.import_module(module), name)


def import_classifier_reader() -> Any:
    """Import the function that opens a pinned classifier, for the rules of `clean.keep`."""
    return importlib.import_module("wordkiln.models.classifier.classifier").read_scorer


def import_serve(kind: str) -> Any:
    """Import the function `serve` from `serve.py`, beside the module of the model's class.

    Return None if the family has no such file, or if the kind is unknown, as a newer release's may
    be. `vectors/serving.py` describes the function.
    """
    if kind not in MODELS:
        return None
    module = MODELS[kind].rpartition(".")[0]
    package = module.rpartition(".")[0]
    if not package or not find_spec(f"{package}.serve"):
        return None
    return importlib.import_module(f"{package}.serve").serve
