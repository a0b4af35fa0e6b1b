"""Starting from earlier vectors, and keeping their space."""

import json
import shutil
from collections import Counter

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.linalg import orthogonal_procrustes
from scipy.stats import ortho_group

import wordkiln
from corpora import folder, topic_agreement, write_topics
from faults import DiesAfter, DiesInRound, Killed
from size_limits import shrink
from wordkiln.evaluation.change import measure_change
from wordkiln.storage.chunks import ChunkReader
from wordkiln.storage.row_blocks import RowBlocks
from wordkiln.vectors.alignment import best_rotation, unit_rows
from wordkiln.vectors.formats.parquet import open_matrix

WARM = {"train.warm_start": "current"}
STILL = {"train.learning_rate": 1e-12, "export.align": False}  # shows where training starts
MODELS = {
    "skipgram": {},
    "concat": {"export.vector": "concat"},
    "hierarchical": {"model.loss": "hierarchical"},
    "cbow": {"model.kind": "cbow"},
    "fasttext": {"model.kind": "fasttext", "model.buckets": 5000, "export.formats": "parquet"},
    "glove": {"model.kind": "glove"},
    "doc2vec": {"model.kind": "doc2vec"},
    "nplm": {"model.kind": "nplm", "model.hidden": 15, "model.direct": True},
}


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "corpus").mkdir()
    write_topics(tmp_path / "corpus" / "a.txt", lines=1000)
    return tmp_path / "corpus"


@pytest.fixture
def fit(run, corpus):
    def run_on_corpus(changes, stage="export", **options):
        return run(stage, {"input.paths": str(corpus)} | changes, **options)

    return run_on_corpus


def load(version):
    return wordkiln.load(folder(version))


def cosines(new, old):
    words = [word for word in old if word in new]
    one, other = (np.stack([vectors[word] for word in words]) for vectors in (new, old))
    return (one * other).sum(axis=1) / np.linalg.norm(one, axis=1) / np.linalg.norm(other, axis=1)


def turn_over_words(corpus):
    """Retires t0w0, admits t0w99, and changes most words' ranks."""
    text = (corpus / "a.txt").read_text().replace("t0w0 ", "t0w99 ").replace("t0w0\n", "t0w99\n")
    (corpus / "a.txt").write_text(text + "t3w19 t3w18 t3w17\n" * 50)


@pytest.mark.parametrize("source", ["current", "file"])
@pytest.mark.parametrize("model", MODELS)
def test_a_warm_start_gives_each_known_word_its_earlier_vector(fit, corpus, model, source):
    rows_as_trained = MODELS[model] | {"export.level": False}
    first = fit(rows_as_trained)
    turn_over_words(corpus)
    start = "current" if source == "current" else str(folder(first) / "vectors.parquet")
    settings = rows_as_trained | STILL | {"train.warm_start": start}
    settings |= {"train.keep_base_words": False, "vocabulary.held_out": 0}
    before = load(first)
    after = load(fit(settings))

    assert set(before) ^ set(after) == {"t0w0", "t0w99"}
    assert before.words != after.words
    for word in set(before) & set(after):
        assert after[word] == pytest.approx(before[word], abs=1e-5)
    counts = fit(settings, "train").manifest.counts
    assert [counts[f"words_{each}"] for each in ("kept", "new", "retired")] == [79, 1, 1]


@pytest.mark.usefixtures("small_shards")
def test_rows_that_move_far_arrive_and_each_block_of_the_base_is_read_once(
    fit, corpus, output, monkeypatch
):
    first = fit({"export.level": False})
    words = load(first).words
    with (corpus / "a.txt").open("a") as text:  # so that the counts are in another order
        for rank, word in enumerate(np.random.default_rng(0).permutation(words)):
            text.write(f"{word} {word} " * 20 * rank + "\n")
    reads = Counter()

    def counting(file):
        matrix = open_matrix(file)
        edges = [0, *(rows.stop for rows, _ in matrix.blocks())]

        def read(block):
            reads[file.name, block] += 1
            return matrix[edges[block] : edges[block + 1]]

        return RowBlocks(edges, matrix.shape[1], read)

    monkeypatch.setattr("wordkiln.training.loaded_model.open_matrix", counting)
    settings = STILL | {"train.warm_start": "current", "export.level": False}
    before = load(first)
    after = load(fit(settings | {"train.warm_epochs": 2, "vocabulary.held_out": 0}))

    assert np.mean([old == new for old, new in zip(words, after.words, strict=True)]) < 0.2
    assert np.stack([after[word] for word in words]) == pytest.approx(before.vectors, abs=1e-5)
    assert len(reads) > 4
    assert set(reads.values()) == {1}
    assert not list(output.rglob("*.segments"))


