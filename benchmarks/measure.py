"""Runs a program, and measures its time and the memory of all its processes."""

import contextlib
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import psutil

_SECONDS_BETWEEN_SAMPLES = 0.2


@dataclass(frozen=True)
class Measurement:
    output: str
    seconds: float
    peak_bytes: int  # resident memory summed over the processes, so shared pages count twice


def measure(command: Sequence[str], environment: Mapping[str, str] | None = None) -> Measurement:
    started, peak = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        while True:
            try:
                output, _ = process.communicate(timeout=_SECONDS_BETWEEN_SAMPLES)
                break
            except subprocess.TimeoutExpired:
                peak = max(peak, _resident_bytes(process.pid))
    if process.returncode:
        raise SystemExit(process.returncode)
    return Measurement(output, time.perf_counter() - started, peak)


def _resident_bytes(pid: int) -> int:
    total = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
    return total
