from typing import ClassVar

import numpy as np
import pyarrow as pa
import pytest

import wordkiln
from contract import ModelContract
from corpora import folder
from wordkiln.kernels.table_layout import allocate_rows
from wordkiln.models.counts.cooccurrence_stage import SCHEMA, Cooccurrences
from wordkiln.models.counts.glove import GloVe
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.workflow.configuration import build_settings

WORDS = 12
X_MAX = 20
ALPHA = 0.6


class TestGloVe(ModelContract):
    settings: ClassVar = {"model.kind": "glove", "train.epochs": 3}


def glove(dim, seed=0, scale=0.3):
    values = {"model.dim": dim, "model.x_max": X_MAX, "model.weight_exponent": ALPHA}
    vocabulary = Vocabulary(pa.array(map(str, range(WORDS))), np.full(WORDS, 10**9))
    model = GloVe(build_settings({"model.kind": "glove"} | values).model, vocabulary)
    start = np.zeros((2, WORDS, dim + 3), np.float32)
    start[:, :, : dim + 1] = np.random.default_rng(seed).normal(0, scale, (2, WORDS, dim + 1))
    return model, start


def compiled(model, start, entries, rate):
    columns = start.shape[2]
    tables = {name: allocate_rows(WORDS, columns) for name in ("word", "context")}
    tables["word"][:, :columns], tables["context"][:, :columns] = start
    chunk = Cooccurrences.from_table(pa.table(list(zip(*entries, strict=True)), schema=SCHEMA))
    loss = model.step(tables, chunk, rate, 0)
    assert not any(table[:, columns:].any() for table in tables.values())
    return np.stack([table[:, :columns] for table in tables.values()]), loss


def plain(start, entries, rate):
    tables = start.astype(np.float64)
    loss = 0.0
    for word, context, count in entries:
        rows = tables[0, word], tables[1, context]
        w, c = (row[:-3].copy() for row in rows)
        weight = min(1, (count / X_MAX) ** ALPHA)
        error = w @ c + rows[0][-3] + rows[1][-3] - np.log(count)
        loss += weight * error**2 / 2
        if rate:
            rates = [rate / np.sqrt(1 + row[-2]) for row in rows]
            gain = weight * (rates[0] * (c @ c) + rates[1] * (w @ w))
            for row, other, own_rate in zip(rows, (c, w), rates, strict=True):
                row[:-3] -= own_rate * weight * error * other / max(gain, 1)
                row[-3] -= weight * error / np.sqrt(1 + row[-1])
                row[-2] += np.mean((rate * weight * error * other) ** 2)
                row[-1] += (weight * error) ** 2
    return tables, loss


def random_entries(count, seed=0):
    random = np.random.default_rng(seed)
    ids = random.integers(WORDS, size=(2, count)).tolist()
    return list(zip(*ids, np.exp(random.uniform(-2, 5, count)).tolist(), strict=True))


@pytest.mark.parametrize("dim", [1, 5, 8, 13, 16, 31, 100, 300])
def test_a_run_of_cells_matches_numpy(dim):
    model, start = glove(dim)
    entries = random_entries(60)
    actual, loss = compiled(model, start, entries, 0.1)
    expected, total = plain(start, entries, 0.1)
    np.testing.assert_allclose(actual, expected, atol=2e-4, rtol=2e-4)
    assert loss.mean == pytest.approx(total / 60, rel=1e-4)


@pytest.mark.parametrize("count", [3.0, 500.0], ids=["below x_max", "above"])
def test_the_first_step_is_the_gradient_by_finite_differences(count):
    model, start = glove(5)
    entries = [(2, 7, count)]
    rate = 0.01
    gradient = np.zeros(start.shape)
    for place in np.ndindex(start.shape):
        nudge = np.zeros(start.shape)
        nudge[place] = 1e-4
        gradient[place] = (
            plain(start + nudge, entries, 0)[1] - plain(start - nudge, entries, 0)[1]
        ) / 2e-4

    step = compiled(model, start, entries, rate)[0] - start

    assert abs(gradient[:, :, :5]).max() > 0.05
    np.testing.assert_allclose(step[:, :, :5] / rate, -gradient[:, :, :5], atol=1e-4)
    np.testing.assert_allclose(step[:, :, 5], -gradient[:, :, 5], atol=1e-5)  # biases have no rate


def test_a_rate_of_zero_measures_without_learning():
    model, start = glove(5)
    entries = random_entries(30)
    after, loss = compiled(model, start, entries, 0.0)
    assert np.array_equal(after, start)
    assert loss.total == pytest.approx(plain(start, entries, 0)[1], rel=1e-5)


@pytest.mark.parametrize("rate", [0.05, 1.0])
def test_counts_of_a_billion_at_500_dimensions_stay_finite_and_are_fitted(rate):
    model, start = glove(500, scale=0.001)
    counts = np.where(np.random.default_rng(0).random((WORDS, WORDS)) < 0.5, 1e9, 30.0)
    entries = [(*place, count) for place, count in np.ndenumerate(counts)]

    trained, _ = compiled(model, start, entries * 300, rate)

    assert abs(trained[:, :, :501]).max() < 50
    assert plain(trained, entries, 0)[1] < 0.01 * plain(start, entries, 0)[1]


def test_a_nan_stops_the_run_at_its_round_and_publishes_nothing(run, output, monkeypatch):
    changes = {"model.kind": "glove", "train.epochs": 3}
    step = GloVe.step

    def spoiled_in_the_second_epoch(model, tables, chunk, rate, seed):
        if rate < 0.125 * 2 / 3:
            tables["word"][5, 0] = np.nan
        return step(model, tables, chunk, rate, seed)

    monkeypatch.setattr(GloVe, "step", spoiled_in_the_second_epoch)
    with pytest.raises(wordkiln.WordkilnError, match="diverged in round 2"):
        run("export", changes)
    assert not (output / "current.json").exists()


def test_word_plus_context_and_glove_text_are_the_default(run):
    default = folder(run("export", {"model.kind": "glove"}))
    both = wordkiln.load(folder(run("export", {"model.kind": "glove", "export.vector": "concat"})))
    summed = both.vectors[:, :16] + both.vectors[:, 16:]
    assert np.array_equal(wordkiln.load(default / "vectors.glove.txt").vectors, summed)
