"""Similarity, sums of words, and the vectors of texts."""

import numpy as np
import pytest
from gensim.models import KeyedVectors

import wordkiln
from wordkiln import Embeddings, InputError, UnknownWordError
from wordkiln.vectors.text_vectors import TEXTS_AT_ONCE

WORDS = [
    "king",
    "man",
    "woman",
    "well-known",
    "c++",
    "-",
    "new york",
    "17",
    *map("w{}".format, range(40)),
]
VECTORS = np.random.default_rng(0).standard_normal((len(WORDS), 6)).astype(np.float32)


@pytest.fixture
def theirs():
    vectors = KeyedVectors(6)
    vectors.add_vectors(WORDS, VECTORS)
    return vectors


@pytest.mark.parametrize(
    ("query", "positive", "negative"),
    [
        ("king - man + woman", ["king", "woman"], ["man"]),
        ("king-man+woman", ["king", "woman"], ["man"]),
        ("-man +king  +  woman ", ["king", "woman"], ["man"]),
        ("well-known + c++", ["well-known", "c++"], []),
        ("new york − man", ["new york"], ["man"]),
        ("c++", ["c++"], []),
        ("-", ["-"], []),
        (17, ["17"], []),
    ],
)
def test_a_sum_of_words_has_the_neighbours_that_gensim_gives(theirs, query, positive, negative):
    found, expected = (
        Embeddings(WORDS, VECTORS).most_similar(query),
        theirs.most_similar(positive, negative),
    )
    assert dict(found) == pytest.approx(dict(expected), abs=1e-6)
    assert [word for word, _ in found] == [word for word, _ in expected]


def test_the_query_commands_answer_as_gensim_does_and_explain_mistakes(command, theirs, tmp_path):
    file = tmp_path / "v.txt"
    file.write_text(
        "".join(
            f"{w.replace(' ', '_')} {' '.join(map(str, v))}\n"
            for w, v in zip(WORDS, VECTORS, strict=True)
        )
    )
    word, cosine = theirs.most_similar(["king", "woman"], ["man"])[0]
    for arguments in (
        ["neighbors", file, "king - man + woman"],
        ["neighbors", file, "king", "-", "man", "+", "woman"],
        ["analogy", file, "man", "king", "woman"],
        ["analogy", file, "king - man + woman"],
    ):
        assert command(*arguments, "--top", 1)[:2] == (0, f"{word}\t{cosine:.4f}\n")
    assert (
        command("similarity", file, "man", "woman")[1]
        == f"{theirs.similarity('man', 'woman'):.4f}\n"
    )
    for arguments, message in [
        (
            ["similarity", file, "man", "womn"],
            "'womn' is not in the vocabulary; did you mean 'woman'",
        ),
        (["neighbors", file, "kng + man"], "did you mean 'king'"),
        (["neighbors", file, "New", "York"], "did you mean 'new_york'"),
        (["neighbors", file, "king +"], "a sign without a word"),
        (["neighbors", file, "king", "-king"], "a vector of zeros"),
        (["analogy", file, "man", "king"], "three words"),
    ]:
        status, _, err = command(*arguments)
        assert (status, message in err) == (2, True), err


def test_an_integer_is_an_id_and_accents_match_in_either_form():
    vectors = Embeddings(["7", "café"], np.eye(2))
    assert (vectors[7].tolist(), vectors["cafe\u0301"].tolist()) == ([1, 0], [0, 1])
    with pytest.raises(UnknownWordError):
        vectors[0]


@pytest.fixture
def pets(build, output):
    lines = ["the cat the dog", "the cat", "the new york bird rare"] + ["the dog new york bird"] * 3
    settings = {"vocabulary.min_count": 2, "phrases.enabled": True, "phrases.passes": 1}
    settings |= {"phrases.min_count": 4, "phrases.scoring": "npmi", "phrases.threshold": 0.95}
    build("\n".join(lines), settings | {"tokenize.stop_words": ["bird"]}, "export")
    return wordkiln.load(output)


def test_each_weighting_of_a_text_equals_a_calculation_by_hand(pets):
    words, text = ["the", "cat", "new_york", "dog"], "The cat, the New York bird; unknown"
    matrix, uses = np.stack([pets[word] for word in words]), np.array([2, 1, 1, 0])
    idf = np.log(7 / (1 + np.array([6, 2, 4, 4]))) + 1
    shares = np.array([7, 2, 4, 4]) / 18
    smooth = 1e-3 / (1e-3 + shares)
    common = (smooth * shares) @ matrix
    sif = np.average(matrix, 0, uses * smooth)

    tfidf = np.average(matrix, 0, uses * idf)
    mean_text = (idf * shares) @ matrix
    expected = {
        "mean": np.average(matrix, 0, uses),
        "tfidf": tfidf,
        "centered": tfidf - tfidf @ mean_text / (mean_text @ mean_text) * mean_text,
        "sif": sif - sif @ common / (common @ common) * common,
    }
    for weighting, vector in expected.items():
        assert pets.embed(text, weighting, normalize=False) == pytest.approx(vector, abs=1e-6)
    by_default = expected["centered"] / np.linalg.norm(expected["centered"])
    assert pets.embed(text) == pytest.approx(by_default, abs=1e-6)


