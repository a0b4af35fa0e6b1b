"""Checksums of the corpus's files, for the changes that a file's size and time do not show.

Reproducible builds, `cp -p` and container images all set the time of a file. The checksums are
cached by each file's status-change time, which no program can set, so a file is read only once.
"""

import os
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import xxhash

from wordkiln.errors import WordkilnError
from wordkiln.storage.delta import DeltaFile
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Record
from wordkiln.storage.stored_file import StoredFile, unchanged

_FILES_AT_ONCE = 8
_CLOCK_TICK_NS = 2 * 10**9  # on the coarsest file systems, two writes this close get one time
_OLDEST_REAL_TIME_NS = 10**18  # the year 2001; builds that fix times choose 1970, 1980 or 2000


class _Entry(NamedTuple):
    size: int
    modified_ns: int
    changed_ns: int  # -1 if a later write could have the same time
    checksum: str


class _Cache(Record):
    file_name = "_checksums.json"

    files: dict[str, _Entry]  # by path


class Checksums:
    """Adds checksums to files. The cache lies in the output folder."""

    def __init__(self, output: Location, reads_new_files: bool = True) -> None:
        """A caller that only asks what has changed need not read files that are plainly new."""
        self._output = output
        self._reads_new_files = reads_new_files
        cache = _Cache.read(output)
        self._saved = cache.files if cache else {}
        self._entries = dict(self._saved)

    def add_to(self, files: Sequence[StoredFile]) -> list[StoredFile]:
        """A member of an archive gets the archive's checksum."""
        stored = dict.fromkeys(file.container for file in files)
        with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
            checksums = dict(zip(stored, pool.map(self._checksum, stored), strict=True))
        return [_with_checksum(file, checksums[file.container]) for file in files]

    def require_unchanged(self, files: Iterable[StoredFile]) -> None:
        """Call after the files were read, with the checksums that they had before."""
        expected = {file.container: file.checksum for file in files if file.checksum}
        with unchanged(expected):
            now = self.add_to([file.location.describe() for file in expected])
        for file, checksum in zip(now, expected.values(), strict=True):
            if file.checksum != checksum:
                cause = f"{file.location} changed while this run was using it"
                raise WordkilnError(cause, "repeat the command once it is complete")

    def save(self) -> None:
        entries = {path: entry for path, entry in self._entries.items() if os.path.exists(path)}
        if entries != self._saved:
            _Cache(files=entries).write(self._output)
            self._saved = entries

    def _checksum(self, file: StoredFile) -> str | None:
        location = file.location
        if not location.is_local:
            # A store sets a file's time itself, but HDFS lets an upload keep its source's time.
            return _read_checksum(file) if file.modified_ns < _OLDEST_REAL_TIME_NS else None
        entry = self._entries.get(location.path)
        looks_same = entry and (entry.size, entry.modified_ns) == (file.size, file.modified_ns)
        if entry and looks_same and entry.changed_ns == file.changed_ns:
            return entry.checksum
        if not looks_same and not self._reads_new_files:
            return None
        is_settled = time.time_ns() - file.changed_ns > _CLOCK_TICK_NS
        checksum = _read_checksum(file)
        changed_ns = file.changed_ns if is_settled else -1
        self._entries[location.path] = _Entry(file.size, file.modified_ns, changed_ns, checksum)
        return checksum


def _with_checksum(file: StoredFile, checksum: str | None) -> StoredFile:
    if isinstance(file.location, DeltaFile):
        checksum = f"{checksum or ''}+{file.location.state}"
    return replace(file, checksum=checksum)


def checksums_by_path(files: Iterable[StoredFile]) -> dict[str, str]:
    return {str(file.location): file.checksum for file in files if file.checksum}


def _read_checksum(file: StoredFile) -> str:
    digest = xxhash.xxh3_64()
    with unchanged([file]), file.location.reporting_read_errors(), file.location.open() as source:
        while block := source.read_buffer(file.location.read_size):
            digest.update(block)
    return digest.hexdigest()
