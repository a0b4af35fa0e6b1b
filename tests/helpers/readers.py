"""A service that loads the current version again and again."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import wordkiln


@contextmanager
def loading_in_a_loop(folder):
    """Yields the set of all the matrices that it saw. A failed load fails the test."""
    seen, done = set(), threading.Event()

    def load_until_done():
        while not done.is_set():
            seen.add(wordkiln.load(folder).vectors.tobytes())

    with ThreadPoolExecutor(1) as pool:
        loop = pool.submit(load_until_done)
        try:
            yield seen
        finally:
            done.set()
        loop.result()
