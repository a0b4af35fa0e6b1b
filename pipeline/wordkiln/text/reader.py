"""Cuts files into spans of a fixed size, and reads a span as blocks of whole lines.

The cuts depend on the files alone, so results do not depend on the number of cores.
"""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from wordkiln.errors import InputError
from wordkiln.storage import Location, StoredFile

BLOCK_SIZE = 16 << 20  # text that a task holds at once
LONGEST_LINE = 1 << 20  # a line that runs on for longer past a block's end is cut between tokens
_COMPRESSION_RATIO = 4


@dataclass(frozen=True)
class Span:
    """Bytes start..end of a file, each moved on to the next line. No end: the whole file."""

    file: Location
    start: int = 0
    end: int | None = None


def plan_spans(files: Sequence[StoredFile], encoding: str) -> list[list[Span]]:
    """The spans of each task: large files are cut, and small ones are packed together."""
    tasks: list[list[Span]] = []
    room = 0
    for file in files:
        for span, size in _cut(file, encoding):
            if size > room or not tasks:
                tasks.append([])
                room = BLOCK_SIZE
            tasks[-1].append(span)
            room -= size
    return tasks


def _cut(file: StoredFile, encoding: str) -> Iterator[tuple[Span, int]]:
    if file.location.codec:
        yield Span(file.location), file.size * _COMPRESSION_RATIO
    elif encoding != "utf-8" or file.size <= BLOCK_SIZE:  # elsewhere 0x0A may be half a character
        yield Span(file.location), file.size
    else:
        for start in range(0, file.size, BLOCK_SIZE):
            end = min(start + BLOCK_SIZE, file.size)
            yield Span(file.location, start, end), end - start


def read_blocks(spans: Sequence[Span], encoding: str) -> Iterator[str]:
    """The spans' text in blocks of about BLOCK_SIZE characters, with lines ended by \\n."""
    pending: list[str] = []
    size = 0
    for span in spans:
        for text in _read_span(span, encoding):
            pending.append(text)
            size += len(text)
            if size >= BLOCK_SIZE:
                yield "\n".join(pending)
                pending, size = [], 0
    if pending:
        yield "\n".join(pending)


def _read_span(span: Span, encoding: str) -> Iterator[str]:
    codec = "utf-8-sig" if encoding == "utf-8" else encoding
    try:
        with io.TextIOWrapper(_open_span(span), codec) as stream:
            while text := stream.read(BLOCK_SIZE):
                if text.count("\0") > len(text) // 10:  # UTF-16 text is often valid UTF-8
                    raise UnicodeError("it is full of NUL characters")
                yield text + _rest_of_line(stream)
    except UnicodeError as error:
        raise InputError(
            f"{span.file} is not {encoding} text ({_evidence(error)}); "
            "set input.encoding to its encoding, or leave the file out"
        ) from None
    except OSError as error:
        # Arrow reports a broken archive without an errno. Other faults may pass on a retry.
        if error.errno is None or isinstance(error, PermissionError | FileNotFoundError):
            raise InputError(f"cannot read {span.file}: {error}") from None
        raise


def _evidence(error: UnicodeError) -> str:
    if not isinstance(error, UnicodeDecodeError):
        return str(error)
    return f"at {bytes(error.object[max(0, error.start - 20) : error.end + 10])!r}"


def _rest_of_line(stream: io.TextIOWrapper) -> str:
    pieces = [stream.readline(LONGEST_LINE)]
    while pieces[-1] and pieces[-1][-1] not in " \t\n":
        pieces.append(stream.read(1))
    return "".join(pieces)


def _open_span(span: Span) -> pa.NativeFile:
    if span.end is None:
        return span.file.open_stream()
    with span.file.open() as source:
        start, end = _next_boundary(source, span.start), _next_boundary(source, span.end)
        return pa.BufferReader(source.read_at(max(0, end - start), start))


def _next_boundary(source: pa.NativeFile, offset: int) -> int:
    """Where the text at an offset ends. The tasks on both sides of a cut find the same place."""
    if offset == 0:
        return 0
    source.seek(offset)
    while ahead := source.read(LONGEST_LINE):
        gap = re.search(rb"[\r\n]", ahead)
        if not gap and len(ahead) == LONGEST_LINE:  # else the file's end ends the line
            gap = re.search(rb"[ \t]", ahead)
        if gap:
            return offset + gap.end()
        offset += len(ahead)
    return offset
