"""Runs a script whose peak memory is what it uses, whatever its allocator would like to keep."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

needs_linux = pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads /proc")

# With a fixed threshold, glibc returns each large buffer when it is freed. Otherwise it keeps some
# for each thread, and the peak depends on how the threads were scheduled.
_ALLOCATOR = {"ARROW_DEFAULT_MEMORY_POOL": "system", "MALLOC_MMAP_THRESHOLD_": str(128 << 10)}
_PEAK = """
import pathlib, re

def peak():
    status = pathlib.Path("/proc/self/status").read_text()
    return 1024 * int(re.search(r"VmHWM:\\s+(\\d+)", status)[1])
"""


def printed_numbers(script, *arguments):
    """The script can call `peak()`, which gives the most bytes that were ever resident."""
    command = [sys.executable, "-c", _PEAK + script, *arguments]
    return [*map(int, subprocess.check_output(command, env=os.environ | _ALLOCATOR).split())]
