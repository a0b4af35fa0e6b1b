"""Reads a zip or tar archive as a folder: `imdb.tar.gz/train/1.txt` is a `Member`."""

import io
import posixpath
import shutil
import stat
import tarfile
import tempfile
import threading
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, NamedTuple

import pyarrow as pa
from pyarrow import fs

from wordkiln.errors import InputError
from wordkiln.storage.compression import (
    READ_SIZE,
    as_arrow_stream,
    damage_as_os_error,
    decompressed,
)
from wordkiln.storage.location import START_SIZE, Address, Entry, Location
from wordkiln.storage.stored_file import StoredFile
from wordkiln.watchdog import heartbeat

MOST_EXPANSION = 200  # text shrinks about 4 times, and logs 50
ALWAYS_ALLOWED = 256 << 20
MOST_MEMBERS = 1_000_000
_COMPRESSED_TARS = {".tgz": "gzip", ".tbz2": "bz2", ".txz": "xz"}
_UNPACK = "unpack it, and name the files"


def is_archive(file: Location) -> bool:
    suffixes = (".tar",) if file.codec else (".zip", ".tar", *_COMPRESSED_TARS)
    return file.suffix in suffixes and not isinstance(file, Member)


def locate(address: Address | Location) -> Location:
    """Like `Location.parse`, for something to read. Its path may lead into an archive."""
    location = above = address if isinstance(address, Location) else Location.parse(address)
    with location.reporting_read_errors():
        while above.parent != above:
            if is_archive(above := above.parent) and above.is_file():
                return Member(location.store, location.path, above.describe())
    return location


def as_folder(location: Location) -> Location:
    """The root of an archive. Anything else stays as it is."""
    if is_archive(location) and location.is_file():
        return Member(location.store, location.path, location.describe())
    return location


@dataclass(frozen=True)
class Member(Location):
    """A file or folder in an archive. It can only be read, and has the archive's time."""

    archive: StoredFile

    @property
    def real_path(self) -> str:
        return f"{self.archive.location.real_path}/{self._inner}".removesuffix("/")

    @property
    def stored_as(self) -> StoredFile:
        return self.archive

    @property
    def is_sequential(self) -> bool:
        """A tar archive can only be read from its start, so its members are read in order."""
        return _is_tar(self.archive)

    @property
    def position(self) -> int:
        return _listing(self.archive).files[self._inner].position

    def entries(self) -> list[Entry]:
        names = sorted(_listing(self.archive).folders.get(self._inner, ()))
        return [self._entry((self / name)._info()) for name in names]

    def file_sizes(self) -> dict[str, int]:
        prefix = posixpath.join(self._inner, "")
        files = _listing(self.archive).files
        below = (path for path in files if path.startswith(prefix))
        return {path.removeprefix(prefix): files[path].size for path in below}

    def open(self) -> pa.NativeFile:
        """Open a temporary copy of the member, because an archive allows no random access."""
        with self.open_stream() as stream, ExitStack() as on_error:
            copy = on_error.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, copy, READ_SIZE)
            copy.seek(0)
            on_error.pop_all()
        return pa.PythonFile(copy, "r")

    def open_stream(self) -> pa.NativeFile:
        heartbeat()
        with damage_as_os_error():
            stored = as_arrow_stream(_reader.open(self.archive, self._inner))
        if not self.codec:
            return stored
        return as_arrow_stream(_Limited(decompressed(stored, self.codec), self.archive))

    def read_start(self) -> bytes:
        """A tar archive cannot go back, so the start of a compressed member stays unknown."""
        if not self.is_sequential:
            return super().read_start()
        with damage_as_os_error():
            return b"" if self.codec else _reader.peek(self.archive, self._inner)

    @property
    def _inner(self) -> str:
        return self.path[len(self.archive.location.path) + 1 :]

    def _info(self) -> fs.FileInfo:
        files, folders = _listing(self.archive)
        if file := files.get(self._inner):
            time = self.archive.modified_ns
            return fs.FileInfo(self.path, fs.FileType.File, size=file.size, mtime_ns=time)
        kind = fs.FileType.Directory if self._inner in folders else fs.FileType.NotFound
        return fs.FileInfo(self.path, kind)


class _File(NamedTuple):
    position: int
    size: int


class _Listing(NamedTuple):
    files: dict[str, _File]  # by path
    folders: dict[str, set[str]]  # the names in each


@lru_cache(maxsize=4096)
def _listing(archive: StoredFile) -> _Listing:
    """List an archive's members. Neither reader gives more bytes than a member declares."""
    listing = _Listing({}, {"": set()})
    total = 0
    with archive.location.reporting_read_errors(), damage_as_os_error(), _opened(archive) as opened:
        for position, (path, size) in enumerate(_contents(opened)):
            heartbeat()
            _require_within_limit(archive, total := total + (size or 0))
            if position == MOST_MEMBERS:
                raise InputError(f"{archive.location} has over {MOST_MEMBERS:,} members", _UNPACK)
            if size is None:
                continue
            if path in listing.files:
                raise InputError(f"{archive.location} holds {path} twice", _UNPACK)
            listing.files[path] = _File(position, size)
            while path:
                path, name = posixpath.split(path)
                listing.folders.setdefault(path, set()).add(name)
    return listing


