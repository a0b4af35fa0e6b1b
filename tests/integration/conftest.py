import itertools
import os
from contextlib import contextmanager

import pytest
from servers import LOOPBACK, ROOT, SHORT_LIVED_JVM, Standalone, running, seaweed, wait_for


@pytest.fixture(scope="session")
def standalone(tmp_path_factory):
    with Standalone(tmp_path_factory.mktemp("standalone")) as cluster:
        cluster.start()
        yield cluster


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with seaweed(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch):
    """A client. wordkiln finds the server through the environment."""
    client, environment = s3_server
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in (environment | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(name, value)
    return client


class Submitted:
    def __init__(self, process, log):
        self.process, self._log = process, log

    @property
    def log(self):
        return self._log.read_text()

    def wait_until(self, text):
        wait_for(lambda: text in self.log or self.process.poll() is not None, text, seconds=400)
        assert text in self.log, self.log

    def finish(self, status=0):
        assert self.process.wait(timeout=600) == status, self.log
        return self.log


@pytest.fixture(scope="session")
def submit(standalone, tmp_path_factory):
    """Starts a job as the manual says to, with the properties in conf/."""
    folder, numbers = tmp_path_factory.mktemp("jobs"), itertools.count()

    @contextmanager
    def start(*arguments, job="jobs/run_all.py", properties=()):
        on_loopback = [f"spark.driver.host={LOOPBACK}", "spark.ui.enabled=false"]
        command = [ROOT / ".venv/bin/spark-submit", "--master", standalone.url]
        command += ["--driver-java-options", SHORT_LIVED_JVM]
        command += ["--properties-file", "conf/spark/standalone.conf"]
        command += [part for each in (*on_loopback, *properties) for part in ("--conf", each)]
        log = folder / f"{next(numbers)}.log"
        with running([*command, job, *arguments], log, cwd=ROOT) as process:
            yield Submitted(process, log)
        standalone.remove_job_folders()

    return start
