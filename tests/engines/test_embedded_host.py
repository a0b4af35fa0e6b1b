"""The embedded engine leaves the program that it runs in as it found it."""

import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from size_limits import shrink
from wordkiln.engines.local import LocalEngine
from wordkiln.engines.workers import WorkerProcess
from wordkiln.watchdog import heartbeat, watched

HOST = """
import faulthandler, json, multiprocessing, os, pickle, signal, sys, threading, time
from concurrent.futures import ThreadPoolExecutor
from wordkiln.engines.local import LocalEngine

class Own:
    pass

def state():
    handlers = [repr(signal.getsignal(number)) for number in signal.valid_signals()]
    return {
        "environment": dict(os.environ),
        "signals": [handlers, [*signal.pthread_sigmask(signal.SIG_BLOCK, [])]],
        "start method": multiprocessing.get_start_method(allow_none=True),
        "path": list(sys.path),
    }

def run(_):
    return LocalEngine(cores=2).map_gil_bound(abs, [-1, -2], "test")

def pickles():
    try:
        return type(pickle.loads(pickle.dumps(Own()))) is Own
    except pickle.PicklingError:
        return False

if __name__ == "__main__":
    found = {"before": state(), "pickles": True}
    with ThreadPoolExecutor(3) as threads:
        runs = [threads.submit(run, number) for number in range(3)]
        while not all(each.done() for each in runs):
            found["pickles"] &= pickles()
            time.sleep(0.0005)
    found["pickles"] &= pickles()
    found["in threads"] = [each.result() for each in runs]
    found["after"] = state()

    try:
        with multiprocessing.get_context("fork").Pool(1) as pool:
            found["in a pool"] = pool.map(run, [0])
    except Exception as error:
        found["in a pool"] = repr(error)

    faulthandler.dump_traceback_later(0.1, repeat=True)
    LocalEngine(cores=2).map(abs, [-1])
    print("the run has ended", file=sys.stderr, flush=True)
    time.sleep(0.3)
    print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    script = tmp_path_factory.mktemp("host") / "host.py"
    script.write_text(HOST)
    ended = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    return json.loads(ended.stdout) | {"log": ended.stderr}


def test_the_programs_classes_pickle_during_and_after_runs_from_three_threads(host):
    assert (host["in threads"], host["pickles"]) == ([[1, 2]] * 3, True)


def test_runs_leave_the_environment_signals_and_start_method_alone(host):
    assert host["after"] == host["before"]


def test_a_run_works_inside_a_worker_of_a_multiprocessing_pool(host):
    assert host["in a pool"] == [[1, 2]]


def test_a_run_keeps_the_programs_own_fault_timer(host):
    assert "Timeout" in host["log"].partition("the run has ended")[2]


def blas_threads():
    shared = (info for info in threadpool_info() if info.get("threading_layer") == "pthreads")
    return {info["num_threads"] for info in shared}


def test_blas_has_one_thread_until_the_last_of_two_overlapping_runs_ends():
    started = threading.Event()
    overlap = threading.Barrier(2, timeout=60)
    if not blas_threads():
        pytest.skip("no BLAS here has one thread count for the process")

    def first_task(_):
        started.set()
        overlap.wait()

    def second_task(_):
        overlap.wait()
        first.result()
        return blas_threads()

    with ThreadPoolExecutor(1) as setter:  # a thread that is alive would keep control of BLAS
        own_limit = setter.submit(threadpool_limits, 2, "blas").result()
    with own_limit, ThreadPoolExecutor(2) as threads:
        first = threads.submit(LocalEngine(cores=1).map, first_task, [0])
        started.wait()
        second = threads.submit(LocalEngine(cores=1).map, second_task, [0])
        assert (second.result(), blas_threads()) == ([{1}], {2})


def test_one_run_does_not_hide_the_progress_of_slow_storage_from_another(monkeypatch):
    shrink(monkeypatch, least_cpu_seconds=1000)
    done = threading.Event()

    def waits_for_storage():
        for _ in range(8):
            time.sleep(0.1)
            heartbeat()
        done.set()

    with ThreadPoolExecutor(9) as threads:
        runs = [threads.submit(watched, done.wait, 0.6) for _ in range(9)]
        waits_for_storage()
    assert [run.result() for run in runs] == [True] * 9


def test_an_error_that_cannot_be_pickled_comes_back_from_a_worker_with_its_trace():
    task = (
        f"import os, threading\nif os.getpid() != {os.getpid()}: raise KeyError(threading.Lock())"
    )
    with pytest.raises(RuntimeError, match="KeyError: <unlocked"):
        LocalEngine(cores=2).map_gil_bound(exec, [task] * 2, "test")


@pytest.mark.parametrize("is_command", [False, True])
def test_only_a_command_keeps_arrow_from_pandas(is_command):
    program = f"""
import sys, pyarrow
from wordkiln.engines.choice import choose_engine
from wordkiln.watchdog import own_this_process
from wordkiln.workflow.configuration import build_settings
if {is_command}:
    own_this_process()
choose_engine(build_settings({{"run.engine": "local", "input.paths": "corpus"}}))
pyarrow.array([1])
print("pandas" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == [
        str(not is_command)
    ]


def test_a_worker_imports_pandas_only_for_a_task_that_asks():
    task = (
        "import sys, pyarrow; pyarrow.array([1]); assert 'pandas' not in sys.modules; import pandas"
    )
    with closing(WorkerProcess(stall_seconds=60)) as worker:
        assert worker.run(partial(exec, task)) is None
