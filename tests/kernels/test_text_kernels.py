"""The steps of `distilled` and `contrastive`, against PyTorch's gradients."""

import numpy as np
import pyarrow as pa
import pytest

from wordkiln.kernels.table_layout import padded
from wordkiln.models.text_tables.contrastive import false_negatives
from wordkiln.models.text_tables.text_pairs import SCHEMA, TextPairs
from wordkiln.models.text_tables.text_targets import TextTargets
from wordkiln.text.token_ids import Sentences
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.training.model import build_model
from wordkiln.workflow.configuration import build_settings

WORDS, RATE = 12, 0.3
shapes = pytest.mark.parametrize(("dim", "seed"), [(3, 0), (16, 1), (37, 2)])


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def prepare(kind, dim, random):
    """A model, and a table in which AdaGrad has some history."""
    settings = build_settings({"model.kind": kind, "model.dim": dim}).model
    vocabulary = Vocabulary(pa.array(map(str, range(WORDS))), np.ones(WORDS, np.int64))
    table = np.hstack([random.normal(size=(WORDS, dim)), random.random((WORDS, 1))])
    return build_model(settings, vocabulary), padded(table)


def adagrad(torch, table, dim, loss_of):
    """One step in float64. It returns the loss."""
    rows = torch.tensor(table[:, :dim], dtype=torch.float64, requires_grad=True)
    (loss := loss_of(rows)).backward()
    gradient = rows.grad.numpy()
    table[:, dim] += np.square(gradient).sum(axis=1)
    table[:, :dim] -= RATE * gradient / np.sqrt(table[:, dim, None])
    return loss.item()


@shapes
def test_distilling_follows_the_gradient_of_the_cosine(torch, dim, seed):
    model, table = prepare("distilled", dim, random := np.random.default_rng(seed))
    texts = [sorted(random.integers(WORDS - 2, size=size)) for size in (1, 4, 9, 30)]
    targets = torch.nn.functional.normalize(torch.tensor(random.normal(size=(4, dim))))
    chunk, expected = TextTargets(Sentences.of(texts), targets.float().numpy()), table.copy()

    def loss_of(text):
        return lambda rows: 1 - torch.cosine_similarity(rows[texts[text]].mean(0), targets[text], 0)

    order = np.random.default_rng(7).permutation(4)
    losses = [adagrad(torch, expected, dim, loss_of(text)) for text in order]

    assert model.step({"word": table}, chunk, RATE, 7).total == pytest.approx(sum(losses), rel=1e-5)
    np.testing.assert_allclose(table, expected, rtol=1e-4, atol=1e-5)


@shapes
def test_a_batch_of_pairs_follows_the_gradient_of_the_cross_entropy(torch, dim, seed):
    model, table = prepare("contrastive", dim, random := np.random.default_rng(seed))
    lengths = iter(range(1, 99))  # so that no two texts are the same
    pairs = [
        [random.integers(WORDS - 2, size=next(lengths)).tolist() for _ in range(size)]
        for size in (2, 4, 2, 3, 2)
    ]
    chunk, expected = TextPairs.from_table(pa.table([pairs], schema=SCHEMA)), table.copy()

    def loss_of(rows):
        def units(texts):
            return torch.nn.functional.normalize(torch.stack([rows[own].mean(0) for own in texts]))

        candidates = [pair[1] for pair in pairs] + [text for pair in pairs for text in pair[2:]]
        scores = units([pair[0] for pair in pairs]) @ units(candidates).T / 0.1
        return torch.nn.functional.cross_entropy(scores, torch.arange(5), reduction="sum")

    loss, before = adagrad(torch, expected, dim, loss_of), table.copy()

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
