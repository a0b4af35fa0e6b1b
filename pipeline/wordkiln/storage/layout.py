"""The names in an output folder, and how wordkiln recognises its own results among other files."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from wordkiln.errors import InputError
from wordkiln.storage.lease import LEASES
from wordkiln.storage.location import Entry, Location
from wordkiln.storage.manifest import RESULT_FILE, Manifest
from wordkiln.storage.stores import is_permanent

WORK = "stages"
VERSIONS = "versions"
POINTER = "current.json"
PUBLICATIONS = "_publications"
FINGERPRINT = "[0-9a-f]{16}"
VERSION_NAME = rf"\d{{8}}-\d{{6}}-{FINGERPRINT}"  # when it was made, and its fingerprint

_IN_OUTPUT = re.compile(rf"/({VERSIONS}/{VERSION_NAME}|{WORK}/\w+/{FINGERPRINT})$")
_LARGEST_RECORD = 256 << 20


def weights_path(table: str) -> str:
    return f"weights/{table}.parquet"


def is_own_folder(folder: Location) -> bool:
    """Whether this is an output folder, a version or a stage's folder.

    Ask this before looking for another tool's files, because users may add any file to these.
    """
    entries = folder.entries()
    return _is_output_folder(folder, entries) or is_stage_or_version(folder, entries)


def require_outside_results(target: Location) -> None:
    """Refuse to write a file or folder into a version, a stage's folder or a batch job's result.

    The files in which an output folder keeps its history are refused too.
    """
    place = _with_links_resolved(target)
    while place.name:
        try:
            kind = _kind_of_result(place)
        except OSError as error:
            if not is_permanent(error):
                raise
            kind = None  # a user may have the right to write below a folder, but not to read it
        if kind:
            cause = f"{place} is {kind}, which only wordkiln may change"
            raise InputError(cause, f"write {target.name} somewhere else")
        place = place.parent


def is_stage_or_version(folder: Location, entries: Sequence[Entry]) -> bool:
    """A finished one is recognised by its manifest, and an unfinished one by its path."""
    if match := _IN_OUTPUT.search(folder.path):
        output = folder
        for _ in match[1].split("/"):
            output = output.parent
        if (output / LEASES / "run").entries():
            return True
    return _holds_record(entries, Manifest.file_name, {"stage", "fingerprint", "parts"})


def is_job_result(folder: Location, entries: Sequence[Entry]) -> bool:
    """Whether this is the folder of a batch job, finished or not."""
    if _holds(entries, LEASES) and (folder / LEASES / "result").entries():
        return True
    return _holds_record(entries, RESULT_FILE, {"job", "vectors", "parts"})


def holds_pointer(entries: Sequence[Entry]) -> bool:
    """Whether wordkiln, and not the user, wrote the folder's `current.json`."""
    return _holds(entries, PUBLICATIONS) or _holds_record(entries, POINTER, {"version", "earlier"})


def _is_output_folder(folder: Location, entries: Sequence[Entry]) -> bool:
    """One in which no version is current yet is recognised by its lease or its versions."""
    if holds_pointer(entries):
        return True
    if _holds(entries, LEASES) and (folder / LEASES / "run").entries():
        return True
    versions = (folder / VERSIONS).children() if _holds(entries, VERSIONS) else []
    return any(re.fullmatch(VERSION_NAME, version.name) for version in versions)


def _with_links_resolved(target: Location) -> Location:
    """A link to a file stays as it is, because a write replaces the link and not that file."""
    if not target.is_local:
        return target
    if target.is_file():
        return replace(target, path=target.parent.real_path) / target.name
    return replace(target, path=target.real_path)


def _kind_of_result(place: Location) -> str | None:
    if place.name in (POINTER, PUBLICATIONS, LEASES):
        output = place.parent
        if _is_output_folder(output, _look_up(output, POINTER, PUBLICATIONS, LEASES, VERSIONS)):
            return "part of an output folder"
    entries = _look_up(place, Manifest.file_name, RESULT_FILE, LEASES)
    if is_stage_or_version(place, entries):
        return "a version or a stage's folder"
    return "the result of a batch job" if is_job_result(place, entries) else None


def _look_up(folder: Location, *names: str) -> list[Entry]:
    """Return the entries with these names, without listing a folder that may be huge."""
    present = [folder / name for name in names if (folder / name).exists()]
    return [
        Entry(child, False, child.describe()) if child.is_file() else Entry(child, True, None)
        for child in present
    ]


def _holds(entries: Sequence[Entry], name: str) -> bool:
    return any(entry.location.name == name for entry in entries)


def _holds_record(entries: Sequence[Entry], name: str, keys: set[str]) -> bool:
    """The keys are checked too, because a user's file may have the same name."""
    for file in (entry.location for entry in entries if entry.file and entry.location.name == name):
        try:
            content = json.loads(file.read_limited(_LARGEST_RECORD))
        except (InputError, ValueError, RecursionError):
            return False
        return isinstance(content, dict) and content.keys() >= {"format_version", *keys}
    return False
