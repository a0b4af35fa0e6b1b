"""The one gateway to files, for the driver and for tasks."""

import io
import os
import posixpath
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote, urlparse

import pyarrow as pa
from pyarrow import fs

from wordkiln.errors import InputError

Address = str | os.PathLike[str]

_CODECS = {".gz": "gzip", ".bz2": "bz2"}


@dataclass(frozen=True)
class Location:
    """A file or folder, which need not exist. It can be sent to a task."""

    filesystem: fs.FileSystem = field(compare=False)
    path: str

    @classmethod
    def parse(cls, address: Address) -> Self:
        path = os.fspath(address)
        if path.startswith("file://"):
            path = unquote(urlparse(path).path)
        elif scheme := re.match(r"\w+://", path):
            raise InputError(
                f"{scheme[0]} addresses are not supported; use a local or mounted folder"
            )
        return cls(fs.LocalFileSystem(), os.path.abspath(os.path.expanduser(path)))

    def __truediv__(self, name: str) -> "Location":
        return Location(self.filesystem, posixpath.join(self.path, name))

    def __str__(self) -> str:
        return self.path

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> "Location":
        return Location(self.filesystem, posixpath.dirname(self.path))

    @property
    def real_path(self) -> str:
        """The same for every link to one file."""
        return os.path.realpath(self.path)

    @property
    def codec(self) -> str | None:
        return _CODECS.get(posixpath.splitext(self.path)[1].lower())

    @property
    def suffix(self) -> str:
        """The extension in lower case, under any compression: `.txt` for `a.TXT.gz`."""
        plain = posixpath.splitext(self.path)[0] if self.codec else self.path
        return posixpath.splitext(plain)[1].lower()

    def exists(self) -> bool:
        return bool(self._info().type != fs.FileType.NotFound)

    def is_file(self) -> bool:
        return bool(self._info().is_file)

    def is_folder(self) -> bool:
        return bool(self._info().type == fs.FileType.Directory)

    def describe(self) -> "StoredFile":
        """The file as it is now. For paths that the user named."""
        info = self._info()
        if info.type == fs.FileType.NotFound:
            raise InputError(f"{self} does not exist")
        if not info.is_file:
            raise InputError(f"{self} is not a regular file")
        return StoredFile(self, info.size, info.mtime_ns)

    def children(self) -> list["Location"]:
        return sorted((self / info.base_name for info in self._list(recursive=False)), key=str)

    def file_sizes(self) -> dict[str, int]:
        """Every file below this folder, by relative path."""
        files = (info for info in self._list(recursive=True) if info.is_file)
        return {posixpath.relpath(info.path, self.path): info.size for info in files}

    def open(self) -> pa.NativeFile:
        """The stored bytes, with random access."""
        return self.filesystem.open_input_file(self.path)

    def open_mapped(self) -> pa.NativeFile:
        """Like `open`, but reads share the page cache instead of copying it."""
        return pa.memory_map(self.path)

    def open_stream(self) -> pa.NativeFile:
        """The content from start to end, decompressed if the name says so."""
        return self.filesystem.open_input_stream(self.path, compression=self.codec)

    def read_bytes(self) -> bytes:
        with self.open_stream() as stream:
            return bytes(stream.read())

    def read_text(self) -> str:
        """A small UTF-8 file that the user named, with every line ended by \\n."""
        self.describe()
        try:
            return io.TextIOWrapper(io.BytesIO(self.read_bytes()), "utf-8-sig").read()
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise InputError(f"{self}, line {line}: not UTF-8; save the file as UTF-8") from None
        except OSError as error:
            raise InputError(f"cannot read {self}: {error}") from None

    @contextmanager
    def naming_faults(self) -> Iterator[None]:
        """Turn a lasting fault in reading this file into an error that names it."""
        try:
            yield
        except (OSError, pa.ArrowInvalid) as error:
            # Arrow reports a broken file without an errno. Other faults may pass on a retry.
            lasting = isinstance(error, PermissionError | FileNotFoundError)
            if lasting or getattr(error, "errno", None) is None:
                raise InputError(f"cannot read {self}: {error}") from None
            raise

    @contextmanager
    def create(self) -> Iterator[pa.NativeFile]:
        """Write a file that readers see whole or not at all."""
        self.parent.make_folder()
        draft = self.parent / f".{self.name}.{uuid.uuid4().hex}"
        try:
            with self.filesystem.open_output_stream(draft.path, compression=None) as stream:
                yield stream
            self.filesystem.move(draft.path, self.path)
        except BaseException:
            draft.remove()
            raise

    def write_text(self, text: str) -> None:
        with self.create() as stream:
            stream.write(text.encode())

    def make_folder(self) -> None:
        self.filesystem.create_dir(self.path)

    def remove(self) -> None:
        """Delete the file, or the folder and all in it, if it exists."""
        with suppress(FileNotFoundError):
            if self.is_folder():
                self.filesystem.delete_dir(self.path)
            else:
                self.filesystem.delete_file(self.path)

    def _info(self) -> fs.FileInfo:
        return self.filesystem.get_file_info(self.path)

    def _list(self, recursive: bool) -> list[fs.FileInfo]:
        selector = fs.FileSelector(self.path, allow_not_found=True, recursive=recursive)
        return list(self.filesystem.get_file_info(selector))


@dataclass(frozen=True)
class StoredFile:
    """A user's file. It counts as unchanged while these three stay the same."""

    location: Location
    size: int
    modified_ns: int
