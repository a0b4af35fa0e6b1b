"""Cuts files into splits of a fixed size, and reads a split as text.

The cuts depend only on the files, so results do not depend on the number of cores.
"""

import io
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, count, groupby
from typing import TextIO, TypeVar

import numpy as np
import pyarrow as pa

from wordkiln.config.sections import InputSettings, WideInput
from wordkiln.corpus.file_formats import format_by_name
from wordkiln.errors import InputError
from wordkiln.storage.archives import Member
from wordkiln.storage.location import Location, StoredFile
from wordkiln.storage.parts import pack
from wordkiln.watchdog import stop_if_cancelled

BLOCK_SIZE = 16 << 20  # text that a task holds at once
LONGEST_LINE = 1 << 20  # a line that extends further past a block is cut between tokens
LARGEST_RECORD = 64 << 20  # bytes of a record in CSV or JSON Lines, which is parsed whole
_RECORDS_AT_ONCE = 1 << 20  # characters; as Python objects, they take many times as much
_READ_SIZE = 8 << 20  # reads are large because object stores have a high latency
_PIECE = 1 << 16  # characters that are decoded at once, and stay in the processor's cache
_COMPRESSION_RATIO = 4
_BLANKS = " \t"
_PUNCTUATION = ",;。，、；！？\u3000"  # where text without blanks is cut

Piece = TypeVar("Piece")


@dataclass(frozen=True)
class FileSplit:
    """A byte range of a file, or the whole file if `end` is None.

    Both ends move forward to the next line or row group when the split is read.
    """

    number: int  # among all splits, which follow the files' order
    file: Location
    start: int = 0
    end: int | None = None
    whole_lines: bool = False  # never cut a line, however long it is
    unit: str = "line"  # what messages count

    def as_whole_file(self) -> "FileSplit | None":
        """For a format that cannot be cut: the first split reads it all, and the others nothing."""
        return None if self.start else FileSplit(self.number, self.file, whole_lines=True)

    def describe_line(self, line: int) -> str:
        """Name a line by its place in the split, because a task does not know the earlier ones."""
        after = f" after byte {self.start:,}" if self.start else ""
        return f"{self.file}, {self.unit} {line + 1}{after}"


def plan_splits(
    files: Sequence[StoredFile], settings: InputSettings, whole_documents: bool = False
) -> list[list[FileSplit]]:
    """Return the splits of each task: large files are cut, and small ones are packed together."""
    units: list[list[FileSplit]] = []  # the splits that must share a task
    sizes: list[int] = []
    numbers = count()
    for archive, group in groupby(files, _sequential_archive):
        for place, file in enumerate(group):
            kind = format_by_name(file.location, settings)
            whole_lines = whole_documents or kind != "text" or isinstance(settings, WideInput)
            for start, end, size in _cut(file, _can_cut(file, settings, whole_documents)):
                if not (archive and place):
                    units.append([])
                    sizes.append(0)
                units[-1].append(FileSplit(next(numbers), file.location, start, end, whole_lines))
                sizes[-1] += size
    return [[*chain.from_iterable(task)] for task in pack(units, sizes, BLOCK_SIZE)]


def join_pieces(
    pieces: Iterable[Piece], kind: Callable[[Piece], object], share: Callable[[Piece], float]
) -> Iterator[list[Piece]]:
    """Group consecutive pieces of the same kind, until their shares of a batch add up to 1.

    Large batches pay, because a batch tokenizes each of its distinct words once.
    """
    for _, alike in groupby(pieces, kind):
        batch: list[Piece] = []
        filled = 0.0
        for piece in alike:
            stop_if_cancelled()  # one task may read a whole archive
            batch.append(piece)
            filled += share(piece)
            if filled >= 1:
                yield batch
                batch = []
                filled = 0.0
        if batch:
            yield batch


def _sequential_archive(file: StoredFile) -> StoredFile | None:
    member = file.location
    return member.archive if isinstance(member, Member) and member.is_sequential else None


