from typing import ClassVar

import numpy as np
import pytest
from gensim.models import KeyedVectors
from gensim.models.fasttext import ft_ngram_hashes, load_facebook_model
from gensim.test.utils import datapath
from hypothesis import given, settings
from hypothesis import strategies as st

import wordkiln
from contract import ModelContract
from corpora import folder
from subword_model import FASTTEXT, KNOWN, UNKNOWN, train_subwords
from wordkiln.text.subwords import Ngrams


class TestFastTextWithNegativeSampling(ModelContract):
    settings: ClassVar = FASTTEXT


class TestFastTextWithHierarchicalSoftmax(ModelContract):
    settings: ClassVar = FASTTEXT | {"model.loss": "hierarchical"}


@pytest.fixture(scope="module", params=["negative", "hierarchical"])
def version(request, topics, tmp_path_factory):
    return train_subwords(topics, tmp_path_factory.mktemp("fasttext"), request.param)


def hashes(words, ngrams):
    offsets, buckets = ngrams.hash(words)
    return [sorted(each.tolist()) for each in np.split(buckets, offsets[1:-1])]


def test_the_hash_gives_fasttexts_known_values():
    buckets = 2**31 - 1
    where, chinese = hashes(["where", "中文"], Ngrams(3, 6, buckets))
    assert len(where) == 14
    assert {1048167652 % buckets, 4105473420 % buckets} <= set(where)  # <wh and her
    assert 2151876513 % buckets in chinese  # 中文>


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.text(st.characters(codec="utf-8"), max_size=9), min_size=1, max_size=4),
    st.integers(1, 4),
    st.integers(0, 4),
)
def test_the_hashes_of_any_words_equal_gensims(words, shortest, more):
    expected = [sorted(ft_ngram_hashes(word, shortest, shortest + more, 999)) for word in words]
    assert hashes(words, Ngrams(shortest, shortest + more, 999)) == expected


def test_gensim_reads_the_same_vectors_from_the_binary_and_the_text(version):
    ours = wordkiln.load(version)
    theirs = load_facebook_model(version / "fasttext.bin").wv
    for word in KNOWN + UNKNOWN:
        np.testing.assert_allclose(theirs[word], ours[word], atol=1e-6, err_msg=word)
    np.testing.assert_allclose(theirs["nul_"], ours["nul\0"], atol=1e-6)
    assert all(word in ours for word in KNOWN)
    assert not any(word in ours for word in UNKNOWN)
    text = KeyedVectors.load_word2vec_format(version / "fasttext.vec")
    assert np.array_equal(text.vectors, ours.vectors)


def test_an_exported_fasttext_binary_loads_back(version):
    ours = wordkiln.load(version)
    loaded = wordkiln.load(version / "fasttext.bin")
    np.testing.assert_allclose(loaded.vectors, ours.vectors, atol=1e-6)
    assert all(np.array_equal(loaded[word], ours[word]) for word in UNKNOWN)


def test_a_binary_that_fasttext_wrote_loads_as_in_gensim():
    file = datapath("crime-and-punishment.bin")
    ours = wordkiln.load(file)
    theirs = load_facebook_model(file).wv
    for word in (ours.words[5], ours.words[-1], "наказаниями"):
        np.testing.assert_allclose(ours[word], theirs[word], atol=1e-6)


@pytest.mark.parametrize("size", [10, 200, 5000])
def test_a_truncated_fasttext_binary_is_named_in_the_error(version, tmp_path, size):
    (tmp_path / "cut.bin").write_bytes((version / "fasttext.bin").read_bytes()[:size])
    with pytest.raises(
        wordkiln.InputError, match=r"cut\.bin is a fastText model that is cut short"
    ):
        wordkiln.load(tmp_path / "cut.bin")


def test_an_unknown_word_lies_among_words_of_like_spelling(version):
    assert {word[:2] for word, _ in wordkiln.load(version).most_similar("t2w99", 5)} == {"t2"}


def test_only_the_buckets_in_use_are_trained(build, output):
    values = {"model.kind": "fasttext", "export.formats": "parquet", "vocabulary.min_count": 1}
    trained = build("where here\n", values, "train")
    rows = 2 + len(
        set(ft_ngram_hashes("where", 3, 6, 2_000_000) + ft_ngram_hashes("here", 3, 6, 2_000_000))
    )
    assert [part.path.split("-")[2] for part in trained.manifest.parts] == [str(rows), "2"]

    build("where here\n", values, "export")
    vectors = wordkiln.load(output)
    assert not vectors["zzz"].any()
    with pytest.raises(wordkiln.UnknownWordError, match="nor is any of its n-grams"):
        vectors.most_similar("zzz")


@pytest.mark.parametrize("loss", ["negative", "hierarchical"])
def test_topics_are_learned_from_contexts_where_spelling_misleads(build, output, topics, loss):
    """Word n of every topic shares a stem, and only its last letter tells the topic."""
    lines = (line.split() for line in topics.read_text().splitlines())
    text = "\n".join(
        " ".join(f"{word[2:]}{'abcd'[int(word[1])]}" for word in line) for line in lines
    )
    build(text, FASTTEXT | {"model.loss": loss}, "export")
    vectors = wordkiln.load(output)
    assert np.mean([vectors.most_similar(word, 1)[0][0][-1] == word[-1] for word in vectors]) > 0.95


def test_levelling_moves_words_and_ngrams_alike_and_changes_no_prediction(run):
    def exported(level):
        version = folder(run("export", FASTTEXT | {"export.level": level}))
        return load_facebook_model(version / "fasttext.bin"), wordkiln.load(version)

    raw_model, raw = exported(False)
    model, ours = exported(True)
    _, values, right = np.linalg.svd(raw.vectors, full_matrices=False)
    assert values[1] < 0.95 * values[0]
    shrink = right.T * np.r_[values[1] / values[0], np.ones(len(values) - 1)] @ right
    for word in ("t0w1", "t2w99"):
        np.testing.assert_allclose(ours[word], raw[word] @ shrink, atol=1e-5)
        scores = model.syn1neg @ model.wv[word]
        np.testing.assert_allclose(scores, raw_model.syn1neg @ raw_model.wv[word], atol=1e-4)
