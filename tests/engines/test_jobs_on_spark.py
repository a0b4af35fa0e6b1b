"""Every script in jobs/ does its work in Spark jobs, and so do sweeps and periods."""

import json
import runpy
import shutil
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

import wordkiln
from corpora import SMALL, write_labelled
from stage_cases import REACHING, small_settings
from wordkiln.workflow.configuration import without_foreign_keys

pytestmark = [pytest.mark.spark, pytest.mark.integration]

JOBS = Path(__file__).parents[2] / "jobs"
BATCH_JOBS = ["classify", "clean", "embed", "knn", "recommend"]
SMALL_OPTIONS = [f"--set={assignment}" for assignment in SMALL]


@contextmanager
def starting_spark_jobs(spark):
    """Fail unless the block gives Spark at least one job."""
    context = spark.start()
    group = uuid.uuid4().hex
    context.setLocalProperty("spark.jobGroup.id", group)
    try:
        yield
    finally:
        context.setLocalProperty("spark.jobGroup.id", None)
    assert context.statusTracker().getJobIdsForGroup(group)


@pytest.fixture
def job(spark, monkeypatch, capsys):
    """Runs a script of jobs/ in this process, where a session is running."""

    def run_script(name, *arguments):
        script = str(JOBS / f"run_{name}.py")
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        with starting_spark_jobs(spark), pytest.raises(SystemExit) as stop:
            runpy.run_path(script, run_name="__main__")
        log = capsys.readouterr().err
        assert stop.value.code == 0, log
        assert "engine: Spark" in log
        return log

    return run_script


def test_every_script_is_run_here():
    scripts = {file.stem.removeprefix("run_") for file in JOBS.glob("run_*.py")}
    assert scripts <= {"all", *REACHING, *BATCH_JOBS}


@pytest.mark.parametrize("stage", ["all", *REACHING])
def test_a_stage_runs_on_spark(job, tmp_path, output, stage):
    values = without_foreign_keys(small_settings(tmp_path, REACHING.get(stage, {})))
    settings = tmp_path / "settings.toml"
    settings.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items()))

    log = job(stage, settings, "--output", output)

    assert "skipped" not in log


@pytest.mark.parametrize("name", BATCH_JOBS)
def test_a_batch_job_runs_on_spark(job, small_run, output, tmp_path, name):
    if name == "classify":
        wordkiln.train_classifier(write_labelled(tmp_path / "rows.txt", 100), output=output)
    elif name != "clean":
        small_run(output)
    model = [output] if output.exists() else []
    data = [] if name in ("knn", "recommend") else ["--input", tmp_path / "corpus"]
    job(name, *model, "--output", tmp_path / "result", *data)
    assert any((tmp_path / "result").glob("*.parquet"))


@pytest.mark.parametrize(
    "arguments",
    [
        ["sweep", "--grid=train.seed=1,2", "--metric=held_out.loss"],
        ["periods", "--period=2001", "--period=2002"],
    ],
    ids=["sweep", "periods"],
)
def test_a_command_that_trains_several_models_runs_on_spark(
    spark, command, topics, output, tmp_path, arguments
):
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    for year in (2001, 2002):
        shutil.copy(topics, corpus / f"{year}.txt")
    with starting_spark_jobs(spark):
        status, _, log = command(*arguments, "--input", corpus, "--output", output, *SMALL_OPTIONS)
    assert status == 0, log
