"""`init`, the launcher and the weekly script, which prepare and submit a job."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from wordkiln.config.loading import read_file
from wordkiln.engines import preflight
from wordkiln.engines.spark import archive
from wordkiln.engines.spark.failures import failure
from wordkiln.workflow.configuration import build_settings, require_effect
from wordkiln.workflow.export import EXPORT

CONF = Path(__file__).parents[2] / "conf"


@pytest.mark.parametrize("preset", sorted(CONF.glob("*.toml")), ids=lambda file: file.stem)
def test_init_prints_each_settings_file_and_every_key_in_it_has_an_effect(
    command, tmp_path, preset
):
    status, text, _ = command("init", preset.stem)
    (tmp_path / "saved.toml").write_text(text)
    assert (status, text) == (0, preset.read_text())
    settings = build_settings(read_file(str(tmp_path / "saved.toml")))
    require_effect(settings, EXPORT)


def test_init_lists_every_file_and_names_the_choices_for_an_unknown_one(command):
    files = [file.name for file in (*CONF.glob("*"), *CONF.glob("spark/*")) if file.is_file()]
    assert sorted(line.split()[1] for line in command("init")[1].splitlines()) == sorted(files)
    status, _, error = command("init", "word2vec")
    assert (status, "skipgram" in error) == (2, True)


def test_spark_properties_name_the_python_that_has_wordkiln(command):
    properties = dict(
        line.split() for line in command("init", "yarn.conf")[1].splitlines() if line[:5] == "spark"
    )
    assert properties["spark.pyspark.driver.python"] == sys.executable


def test_the_launcher_runs_any_command_with_its_status(command, tmp_path):
    (tmp_path / "launcher.py").write_text(command("init", "launcher")[1])
    launch = [sys.executable, tmp_path / "launcher.py"]
    assert subprocess.check_output([*launch, "init", "glove"]) == (CONF / "glove.toml").read_bytes()
    assert subprocess.run([*launch, "status", tmp_path / "absent"]).returncode == 2


@pytest.mark.parametrize("target", ["env.zip", "s3://bucket/env.tar.gz"])
def test_pack_refuses_what_spark_could_not_unpack(command, target):
    status, _, error = command("pack", target)
    assert (status, "a local file that ends in .tar.gz" in error) == (2, True)


@pytest.mark.parametrize(
    ("master", "preset"),
    [("spark://a", "standalone"), ("yarn", "yarn"), ("k8s://https://a", "kubernetes")],
)
def test_the_weekly_script_keeps_the_clusters_defaults_and_the_jobs_status(
    tmp_path, master, preset
):
    """Of two lines for one property, Spark takes the later."""
    for name, text in {
        "conf/schedule/retrain.sh": (CONF / "schedule/retrain.sh").read_text(),
        f"conf/spark/{preset}.conf": "ours 1\n",
        "spark/conf/spark-defaults.conf": "theirs 2",
        ".venv/bin/spark-submit": '#!/bin/sh\ncat "$4"; exit 3\n',
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    job = {"MASTER": master, "CORPUS": "c", "OUTPUT": "o", "SPARK_HOME": tmp_path / "spark"}
    done = subprocess.run(
        tmp_path / "conf/schedule/retrain.sh", env=job | {"PATH": os.defpath}, capture_output=True
    )
    assert (done.returncode, done.stdout) == (3, b"theirs 2\nours 1\n")


def test_the_archives_python_caches_in_its_container_if_there_is_no_home(tmp_path):
    python = tmp_path / "python"
    python.write_bytes(archive._PYTHON)

    def cache_with(home):
        variables = {"HOME": home, "WORDKILN_PYTHON": "printenv", "PATH": os.defpath}
        asked = ["sh", python, "XDG_CACHE_HOME"]
        return subprocess.run(asked, env=variables, cwd=tmp_path, capture_output=True).stdout

    assert cache_with(tmp_path / "absent") == f"{tmp_path}/cache\n".encode()
    assert cache_with(tmp_path) == b""


def test_an_edited_example_is_not_other_code(tmp_path, monkeypatch):
    monkeypatch.setattr(preflight.resources, "files", lambda _: tmp_path)
    (tmp_path / "presets").mkdir()
    before = preflight._digest_of_code()
    (tmp_path / "presets" / "airflow_dag.py").write_text("edited")
    assert preflight._digest_of_code() == before
    (tmp_path / "trainer.py").write_text("edited")
    assert preflight._digest_of_code() != before


def test_a_java_exception_without_a_message_is_named():
    trace = "An error occurred while calling o1.run.\n: java.io.EOFException\n\tat a.B.c(B.java:1)"
    assert "java.io.EOFException" in str(failure("train", RuntimeError(trace)))


def test_plan_gives_the_time_and_the_properties_of_a_cluster(command, topics, output):
    job = ["plan", "--input", topics, "--output", output, "--set=train.threads=8"]
    assert "spark." not in command(*job)[1]
    text = command(*job, "--set=train.replicas=3")[1]
    assert "one machine would do" in text
    # 8 workers of 600 MB, and 384 MB for the JVM
    for line in ("instances=3", "cores=8", "executor.memoryOverhead=6g"):
        assert line in text
