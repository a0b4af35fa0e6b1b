"""Replaces a batch job's earlier result by a new one, in the folder that readers list.

No store replaces several files at once, so the order is this:

1. `_SUCCESS`, and then the earlier parts, are set aside.
2. The new parts move in. The folder never holds parts of two results.
3. The manifest is replaced. Until then, the earlier result can be put back.
4. `_SUCCESS` is written, and what was set aside is deleted.

Each step is flushed before the next. After an error or a kill, `recover` makes the folder hold the
result that its manifest lists.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from wordkiln.errors import InputError, WordkilnError
from wordkiln.storage.durability import flush_folder
from wordkiln.storage.lease import LEASES, Lease
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import RESULT_FILE, Result
from wordkiln.storage.parts import discard
from wordkiln.storage.staging import FILES_AT_ONCE, STAGING

PARQUET = ".parquet"  # only the result's parts have it, because some readers search all folders
CACHE = "_wordkiln_cache"  # what a job keeps for its next run

_SUCCESS = "_SUCCESS"
_ASIDE = "_earlier_result"
_ASIDE_SUFFIX = ".old"
_PART = re.compile(
    r"(?P<job>classify|clean|embed|knn|recommend|removed)-\d{6}-[0-9a-f]{12}\.parquet"
)
# The temporary file of a write that was killed.
_DRAFT = re.compile(rf"\.({_PART.pattern}|{RESULT_FILE}|{_SUCCESS})(\.old)?\.[0-9a-f]{{32}}")

_Move = tuple[Location, Location]


def require_only_own_files(job: str, folder: Location) -> None:
    """Refuse a folder that holds anything but an earlier result of this job."""
    names = _names(folder)
    for name in sorted(names - {LEASES, STAGING, RESULT_FILE, CACHE, _ASIDE}):
        if name == _SUCCESS:
            has_result = RESULT_FILE in names or any(map(_PART.fullmatch, names))
            is_own = has_result and (folder / name).size_and_time()[0] == 0
        else:
            is_own = _is_written_by(job, name)
        if not is_own:
            raise _foreign(job, folder, name)
    if (folder / _ASIDE).is_file():
        raise _foreign(job, folder, _ASIDE)
    for name in _names(folder / _ASIDE):
        original = name.removesuffix(_ASIDE_SUFFIX)
        if original != _SUCCESS and not _is_written_by(job, original):
            raise _foreign(job, folder, f"{_ASIDE}/{name}")
    _require_own_manifest(job, folder)


def swap_in(result: Result, staged: Location, folder: Location, lease: Lease) -> None:
    """The staged parts have the result's names, without their extension."""
    arrivals = [
        (staged / part.path.removesuffix(PARQUET), folder / part.path) for part in result.parts
    ]
    result.write(staged)
    for file in (*(source for source, _ in arrivals), staged / RESULT_FILE):
        file.flush()
    _require_own_manifest(result.job, folder)  # the job may have taken hours
    earlier = _parts_in(folder)
    lease.confirm()
    try:
        if (folder / _SUCCESS).exists():
            _move([(folder / _SUCCESS, _aside(folder, _SUCCESS))])
        _move([(folder / name, _aside(folder, name)) for name in sorted(earlier)])
        lease.confirm()
        _move(arrivals)
        lease.confirm()
        _move([(staged / RESULT_FILE, folder / RESULT_FILE)])
        (folder / _SUCCESS).write_text("", durable=True)
    except BaseException:
        with suppress(OSError, WordkilnError):  # then the next run recovers
            lease.confirm()
            recover(folder, unlisted=earlier)
        raise
    _delete_leftovers(folder)


def recover(folder: Location, unlisted: Collection[str] | None = None) -> None:
    """Undo or finish a swap that was cut short. Nothing is done if no whole result is there.

    `unlisted` names the parts to keep if there is no manifest.
    """
    manifest = Result.read(folder)
    wanted = [part.path for part in manifest.parts] if manifest else unlisted
    if wanted is None:
        _aside(folder, _SUCCESS).remove()  # nothing tells any more which parts it stood for
        return
    present = _parts_in(folder)
    aside = _names(folder / _ASIDE)
    missing = sorted(set(wanted) - present)
    if any(name + _ASIDE_SUFFIX not in aside for name in missing):
        return
    _remove([folder / name for name in sorted(present - set(wanted))])
    _move([(_aside(folder, name), folder / name) for name in missing])
    if _SUCCESS + _ASIDE_SUFFIX in aside:
        (folder / _SUCCESS).write_text("", durable=True)
    _delete_leftovers(folder)


def _require_own_manifest(job: str, folder: Location) -> None:
    if (folder / RESULT_FILE).exists():
        manifest = Result.read(folder)
        if not manifest or manifest.job != job:
            raise _foreign(job, folder, RESULT_FILE)


def _is_written_by(job: str, name: str) -> bool:
    match = _PART.fullmatch(name) or _DRAFT.fullmatch(name)
    return match is not None and match["job"] in (job, None)


def _foreign(job: str, folder: Location, name: str) -> InputError:
    writer = "clean --removed" if job == "removed" else job
    cause = f"{folder} holds {name}, which {writer} did not write"
    return InputError(cause, "choose another output folder")


def _names(folder: Location) -> set[str]:
    return {child.name for child in folder.children()}


def _parts_in(folder: Location) -> set[str]:
    return set(filter(_PART.fullmatch, _names(folder)))


def _aside(folder: Location, name: str) -> Location:
    return folder / _ASIDE / (name + _ASIDE_SUFFIX)


def _move(moves: Sequence[_Move]) -> None:
    """An object store can only copy. The originals go once all the slow copies are made."""
    with ThreadPoolExecutor(FILES_AT_ONCE) as pool:
        list(pool.map(lambda move: move[0].transfer(move[1]), moves))
    _flush_names(target.parent for _, target in moves)
    _remove([source for source, _ in moves])


def _remove(files: Sequence[Location]) -> None:
    with ThreadPoolExecutor(FILES_AT_ONCE) as pool:
        list(pool.map(Location.remove, files))
    _flush_names(file.parent for file in files)


def _flush_names(folders: Iterable[Location]) -> None:
    for folder in set(folders):
        if folder.is_local:
            flush_folder(folder.path)


def _delete_leftovers(folder: Location) -> None:
    for name in _names(folder):
        if name == _ASIDE or _DRAFT.fullmatch(name):
            discard(folder / name)
