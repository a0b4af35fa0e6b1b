import numpy as np
import pytest

from wordkiln.vectors.postprocessing import Shrinkage


def levelled(vectors):
    return Shrinkage.fit(vectors)(vectors)


def vectors(seed, offset):
    random = np.random.default_rng(seed)
    return (random.normal(size=(300, 8)) + offset * random.normal(size=8)).astype(np.float32)


def test_levelling_matches_a_hand_calculation():
    assert levelled(np.float32([[6, 2], [6, -2]])) == pytest.approx(np.array([[2, 2], [2, -2]]))


@pytest.mark.parametrize("seed", range(3))
def test_only_the_first_singular_value_changes(seed):
    before = vectors(seed, 3)
    left, values, right = np.linalg.svd(before, full_matrices=False)
    values[0] = values[1]
    np.testing.assert_allclose(levelled(before), left * values @ right, atol=1e-4)
    assert np.array_equal(before, vectors(seed, 3))


@pytest.mark.parametrize("seed", range(3))
def test_levelling_commutes_with_an_alignment_and_is_done_once(seed):
    before = vectors(seed, 3)
    rotation = np.linalg.qr(np.random.default_rng(seed).normal(size=(8, 8)))[0].astype(np.float32)
    np.testing.assert_allclose(levelled(before @ rotation), levelled(before) @ rotation, atol=1e-4)
    np.testing.assert_allclose(levelled(levelled(before)), levelled(before), atol=1e-4)


@pytest.mark.parametrize("rows", [[[1], [2]], [[1, 2], [2, 4]], [[0, 0], [0, 0]]])
def test_vectors_on_one_line_stay_as_they_are(rows):
    assert levelled(np.float32(rows)).tolist() == rows


def test_a_direction_that_tells_two_groups_apart_is_kept():
    rows = [[6, 2], [6, -2], [-6, 2], [-6, -2]]
    assert levelled(np.float32(rows)).tolist() == rows


def test_a_long_direction_that_the_contexts_ignore_is_lowered_to_the_second_singular_value():
    words, contexts = np.diag(np.float32([8, 2, 1])), np.diag(np.float32([0.1, 3, 3]))
    shrinkage = Shrinkage.fit(words, contexts)
    assert shrinkage(words) == pytest.approx(np.diag([2, 2, 1]))
    assert Shrinkage.fit(words, contexts[::-1, ::-1])(words) == pytest.approx(words)


@pytest.mark.parametrize("seed", range(3))
def test_both_directions_are_shrunk_without_changing_a_prediction(seed):
    words, contexts = vectors(seed, 3), vectors(seed + 3, 1)
    words[:, 0] *= 4
    contexts[:, 0] /= 50
    shrinkage = Shrinkage.fit(words, contexts)
    assert len(shrinkage.scalings) == 2
    products = shrinkage(words) @ shrinkage.inverse(contexts).T
    np.testing.assert_allclose(products, words @ contexts.T, atol=1e-3)


def test_contexts_of_low_rank_single_out_no_direction():
    words = np.diag(np.float32([8, 2, 1]))
    assert Shrinkage.fit(words, np.diag(np.float32([0, 0, 3])))(words) == pytest.approx(words)


def test_flattening_lowers_the_strong_singular_values_and_keeps_every_prediction():
    random = np.random.default_rng(0)
    columns, _ = np.linalg.qr(random.normal(size=(10_000, 7)))
    turn, _ = np.linalg.qr(random.normal(size=(7, 7)))
    words = (columns * [16, 16, 4, 1, 0.8, 0.5, 0.2] @ turn).astype(np.float32)
    contexts = random.normal(size=(5, 7)).astype(np.float32)

    shrinkage = Shrinkage.fit(words, flattening=0.5)

    found = np.linalg.svd(shrinkage(words), compute_uv=False)
    assert found == pytest.approx([4, 4, 2, 1, 0.8, 0.5, 0.2], rel=1e-3)
    products = shrinkage(words) @ shrinkage.inverse(contexts).T
    np.testing.assert_allclose(products, words @ contexts.T, atol=1e-5)
    assert not Shrinkage.fit(words[:9000], flattening=0.5).flattened
