"""Which engine runs a job, and what a machine without Java can do."""

import logging
import os
import subprocess
import sys

import pytest

import wordkiln
from corpora import topic_agreement
from wordkiln.engines.choice import choose_engine
from wordkiln.engines.spark.java import require_java
from wordkiln.workflow.configuration import build_settings


@pytest.fixture
def java(tmp_path, monkeypatch):
    """The only place where a `java` would be found. There is none yet."""
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    return tmp_path / "bin" / "java"


@pytest.fixture
def logged_choice(caplog):
    """Chooses an engine, and returns the line that the log has about it."""

    def choose(values=None):
        with caplog.at_level(logging.INFO, "wordkiln"):
            choose_engine(build_settings(values or {}))
        return caplog.messages[-1]

    return choose


def install(program, banner):
    program.write_text(f"#!/bin/sh\necho '{banner}' >&2\n")
    program.chmod(0o755)


def test_the_embedded_engine_runs_even_where_java_and_spark_are_installed(
    java, logged_choice, monkeypatch
):
    install(java, 'openjdk version "17.0.15"')
    monkeypatch.setenv("JAVA_HOME", str(java.parents[1]))
    monkeypatch.setenv("SPARK_HOME", "/opt/spark")
    assert logged_choice().startswith("engine: embedded, cores ")


@pytest.mark.parametrize(
    ("variable", "reason"),
    [
        ("MASTER", "MASTER is set"),
        ("PYSPARK_GATEWAY_PORT", "spark-submit started this job"),
        ("PYSPARK_SUBMIT_ARGS", "PYSPARK_SUBMIT_ARGS is set"),
    ],
)
def test_a_variable_asks_for_spark_unless_the_settings_choose(
    logged_choice, monkeypatch, variable, reason
):
    monkeypatch.setenv(variable, "anything")
    assert logged_choice() == f"engine: Spark, because {reason}"
    assert logged_choice({"run.engine": "local"}).startswith("engine: embedded")


def test_a_setting_or_a_session_asks_for_spark(logged_choice, monkeypatch):
    assert logged_choice({"run.engine": "spark"}) == "engine: Spark, because run.engine is spark"
    assert logged_choice({"input.table": "t"}) == "engine: Spark, because input.table is set"
    monkeypatch.setattr("wordkiln.engines.spark.session.running_context", object)
    assert logged_choice() == "engine: Spark, because a session is running"


def test_the_embedded_engine_refuses_a_table():
    with pytest.raises(wordkiln.InputError, match=r"only Spark can read t; unset run\.engine"):
        build_settings({"run.engine": "local", "input.table": "t"})


@pytest.mark.parametrize(
    ("banner", "message"),
    [
        (None, "no Java on the PATH; install Java 17"),
        ("Unable to locate a Java Runtime.", "no Java on the PATH"),  # the placeholder of macOS
        ('java version "1.8.0_402"', "Java 8 is too old.*install Java 17"),
        ('openjdk version "11.0.2" 2019-01-15', "Java 11 is too old"),
    ],
)
def test_a_missing_or_old_java_gets_one_line(java, banner, message):
    if banner:
        install(java, banner)
    with pytest.raises(wordkiln.WordkilnError, match=f"^{message}[^\n]*$"):
        require_java()


def wordkiln_command(*arguments, **variables):
    command = [sys.executable, "-m", "wordkiln", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


def test_a_machine_without_java_trains_unless_spark_is_asked_for(java, topics, output):
    job = ["run", "--input", topics, "--output", output, "--set=model.subsample=0"]
    refused = wordkiln_command(*job, MASTER="local[2]")
    assert refused.returncode == 1
    assert "no Java on the PATH" in refused.stderr
    assert "run.engine=local" in refused.stderr

    done = wordkiln_command(*job, "--set=model.dim=16")
    assert done.returncode == 0, done.stderr
    assert "engine: embedded" in done.stderr
    assert topic_agreement(wordkiln.load(output)) > 0.95

    repeated = wordkiln_command(*job, "--set=model.dim=16", MASTER="local[2]")
    assert repeated.stdout == done.stdout  # with nothing to do, Spark is not started


def test_the_engine_is_not_part_of_any_fingerprint(run):
    assert run("export", {"run.engine": "local"}).folder == run("export").folder
