"""The models that are computed outright: count, tfidf and svd."""

import json

import numpy as np
import pytest

import wordkiln
from corpora import folder, read_matrix, topic_agreement


def load(version):
    return wordkiln.load(folder(version))


def test_count_vectors_give_the_cosines_of_the_textbook(build):
    """The counts are from Jurafsky and Martin's Speech and Language Processing."""
    rows = {"unicorn": (442, 8, 2), "digital": (5, 1683, 1670), "information": (5, 3982, 3325)}
    contexts = {"pie": 30_000, "data": 20_000, "computer": 10_000}  # alone, to be the most frequent
    text = "".join(f"{context}\n" * times for context, times in contexts.items())
    for word, counts in rows.items():
        text += "".join(f"{word} {c}\n" * n for c, n in zip(contexts, counts, strict=True))

    changes = {"model.kind": "count", "model.dim": 3, "clean.max_repeats": "all"}
    vectors = load(build(text, changes, "export"))

    cosines = dict(vectors.most_similar("information"))
    assert {word: tuple(vectors[word]) for word in rows} == rows
    assert (round(cosines["unicorn"], 3), round(cosines["digital"], 3)) == (0.018, 0.996)


def test_tfidf_matches_a_hand_calculation(build):
    # Of the four words, b, c and d have a as context, and only a has b.
    changes = {"model.kind": "tfidf", "model.dim": 2, "vocabulary.min_count": 1}
    changes["clean.max_repeats"] = "all"
    vectors = load(build("a b\n" * 99 + "a c\n" * 9 + "a d\n", changes, "export"))
    idf_of_a = np.log10(4 / 3)
    idf_of_b = np.log10(4 / 1)
    expected = [[0, 2 * idf_of_b], [2 * idf_of_a, 0], [idf_of_a, 0], [np.log10(2) * idf_of_a, 0]]
    np.testing.assert_allclose(vectors.vectors, expected, rtol=1e-6)


@pytest.mark.parametrize(("smoothing", "power", "symmetric"), [(0.75, 0.5, True), (1, 1, False)])
def test_svd_matches_a_dense_numpy_version(run, smoothing, power, symmetric):
    changes = {
        "model.kind": "svd",
        "model.dim": 4,
        "model.context_smoothing": smoothing,
        "model.singular_power": power,
        "cooccurrence.symmetric": symmetric,
        "export.vector": "concat",
    }
    counts = read_matrix(run("cooccurrence", changes), 80)
    context = counts.sum(axis=0) ** smoothing
    ratio = counts / counts.sum(axis=1, keepdims=True) / (context / context.sum())
    left, values, right = np.linalg.svd(np.log(np.maximum(ratio, 1)))
    expected = np.hstack([side[:, :4] * values[:4] ** power for side in (left, right.T)])

    actual = load(run("export", changes)).vectors

    # Products of rows do not depend on the signs of the singular vectors.
    np.testing.assert_allclose(actual @ actual.T, expected @ expected.T, atol=5e-3)


@pytest.mark.parametrize(("kind", "dim"), [("count", 80), ("tfidf", 80), ("svd", 79)])
def test_a_baseline_separates_topics_and_is_scored_with_the_dimensions_that_it_has(
    run, tmp_path, caplog, kind, dim
):
    (tmp_path / "rated.txt").write_text("t0w0 t0w1 9\nt0w0 t1w0 1\n")
    changes = {"model.kind": kind, "model.dim": 500, "model.window": 1}
    version = run("export", changes | {"evaluation.similarity": str(tmp_path / "rated.txt")})
    metrics = json.loads((folder(version) / "metrics.json").read_text())

    assert topic_agreement(load(version)) > 0.9
    assert (metrics["dimensions"], metrics["held_out"]) == (dim, None)
    assert metrics["similarity"]["rated"]["spearman"] == pytest.approx(1)
    assert f"allow only {dim}" in caplog.text


@pytest.mark.parametrize("kind", ["svd", "count", "glove"])
def test_a_model_too_large_for_memory_is_refused_before_it_starts(run, output, kind):
    with pytest.raises(
        wordkiln.InputError, match=r"needs about .* MB .* lower vocabulary\.max_size"
    ):
        run("export", {"model.kind": kind, "train.memory_mb": 0.005})
    stages = {stage.name for stage in (output / "stages").iterdir()}
    assert stages == {"tokenize", "repeats", "vocabulary"}


def test_a_matrix_too_large_for_svd_is_refused_before_it_is_read(run, output):
    with pytest.raises(wordkiln.InputError, match=r"model\.window"):
        run("export", {"model.kind": "svd", "train.memory_mb": 0.1})
    assert not (output / "stages" / "train").exists()


def test_vectors_that_are_all_zero_are_not_published(build, output):
    with pytest.raises(wordkiln.InputError, match="every tfidf vector is zero"):
        build("a b c a b c\n" * 20, {"model.kind": "tfidf"}, "export")
    assert not list(output.glob("versions/*"))


def test_svd_gives_zeros_past_the_rank_of_the_matrix(build):
    text = "".join(f"hub w{number}\n" * 5 for number in range(8))  # a star has rank 2
    vectors = load(build(text, {"model.kind": "svd", "model.singular_power": 0}, "export")).vectors
    assert vectors.any(axis=0).tolist() == [True] * 2 + [False] * 6


@pytest.mark.spark
def test_without_a_memory_setting_the_limit_is_the_memory_of_the_machine(build):
    text = " ".join(map(str, range(1_000_000)))  # 800 GB of weights
    with pytest.raises(wordkiln.InputError, match="an executor's machine has"):
        build(text, {"vocabulary.min_count": 1, "model.dim": 65_536}, "train")
