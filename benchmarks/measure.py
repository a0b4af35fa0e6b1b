"""Runs a program, and measures its time and the memory of all its processes."""

import contextlib
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import psutil

_SECONDS_BETWEEN_SAMPLES = 0.2


@dataclass(frozen=True)
class Measurement:
    output: str
    seconds: float
    peak_bytes: int  # resident memory summed over the processes, so shared pages count twice
    largest_bytes: int  # of one process other than a JVM


def measure(
    command: Sequence[Any], environment: Mapping[str, str] | None = None, **options: Any
) -> Measurement:
    started, peak, largest = time.perf_counter(), 0, 0
    options = {"stdout": subprocess.PIPE, **options}
    with subprocess.Popen(command, text=True, env=environment, **options) as process:
        while True:
            try:
                output, _ = process.communicate(timeout=_SECONDS_BETWEEN_SAMPLES)
                break
            except subprocess.TimeoutExpired:
                sizes = _resident_bytes(process.pid)
                peak = max(peak, sum(size for _, size in sizes))
                largest = max([largest, *(size for name, size in sizes if name != "java")])
    if process.returncode:
        raise SystemExit(process.returncode)
    return Measurement(output or "", time.perf_counter() - started, peak, largest)


def in_sequence(steps: Sequence[Measurement]) -> Measurement:
    return Measurement(
        "".join(step.output for step in steps),
        sum(step.seconds for step in steps),
        max(step.peak_bytes for step in steps),
        max(step.largest_bytes for step in steps),
    )


def _resident_bytes(pid: int) -> list[tuple[str, int]]:
    sizes = []
    with contextlib.suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                sizes.append((process.name(), process.memory_info().rss))
    return sizes
