"""What identifies a user's file, and the check that it does not change while it is read."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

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

    @property
    def identity(self) -> Identity:
        return str(self.location), self.size, self.modified_ns

    @property
    def stamp(self) -> str:
        """A key for caches. It also changes if a build keeps the file's size and time."""
        return repr((*self.identity, self.changed_ns))


@contextmanager
def unchanged(files: Iterable[StoredFile]) -> Iterator[None]:
    """Raise if a file changes while it is read, since results are cached under its identity."""

    def check() -> None:
        for file in dict.fromkeys(each.location.stored_as or each for each in files):
            if file.location.size_and_time() != (file.size, file.modified_ns):
                cause = f"{file.location} changed while this run was using it"
                raise WordkilnError(cause, "repeat the command once it is complete")

    try:
        yield
    except (InputError, OSError, pa.ArrowException):  # a half-written file causes these too
        check()
        raise
    check()
