"""Runs a batch job in its output folder. A job replaces only an earlier result of the same job."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

from wordkiln.batch.result_swap import PARQUET, recover, require_only_own_files, swap_in
from wordkiln.engines.base import Engine
from wordkiln.engines.preflight import require_same_view
from wordkiln.errors import InputError
from wordkiln.storage.layout import is_job_result, require_outside_results
from wordkiln.storage.lease import Lease, acquire_lease
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Result
from wordkiln.storage.parts import Part, attempt_path
from wordkiln.storage.pretrained import Pretrained
from wordkiln.storage.staging import staging_folder
from wordkiln.vectors.embeddings import Embeddings
from wordkiln.vectors.loading import Pinned

TASK_PRODUCTS = 1 << 34  # inner products, so that a lost task costs minutes at most
_FEWEST_ROWS = 100
_LEAST_SHARE_OF_EARLIER = 0.1


class JobOutput(NamedTuple):
    parts: list[Part]
    counts: dict[str, int]
    recall: float | None = None


def part_path(job: str, number: int) -> str:
    """The name of a staged part. It gets its extension when it joins the result."""
    return attempt_path(f"{job}-{number:06d}", "")


@lru_cache(maxsize=2)  # `knn` may have a second set, of queries
def load_once(vectors: Pinned) -> Embeddings:
    """Load the vectors once in each Python worker, which runs many tasks."""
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
    aids = [*filter(None, [vectors.location])]
    with begin_result(job, folder, inputs, engine, aids) as pending:
        origin = str(vectors if isinstance(vectors, Pretrained) else vectors.location)
        return pending.commit(work(pending.staged), settings, origin)


@dataclass(frozen=True)
class PendingResult:
    job: str
    folder: Location
    staged: Location  # where the tasks write
    lease: Lease

    def commit(self, outcome: JobOutput, settings: dict[str, Any], vectors: str = "") -> Result:
        _require_like_earlier(outcome, self.folder)
        result = Result(
            job=self.job,
            vectors=vectors,
            settings=settings,
            counts=outcome.counts,
            parts=[replace(part, path=part.path + PARQUET) for part in outcome.parts],
            recall=outcome.recall,
        )
        swap_in(result, self.staged, self.folder, self.lease)
        return result


@contextmanager
def begin_result(
    job: str,
    folder: Location,
    inputs: Sequence[Location],
    engine: Engine,
    aids: Sequence[Location] = (),
) -> Iterator[PendingResult]:
    """Hold a job's folder. `aids` are the files besides the input that every executor must see."""
    _require_usable(job, folder, inputs)
    with acquire_lease(folder, "result", 0) as lease:
        recover(folder)
        require_same_view(engine, lease, folder, [*aids, *inputs[:1]])
        with staging_folder(folder, lease) as staged:
            yield PendingResult(job, folder, staged, lease)


def _require_like_earlier(outcome: JobOutput, folder: Location) -> None:
    """Input of the wrong column or language usually has a few known words by chance."""
    if not (earlier := Result.read(folder)) or outcome.counts.get("rows", 0) < _FEWEST_ROWS:
        return
    share, share_before = _share_answered(outcome.counts), _share_answered(earlier.counts)
    if share < _LEAST_SHARE_OF_EARLIER * share_before:
        raise InputError(
            f"only {share:.1%} of the rows have an answer, and {share_before:.0%} in the result "
            f"in {folder}",
            "check input.column and the vectors, or write to another folder",
        )


def _share_answered(counts: Mapping[str, int]) -> float:
    unanswered = sum(count for name, count in counts.items() if name.startswith("rows_without_"))
    return 1 - unanswered / max(1, counts.get("rows", 0))


def _require_usable(job: str, folder: Location, inputs: Sequence[Location]) -> None:
    if folder.is_file():
        raise InputError(f"{folder} is a file", "the output is a folder")
    if any(map(folder.contains, inputs)):
        raise InputError(f"{folder} holds the input", "choose another output folder")
    require_only_own_files(job, folder)
    if not is_job_result(folder, folder.entries()):
        require_outside_results(folder)
