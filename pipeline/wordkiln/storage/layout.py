"""The names in an output folder, and how wordkiln recognises its own results among other files."""

import json
import re
from collections.abc import Sequence

from wordkiln.errors import InputError
from wordkiln.storage.lease import LEASES
from wordkiln.storage.location import Entry, Location
from wordkiln.storage.manifest import RESULT_FILE, Manifest

WORK, VERSIONS, POINTER, PUBLICATIONS = "stages", "versions", "current.json", "_publications"
FINGERPRINT = "[0-9a-f]{16}"
VERSION_NAME = rf"\d{{8}}-\d{{6}}-{FINGERPRINT}"  # when it was made, and its fingerprint

_IN_OUTPUT = re.compile(rf"/({VERSIONS}/{VERSION_NAME}|{WORK}/\w+/{FINGERPRINT})$")
_LARGEST_RECORD = 256 << 20


def weights_path(table: str) -> str:
    return f"weights/{table}.parquet"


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


def _holds(entries: Sequence[Entry], name: str) -> bool:
    return any(entry.location.name == name for entry in entries)


def _holds_record(entries: Sequence[Entry], name: str, keys: set[str]) -> bool:
    """The keys are checked too, because a user's file may have the same name."""
    for file in (each.location for each in entries if each.file and each.location.name == name):
        try:
            content = json.loads(file.read_limited(_LARGEST_RECORD))
        except (InputError, ValueError, RecursionError):
            return False
        return isinstance(content, dict) and content.keys() >= {"format_version", *keys}
    return False
