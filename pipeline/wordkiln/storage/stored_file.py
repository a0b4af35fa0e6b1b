"""What identifies a user's file, and the check that it does not change while it is read."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from wordkiln.errors import InputError, WordkilnError

if TYPE_CHECKING:
    from wordkiln.storage.location import Location

Identity = tuple[str, int, int]  # of a user's file: its path, size and modification time in ns


@dataclass(frozen=True)
class StoredFile:
    """A user's file, as a listing describes it."""

    location: "Location"
    size: int
    modified_ns: int
    # On a disk, the time of the last change to the file or its attributes. No program can set it.
    changed_ns: int = 0
    checksum: str | None = None  # only the files of a run's corpus get one

    @property
    def container(self) -> "StoredFile":
        """The archive that holds this file, or else the file itself."""
        return self.location.stored_as or self

    @property
    def identity(self) -> Identity:
        return str(self.location), self.size, self.modified_ns

    @property
    def stamp(self) -> str:
        """A key for caches. It also changes if a build keeps the file's size and time."""
        return repr((*self.identity, self.changed_ns))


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
        for file in dict.fromkeys(each.container for each in files):
            if file.location.size_and_time() != (file.size, file.modified_ns):
                cause = f"{file.location} changed while this run was using it"
                raise WordkilnError(cause, "repeat the command once it is complete")

    try:
        yield
    except (InputError, OSError, pa.ArrowException):  # a half-written file causes these too
        check()
        raise
    check()
