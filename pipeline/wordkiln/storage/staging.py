"""Tasks write to a staging folder, and the driver moves their files to where users read them.

A retried or speculative copy of a task may still be running after the job has ended.
"""

import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from wordkiln.storage.lease import Lease
from wordkiln.storage.location import Location
from wordkiln.storage.parts import Part, attempt_path, discard

STAGING = "_staging"
FILES_AT_ONCE = 8


@contextmanager
def staging_folder(parent: Location, lease: Lease) -> Iterator[Location]:
    """Yield a new folder for one job. It is deleted afterwards, as are those of crashed jobs."""
    lease.confirm()
    _clear(parent / STAGING)
    try:
        yield parent / STAGING / attempt_path("job", "")
    finally:
        if lease.is_held:
            _clear(parent / STAGING)


def _clear(staging: Location) -> None:
    """Delete only the jobs' folders, because a user may have a `_staging` folder too."""
    children = staging.children()
    jobs = [child for child in children if re.fullmatch("job-[0-9a-f]{12}", child.name)]
    for leftover in [staging] if jobs and jobs == children else jobs:
        discard(leftover)


def commit_parts(staged: Location, folder: Location, parts: Iterable[Part]) -> None:
    with ThreadPoolExecutor(FILES_AT_ONCE) as pool:
        list(pool.map(lambda part: (staged / part.path).transfer(folder / part.path), parts))