@pytest.mark.parametrize("model", MODELS)
def test_a_retrained_model_keeps_its_space_and_learns_the_new_word(fit, corpus, model):
    before = load(fit(MODELS[model]))
    turn_over_words(corpus)
    after = load(fit(MODELS[model] | WARM | {"train.replicas": 2}))

    assert cosines(after, before).mean() > 0.85
    assert topic_agreement(after) > 0.95
    assert after.most_similar("t0w99", 1)[0][0].startswith("t0")


def test_a_language_model_goes_on_predicting_as_it_did(fit, corpus):
    text = "t1w1 t1w2 nonsense t1w3"
    settings = MODELS["nplm"] | {"model.noise_exponent": 0}
    first = fit(settings)
    (corpus / "b.txt").write_text("t3w19 t3w18 t3w17\n" * 50)
    second = fit(settings | WARM | STILL)
    before, after = (wordkiln.load_language_model(folder(each)) for each in (first, second))
    assert after.score(text) == pytest.approx(before.score(text), rel=1e-4)


@pytest.mark.parametrize("model", [*MODELS, "svd"])
def test_alignment_turns_every_table_and_changes_no_product(fit, model):
    settings = MODELS.get(model, {"model.kind": "svd", "model.window": 3})
    other = settings | {"train.seed": 2, "vocabulary.min_count": 4}
    plain = fit(other)
    target = fit(settings)
    aligned = fit(other | {"export.align": True})
    own = load(plain)
    turned = load(aligned)
    dim = 16
    wanted = np.stack([load(target)[word] for word in own])
    pieces = (unit_rows(each).reshape(-1, dim) for each in (own.vectors, wanted))
    rotation, _ = orthogonal_procrustes(*pieces)

    def rotated(vectors):
        return pytest.approx((vectors.reshape(-1, dim) @ rotation).reshape(vectors.shape), abs=2e-3)

    assert turned.vectors == rotated(own.vectors)
    reported = json.loads((folder(aligned) / "metrics.json").read_text())["alignment"]
    assert reported["cosine"] == pytest.approx(cosines(turned, load(target)).mean(), abs=1e-5)
    if model == "fasttext":
        assert turned["t1w100"] == rotated(own["t1w100"])
    elif model == "doc2vec":
        before, after = (wordkiln.load_documents(folder(each)) for each in (plain, aligned))
        assert after.vectors == rotated(before.vectors)
        assert after.infer("t1w1 t1w2 t1w3") == rotated(before.infer("t1w1 t1w2 t1w3"))
    elif model == "nplm":
        before, after = (wordkiln.load_language_model(folder(each)) for each in (plain, aligned))
        assert after.score("t1w1 t1w2 t2w3") == pytest.approx(before.score("t1w1 t1w2 t2w3"), 1e-4)
    elif model != "svd":
        before, after = (stored_table(each, "context")[:, :dim] for each in (plain, aligned))
        assert after == rotated(before)


def stored_table(version, name):
    return np.stack(pq.read_table(folder(version) / f"weights/{name}.parquet")["vector"].to_numpy())


def test_a_rotated_copy_aligns_to_cosine_one_and_shows_no_drift():
    vectors = np.random.default_rng(0).standard_normal((200, 12)).astype(np.float32)
    rotation = ortho_group.rvs(12, random_state=0)
    words = [f"w{n}" for n in range(200)]
    copy = wordkiln.Embeddings(words[::-1], (vectors @ rotation)[::-1])

    change = measure_change(copy, wordkiln.Embeddings(words, vectors))

    assert best_rotation(vectors @ rotation, vectors, 12) == pytest.approx(rotation.T, abs=1e-5)
    assert (change["overlap"], change["coverage"]) == (1, 1)
    assert change["drift"] < 1e-6
    assert abs(change["cosine"]) < 0.5


