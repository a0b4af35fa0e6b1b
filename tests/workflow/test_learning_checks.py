"""A run stops if its words have no contexts, and a model that learned nothing is refused."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest

import wordkiln
from corpora import folder
from stage_cases import needs_of
from wordkiln.errors import RefusedError
from wordkiln.families import MODELS

ONE_ITEM_A_ROW = "".join(f"item{number % 50}\n" for number in range(1000)) + "BANK CHARGES\n" * 8


@pytest.mark.parametrize(
    "kind", sorted(MODELS.keys() - {"doc2vec", "distilled", "contrastive", "classifier"})
)
def test_words_that_never_have_a_context_stop_the_run(build, output, kind):
    with pytest.raises(wordkiln.InputError, match=r"50 of the 52 words .* each line or row holds"):
        build(ONE_ITEM_A_ROW, {"model.kind": kind} | needs_of(kind, None), "export")
    assert not (output / "versions").exists()


def test_a_words_only_neighbours_may_be_itself_or_unknown(build):
    text = "a a\n" * 5 + "b rare\n" + "b\n" * 5 + "c unheard d\n" + "c\nd\n" * 4
    assert build(text, {}).manifest.counts["words_without_context"] == 2


def test_many_lines_of_one_word_are_fine_if_the_words_also_meet(build):
    baskets = "".join(f"item{number} item{number + 1}\n" for number in range(40))
    assert build(ONE_ITEM_A_ROW + baskets, {}, "export").manifest.counts["words"] == 52


@pytest.mark.parametrize("kind", ["skipgram", "cbow", "fasttext", "doc2vec", "nplm"])
def test_a_cold_run_that_learned_nothing_is_refused(run, output, kind):
    settings = {"model.kind": kind, "model.buckets": 50, "vocabulary.held_out": 0.3}
    with pytest.raises(RefusedError, match=r"held_out\.loss < the untrained loss"):
        run("export", settings | {"train.learning_rate": 1e-9})
    assert not (output / "current.json").exists()
    run("export", settings)
    assert (output / "current.json").exists()


def test_gloves_untrained_loss_is_that_of_predicting_zero(run):
    settings = {"model.kind": "glove", "vocabulary.held_out": 0.3}
    matrix = folder(run("cooccurrence", settings)) / "matrix" / "use=held_out"
    counts = pq.read_table(matrix)["count"].to_numpy()
    expected = np.mean(np.minimum(1, counts / 10) ** 0.75 * np.log(counts) ** 2 / 2)
    metrics = json.loads((folder(run("export", settings)) / "metrics.json").read_text())
    assert metrics["held_out"]["untrained_loss"] == pytest.approx(expected, rel=1e-4)


def test_too_little_held_out_text_is_no_evidence_against_a_model(run):
    first = run("export", {"train.learning_rate": 1e-9, "vocabulary.held_out": 0.002})
    held_out = json.loads((folder(first) / "metrics.json").read_text())["held_out"]
    assert held_out["untrained_loss"] == pytest.approx(6 * np.log(2), rel=0.02)


def test_a_warm_run_that_learned_nothing_is_refused(run):
    frozen = {"train.learning_rate": 1e-9}
    run("export", frozen | {"vocabulary.held_out": 0})
    with pytest.raises(RefusedError, match=r"held_out\.loss < the untrained loss"):
        run("export", frozen | {"vocabulary.held_out": 0.3, "train.warm_start": "current"})
