"""A task that hangs is failed and tried again. One that is slow is left to finish."""

import os
import subprocess
import sys
import threading
import time

import pytest

from wordkiln import WordkilnError
from wordkiln.engines.spark.classic import ClassicEngine
from wordkiln.storage.location import Location
from wordkiln.watchdog import unwatched, watched
from wordkiln.workflow.configuration import build_settings

LIMIT = 0.5  # seconds


@pytest.fixture
def impatient(spark):
    with ClassicEngine(settings=build_settings({"run.stall_minutes": LIMIT / 60})) as cluster:
        yield cluster


def repeat(step):
    end = time.monotonic() + 2 * LIMIT
    while time.monotonic() < end:
        step()
    return "done"


def computes_on_another_thread(_):
    thread = threading.Thread(target=repeat, args=[lambda: None])
    thread.start()
    thread.join()
    return "done"


def waits_for_slow_storage(folder):
    return repeat(lambda: (time.sleep(LIMIT / 5), Location.parse(folder).exists()))


def waits_for_slow_input(_):
    (result,) = unwatched(time.sleep(2 * LIMIT) or "done" for _ in range(1))
    return result


@pytest.mark.parametrize(
    "task", [computes_on_another_thread, waits_for_slow_storage, waits_for_slow_input]
)
def test_a_slow_task_is_not_cut_off(task, tmp_path):
    assert watched(lambda: task(tmp_path), LIMIT) == "done"


def hangs_once(marker):
    def waits_for_ever():
        threading.Event().wait()

    def task(item):
        if item == 1 and not marker.exists():
            marker.touch()
            waits_for_ever()
        return item

    return task


@pytest.mark.parametrize("place", ["map", "scatter", "gather"])
def test_a_hung_task_logs_its_stack_and_is_retried(impatient, tmp_path, caplog, place):
    task = hangs_once(tmp_path / "hung")
    scatter, gather = (task if place == each else int for each in ("scatter", "gather"))
    if place == "map":
        assert impatient.map(task, [0, 1]) == [0, 1]
    else:
        found = impatient.shuffle(
            lambda item: [(item, scatter(item))], [0, 1], lambda _, own: gather(*own), 2, "test"
        )
        assert found == [0, 1]
    assert "no progress for 0.5 s" in caplog.text
    assert "in waits_for_ever" in caplog.text


def test_a_task_that_always_hangs_ends_the_job(impatient, caplog):
    with pytest.raises(WordkilnError, match=r"no progress for .*run\.stall_minutes"):
        impatient.map(lambda _: threading.Event().wait(), [0])
    assert caplog.text.count("is tried again") == 2


def test_a_worker_that_dies_is_replaced_in_local_mode_too(impatient, tmp_path):
    def task(marker):
        if not marker.exists():
            marker.touch()
            os._exit(1)
        return "done"

    assert impatient.map(task, [tmp_path / "died"]) == ["done"]


HOLDS_THE_GIL = """
import ctypes, time
from wordkiln import watchdog

watchdog._SECONDS_WITHOUT_GIL = 0.2
watchdog.watched(lambda: ctypes.PyDLL(None).sleep(60), 0.1)
"""


def test_a_hang_that_holds_the_gil_ends_the_process_with_its_stack():
    ended = subprocess.run([sys.executable, "-c", HOLDS_THE_GIL], capture_output=True, text=True)
    assert (ended.returncode, "in <lambda>" in ended.stderr) == (1, True)


READS_DELTAS = """
import os, sys
import numpy as np
from wordkiln.storage.location import Location
from wordkiln.storage.segments import read_segment, write_segments

file = Location.parse(sys.argv[1])
segments = write_segments(file, [[np.ones(2)]])
before = len(os.listdir("/proc/self/task"))
read_segment(file, segments[0])
print(len(os.listdir("/proc/self/task")) - before)
"""


@pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="counts threads as Linux does")
def test_a_merge_reads_local_files_without_waiting_for_arrows_threads(tmp_path):
    script = [sys.executable, "-c", READS_DELTAS, tmp_path / "deltas"]
    assert subprocess.check_output(script, text=True) == "0\n"


BESIDE_AN_IDLE_JVM = """
import threading, time
from wordkiln import watchdog

def wakes_now_and_then():
    while True:
        sum(range(10_000))
        time.sleep(0.1)

watchdog._LEAST_CPU_SECONDS = 1e-5  # the limit is a second, where a real one is minutes
watchdog.note_jvm()
threading.Thread(target=wakes_now_and_then, daemon=True).start()
watchdog.watched(threading.Event().wait, 1)
"""


def test_an_idle_jvm_is_no_sign_of_progress():
    script = [sys.executable, "-c", BESIDE_AN_IDLE_JVM]
    ended = subprocess.run(script, capture_output=True, text=True, timeout=60)
    assert (ended.returncode, "in wait" in ended.stderr) == (1, True)