def test_a_short_run_is_averaged_with_its_start(fit, corpus, output, command):
    ten = {"train.epochs": 10, "export.align": False, "export.level": False}
    first = fit(ten)
    write_topics(corpus / "b.txt", lines=250)  # a fifth of the corpus
    trained = fit(ten | WARM, "train")
    averaged = load(fit(ten | WARM))
    command("rollback", output)
    whole = load(fit(ten | WARM | {"train.epochs": 2, "train.warm_epochs": 2}))

    assert trained.manifest.counts["epochs"] == 2
    own = 0.2**0.5
    for word in whole:
        expected = own * whole[word] + (1 - own) * load(first)[word]
        assert averaged[word] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "change", [{"model.window": 2}, {"model.kind": "cbow"}, {"train.epochs": 4}]
)
def test_another_objective_or_more_epochs_get_every_epoch(fit, change):
    settings = {"train.epochs": 3} | change
    fit({"train.epochs": 3})
    assert fit(WARM | settings, "train").manifest.counts["epochs"] == settings["train.epochs"]


def test_a_repeated_warm_run_does_nothing_even_once_its_base_model_is_gone(fit, corpus, output):
    settings = WARM | {"output.keep_versions": 1}
    first = fit(settings)
    assert fit(settings, on=None).folder == first.folder
    write_topics(corpus / "b.txt", lines=100)
    second = fit(settings)
    assert not folder(first).exists()
    assert fit(settings, on=None).folder == second.folder

    third = fit(settings | {"export.formats": "parquet"})
    assert third.manifest.inputs["train"] == second.manifest.inputs["train"]
    shutil.rmtree(output / "stages")
    assert fit(settings).manifest.basis == third.folder.name


@pytest.mark.parametrize("jobs", [2, 3, 4, 5, 7])
def test_a_killed_warm_run_resumes_to_the_same_bytes(fit, corpus, output, cluster, tmp_path, jobs):
    settings = WARM | {"train.epochs": 10}
    fit(settings)
    write_topics(corpus / "b.txt", lines=250)
    fit(settings, "vocabulary")
    copy = shutil.copytree(output, tmp_path / "copy")
    with pytest.raises(Killed):
        fit(settings, on=DiesAfter(cluster, jobs))
    expected = load(fit(settings | {"output.folder": str(copy)}))
    assert np.array_equal(load(fit(settings)).vectors, expected.vectors)


def test_a_checkpoint_is_not_resumed_once_its_start_has_changed(fit, cluster, tmp_path, caplog):
    start = shutil.copy(folder(fit({})) / "vectors.txt", tmp_path)
    with pytest.raises(Killed):
        fit({"train.warm_start": start}, on=DiesInRound(cluster, 2))
    shutil.copy(folder(fit({"train.seed": 2})) / "vectors.txt", start)
    with caplog.at_level("INFO", "wordkiln"):
        fit({"train.warm_start": start})
    assert "resuming" not in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "start.txt does not exist"),
        ("t0w0 1 2 3\n", "has 3 dimensions, not 16; unset or change model.dim"),
        ("T0W0" + " 1" * 16, "no word of the vocabulary"),
        ("t0w0" + " 5000" * 16, "too large to train from"),
    ],
)
def test_an_unsuitable_base_model_is_refused(fit, output, tmp_path, content, message):
    if content:
        (tmp_path / "start.txt").write_text(content)
    with pytest.raises(wordkiln.InputError, match=message):
        fit({"train.warm_start": str(tmp_path / "start.txt")})
    assert not (output / "current.json").exists()


def test_a_damaged_current_version_is_named(fit, corpus):
    (folder(fit(WARM)) / "weights" / "context.parquet").unlink()
    write_topics(corpus / "b.txt", lines=100)
    with pytest.raises(wordkiln.InputError, match=r"versions/.* missing or damaged.*roll back"):
        fit(WARM)


@pytest.mark.parametrize("more", [{}, {"pairs.stored": True}, {"phrases.enabled": True}])
def test_a_short_run_takes_new_text_thrice_in_place_of_some_old(fit, corpus, monkeypatch, more):
    shrink(monkeypatch, block_size=70_000)  # a part a file
    settings = WARM | more | {"train.epochs": 5}
    fit(settings)
    write_topics(corpus / "b.txt", lines=200)
    read = []
    usual = ChunkReader.read
    fit(settings, "pairs" if "pairs.stored" in more else "vocabulary")
    monkeypatch.setattr(ChunkReader, "read", lambda *each: read.append(each[1:]) or usual(*each))
    fit(settings, "train")

    uses = Counter(read)
    new = [count for (path, _), count in uses.items() if "part-000001" in path]
    old = [count for (path, _), count in uses.items() if "part-000000" in path]
    assert (set(new), set(old)) == ({3}, {1})
    assert len(old) == pytest.approx(3 * len(new), abs=4)
