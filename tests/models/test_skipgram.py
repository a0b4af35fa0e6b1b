from typing import ClassVar

import numpy as np
import pyarrow as pa
import pytest

from contract import ModelContract
from wordkiln.corpus.examples.sentences import SentenceChunk
from wordkiln.kernels.sampling import keep_thresholds
from wordkiln.kernels.table_layout import allocate_rows
from wordkiln.models.losses.windows import Windows, subsample
from wordkiln.models.word2vec.model import SkipGram
from wordkiln.text.token_ids import Sentences
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.training.exported import combined_vectors
from wordkiln.workflow.configuration import build_settings

VOCABULARY = Vocabulary(pa.array(list("abcdef")), np.array([60, 50, 40, 30, 20, 10]))
LINES = pa.array([[0, 1, 2, 3, 4, 5] * 5] * 4, pa.list_(pa.int32()))
SENTENCES = SentenceChunk(pa.table({"words": LINES}))


@pytest.mark.spark
class TestSkipGramOnFreshWindows(ModelContract):
    settings: ClassVar = {"model.kind": "skipgram"}


class TestSkipGramOnStoredPairs(ModelContract):
    settings: ClassVar = {"model.kind": "skipgram", "pairs.stored": True, "pairs.draws": 2}


class TestSkipGramWithHierarchicalSoftmax(ModelContract):
    settings: ClassVar = {"model.kind": "skipgram", "model.loss": "hierarchical"}


class TestSkipGramWithExactSoftmax(ModelContract):
    settings: ClassVar = {"model.kind": "skipgram", "model.loss": "softmax"}


def skipgram(values):
    model = SkipGram(
        build_settings({"model.dim": 3, "model.subsample": 0.05} | values).model, VOCABULARY
    )
    tables = {name: allocate_rows(6, 3) for name in ("word", "context")}
    for seed, table in enumerate(tables.values()):
        table[:, :3] = np.random.default_rng(seed).normal(size=(6, 3))
    return model, tables


def test_stored_and_fresh_windows_of_one_seed_train_alike():
    model, fresh = skipgram({})
    _, stored = skipgram({})
    keep = keep_thresholds(VOCABULARY.counts, 0.05)
    kept = subsample(Sentences.from_arrow(LINES), keep, 7)
    pairs = Windows.from_table(Windows.draw(kept, model.settings, 7).to_table())

    assert model.step(fresh, SENTENCES, 0.05, 7) == model.step(stored, pairs, 0.05, 7)
    assert np.array_equal(fresh["word"], stored["word"])
    assert not np.array_equal(fresh["word"], skipgram({})[1]["word"])


def test_measuring_the_held_out_loss_learns_nothing():
    model, tables = skipgram({})

    assert model.step(tables, SENTENCES, 0.0, 1).mean > 0
    assert all(np.array_equal(tables[name], table) for name, table in skipgram({})[1].items())


@pytest.mark.parametrize(
    ("vector", "combine"),
    [
        (None, lambda word, context: word),
        ("sum", np.add),
        ("concat", lambda word, context: np.concatenate([word, context], axis=1)),
    ],
)
def test_the_exported_vector_follows_the_setting(vector, combine):
    model, tables = skipgram({})
    expected = combine(tables["word"][:, :3], tables["context"][:, :3])
    export = build_settings({"export.vector": vector}).export
    assert np.array_equal(combined_vectors(model, tables, export), expected)


def test_heavy_subsampling_is_pointed_out():
    assert "model.subsample" in skipgram({"model.subsample": 1e-4})[0].check()[0]
    assert skipgram({"model.subsample": 0})[0].check() == []
