"""A table that is fitted to a tiny teacher."""

import gc
import json
import shutil
import weakref

import numpy as np
import pyarrow.parquet as pq
import pytest

import wordkiln
from contract import ModelContract
from corpora import folder, write_beir, write_topics
from faults import DiesAfter, Killed, flip_a_bit
from size_limits import shrink
from teachers import PLANTED, TOKENS, tiny_teacher, write_plain
from wordkiln.vectors.encoders import transformer


@pytest.fixture
def topics(tmp_path):
    (tmp_path / "corpus").mkdir()
    return write_topics(tmp_path / "corpus" / "a.txt", lines=500).parent


@pytest.fixture
def distil(run):
    def run_stage(stage="export", changes=None, **options):
        values = {"model.kind": "distilled", "model.teacher": tiny_teacher()}
        return run(stage, values | (changes or {}), **options)

    return run_stage


@pytest.fixture
def texts_read(monkeypatch):
    """What the teacher is asked from now on."""
    read = []
    embed = transformer.Transformer.embed
    spy = lambda self, texts, role: read.extend(texts) or embed(self, texts, role)  # noqa: E731
    monkeypatch.setattr(transformer.Transformer, "embed", spy)
    return read


def agreement(vectors, texts):
    """The correlation between the model's cosines and those of the teacher's centred vectors."""
    taught = wordkiln.load_encoder(tiny_teacher()).embed(texts)
    both = np.corrcoef(taught - taught.mean(axis=0)), np.corrcoef(vectors.embed(texts))
    return np.corrcoef([each[np.triu_indices(len(texts), 1)] for each in both])[0, 1]


class TestDistilled(ModelContract):
    @property
    def settings(self):
        return {"model.kind": "distilled", "model.teacher": tiny_teacher()}

    def test_loss_falls_and_planted_topics_separate(self, fit, tmp_path):
        """The teacher separates the topics of texts, and not those of single words."""
        changes = {"train.threads": 2, "train.epochs": 6, "vocabulary.held_out": 0.1}
        version = folder(fit("export", changes))
        losses = [each["loss"] for each in fit("train", changes).manifest.details["history"]]
        held_out = json.loads((version / "metrics.json").read_text())["held_out"]
        unseen = write_topics(tmp_path / "more.txt", lines=60).read_text().splitlines()

        assert losses[-1] < losses[0]
        assert 0 < held_out["loss"] < 0.05 * held_out["untrained_loss"]
        assert agreement(wordkiln.load(version), unseen) > 0.9


def test_the_teacher_stage_holds_the_vectors_of_a_bounded_sample_and_of_each_token(distil, topics):
    teacher = pytest.importorskip("sentence_transformers").SentenceTransformer(tiny_teacher())
    stage = folder(distil("teacher", {"model.sample_mb": 0.01}))
    texts, tokens = (pq.read_table(stage / name).to_pydict() for name in ("texts", "tokens"))

    assert 10_300 < sum(map(len, texts["text"])) <= 0.01 * 2**20
    assert set(texts["text"]) < set((topics / "a.txt").read_text().splitlines())
    np.testing.assert_allclose(texts["vector"], teacher.encode(texts["text"]), atol=1e-5)
    assert tokens["text"] == TOKENS
    np.testing.assert_allclose(tokens["vector"][-80:], teacher.encode(PLANTED), atol=1e-5)


def test_the_table_keeps_every_token_and_starts_from_its_weighted_projection(distil):
    start = pq.read_table(*folder(distil("targets", {"model.dim": 24})).glob("start-*")).to_pydict()
    version = folder(distil("export", {"model.dim": 24}))
    vectors = wordkiln.load(version)
    rows = dict(zip(start["word"], start["vector"], strict=True))
    counts = pq.read_table(version / "vocabulary.parquet").to_pydict()
    tokens = pq.read_table(folder(distil("teacher")) / "tokens").to_pydict()
    own = np.array([tokens["vector"][TOKENS.index(word)] for word in counts["word"]])
    weights = 2e-4 / (2e-4 + np.divide(counts["count"], sum(counts["count"])))
    expected = (own - own.mean(axis=0)) * weights[:, None]
    expected /= np.linalg.norm(expected, axis=1).mean()

    assert set(vectors) == set(TOKENS) - {"[UNK]"}
    table = np.array(start["vector"])  # at full width, the projection is a rotation
    np.testing.assert_allclose(table @ table.T, expected @ expected.T, atol=1e-4)
    np.testing.assert_array_equal(vectors["cat"], np.float32(rows["cat"]))  # the corpus lacks it
    assert [file.name for file in version.rglob("*") if "vec" in file.name] == ["vectors.parquet"]


@pytest.mark.parametrize(
    ("megabytes", "longest"), [(0.001, "cat 100."), (0.003, "Cat 100. Cat 100.")]
)
def test_a_small_share_of_the_corpus_is_read_as_sentences(distil, topics, megabytes, longest):
    (topics / "a.txt").write_text("".join(f"Cat {n}. Cat {n}.\n" for n in range(100, 500)))
    texts = pq.read_table(folder(distil("teacher", {"model.sample_mb": megabytes})) / "texts")
    assert set(map(len, texts["text"].to_pylist())) == {len(longest)}


def test_markup_is_stripped_before_the_teacher_reads(distil, topics):
    (topics / "a.txt").write_text("<p>The cat. A <b>cat</b>!</p>\nThe cat.\na . cat .\n")
    stage = distil("teacher", {"model.sample_unit": "sentence", "tokenize.markup": True})
    assert sorted(pq.read_table(folder(stage) / "texts")["text"].to_pylist()) == [
        "A cat!",
        "The cat.",
        "a .",
        "cat .",
    ]


