"""Words, signatures and runs of words, against Python's sets and the binomial distribution."""

import unicodedata

import numpy as np
import pyarrow as pa
import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from dirty_texts import edited, jaccard, page
from wordkiln.corpus.cleaning.near_duplicates import band_width
from wordkiln.corpus.cleaning.words import signatures_of, words_of
from wordkiln.kernels.shingles import SLOTS, find_runs, first_with_key, hash_runs


def hashes(text):
    return words_of(pa.array([text])).hashes.tolist()


def estimate(ones, others):
    first, second = (signatures_of(words_of(pa.array(texts))) for texts in (ones, others))
    return (first == second).mean(axis=1)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.text("abéжא𐐨 1,-\n™", max_size=20), min_size=2, max_size=5))
def test_words_are_the_runs_of_letters_and_digits(texts):
    words = words_of(pa.array(texts)[1:])
    expected = [regex.findall(r"[\p{L}\p{N}]+", text) for text in texts[1:]]
    spelled = [word for text in expected for word in text]
    assert np.diff(words.offsets).tolist() == [*map(len, expected)]
    pairs = set(zip(spelled, words.hashes.tolist(), strict=True))
    assert len(pairs) == len(set(spelled)) == len(set(words.hashes))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Straße, CAFÉ!", "strasse café"),
        ("ﬁne ＡＢ１", "fine ab1"),
        ("hy\u00adphen\ufeff a\u200bb\xa0c", "hyphen a b c"),
        ("한국어 café", unicodedata.normalize("NFD", "한국어 café")),
        ("我 们 去", "我们去"),
    ],
)
def test_case_and_forms_of_unicode_do_not_change_a_word(one, other):
    assert hashes(one) == hashes(other)


def test_accents_and_emoji_tell_texts_apart():
    texts = ["côte", "cote", "good 😀", "good 😡", "good ❤️", "good"]
    assert len({tuple(hashes(text)) for text in texts}) == len(texts)


@pytest.mark.parametrize(("words", "changes"), [(12, 1), (60, 1), (300, 6), (2000, 120)])
def test_the_estimate_has_the_mean_and_the_spread_of_independent_slots(words, changes):
    ones = [page(seed, words) for seed in range(300)]
    others = [edited(text, changes, seed) for seed, text in enumerate(ones)]
    exact = np.array([*map(jaccard, ones, others)])
    deviations = (estimate(ones, others) - exact) / np.sqrt(exact * (1 - exact) / SLOTS)
    assert abs(deviations.mean()) < 0.2
    assert deviations.std() == pytest.approx(1, abs=0.15)


def test_unrelated_short_texts_agree_only_by_chance():
    ones, others = ([f"{word} {n}" for n in range(20_000)] for word in ("order", "item"))
    agreement = estimate(ones, others)
    assert agreement.max() <= 2 / SLOTS
    assert agreement.mean() == pytest.approx(2**-16, rel=0.5)


@pytest.mark.parametrize("first_letter", ["一", "ก", "ぁ"], ids=["Chinese", "Thai", "kana"])
def test_an_insertion_in_text_without_spaces_changes_few_shingles(first_letter):
    random = np.random.default_rng(0)
    text, other = (
        "".join(map(chr, ord(first_letter) + random.integers(40, size=2000))) for _ in "ab"
    )
    copy = text[:700] + first_letter + text[700:]
    similar, unrelated = estimate([text, text], [copy, other])
    assert similar > 0.9
    assert unrelated < 0.05


@pytest.mark.parametrize("threshold", [0.5, 0.6, 0.7, 0.8, 0.9, 0.99, 1.0])
def test_most_pairs_at_the_threshold_share_a_band(threshold):
    width = band_width(threshold)
    is_equal = np.random.default_rng(0).random((4000, SLOTS // width, width)) < threshold
    assert is_equal.all(axis=2).any(axis=1).mean() > 0.85


def test_the_first_index_of_each_key_is_that_of_numpy():
    random = np.random.default_rng(0)
    keys = random.choice(random.integers(2**64, size=500, dtype=np.uint64), 2000)
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    assert first_with_key(keys).tolist() == firsts[inverse].tolist()


@pytest.mark.parametrize("seed", range(3))
def test_overlaps_are_those_of_a_plain_search(seed):
    random = np.random.default_rng(seed)

    def texts(count, shortest):
        return [
            " ".join(random.choice(["a", "b"], n)) for n in random.integers(shortest, 18, count)
        ]

    def overlaps(text, test):
        words = test.split()
        if len(words) < 8:
            return text == test
        return any(" ".join(words[at : at + 13]) in text for at in range(max(1, len(words) - 12)))

    tests, documents = texts(40, 3), texts(400, 0)
    runs, openings, _ = hash_runs(words_of(pa.array(tests)))
    may_open = np.zeros(1024, np.bool_)
    may_open[openings % np.uint64(1024)] = True
    found = find_runs(words_of(pa.array(documents)), np.unique(runs), may_open) >= 0
    assert found.tolist() == [any(overlaps(text, test) for test in tests) for text in documents]
    assert 0 < found.sum() < 400
