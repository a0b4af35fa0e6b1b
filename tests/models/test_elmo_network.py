"""Both forms of the network, in PyTorch and in NumPy, against loops over the formulas."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, log_softmax

from gradients import gradient, laid_out, random_tables
from size_limits import shrink
from wordkiln.corpus.examples.sentences import SentenceChunk, to_table
from wordkiln.kernels import optimisers
from wordkiln.models.language import elmo
from wordkiln.models.language.bilm import BiLm
from wordkiln.models.language.elmo import segment_batches
from wordkiln.models.language.serve import Contextual
from wordkiln.models.losses.noise import SampledSoftmax
from wordkiln.text.token_block import TokenBlock
from wordkiln.text.token_ids import Sentences
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.training.model import NoisePool, build_model
from wordkiln.workflow.configuration import build_settings

WORDS = ["a", "größe", "b c", "x" * 30 + "yz" * 20]
COUNTS = np.array([40, 30, 20, 10, 7, 5])
UNKNOWN = 4
EDGE = 5
VOCABULARY = Vocabulary(pa.array(WORDS), COUNTS[:4], 7, 5)
LINES = [[2, UNKNOWN, 1, 1, 3], [0], [3, 0, 2]]
DIM = 3
CELLS = 4
FILTERS = (1, 0, 2)
SHAPES = {
    "characters": {"model.layers": 2, "model.highways": 2},
    "no highway": {"model.highways": 0},
    "words": {"model.token_layer": "words", "model.layers": 3},
}


class Plain:
    def __init__(self, model, weights):
        self.shape = model.shape
        self.weights = weights

    def spelled(self, word):
        weights = self.weights
        letters = word.encode()
        letters = [256, *(letters if len(letters) <= 48 else letters[:24] + letters[-24:]), 257]
        rows = weights["characters"][letters + [258] * 2]
        features = []
        for row, width in zip(weights["filters"], np.repeat([1, 2, 3], FILTERS), strict=True):
            windows = (rows[at : at + width].ravel() for at in range(len(letters)))
            features.append(max(row[: 16 * width] @ each for each in windows) + row[-1])
        features = (features - np.mean(features)) / np.sqrt(np.var(features) + 1e-5)
        for layer in range(self.shape.highways):
            changed, gate = np.split(weights["highways"][6 * layer :][:6] @ [*features, 1], 2)
            features = expit(gate - 2) * np.maximum(changed, 0) + expit(2 - gate) * features
        return [*features, 1] @ weights["projection"]

    def token(self, symbol):
        if symbol >= UNKNOWN:
            return self.weights["symbols"][symbol - UNKNOWN]
        return self.spelled(WORDS[symbol]) if self.shape.spells else self.weights["word"][symbol]

    def layers(self, direction, vectors):
        found = [np.array([self.token(EDGE), *vectors])]
        for layer in range(self.shape.layers):
            number = direction * self.shape.layers + layer
            gates = self.weights["gates"][4 * CELLS * number :][: 4 * CELLS]
            projection = self.weights["lstm_projections"][CELLS * number :][:CELLS]
            c = np.zeros(CELLS)
            h = np.zeros(DIM)
            outputs = []
            for x in found[-1]:
                i, f, g, o = np.split(gates @ [*x, *h, 1], 4)
                c = expit(f + 1) * c + expit(i) * np.tanh(g)
                h = expit(o) * np.tanh(c) @ projection
                outputs.append(h + x * (layer > 0))
            found.append(np.array(outputs))
        return found

    def scores(self, direction, line):
        line = line[::-1] if direction else line
        states = self.layers(direction, map(self.token, line))[-1]
        return [
            log_softmax(self.weights["context"] @ [*state, 1] + np.log(COUNTS))[word]
            for state, word in zip(states, [*line, EDGE], strict=True)
        ]

    def loss(self):
        return -sum(sum(self.scores(direction, line)) for direction in (0, 1) for line in LINES)


@pytest.fixture(params=SHAPES.values(), ids=SHAPES)
def network(request):
    sizes = {"model.dim": DIM, "model.cells": CELLS, "model.filters": FILTERS, "model.dropout": 0}
    values = {"model.kind": "elmo", **sizes, **request.param}
    model = build_model(build_settings(values).model, VOCABULARY)
    weights = random_tables(
        {each.name: (each.rows, each.weight_columns) for each in model.tables()}
    )
    tables = {
        each.name: laid_out(np.pad(weights[each.name], ((0, 0), (0, each.state.columns))))
        for each in model.tables()
    }
    return model, tables, Plain(model, weights)


def test_a_step_has_the_loss_of_both_directions_and_goes_down_its_gradient(network):
    pytest.importorskip("torch")
    model, tables, plain = network
    rate = 1e-3
    known = [[-1 if word == UNKNOWN else word for word in line] for line in LINES]

    loss = model.step(tables, SentenceChunk(to_table(Sentences.of(known))), rate, seed=1)

    assert (loss.total, loss.examples) == (pytest.approx(plain.loss(), rel=1e-5), 24)
    for name in {"word", "context", "symbols", "projection"} & tables.keys():
        slopes = gradient(lambda _: plain.loss(), plain.weights, name)
        if name in ("word", "context"):
            steps = elmo.ROW_RATE * slopes / np.sqrt(1 + (slopes**2).sum(axis=1, keepdims=True))
        else:
            steps = 0.1 * np.sign(slopes.round(8))
        moved = tables[name][:, : slopes.shape[1]] - plain.weights[name]
        np.testing.assert_allclose(moved / rate, -steps, rtol=1e-3, atol=2e-3, err_msg=name)


def test_elmo_scores_text_with_its_forward_half(network):
    model, tables, plain = network
    expected = [score for line in LINES for score in plain.scores(0, line)]
    np.testing.assert_allclose(model.scorer(tables).score(Sentences.of(LINES)), expected, rtol=1e-4)
    np.testing.assert_allclose(model.word_vectors(tables), [*map(plain.token, range(4))], atol=1e-4)


def test_a_token_has_the_state_of_each_direction_after_reading_it(network, monkeypatch):
    shrink(monkeypatch, contextual_tokens_at_once=4)
    model, tables, plain = network
    unseen = plain.spelled("né") if model.shape.spells else plain.token(UNKNOWN)
    expected = []
    for line in LINES:
        vectors = [unseen if each == UNKNOWN else plain.token(each) for each in line]
        forward = np.array(plain.layers(0, vectors))
        backward = plain.layers(1, vectors[::-1])
        expected.append(np.dstack([forward[:, 1:], np.array(backward)[:, :0:-1]]))
    layers = np.concatenate(expected, axis=1)
    block = TokenBlock(pa.array([*WORDS, "né"]), Sentences.of(LINES), None)

    for layer, wanted in [*enumerate(layers), (None, layers.mean(axis=0))]:
        contextual = Contextual(BiLm(model.shape, lambda: VOCABULARY, tables.get), layer)
        found = contextual.token_vectors(block)
        np.testing.assert_allclose(found, wanted, atol=1e-4)


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.lists(st.integers(0, 8), max_size=12), max_size=6),
    st.integers(1, 8),
    st.integers(1, 30),
)
def test_segments_predict_every_word_and_line_end_once_in_each_direction(lines, longest, tokens):
    random = np.random.default_rng(0)
    batches = list(segment_batches(Sentences.of(lines), 9, longest, tokens, random))
    for direction, step in enumerate((1, -1)):
        read = ([9, *line[::step], 9] for line in lines)
        assert Counter(pair for each in read for pair in zip(each, each[1:])) == Counter(  # noqa: B905, RUF007
            pair
            for each in batches
            for pair in zip(each.inputs[direction], each.targets[direction], strict=True)
        )
    for inputs, targets, sizes in batches:
        assert len(sizes) <= longest
        steps = np.split(np.stack([inputs, targets]), np.cumsum(sizes)[:-1], axis=2)
        for before, after in zip(steps, steps[1:], strict=False):  # noqa: RUF007
            assert (before[1, :, : after.shape[2]] == after[0]).all()
            assert 9 not in after[0]


@pytest.mark.parametrize("draws", [None, 4, 60])
def test_a_candidates_offset_matches_how_often_it_is_sampled(draws):
    """Then the sample's sum of exp(offset) is an unbiased estimate of the corpus's size."""
    counts = 1000 // np.arange(1, 101)
    random = np.random.default_rng(0)
    whole = SampledSoftmax(counts, 16)
    own = np.arange(0, 100, 7, np.int32)
    estimates = np.zeros(100)
    for _ in range(2000):
        softmax = whole
        rows = np.arange(100)
        if draws:
            softmax, rows = whole.restricted(own, NoisePool(draws, random.random()))
        found = softmax.candidates(np.int32([9, 0, 9]), random)
        assert found.rows[found.targets].tolist() == [9, 0, 9]
        sample = slice(found.sampled)
        estimates[rows[found.rows[sample]]] += np.exp(found.offsets[sample]) / 2000
    assert estimates.sum() == pytest.approx(counts.sum(), rel=0.01)
    np.testing.assert_allclose(estimates, counts, rtol=0.4)


def test_the_lstm_has_the_outputs_and_gradients_of_pytorchs():
    torch = pytest.importorskip("torch")
    from wordkiln.models.language.elmo_loss import ProjectedLstm

    torch.manual_seed(0)
    sizes = [4, 4, 3, 1, 1]
    inputs = torch.randn(2, 13, 3, requires_grad=True)
    lstms = [torch.nn.LSTM(3, 5, proj_size=3, bias=False) for _ in range(2)]
    packed = (torch.nn.utils.rnn.PackedSequence(each, torch.tensor(sizes)) for each in inputs)
    theirs = torch.stack([lstm(each)[0].data for lstm, each in zip(lstms, packed, strict=True)])
    weights = [[*lstm.parameters()] for lstm in lstms]
    of_input, recurrent, projection = map(torch.stack, zip(*weights, strict=True))
    ours = ProjectedLstm.apply(inputs @ of_input.mT, recurrent, projection.mT, sizes)

    leaves = [inputs, *weights[0], *weights[1]]
    slopes = torch.randn(2, 13, 3)
    found, expected = (
        [each, *torch.autograd.grad(each, leaves, slopes)] for each in (ours, theirs)
    )
    torch.testing.assert_close(found, expected)


def test_adam_is_pytorchs_with_a_warm_up():
    torch = pytest.importorskip("torch")
    random = np.random.default_rng(0)
    table = laid_out(np.zeros((3, 16)))
    theirs = torch.zeros(3, 5)
    optimiser = torch.optim.Adam([theirs], betas=(optimisers.MOMENTUM, optimisers.MEMORY))
    for step in range(1, 20):
        slopes = random.normal(size=(3, 5)).astype(np.float32)
        optimisers.adam(table, slopes, 0.01)
        theirs.grad = torch.from_numpy(slopes)
        optimiser.param_groups[0]["lr"] = 0.01 * (1 - optimisers.MOMENTUM**step)
        optimiser.step()
    np.testing.assert_allclose(table[:, :5], theirs.numpy(), atol=1e-6)
