"""A file of segments. A reader fetches only the segments that it needs, in one ranged read.

A segment is a list of arrays, stored as their byte sizes and then their bytes. The file has no
index. The writer returns the position and checksum of each segment, and the driver passes them on.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64

from wordkiln.storage.location import Location
from wordkiln.storage.parquet import DamagedError, noticing_damage
from wordkiln.storage.parts import Part

Bytes = NDArray[np.uint8]
_ALIGNMENT = 8


class Segment(NamedTuple):
    start: int
    size: int
    checksum: int


def write_segments(file: Location, segments: Iterable[Sequence[NDArray[Any]]]) -> list[Segment]:
    written = []
    start = 0
    with file.create() as stream:
        for arrays in segments:
            header = np.array([len(arrays), *(stored.nbytes for stored in arrays)], np.int64)
            digest = xxh3_64()
            for array in (header, *arrays):
                for piece in (array.ravel().view(np.uint8).data, bytes(-array.nbytes % _ALIGNMENT)):
                    digest.update(piece)
                    stream.write(piece)
            written.append(Segment(start, stream.tell() - start, digest.intdigest()))
            start = stream.tell()
    return written


def read_segments(file: Location, segments: Sequence[Segment]) -> list[list[Bytes]]:
    """Read and verify consecutive segments. The arrays are read-only."""
    first = segments[0]
    last = segments[-1]
    with noticing_damage(file), file.open_mapped() as source:
        source.seek(first.start)
        content = np.frombuffer(source.read_buffer(last.start + last.size - first.start), np.uint8)
    content.flags.writeable = False  # as it is when mapped, so that kernels compile only once
    by_segment = []
    for segment in segments:
        stored = content[segment.start - first.start :][: segment.size]
        if xxh3_64(stored.data).intdigest() != segment.checksum:
            raise DamagedError(file)  # kernels index memory with these values, unchecked
        count = int(stored[:8].view(np.int64)[0])
        position = 8 * (count + 1)
        arrays = []
        for size in stored[8:position].view(np.int64).tolist():
            arrays.append(stored[position : position + size])
            position += size + -size % _ALIGNMENT
        by_segment.append(arrays)
    return by_segment


def write_arrays(folder: Location, path: str, arrays: Sequence[NDArray[Any]], **more: Any) -> Part:
    """Write a file of one segment."""
    (segment,) = write_segments(folder / path, [arrays])
    return Part(path, segment.size, checksum=segment.checksum, **more)


def read_arrays(folder: Location, part: Part) -> list[Bytes]:
    return read_segments(folder / part.path, [Segment(0, part.size, part.checksum)])[0]
