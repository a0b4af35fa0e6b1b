"""The steps of `distilled` and `contrastive`, against finite differences of their losses."""

import numpy as np
import pyarrow as pa
import pytest

from gradients import gradient
from wordkiln.kernels.table_layout import padded
from wordkiln.models.text_tables.contrastive import false_negatives
from wordkiln.models.text_tables.targets_stage import TextTargets
from wordkiln.models.text_tables.text_pairs_stage import SCHEMA, TextPairs
from wordkiln.text.token_ids import Sentences
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.training.model import build_model
from wordkiln.workflow.configuration import build_settings

WORDS = 12
RATE = 0.3
shapes = pytest.mark.parametrize(("dim", "seed"), [(3, 0), (16, 1), (37, 2)])


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def prepare(kind, dim, random):
    """A model, and a table in which AdaGrad has some history."""
    settings = build_settings({"model.kind": kind, "model.dim": dim}).model
    vocabulary = Vocabulary(pa.array(map(str, range(WORDS))), np.ones(WORDS, np.int64))
    table = np.hstack([random.normal(size=(WORDS, dim)), random.random((WORDS, 1))])
    return build_model(settings, vocabulary), padded(table)


def adagrad(table, dim, loss_of):
    """Take one step in float64, and return the loss before it."""
    rows = table[:, :dim].astype(np.float64)
    slopes = gradient(lambda tables: loss_of(tables["word"]), {"word": rows}, "word")
    table[:, dim] += np.square(slopes).sum(axis=1)
    table[:, :dim] -= RATE * slopes / np.sqrt(table[:, dim, None])
    return loss_of(rows)


@shapes
def test_distilling_follows_the_gradient_of_the_cosine(dim, seed):
    model, table = prepare("distilled", dim, random := np.random.default_rng(seed))
    texts = [sorted(random.integers(WORDS - 2, size=size)) for size in (1, 4, 9, 30)]
    targets = unit(random.normal(size=(4, dim)))
    chunk = TextTargets(Sentences.of(texts), targets.astype(np.float32))
    expected = table.copy()

    def loss_of(text):
        return lambda rows: 1 - unit(rows[texts[text]].mean(0)) @ targets[text]

    order = np.random.default_rng(7).permutation(4)
    losses = [adagrad(expected, dim, loss_of(text)) for text in order]

    assert model.step({"word": table}, chunk, RATE, 7).total == pytest.approx(sum(losses), rel=1e-5)
    np.testing.assert_allclose(table, expected, rtol=1e-4, atol=1e-5)


@shapes
def test_a_batch_of_pairs_follows_the_gradient_of_the_cross_entropy(dim, seed):
    model, table = prepare("contrastive", dim, random := np.random.default_rng(seed))
    lengths = iter(range(1, 99))  # so that no two texts are the same
    pairs = [
        [random.integers(WORDS - 2, size=next(lengths)).tolist() for _ in range(size)]
        for size in (2, 4, 2, 3, 2)
    ]
    chunk = TextPairs.from_table(pa.table([pairs], schema=SCHEMA))
    expected = table.copy()

    def loss_of(rows):
        def units(texts):
            return unit(np.stack([rows[text].mean(0) for text in texts]))

        candidates = [pair[1] for pair in pairs] + [text for pair in pairs for text in pair[2:]]
        scores = units([pair[0] for pair in pairs]) @ units(candidates).T / 0.1
        return (np.logaddexp.reduce(scores, axis=1) - scores.diagonal()).sum()

    loss = adagrad(expected, dim, loss_of)
    before = table.copy()

    assert model.step({"word": table}, chunk, 0.0, 7).total == pytest.approx(loss, rel=1e-5)
    np.testing.assert_array_equal(table, before)
    model.step({"word": table}, chunk, RATE, 7)
    np.testing.assert_allclose(table, expected, rtol=1e-3, atol=1e-5)


def test_a_text_that_matches_an_anchor_is_never_its_negative():
    #                 anchors     positives   negatives
    hashes = np.array([1, 1, 2, 3, 7, 8, 8, 9, 7, 3])
    assert false_negatives(hashes, 4).astype(int).tolist() == [
        [0, 1, 1, 0, 1, 0],
        [1, 0, 1, 0, 1, 0],
        [0, 1, 0, 0, 0, 0],
        [0, 0, 0, 0, 0, 1],
    ]
