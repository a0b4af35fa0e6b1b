"""Input that has lost a column is refused. Input in which some rows lack a value is read."""

import csv
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wordkiln
from size_limits import shrink
from wordkiln.errors import InputError

FORMATS = ["jsonl", "csv", "parquet"]
EVENTS = {"input.group_by": "user", "input.order_by": "time"}
PAIRS = {"model.kind": "contrastive"}
PERIOD = {"input.period": "2024", "input.date_column": "day"}
ROW = {"text": "a b", "day": "2024-03-17", "item": "x", "user": "u", "time": "5"}
ROW |= {"anchor": "a b", "positive": "c d", "label": "1"}
NEEDED = [
    ("text", {}),
    ("day", PERIOD),
    *((name, EVENTS) for name in ("item", "user", "time")),
    *((name, PAIRS) for name in ("anchor", "positive", "label")),
]


def write(file, rows):
    """As Spark does, this leaves a null out of JSON."""
    file.parent.mkdir(exist_ok=True)
    if file.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), file, row_group_size=50)
    elif file.suffix == ".csv":
        with file.open("w", newline="") as stream:
            writer = csv.DictWriter(stream, rows[0])
            writer.writeheader()
            writer.writerows(rows)
    else:
        filled = ({name: value for name, value in row.items() if value} for row in rows)
        file.write_text("".join(json.dumps(row) + "\n" for row in filled))
    return file


def without(column, rows=1):
    return [ROW | {column: None}] * rows


def renamed(column, rows=1):
    return [ROW | {column: None, "new": ROW[column]}] * rows


def place(file, row):
    """How an editor, or a Parquet viewer, numbers the row that has `row` rows before it."""
    unit = "row" if file.suffix == ".parquet" else "line"
    return f"{file.name}, {unit} {row + 1 + (file.suffix == '.csv')}:"


@pytest.fixture
def tokenize(run):
    return lambda path, settings=(): run("tokenize", {"input.paths": str(path), **dict(settings)})


def test_a_field_that_is_renamed_after_row_1100_gives_status_2(small_run, tmp_path, output):
    rows = [{"text": "a b"}] * 1100 + [{"body": "a b"}] * 18_900
    status, _, log = small_run(output, corpus=write(tmp_path / "a.jsonl", rows))
    assert status == 2
    assert (
        "a.jsonl, line 1101: 'text' is missing, and 18,900 records from here on have 'body'" in log
    )
    assert not list(output.glob("versions/*"))


@pytest.mark.parametrize(("column", "settings"), NEEDED)
def test_a_field_that_is_renamed_late_is_refused(tokenize, tmp_path, column, settings):
    file = write(tmp_path / "a.jsonl", [ROW] * 1500 + renamed(column, 1000))
    with pytest.raises(InputError, match=f"line 1501: '{column}' is missing.* 'new' instead"):
        tokenize(file, settings)


def test_a_nested_field_that_is_renamed_is_refused(tokenize, tmp_path):
    rows = [{"review": {"body": "a b"}}] * 50 + [{"review": {"text": "a b"}}] * 150
    with pytest.raises(InputError, match=r"line 51: 'review.body' is missing.* 'review.text'"):
        tokenize(write(tmp_path / "a.jsonl", rows), {"input.column": "review.body"})


def test_a_field_that_most_writers_have_renamed_is_refused(tokenize, tmp_path):
    file = write(tmp_path / "a.jsonl", [ROW, *renamed("text", 3)] * 50)
    with pytest.raises(InputError, match="line 2: 'text' is missing, and 150 records"):
        tokenize(file)


def test_embed_refuses_a_renamed_field(tmp_path):
    wordkiln.Embeddings(["a", "b"], np.eye(2)).save(tmp_path / "vectors.txt")
    file = write(tmp_path / "a.jsonl", [ROW] * 50 + renamed("text", 150))
    with pytest.raises(InputError, match="line 51: 'text' is missing"):
        wordkiln.embed_all(
            tmp_path / "vectors.txt", tmp_path / "result", file, settings={"run.engine": "local"}
        )


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize(("column", "settings"), NEEDED)
def test_a_column_that_ends_early_is_refused_at_its_line(
    tokenize, tmp_path, monkeypatch, kind, column, settings
):
    shrink(monkeypatch, block_size=9000)  # no split sees a whole gap
    file = write(tmp_path / f"a.{kind}", [ROW] * 110 + without(column, 190))
    expected = (
        f"{place(file, 110)} '{column}' has no value from here to the end, in 190 of 300 rows"
    )
    with pytest.raises(InputError, match=expected):
        tokenize(file, settings)


