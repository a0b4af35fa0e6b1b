"""A stage is skipped when its fingerprint is known, so nothing else may shape its result."""

import pytest

import wordkiln
from stage_cases import REACHING, contents, small_settings
from wordkiln.config.loading import setting_names
from wordkiln.corpus.stages.cleaning import CLEANING
from wordkiln.corpus.stages.phrases import PHRASES
from wordkiln.corpus.stages.substitution import SUBSTITUTION
from wordkiln.families import MODELS
from wordkiln.training.model import model_class
from wordkiln.workflow.configuration import build_settings, require_effect, without_foreign_keys
from wordkiln.workflow.export import EXPORT
from wordkiln.workflow.fingerprints import survey, upstream
from wordkiln.workflow.stages import all_stages

EVERY_SETTING = {
    name for kind in MODELS for name in setting_names(model_class(kind).settings_class)
}
OTHER_VALUES = {
    **{"input.table": "other", "input.version": "2", "input.format": "tsv"},
    **{"input.document": "file", "input.encoding": "utf-16", "input.undecodable": "replace"},
    **{"input.column": "other", "input.id_column": "other", "input.period": "1900"},
    **{"input.date_column": "other", "input.quoted": False, "input.backslash": True},
    **{"input.separator": "|", "input.headings": False, "input.exact_ids": True},
    **{"input.group_by": "a", "input.order_by": "b", "input.session_gap": "1h"},
    **{"input.time_format": "%Y", "run.engine": "local", "run.lone_words": "allow"},
    **{"train.keep_base_words": True, "train.base_rate": 0.5, "export.normalize": True},
    **{"output.keep_versions": 1, "output.wait_minutes": 1, "run.stall_minutes": 20},
    **{"tokenize.kind": "whitespace", "tokenize.lowercase": False, "tokenize.pattern": r"\w\w"},
    **{"tokenize.sentences": True, "tokenize.stop_words": "english"},
    **{"tokenize.markup": True, "clean.max_repeats": 2, "evaluation.columns": "rated=1,2,3"},
    **{"phrases.enabled": True, "phrases.passes": 1, "phrases.scoring": "npmi"},
    **{"phrases.threshold": 0.9, "phrases.min_count": 4},
    **{"vocabulary.min_count": 3, "vocabulary.max_size": 50, "vocabulary.held_out": 0.3},
    **{"pairs.stored": True, "pairs.draws": 2, "pairs.seed": 2},
    **{"cooccurrence.symmetric": False, "cooccurrence.weights": "flat"},
    **{"cooccurrence.memory_mb": 0.05, "model.kind": "cbow", "model.dim": 8, "model.window": 3},
    **{"model.loss": "hierarchical", "model.negatives": 2, "model.noise_exponent": 0},
    **{"model.subsample": 0.002, "model.min_n": 2, "model.max_n": 4, "model.buckets": 40},
    **{"model.architecture": "dm", "model.train_words": False, "model.hidden": 5},
    **{"model.direct": True, "model.weight_decay": 0.01, "model.x_max": 2},
    **{"model.weight_exponent": 1, "model.context_smoothing": 1, "model.singular_power": 1},
    **{"train.epochs": 3, "train.learning_rate": 0.01, "train.replicas": 3, "train.threads": 2},
    **{"train.merge": "mean", "train.seed": 2, "train.memory_mb": 999},
    **{"train.warm_start": "current", "train.warm_epochs": 1},
    **{"export.vector": "sum", "export.level": False, "export.formats": "numpy"},
    **{"export.spark_columns": ["a", "b"], "export.align": True},
    **{"evaluation.analogy_cutoff": 10, "evaluation.recall_at": 2},
    **{"evaluation.activation": "tanh", "evaluation.weighting": "sif"},
    **{"input.positive_column": "b", "input.negative_column": "c", "input.label_column": "d"},
    **{"input.labels": "0,2", "tokenize.pieces": 40, "model.sample_mb": 0.005},
    **{
        "model.base_weighting": "tfidf",
        "model.batch": 8,
        "model.temperature": 1,
        "model.sample_unit": "sentence",
    },
    **{"model.cells": 20, "model.layers": 2, "model.token_layer": "words", "model.filters": [4]},
    **{"model.highways": 2, "model.samples": 9, "model.batch_tokens": 99, "model.dropout": 0.3},
    **{"model.word_ngrams": 3, "model.weighting": "mean", "model.max_ngrams": 9},
    **{"model.class_weights": "balanced", "input.weight_column": "w"},
    **{"substitution.pairs": [["t0w1", "t1w1"]], "substitution.seed": 2},
    **{"clean.near_duplicates": 0.9, "export.precision": "int8", "model.space": "teacher"},
    **{"gates.require": "words >= 2", "gates.refuse_withdrawn": False},
}
# Each of these names files. The test changes the output folder and adds a similarity set itself.
PLACES = {"input.paths", "output.folder", "tokenize.model", "model.teacher"}
PLACES |= {"clean.keep", "clean.exclude"} | {
    f"evaluation.{key}"
    for key in (
        *("similarity", "analogies", "synonyms", "sentences", "sequences", "classification"),
        *("weat", "bias_pairs", "bias_words", "bias_exempt", "bias_reference", "retrieval"),
        *("item_names", "labelled", "baskets", "document_encoder"),
    )
}
# In a window of one word all weights are alike. In a wider one, no context is rare for tf-idf.
CASES = {stage: (stage, REACHING[stage] | {"model.window": 2}) for stage in all_stages()}
CASES |= {f"export of {kind}": ("export", {"model.kind": kind}) for kind in MODELS}


