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
    started, peak, largest, first, jvm = time.perf_counter(), 0, 0, 0, 0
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
            if sizes := _resident_bytes(process.pid):
                peak, first = max(peak, sum(each[1] for each in sizes)), max(first, sizes[0][2])
                largest = max([largest, *(own for name, _, own in sizes[1:] if name != "java")])
                jvm = max([jvm, *(own for name, _, own in sizes if name == "java")])
        result = Measurement(
            output.result(), time.perf_counter() - started, peak, largest, first, jvm
        )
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


def _resident_bytes(pid: int) -> list[tuple[str, int, int]]:
    """Each process's name, its PSS, and its resident bytes without mapped files."""
    sizes = []
    with contextlib.suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                used = process.memory_full_info()
                own = used.rss - getattr(used, "shared", 0)
                sizes.append((process.name(), getattr(used, "pss", used.rss), own))
    return sizes
