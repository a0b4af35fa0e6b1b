"""The files that tasks write, as a manifest lists them."""

import logging
import uuid
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeVar

from wordkiln.storage.location import Location
from wordkiln.storage.parquet import (
    DamagedError,
    open_parquet,
)

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Use = Literal[
    "tokens", "copies", "examples", "held_out", "ids", "start", "rows", "verdicts", "held_out_texts"
]

_ROWS_AT_ONCE = 1 << 12


@dataclass(frozen=True)
class Part:
    """A finished file of an artifact."""

    path: str  # relative to the artifact's folder
    size: int
    tokens: int = 0  # the number of corpus tokens that it covers
    chunks: int = 0  # Parquet row groups, each of about the same number of tokens
    examples: int = 0  # Parquet rows
    files: tuple[int, int] | None = None  # the first and last corpus file that its text is from
    checksum: int = 0  # of a file that is one segment; Parquet carries its own
    crc32: int | None = None  # of the whole file, in a version of format 2 or later
    use: Use | None = None
    draw: int = 0  # which pass over the corpus it belongs to, for stored pairs
    shard: tuple[str, int, int] | None = None  # of a model: the table, and the range of its rows

    @classmethod
    def written(cls, folder: Location, path: str, **contents: Any) -> Self:
        return cls(path, (folder / path).size(), **contents)

    @classmethod
    def checksummed(cls, folder: Location, path: str, **contents: Any) -> Self:
        return cls.written(folder, path, crc32=(folder / path).crc32(), **contents)

    def is_intact(self, folder: Location) -> bool:
        """Read the whole file to verify it. Without a CRC-32, only Parquet can be verified."""
        file = folder / self.path
        try:
            if self.crc32 is not None:
                return file.crc32() == self.crc32
            if file.suffix == ".parquet":
                with open_parquet(file) as reader:
                    deque(reader.iter_batches(_ROWS_AT_ONCE, use_threads=False), maxlen=0)
        except (DamagedError, FileNotFoundError):
            return False
        return True


def attempt_path(stem: str, suffix: str) -> str:
    """Return a unique name, so that retried and speculative tasks never write the same file."""
    return f"{stem}-{uuid.uuid4().hex[:12]}{suffix}"


def first_damaged(folder: Location, parts: Iterable[Part]) -> Part | None:
    """Return the first part that is missing or has the wrong size."""
    sizes = folder.file_sizes()
    return next((part for part in parts if sizes.get(part.path) != part.size), None)


def remove_all_but(folder: Location, paths: Iterable[str]) -> None:
    """Delete the files of failed attempts, so that any Parquet reader can open the folder."""
    inside: dict[str, list[str]] = {}
    for path in paths:
        name, _, rest = path.partition("/")
        inside.setdefault(name, []).extend([rest] if rest else [])
    for child in folder.children():
        if child.name not in inside:
            discard(child)
        elif inside[child.name] and not child.is_link:
            remove_all_but(child, inside[child.name])


def discard(leftover: Location) -> None:
    """Delete an unused file or folder. Failure only warns, as a late task may be writing there."""
    try:
        leftover.remove()
    except OSError as error:
        log.warning("cannot remove %s, which is no longer needed: %s", leftover, error)


def pack(items: Sequence[Item], sizes: Sequence[int], capacity: int) -> list[list[Item]]:
    """Group consecutive items up to a total size of `capacity`. A larger item goes alone."""
    runs: list[list[Item]] = []
    left = 0
    for item, size in zip(items, sizes, strict=True):
        if size > left or not runs:
            runs.append([])
            left = capacity
        runs[-1].append(item)
        left -= size
    return runs
