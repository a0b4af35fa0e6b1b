"""The embedded engine, beside classic Spark."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing
from functools import partial

import psutil
import pyarrow.parquet as pq
import pytest

from corpora import folder
from engine_contract import MODELS, EngineContract, require_the_bytes_of_one_core
from wordkiln import InputError, WordkilnError
from wordkiln.corpus.splits import plan_splits
from wordkiln.engines.local import LocalEngine
from wordkiln.engines.workers import WorkerProcess
from wordkiln.workflow.configuration import build_settings


@pytest.fixture
def engine(request):
    on_spark = request.node.get_closest_marker("spark")
    return request.getfixturevalue("spark") if on_spark else LocalEngine(cores=2)


class TestEmbedded(EngineContract):
    pass


@pytest.mark.spark
class TestSpark(EngineContract):
    pass


@pytest.mark.spark
@pytest.mark.parametrize("kind", MODELS)
def test_spark_gives_the_bytes_of_the_embedded_engine(run, engine, tmp_path, kind):
    require_the_bytes_of_one_core(run, engine, tmp_path, kind)


@pytest.mark.parametrize(("threads", "at_once"), [(1, 4), (2, 2), (4, 1), (8, 1)])
def test_tasks_run_in_this_process_as_many_at_once_as_their_threads_allow(threads, at_once):
    together = threading.Barrier(at_once, timeout=60)

    def task(_):
        together.wait()
        return os.getpid(), threading.get_ident()

    found = LocalEngine(cores=4).map(task, range(8), threads=threads)
    assert ({pid for pid, _ in found}, len(set(found))) == ({os.getpid()}, at_once)


def test_after_an_error_no_task_starts_and_none_is_left_running():
    started, ended = [], []

    def task(item):
        started.append(item)
        time.sleep(0.1 * item)
        ended.append(item)
        return 1 / item

    with pytest.raises(ZeroDivisionError):
        LocalEngine(cores=2).map(task, range(50))
    assert sorted(started) == sorted(ended)
    assert len(started) < 50


def test_a_hung_task_logs_its_stack_and_ends_the_job(caplog):
    engine, released = (
        LocalEngine(None, build_settings({"run.stall_minutes": 0.01})),
        threading.Event(),
    )

    def waits_for_ever(_):
        released.wait()

    with pytest.raises(WordkilnError, match=r"no progress for 0\.6 s.*run\.stall_minutes"):
        engine.map(waits_for_ever, [0])
    released.set()
    assert "in waits_for_ever" in caplog.text


def test_worker_processes_end_with_their_stage(engine):
    pids = engine.map_gil_bound(eval, ["__import__('os').getpid()"] * 2, "test")
    assert [*filter(psutil.pid_exists, pids)] == [os.getpid()]  # the driver is a worker too


def in_a_worker_process(code):
    return f"__import__('os').getpid() != {os.getpid()} and {code}"


def test_an_error_in_the_driver_ends_the_worker_processes_at_once(engine):
    hangs_or_fails = in_a_worker_process("__import__('time').sleep(90)") + " or 1 / 0"
    before = psutil.Process().children()
    with pytest.raises(ZeroDivisionError):
        engine.map_gil_bound(eval, [hangs_or_fails] * 4, "test")
    assert set(psutil.Process().children()) <= set(before)


def test_an_error_in_a_worker_process_ends_the_drivers_reading(engine):
    pieces = "(__import__('time').sleep(0.01) for _ in range(9000))"
    join = "__import__('importlib').import_module('wordkiln.corpus.splits').join_pieces"
    finish = "__import__('os').environ.update(READ_TO_THE_END='1')"
    task = f"{in_a_worker_process('1 / 0')} or [*{join}({pieces}, type, bool), {finish}]"
    with pytest.raises(ZeroDivisionError):
        engine.map_gil_bound(eval, [task] * 2, "test")
    assert "READ_TO_THE_END" not in os.environ


def test_the_driver_warms_up_once_while_worker_processes_run():
    done, engine = [], LocalEngine(cores=2)
    engine.start(meanwhile=[lambda: 1 / 0, lambda: done.append(1)])
    assert not done
    assert [engine.map_gil_bound(abs, [-1, -2], "test") for _ in range(2)] == [[1, 2]] * 2
    assert done == [1]


def test_a_killed_worker_process_is_an_error_with_advice(engine):
    with pytest.raises(WordkilnError, match="a worker process was killed; it may have run out"):
        engine.map_gil_bound(eval, [in_a_worker_process("__import__('os')._exit(1)")] * 2, "test")


def test_the_tokenizers_workers_import_neither_numba_nor_spark():
    modules = "wordkiln.corpus.stages.tokenize_tasks, wordkiln.engines.workers"
    script = f"import sys, {modules}; print({{'numba', 'pyspark', 'scipy'}} & {{*sys.modules}})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_worker_processes_tokenize_as_threads_do_and_send_their_errors(
    run, engine, tmp_path, monkeypatch
):
    monkeypatch.setattr("wordkiln.corpus.sources.files.plan_splits", one_task_a_split)
    (corpus := tmp_path / "corpus").mkdir()
    for name in "ab":
        (corpus / f"{name}.txt").write_text(f"One {name}\ntwo, {name}!\n")
    values = {"input.paths": str(corpus)}
    tokens = run("tokenize", values, on=engine)
    assert pq.read_table(folder(tokens) / "tokens")["tokens"].to_pylist() == [
        *(["one", "a"], ["two", "a"], ["one", "b"], ["two", "b"])
    ]
    (corpus / "b.txt").write_bytes(b"caf\xe9\n")
    with pytest.raises(InputError, match=r"b\.txt"):
        run("tokenize", values, on=engine)


def one_task_a_split(*arguments):
    return [[split] for group in plan_splits(*arguments) for split in group]


SCRIPT_WITHOUT_A_MAIN_GUARD = """
import os
from wordkiln.engines.local import LocalEngine

print("started", flush=True)
task = "import os, time; print(os.getpid(), flush=True)"
task += f"; time.sleep(90 * (os.getpid() != {os.getpid()}))"
LocalEngine(cores=2).map_gil_bound(exec, [task] * 2, "test")
"""


@pytest.mark.parametrize("end", [signal.SIGINT, signal.SIGKILL], ids=["interrupted", "killed"])
def test_worker_processes_do_not_run_the_users_script_or_outlive_it(tmp_path, end):
    (tmp_path / "job.py").write_text(SCRIPT_WITHOUT_A_MAIN_GUARD)
    with subprocess.Popen(
        [sys.executable, tmp_path / "job.py"],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as driver:
        lines = [driver.stdout.readline().strip() for _ in range(3)]
        driver.send_signal(end)
        rest, _ = driver.communicate(timeout=60)  # the pipe closes when the last worker ends
    assert (lines[0], lines[1].isdigit(), lines[2].isdigit(), rest) == (b"started", True, True, b"")


def test_the_callers_own_processes_outlive_the_workers():
    with closing(WorkerProcess(60)) as worker:
        own = multiprocessing.get_context("spawn").Process(target=time.sleep, args=[60])
        own.start()
        assert worker.run(partial(abs, -1)) == 1
    assert own.is_alive()
    own.kill()
    own.join()
