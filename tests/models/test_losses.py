import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradients import assert_steps_down_the_gradient, gradient, laid_out, random_tables
from oracles import huffman_paths, prediction_loss
from size_limits import shrink
from wordkiln import InputError
from wordkiln.kernels.huffman import build_tree
from wordkiln.kernels.sampling import draw_noise, noise_table
from wordkiln.kernels.targets import path_targets
from wordkiln.models.losses import LOSSES
from wordkiln.models.losses.base import LossSettings, Update
from wordkiln.models.losses.windows import Windows

# Doubling counts make a deep tree, whose longest paths take two tiles.
COUNTS = np.array([2**power for power in range(9, 0, -1)] + [1] * 39)
DIM = 5
SEED = 3
NEGATIVES = 7
CENTRES = [30, 0, 8]
CONTEXTS = [[1, 2, 30], [4, 4, 5], [0, 2, 7]]
WINDOWS = Windows(np.int32(CENTRES), np.int32([0, 3, 6, 9]), np.int32(CONTEXTS).ravel())
NOISE = draw_noise(noise_table(COUNTS, 0.75), 3, NEGATIVES, SEED)
LOGISTIC = ["negative", "hierarchical"]


def layer(kind, counts=COUNTS):
    return LOSSES[kind](LossSettings(negatives=NEGATIVES), counts, DIM)


def tables_of(**more):
    return random_tables({"in": (len(COUNTS), DIM), "out": (len(COUNTS), DIM), **more})


def update(tables, rate):
    return Update(tables["in"], tables["out"], rate, SEED)


@pytest.mark.parametrize("kind", LOSSES)
def test_the_step_from_each_context_is_the_gradient(kind):
    def loss(tables):
        total = 0.0
        for centre, contexts, noise in zip(CENTRES, CONTEXTS, NOISE, strict=True):
            for context in contexts:
                given, word = (centre, context) if kind == "softmax" else (context, centre)
                total += prediction_loss(
                    kind, COUNTS, tables["out"], tables["in"][given], word, noise
                )
        return total

    def step(tables, rate):
        return layer(kind).from_each(update(tables, rate), WINDOWS)

    assert_steps_down_the_gradient(step, loss, tables_of())


@pytest.mark.parametrize("kind", LOSSES)
def test_each_context_of_a_mean_takes_the_whole_gradient_of_the_mean(kind):
    def loss(tables):
        means = tables["in"][CONTEXTS].mean(axis=1)
        examples = zip(means, CENTRES, NOISE, strict=True)
        return sum(prediction_loss(kind, COUNTS, tables["out"], *each) for each in examples)

    def step(tables, rate):
        return layer(kind).from_mean(update(tables, rate), WINDOWS)

    assert_steps_down_the_gradient(step, loss, tables_of(), factors={"in": 3})


@pytest.mark.parametrize("kind", LOGISTIC)
@pytest.mark.parametrize("frozen", [False, True])
def test_a_document_joins_the_mean_and_may_be_all_that_learns(kind, frozen):
    owners = np.int32([1, 1, 0])
    tables = tables_of(documents=(2, DIM))

    def loss(tables):
        means = (tables["in"][CONTEXTS].sum(axis=1) + tables["documents"][owners]) / 4
        examples = zip(means, CENTRES, NOISE, strict=True)
        return sum(prediction_loss(kind, COUNTS, tables["out"], *each) for each in examples)

    def step(stepped, rate):
        documents = (stepped["documents"], owners)
        return layer(kind).from_mean(
            update(stepped, rate)._replace(documents=documents, frozen=frozen), WINDOWS
        )

    if not frozen:
        assert_steps_down_the_gradient(step, loss, tables, factors={"in": 4, "documents": 4})
        return
    stepped = {name: laid_out(values) for name, values in tables.items()}
    step(stepped, 1e-3)
    moved = {name: stepped[name][:, :DIM] - tables[name] for name in tables}
    assert not moved["in"].any()
    assert not moved["out"].any()
    expected = -4e-3 * gradient(loss, tables, "documents")
    np.testing.assert_allclose(moved["documents"], expected, atol=2e-5)


@pytest.mark.parametrize("kind", LOGISTIC)
def test_each_row_of_a_bag_takes_the_whole_gradient_of_its_word(kind):
    """Enough words to fill the slots, and one so frequent that its slot is renewed."""
    random = np.random.default_rng(0)
    bags = random.integers(len(COUNTS), size=(len(COUNTS), 3), dtype=np.int32)
    contexts = np.int32([[9, word] for word in random.permutation(40)])
    centres = random.integers(len(COUNTS), size=40, dtype=np.int32)
    windows = Windows(centres, np.arange(0, 81, 2, dtype=np.int32), contexts.ravel())
    targets = layer(kind).targets(centres, SEED)

    def loss(tables):
        total = 0.0
        vectors = tables["in"][bags].mean(axis=1)
        for window, pair in enumerate(contexts):
            tiles = slice(*targets.offsets[window : window + 2])
            rows = targets.rows[tiles].ravel()
            signs = targets.signs[tiles].ravel()
            margins = signs * (vectors[pair] @ tables["out"][rows].T)
            total += (np.logaddexp(0, -margins) * abs(signs)).sum()
        return total

    def step(tables, rate):
        offsets = np.arange(0, bags.size + 1, 3)
        return layer(kind).from_each(update(tables, rate), windows, (offsets, bags.ravel()))

    assert_steps_down_the_gradient(step, loss, tables_of(), factors={"in": 3}, rate=3e-5)