@pytest.mark.parametrize(("column", "settings"), [("text", {}), ("user", EVENTS)])
def test_one_file_of_many_without_the_column_is_refused(tokenize, tmp_path, column, settings):
    for name in "acd":
        write(tmp_path / "in" / f"{name}.parquet", [ROW] * 200)
    tokenize(tmp_path / "in", settings)
    write(tmp_path / "in" / "b.parquet", without(column, 100))
    with pytest.raises(InputError, match=f"b.parquet, row 1: '{column}' has no value"):
        tokenize(tmp_path / "in", settings)


def test_a_gap_through_small_files_is_refused_although_some_were_read_before(tokenize, tmp_path):
    write(tmp_path / "in" / "a.csv", [ROW] * 90)
    write(tmp_path / "in" / "b.csv", without("text", 60))
    tokenize(tmp_path / "in")
    write(tmp_path / "in" / "c.csv", [*without("text", 60), ROW])
    with pytest.raises(InputError, match=r"b.csv, line 2: 'text' .* cover 120 of the input's 211"):
        tokenize(tmp_path / "in")


@pytest.mark.parametrize("declared", [[], ["a.csv=item,user"]])
def test_held_out_sequences_that_lost_their_column_are_refused(tmp_path, declared):
    rows = [{"user": "u", "items": "a b", "item": "a"}] * 10
    rows += [{"user": "u", "items": "", "item": ""}] * 100
    vectors = wordkiln.Embeddings(["a", "b"], np.eye(2))
    with pytest.raises(InputError, match=r"a.csv, line 12: 'items?' has no value"):
        wordkiln.evaluate(vectors, sequences=write(tmp_path / "a.csv", rows), columns=declared)


def test_a_corpus_whose_tokens_are_mostly_too_long_is_refused(tokenize, tmp_path):
    (tmp_path / "a.txt").write_text("a b\n" * 40 + f"{'sku,' * 100}\n" * 120)
    with pytest.raises(InputError, match=r"120 of the 200 tokens .* would be dropped"):
        tokenize(tmp_path / "a.txt", {"tokenize.kind": "whitespace"})


@pytest.mark.spark
def test_a_data_frame_that_lost_its_column_is_refused(session):
    data = session.range(0, 300, numPartitions=2).selectExpr("if(id < 110, 'a b', null) AS text")
    with pytest.raises(InputError, match=r"'text' has no value .* in 190 of 300 rows"):
        wordkiln.train(data)


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize(("column", "settings"), [("text", {}), ("user", EVENTS)])
def test_scattered_rows_without_a_value_are_skipped(tokenize, tmp_path, kind, column, settings):
    is_filled = np.random.default_rng(0).random(2000) < 0.1
    rows = [ROW if filled else ROW | {column: None} for filled in is_filled]
    tokens = tokenize(write(tmp_path / f"a.{kind}", rows), settings).manifest.account.tokens
    assert tokens.kept == is_filled.sum() * (1 if settings else 2)


@pytest.mark.parametrize(
    ("rows", "settings", "tokens"),
    [
        ([ROW] * 300 + without("text", 200), {}, 600),
        ([ROW] * 1100 + [ROW | {"language": "en"}, *[{"language": "en"}] * 9] * 300, {}, 2800),
        ([ROW | {"text": None, "day": "2019"}] * 300 + [ROW] * 10, PERIOD, 20),
        ([ROW, *[{"user": "u", "time": "5", "url": "/"}] * 9] * 50, EVENTS, 50),
    ],
    ids=["sorted by nulls", "a field was added", "empty outside the period", "other events"],
)
def test_rows_that_lack_a_value_for_a_reason_are_skipped(
    tokenize, tmp_path, rows, settings, tokens
):
    read = tokenize(write(tmp_path / "a.jsonl", rows), settings)
    assert read.manifest.account.tokens.kept == tokens


def test_a_burst_of_anonymous_events_may_fill_most_of_one_file(tokenize, tmp_path):
    write(tmp_path / "in" / "a.csv", [ROW] * 500)
    write(tmp_path / "in" / "b.csv", [ROW, *without("user", 300), ROW])
    assert tokenize(tmp_path / "in", EVENTS).manifest.account.tokens.kept == 502


def test_records_that_are_marked_as_deleted_have_no_renamed_field(tokenize, tmp_path):
    rows = [{"id": "1", "text": "a b"}] * 3000 + [{"id": "2", "deleted": True}] * 1200
    assert tokenize(write(tmp_path / "rows.jsonl", rows)).manifest.counts["tokens"] == 6000
