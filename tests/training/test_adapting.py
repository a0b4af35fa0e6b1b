"""A warm start from pretrained vectors that keeps their words and their space."""

import json

import numpy as np
import pytest

import wordkiln
from corpora import folder, write_topics
from faults import DiesInRound, Killed

KEEP = {"train.keep_base_words": True}


@pytest.fixture(scope="module")
def pretrained(topics, tmp_path_factory):
    """Vectors of all four topics, except for one word."""
    settings = {"run.engine": "local", "model.dim": 12, "model.subsample": 0, "train.threads": 1}
    place = tmp_path_factory.mktemp("pretrained")
    whole = wordkiln.load(wordkiln.OutputFolder(place / "out").run(topics, settings).path)
    words = [word for word in whole if word != "t0w0"]
    wordkiln.Embeddings(words, [whole[word] for word in words]).save(
        place / "base.txt", "glove_text"
    )
    return place / "base.txt"


@pytest.fixture
def adapt(run, pretrained, tmp_path):
    """The corpus has only half the words of each topic."""
    lines = write_topics(tmp_path / "own.txt", lines=600).read_text().splitlines()
    kept = (" ".join(word for word in line.split() if len(word) == 4) for line in lines)
    (tmp_path / "own.txt").write_text("\n".join(kept))
    values = {"input.paths": str(tmp_path / "own.txt"), "train.warm_start": str(pretrained)}
    return lambda changes, **on: folder(run("export", values | {"model.dim": None} | changes, **on))


def moved(vectors, base, words):
    return np.array([np.linalg.norm(vectors[word] - base[word]) for word in words])


def test_absent_words_keep_their_vectors_and_their_topics(adapt, pretrained):
    assert len(wordkiln.load(adapt({"train.keep_base_words": False}))) == 40
    version = adapt({})
    base = wordkiln.load(pretrained)
    absent = [word for word in base if len(word) == 5]
    for vectors in (wordkiln.load(version, mmap=True), wordkiln.load(version / "vectors.bin")):
        assert (vectors.vectors.shape, vectors.words[40:]) == ((80, 12), absent)
        assert not moved(vectors, base, absent).any()
        for word in vectors.words[:40]:
            assert vectors.most_similar(word, 1, candidates=absent)[0][0][:2] == word[:2]
    vectors = wordkiln.load(version)
    assert json.loads((version / "metrics.json").read_text())["words"] == 80
    assert all(np.isfinite(vectors.embed("t0w11 t0w1", how)).all() for how in ("sif", "tfidf"))
    assert len(vectors.recommend(["t0w1", "t0w11"], 99)) == 39
    with pytest.raises(wordkiln.UnknownWordError, match="only a pretrained vector"):
        vectors.recommend("t0w11")


@pytest.mark.parametrize("replicas", [1, 2])
@pytest.mark.parametrize(
    "model",
    [
        {"model.kind": "skipgram", "train.threads": 2},
        {"model.kind": "cbow", "export.vector": "sum"},
        {"model.kind": "glove"},
        {"model.kind": "fasttext", "model.buckets": 500},
        {"model.kind": "doc2vec", "model.train_words": False},
        {"model.kind": "nplm", "model.hidden": 4},
    ],
    ids=lambda model: model["model.kind"],
)
def test_frozen_words_do_not_move_and_a_new_word_learns(adapt, pretrained, model, replicas):
    frozen = KEEP | model | {"train.base_rate": 0, "train.replicas": replicas}
    version = adapt(frozen)
    base = wordkiln.load(pretrained)
    vectors = wordkiln.load(version)
    is_composed = model["model.kind"] == "fasttext"
    assert moved(vectors, base, base).max() <= 1e-5 * is_composed
    other = wordkiln.load(adapt(frozen | {"train.learning_rate": 1e-6}))
    assert moved(vectors, other, ["t0w0"]) > 0.01
    if is_composed:
        assert moved(wordkiln.load(version / "fasttext.bin"), base, base).max() < 1e-4
    if model["model.kind"] == "skipgram":
        assert vectors.most_similar("t0w0", 1)[0][0].startswith("t0")


def test_a_lower_base_rate_moves_pretrained_words_less(adapt, pretrained):
    base = wordkiln.load(pretrained)
    plain = KEEP | {"export.align": False}
    runs = (wordkiln.load(adapt(plain | {"train.base_rate": rate})) for rate in (0.001, 0.002, 1))
    slowest, slow, free = (moved(each, base, base).sum() for each in runs)
    assert slow / slowest == pytest.approx(2, rel=0.1)
    assert slow < free / 10


def test_frozen_words_stay_frozen_in_a_resumed_run(adapt, pretrained, cluster):
    with pytest.raises(Killed):
        adapt({"train.base_rate": 0}, on=DiesInRound(cluster, 2))
    vectors = wordkiln.load(adapt({"train.base_rate": 0}))
    assert not moved(vectors, wordkiln.load(pretrained), set(vectors) - {"t0w0"}).any()


def test_a_second_adapted_version_has_its_report(adapt):
    adapt(KEEP)
    assert (adapt(KEEP | {"train.seed": 2}) / "report.html").exists()


def test_the_next_run_starts_from_the_kept_words_too(adapt, topics):
    first = wordkiln.load(adapt(KEEP))
    idle = {"train.learning_rate": 1e-9, "export.level": False, "vocabulary.held_out": 0}
    second = adapt(idle | {"train.warm_start": "current", "input.paths": str(topics)})
    assert moved(wordkiln.load(second), first, first).max() < 1e-4


def test_a_retraining_keeps_the_pretrained_words_unless_told_otherwise(adapt):
    first = wordkiln.load(adapt(KEEP))
    warm = {"train.warm_start": "current", "train.seed": 2}
    assert set(wordkiln.load(adapt(warm))) == set(first)
    assert len(wordkiln.load(adapt(warm | {"train.keep_base_words": False}))) == len(first) - 40


def test_a_sweep_scores_the_kept_words_as_the_export_does(adapt, pretrained, output, tmp_path):
    (rated := tmp_path / "rated.txt").write_text("t0w1 t0w11 9\nt0w1 t1w12 1\nt2w2 t2w13 8\n")
    values = KEEP | {"evaluation.similarity": str(rated), "train.epochs": 2, "train.threads": 1}
    exported = json.loads((adapt(values) / "metrics.json").read_text())["similarity"]["rated"]
    values |= {"train.warm_start": pretrained, "run.engine": "local"}
    found = wordkiln.OutputFolder(output).sweep(
        tmp_path / "own.txt", values, grid={"model.subsample": [0]}
    )
    assert found["trials"][0]["metrics"]["similarity"]["rated"] == pytest.approx(exported)
    assert exported["coverage"] == 1
