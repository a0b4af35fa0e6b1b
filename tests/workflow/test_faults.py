"""Full disks, damaged files, small machines, and two runs on one folder."""

import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from unittest.mock import Mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wordkiln
from corpora import folder
from faults import DiesInRound, FaultyCluster, Killed
from size_limits import shrink
from wordkiln.engines.base import Capacity, PythonMemory
from wordkiln.storage import lease
from wordkiln.storage.location import Location

REPLICAS = {"train.replicas": 2}


@pytest.fixture
def expected(run, tmp_path):
    run("export", REPLICAS | {"output.folder": str(tmp_path / "undisturbed")})
    return wordkiln.load(tmp_path / "undisturbed").vectors


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize(
    ("place", "resumes"),
    [
        ("/tokens/", None),
        ("/examples/", None),
        ("000003/.replica", 2),
        ("000004/.context", 3),
        (".vectors.txt", None),
    ],
)
def test_a_full_disk_is_named_and_costs_at_most_a_round(
    run, output, expected, monkeypatch, caplog, place, resumes
):
    def overwrite(file, usual=Location._overwrite):
        return pa.OSFile("/dev/full", "w") if place in file.path else usual(file)

    with monkeypatch.context() as patch:
        patch.setattr(Location, "_overwrite", overwrite)
        with pytest.raises(wordkiln.WordkilnError, match=f"the disk of {output}.* is full"):
            run("export", REPLICAS)
    assert not (output / "current.json").exists()
    with caplog.at_level("INFO", "wordkiln"):
        run("export", REPLICAS)

    assert np.array_equal(wordkiln.load(output).vectors, expected)
    assert not resumes or f"resuming after round {resumes}" in caplog.text


def test_a_version_that_the_disk_cannot_hold_is_refused_before_training(run, output, monkeypatch):
    monkeypatch.setattr(Location, "free_bytes", lambda _: 20_000)
    with pytest.raises(wordkiln.InputError, match=r"free some space, or cut export\.formats"):
        run("export")
    assert not (output / "stages" / "train").exists()


def test_replicas_that_share_an_executor_must_fit_together(run, cluster):
    small = FaultyCluster(cluster)
    small.capacity = Capacity(
        16, 16, True, PythonMemory(400 << 20, "spark.executor.memoryOverhead", 1, 0)
    )
    with pytest.raises(
        wordkiln.InputError, match=r"16 replicas .*Overhead allows.*train\.(replicas|memory_mb)"
    ):
        run("export", {"model.dim": 65_536, "train.replicas": 16}, on=small)


def overwrite_the_middle(file):
    content = bytearray(file.read_bytes())
    place = len(content) // 2 if file.suffix == ".rows" else 60
    if file.name == "vocabulary.parquet":  # its first column, the ids, is never read
        place += pq.read_metadata(file).row_group(0).column(0).total_compressed_size
    content[place : place + 4] = bytes(255 - byte for byte in content[place : place + 4])
    file.write_bytes(content)


@pytest.mark.parametrize(
    ("stage", "pattern"),
    [
        ("tokenize", "tokens/*"),
        ("vocabulary", "vocabulary.parquet"),
        ("vocabulary", "examples/*"),
        ("train", "rounds/*/word-*"),
    ],
)
def test_damage_inside_a_file_is_noticed_and_mended(run, output, expected, caplog, stage, pattern):
    (file,) = folder(run(stage, REPLICAS)).glob(pattern)
    overwrite_the_middle(file)
    run("export", REPLICAS)
    assert f"{file} is missing or damaged" in caplog.text
    assert np.array_equal(wordkiln.load(output).vectors, expected)


def test_damage_inside_a_checkpoint_is_never_trained_on(run, cluster, output, expected):
    run("vocabulary")
    with pytest.raises(Killed):
        run("train", REPLICAS, on=DiesInRound(cluster, 2))
    overwrite_the_middle(next(output.glob("stages/train/*/rounds/000001/word-*")))
    run("export", REPLICAS)
    assert np.array_equal(wordkiln.load(output).vectors, expected)


