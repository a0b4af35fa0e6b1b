"""The batch job `classify`, and its form for DataFrames, against `Classifier.predict`."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wordkiln
from corpora import write_labelled
from peak_memory import needs_linux, printed_numbers

TEXTS = ["t0w1 t0w2", "T3w1,\nt3w5!", None, " ", "unheard", "t1w1 t2w1 t1w2"]
IS_BLANK = [not (text or "").strip() for text in TEXTS]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    place = tmp_path_factory.mktemp("classifier")
    wordkiln.train_classifier(write_labelled(place / "rows.txt", 300), output=place / "out")
    return place / "out"


@pytest.fixture
def rows(tmp_path):
    pq.write_table(
        pa.table({"id": range(6), "text": TEXTS, "label": ["?"] * 6}), tmp_path / "in.parquet"
    )
    return tmp_path / "in.parquet"


def expected_columns(model, k=1, threshold=0.0, labels=()):
    classifier = wordkiln.load_classifier(model)
    found = classifier.predict(TEXTS, -1 if labels else k, threshold)
    if labels:
        columns = {name: [dict(pairs).get(name) for pairs in found] for name in labels}
    elif k == 1:
        best = [pairs[0] if pairs else (None, None) for pairs in found]
        columns = dict(zip(("label", "probability"), zip(*best, strict=True), strict=True))
    else:
        columns = {
            name: [[pair[at] for pair in pairs] for pairs in found]
            for at, name in enumerate(("labels", "probabilities"))
        }
    return {
        f"predicted_{name}": [
            None if blank else cell for cell, blank in zip(cells, IS_BLANK, strict=True)
        ]
        for name, cells in columns.items()
    }


REQUESTS = [{}, {"threshold": 0.8}, {"k": 2}, {"k": -1, "threshold": 0.3}, {"labels": ["t3", "t0"]}]


@pytest.mark.parametrize("request_", REQUESTS, ids=str)
def test_the_job_copies_each_row_with_its_predictions(model, rows, output, request_):
    counts = wordkiln.classify_all(
        model, output, rows, settings={"run.engine": "local"}, **request_
    )
    assert counts["rows"] == 6
    written = pq.read_table(output).to_pydict()
    assert written == pq.read_table(rows).to_pydict() | expected_columns(model, **request_)


@pytest.mark.spark
def test_spark_gives_the_same_for_files_and_for_dataframes(model, rows, output, session):
    wordkiln.classify_all(model, output, rows, settings={"run.engine": "spark"})
    assert pq.read_table(output).to_pydict().items() >= expected_columns(model).items()
    frame = session.read.parquet(str(rows))
    for classifier, request_ in zip(
        [model, wordkiln.load_classifier(model)] * 2, REQUESTS[1:], strict=True
    ):
        found = wordkiln.classify(frame, classifier, **request_).collect()
        expected = expected_columns(model, **request_)
        assert {name: [row[name] for row in found] for name in expected} == expected
        assert list(found[0].asDict()) == ["id", "text", "label", *expected]


def test_the_command_names_what_is_wrong_and_keeps_the_earlier_result(command, model, rows, output):
    def classify(*options, source=rows):
        return command(
            "classify",
            model,
            "--input",
            source,
            "--output",
            output,
            "--set=run.engine=local",
            *options,
        )

    assert classify("--label", "t1", "--prefix", "p_", "--keep", "id")[0] == 0
    for options, cause in (
        (("--label", "t9"), "has no label 't9'"),
        (("--label", "t1", "--top", 2), "either those labels"),
        (("--prefix", ""), "already has a column label; choose another name with --prefix"),
    ):
        status, _, errors = classify(*options)
        assert status == 2
        assert cause in errors
    assert pq.read_table(output).column_names == ["id", "p_t1"]


PEAKS = """
import sys, wordkiln
model, *files = sys.argv[1:]
for file in files:
    wordkiln.classify_all(model, f"{file}-out", file, settings={"run.engine": "local"})
    print(peak())
"""


@needs_linux
@pytest.mark.integration
def test_memory_does_not_grow_with_the_input(model, topics, tmp_path):
    text = topics.read_text()
    files = [tmp_path / "small.txt", tmp_path / "large.txt"]
    for file, megabytes in zip(files, (40, 160), strict=True):
        file.write_text(text * (megabytes * 2**20 // len(text)))
    small, large = printed_numbers(PEAKS, model, *files)
    assert large - small < 60 << 20
