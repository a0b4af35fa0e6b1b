"""A file of segments. A reader fetches only the segment that it needs, in one ranged read.

A segment is a list of arrays, stored as their byte sizes and then their bytes. The file has no
index. The writer returns the position and checksum of each segment, and the driver passes them on.
"""

import struct
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64, xxh3_64_intdigest

from wordkiln.storage.location import Location
from wordkiln.storage.parquet import DamagedError, noticing_damage
from wordkiln.storage.parts import Part

Bytes = NDArray[np.uint8]
_ALIGNMENT = 8
# Below these sizes, a copy costs less than the calls of the system that it saves.
_LARGEST_JOINED = 1 << 20
_SMALLEST_MAPPED = 1 << 18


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
            pieces: list[Any] = [header.data]
            for array in arrays:
                pieces += [array.ravel().view(np.uint8).data, bytes(-array.nbytes % _ALIGNMENT)]
            size = header.nbytes + sum(map(len, pieces[1:]))
            digest = xxh3_64()
            for piece in [b"".join(pieces)] if size < _LARGEST_JOINED else pieces:
                digest.update(piece)
                stream.write(piece)
            written.append(Segment(start, size, digest.intdigest()))
            start += size
    return written


def read_segment(file: Location, segment: Segment) -> list[Bytes]:
    """Read and verify a segment. Its arrays are read-only."""
    is_large = segment.size >= _SMALLEST_MAPPED
    with noticing_damage(file), file.open_mapped() if is_large else file.open() as source:
        source.seek(segment.start)
        content = source.read_buffer(segment.size)
    if xxh3_64_intdigest(content) != segment.checksum:
        raise DamagedError(file)  # kernels index memory with these values, unchecked
    stored = np.frombuffer(content, np.uint8)
    stored.flags.writeable = False  # as it is when mapped, so that kernels compile only once
    (count,) = struct.unpack_from("q", content)
    position = 8 * (count + 1)
    arrays = []
    for size in struct.unpack_from(f"{count}q", content, 8):
        arrays.append(stored[position : position + size])
        position += size + -size % _ALIGNMENT
    return arrays


def write_arrays(folder: Location, path: str, arrays: Sequence[NDArray[Any]], **more: Any) -> Part:
    """Write a file of one segment."""
    (segment,) = write_segments(folder / path, [arrays])
    return Part(path, segment.size, checksum=segment.checksum, **more)


def read_arrays(folder: Location, part: Part) -> list[Bytes]:
    return read_segment(folder / part.path, Segment(0, part.size, part.checksum))
