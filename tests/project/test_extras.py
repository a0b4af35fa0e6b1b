"""The base install trains and serves, and a missing extra gives one line that names it."""

import re
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wordkiln
from corpora import SMALL
from wordkiln import extras
from wordkiln.engines.spark.archive import packages_for_executors

ROOT = Path(__file__).parents[2]
OPTIONAL_MODULES = [
    "pyspark",
    "pandas",
    "grpc",
    "faiss",
    "huggingface_hub",
    "tokenizers",
    "sklearn",
    "bm25s",
    "torch",
    "sentence_transformers",
]
HIDE_OPTIONAL_MODULES = f"""
import sys
from importlib.machinery import PathFinder

find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in {OPTIONAL_MODULES} else find(name, *rest)
"""
NAMES_THE_SPARK_EXTRA = "needs the package pyspark; run: pip install 'wordkiln[spark]'"


def in_base_install(script, *arguments):
    program = [sys.executable, "-c", HIDE_OPTIONAL_MODULES + script, *map(str, arguments)]
    return subprocess.run(program, capture_output=True, text=True)


def test_the_base_install_trains_serves_and_runs_batch_jobs(topics, output, tmp_path):
    script = """
import wordkiln
from wordkiln import *

corpus, output, results, *assignments = sys.argv[1:]
OutputFolder(output).run(corpus, dict(assignment.split("=") for assignment in assignments))
embed_all(output, f"{results}/rows", corpus)
knn(output, f"{results}/neighbors")
recommend_all(output, f"{results}/items")
print(load(output).embed(["t0w1 t0w2"]).shape)

from wordkiln.cli import main
main(["--help"])
"""
    done = in_base_install(script, topics, output, tmp_path, *SMALL)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("(1, 4)\nUsage:")


def test_the_base_install_reads_times_in_nanoseconds(tmp_path):
    ticks = 1_700_000_000 * 10**9 + np.array([3, 1, 2])
    times = pa.array(ticks, pa.timestamp("ns", "UTC"))
    events = {"user": [1, 1, 1], "item": ["c", "a", "b"], "time": times}
    pq.write_table(pa.table(events), tmp_path / "events.parquet")
    question = "where does the night ferry leave from"
    asked = {
        "time": times[:1],
        "waits": pa.array([[1]], pa.list_(pa.duration("ns"))),
        "seen": pa.array([[("first", 1)]], pa.map_(pa.string(), times.type)),
        "turns": pa.ListArray.from_arrays(
            [0, 1], pa.StructArray.from_arrays([times[:1], pa.array([question])], ["time", "text"])
        ),
    }
    pq.write_table(pa.table(asked), tmp_path / "asked.parquet")
    (tmp_path / "corpus.txt").write_text(f"{question}\nthe harbour is closed\n")
    script = """
import os
from wordkiln.cli import main
os.chdir(sys.argv[1])
main(["tokenize", *sys.argv[2:]])
"""

    def tokens(name, *settings):
        output = tmp_path / f"{name}-out"
        options = [f"--set={setting}" for setting in settings]
        done = in_base_install(script, tmp_path, "--input", name, "--output", output, *options)
        assert done.returncode == 0, done.stderr
        (file,) = output.glob("stages/tokenize/*/tokens/*.parquet")
        return pq.read_table(file)["tokens"].to_pylist()

    columns = ["input.column=item", "input.group_by=user", "input.order_by=time"]
    assert tokens("events.parquet", *columns) == [["a", "b", "c"]]
    kept = tokens("corpus.txt", "clean.exclude=asked.parquet")
    assert kept == [["the", "harbour", "is", "closed"]]


def test_the_estimator_names_the_spark_extra_in_an_import_error():
    script = "try:\n import wordkiln.ml\nexcept ImportError as error:\n print(error)"
    assert in_base_install(script).stdout == f"wordkiln.ml {NAMES_THE_SPARK_EXTRA}\n"


@pytest.mark.parametrize(
    ("variables", "options", "message"),
    [
        ({"MASTER": "yarn"}, [], f"MASTER is set, and Spark {NAMES_THE_SPARK_EXTRA}"),
        ({}, ["--set=run.engine=spark"], NAMES_THE_SPARK_EXTRA),
        ({"SPARK_REMOTE": "sc://127.0.0.1:1"}, [], "pip install 'wordkiln[connect]'"),
    ],
)
def test_a_command_that_asks_for_spark_names_the_extra(
    command, topics, output, monkeypatch, variables, options, message
):
    monkeypatch.setitem(sys.modules, "pyspark", None)
    monkeypatch.setitem(sys.modules, "grpc", None)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    status, _, error = command("run", "--input", topics, "--output", output, *options)

    assert status == 2
    assert len(error.splitlines()) == 1
    assert message in error


def test_the_call_on_dataframes_names_the_spark_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspark", None)
    with pytest.raises(wordkiln.InputError, match=re.escape(NAMES_THE_SPARK_EXTRA)):
        wordkiln.embed(object(), "vectors.txt")


@pytest.mark.parametrize("module", OPTIONAL_MODULES)
def test_each_message_names_an_extra_that_exists(monkeypatch, module):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(wordkiln.InputError) as refusal:
        extras.require(module, "this")
    (extra,) = re.findall(r"wordkiln\[(\w+)\]", str(refusal.value))
    assert extra in project["optional-dependencies"]


def test_the_archive_has_the_installed_extras_but_neither_spark_nor_pytorch():
    packages = set(packages_for_executors())
    assert packages >= {"numba", "pandas", "faiss-cpu", "tokenizers", "scikit-learn", "bm25s"}
    assert not packages & {"pyspark", "py4j", "torch", "wordkiln", "pytest"}


def test_the_archive_leaves_out_an_extra_that_is_not_installed(monkeypatch):
    requires = metadata.requires
    declared = ["numpy", "regex; extra == 'faiss'", "not-installed; extra == 'hub'"]
    monkeypatch.setattr(
        metadata, "requires", lambda name: declared if name == "wordkiln" else requires(name)
    )
    assert packages_for_executors() == ["numpy", "regex"]
