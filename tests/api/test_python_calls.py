"""Python does what the command line does."""

import json
import pickle

import numpy as np
import pyarrow.parquet as pq
import pytest

import wordkiln
from corpora import write_topics
from size_limits import shrink

LOCAL = {"run.engine": "local"}
SMALL = LOCAL | {"model.dim": 8, "model.subsample": 0, "train.epochs": 1, "train.threads": 1}


def test_a_run_a_refusal_the_status_and_a_rollback(topics, output, tmp_path, command):
    folder = wordkiln.OutputFolder(output)
    assert folder.status() == {"current": None, "versions": []}
    assert [step["runs"] for step in folder.plan(topics, SMALL)["steps"]] == [True] * 5
    (file := tmp_path / "run.toml").write_text('gates.require = "words >= 80"\nmodel.dim = 3')

    first = folder.run(topics, [file, SMALL])
    second = folder.run([topics], SMALL | {"train.seed": 2})
    with pytest.raises(wordkiln.RefusedError) as refusal:
        folder.run(topics, SMALL | {"train.seed": 3, "gates.require": "words > 80"})

    refused = pickle.loads(pickle.dumps(refusal.value)).result
    assert (first.published, first.metrics["dimensions"], len(wordkiln.load(first.path))) == (
        True,
        8,
        80,
    )
    assert first.gates["checks"] == [
        {"rule": "words >= 80", "passed": True, "finding": "found 80", "value": 80, "limit": 80}
    ]
    assert (refused.published, refused.gates["checks"][0]["passed"]) == (False, False)
    assert folder.status() == json.loads(command("status", output, "--json")[1])
    listed = [(each["name"], each["state"]) for each in folder.status(verify=True)["versions"]]
    assert listed == [
        (refused.version, "refused"),
        (second.version, "current"),
        (first.version, "earlier"),
    ]
    assert folder.rollback() == first.version == folder.status()["current"]
    assert np.array_equal(wordkiln.load(folder).vectors, wordkiln.load(first.path).vectors)
    assert folder.rollback(to=refused.version) == refused.version


def test_a_sweep_ranks_its_trials(topics, output):
    folder, grid = wordkiln.OutputFolder(output), {"train.learning_rate": (1e-5, 0.05)}
    found = folder.sweep(topics, SMALL, grid=grid, metric="held_out.loss")
    assert [each["settings"]["train.learning_rate"] for each in found["trials"]] == [0.05, 1e-5]
    with pytest.raises(wordkiln.InputError, match="grid should give a list"):
        folder.sweep(topics, SMALL, grid={"model.dim": 5})


WORDS = ["A-1", "c++", "c", "1", "A", *(f"w{number}" for number in range(35))]
VECTORS = wordkiln.Embeddings(WORDS, np.random.default_rng(0).normal(size=(40, 6)))


def test_knn_and_embed_jobs(tmp_path):
    VECTORS.save(file := tmp_path / "vectors.parquet")
    assert wordkiln.knn(file, tmp_path / "knn", 1, settings=LOCAL)["rows"] == 40
    nearest = [VECTORS.most_similar(word, 1)[0][0] for word in WORDS]
    assert pq.read_table(tmp_path / "knn")["neighbor"].to_pylist() == nearest

    (texts := tmp_path / "texts.txt").write_text("w1 new w2\nnew\n")
    wordkiln.embed_all(file, tmp_path / "rows", texts, unknown="zero", settings=LOCAL)
    found = pq.read_table(tmp_path / "rows")["vector"].to_pylist()
    np.testing.assert_allclose(found, [(VECTORS["w1"] + VECTORS["w2"]) / 3, np.zeros(6)], atol=1e-6)
    with pytest.raises(wordkiln.InputError, match="topn should be from 1"):
        wordkiln.knn(file, tmp_path / "knn", 0, settings=LOCAL)


def by_hand(positive, negative=(), among=WORDS):
    unit = {word: VECTORS[word] / np.linalg.norm(VECTORS[word]) for word in WORDS}
    query = sum(unit[word] for word in positive) - sum(unit[word] for word in negative)
    others = (word for word in among if word not in (*positive, *negative))
    return sorted(others, key=lambda word: -unit[word] @ query)


