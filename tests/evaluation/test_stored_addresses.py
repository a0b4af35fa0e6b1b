"""A test file that a version has stored is asked of its own server, or of none."""

import json

import pytest

import wordkiln
from s3_stand_in import serving
from wordkiln.workflow.configuration import build_settings

RATINGS = b"t0w0,t0w1,9\nt0w0,t1w1,2\nt1w0,t1w1,8\nt2w0,t3w1,1\n"
NAMES = b"nr,titel,year\nt0w0,The First Title,1999\nt0w1,The Second Title,2001\n"


@pytest.fixture
def own_server():
    with serving() as server:
        server.objects["sets/rated.csv"] = RATINGS, 1_700_000_000
        server.objects["sets/names.csv"] = NAMES, 1_700_000_000
        yield server


@pytest.fixture
def other_server(store):
    """The one that the environment names."""
    return store


@pytest.fixture
def train(run):
    def train_with(address_of, folder):
        settings = {
            "output.folder": str(folder),
            "model.dim": 4,
            "train.epochs": 1,
            "export.formats": "parquet",
            "evaluation.similarity": address_of("sets/rated.csv"),
            "evaluation.item_names": address_of("sets/names.csv"),
            "evaluation.columns": "names.csv=nr,titel",
        }
        run("export", settings)
        return folder

    return train_with


def what_is_read(folder, page):
    """Whether the stored test was scored again, and whether the report has the stored names."""
    wordkiln.write_report(folder, page, against=folder)
    compared = wordkiln.compare(folder, folder)["differences"]
    return "rated" in compared.get("similarity", {}), "The First Title" in page.read_text()


def test_a_stored_file_is_read_from_the_server_of_the_version(
    own_server, other_server, train, tmp_path
):
    folder = train(own_server.address, own_server.address("out"))
    assert what_is_read(folder, tmp_path / "report.html") == (True, True)
    assert other_server.traffic == []


def test_a_stored_file_is_not_asked_of_the_server_that_the_environment_names(
    own_server, other_server, train, output, tmp_path
):
    train(own_server.address, output)
    assert what_is_read(output, tmp_path / "report.html") == (False, False)
    assert other_server.traffic == []


def test_a_stored_file_follows_the_environment_only_while_that_names_its_server(
    own_server, other_server, train, output, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", own_server.environment["AWS_ENDPOINT_URL"])
        train("s3://bucket/{}".format, output)
        assert what_is_read(output, tmp_path / "report.html") == (True, True)

    assert what_is_read(output, tmp_path / "report.html") == (False, False)
    assert other_server.traffic == []


def test_a_version_that_recorded_no_server_asks_none(
    own_server, other_server, train, output, tmp_path
):
    (metrics,) = train(own_server.address, output).glob("versions/*/metrics.json")
    content = json.loads(metrics.read_text())
    content["evaluation"].pop("servers", None)
    metrics.write_text(json.dumps(content))
    own_server.traffic.clear()

    assert what_is_read(output, tmp_path / "report.html") == (False, False)
    assert (own_server.traffic, other_server.traffic) == ([], [])


def test_a_declaration_of_columns_is_stored_without_its_credentials():
    declared = "s3://key:secret@bucket/rated.csv?endpoint_override=127.0.0.1:9=1,2,3"
    stored = build_settings({"evaluation.columns": declared}).select("evaluation.columns")
    assert stored == {"evaluation.columns": ["s3://bucket/rated.csv=1,2,3"]}
