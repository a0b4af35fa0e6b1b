import numpy as np
import pytest

from wordkiln.training.exchange import Deltas
from wordkiln.training.merge import common_direction, merge
from wordkiln.training.tables import State, Table

ROWS = 256
BEFORE = np.arange(ROWS * 5, dtype=np.float32).reshape(ROWS, 5) / 1024
COMMON = [1, 0, 0, 0, 0]


def joined(of_replicas):
    return Deltas(*map(np.concatenate, zip(*of_replicas, strict=True)))


def deltas(table, rows, moves):
    weights, state = np.hsplit(np.float32(moves).reshape(-1, table.columns), [table.weight_columns])
    return Deltas(np.int32(rows), np.ones(len(rows), np.float32), weights.copy(), state)


def step(changes, rule, **declared):
    """What a merge adds to row 1, which each replica changed or, given None, left alone.

    No replica changes row 0, and all move the later rows along the first column.
    """
    table = Table("word", ROWS, 5, **declared)
    replicas = []
    for change in changes:
        moves = [change] * bool(change) + [COMMON] * (ROWS - 2)
        replicas.append(deltas(table, range(1 if change else 2, ROWS), moves))
    after = merge(table, BEFORE, joined(replicas), rule, len(replicas))
    assert np.array_equal(after[0], BEFORE[0])
    return pytest.approx((after - BEFORE)[1].tolist(), abs=2e-3)  # row 1 sways the direction


def test_replicas_that_agree_get_their_mean():
    assert step([[0, 1, 2, 0, 0]] * 8, "adaptive") == [0, 1, 2, 0, 0]


def test_unrelated_replicas_get_their_sum_over_the_fourth_root_of_their_number():
    changes = (np.eye(5) * np.arange(5))[1:].tolist()
    assert step(changes, "adaptive") == (np.arange(5) / 2**0.5).tolist()


def test_partial_agreement_matches_a_hand_calculation():
    # s = (1 + 2) / (4 + 1)
    assert step([[0, 1, 0, 0, 0], [0, 1, 1, 0, 0]], "adaptive") == [0, 1.2, 0.6, 0, 0]


def test_agreement_along_the_common_direction_does_not_slow_the_rest():
    changes = [[8, 0, 0, 0, 0], [6, 1, 0, 0, 0], None]
    assert step(changes, "adaptive") == [7, 2**-0.25, 0, 0, 0]


def test_opposed_replicas_are_never_amplified():
    assert step([[0, 2, 0, 0, 0], [0, -1, 0, 0, 0]], "adaptive") == [0, 2**-0.25, 0, 0, 0]
    assert step([[0, 1, 0, 0, 0], [0, -1, 0, 0, 0]], "adaptive") == [0, 0, 0, 0, 0]


def test_only_the_plain_mean_slows_a_row_that_one_replica_saw():
    changes = [None, [8, 4, 0, 0, 0], None, None]
    assert step(changes, "adaptive") == [8, 4, 0, 0, 0]
    assert step(changes, "mean") == [2, 1, 0, 0, 0]


@pytest.mark.parametrize("rule", ["adaptive", "mean"])
@pytest.mark.parametrize(("merged", "expected"), [("summed", 57), ("averaged", 28.5)])
def test_state_follows_its_own_rule_and_does_not_sway_the_weights(rule, merged, expected):
    changes = [[0, 1, 0, 0, 50], [0, 1, 0, 0, 7]]
    assert step(changes, rule, state=State(1, merged)) == [0, 1, 0, 0, expected]


def test_a_table_may_name_its_own_rule():
    changes = [[0, 1, 0, 0, 0], [0, 3, 0, 0, 0], None, None]
    assert step(changes, "adaptive", merge="sum") == [0, 4, 0, 0, 0]
    assert step(changes, "adaptive", merge="mean") == [0, 1, 0, 0, 0]


def test_a_few_long_changes_do_not_decide_the_common_direction():
    changes = np.float32([[0, 900, 0], [0, 0, 0], *[[0.6, 0, 0.8], [-3, 0, -4]] * 10])
    changes[0, 0] = 1
    assert abs(common_direction(changes)) == pytest.approx([0.6, 0, 0.8], abs=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_sparse_merges_match_the_dense_formula(seed):
    random = np.random.default_rng(seed)
    before = random.normal(size=(60, 6)).astype(np.float32)
    touched = random.random((4, 60, 1)) < 0.5
    moves = random.normal(size=(4, 60, 6)) + 3 + random.normal(size=(60, 6))
    copies = (before + moves * touched).astype(np.float32)
    moved = copies.astype(np.float64) - before
    n = np.maximum(touched.sum(axis=0), 1)
    first = moved[touched[..., 0]]
    direction = np.linalg.svd(first / np.linalg.norm(first, axis=1, keepdims=True))[2][0]
    along = (moved @ direction)[..., None] * direction
    across = (moved - along).sum(axis=0)
    agreement = ((moved - along) ** 2).sum(axis=(0, 2)) / ((across**2).sum(axis=1) + 1e-30)
    expected = before + along.sum(axis=0) / n + np.minimum(n**-0.25, agreement[:, None]) * across

    table = Table("word", 60, 6)
    rows = [np.flatnonzero(each) for each in touched]
    changes = [deltas(table, own, each[own]) for own, each in zip(rows, moved, strict=True)]

    adaptive, mean = (
        merge(table, before, joined(changes), rule, 4) for rule in ("adaptive", "mean")
    )
    np.testing.assert_allclose(adaptive, expected, atol=1e-4)
    np.testing.assert_allclose(mean, copies.mean(axis=0), atol=1e-5)
