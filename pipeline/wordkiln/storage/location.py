"""All file access, on the driver and in tasks, goes through `Location`."""

import errno
import io
import math
import os
import posixpath
import shutil
import stat
import tempfile
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
from pyarrow import fs

from wordkiln.addresses import checked_path
from wordkiln.errors import InputError, WordkilnError
from wordkiln.storage import durability, local_files
from wordkiln.storage.compression import READ_SIZE, decompressed, open_local_bzip2
from wordkiln.storage.lookup import file_info, list_folder
from wordkiln.storage.store_path import Address, StorePath
from wordkiln.storage.stores import is_permanent, patiently
from wordkiln.storage.uploads import uploading
from wordkiln.watchdog import heartbeat

__all__ = ["Address", "Entry", "Identity", "Location", "StoredFile"]

START_SIZE = 8192
_BLOCK = 1 << 20
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_LARGEST_COPY = 5 * 10**9  # the most bytes that S3 copies in one request
_PAUSES_BEFORE_RETRY = (0.02, 0.5)  # seconds
_FOLDER_MARKER = "_$folder$"  # EMR ends the name of an empty object with this, for each folder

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


class Entry(NamedTuple):
    """An entry in a folder's listing."""

    location: "Location"
    is_folder: bool
    file: StoredFile | None  # set for a regular file; a broken link is neither file nor folder


