"""The driver compiles the kernels while Spark starts, so that no task has to."""

import gc
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
from numba.core.dispatcher import Dispatcher

from stage_cases import small_settings
from wordkiln.engines.local import LocalEngine
from wordkiln.families import MODELS
from wordkiln.workflow import runner
from wordkiln.workflow.configuration import build_settings, without_foreign_keys

CASES = {kind: {"model.kind": kind} for kind in MODELS} | {
    "stored pairs": {"pairs.stored": True},
    "subsampling": {"model.subsample": 0.01},
    "replicas": {"train.replicas": 2},
    "replicas with state": {"model.kind": "glove", "train.replicas": 2},
    "replicas with a dense table": {"model.kind": "nplm", "train.replicas": 2},
    "hierarchical": {"model.loss": "hierarchical"},
    "distributed memory": {"model.kind": "doc2vec", "model.architecture": "dm"},
}


def signatures():
    """All that this process has compiled, or has loaded from Numba's cache."""
    kernels = [item for item in gc.get_objects() if type(item) in Dispatcher.__subclasses__()]
    return {f"{kernel.__name__}{types}" for kernel in kernels for types in kernel.signatures}


def compiled_in_a_run(values):
    """The signatures before the warm-up, after it, and after training."""
    seen = []

    class WarmsUp(LocalEngine):
        def start(self, meanwhile=()):
            seen.append(signatures())
            for work in meanwhile:
                work()
            seen.append(signatures())

    runner.run("train", build_settings(without_foreign_keys(values)), WarmsUp())
    return *seen, signatures()


@pytest.fixture
def fresh_process():
    """This one has the kernels of earlier tests. A fork server saves importing anew each time."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["wordkiln.workflow.runner", "pandas", "pytest"])
    with ProcessPoolExecutor(1, context) as pool:
        yield pool


@pytest.mark.parametrize("changes", CASES.values(), ids=CASES)
@pytest.mark.integration
def test_after_the_warm_up_training_compiles_nothing(fresh_process, run, tmp_path, output, changes):
    values = small_settings(tmp_path, changes | {"output.folder": str(output)})
    if changes.get("model.kind") == "distilled":  # this process has PyTorch loaded already
        run("teacher", values)

    cold, warm, trained = fresh_process.submit(compiled_in_a_run, values).result()

    assert not cold
    assert warm
    assert trained - warm == set()
