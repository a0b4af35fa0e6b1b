"""Labels as people store them, from each kind of source."""

import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wordkiln
from corpora import folder

KIND = {"model.kind": "classifier"}
ROWS = [("red shoe", ["a"]), ("blue\nhat", ["b"]), ("red hat", ["a", "b"]), ("old sock", [])] * 3
COUNTS = {"a": 6, "b": 6}


def as_csv(heading, spell, separator=","):
    return heading + "".join(f'"{text}"{separator}"{spell(labels)}"\n' for text, labels in ROWS)


def as_lines(form):
    return "".join(
        form.format(" ".join(text.split()), " ".join(f"__label__{name}" for name in labels))
        for text, labels in ROWS
    )


@pytest.fixture
def counted(run, tmp_path):
    def of_file(name, content, changes=None):
        file = tmp_path / name
        pq.write_table(content, file) if isinstance(content, pa.Table) else file.write_text(content)
        stage = run("labels", KIND | {"input.paths": str(file)} | (changes or {}))
        labels = pq.read_table(folder(stage) / "labels.parquet").to_pydict()
        return dict(zip(labels["label"], labels["count"], strict=True))

    return of_file


@pytest.mark.parametrize(
    ("name", "content", "changes"),
    [
        ("a.txt", as_lines("{1} {0}\n"), {}),
        ("a.txt", as_lines("{1} {0}\n").replace(" ", "\xa0"), {}),
        ("a.txt", "\ufeff" + as_lines("{0}\t{1}\r\n\r\n"), {}),
        ("a.csv", as_csv("text,label\n", ",".join), {}),
        ("a.csv", as_csv("Text;Category\n", " | ".join, ";"), {}),
        ("a.csv", as_csv("text,tags\n", repr), {}),
        ("a.csv", as_csv("", ",".join), {"input.column": 1, "input.label_column": 2}),
        ("a.csv", as_csv("x,y\n", ";".join), {"input.column": "x", "input.label_column": "Y"}),
        ("a.jsonl", "\n".join(json.dumps({"text": t, "labels": y}) for t, y in ROWS), {}),
        (
            "a.jsonl",
            "\n".join(json.dumps({"text": t, "of": {"kind": y}}) for t, y in ROWS),
            {"input.label_column": "of.kind"},
        ),
        ("a.parquet", pa.Table.from_pylist([{"review": t, "label": y} for t, y in ROWS]), {}),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 10 else "",
)
def test_each_way_to_write_labels_gives_the_same(counted, name, content, changes, caplog):
    assert counted(name, content, changes) == COUNTS
    assert "skipped 3 rows without a label" in caplog.text


@pytest.mark.spark
def test_a_spark_dataframe_gives_a_classifier(session, output):
    frame = session.createDataFrame(ROWS * 20, "body string, kinds array<string>")
    classifier = wordkiln.train_classifier(frame, "body", "kinds", output=output)
    assert classifier.predict("red shoe")[0][0] == "a"


def test_a_comma_inside_a_label_does_not_split_it(counted):
    content = "text,label\n" + 'tea,"Food, Drink"\nbus,Travel\nbread,Food\n' * 2
    assert counted("a.csv", content) == {"Food": 2, "Food, Drink": 2, "Travel": 2}


def test_numbers_and_flags_are_spelled_one_way(counted):
    assert counted("a.csv", "text,label\nx,1.0\ny, 1\nz,\nw,0\nv,0.0\n") == {"0": 2, "1": 2}
    lines = "__label__1.0 x\n__label__1 y\n__label__0 z\n__label__0,1 z\n" * 2
    assert counted("a.txt", lines) == {"0": 4, "1": 6}
    assert len(counted("a.txt", lines, {"input.exact_ids": True})) == 4
    flags = pa.table({"text": ["x", "y"] * 2, "label": [True, False] * 2})
    assert counted("a.parquet", flags) == {"false": 2, "true": 2}


def test_a_saved_data_set_gives_the_names_of_its_numbers(counted):
    features = {"info": {"features": {"label": {"names": ["bad", "good"]}}}}
    rows = pa.table({"text": list("vwxyz"), "label": [0, 1, 0, 1, -1]})
    named = rows.replace_schema_metadata({"huggingface": json.dumps(features)})
    assert counted("a.parquet", named) == {"bad": 2, "good": 2}


@pytest.mark.parametrize(
    ("name", "content", "settings", "cause"),
    [
        ("a.txt", "1 good film\n0 bad film\n", [], "no row of .* has a label"),
        ("a.csv", "text,label\ngood film,\nbad film,\n", [], "no row of .* has a label"),
        (
            "a.csv",
            "text,stars\ngood film,1\nbad film,0\n",
            [],
            "no obvious column of labels.*'stars'",
        ),
        ("a.csv", "text,class,tags\ngood film,1,a\n", [], "has class and tags"),
        ("a.csv", "text,label\ngood film,1\n", ["input.label_column=y"], "no column 'y'"),
        ("a.csv", "text,label\ngood film,1\nfine film,1\n", [], "every row .* the label '1'"),
        ("a.csv", 'text,label\ngood film,"[0, 1, 0]"\n', [], "a flag for each label"),
        ("a.csv", 'text,label\nred,"[0, 1]"\nhat,"[1, 0]"\n', [], "every row .* the labels"),
        ("a.csv", "text,label\nred film,1\nred book,2\nred hat,3\n", [], "a different one"),
        (
            "a.csv",
            "text,label,w\na b,1,1\nb c,0,x\n",
            ["input.weight_column=w"],
            "line 3: w should",
        ),
        ("a.csv", "text,label,w\na b,1,-1\n", ["input.weight_column=w"], "line 2: .* weight -1"),
        ("a.csv", "text,label,w\na b,1,\n", ["input.weight_column=w"], "line 2: .* no weight"),
        ("a.csv", "text,label\n" + "a b,1\nb c,0\n" * 2, ["model.class_weights=2=1"], "names '2'"),
        ("a.csv", "text,label\na b,1\n", ["model.class_weights=spam"], "should be balanced"),
    ],
)
def test_bad_labels_get_status_2_and_their_cause(command, tmp_path, name, content, settings, cause):
    (tmp_path / name).write_text(content)
    options = [f"--set={setting}" for setting in ("run.engine=local", *settings)]
    status, _, errors = command(
        "run", "classifier", "--input", tmp_path / name, "--output", tmp_path / "out", *options
    )
    assert status == 2
    assert re.search(cause, errors)
