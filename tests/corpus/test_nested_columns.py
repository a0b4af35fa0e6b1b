"""A dotted `input.column` reads the same from JSON Lines, Parquet and Spark."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wordkiln
from corpora import folder

ROWS = [
    {
        "review": {"body": "Good tea", "meta": {"id": 7}},
        "turns": [{"say": "Hi there", "item": 1, "tags": ["A b"]}, {"say": "Bye", "item": 2}],
    },
    {"review": None, "turns": None},
    {"review": {"body": "Bad", "meta": {"id": 8}}, "turns": [None, {"tags": ["c", "d"]}]},
]
LINES = {
    "review.body": [["good", "tea"], ["bad"]],
    "Review.BODY": [["good", "tea"], ["bad"]],
    "turns.say": [["hi", "there"], ["bye"]],
    "turns.item": [["1", "2"]],
    "turns.tags": [["a b"], ["c", "d"]],
}


@pytest.fixture(params=["jsonl", "parquet"])
def tokenize(request, run, tmp_path):
    def call(rows, **settings):
        file = tmp_path / f"a.{request.param}"
        if request.param == "parquet":
            pq.write_table(pa.Table.from_pylist(rows), file)
        else:
            file.write_text("".join(json.dumps(row) + "\n" for row in rows))
        values = {f"input.{key}": value for key, value in settings.items()}
        return tokens_of(run("tokenize", {"input.paths": str(file)} | values))

    return call


def tokens_of(artifact):
    return pq.read_table(folder(artifact) / "tokens").to_pydict()


@pytest.mark.parametrize("column", LINES)
def test_a_field_is_read_through_structs_and_lists(tokenize, column):
    assert tokenize(ROWS, column=column)["tokens"] == LINES[column]


def test_a_document_id_may_be_a_nested_field(tokenize):
    assert tokenize(ROWS, column="review.body", id_column="review.meta.id")["id"] == ["7", "8"]


def test_a_column_with_a_dotted_name_wins_over_a_field(tokenize):
    rows = [{"review": {"body": "inner"}, "review.body": "outer"}]
    assert tokenize(rows, column="review.body")["tokens"] == [["outer"]]


@pytest.mark.parametrize("settings", [{}, {"column": "review"}, {"column": "review.text"}])
def test_the_error_for_a_missing_column_lists_the_nested_fields(tokenize, settings):
    with pytest.raises(wordkiln.InputError, match=r"one of 'review\.body', 'review\.meta\.id'"):
        tokenize([{"review": ROWS[0]["review"]}], **settings)


@pytest.mark.spark
@pytest.mark.parametrize("column", ["review.body", "turns.say", "turns.item", "turns.tags"])
def test_spark_reads_and_embeds_the_same_fields(run, session, tmp_path, column):
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "a.parquet")
    frame = session.read.parquet(str(tmp_path / "a.parquet"))
    frame.createOrReplaceTempView("nested")
    table = {"input.paths": None, "input.table": "nested", "input.column": column}
    assert tokens_of(run("tokenize", table))["tokens"] == LINES[column]

    vectors = wordkiln.Embeddings(
        ["good", "tea", "hi", "bye", "1", "2", "A b"], [[1.0], [3.0]] * 3 + [[2.0]]
    )
    assert [row.vector for row in wordkiln.embed(frame, vectors, column).collect()] == [
        [2],
        None,
        None,
    ]
