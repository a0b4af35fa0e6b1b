"""The output folder, and the corpus, on a real S3 server."""

import json
import time
from urllib.parse import quote

import numpy as np
import pytest
from pyarrow import fs
from servers import KEY, SECRET

import wordkiln
from corpora import topic_agreement, write_topics
from faults import DiesInRound, Killed
from readers import loading_in_a_loop
from wordkiln.storage.lease import acquire_lease
from wordkiln.storage.location import Location

pytestmark = [pytest.mark.integration, pytest.mark.full]

QUICK = ["--set", "model.dim=16", "--set", "model.subsample=0", "--set", "train.epochs=2"]


def upload(s3, file, key):
    with s3.open_output_stream(key) as stream:
        stream.write(file.read_bytes())


def objects(s3, prefix):
    listed = s3.get_file_info(fs.FileSelector(prefix, recursive=True))
    return {each.path: s3.open_input_file(each.path).read() for each in listed if each.is_file}


def test_two_weeks_on_a_cluster_with_everything_on_s3(submit, s3, topics, tmp_path, command):
    upload(s3, topics, "bucket/weekly corpus/2026/été.txt")
    places = ["--input", "s3a://bucket/weekly corpus/**/*.txt", "--output", "s3a://bucket/weekly"]
    arguments = ["conf/retrain.toml", *places, *QUICK, "--set=train.replicas=2"]
    with submit(*arguments) as job:
        first = job.finish()
    upload(s3, write_topics(tmp_path / "more.txt", 1000), "bucket/weekly corpus/2027/more.txt")
    with submit(*arguments, "--verbose") as job:
        second = job.finish()

    assert "replicas 2, threads each 2" in first
    assert "(1 tokenized, 1 reused)" in second
    assert "warm start from s3://bucket/weekly/versions/" in second
    assert topic_agreement(wordkiln.load("s3://bucket/weekly")) > 0.95
    listed = json.loads(command("status", "s3://bucket/weekly", "--json")[1])
    assert [each["state"] for each in listed["versions"]] == ["current", "earlier"]
    for content in (first.encode(), second.encode(), *objects(s3, "bucket/weekly").values()):
        assert SECRET.encode() not in content


@pytest.mark.parametrize("kind", ["skipgram", "glove", "doc2vec", "fasttext"])
def test_s3_gives_the_bytes_of_a_disk_also_after_a_kill(s3, run, cluster, output, kind):
    settings = {"model.kind": kind, "model.buckets": 1000, "train.replicas": 2}
    remote = settings | {"output.folder": f"s3://bucket/{kind}"}
    run("export", settings)
    with pytest.raises(Killed):
        run("export", remote, on=DiesInRound(cluster, 3))
    run("export", remote)

    expected = wordkiln.load(output).vectors
    assert np.array_equal(wordkiln.load(f"s3://bucket/{kind}").vectors, expected)
    assert not [path for path in objects(s3, f"bucket/{kind}") if path.endswith(".segments")]


@pytest.mark.usefixtures("spark")
def test_credentials_in_an_address_reach_no_log_and_no_file(s3, command, topics, monkeypatch):
    upload(s3, topics, "bucket/private/corpus.txt")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    bucket = f"s3://{KEY}:{SECRET}@bucket"
    places = ["--input", f"{bucket}/private/corpus.txt", "--output", f"{bucket}/private/out"]

    results = [
        command("run", *places, *QUICK, "--verbose"),
        command("run", *places, *QUICK, "--set", f"train.warm_start={bucket}/private/out"),
        command("run", *places, "--set", "vocabulary.min_count=1000000", "--verbose"),
        command("run", "--input", f"{bucket}/none", *places[2:]),
        command("run", "--input", topics, "--output", "s3://bucket/private/out"),
    ]

    assert [status for status, *_ in results] == [0, 0, 2, 2, 2]
    assert "ACCESS_DENIED" in results[-1][2]
    for content in (repr(results).encode(), *objects(s3, "bucket/private").values()):
        for secret in (KEY, SECRET, quote(SECRET, safe="")):
            assert secret.encode() not in content


def test_a_reader_sees_only_whole_versions_on_s3(s3, run, command):
    folder, made = "s3://bucket/served", []
    settings = {"output.folder": folder, "output.keep_versions": 2}
    run("export", settings)
    made.append(wordkiln.load(folder).vectors.tobytes())
    with loading_in_a_loop(folder) as seen:
        for seed in range(2, 8):
            version = run("export", settings | {"train.seed": seed})
            made.append(wordkiln.load(str(version.folder)).vectors.tobytes())
            assert seed % 2 or command("rollback", folder)[0] == 0
    assert len(seen) > 1
    assert seen <= set(made)


def test_one_run_at_a_time_on_s3(s3, run):
    settings = {"output.folder": "s3://bucket/busy", "output.wait_minutes": 0}
    with (
        acquire_lease(Location.parse("s3://bucket/busy"), "run", 0),
        pytest.raises(wordkiln.WordkilnError, match="is working on s3://bucket/busy"),
    ):
        run("export", settings)
    assert run("export", settings).manifest.counts["words"] == 80


def test_a_failed_write_leaves_the_object_as_it_was(s3):
    file = Location.parse("s3://bucket/kept.txt")
    file.write_text("whole")
    with pytest.raises(Killed), file.create() as stream:  # noqa: PT012
        stream.write(b"half")
        raise Killed
    assert s3.open_input_file("bucket/kept.txt").read() == b"whole"


def test_a_copy_that_is_silent_for_seconds_is_started_once(store):
    source, target = (Location.parse(store.address(name)) for name in ("source", "target"))
    source.write_text("text")
    copies = []

    def copy_slowly(method, key):
        if (method, key) == ("PUT", "target"):
            copies.append(key)
            time.sleep(12 if len(copies) == 1 else 0)

    store.is_busy = copy_slowly
    source.transfer(target)
    assert (len(copies), store.objects["target"][0]) == (1, b"text")


def test_an_upload_outlasts_ten_seconds_of_slow_down(store):
    file, calm_from = Location.parse(store.address("a")), time.monotonic() + 10
    store.is_busy = lambda *_: time.monotonic() < calm_from
    file.write_text("text")
    assert store.objects["a"][0] == b"text"