def _can_cut(file: StoredFile, settings: InputSettings, whole_documents: bool) -> bool:
    if file.location.stored_as:
        return False
    if (kind := format_by_name(file.location, settings)) == "parquet":
        return True
    # In other encodings 0x0A may be half a character, and in CSV it may be inside a cell.
    has_lines = settings.encoding == "utf-8" and kind in ("text", "jsonl")
    is_whole = whole_documents and settings.document == "file"
    return has_lines and not file.location.codec and not is_whole


def text_size(file: StoredFile) -> int:
    """Estimate how many bytes the file holds once decompressed."""
    return file.size * (_COMPRESSION_RATIO if file.location.codec else 1)


def _cut(file: StoredFile, can_cut: bool) -> Iterator[tuple[int, int | None, int]]:
    if not can_cut or file.size <= BLOCK_SIZE:
        yield 0, None, text_size(file)
        return
    for start in range(0, file.size, BLOCK_SIZE):
        end = min(start + BLOCK_SIZE, file.size)
        yield start, end, end - start


@contextmanager
def open_text(split: FileSplit, settings: InputSettings) -> Iterator[io.TextIOWrapper]:
    """Open the split as text, with every line ended by \\n."""
    codec = "utf-8-sig" if settings.encoding == "utf-8" else settings.encoding
    with (
        split.file.reporting_read_errors(),
        decoding(split.file, settings) as errors,
        _open_split(split) as stored,
        io.TextIOWrapper(stored, codec, errors) as stream,
    ):
        yield stream


@contextmanager
def decoding(source: Location | str, settings: InputSettings) -> Iterator[str]:
    """Yield the codec's error handler, and turn a decoding error into an `InputError`."""
    try:
        yield "replace" if settings.undecodable == "replace" else "strict"
    except UnicodeDecodeError as error:
        around = bytes(error.object[max(0, error.start - 20) : error.end + 10])
        raise InputError(
            f"{source} is not {settings.encoding} text (at {around!r})",
            "set input.encoding to its encoding, or input.undecodable to replace; or, if it is "
            "not text, correct its extension",
        ) from None
    except UnicodeError as error:
        raise InputError(
            f"{source} is not {settings.encoding} text ({error})",
            "set input.encoding to its encoding or input.format to its format, or leave the file "
            "out",
        ) from None


def count_line_ends(utf8: bytearray) -> int:
    """NumPy counts several times as fast as `bytearray.count`."""
    return int(np.count_nonzero(np.frombuffer(utf8, np.uint8) == ord("\n")))


def _reject_nuls(utf8: bytearray, characters: int) -> None:
    if 0 in utf8 and utf8.count(0) > characters // 10:  # UTF-16 text is often valid UTF-8
        raise UnicodeError("it is full of NUL characters")


def read_utf8(split: FileSplit, settings: InputSettings) -> Iterator[bytearray]:
    """Read the split in blocks of about BLOCK_SIZE characters, which end between tokens."""
    with open_text(split, settings) as stream:
        waiting = [_read_block(stream, split.whole_lines)]
        while len(waiting[0]) >= BLOCK_SIZE:
            yield waiting.pop()  # so that the caller can free it
            waiting.append(_read_block(stream, split.whole_lines))
    if waiting[0]:  # the decoder's memory is free by now
        yield waiting.pop()


def _read_as_utf8(stream: TextIO, most: int) -> tuple[bytearray, int]:
    """Also return the number of characters. A str takes four bytes for each if one is an emoji."""
    utf8 = bytearray()
    characters = 0
    while piece := stream.read(min(_PIECE, most - characters)):
        utf8 += piece.encode()
        characters += len(piece)
    return utf8, characters


def _read_block(stream: TextIO, whole_lines: bool) -> bytearray:
    block, characters = _read_as_utf8(stream, BLOCK_SIZE)
    if block:
        rest = stream.readline() if whole_lines else _rest_of_line(stream)
        block += rest.encode()
        characters += len(rest)
    _reject_nuls(block, characters)
    return block


