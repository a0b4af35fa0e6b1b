"""Limits PyTorch to a task's own cores."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_LOCK = threading.Lock()
_limited: list[int] = []  # for each thread inside, the count before the first of them entered


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """A new thread takes the count that was set last, so each one restores the original."""
    import torch

    with _LOCK:
        before = torch.get_num_threads()  # the first call in a thread sets its count
        _limited.append(_limited[0] if _limited else before)
        torch.set_num_threads(count)
    try:
        yield
    finally:
        with _LOCK:
            torch.set_num_threads(_limited.pop())