def names(found):
    return [word for word, _ in found]


def test_lists_of_words_need_no_escaping():
    found = VECTORS.most_similar(positive=["A-1", "c++"], negative="w3", topn=99)
    assert names(found) == by_hand(["A-1", "c++"], ["w3"])
    assert names(VECTORS.most_similar("w1", 99, positive=[1])) == by_hand(["w1", "1"])
    assert VECTORS.most_similar(positive=VECTORS["c"], topn=1)[0] == ("c", pytest.approx(1))
    for call in (
        lambda: VECTORS.most_similar(positive="A+1"),
        lambda: VECTORS.most_similar_many(["A+1"]),
    ):
        with pytest.raises(wordkiln.UnknownWordError, match=r"'A\+1'"):
            call()
    with pytest.raises(wordkiln.InputError, match="the query is empty"):
        VECTORS.most_similar()
    assert names(VECTORS.most_similar(["A-1", "c++"], 99)) == by_hand(["A-1", "c++"])


@pytest.mark.parametrize("seed", range(12))
def test_many_queries_equal_single_ones_under_any_filter(monkeypatch, seed):
    shrink(monkeypatch, candidates_at_once=2, queries_at_once=9)
    random = np.random.default_rng(seed)
    exclude, candidates = (random.choice(WORDS, random.integers(25)).tolist() for _ in range(2))
    options = {"exclude": [*exclude, "new"], "candidates": candidates if seed % 2 else None}
    among = [each for each in WORDS if each not in exclude and (each in candidates or not seed % 2)]
    queries, topn = [*WORDS[:11], {"positive": ["w1", "w2"], "negative": ["c++"]}], 1 + 3 * seed

    for query, found in zip(
        queries, VECTORS.most_similar_many(queries, topn, **options), strict=True
    ):
        terms = query if isinstance(query, dict) else {"positive": [query]}
        single = VECTORS.most_similar(topn=topn, **terms, **options)
        assert names(found) == names(single) == by_hand(**terms, among=among)[:topn]
        assert dict(found) == pytest.approx(dict(single), abs=1e-6)
    assert VECTORS.most_similar_many([]) == []


def test_unit_length_exports_keep_every_direction(run, output, tmp_path, command):
    model = {"model.kind": "fasttext", "model.buckets": 100}
    run("export", model)
    plain = wordkiln.load(output)
    assert command("convert", output, tmp_path / "unit.npy", "--normalize")[0] == 0
    version = run("export", model | {"export.normalize": True}).folder
    expected = plain.vectors / np.linalg.norm(plain.vectors, axis=1, keepdims=True)
    for path in (
        tmp_path / "unit.npy",
        output,
        f"{version}/fasttext.bin",
        f"{version}/vectors.bin",
    ):
        np.testing.assert_allclose(wordkiln.load(path).vectors, expected, atol=1e-5)
    assert np.linalg.norm(wordkiln.load(output)["t0w1x"]) == pytest.approx(1)


@pytest.mark.spark
def test_a_warm_start_on_a_dataframe_is_shortened_by_what_changed(session, output, tmp_path):
    lines = write_topics(tmp_path / "a.txt", lines=1000).read_text().splitlines()
    settings = SMALL | {"run.engine": None, "train.epochs": 5, "train.warm_start": "current"}

    def epochs(texts):
        frame = session.createDataFrame([(text,) for text in texts], "text string")
        wordkiln.OutputFolder(output).run(frame, settings | {"export.formats": "parquet"})
        lineage = max(output.glob("versions/*/inputs.json"))
        return json.loads(lineage.read_text())["stages"]["train"]["counts"]["epochs"]

    replaced = [
        line.replace("t0", "new") for line in lines
    ]  # as many tokens, a quarter of them new
    assert [epochs(each) for each in (lines[:600], lines, lines)] == [5, 2, 1]
    assert epochs(replaced) in (2, 3)
