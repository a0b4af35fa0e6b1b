"""Recommendations by the model's own prediction: the call, the command and the batch job."""

import pickle
import shutil
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wordkiln
from corpora import EVENTS, folder, write_events
from size_limits import shrink
from wordkiln.training.loaded_model import load_model
from wordkiln.training.model import model_class

LOCAL = {"run.engine": "local"}
SETTINGS = EVENTS | LOCAL | {"model.dim": 16, "model.subsample": 0, "train.threads": 1}


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    return write_events(tmp_path_factory.mktemp("events") / "events.csv")


@pytest.fixture(scope="module")
def trained(events):
    return wordkiln.OutputFolder(events.with_name("out")).run(events, SETTINGS).path


@pytest.fixture(scope="module")
def vectors(trained):
    return wordkiln.load(trained)


def scores_by_hand(version):
    """word(a) · context(b) + 0.5 ln count(b), for every a and b."""
    word, context = (
        np.stack(pq.read_table(f"{version}/weights/{name}.parquet")["vector"].to_numpy())
        for name in ("word", "context")
    )
    return word @ context.T + 0.5 * np.log(pq.read_table(f"{version}/vocabulary.parquet")["count"])


def assert_same(found, expected):
    found = [(each["item"], each["score"]) if isinstance(each, dict) else each for each in found]
    assert [item for item, _ in found] == [item for item, _ in expected]
    assert [score for _, score in found] == pytest.approx([s for _, s in expected], abs=1e-4)


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("decay", [0, 0.4, 1])
def test_a_history_gets_the_weighted_mean_of_its_items_scores(trained, mmap, decay):
    vectors, history = wordkiln.load(trained, mmap=mmap), ["i3", "i20", "i7"]
    rows = [vectors.words.index(item) for item in history]
    scores = np.average(scores_by_hand(trained)[rows], axis=0, weights=[decay**2, decay, 1])
    ranked = [(vectors.words[row], scores[row]) for row in np.argsort(-scores) if row not in rows]
    assert_same(vectors.recommend(["i3", "unknown", "i20", "I3", "i7"], 99, decay=decay), ranked)


def test_the_neighbours_on_the_ring_come_first(vectors):
    for item in range(30):
        best = {name for name, _ in vectors.recommend(f"i{item}", 2)}
        assert best == {f"i{(item + 1) % 30}", f"i{(item - 1) % 30}"}


def test_recommend_respects_exclusions_and_candidates(vectors):
    everything, others = vectors.recommend("i7", 99), ("i1", "i8", "i9")
    kept = vectors.recommend("i7", 3, exclude={"i8", "gone", 5})
    assert_same(kept, [each for each in everything if each[0] != "i8"][:3])
    among = vectors.recommend("i7", candidates=iter([*others, "i7", "i1", "new"]), exclude="i9")
    assert_same(among, [each for each in everything if each[0] in others[:2]])
    assert vectors.recommend("i7", candidates=[]) == vectors.recommend("i7", 0) == []


@pytest.mark.parametrize(
    ("items", "options", "message"),
    [
        (["x", "i77"], {}, "'i77' is not in the vocabulary"),
        ([], {}, "no item"),
        ([1.5], {}, "a string or an integer"),
        ("i7", {"exclude": pa.table({"item": ["i8"]})}, "not a whole table"),
        ("i7", {"candidates": [True, False]}, "a string or an integer"),
        ("i7", {"decay": 2}, "decay should be"),
        ("i7", {"topn": -1}, "topn should be"),
    ],
)
def test_recommend_explains_wrong_arguments(vectors, items, options, message):
    with pytest.raises(wordkiln.InputError, match=message):
        vectors.recommend(items, **options)


def test_an_inner_product_index_serves_the_same_items(vectors):
    import faiss

    queries, items = pickle.loads(pickle.dumps(vectors)).prediction_vectors()
    index = faiss.IndexFlatIP(17)
    index.add(items.vectors)
    (scores,), (rows,) = index.search(queries["i7"][None], 30)
    served = [(items.words[row], score) for row, score in zip(rows, scores, strict=True)]
    assert_same([each for each in served if each[0] != "i7"], vectors.recommend("i7", 99))


