import os
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from pyspark import SparkFiles, TaskContext

from size_limits import shrink
from wordkiln import InputError, WordkilnError
from wordkiln.engines.progress import Progress
from wordkiln.engines.spark.classic import ClassicEngine

pytestmark = pytest.mark.spark


def test_tasks_run_in_other_processes_and_report_their_progress(cluster):
    steps = []

    class Counting(Progress):
        @contextmanager
        def track(self, label, total):
            yield lambda: steps.append((label, total))

    with ClassicEngine(Counting()) as borrowed:
        results = borrowed.map(lambda item: (item * 2, os.getpid()), [1, 2, 3], "doubling")

    assert [value for value, _ in results] == [2, 4, 6]
    assert os.getpid() not in [pid for _, pid in results]
    assert steps == [("doubling", 3)] * 3
    assert cluster.map(abs, [-1]) == [1]  # the borrowed session still runs


@pytest.mark.parametrize("job", ["map", "shuffle"])
def test_a_refusal_in_a_task_arrives_as_it_is_and_stops_the_others(cluster, tmp_path, job):
    """The others wait for a time that only a job which was not cancelled lives to see."""
    give_up = time.time() + 60

    def task(item):
        if item == 0:
            while not any(tmp_path.glob("started-*")) and time.time() < give_up:
                time.sleep(0.01)
            raise InputError("the first is bad")
        (tmp_path / f"started-{item}-{os.getpid()}").touch()
        time.sleep(max(0, give_up - time.time()))
        (tmp_path / f"finished-{item}").touch()
        return []

    def started():
        return [[*map(int, file.name.split("-")[1:])] for file in tmp_path.glob("started-*")]

    rest = (lambda *_: None, 1, "waiting") if job == "shuffle" else ()
    with pytest.raises(InputError, match=r"^the first is bad$"):
        getattr(cluster, job)(task, list(range(8)), *rest)
    assert cluster.map(abs, [-1, -2]) == [1, 2]  # these queue behind any task that is left
    while psutil.pid_exists(dict(started())[1]) and time.time() < give_up + 5:
        time.sleep(0.05)

    # Of two cores, one was running task 1. The other may have taken task 2 before the news came.
    # Spark 3.5 can leave the Python worker of a task that it cancels while the task starts.
    assert {item for item, _ in started()} in ({1}, {1, 2})
    assert not (tmp_path / "finished-1").exists()


def test_the_driver_does_its_other_work_until_the_first_job_ends(cluster, monkeypatch):
    monkeypatch.setattr("wordkiln.engines.spark.classic.needs_jvm", lambda: True)
    done = []
    with ClassicEngine() as borrowed:
        borrowed.start(meanwhile=[lambda: done.append(1), lambda: done.append(2)])
        borrowed.map(abs, [0])
        assert done == [1, 2]


def test_a_driver_inside_yarn_starts_spark_even_with_nothing_to_do(monkeypatch):
    started = []
    monkeypatch.setattr(ClassicEngine, "start", lambda _: started.append(True))
    with ClassicEngine():
        assert not started
    monkeypatch.setenv("SPARK_YARN_STAGING_DIR", "hdfs:///staging")
    with ClassicEngine():
        assert started


def test_a_crash_in_a_task_is_one_line(cluster):
    with pytest.raises(WordkilnError, match=r"^a Spark task failed: ZeroDivisionError[^\n]*$"):
        cluster.map(lambda item: 1 / item, [0])


def test_more_items_than_tasks_share_tasks_and_keep_their_order(cluster, monkeypatch):
    shrink(monkeypatch, most_spark_tasks=2)
    results = cluster.map(lambda item: (item, TaskContext.get().partitionId()), range(4))
    assert results == [(0, 0), (1, 0), (2, 1), (3, 1)]


def test_other_users_cannot_read_the_shuffle_files_of_local_spark(cluster):
    scratch = Path(SparkFiles.getRootDirectory()).parents[1]
    assert any(scratch.glob("blockmgr-*"))  # Spark makes these readable by all
    assert scratch.stat().st_mode & 0o077 == 0