@pytest.mark.parametrize(("stage", "own"), CASES.values(), ids=CASES)
def test_a_stage_gives_the_same_bytes_whenever_its_fingerprint_is_the_same(
    run, tmp_path, stage, own
):
    declared = all_stages()[stage]

    def fingerprint(values):
        try:
            settings = build_settings(without_foreign_keys(values))
            require_effect(settings, declared)
            return survey(declared, settings)[declared].fingerprint
        except wordkiln.InputError:  # these values do not go together
            return None

    (tmp_path / "rated.txt").write_text("t0w0 t0w1 9\nt0w0 t1w0 1\nt1w0 t1w1 8\n")
    plain = small_settings(tmp_path, own) | {"output.folder": str(tmp_path / "plain")}
    same, changed = fingerprint(plain), plain | {"output.folder": str(tmp_path / "changed")}
    for key, value in (OTHER_VALUES | {"evaluation.similarity": f"{tmp_path}/rated.txt"}).items():
        if fingerprint(changed | {key: value}) == same:
            changed[key] = value

    first, second = run(stage, plain), run(stage, changed)

    assert len(changed) > len(plain) + 10
    assert first.manifest.fingerprint == second.manifest.fingerprint == same
    assert contents(first) == contents(second)


def test_every_setting_has_another_value_to_try():
    assert set(OTHER_VALUES) | PLACES == EVERY_SETTING
    usual = {}
    for kind in reversed(MODELS):
        usual |= build_settings({"model.kind": kind}).select(*OTHER_VALUES)
    assert [key for key, value in OTHER_VALUES.items() if value == usual[key]] == []


def test_every_setting_is_in_some_fingerprint():
    """That includes the settings that act only on tables or on a warm start."""
    kinds = [build_settings({"model.kind": kind, "train.memory_mb": 999}) for kind in MODELS]
    covered = set()
    for settings in kinds:
        stages = [*upstream(EXPORT, settings), *model_class(settings.model.kind).stages]
        for stage in [*stages, CLEANING, SUBSTITUTION, PHRASES]:
            covered.update(stage.select(settings))
    # These act through the list of source files, and the stages that are read.
    indirect = {"input.paths", "pairs.stored", "phrases.enabled"}
    limits = {"cooccurrence.memory_mb", "run.stall_minutes", "run.engine", "run.lone_words"}
    publishing = set(build_settings({}).select("gates", "evaluation", "output"))
    assert EVERY_SETTING - covered == indirect | limits | publishing