@pytest.mark.parametrize(
    "changes",
    [
        {"model.kind": "cbow", "model.noise_exponent": -0.5},
        {"model.kind": "fasttext", "model.buckets": 50, "export.formats": "parquet"},
        {"model.kind": "doc2vec"},
        {"model.loss": "softmax", "export.vector": "concat", "export.normalize": True},
    ],
    ids=str,
)
def test_scores_are_the_models_log_probabilities_plus_a_constant(run, events, changes):
    version = folder(run("export", EVENTS | {"input.paths": str(events)} | changes))
    loaded = load_model(version, model_class(changes.get("model.kind", "skipgram")))
    model, tables = loaded.model, loaded.tables
    expected = model.output.log_probabilities(model.word_vectors(tables), tables["context"][:, :16])
    found = wordkiln.load(version, limit=20).recommend(model.vocabulary.words[4].as_py(), 99)
    assert len(found) == 19
    assert np.ptp([score - expected[4, loaded.lexicon.row(item)] for item, score in found]) < 1e-4


def test_glove_with_contexts_on_one_side_predicts_forwards(run, events, output):
    glove = {"model.kind": "glove", "cooccurrence.symmetric": False, "train.epochs": 60}
    run("export", EVENTS | {"input.paths": str(events), "vocabulary.held_out": 0} | glove)
    vectors = wordkiln.load(output)
    for item in range(30):
        seen = [f"i{(item + step) % 30}" for step in (1, 2)]
        (best, high), (_, low) = vectors.recommend(f"i{item}", candidates=seen)
        assert (best, 1 < high - low < 4) == (seen[0], True)  # the counts are about 9 to 1


@pytest.mark.parametrize(
    "changes",
    [
        {"model.loss": "hierarchical"},
        {"model.kind": "svd"},
        {"model.kind": "nplm", "model.hidden": 3, "vocabulary.held_out": 0},
        {"model.kind": "doc2vec", "model.train_words": False},
    ],
    ids=str,
)
def test_a_model_without_input_or_output_rows_refuses_to_recommend(
    run, events, output, tmp_path, changes
):
    run("export", EVENTS | {"input.paths": str(events)} | changes)
    with pytest.raises(wordkiln.InputError, match="so it cannot recommend"):
        wordkiln.load(output).recommend("i7")
    with pytest.raises(wordkiln.InputError, match="so it cannot recommend"):
        wordkiln.recommend_all(output, tmp_path / "result", settings=LOCAL)
    assert not (tmp_path / "result").exists()


def test_a_file_debiased_vectors_and_a_deleted_version_say_why_they_cannot_recommend(
    trained, tmp_path
):
    for vectors in (
        wordkiln.load(f"{trained}/vectors.parquet"),
        wordkiln.debias(trained, [("i1", "i9")]),
    ):
        with pytest.raises(wordkiln.InputError, match="without their model's output rows"):
            vectors.recommend("i7")
    vectors = wordkiln.load(shutil.copytree(trained, tmp_path / "copy"))
    shutil.rmtree(tmp_path / "copy")
    with pytest.raises(wordkiln.InputError, match="was deleted after its vectors were loaded"):
        vectors.recommend("i7")


def test_the_recommend_command_gives_what_the_python_call_gives(
    command, trained, vectors, tmp_path
):
    (stock := tmp_path / "stock.csv").write_bytes(
        'item\r\n"i8"\r\n i9\r\ni6\r\n'.encode("utf-8-sig")
    )
    found = command("recommend", trained, "i2", "i7", "--exclude", "i6", "--candidates", stock)
    expected = vectors.recommend(["i2", "i7"], candidates=["i8", "i9"])
    assert found[:2] == (0, "".join(f"{item}\t{score:.4f}\n" for item, score in expected))
    stock.write_text("price,SKU\n3,i8\n4,i9\n")
    assert command("recommend", trained, "i2", "i7", "--candidates", stock) == found
    stock.write_text("code,price\ni8,3\n")
    assert "several columns" in command("recommend", trained, "i7", "--candidates", stock)[2]