@pytest.mark.parametrize("text", ["в лесу родилась ёлочка", "sana ei ole tuttu"])
def test_a_teacher_without_words_of_the_language_is_refused_before_it_reads(
    distil, topics, texts_read, text
):
    (topics / "a.txt").write_text("".join(f"{text} {number}\n" for number in range(50)))
    with pytest.raises(wordkiln.InputError, match=r"not know the language.*multilingual"):
        distil("teacher")
    assert not texts_read


def test_the_teacher_reads_no_text_twice(distil, topics, cluster, texts_read, monkeypatch):
    shrink(monkeypatch, teacher_characters_a_task=5000)
    with pytest.raises(
        Killed
    ):  # after the check for the extra, the sample's two jobs, and this one
        distil("teacher", on=DiesAfter(cluster, 4))
    assert len(texts_read) == 500

    first = distil("teacher")
    distil("export", {"model.dim": 8, "vocabulary.held_out": 0.2, "train.epochs": 1})
    assert len(texts_read) == 500

    (topics / "b.txt").write_text("the cat\n")
    assert distil("teacher").manifest.counts["texts_reused"] == 500
    assert texts_read[500:] == ["the cat"]

    shutil.rmtree(folder(distil("teacher")))
    flip_a_bit(damaged := next(folder(first).glob("texts/*")))
    distil("teacher")
    assert 1 < len(texts_read[501:]) <= 1 + pq.read_metadata(damaged).num_rows


def test_the_teacher_is_freed_before_training(distil, monkeypatch):
    loaded = []
    embed = transformer.Transformer.embed
    spy = lambda self, *given: loaded.append(weakref.ref(self)) or embed(self, *given)  # noqa: E731
    monkeypatch.setattr(transformer.Transformer, "embed", spy)
    distil("teacher")
    gc.collect()
    assert loaded
    assert not any(teacher() for teacher in loaded)


def test_other_weights_in_the_same_folder_are_another_teacher(distil, tmp_path):
    own = {"model.teacher": str(write_plain(tmp_path / "own")), "train.warm_start": "current"}
    first = json.loads((folder(distil("export", own)) / "inputs.json").read_text())["stages"]
    write_plain(tmp_path / "own", seed=1)
    second = json.loads((folder(distil("export", own)) / "inputs.json").read_text())["stages"]

    assert first["teacher"]["pretrained"] != second["teacher"]["pretrained"]
    assert second["teacher"]["counts"]["texts_reused"] == 0
    assert second["train"]["counts"]["epochs"] == 2  # the warm start is not shortened


def test_a_warm_start_keeps_the_space_though_the_sample_changes(distil, topics):
    weekly = {"train.warm_start": "current", "train.epochs": 6, "export.align": False}
    before = wordkiln.load(folder(distil("export", weekly)))
    (topics / "b.txt").write_text(
        "".join(f"the cat t0w{n % 20} t1w{n // 20}\n" for n in range(150))
    )

    after = wordkiln.load(folder(version := distil("export", weekly)))

    texts = (topics / "a.txt").read_text().splitlines()[:50]
    cosines = (before.embed(texts, normalize=True) * after.embed(texts, normalize=True)).sum(axis=1)
    assert cosines.mean() > 0.9
    assert distil("train", weekly).manifest.counts["epochs"] == 1
    assert distil("export", weekly, on=None).folder == version.folder


def test_a_warm_start_does_not_reuse_the_targets_of_a_version_that_was_rotated(distil, topics):
    def held_out_loss(changes):
        version = folder(distil("export", {"vocabulary.held_out": 0.1} | changes))
        return json.loads((version / "metrics.json").read_text())["held_out"]["loss"]

    distil()
    (topics / "b.txt").write_text("".join(f"the cat t0w{n}\n" for n in range(300)))
    aligned = held_out_loss({"export.align": True})
    assert held_out_loss({"train.warm_start": "current"}) < 2 * aligned


def test_more_dimensions_than_the_teacher_has_are_refused(distil):
    with pytest.raises(wordkiln.InputError, match="the teacher has only 24; lower model"):
        distil("export", {"model.dim": 25})


def test_a_table_in_the_teachers_space_searches_the_teachers_documents(distil, topics, tmp_path):
    texts = (topics / "a.txt").read_text().splitlines()[:40]
    queries = [" ".join(text.split()[:9]) for text in texts]
    judged = [(number, number, 1) for number in range(40)]
    write_beir(
        tmp_path / "set",
        dict(enumerate(texts)),
        dict(enumerate(queries)),
        judged,
    )
    own = {"model.space": "teacher", "model.dim": None, "train.epochs": 8}
    version = folder(distil(changes=own | {"evaluation.retrieval": str(tmp_path / "set")}))

    documents = wordkiln.load_encoder(tiny_teacher()).embed(texts)
    cosines = wordkiln.load(version).embed(queries) @ documents.T
    ranks = (cosines >= cosines.diagonal()[:, None]).sum(axis=1)
    scores = json.loads((version / "metrics.json").read_text())["retrieval"]["set"]
    assert cosines.diagonal().mean() > 0.9
    assert scores["mrr"] == pytest.approx(np.mean((ranks <= 10) / ranks))
    assert not (version / "weights").exists()
    with pytest.raises(wordkiln.InputError, match=r"set model\.dim to 24"):
        distil(changes=own | {"model.dim": 8})
