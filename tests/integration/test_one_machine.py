"""Jobs that start a Spark of their own, with no master to submit to."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from servers import ROOT, running

import wordkiln
from corpora import write_topics

pytestmark = pytest.mark.integration

SCRIPT = ROOT / "conf/schedule/retrain.sh"


def test_the_weekly_script_runs_without_a_cluster(tmp_path):
    corpus, output = tmp_path / "topics.txt", tmp_path / "out"
    write_topics(corpus)
    places = {"MASTER": "local[2]", "CORPUS": str(corpus), "OUTPUT": str(output)}
    subprocess.run([SCRIPT, "--set", "model.subsample=0"], env=os.environ | places, check=True)
    assert set(wordkiln.load(output)) == set(corpus.read_text().split())


def test_a_run_on_separate_executor_processes(topics, output, tmp_path, run):
    programs, log = Path(sys.executable).parent, tmp_path / "job.log"
    command = [programs / "spark-submit", "--master", "local-cluster[2,1,1024]"]
    command += [ROOT / "jobs" / "run_all.py", "--input", topics, "--output", output]
    command += ["--set", "model.dim=16", "--set", "model.subsample=0", "--set", "train.epochs=2"]
    command += ["--set", "train.replicas=2"]
    environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    with running(command, log, env=environment) as process:
        assert process.wait(timeout=600) == 0, log.read_text()
    run("export", {"output.folder": str(tmp_path / "here"), "train.replicas": 2})

    assert "replicas 2, threads each 1" in log.read_text()
    assert np.array_equal(wordkiln.load(output).vectors, wordkiln.load(tmp_path / "here").vectors)