def test_the_recommend_job_without_input_writes_a_list_for_each_item(
    trained, vectors, tmp_path, monkeypatch
):
    shrink(monkeypatch, fewest_items_a_task=7)
    options = {"topn": 3, "exclude": ["i1"]}
    counts = wordkiln.recommend_all(trained, tmp_path / "all", settings=LOCAL, **options)
    rows = pq.read_table(tmp_path / "all").to_pylist()
    assert (counts["rows"], [row["item"] for row in rows]) == (30, vectors.words)
    for row in rows:
        assert_same(row["recommendations"], vectors.recommend(row["item"], **options))


@pytest.mark.parametrize("engine", ["local", pytest.param("spark", marks=pytest.mark.spark)])
def test_the_recommend_job_reads_events_as_training_did(
    command, cluster, trained, vectors, tmp_path, engine
):
    file, result = tmp_path / "today.csv", tmp_path / "result"
    file.write_text("item,session,time\ni5,a,70\ni9,a,60\nnew,b,0\ni2,a,9000\n")
    options = ["--input", file, "--output", result, f"--set=run.engine={engine}"]
    assert command("recommend-all", trained, *options, "--set=input.session_gap=1h")[0] == 0

    rows = pq.read_table(result).sort_by([("session", "ascending"), ("session_start", "ascending")])
    first, second, unknown = rows.to_pylist()
    assert first["session_start"] == datetime(1970, 1, 1, 0, 1, tzinfo=UTC)
    assert_same(first["recommendations"], vectors.recommend(["i9", "i5"]))
    assert_same(second["recommendations"], vectors.recommend("i2"))
    assert (unknown["session"], unknown["recommendations"]) == ("b", None)


def test_the_job_refuses_input_without_any_known_item(trained, tmp_path):
    (file := tmp_path / "other.csv").write_text("session,time,item\na,1,new\n")
    with pytest.raises(wordkiln.InputError, match="knows no item of"):
        wordkiln.recommend_all(trained, tmp_path / "result", file, settings=LOCAL)


def test_a_divided_group_gets_one_row_from_its_end(trained, vectors, tmp_path, monkeypatch):
    shrink(monkeypatch, events_a_task=300)
    rows = "".join(f"a,{time},i{3 if time < 995 else 9}\n" for time in range(1000))
    (file := tmp_path / "bot.csv").write_text("session,time,item\n" + rows)
    wordkiln.recommend_all(trained, tmp_path / "result", file, topn=1, decay=0, settings=LOCAL)
    (row,) = pq.read_table(tmp_path / "result").to_pylist()
    assert_same(row["recommendations"], vectors.recommend("i9", 1))


def test_the_recommend_job_copies_rows_that_are_sessions(trained, vectors, tmp_path):
    (lines := tmp_path / "a.txt").write_text("i1 i2\n")
    (lists := tmp_path / "a.jsonl").write_text('{"user": 5, "items": ["i1", "i2"]}\n')
    for file, values, keep in ((lines, {}, "line"), (lists, {"input.group_by": None}, "user")):
        wordkiln.recommend_all(trained, tmp_path / "out", file, keep=keep, settings=LOCAL | values)
        (row,) = pq.read_table(tmp_path / "out").to_pylist()
        assert [*row] == [keep, "recommendations"]
        assert_same(row["recommendations"], vectors.recommend(["i1", "i2"]))


@pytest.mark.spark
def test_a_dataframe_of_events_without_an_output_folder(session, events):
    frame = session.read.csv(str(events), header=True)
    vectors = wordkiln.train(frame, "item", settings=[SETTINGS, {"run.engine": None}])
    assert {item for item, _ in vectors.recommend("i7", 2)} == {"i6", "i8"}