@pytest.mark.parametrize("weighting", ["mean", "tfidf", "sif"])
def test_unknown_words_change_nothing_and_neither_do_other_texts(pets, weighting):
    texts = ["", "cat", "unknown", None, "cat unknown", float("nan"), "dog\nthe cat", "?"]
    together = pets.embed(iter(texts), weighting)

    assert (together.shape, together.dtype) == ((8, 16), np.float32)
    assert together.any(axis=1).tolist() == [False, True, False, False, True, False, True, False]
    assert np.array_equal(together[1], together[4])
    assert np.array_equal(together[6], pets.embed(texts[6], weighting))
    assert np.array_equal(together[1], pets.embed([["CAT", "unknown"]], weighting)[0])
    assert np.array_equal(pets.embed("unknown", weighting), together[2])
    assert [pets.embed(each, weighting).shape for each in ([], [None], [[]])] == [
        (0, 16),
        (1, 16),
        (1, 16),
    ]


def test_embed_refuses_what_is_no_text_or_no_weighting(pets):
    for arguments in [(["a"], "idf"), (5,), ({"a": 1},), ([5],), (["a", ["b"]],), (["\ud83d"],)]:
        with pytest.raises(InputError):
            pets.embed(*arguments)


def test_fasttext_composes_the_unknown_words_of_a_text(run, output):
    run("export", {"model.kind": "fasttext", "model.buckets": 100_000, "export.formats": "parquet"})
    vectors = wordkiln.load(output)
    assert vectors.embed("t0w1 t1w111 жжж", "mean", normalize=False) == pytest.approx(
        (vectors["t0w1"] + vectors["t1w111"]) / 2
    )


def test_a_lone_file_splits_text_by_the_words_that_it_has():
    vectors = Embeddings(["Paris", "u.s.", "the", "well", "known"], np.eye(5))
    assert vectors.tokenize("The U.S. (Paris), well-known") == [
        "the",
        "u.s.",
        "Paris",
        "well",
        "known",
    ]


@pytest.mark.parametrize("weighting", ["mean", "sif"])
def test_a_text_gets_the_same_vector_alone_and_among_several_batches(weighting):
    vectors = Embeddings(WORDS, VECTORS)
    texts = ["king man w3 w4 w5 king", "woman", "?", "man w1", "w2"]
    repeats = 2 * TEXTS_AT_ONCE // len(texts) + 1

    together = vectors.embed(texts * repeats, weighting)

    alone = [vectors.embed([text], weighting)[0] for text in texts]
    assert np.array_equal(together, np.tile(alone, (repeats, 1)))


def test_neighbours_with_equal_cosines_come_in_the_order_of_their_rows():
    vectors = Embeddings(list("abcdef"), np.ones((6, 2)))
    alone = vectors.most_similar("c", 3)
    among_many = vectors.most_similar_many(["c", "a"], 3)[0]
    assert [word for word, _ in alone] == [word for word, _ in among_many] == ["a", "b", "d"]


def test_queries_normalise_a_word_as_the_corpus_was_and_lookups_do_not(run, output, command):
    run("export")
    vectors = wordkiln.load(output)
    assert (
        vectors.most_similar("T0W1")
        == vectors.most_similar("ｔ0w1")
        == vectors.most_similar("t0w1")
    )
    assert vectors.most_similar("T0w1 - T1w1") == vectors.most_similar("t0w1 - t1w1")
    assert vectors.analogy("T0w1", "T0w2", "T1w1") == vectors.analogy("t0w1", "t0w2", "t1w1")
    assert vectors.similarity("T0W1", "t0w1") == pytest.approx(1)
    assert command("neighbors", output, "T0W1")[:2] == command("neighbors", output, "t0w1")[:2]
    found = wordkiln.compare(vectors, vectors, words=["T0W1", "t0w1"])["neighbors"]
    assert found["T0W1"] == found["t0w1"]
    assert "T0W1" not in vectors
    for lookup in (lambda: vectors["T0W1"], lambda: vectors.most_similar("t0w1 t0w2")):
        with pytest.raises(wordkiln.UnknownWordError):
            lookup()


def test_a_spelling_that_is_in_the_vocabulary_is_not_normalised():
    vectors = wordkiln.Embeddings(["Apple", "apple", "c++"], [[1, 0], [0, 1], [1, 1]])
    assert vectors.similarity("Apple", "apple") == 0
    assert vectors.most_similar("C++") == vectors.most_similar("c++")
    with pytest.raises(wordkiln.UnknownWordError):
        vectors.most_similar("$apple")


def test_fasttext_composes_a_query_from_its_normalised_spelling(run, output):
    run("export", {"model.kind": "fasttext", "model.buckets": 500})
    vectors = wordkiln.load(output)
    assert vectors.most_similar("T0W99") == vectors.most_similar("t0w99")
