"""Settings of the whole process, which only a command may change."""

import ctypes
import os
import platform
import sys

from wordkiln.watchdog import own_this_process

_M_ARENA_MAX = -8  # from malloc.h


def tune_process() -> None:
    # While one thread compiles, another waits this long for the GIL after each call that it makes.
    sys.setswitchinterval(0.0005)
    own_this_process()
    _share_freed_memory()


def _share_freed_memory() -> None:
    # Arrow's own allocator keeps what it has freed, where NumPy cannot use it.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # glibc gives threads up to eight heaps a core, and each keeps up to 64 MB that it has freed.
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        heaps = len(os.sched_getaffinity(0))
        os.environ["MALLOC_ARENA_MAX"] = str(heaps)  # for the processes that this one starts
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, heaps)
