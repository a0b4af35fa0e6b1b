import numpy as np
import pytest

from wordkiln.kernels.changes import changed_rows
from wordkiln.training.merge import merge

BEFORE = np.arange(8, dtype=np.float32).reshape(2, 4)


def step(changes, rule, weight_columns=4):
    """What a merge adds to row 1, which each replica changed or, given None, left alone."""
    rows = [
        (np.int32([1] if change else []), np.float32(change or []).reshape(-1, 4))
        for change in changes
    ]
    after = merge(BEFORE, rows, rule, weight_columns)
    assert np.array_equal(after[0], BEFORE[0])
    return (after - BEFORE)[1].tolist()


def test_replicas_that_agree_get_their_mean():
    assert step([[1, 2, 0, 0]] * 8, "adaptive") == [1, 2, 0, 0]


def test_orthogonal_replicas_get_their_sum():
    assert step([[1, 0, 0, 0], [0, 2, 0, 0], [0, 0, 3, 0]], "adaptive") == [1, 2, 3, 0]


def test_partial_agreement_matches_a_hand_calculation():
    # s = (1 + 2) / (4 + 1)
    assert step([[1, 0, 0, 0], [1, 1, 0, 0]], "adaptive") == pytest.approx([1.2, 0.6, 0, 0])


def test_opposed_replicas_are_never_amplified():
    assert step([[2, 0, 0, 0], [-1, 0, 0, 0]], "adaptive") == [1, 0, 0, 0]
    assert step([[1, 0, 0, 0], [-1, 0, 0, 0]], "adaptive") == [0, 0, 0, 0]


def test_only_the_plain_mean_slows_a_row_that_one_replica_saw():
    changes = [[4, 0, 0, 0], None, None, None]
    assert (step(changes, "adaptive"), step(changes, "mean")) == ([4, 0, 0, 0], [1, 0, 0, 0])


@pytest.mark.parametrize("rule", ["adaptive", "mean"])
def test_summed_columns_add_up_and_do_not_sway_the_weights(rule):
    assert step([[1, 0, 0, 50], [1, 0, 0, 7]], rule, weight_columns=3) == [1, 0, 0, 57]


@pytest.mark.parametrize("seed", range(5))
def test_sparse_merges_match_the_dense_formula(seed):
    random = np.random.default_rng(seed)
    before = random.normal(size=(30, 6)).astype(np.float32)
    touched = random.random((4, 30, 1)) < 0.5
    copies = (before + random.normal(0.5, size=(4, 30, 6)) * touched).astype(np.float32)
    deltas = copies.astype(np.float64) - before
    total = deltas.sum(axis=0)
    scale = np.minimum(1, (deltas**2).sum(axis=(0, 2)) / ((total**2).sum(axis=1) + 1e-30))

    changes = [changed_rows(before, copy) for copy in copies]

    assert [len(rows) for rows, _ in changes] == touched.sum(axis=(1, 2)).tolist()
    adaptive, mean = (merge(before, changes, rule, 6) for rule in ("adaptive", "mean"))
    np.testing.assert_allclose(adaptive, before + scale[:, None] * total, atol=1e-5)
    np.testing.assert_allclose(mean, copies.mean(axis=0), atol=1e-5)
