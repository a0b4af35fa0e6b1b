"""Runs a program, and measures its time and the memory of all its processes."""

import contextlib
import subprocess
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import IO, Any

import psutil

_SECONDS_BETWEEN_SAMPLES = 0.2


@dataclass(frozen=True)
class Measurement:
    output: list[tuple[float, bytes]]  # each piece, with the seconds after which it came
    seconds: float
    peak_bytes: int  # of all processes, which divide each page that they share (Linux's PSS)
    # The others leave out mapped files, which the system can drop from memory at any time.
    largest_bytes: int  # of one process that it started, other than a JVM
    first_bytes: int  # of the process that was started
    jvm_bytes: int

    @property
    def text(self) -> str:
        return b"".join(piece for _, piece in self.output).decode()

    def seconds_printing(self, mark: bytes) -> float:
        """From the first piece of output that holds the mark to the last."""
        times = [seconds for seconds, piece in self.output if mark in piece]
        return times[-1] - times[0]


def measure(
    command: Sequence[Any], environment: Mapping[str, str] | None = None, **options: Any
) -> Measurement:
    peaks, started = _Peaks(), time.perf_counter()
    options = {"stdout": subprocess.PIPE, **options}
    with (
        ThreadPoolExecutor() as pool,
        subprocess.Popen(command, bufsize=0, env=environment, **options) as process,
    ):
        output = pool.submit(_read_timed, process.stdout, started)
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_BETWEEN_SAMPLES)
                break
            with contextlib.suppress(psutil.NoSuchProcess):
                peaks.sample(psutil.Process(process.pid))
        sizes = (peaks.total, peaks.largest, peaks.first, peaks.jvm)
        result = Measurement(output.result(), time.perf_counter() - started, *sizes)
    if process.returncode:
        raise SystemExit(f"{result.text[-500:]}\n{command[0]} ended with {process.returncode}")
    return result


def in_sequence(steps: Sequence[Measurement]) -> Measurement:
    return Measurement(
        [],
        sum(step.seconds for step in steps),
        max(step.peak_bytes for step in steps),
        max(step.largest_bytes for step in steps),
        max(step.first_bytes for step in steps),
        max(step.jvm_bytes for step in steps),
    )


def _read_timed(stream: IO[bytes] | None, started: float) -> list[tuple[float, bytes]]:
    pieces = iter(lambda: stream.read(1 << 16) if stream else b"", b"")
    return [(time.perf_counter() - started, piece) for piece in pieces]


class _Peaks:
    def __init__(self) -> None:
        self.total = self.largest = self.first = self.jvm = 0
        self._overlaps: dict[int, int] = {}  # resident bytes less PSS, by the number of processes
        self._own_at_start = _proportional_bytes(psutil.Process())

    def sample(self, root: psutil.Process) -> None:
        processes = [root, *root.children(recursive=True)]
        used = [each.memory_info() for each in processes]
        first, *others = (each.rss - getattr(each, "shared", 0) for each in used)
        self.first = max(self.first, first)
        for process, size in zip(processes[1:], others, strict=True):
            if process.name() == "java":
                self.jvm = max(self.jvm, size)
            else:
                self.largest = max(self.largest, size)
        # Reading PSS takes time from the job, so it is done only when it may be at its peak.
        resident = sum(each.rss for each in used)
        if resident - self._overlaps.get(len(processes), 0) > self.total:
            # This process has some of the same libraries. Its share of them counts for the job.
            given_up = max(0, self._own_at_start - _proportional_bytes(psutil.Process()))
            total = sum(map(_proportional_bytes, processes)) + given_up
            self.total, self._overlaps[len(processes)] = max(self.total, total), resident - total


def _proportional_bytes(process: psutil.Process) -> int:
    used = process.memory_full_info()
    return getattr(used, "pss", used.rss)
