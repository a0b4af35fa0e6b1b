"""The parts of the container image that can be checked without building it."""

import os
import re
import subprocess
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "Dockerfile").read_text()


@pytest.fixture
def start(tmp_path):
    """Runs the entrypoint, with programs that print their arguments instead of Java and Spark."""
    programs = {
        "java": 'printf "%s\\n" "$@"',
        "spark-submit": 'printf "%s\\n" "$@"',
        "getent": 'exit "${GETENT_STATUS:-0}"',
    }
    (tmp_path / "bin").mkdir()
    for name, script in programs.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    image = {"PATH": f"{tmp_path}/bin:{os.defpath}", "SPARK_HOME": tmp_path, "TMPDIR": tmp_path}

    def run(*arguments, **variables):
        command = [ROOT / "docker/entrypoint.sh", *arguments]
        done = subprocess.run(command, env=image | variables, capture_output=True, text=True)
        return done.returncode, done.stdout.splitlines()

    return run


def test_an_executor_gets_its_jvm_options_whole_and_in_numeric_order(start):
    options = [f"-Dname{number}=a b=c" for number in range(12)]
    variables = {f"SPARK_JAVA_OPT_{number}": option for number, option in enumerate(options)}
    _, arguments = start("executor", SPARK_EXECUTOR_MEMORY="1024m", **variables)
    assert arguments[:13] == [*options, "-Xmx1024m"]


def test_a_driver_binds_to_its_pod_and_keeps_the_jobs_arguments(start):
    job = ["launcher.py", "run", "--input", "my corpus/*"]
    _, arguments = start("driver", *job, SPARK_DRIVER_BIND_ADDRESS="127.0.0.2")
    assert "spark.driver.bindAddress=127.0.0.2" in arguments
    assert "driver" not in arguments
    assert arguments[-4:] == job


def test_the_container_runs_any_other_command_and_ends_with_its_status(start):
    assert start("sh", "-c", "echo done; exit 3") == (3, ["done"])


def test_a_user_without_a_passwd_entry_gets_one_with_a_home(start):
    show = 'cat "$NSS_WRAPPER_PASSWD"'
    _, (entry,) = start("sh", "-c", show, GETENT_STATUS="2", HOME="/somewhere")
    fields = entry.split(":")
    assert (fields[2], fields[5]) == (str(os.getuid()), "/somewhere")


def test_the_build_context_has_exactly_what_the_dockerfile_copies():
    copies = re.findall(r"^COPY (.+) \S+$", DOCKERFILE, re.MULTILINE)
    sources = [Path(source) for line in copies for source in line.split()]
    admitted = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert {source.parts[0] for source in sources} == set(admitted)
    assert all((ROOT / source).exists() for source in sources)


def test_the_images_extras_exist():
    """pip only warns of an unknown extra, so the build would pass without it."""
    (extras,) = re.findall(r"^ARG EXTRAS=(.+)", DOCKERFILE, re.MULTILINE)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert set(extras.split(",")) <= set(project["optional-dependencies"])
