"""A setting that is not in the fingerprint of `train` cannot change the model."""

import pytest

import wordkiln
from corpora import folder, write_topics
from stage_cases import needs_of
from wordkiln.families import MODELS
from wordkiln.training.stage import TRAIN
from wordkiln.workflow.configuration import build_settings, require_effect, without_foreign_keys
from wordkiln.workflow.fingerprints import survey

# Another valid value for each setting that some trained model does without.
OTHER_VALUES = {
    **{"phrases.passes": 1, "phrases.threshold": 0.1, "phrases.min_count": 2},
    **{"phrases.scoring": "npmi", "pairs.draws": 2, "pairs.seed": 2},
    **{"cooccurrence.symmetric": False, "cooccurrence.weights": "flat"},
    **{"cooccurrence.memory_mb": 1, "model.loss": "hierarchical", "model.negatives": 2},
    **{"model.noise_exponent": 0, "model.subsample": 0.01, "model.min_n": 2, "model.max_n": 4},
    **{"model.buckets": 40, "model.architecture": "dm", "model.train_words": False},
    **{"model.hidden": 5, "model.direct": True, "model.weight_decay": 0.01, "model.x_max": 2},
    **{"model.weight_exponent": 1, "model.context_smoothing": 1, "model.singular_power": 1},
    **{"train.epochs": 3, "train.learning_rate": 0.01, "train.replicas": 2, "train.threads": 2},
    **{"train.merge": "mean", "train.seed": 2, "train.memory_mb": 999, "train.warm_epochs": 2},
    **{"export.vector": "sum", "export.level": False, "export.align": False},
    **{"train.keep_base_words": True, "train.base_rate": 0.5, "export.normalize": True},
    **{"model.teacher": "./other", "model.sample_mb": 0.005, "model.base_weighting": "tfidf"},
    **{"model.batch": 8, "model.temperature": 1, "model.sample_unit": "sentence"},
    "model.space": "teacher",
    **{"model.cells": 20, "model.layers": 2, "model.token_layer": "words", "model.filters": [4]},
    **{"model.highways": 2, "model.samples": 9, "model.batch_tokens": 99, "model.dropout": 0.3},
    **{"model.word_ngrams": 3, "model.weighting": "mean", "model.max_ngrams": 9},
    **{"model.class_weights": "balanced"},
}


@pytest.mark.parametrize("start", ["cold", "version", "file"])
@pytest.mark.parametrize("kind", MODELS)
def test_settings_outside_the_fingerprint_change_no_byte(run, tmp_path, kind, start):
    base = {"input.paths": str(write_topics(tmp_path / "a.txt", lines=200)), "model.kind": kind}
    base |= {"model.buckets": 50, "model.hidden": 3, "model.window": 1, "train.threads": 1}
    base |= {"model.dim": 16, "model.subsample": 0, "train.epochs": 2}
    base |= needs_of(kind, tmp_path)
    if start == "file":
        base["model.token_layer"] = "words"
    if start != "cold":
        version = folder(run("export", base))
        base["train.warm_start"] = str(version / "vectors.parquet" if start == "file" else version)

    def fingerprint(values):
        try:
            taken = without_foreign_keys(values | {"output.folder": str(tmp_path / "none")})
            settings = build_settings(taken)
            require_effect(settings, TRAIN)
            return survey(TRAIN, settings)[TRAIN].fingerprint
        except wordkiln.InputError:  # this model does not take the value
            return None

    def model(values, name):
        trained = run("train", values | {"output.folder": str(tmp_path / name)})
        return [(folder(trained) / part.path).read_bytes() for part in trained.manifest.parts]

    same = fingerprint(base)
    free = {key: new for key, new in OTHER_VALUES.items() if fingerprint(base | {key: new}) == same}
    assert len(free) > 5
    assert model(base | free, "changed") == model(base, "plain")


def test_every_setting_that_training_may_ignore_has_another_value():
    always = {"phrases.enabled", "pairs.stored", "model.kind", "model.dim", "model.window"}
    sections = ("phrases", "pairs", "cooccurrence", "model", "train")
    listed = [
        name for kind in MODELS for name in build_settings({"model.kind": kind}).select(*sections)
    ]
    assert set(listed) - always - set(OTHER_VALUES) == {"train.warm_start"}