@pytest.mark.parametrize("kind", LOSSES)
def test_probabilities_add_up_to_one_and_follow_the_definition(kind):
    inputs, outputs = tables_of().values()
    found = layer(kind).log_probabilities(np.float32(inputs[:2]), np.float32(outputs))

    exact, prior = ("softmax", 0.75 * np.log(COUNTS)) if kind == "negative" else (kind, 0.0)
    words = range(len(COUNTS))
    expected = [
        [-prediction_loss(exact, COUNTS, outputs, vector, word, prior=prior) for word in words]
        for vector in inputs[:2]
    ]
    np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_allclose(np.exp(found).sum(axis=1), 1, rtol=1e-5)


def test_a_words_direction_under_a_tree_is_the_gradient_of_its_log_probability():
    outputs = tables_of()["out"]

    def loss(tables):
        return prediction_loss("hierarchical", COUNTS, outputs, tables["x"], 20)

    found = layer("hierarchical").word_vectors(np.float32(outputs))[20]
    np.testing.assert_allclose(found, -gradient(loss, {"x": np.zeros(DIM)}, "x"), atol=1e-5)


def paths_of(counts):
    offsets, rows, signs, _ = path_targets(np.arange(len(counts)), build_tree(np.array(counts)))
    tiles = map(slice, offsets, offsets[1:])
    pairs = (zip(rows[each].ravel(), signs[each].ravel(), strict=True) for each in tiles)
    return [[(inner, sign) for inner, sign in path if sign][::-1] for path in pairs]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 9) | st.integers(1, 10**12), min_size=2, max_size=40))
def test_the_tree_equals_one_built_with_a_heap(counts):
    assert paths_of(counts) == huffman_paths(counts)


def test_the_top_of_a_large_tree_teaches_every_input_but_learns_from_a_share():
    counts = np.ones(2**12, np.int64)  # one example in three
    tables = random_tables({"in": (3, DIM), "out": (len(counts), DIM)})
    stepped = {name: laid_out(values) for name, values in tables.items()}
    words = [5, 2000, 4000]
    paths = huffman_paths(counts)
    rate = 1e-3
    windows = Windows(np.int32(words), np.int32([0, 1, 2, 3]), np.int32([0, 1, 2]))

    layer("hierarchical", counts).from_each(update(stepped, rate), windows)

    expected = {name: values.copy() for name, values in tables.items()}
    for example, word in enumerate(words):
        for depth, (inner, sign) in enumerate(reversed(paths[word])):
            x = tables["in"][example]
            y = tables["out"][inner]
            step = rate * sign / (1 + np.exp(sign * x @ y))
            expected["in"][example] += step * y
            expected["out"][inner] += step * x * (example == 0 or depth >= 6)
    for name in tables:
        np.testing.assert_allclose(stepped[name][:, :DIM], expected[name], atol=5e-6)


def test_counts_past_32_bits_give_the_right_codes_at_any_depth():
    assert [len(path) for path in paths_of([3 * 10**9, 3 * 10**9, 3 * 10**9, 5, 5])] == [
        2,
        2,
        2,
        3,
        3,
    ]
    assert max(map(len, paths_of([2**power for power in range(60, 0, -1)]))) == 59


@pytest.mark.parametrize("exponent", [0.75, 0, -0.5])
def test_shared_noise_keeps_its_distribution_and_differs_between_neighbours(exponent):
    counts = np.array([3 * 10**9, 4 * 10**8, 10**8, 10**8])
    output = LOSSES["negative"](LossSettings(noise_exponent=exponent), counts, DIM)

    noise = output.targets(np.zeros(200_001, np.int32), SEED).rows[:, 1:]

    expected = counts ** float(exponent) / (counts ** float(exponent)).sum()
    np.testing.assert_allclose(np.bincount(noise.ravel()) / noise.size, expected, atol=0.006)
    for distance in (1, 5, 50):
        same = (noise[distance:] == noise[:-distance]).mean()
        assert same == pytest.approx((expected**2).sum(), abs=0.01)


def test_the_softmax_stays_bounded_on_a_word_that_makes_up_most_of_a_batch():
    counts = np.array([10**6] + [10] * 4000)
    tables = random_tables({"in": (4001, DIM), "out": (4001, DIM)}, scale=1.0)
    stepped = {name: laid_out(values) for name, values in tables.items()}
    random = np.random.default_rng(0)
    words = np.int32(random.integers(4001, size=(2, 5000)) * (random.random((2, 5000)) < 0.7))
    windows = Windows(words[0], np.arange(5001, dtype=np.int32), words[1])

    losses = [layer("softmax", counts).from_mean(update(stepped, 0.1), windows) for _ in range(3)]

    assert losses[2] < losses[1] < losses[0]
    assert max(abs(table).max() for table in stepped.values()) < 10


def test_the_softmax_is_refused_on_a_large_vocabulary_before_training(run, output, monkeypatch):
    shrink(monkeypatch, most_softmax_words=79)
    with pytest.raises(InputError, match=r"scores every word.* at most 79 words, not 80.*max_size"):
        run("export", {"model.loss": "softmax"})
    assert not (output / "stages" / "train").exists()