def _contents(opened: zipfile.ZipFile | tarfile.TarFile) -> Iterator[tuple[str, int | None]]:
    """Each member's path and size. Folders and links have no size."""
    if isinstance(opened, tarfile.TarFile):
        return ((_plain(info.name), info.size if info.isreg() else None) for info in opened)
    return (
        (_path_of(info), info.file_size if _is_file(info) else None) for info in opened.infolist()
    )


def _is_file(member: zipfile.ZipInfo) -> bool:
    is_link = stat.S_ISLNK(member.external_attr >> 16)
    return not is_link and not member.filename.endswith(("/", "\\"))


def _path_of(member: zipfile.ZipInfo) -> str:
    """Return a member's path. The zip programs of Linux and macOS write UTF-8 unannounced."""
    with suppress(UnicodeError):
        return _plain(member.filename.encode("cp437").decode())
    return _plain(member.filename)


def _plain(name: str) -> str:
    """Remove `./` and `../` from a path, and replace the backslashes of Windows."""
    return posixpath.normpath("/" + name.replace("\\", "/")).lstrip("/")


def _require_within_limit(archive: StoredFile, size: int) -> None:
    if size > max(ALWAYS_ALLOWED, MOST_EXPANSION * archive.size):
        cause = f"{archive.location} expands to over {MOST_EXPANSION} times its size"
        raise InputError(cause, f"if that is right, {_UNPACK}")


class _Limited(io.BufferedIOBase):
    """A member that is itself compressed declares no size, so it is counted as it is read."""

    def __init__(self, stream: pa.NativeFile, archive: StoredFile) -> None:
        self._stream = stream
        self._archive = archive
        self._size = 0

    def read(self, size: int | None = -1) -> bytes:
        content = bytes(self._stream.read(size))
        self._size += len(content)
        _require_within_limit(self._archive, self._size)
        return content

    def close(self) -> None:
        self._stream.close()
        super().close()


def _is_tar(archive: StoredFile) -> bool:
    return archive.location.suffix != ".zip"


@contextmanager
def _opened(archive: StoredFile) -> Iterator[zipfile.ZipFile | tarfile.TarFile]:
    file = archive.location
    if not _is_tar(archive):
        with io.BufferedReader(file.open(), READ_SIZE) as stored, zipfile.ZipFile(stored) as opened:
            yield opened
        return
    with (
        decompressed(file.open_stream(), _COMPRESSED_TARS.get(file.suffix)) as stream,
        tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16, tarinfo=_Header) as opened_tar,
    ):
        yield opened_tar
        while stream.read(READ_SIZE):  # the checksum of the compression comes last
            pass


class _Header(tarfile.TarInfo):
    """tarfile takes a damaged or missing header for the archive's end, and drops the rest."""

    @classmethod
    def fromtarfile(cls, tarfile_: tarfile.TarFile) -> "_Header":
        try:
            return super().fromtarfile(tarfile_)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            raise  # the block of zeros at the real end
        except tarfile.HeaderError as error:
            raise tarfile.ReadError(error) from None


class _Reader(threading.local):
    """Keeps a thread's last archive open, so that reading its members in order takes one pass."""

    def __init__(self) -> None:
        self._archive: StoredFile | None = None
        self._stack = ExitStack()
        self._unread: dict[tuple[StoredFile, str], IO[bytes]] = {}  # the member of the last `peek`

    def peek(self, archive: StoredFile, path: str) -> bytes:
        """Return the start of a tar archive's member. The next `open` gets all of it."""
        stream = self.open(archive, path)
        assert isinstance(stream, io.BufferedReader)
        self._unread = {(archive, path): stream}
        return stream.peek(START_SIZE)[:START_SIZE]

    def open(self, archive: StoredFile, path: str) -> IO[bytes]:
        stream = self._unread.get((archive, path))
        self._unread = {}
        if stream:
            return stream
        try:
            if archive == self._archive and (stream := self._find(path)):
                return stream
            self._start(archive)
            if stream := self._find(path):
                return stream
            raise FileNotFoundError(f"the archive has no file {path}")
        except BaseException:
            self._archive = None
            raise

    def _start(self, archive: StoredFile) -> None:
        self._stack.__exit__(GeneratorExit, GeneratorExit(), None)  # without reading to the end
        self._archive = archive
        self._opened = self._stack.enter_context(_opened(archive))
        self._passed: set[str] = set()
        if isinstance(self._opened, zipfile.ZipFile):
            self._by_path = {_path_of(info): info for info in self._opened.infolist()}

    def _find(self, path: str) -> IO[bytes] | None:
        if isinstance(self._opened, zipfile.ZipFile):
            try:
                return self._opened.open(self._by_path[path]) if path in self._by_path else None
            except RuntimeError as error:  # a password, or a method that Python lacks
                reason = "it is encrypted" if "password" in str(error) else error
                raise OSError(f"{reason}; {_UNPACK}") from None
        while path not in self._passed and (member := self._opened.next()):
            heartbeat()
            if member.isreg():
                self._passed.add(_plain(member.name))
                if path in self._passed:
                    return self._opened.extractfile(member)
        return None


_reader = _Reader()
