"""The compiled skip-gram loop, against plain NumPy in float64."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import wordkiln
from wordkiln.kernels.table_layout import allocate_rows
from wordkiln.kernels.targets import negative_targets
from wordkiln.kernels.tiles import TILE
from wordkiln.kernels.windows import GROUP, train_each
from wordkiln.models.losses.windows import Windows

WORDS = 60


def example(seed, dim, negatives=5, windows=30, most_contexts=10, scale=1.0):
    random = np.random.default_rng(seed)
    tables = random.normal(size=(2, WORDS, dim)).astype(np.float32) * np.float32(scale / dim**0.25)
    sizes = random.integers(1, most_contexts + 1, size=windows)
    contexts = [random.choice(WORDS, size, replace=False) for size in sizes]
    centres = random.integers(WORDS, size=windows, dtype=np.int32)
    noise = random.integers(WORDS, size=(windows, negatives), dtype=np.int32)
    return tables, (centres, contexts, noise)


def compiled(tables, data, rate):
    centres, contexts, noise = data
    dim = tables.shape[2]
    inputs = allocate_rows(WORDS, dim)
    outputs = allocate_rows(WORDS, dim)
    inputs[:, :dim], outputs[:, :dim] = tables
    offsets = np.cumsum([0, *map(len, contexts)], dtype=np.int32)
    flat = np.concatenate(contexts).astype(np.int32)
    windows = Windows(centres, offsets, flat)
    targets = negative_targets(centres, noise, 1, 1)
    loss = train_each(inputs, outputs, dim, windows, 5, targets, rate, None)
    assert not inputs[:, dim:].any()
    assert not outputs[:, dim:].any()
    return np.stack([inputs[:, :dim], outputs[:, :dim]]), loss


def plain(tables, data, rate):
    inputs, outputs = tables = tables.astype(np.float64)
    loss = 0.0
    for centre, contexts, noise in zip(*data, strict=True):
        targets = np.array([centre, *noise])
        signs = np.array([1, *(0 if word == centre else -1 for word in noise)])
        for first in range(0, len(contexts), GROUP):
            for start in range(0, len(targets), TILE):
                group = contexts[first : first + GROUP]
                rows = targets[start : start + TILE]
                sign = signs[start : start + TILE]
                x, y = inputs[group], outputs[rows]
                margins = sign * (x @ y.T)
                loss += (np.logaddexp(0, -margins) * abs(sign)).sum()
                steps = rate * sign * np.exp(-np.logaddexp(0, margins))
                inputs[group] += steps @ y
                np.add.at(outputs, rows, steps.T @ x)
    return tables, loss


def assert_matches_numpy(tables, data, rate=0.05):
    (actual, loss), (expected, expected_loss) = (f(tables, data, rate) for f in (compiled, plain))
    np.testing.assert_allclose(actual, expected, atol=1e-4, rtol=1e-4)
    assert loss == pytest.approx(expected_loss, rel=1e-4)


@pytest.mark.parametrize("dim", [1, 7, 16, 100, 301])
@pytest.mark.parametrize("negatives", [1, 5, 6, 15])
def test_a_run_of_windows_matches_numpy(dim, negatives):
    assert_matches_numpy(*example(dim + negatives, dim, negatives))


def test_the_loss_of_a_long_run_matches_numpy():
    """The product of its sigmoids is far below the smallest float."""
    assert_matches_numpy(*example(3, 4, windows=1500), rate=1e-3)


def test_windows_larger_than_a_group_match_numpy():
    assert_matches_numpy(*example(0, 20, most_contexts=3 * GROUP))


def test_no_more_than_two_copies_of_a_word_step_together():
    tables, _ = example(2, dim=20)

    def train(*windows):
        centres = np.int32([7] * len(windows))
        noise = np.int32([[1, 2, 4, 5, 6]] * len(windows))
        return compiled(tables, (centres, windows, noise), 0.1)[0]

    assert np.array_equal(train([3, 9, 3, 3, 3, 9, 3]), train([3, 9, 3], [3, 3, 9], [3]))


def test_huge_scores_neither_overflow_nor_saturate_the_loss():
    assert_matches_numpy(*example(0, 20, windows=3, scale=30.0), rate=1e-4)


@pytest.mark.parametrize("contexts", [[3, 9, 4], [3, 9, 3]], ids=["distinct", "repeated"])
def test_the_step_is_the_gradient_by_finite_differences(contexts):
    tables, _ = example(1, dim=5)
    data = (np.int32([7]), [np.array(contexts)], np.int32([[1, 2, 2, 7, 9]]))
    rate = 1e-3
    nudge = 1e-4
    gradient = np.zeros(tables.shape)
    for place in np.ndindex(tables.shape):
        up = tables.astype(np.float64)
        down = tables.astype(np.float64)
        up[place] += nudge
        down[place] -= nudge
        gradient[place] = (plain(up, data, 0)[1] - plain(down, data, 0)[1]) / (2 * nudge)

    step = (compiled(tables, data, rate)[0] - tables) / rate

    assert abs(gradient).max() > 0.5
    np.testing.assert_allclose(step, -gradient, atol=5e-3)


def test_a_nan_weight_shows_in_the_loss():
    tables, data = example(0, 8)
    tables[1, data[0][0], 0] = np.nan
    assert np.isnan(compiled(tables, data, 0.05)[1])


@pytest.mark.parametrize("dim", [1, 16, 100])
def test_rows_start_on_cache_lines(dim):
    rows = allocate_rows(3, dim)
    assert (rows.ctypes.data % 64, rows.strides[0] % 64) == (0, 0)


STEPS_MATCH_NUMPY = """
import test_glove, test_kernel
test_kernel.assert_matches_numpy(*test_kernel.example(0, 100, 7))
test_glove.test_a_run_of_cells_matches_numpy(100)
"""
# All kernels find their cache in the same way, so one that compiles quickly stands for them.
A_KERNEL_RUNS = """
import numpy
from wordkiln.kernels import glove, windows
from wordkiln.kernels.huffman import build_tree
assert build_tree(numpy.array([5, 2, 1])).depths.tolist() == [1, 2, 2]
"""


def check_in_new_process(preamble, check, **environment):
    folders = [str(Path(__file__).parents[1] / name) for name in ("kernels", "models", "helpers")]
    subprocess.run(
        [sys.executable, "-c", f"{preamble}\nimport sys; sys.path += {folders}\n{check}"],
        env=os.environ | environment,
        check=True,
    )


@pytest.mark.parametrize(("features", "lanes"), [("+avx512f", 16), ("", 8)])
@pytest.mark.integration
def test_both_register_widths_match_numpy(features, lanes, tmp_path):
    """The width is chosen for one processor, then LLVM lowers it for the plainest there is."""
    check_in_new_process(
        f"import numba; numba.config.CPU_FEATURES = {features!r}\n"
        f"from wordkiln.kernels.simd import LANES; assert LANES == {lanes}\n"
        "numba.config.CPU_FEATURES = ''",
        STEPS_MATCH_NUMPY,
        NUMBA_CPU_NAME="generic",
        NUMBA_CACHE_DIR=str(tmp_path),
    )


@pytest.mark.parametrize("zipped", [True, False], ids=["zip", "folder"])
def test_kernels_compile_where_no_cache_can_be_written(zipped, tmp_path):
    # Files stand where the folders would go, which stops root too.
    source = tmp_path / "source"
    no_caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(wordkiln.__file__).parent, source / "wordkiln", ignore=no_caches)
    (source / "wordkiln" / "kernels" / "__pycache__").touch()
    (tmp_path / "home").touch()
    path = shutil.make_archive(str(source), "zip", source) if zipped else str(source)

    check_in_new_process(
        f"import wordkiln; assert wordkiln.__file__.startswith({path!r})",
        A_KERNEL_RUNS,
        PYTHONPATH=path,
        HOME=str(tmp_path / "home"),
        XDG_CACHE_HOME=str(tmp_path / "home"),
        NUMBA_CACHE_DIR="",
    )