@pytest.mark.spark
def test_damage_is_mended_from_either_side_of_a_shuffle(run, caplog):
    (file,) = folder(run("tokenize")).glob("tokens/*")
    overwrite_the_middle(file)
    assert run("vocabulary").manifest.counts["tokens"] == 36_000
    assert f"{file} is missing or damaged" in caplog.text


@pytest.fixture
def quick_leases(monkeypatch):
    shrink(monkeypatch, lease_renewal_seconds=0.02)


@pytest.mark.usefixtures("quick_leases")
def test_leases_exclude_each_other(output):
    inside, most = [], []

    def work(_):
        with lease.acquire_lease(Location.parse(output), "run", 60) as held:
            inside.append(1)
            time.sleep(0.005)
            most.append(len(inside))
            held.confirm()
            inside.pop()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(24)))
    assert most == [1] * 24


@pytest.mark.usefixtures("quick_leases")
def test_two_runs_at_once_make_one_version(run, output, expected):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: run("export", REPLICAS), range(2))
    assert [first.folder, second.folder] == [Location.parse(*output.glob("versions/*"))] * 2
    assert np.array_equal(wordkiln.load(output).vectors, expected)


def test_a_run_waits_only_for_a_claim_that_is_alive(run, output):
    claims, impatient = output / "_turns" / "run", {"output.wait_minutes": 0}
    claims.mkdir(parents=True)
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        (claims / f"claim-0-{ended.pid}-{lease.this_host()}").touch()
    elsewhere = claims / "claim-0-7-another-host"
    elsewhere.touch()

    with pytest.raises(wordkiln.WordkilnError, match="process 7 on another-host is working on"):
        run("tokenize", impatient)
    os.utime(elsewhere, (time.time() - 31,) * 2)
    run("tokenize", impatient)
    assert [file.name for file in claims.iterdir()] == ["holder"]


def test_a_run_that_stalled_and_lost_its_lease_commits_nothing(run, cluster, output, expected):
    stalled, go_on = threading.Event(), threading.Event()

    class Stalls(FaultyCluster):
        def map(self, *arguments, **options):
            results = self.cluster.map(*arguments, **options)
            if any(output.glob("stages/train/*/rounds/000002/word-*")):
                stalled.set()
                go_on.wait(60)
            return results

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(run, "export", REPLICAS, on=Stalls(cluster))
        assert stalled.wait(60)
        shutil.rmtree(output / "_turns")  # as when its claim goes stale
        run("export", REPLICAS)
        before = {file: file.read_bytes() for file in output.glob("[sv]*/**/*.*")}
        go_on.set()
        with pytest.raises(wordkiln.WordkilnError, match="another run took over"):
            first.result()

    assert {file: file.read_bytes() for file in output.glob("[sv]*/**/*.*")} == before
    assert np.array_equal(wordkiln.load(output).vectors, expected)


def test_a_store_that_is_out_of_reach_is_no_fault_of_the_input_or_the_files(
    run, output, monkeypatch
):
    shrink(monkeypatch, smallest_mapped_segment=0)
    trained = folder(run("train"))
    start, before = folder(run("export")), sorted(trained.rglob("*"))
    for method, settings, error in [
        ("open", {"train.warm_start": str(start)}, OSError("AWS Error SLOW_DOWN during GetObject")),
        (
            "open_mapped",
            {"export.vector": "sum"},
            FileNotFoundError(2, "no mount on this executor"),
        ),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(Location, method, Mock(side_effect=error))
            with pytest.raises(OSError, match=r"SLOW_DOWN|no mount"):
                run("export", settings)
            with pytest.raises(OSError, match="SLOW_DOWN") if method == "open" else nullcontext():
                wordkiln.load(output)
    assert sorted(trained.rglob("*")) == before
