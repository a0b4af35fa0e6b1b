from collections import Counter
from itertools import permutations

import numpy as np
import pyarrow as pa
import pytest

from wordkiln.config.model_settings import ContextSettings
from wordkiln.kernels.sampling import draw_noise, keep_thresholds, noise_table
from wordkiln.models.losses.windows import Windows, subsample
from wordkiln.text.token_ids import Sentences

ALL = np.full(100, 2**32 - 1, np.uint32)


def draw(sentences, radius, keep=ALL, seed=1):
    kept = subsample(Sentences.from_arrow(pa.array(sentences, pa.list_(pa.int32()))), keep, seed)
    rows = Windows.draw(kept, ContextSettings(window=radius), seed).to_table().to_pylist()
    return [(row["center"], row["contexts"]) for row in rows]


def test_windows_match_a_hand_calculation_and_stop_at_line_ends():
    assert draw([[0, 1, 2], [9], [], [3, 4]], radius=1) == [
        (0, [1]),
        (1, [0, 2]),
        (2, [1]),
        (3, [4]),
        (4, [3]),
    ]


def test_windows_reach_across_dropped_words():
    keep = ALL.copy()
    keep[5] = 0
    assert draw([[1, 5, 5, 2]], radius=1, keep=keep) == [(1, [2]), (2, [1])]


def test_the_radius_is_uniform_and_the_same_on_both_sides():
    windows = draw([list(range(9))] * 4000, radius=4)
    middles = Counter(tuple(contexts) for centre, contexts in windows if centre == 4)
    expected = [(3, 5), (2, 3, 5, 6), (1, 2, 3, 5, 6, 7), (0, 1, 2, 3, 5, 6, 7, 8)]
    assert middles == pytest.approx(dict.fromkeys(expected, 1000), abs=100)


def test_a_window_far_wider_than_the_line_gives_all_ordered_pairs():
    pairs = [(centre, each) for centre, others in draw([[1, 2, 3, 4]], 1000) for each in others]
    assert pairs == list(permutations([1, 2, 3, 4], 2))


def test_words_are_kept_with_the_probability_of_word2vec():
    # t/f is 1/64, 1/25 and 1/11, so √(t/f) + t/f is 9/64, 6/25 and 0.392.
    keep = keep_thresholds(np.array([64, 25, 11]), subsample=0.01)
    kept = Counter(centre for centre, _ in draw([[0, 1, 2] * 20_000], 1, keep))
    assert kept == pytest.approx({0: 2812, 1: 4800, 2: 7848}, rel=0.05)


def test_rare_words_and_subsample_zero_keep_everything():
    assert keep_thresholds(np.array([10**6, 1]), 1e-4)[1] == ALL[0]
    assert (keep_thresholds(np.array([10**6, 1]), 0) == ALL[0]).all()


def test_drawn_windows_follow_the_seed():
    sentences = [list(range(50))]
    assert draw(sentences, 5, seed=3) == draw(sentences, 5, seed=3) != draw(sentences, 5, seed=4)


@pytest.mark.parametrize("exponent", [0.75, 0.0, 1.0, -0.5])
@pytest.mark.parametrize("scale", [1, 30_000_000], ids=["small", "past 32 bits"])
def test_noise_follows_the_count_to_a_power(exponent, scale):
    counts = np.array([100, 100, 40, 7, 2, 1]) * scale
    drawn = draw_noise(noise_table(counts, exponent), 50_000, 4, 9)
    expected = counts**exponent / (counts**exponent).sum()
    np.testing.assert_allclose(np.bincount(drawn.ravel()) / drawn.size, expected, atol=0.004)


@pytest.mark.parametrize("seed", range(5))
def test_the_alias_table_holds_exactly_the_distribution(seed):
    counts = np.random.default_rng(seed).zipf(1.3, size=500)
    thresholds, aliases = noise_table(counts, 0.75).T
    own = thresholds / 2**32
    mass = own + np.bincount(aliases, weights=1 - own, minlength=500)
    np.testing.assert_allclose(mass / 500, counts**0.75 / (counts**0.75).sum(), atol=1e-9)
