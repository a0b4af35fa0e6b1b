"""The output folder of a batch job. A job replaces only an earlier result of the same job."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from wordkiln.engines.base import Engine
from wordkiln.errors import InputError
from wordkiln.registry.loading import Pinned
from wordkiln.storage.lease import LEASES, acquire_lease
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import RESULT_FILE, Record
from wordkiln.storage.parts import Part, attempt_path, discard
from wordkiln.storage.pretrained import Pretrained
from wordkiln.storage.staging import STAGING, commit_parts, staging_folder
from wordkiln.vectors.word_vectors import WordVectors
from wordkiln.workflow.preflight import require_same_view

TASK_PRODUCTS = 1 << 34  # inner products, so that a lost task costs minutes at most
_SUCCESS = "_SUCCESS"
# This includes the temporary files that a killed driver leaves behind.
_OWN_FILE = re.compile(rf"\.?({RESULT_FILE}|{_SUCCESS})(\.[0-9a-f]{{32}})?|{LEASES}|{STAGING}")
_OWN_PART = re.compile(r"\.?(?P<job>embed|knn|recommend)-\d{6}-[0-9a-f]{12}\.parquet.*")


class Result(Record):
    file_name = RESULT_FILE

    job: str
    vectors: str
    settings: dict[str, Any]
    counts: dict[str, int]
    parts: list[Part]
    recall: float | None = None  # of an approximate search


class JobOutput(NamedTuple):
    parts: list[Part]
    counts: dict[str, int]
    recall: float | None = None


def part_path(job: str, number: int) -> str:
    return attempt_path(f"{job}-{number:06d}", ".parquet")


@lru_cache(maxsize=1)
def load_once(vectors: Pinned) -> WordVectors:
    """The vectors are cached, because a Python worker runs many tasks."""
    return vectors.load()


def write_result(
    job: str,
    folder: Location,
    vectors: Pinned | Pretrained,
    settings: dict[str, Any],
    inputs: Sequence[Location],
    engine: Engine,
    work: Callable[[Location], JobOutput],
) -> Result:
    """Run a job, and replace the earlier result only once the new one is complete.

    `work` runs the tasks, which write to the staging folder that it is given.
    """
    _require_own(job, folder, inputs)
    with acquire_lease(folder, "result", 0) as lease:
        require_same_view(engine, lease, folder, [*filter(None, [vectors.location]), *inputs[:1]])
        earlier = [file for file in folder.children() if _OWN_PART.fullmatch(file.name)]
        with staging_folder(folder, lease) as staged:
            outcome = work(staged)
            source = str(vectors if isinstance(vectors, Pretrained) else vectors.location)
            result = Result(job=job, vectors=source, settings=settings, **outcome._asdict())
            lease.confirm()
            try:
                commit_parts(staged, folder, result.parts)
                result.write(folder)
            except BaseException:
                for part in result.parts:
                    discard(folder / part.path)
                raise
        for file in earlier:
            file.remove()  # a leftover file would duplicate rows, so failing here is an error
        (folder / _SUCCESS).write_text("")
    return result


def _require_own(job: str, folder: Location, inputs: Sequence[Location]) -> None:
    if folder.is_file():
        raise InputError(f"{folder} is a file", "--output takes a folder")
    if any(map(folder.contains, inputs)):
        raise InputError(f"{folder} holds the input", "choose another --output")
    for name in (child.name for child in folder.children()):
        part = _OWN_PART.fullmatch(name)
        if not _OWN_FILE.fullmatch(name) and not (part and part["job"] == job):
            raise InputError(
                f"{folder} holds {name}, which {job} did not write", "choose another --output"
            )
