"""Dynamic allocation on the standalone cluster."""

import json
import re

import numpy as np
import pytest
from servers import family, kill, wait_for

import wordkiln

pytestmark = pytest.mark.integration

DYNAMIC = [
    *("spark.dynamicAllocation.enabled=true", "spark.dynamicAllocation.maxExecutors=10000"),
    *("spark.dynamicAllocation.executorIdleTimeout=4s", "spark.executor.cores=2"),
]


def events_in(folder):
    files = (file for file in folder.rglob("*") if file.name.startswith(("events", "app-")))
    return [json.loads(line) for file in files if file.is_file() for line in file.open()]


def test_replicas_keep_whole_executors_while_executors_come_and_go(
    submit, standalone, topics, output, tmp_path
):
    (logs := tmp_path / "events").mkdir()
    logged = ["spark.eventLog.enabled=true", f"spark.eventLog.dir={logs}"]
    properties = [*DYNAMIC, *logged, "spark.eventLog.compress=false"]
    changes = ["model.dim=16", "model.subsample=0", "train.replicas=2", "train.epochs=4"]
    places = ["--input", topics, "--output", output]
    with submit(*places, *(f"--set={each}" for each in changes), properties=properties) as job:
        job.wait_until("round 2/")
        kill(family(wait_for(lambda: standalone.descendants("ExecutorBackend"), "one")[0].pid))
        assert "replicas 2, threads each 2" in job.finish()
    assert "may share cores" not in job.log
    assert len(wordkiln.load(output)) == 80

    def each(kind):
        return [event for event in events if event["Event"] == f"SparkListener{kind}"]

    events = events_in(logs)
    cores = {
        added["Resource Profile Id"]: added["Task Resource Requests"]["cpus"]["Amount"]
        for added in each("ResourceProfileAdded")
    }
    stages = [cores[stage["Stage Info"]["Resource Profile Id"]] for stage in each("StageSubmitted")]
    rounds = int(re.search(r"round \d+/(\d+)", job.log)[1])
    assert stages[-2 * rounds :] == [2] * 2 * rounds
    reasons = [event["Removed Reason"] for event in each("ExecutorRemoved")]
    assert len(each("ExecutorAdded")) > 2
    assert len(set(reasons)) >= 2, reasons  # Spark released one, and one was killed


@pytest.mark.full
def test_an_unknown_size_is_asked_for_and_the_answer_gives_the_usual_bytes(
    submit, topics, output, command, tmp_path
):
    small = ["--input", topics, "--set=model.kind=glove", "--set=model.dim=4"]
    small += ["--set=train.epochs=1", "--set=train.threads=1"]
    with submit(*small, "--output", output, properties=DYNAMIC) as job:
        assert "set train.replicas" in job.finish(status=2)
    answered = [*small, "--set=train.replicas=3"]
    with submit(*answered, "--output", output, properties=DYNAMIC) as job:
        job.finish()
    here = ["--output", tmp_path / "here", "--set=run.engine=local"]
    assert command("run", *answered, *here)[0] == 0
    assert np.array_equal(wordkiln.load(output).vectors, wordkiln.load(tmp_path / "here").vectors)
