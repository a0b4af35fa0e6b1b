"""Notices that a user's files have changed: between two runs, or while they are read."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import pyarrow as pa

from wordkiln.errors import InputError, WordkilnError
from wordkiln.storage.location import Identity, StoredFile

__all__ = ["Identity", "Listing", "StoredFile", "unchanged"]


class Listing(NamedTuple):
    """The files that a run read. Some may lack a checksum."""

    files: Sequence[Identity]
    checksums: Mapping[str, str]  # by path

    def not_in(self, other: "Listing") -> list[Identity]:
        """List the files that the other listing lacks, or has with another content."""
        known = set(other.files)
        rewritten = {
            path
            for path, checksum in self.checksums.items()
            if other.checksums.get(path, checksum) != checksum
        }
        return [file for file in self.files if file not in known or file[0] in rewritten]

    def changes_since(self, earlier: "Listing") -> dict[str, list[str]]:
        """The paths of the files that were added, removed and changed."""
        gained = dict.fromkeys(path for path, _, _ in self.not_in(earlier))
        lost = dict.fromkeys(path for path, _, _ in earlier.not_in(self))
        return {
            "added": [path for path in gained if path not in lost],
            "removed": [path for path in lost if path not in gained],
            "changed": [path for path in gained if path in lost],
        }


@contextmanager
def unchanged(files: Iterable[StoredFile]) -> Iterator[None]:
    """Raise if a file changes while it is read, since results are cached under its identity."""

    def check() -> None:
        for file in dict.fromkeys(stored.container for stored in files):
            if file.location.size_and_time() != (file.size, file.modified_ns):
                cause = f"{file.location} changed while this run was using it"
                raise WordkilnError(cause, "repeat the command once it is complete")

    try:
        yield
    except (InputError, OSError, pa.ArrowException):  # a half-written file causes these too
        check()
        raise
    check()
