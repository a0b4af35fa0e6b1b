"""gensim's skip-gram, CBOW, fastText and doc2vec, reading from `corpus_file`."""

import json
import sys
from pathlib import Path
from typing import Any

from harness import CORES, Result, Workload
from measure import measure
from wordkiln.config.model_settings import ModelSettings

DOCUMENTS = "gensim.npy"


def _model_options(model: ModelSettings) -> dict[str, Any]:
    if model.kind == "doc2vec":
        dm = model.architecture == "dm"
        return {"class": "Doc2Vec", "dm": int(dm), "dbow_words": int(model.train_words and not dm)}
    if model.kind == "fasttext":
        ngrams = {"min_n": model.min_n, "max_n": model.max_n, "bucket": model.buckets}
        return {"class": "FastText", "sg": 1, **ngrams}
    return {"class": "Word2Vec", "sg": int(model.kind == "skipgram")}


def run(workload: Workload) -> Result:
    settings, vectors = workload.settings, workload.folder / "gensim.bin"
    hierarchical = settings.model.loss == "hierarchical"
    options = {
        **_model_options(settings.model),
        "vector_size": settings.model.dim,
        "window": settings.model.window,
        "hs": int(hierarchical),
        "negative": 0 if hierarchical else settings.model.negatives,
        "ns_exponent": settings.model.noise_exponent,
        "sample": settings.model.subsample,
        "min_count": settings.vocabulary.min_count,
        "max_final_vocab": settings.vocabulary.max_size,
        "epochs": settings.train.epochs,
        "alpha": settings.train.learning_rate,
        "seed": settings.train.seed,
        "workers": CORES,
    }
    peer = Path(__file__).with_name("gensim_job.py")
    job = measure([sys.executable, peer, workload.tokens, vectors, json.dumps(options)])
    return Result(job, float(job.text), vectors)
