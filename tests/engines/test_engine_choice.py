"""Which engine runs a job, and what a machine without Java can do."""

import logging
import os
import subprocess
import sys

import pytest

import wordkiln
from corpora import topic_agreement
from wordkiln.engines import choice
from wordkiln.workflow.configuration import build_settings

ASKS_FOR_SPARK = [
    "JAVA_HOME",
    "SPARK_HOME",
    "MASTER",
    "PYSPARK_GATEWAY_PORT",
    "PYSPARK_SUBMIT_ARGS",
]


@pytest.fixture
def no_java(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr("wordkiln.engines.spark.session.running_context", lambda: None)
    for name in ASKS_FOR_SPARK:
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "bin" / "java"


def chosen(values=None):
    return type(choice.choose_engine(build_settings(values or {}))).__name__


def install(program, script):
    program.write_text(f"#!/bin/sh\n{script} >&2\n")
    program.chmod(0o755)


def test_spark_runs_wherever_java_is_installed_even_if_it_is_too_old(no_java):
    install(no_java, """echo 'java version "1.8.0_402"'""")
    assert (chosen(), chosen({"run.engine": "local"})) == ("ClassicEngine", "LocalEngine")


def test_the_placeholder_of_macos_is_no_java(no_java, caplog):
    install(no_java, "echo 'Unable to locate a Java Runtime.'")
    with caplog.at_level(logging.INFO, "wordkiln"):
        assert chosen() == "LocalEngine"
    assert "no Java is installed" in caplog.text


@pytest.mark.parametrize("variable", ASKS_FOR_SPARK)
def test_a_variable_that_asks_for_spark_gets_it(no_java, monkeypatch, variable):
    monkeypatch.setenv(variable, "anything")
    assert chosen() == "ClassicEngine"


def test_a_setting_or_a_session_that_asks_for_spark_gets_it(no_java, monkeypatch):
    assert chosen({"run.engine": "spark"}) == chosen({"input.table": "t"}) == "ClassicEngine"
    monkeypatch.setattr("wordkiln.engines.spark.session.running_context", object)
    assert chosen() == "ClassicEngine"


def test_the_embedded_engine_refuses_a_table():
    with pytest.raises(wordkiln.InputError, match=r"only Spark can read t; unset run\.engine"):
        build_settings({"run.engine": "local", "input.table": "t"})


def wordkiln_command(*arguments, **variables):
    command = [sys.executable, "-m", "wordkiln", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


def test_a_machine_without_java_trains_unless_spark_is_asked_for(no_java, topics, output):
    job = ["run", "--input", topics, "--output", output, "--set=model.subsample=0"]
    refused = wordkiln_command(*job, MASTER="local[2]")
    assert (refused.returncode, "no Java on the PATH" in refused.stderr) == (1, True)
    assert "run.engine=local" in refused.stderr

    done = wordkiln_command(*job, "--set=model.dim=16")
    assert (done.returncode, "embedded engine" in done.stderr) == (0, True), done.stderr
    assert topic_agreement(wordkiln.load(output)) > 0.95


def test_the_engine_is_not_part_of_any_fingerprint(run):
    assert run("export", {"run.engine": "local"}).folder == run("export").folder
