import gc
import os
import sys
import uuid
from contextlib import contextmanager

import pyarrow as pa
import pytest
from pyspark.sql import SparkSession

from corpora import SMALL, write_topics
from s3_stand_in import serving
from size_limits import shrink
from wordkiln.cli import main
from wordkiln.engines.base import Engine
from wordkiln.engines.local import LocalEngine
from wordkiln.engines.spark.classic import ClassicEngine
from wordkiln.workflow import runner
from wordkiln.workflow.configuration import build_settings, without_foreign_keys

os.environ.update(AWS_EC2_METADATA_DISABLED="true", SPARK_LOCAL_IP="127.0.0.1")

pytest_plugins = ["prerequisites"]
pytest.register_assert_rewrite("contract", "engine_contract", "storage_contract")


class InOneProcess(LocalEngine):
    """Worker processes would not see a test's patches. The engines' contract covers them."""

    map_gil_bound = Engine.map_gil_bound


@contextmanager
def on_the_workers_core():
    """Small tasks mostly wake each other's threads, which is slow from one core to another."""
    worker = os.environ.get("PYTEST_XDIST_WORKER")
    if not worker or sys.platform != "linux":
        yield
        return
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [cores[int(worker.removeprefix("gw")) % len(cores)]])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def pytest_make_parametrize_id(val):
    """Parallel workers must collect the same ids, and gzip's bytes hold the time."""
    return "bytes" if isinstance(val, bytes) else None


def pytest_collection_finish():
    gc.freeze()  # or each collection of garbage would search the thousands of tests


@pytest.fixture(scope="session")
def spark():
    """Real Spark, started once. A command that runs in this process finds it and uses it."""
    with ClassicEngine() as started:
        started.start()
        yield started


@pytest.fixture(scope="session")
def session(spark, tmp_path_factory):
    """A user's own session, on the same Spark."""
    warehouse = str(tmp_path_factory.mktemp("warehouse"))
    builder = SparkSession.builder.config("spark.sql.warehouse.dir", warehouse)
    return builder.config("spark.sql.shuffle.partitions", 2).getOrCreate()


@pytest.fixture
def cluster(request):
    """Spark for the tests that are marked for it. In the others it would only take time."""
    if request.node.get_closest_marker("spark"):
        yield request.getfixturevalue("spark")
        return
    with on_the_workers_core():
        yield InOneProcess(cores=2)


@pytest.fixture(scope="session")
def topics(tmp_path_factory):
    return write_topics(tmp_path_factory.mktemp("topics") / "topics.txt")


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run(cluster, topics, output):
    """Runs a stage, by default on the planted topics with settings that suit them.

    Many tests give one set of values to several models, so each model takes the keys that it has.
    """

    def run_stage(stage, changes=None, on=cluster):
        values = {
            "input.paths": str(topics),
            "output.folder": str(output),
            "model.dim": 16,
            "model.subsample": 0,
            "train.epochs": 2,
            "train.threads": 1,
        }
        return runner.run(stage, build_settings(without_foreign_keys(values | (changes or {}))), on)

    return run_stage


@pytest.fixture
def build(run, tmp_path):
    """Like `run`, on a corpus given as a string."""

    def build_from(text, changes, stage="vocabulary", **options):
        (tmp_path / "corpus.txt").write_text(text)
        return run(stage, {"input.paths": str(tmp_path / "corpus.txt")} | changes, **options)

    return build_from


@pytest.fixture
def command(capsys):
    """Runs the command line in this process, and returns (status, stdout, stderr)."""
    pa.array([])  # Arrow finds pandas now, before a command hides it from later tests

    def call(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return (stop.value.code, *capsys.readouterr())

    return call


@pytest.fixture
def small_run(command, tmp_path):
    """`wordkiln run` on tmp_path/corpus, with as little work as makes a version, and no Spark."""
    (tmp_path / "corpus").mkdir()
    write_topics(tmp_path / "corpus" / "a.txt", lines=50)

    def call(output, *settings, corpus=tmp_path / "corpus"):
        assignments = (*SMALL, "run.engine=local", *settings)
        options = [f"--set={assignment}" for assignment in assignments]
        return command("run", "--input", corpus, "--output", output, *options)

    return call


@pytest.fixture
def small_shards(monkeypatch):
    """The planted topics then have six shards a table, and several blocks in each later step."""
    shrink(
        monkeypatch,
        shard_bytes=1000,
        work_a_merge_task=1000,
        base_bytes_in_memory=2000,
        large_exported_matrix=0,
        exported_numbers_a_block=400,
        numbers_a_row_group=300,
        row_bytes_in_memory=1000,
    )


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """It is not in `tmp_path`, because making that lists the folders of all earlier tests."""
    folder = tmp_path_factory.getbasetemp() / "caches" / uuid.uuid4().hex
    monkeypatch.setenv("WORDKILN_CACHE", str(folder))


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    """The tests of durability watch the calls, and no test can cut the power."""
    monkeypatch.setattr(os, "fsync", os.fstat)


@pytest.fixture
def store(monkeypatch):
    with serving() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server
