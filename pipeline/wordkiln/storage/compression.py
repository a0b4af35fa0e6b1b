"""Decompresses a stream. The file's extension names the codec."""

import io
import lzma
import os
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import IO, Any

import pyarrow as pa

from wordkiln.storage.stores import is_permanent

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CODECS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd", ".zstd": "zstd"}
READ_SIZE = 1 << 20

# Arrow's own decoder refuses windows above 2²⁷ bytes, and `zstd --long=31` writes larger ones.
_ANY_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}
_DAMAGE = (
    *(EOFError, lzma.LZMAError, zlib.error, zstd.ZstdError),
    *(tarfile.TarError, zipfile.BadZipFile),
)


@contextmanager
def damage_as_os_error() -> Iterator[None]:
    """Turn the errors of Python's decoders into an OSError, which Arrow's decoders raise."""
    try:
        yield
    except _DAMAGE as error:
        # zipfile says "not a zip file" whenever it cannot read the file's end, even in an outage.
        if isinstance(error.__context__, OSError) and not is_permanent(error.__context__):
            raise error.__context__ from None
        raise OSError(f"it is cut short or damaged ({error})") from None


def decompressed(stored: pa.NativeFile, codec: str | None) -> pa.NativeFile:
    """Decompress a stream. Closing the result also closes `stored`."""
    if codec == "xz":
        return as_arrow_stream(io.BufferedReader(_XzStreams(stored), READ_SIZE), stored)
    if codec == "zstd":
        return as_arrow_stream(zstd.ZstdFile(stored, options=_ANY_WINDOW), stored)
    return pa.CompressedInputStream(stored, codec) if codec else stored


def open_local_bzip2(path: str) -> pa.NativeFile:
    """Decompress with indexed_bzip2. It is much faster than Arrow, but must be able to seek."""
    return as_arrow_stream(_Bzip2File(path))


def as_arrow_stream(stream: IO[bytes] | io.BufferedIOBase, *others: Any) -> pa.NativeFile:
    """Wrap a Python stream for Arrow. `others` are closed with it."""
    return pa.PythonFile(_Decoded(stream, others), "r")


class _XzStreams(io.RawIOBase):
    """Reads joined xz streams. `LZMAFile` would silently end at padding or at a damaged one."""

    def __init__(self, stored: pa.NativeFile) -> None:
        self._stored = stored
        self._decoder = lzma.LZMADecompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = b""
        while not content:
            packed = b""
            if self._decoder.eof:
                packed = self._decoder.unused_data
                while not (packed := packed.lstrip(b"\0")):
                    if not (packed := self._stored.read(READ_SIZE)):
                        return 0
                self._decoder = lzma.LZMADecompressor()
            elif self._decoder.needs_input and not (packed := self._stored.read(READ_SIZE)):
                raise EOFError("the stream has no end marker")
            content = self._decoder.decompress(packed, len(buffer))
        buffer[: len(content)] = content
        return len(content)


class _Bzip2File(io.BufferedIOBase):
    def __init__(self, path: str) -> None:
        self._stored = open(path, "rb")  # noqa: SIM115 (`close` closes it)
        self._size = os.fstat(self._stored.fileno()).st_size

    @cached_property
    def _decoder(self) -> Any:
        import indexed_bzip2  # imported late because it is large

        return indexed_bzip2.open(self._stored.fileno(), parallelization=1)

    def read(self, size: int | None = -1) -> bytes:
        try:
            content: bytes = self._decoder.read(size)
        except (RuntimeError, ValueError) as error:
            raise EOFError(error) from None
        # The decoder stops without an error at a later stream whose header is damaged.
        if size and not content and self._decoder.tell_compressed() < 8 * self._size:
            raise EOFError("it goes on after the last whole stream")
        return content

    def close(self) -> None:
        if decoder := vars(self).get("_decoder"):
            decoder.close()
        self._stored.close()
        super().close()


class _Decoded(io.BufferedIOBase):
    def __init__(self, stream: IO[bytes] | io.BufferedIOBase, others: tuple[Any, ...]) -> None:
        self._stream = stream
        self._others = others

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        with damage_as_os_error():
            return self._stream.read(-1 if size is None else size)

    def close(self) -> None:
        for stream in (self._stream, *self._others):
            stream.close()
        super().close()
