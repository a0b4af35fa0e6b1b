"""The embed and knn jobs, and the two calls for DataFrames."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wordkiln
from corpora import topic_agreement
from size_limits import shrink
from wordkiln.batch import knn as knn_job
from wordkiln.batch.embed import embed
from wordkiln.config.sections import InputSettings
from wordkiln.storage.location import Location
from wordkiln.vectors.pooling import Pooling

TEXTS = ["T0w1, t0w2!", None, "unknown", "t1w1\nt2w2 t2w2", ""]


@pytest.fixture
def vectors(run, output):
    run("export")
    return wordkiln.load(output)


@pytest.fixture
def embed_files(vectors, cluster, output, tmp_path):
    def save_and_embed(files, weighting=None, **settings):
        for name, content in files.items():
            file = tmp_path / "data" / name
            file.parent.mkdir(parents=True, exist_ok=True)
            pq.write_table(content, file) if isinstance(content, pa.Table) else file.write_text(
                content
            )
        source = InputSettings(paths=[str(tmp_path / "data")], **settings)
        embed(
            Location.parse(output),
            source,
            Location.parse(tmp_path / "result"),
            Pooling(weighting),
            "vector",
            cluster,
        )
        return pq.read_table(tmp_path / "result")

    return save_and_embed


def expected(vectors, texts, weighting=None):
    return [row.tolist() if row.any() else None for row in vectors.embed(texts, weighting)]


@pytest.mark.parametrize("weighting", ["mean", "tfidf", "sif"])
def test_an_embedded_table_keeps_every_row_and_column(embed_files, vectors, weighting):
    table = pa.table(
        {"n": pa.array(range(5), pa.int8()), "text": TEXTS, "more": [{"a": [1.5]}] * 5}
    )
    result = embed_files({"day=1%3A2/a.parquet": table}, weighting)
    assert result.select(table.schema.names) == table
    assert result["day"].to_pylist() == ["1:2"] * 5
    assert result["vector"].to_pylist() == expected(vectors, TEXTS, weighting)


def test_files_of_different_columns_give_one_schema(embed_files, vectors, monkeypatch, tmp_path):
    shrink(monkeypatch, block_size=60)
    rows = [{"text": "t0w1", "n": None}, {"text": None, "n": 1, "late": {}}] * 3
    rows.append({"text": "t1w1", "n": 2.5, "late": {"a": 1}})
    lines = "".join(json.dumps(row) + "\n" for row in rows)
    result = embed_files({"a.jsonl": lines, "b.csv": 'TEXT,,zip\n"t2w1\nt2w2",x,007\n'})

    assert len({pq.read_schema(file) for file in (tmp_path / "result").glob("*.parquet")}) == 1
    assert result["n"].to_pylist() == [None, 1] * 3 + [2.5, None]
    assert result.to_pylist()[-1] == dict.fromkeys(["n", "late"]) | {
        "text": "t2w1\nt2w2",
        "_c1": "x",
        "zip": "007",
        "vector": vectors.embed("t2w1 t2w2").tolist(),
    }


@pytest.mark.parametrize("document", ["line", "file"])
def test_text_keeps_whole_documents_and_their_line_numbers(
    embed_files, vectors, monkeypatch, document
):
    shrink(monkeypatch, block_size=50, longest_line=20)
    lines = ["t0w1 t1w2 " * (n % 4) * (30 if n == 7 else 1) for n in range(40)]
    result = embed_files({"a.txt": "\n".join(lines)}, document=document)

    wanted = list(enumerate(lines if document == "line" else ["\n".join(lines)], 1))
    found = list(zip(result["line"].to_pylist(), result["text"].to_pylist(), strict=True))
    assert found == [(number, line) for number, line in wanted if line]
    assert result["vector"].to_pylist() == expected(vectors, result["text"].to_pylist())


def test_a_result_is_replaced_only_by_a_whole_one_and_nothing_else_ever(embed_files, tmp_path):
    embed_files({"a.csv": "text\nt0w1\n"})
    before = embed_files({"b.csv": "text\nt0w2\n"})
    assert len(before) == 2
    for files, message in [
        ({"c.csv": "text,Vector\nt0w1,1\n"}, "already has a column vector"),
        ({"c.csv": "text\n" + "t0w1\n" * 2000 + "a,b\n"}, "2 cells under 1 headings"),
        ({"c.csv": "text,n\na,1\n", "d.jsonl": '{"text": "a", "n": 1}'}, "keep to one type"),
    ]:
        with pytest.raises(wordkiln.InputError, match=message):
            embed_files(files)
        assert pq.read_table(tmp_path / "result") == before
    (tmp_path / "result" / "mine.txt").write_text("keep")
    with pytest.raises(wordkiln.InputError, match=r"holds mine\.txt"):
        embed_files({})
    assert (tmp_path / "result" / "mine.txt").exists()


@pytest.mark.parametrize("count", [1, 7, 500])
def test_knn_equals_a_full_sort(cluster, tmp_path, monkeypatch, count):
    shrink(monkeypatch, candidates_at_once=32, knn_queries_at_once=16, knn_products_a_task=150 * 40)
    matrix = np.random.default_rng(0).standard_normal((150, 5)).astype(np.float32)
    matrix[9] = 0
    np.save(tmp_path / "v.npy", matrix)
    (tmp_path / "v.words.json").write_text(json.dumps(list(map(str, range(150)))))

    knn_job.knn(
        Location.parse(tmp_path / "v.npy"), Location.parse(tmp_path / "knn"), count, cluster
    )

    unit = matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-9)
    cosines = unit.astype(float) @ unit.T - 9 * np.eye(150)
    best = np.argsort(-cosines, kind="stable")[:, : min(count, 149)]
    result = pq.read_table(tmp_path / "knn").to_pydict()
    assert list(map(int, result["neighbor"])) == best.ravel().tolist()
    assert list(map(int, result["word"])) == np.repeat(range(150), best.shape[1]).tolist()
    assert result["rank"] == [*range(1, best.shape[1] + 1)] * 150
    assert result["cosine"] == pytest.approx(np.take_along_axis(cosines, best, 1).ravel(), abs=1e-6)


def test_the_batch_commands_run_on_spark_and_read_a_table(
    session, command, vectors, output, tmp_path
):
    session.createDataFrame(list(enumerate(TEXTS)), "n int, review string").createOrReplaceTempView(
        "reviews"
    )
    result = tmp_path / "result"
    assert command("embed", output, "--set", "input.table=reviews", "--output", result)[:2] == (
        0,
        f"{result}\n",
    )
    rows = session.read.parquet(str(result)).orderBy("n").collect()
    assert [row.vector for row in rows] == expected(vectors, TEXTS)

    assert command("knn", output, "--output", tmp_path / "knn", "--top", 3)[0] == 0
    near = (
        session.read.parquet(str(tmp_path / "knn")).where("word = 't0w1'").orderBy("rank").collect()
    )
    assert [row.neighbor for row in near] == [word for word, _ in vectors.most_similar("t0w1", 3)]
    for arguments, message in [
        (["--set", "input.table=missing", "--output", result], "`missing` cannot be found"),
        (["--set", "model.dim=3", "--output", result], "only input and run settings"),
        (["--input", result, "--output", result], "holds the input"),
        (["--input", result, "--output", output], "which embed did not write"),
    ]:
        status, _, err = command("embed", output, *arguments)
        assert (status, message in err) == (2, True), err


QUICK = {"model": {"dim": 16, "subsample": 0}, "train.epochs": 2}


def test_a_dataframe_is_trained_on_and_given_vectors_in_its_own_session(
    session, topics, run, output
):
    lines = (
        session.read.text(str(topics))
        .repartition(3)
        .selectExpr("value AS `my.text`", "map(1, 2) AS other", "now() AS at")
    )
    vectors = wordkiln.train(lines, "my.text", settings=QUICK)
    run("export")
    assert vectors.words == wordkiln.load(output).words
    assert topic_agreement(vectors) > 0.95

    texts = session.createDataFrame(
        [(each, (each or "").split()) for each in TEXTS], "text string, tokens array<string>"
    )
    both = wordkiln.embed(texts, vectors, "text", weighting="sif")
    rows = wordkiln.embed(both, output, "tokens", vector_column="stored").collect()
    assert [row.vector for row in rows] == expected(vectors, TEXTS, "sif")
    assert [row.stored for row in rows] == expected(
        wordkiln.load(output), [row.tokens for row in rows]
    )
    for call, message in [
        (lambda: wordkiln.embed(texts, vectors), "one of 'text', 'tokens'"),
        (lambda: wordkiln.embed(lines, vectors, "other"), "other holds map"),
        (lambda: wordkiln.train(lines, "other"), "other holds map"),
        (lambda: wordkiln.train(lines.limit(0)), "the corpus is empty"),
        (lambda: wordkiln.embed(["a list"], vectors), "expected a Spark DataFrame"),
    ]:
        with pytest.raises(wordkiln.InputError, match=message):
            call()


def test_a_table_counts_as_changed_unless_it_has_a_version(session, run, spark, output):
    def words(items, version):
        baskets = session.createDataFrame([(7, items)] * 5, "id int, basket array<long>")
        baskets.createOrReplaceTempView("baskets")
        source = {"input.paths": None, "input.table": "baskets", "input.version": version}
        return run("vocabulary", source, on=spark).manifest.counts["words"]

    assert [words([1, 2], None), words([1, 2, None, 3], None)] == [2, 3]
    assert [words([1, 2], 1), words([1, 2, 3], 1)] == [2, 2]


def test_what_spark_wrote_is_read_and_goes_back_to_it(session, command, vectors, output, tmp_path):
    query = """SELECT 't0w1 "t0w2", t0w3' AS text, timestamp'9999-12-31 00:00:00' AS valid_to"""
    frame, result = session.sql(query), tmp_path / "result"
    frame.write.parquet(str(tmp_path / "parquet"))
    frame.write.csv(str(tmp_path / "csv"), header=True)
    wanted = vectors.embed("t0w1 t0w2 t0w3").tolist()

    assert command("embed", output, "--input", tmp_path / "parquet", "--output", result)[0] == 0
    back = session.read.parquet(str(result))
    assert (back.drop("vector").exceptAll(frame).count(), back.select("vector").first()[0]) == (
        0,
        wanted,
    )
    assert back.dtypes[1] == ("valid_to", "timestamp")
    from_csv = ["embed", output, "--input", tmp_path / "csv", "--output", result]
    assert "input.backslash" in command(*from_csv)[2]
    assert command(*from_csv, "--set", "input.backslash=true", "--keep", "TEXT")[0] == 0
    assert pq.read_table(result).to_pylist() == [{"text": 't0w1 "t0w2", t0w3', "vector": wanted}]


def test_empty_rows_stay_and_half_characters_can_be_replaced(embed_files, vectors):
    files = {"a.csv": 'text\nt0w1\n""\n\nt0w2\n', "b.jsonl": '{"text": "t0w3 \\ud83d"}'}
    result = embed_files(files, undecodable="replace")
    assert result["text"].to_pylist() == ["t0w1", "", "t0w2", "t0w3 \ufffd"]