def read_whole_lines(split: FileSplit, settings: InputSettings) -> Generator[bytearray]:
    """Read a split of records in blocks of UTF-8. Every block ends with a line end."""
    lines_before = 0
    with open_text(split, settings) as stream:
        while block := _read_as_utf8(stream, min(BLOCK_SIZE, _RECORDS_AT_ONCE))[0]:
            lines_before += count_line_ends(block)
            last_line_start = block.rfind(b"\n") + 1
            while not block.endswith(b"\n"):
                block += (stream.readline(_PIECE) or "\n").encode()
                if len(block) - last_line_start > LARGEST_RECORD:
                    where = split.describe_line(lines_before)
                    cause = f"{where}: a record may have {LARGEST_RECORD:,} bytes"
                    raise InputError(cause, "save longer documents as text files or as Parquet")
            lines_before += last_line_start < len(block)
            _reject_nuls(block, len(block))
            yield block


def first_lines(
    blocks: Iterator[bytearray], wanted: int
) -> tuple[list[bytearray], Iterator[bytearray]]:
    """Look ahead at the first lines, and return them with all the blocks.

    It stops at about BLOCK_SIZE, or at the `wanted` number of lines that are not blank.
    """
    lines: list[bytearray] = []
    taken: list[bytearray] = []
    size = 0
    for block in blocks:
        taken.append(block)
        for line in block.splitlines(keepends=True):
            lines.append(line)
            size += len(line)
            wanted -= not line.isspace()
            if not wanted or size > BLOCK_SIZE:
                return lines, chain(taken, blocks)
    return lines, iter(taken)


def cut_line(line: memoryview) -> Iterator[memoryview]:
    """Cut a line of UTF-8 where `read_utf8` would cut it, but without a copy."""
    stream = io.TextIOWrapper(pa.BufferReader(line), "utf-8")
    steps = [min(LONGEST_LINE, BLOCK_SIZE - done) for done in range(0, BLOCK_SIZE, LONGEST_LINE)]
    while line:
        end = sum(len(stream.read(step).encode()) for step in steps)
        end += len(_rest_of_line(stream).encode())
        yield line[:end]
        line = line[end:]


def _rest_of_line(stream: TextIO) -> str:
    pieces = [stream.readline(LONGEST_LINE)]
    stops = "\n" + _BLANKS
    while pieces[-1] and pieces[-1][-1] not in stops:
        pieces.append(stream.read(1))
        stops += _PUNCTUATION if len(pieces) == LONGEST_LINE else ""
    return "".join(pieces)


def is_within_a_line(split: FileSplit) -> bool:
    """Whether the split lies inside one line, which an earlier split then reads."""
    if not split.start:
        return False
    with split.file.reporting_read_errors(), split.file.open() as source:
        return _next_boundary(source, split.start, split.whole_lines, give_up_at=split.end) is None


@contextmanager
def _open_split(split: FileSplit) -> Iterator[pa.NativeFile]:
    if split.end is None:
        yield split.file.open_stream()
        return
    with split.file.open() as source:
        start = _next_boundary(source, split.start, split.whole_lines, give_up_at=split.end)
        if start is None:  # the split lies within one line, which an earlier one reads
            yield pa.BufferReader(b"")
            return
        end = _next_boundary(source, split.end, split.whole_lines) or start
        stored = source.get_stream(start, max(0, end - start))
        yield pa.BufferedInputStream(stored, _READ_SIZE)


def _next_boundary(
    source: pa.NativeFile, offset: int, whole_lines: bool, give_up_at: int | None = None
) -> int | None:
    """Find the first boundary after an offset. The tasks on both sides find the same one."""
    if offset == 0:
        return 0
    source.seek(offset)
    while ahead := source.read(LONGEST_LINE):
        can_cut = len(ahead) == LONGEST_LINE and not whole_lines  # otherwise the file ends here
        for marks in ("\r\n", _BLANKS, _PUNCTUATION) if can_cut else ("\r\n",):
            if gap := re.search("|".join(marks).encode(), ahead):
                end = offset + gap.end()
                return end + int(source.read_at(2, end - 1) == b"\r\n")  # CRLF is one line end
        offset += len(ahead)
        if whole_lines and give_up_at and offset >= give_up_at:
            return None
    return offset
