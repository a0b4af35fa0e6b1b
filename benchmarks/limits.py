"""The skip-gram kernel on one core, as a share of two limits of that core.

The limits are measured in turn with it: multiply-adds that wait for nothing, and reading and
writing random rows of tables of the same size, fetched well ahead.
"""

import argparse
import importlib
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

import numba
import numpy as np
from numba.core.caching import NullCache

from harness import print_rows
from steps import STAGE_HELP, read_chunks, untrained
from wordkiln.kernels.simd import (
    LANE_BYTES,
    LANES,
    address_of,
    load,
    multiply_add,
    prefetch,
    splat,
    store,
    total,
)
from wordkiln.kernels.table_layout import LINE_BYTES, allocate_rows
from wordkiln.kernels.windows import train_each
from wordkiln.storage.location import Location

# Many short turns, so that the machine's speed changes little within one.
_CHUNKS, _REPEATS = 32, 100
_TURNS, _CHAINS = 5_000_000, 10  # two units of four cycles need eight chains
_FETCHES, _ROWS_AHEAD = 500_000, 8


@numba.njit
def _multiply_adds(turns, factor):
    x = splat(factor)
    a, b, c, d, e = x + 1, x + 2, x + 3, x + 4, x + 5
    f, g, h, i, j = x + 6, x + 7, x + 8, x + 9, x + 10
    for _ in range(turns):
        a, b, c = multiply_add(a, x, x), multiply_add(b, x, x), multiply_add(c, x, x)
        d, e, f = multiply_add(d, x, x), multiply_add(e, x, x), multiply_add(f, x, x)
        g, h, i = multiply_add(g, x, x), multiply_add(h, x, x), multiply_add(i, x, x)
        j = multiply_add(j, x, x)
    return total(a + b + c + d + e + f + g + h + i + j)


@numba.njit
def _touch_rows(table, rows):
    base, stride = address_of(table), table.strides[0]
    for place in range(len(rows) - _ROWS_AHEAD):
        for offset in range(0, stride, LINE_BYTES):
            prefetch(base + rows[place + _ROWS_AHEAD] * stride + offset)
        for offset in range(0, stride, LANE_BYTES):
            address = base + rows[place] * stride + offset
            store(address, load(address) + 1.0)


def _seconds(*calls: Callable[[], object]) -> np.ndarray:
    """A row for each call, and a column for each turn.

    The order is drawn anew in each turn, because a call inherits the cache of the one before it.
    """
    random = np.random.default_rng(0)
    seconds = np.empty((len(calls), 1 + _REPEATS))
    for turn in range(1 + _REPEATS):
        for place in random.permutation(len(calls)):
            started = time.perf_counter()
            calls[place]()
            seconds[place, turn] = time.perf_counter() - started
    return seconds[:, 1:]  # the first turn compiles


def _kernel_of(checkout: Path) -> Callable[..., float]:
    """Import another release's kernel beside this one's."""
    own = {name: sys.modules.pop(name) for name in [*sys.modules] if name.startswith("wordkiln")}
    with mock.patch("sys.path", [str(checkout / "pipeline"), *sys.path]):
        kernel = importlib.import_module("wordkiln.kernels.windows").train_each
    kernel._cache = NullCache()  # its entries name modules that this release may lack
    sys.modules.update(own)
    return kernel


def _row(stage: Location, dim: int, earlier: list[Callable[..., float]]) -> list[str]:
    model, tables, rate = untrained(stage, [f"model.dim={dim}"])
    settings, random, chunks = model.settings, np.random.default_rng(0), read_chunks(stage)
    batches = [
        (windows, model.output.targets(windows.centres, int(seed)))
        for seed in random.permutation(len(chunks))[:_CHUNKS]
        for _, windows in model.batches(tables, chunks[seed], 0.0, int(seed))
    ]

    def train(kernel: Callable[..., float]) -> None:
        inputs, outputs = tables["word"], tables["context"]
        for windows, targets in batches:
            kernel(inputs, outputs, dim, windows, settings.radius, targets, rate, None)

    both = allocate_rows(2 * len(model.vocabulary), dim)
    rows = random.integers(len(both), size=_FETCHES)
    limits = lambda: _multiply_adds(_TURNS, 0.5), lambda: _touch_rows(both, rows)
    times = _seconds(*limits, *(partial(train, kernel) for kernel in (train_each, *earlier)))
    adding, fetching, training = np.median(times[:3], axis=1)
    outputs = 1 + settings.negatives
    pairs = sum(len(windows.contexts) for windows, _ in batches) / training
    windows = sum(len(windows.centres) for windows, _ in batches) / training
    # A pair takes three multiply-adds for each output and dimension; padding does not count.
    flops, peak = 6 * outputs * dim * pairs, 2 * LANES * _CHAINS * _TURNS / adding
    # A window brings in its centre, the word that enters it, and its share of the noise words.
    fetches, most = (2 + (outputs - 1) / settings.noise_uses) * windows, _FETCHES / fetching
    return [
        f"{32 * LANES}-bit, {dim} dimensions",
        f"{pairs / 1e6:.1f}",
        f"{flops / 1e9:.0f} of {peak / 1e9:.0f} ({flops / peak:.0%})",
        f"{fetches / 1e6:.0f} of {most / 1e6:.0f} ({fetches / most:.0%})",
        *(f"{np.median(theirs / times[2]):.2f}×" for theirs in times[3:]),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage", type=Location.parse, help=STAGE_HELP)
    parser.add_argument("--dim", type=int, nargs="+", default=[100, 300])
    parser.add_argument("--earlier", type=Path, metavar="FOLDER", help="a checkout of a release")
    options = parser.parse_args()
    earlier = [_kernel_of(options.earlier)] if options.earlier else []
    heading = ["Kernel", "Million pairs/s", "GFLOP/s", "Million rows/s"]
    heading += ["Against the earlier release"] * len(earlier)
    print_rows(heading, (_row(options.stage, dim, earlier) for dim in options.dim))