@dataclass(frozen=True)
class Location(StorePath):
    """A file or folder, which need not exist. It can be sent to a task."""

    @property
    def filesystem(self) -> fs.FileSystem:
        return self.store.filesystem

    @property
    def is_link(self) -> bool:
        return self.is_local and os.path.islink(self.path)

    @property
    def real_path(self) -> str:
        """The path with links resolved, which is the same for every link to one file."""
        return os.path.realpath(self.path) if self.is_local else str(self)

    @property
    def stored_as(self) -> StoredFile | None:
        """The archive that holds this file, if any."""
        return None

    def contains(self, other: "Location") -> bool:
        return f"{other.real_path}/".startswith(f"{self.real_path}/")

    def exists(self) -> bool:
        return bool(self._info().type != fs.FileType.NotFound)

    def is_file(self) -> bool:
        return bool(self._info().is_file)

    def is_folder(self) -> bool:
        return bool(self._info().type == fs.FileType.Directory)

    def require_reachable(self) -> None:
        """Reject an invalid path or a broken link. An unmounted folder must not look empty."""
        try:
            checked_path(self.path)
        except ValueError as error:
            raise InputError(f"{self} {error}", "rename it") from None
        if self.is_local and local_files.is_broken_link(self.path):
            cause = f"{self} is a link to {os.readlink(self.path)}, which cannot be reached"
            raise InputError(cause, "mount that, or remove the link")

    def describe(self) -> StoredFile:
        """Return the size and time of a file that the user named, or raise an InputError."""
        self.require_reachable()
        with self.reporting_read_errors():
            info = self._info()
        if info.type == fs.FileType.NotFound:
            raise InputError(f"{self} does not exist")
        if not info.is_file:
            raise InputError(f"{self} is not a regular file")
        return StoredFile(self, info.size, _modified_ns(info, self), self._changed_ns())

    def size(self) -> int:
        """The size of a file that was just written. If it is missing, the storage has failed."""
        if not (info := self._info()).is_file:
            raise FileNotFoundError(errno.ENOENT, "Written, but not there", str(self))
        return int(info.size)

    def size_and_time(self) -> tuple[int, int]:
        """Both are -1 for a missing file."""
        info = self._info()
        return (info.size, _modified_ns(info, self)) if info.is_file else (-1, -1)

    @property
    def read_size(self) -> int:
        """A store is slow to answer. A local block should stay in the processor's cache."""
        return _BLOCK // 4 if self.is_local else 8 * _BLOCK

    def crc32(self) -> int:
        checksum = 0
        with self.open() as source:
            while block := source.read_buffer(self.read_size):
                checksum = zlib.crc32(block, checksum)
        return checksum

    def entries(self) -> list[Entry]:
        """List this folder, sorted by name. One request gives all the sizes and times."""
        listed = self._scan() if self.is_local else map(self._entry, self._list(recursive=False))
        entries = (entry for entry in listed if not entry.location.name.endswith(_FOLDER_MARKER))
        return sorted(entries, key=lambda entry: entry.location.name)

    def children(self) -> list["Location"]:
        return [entry.location for entry in self.entries()]

    def file_sizes(self) -> dict[str, int]:
        """The size of every file below this folder, by relative path."""
        if not self.is_local:
            files = (info for info in self._list(recursive=True) if info.is_file)
            return {posixpath.relpath(info.path, self.path): info.size for info in files}
        sizes: dict[str, int] = {}
        for child, is_folder, file in self.entries():
            if is_folder:
                sizes |= {f"{child.name}/{path}": size for path, size in child.file_sizes().items()}
            elif file:
                sizes[child.name] = file.size
        return sizes

    def free_bytes(self) -> int | None:
        """The free space on this location's disk, or None on a remote store."""
        if not self.is_local:
            return None
        return shutil.disk_usage(self.path).free if self.exists() else self.parent.free_bytes()

    def open(self) -> pa.NativeFile:
        """Open the stored bytes for random access."""
        return patiently(self.filesystem.open_input_file, self.path)

    def open_mapped(self) -> pa.NativeFile:
        """Like `open`, but local reads share the page cache instead of copying it.

        Read it with `read_buffer`. Arrow's IPC reader hands reads to its I/O threads and waits with
        no time limit, so one lost wake-up (glibc bug 25847) would hang the task.
        """
        heartbeat()
        return pa.memory_map(self.path) if self.is_local else self.open()

    def open_stream(self) -> pa.NativeFile:
        """Open the content as a stream, decompressed according to the file's extension."""
        heartbeat()
        if self.codec == "bz2" and self.is_local:
            return open_local_bzip2(self.path)
        buffer_size = READ_SIZE if self.codec else None  # decoders make small reads
        stored = patiently(self.filesystem.open_input_stream, self.path, None, buffer_size)
        return decompressed(stored, self.codec)

    def read_start(self) -> bytes:
        """Read up to START_SIZE bytes of the content, to see what kind of file this is."""
        return patiently(self._read_start)

    def require_no_pointer(self, start: bytes) -> None:
        if start.startswith(_LFS_POINTER):
            raise InputError(f"{self} is a Git LFS pointer, not the file", "run: git lfs pull")

    def read_bytes(self) -> bytes:
        return patiently(self._read_beyond, math.inf)

    def read_limited(self, limit: int) -> bytes:
        """Read a file that the user named. The limit also applies after decompression."""
        if self.describe().size <= limit:
            with self.reporting_read_errors():
                content = patiently(self._read_beyond, limit)
            self.require_no_pointer(content)
            if len(content) <= limit:
                return content
        raise InputError(f"{self} is over {limit >> 20:,} MB, too large for a file of its kind")

    def read_text(self, limit: int = 1 << 30) -> str:
        """Like `read_limited`, but decode UTF-8 and end every line with \\n."""
        try:
            return io.TextIOWrapper(io.BytesIO(self.read_limited(limit)), "utf-8-sig").read()
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise InputError(f"{self}, line {line}: not UTF-8", "save the file as UTF-8") from None

    @contextmanager
    def reporting_read_errors(self) -> Iterator[None]:
        """Turn a permanent error in reading this file into an InputError that names the file."""
        try:
            yield
        except UnicodeDecodeError:  # Arrow decodes names without a check of its own
            raise InputError(f"cannot read {self}: a name in it is damaged") from None
        except (OSError, pa.ArrowException) as error:
            if is_permanent(error):
                is_packed = self.codec or self.suffix in (".zip", ".tar", ".tgz")
                if is_packed and not self.stored_as:  # a pointer fails to unpack
                    with suppress(OSError, pa.ArrowException), self.open() as stored:
                        self.require_no_pointer(stored.read(len(_LFS_POINTER)))
                raise InputError(f"cannot read {self}: {error}") from None
            raise

    @contextmanager
    def create(self, durable: bool = False) -> Iterator[pa.NativeFile]:
        """Write a file atomically, so that readers see all of it or nothing.

        With `durable`, that also holds after a power cut, and a finished write outlasts one.
        """
        draft = self.parent / f".{self.name[:40]}.{uuid.uuid4().hex}"
        if self._is_object:
            writing = uploading(self.store, self.path, draft.name)
        else:
            writing = self._replacing_with(draft, flushes=durable and self.is_local)
        try:
            with writing as stream:
                yield stream
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            folder = tempfile.gettempdir() if self._is_object else self.parent
            advice = "free some space, then repeat the command to resume"
            raise WordkilnError(f"the disk of {folder} is full", advice) from error

    def transfer(self, target: "Location") -> None:
        """Move or copy this file within its store. The original may or may not remain."""
        if not self._is_object:
            target.parent.make_folder()
            try:
                return self._rename(target)
            except OSError as error:
                if error.errno != errno.EXDEV:  # a link leads to another disk
                    raise
        elif self.size() <= _LARGEST_COPY:
            patiently(self.filesystem.copy_file, self.path, target.path)
            return None
        with self.open() as source, target.create() as stream:
            return shutil.copyfileobj(source, stream, 8 * _BLOCK)

    def write_text(self, text: str, durable: bool = False) -> None:
        with self.create(durable) as stream:
            stream.write(text.encode())

    def flush(self) -> None:
        """Make this file, or this folder and all below it, outlast a power cut. It must exist.

        A remote store is left alone, as it answers for a file once the file is closed.
        """
        if self.is_local:
            durability.flush_tree(self.path)
            durability.flush_folder(self.parent.path)

    def touch(self) -> None:
        """Write an empty file in place. On HDFS, `create` would remove it for a moment."""
        self.parent.make_folder()
        patiently(lambda: self._overwrite().close())

    def make_folder(self) -> None:
        if not self._is_object:
            self.filesystem.create_dir(self.path)

    def remove(self) -> None:
        """Delete the file, or the folder and all in it, if it exists. No link is followed."""
        for pause in _PAUSES_BEFORE_RETRY:  # a late task may be writing there
            with suppress(OSError):
                return self._delete()
            time.sleep(pause)
        return self._delete()

    @property
    def _is_object(self) -> bool:
        return self.store.has_objects

    def _read_start(self) -> bytes:
        with self.open_stream() as stream:
            return bytes(stream.read(START_SIZE))

    def _read_beyond(self, limit: float) -> bytes:
        """Read to the end, or until there are more bytes than the limit."""
        content = io.BytesIO()
        with self.open_stream() as stream:
            while content.tell() <= limit and (block := stream.read(8 * _BLOCK)):
                content.write(block)
        return content.getvalue()

    def _delete(self) -> None:
        with suppress(FileNotFoundError, NotADirectoryError):
            if self.is_local:
                local_files.delete(self.path)
            elif (kind := self._info().type) == fs.FileType.Directory:
                patiently(self.filesystem.delete_dir, self.path)
            elif kind != fs.FileType.NotFound:  # HDFS has no distinct error for a missing file
                patiently(self.filesystem.delete_file, self.path)

    @contextmanager
    def _replacing_with(self, draft: "Location", flushes: bool) -> Iterator[pa.NativeFile]:
        changed_folders = durability.folders_changed_by_creating(self.path) if flushes else []
        try:
            self.parent.make_folder()
            with draft._overwrite() as stream:
                yield stream
            if flushes:
                durability.flush_file(draft.path)
            draft._rename(self)
        except BaseException:
            with suppress(OSError):
                draft.remove()
            raise
        for folder in changed_folders:
            durability.flush_folder(folder)

    def _overwrite(self) -> pa.NativeFile:
        heartbeat()
        return self.filesystem.open_output_stream(self.path, None, buffer_size=_BLOCK // 4)

    def _rename(self, target: "Location") -> None:
        self.filesystem.move(self.path, target.path)

    def _info(self) -> fs.FileInfo:
        return patiently(file_info, self.store, self.path)

    def _entry(self, info: fs.FileInfo) -> Entry:
        child = self / info.base_name
        if not info.is_file:
            return Entry(child, info.type == fs.FileType.Directory, None)
        file = StoredFile(child, info.size, _modified_ns(info, child), child._changed_ns())
        return Entry(child, False, file)

    def _changed_ns(self) -> int:
        if archive := self.stored_as:
            return archive.changed_ns
        return os.stat(self.path).st_ctime_ns if self.is_local else 0

    def _scan(self) -> list[Entry]:
        entries = []
        for name, status in local_files.scan(self.path).items():
            child = self / name
            file = None
            if status and stat.S_ISREG(status.st_mode):
                file = StoredFile(child, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            is_folder = status is not None and stat.S_ISDIR(status.st_mode)
            entries.append(Entry(child, is_folder, file))
        return entries

    def _list(self, recursive: bool) -> list[fs.FileInfo]:
        return patiently(list_folder, self.store, self.path, recursive)


def _modified_ns(info: fs.FileInfo, file: Location) -> int:
    """A store may give milliseconds in a listing, and only seconds for a single file."""
    return int(info.mtime_ns if file.is_local else info.mtime_ns // 10**9 * 10**9)
