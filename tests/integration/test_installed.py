"""A built wheel has all that a cluster job needs, with no checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from servers import LOOPBACK, ROOT, running

import wordkiln
from corpora import SMALL

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Runs the installed command. Its dependencies are those of the tests."""
    folder = tmp_path_factory.mktemp("installed")
    install = ["pip", "install", "--quiet", "--no-deps", "--target", folder, ROOT]
    subprocess.run([sys.executable, "-m", *install], check=True)
    environment = os.environ | {"PYTHONPATH": str(folder)}

    def call(*arguments, cwd=folder):
        command = [sys.executable, "-m", "wordkiln", *arguments]
        return subprocess.check_output(command, env=environment, cwd=cwd, text=True)

    call.environment, call.folder = environment, folder
    return call


def test_the_wheel_has_its_own_copy_of_each_preset(installed, command):
    assert not (installed.folder / "wordkiln" / "presets").is_symlink()
    assert installed("init") == command("init")[1]
    assert installed("init", "large") == (ROOT / "conf" / "large.toml").read_text()


@pytest.mark.full
def test_the_manuals_steps_train_on_a_cluster_and_keep_its_defaults(
    installed, standalone, topics, tmp_path
):
    for file in ("launcher.py", "standalone.conf", "retrain.toml"):
        (tmp_path / file).write_text(installed("init", file))
    installed("pack", cwd=tmp_path)
    defaults = [f"spark.driver.host {LOOPBACK}", "spark.ui.enabled false", "spark.executor.cores 1"]
    (tmp_path / "spark-defaults.conf").write_text("\n".join([*defaults, "spark.cores.max 3"]))

    programs = Path(sys.executable).parent
    submit = [programs / "spark-submit", "--master", standalone.url]
    submit += ["--properties-file", "standalone.conf", "--load-spark-defaults", "launcher.py"]
    job = ["run", "retrain.toml", "--input", topics, "--output", "out"]
    cluster = {"SPARK_CONF_DIR": str(tmp_path), "PATH": f"{programs}:{os.environ['PATH']}"}
    command, log = [*submit, *job, *(f"--set={each}" for each in SMALL)], tmp_path / "job.log"
    with running(command, log, cwd=tmp_path, env=installed.environment | cluster) as process:
        assert process.wait(timeout=600) == 0, log.read_text()
    assert "uses 1 of the 3 executors" in log.read_text()
    assert len(wordkiln.load(tmp_path / "out")) == 80
