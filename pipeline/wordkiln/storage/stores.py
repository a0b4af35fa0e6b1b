"""The stores that an address can name: how each is opened, and what its errors mean."""

import errno
import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self, TypeVar
from urllib.parse import parse_qsl, urlsplit

from pyarrow import fs

from wordkiln.addresses import Remote
from wordkiln.storage import azure_client, s3_client
from wordkiln.watchdog import heartbeat, note_jvm

Result = TypeVar("Result")

_AZURE = ("abfs", "abfss")
_GCS = ("gs", "gcs")
_HDFS = ("hdfs", "viewfs")
_OBJECT_STORES = ("s3", *_GCS, *_AZURE)  # they have no folders, and no rename
_SENT_VARIABLES = {"s3": s3_client.VARIABLES} | dict.fromkeys(_AZURE, azure_client.KEY_VARIABLES)

_PERMANENT_ERRNOS = (errno.EROFS, errno.ENAMETOOLONG, errno.ELOOP)
_HDFS_FAULT = re.compile(r"\bHDFS [\w ]+ failed|Opening HDFS file|Calling GetPathInfo")
_STORE_FAULT = re.compile(f"AWS Error|google::cloud::Status|Azure Error|{_HDFS_FAULT.pattern}")
_STORE_REFUSAL = re.compile(
    "ACCESS_DENIED|NO_SUCH_BUCKET|INVALID_ACCESS_KEY|SIGNATURE_DOES_NOT"
    "|PERMISSION_DENIED|UNAUTHENTICATED"
    "|AuthenticationFailed|Authorization(?:Failure|PermissionMismatch)|ContainerNotFound"
)
# The code is empty if no reply came, or if a gateway replied.
_AZURE_BUSY = r"Azure Error: \[(ServerBusy|InternalError|OperationTimedOut|)\] (?!4)"
# S3's client reads an error's text into the buffer for the file, which may be too small for it.
_S3_ERROR_UNREAD = "Failed to flush response stream"
_GIVEN_UP_EARLY = re.compile(f"{_AZURE_BUSY}|{_S3_ERROR_UNREAD}")
_PAUSES = (0, 1, 2, 4, 8, 16, 32)  # seconds
_PATIENCE_SECONDS = 90

_Variables = tuple[tuple[str, str], ...]
_opened: dict[tuple[str, _Variables], tuple[fs.FileSystem, str]] = {
    ("", ()): (fs.LocalFileSystem(), "")
}


@dataclass(frozen=True)
class Store:
    """An address and its credentials, from which each process opens its own file system.

    A pickled file system would not do. Azure's forgets how it logs in, and S3's its environment.
    """

    uri: str = field(default="", repr=False)  # empty for the local disk
    shown: str = ""
    root: str = ""  # the path at which the address's own path starts
    variables: _Variables = field(default=(), repr=False)

    @classmethod
    def at(cls, remote: Remote) -> Self:
        names = _SENT_VARIABLES.get(_scheme(remote.root), ())
        variables = tuple((name, os.environ[name]) for name in names if os.environ.get(name))
        _, root = _open_once(remote.root, variables)
        return cls(remote.root, remote.shown, root, variables)

    @property
    def filesystem(self) -> fs.FileSystem:
        filesystem, _ = _open_once(self.uri, self.variables)
        return filesystem

    @property
    def has_objects(self) -> bool:
        return _scheme(self.uri) in _OBJECT_STORES

    @property
    def is_gcs(self) -> bool:
        return _scheme(self.uri) in _GCS

    @property
    def is_hdfs(self) -> bool:
        return _scheme(self.uri) in _HDFS

    @property
    def empties_before_upload(self) -> bool:
        """Whether opening a file for writing already replaces it with an empty one."""
        return _scheme(self.uri) in _AZURE


def patiently(request: Callable[..., Result], *arguments: object) -> Result:
    """Make a request that is safe to repeat, and repeat it if the client gives up too early.

    Azure's client retries for only 6 seconds, and Arrow has no option for that. S3's client does
    not retry a read of a few bytes at all.
    """
    pauses = list(_PAUSES)
    deadline = time.monotonic() + _PATIENCE_SECONDS  # the request may be patient itself
    while True:
        heartbeat()
        try:
            return request(*arguments)
        except OSError as error:
            if not pauses or time.monotonic() > deadline or not _GIVEN_UP_EARLY.search(str(error)):
                raise
        time.sleep(pauses.pop(0))


def is_corruption(error: Exception) -> bool:
    """Whether the file itself is corrupt. Arrow reports that without an errno."""
    return not getattr(error, "errno", None) and not _STORE_FAULT.search(str(error))


def is_permanent(error: Exception) -> bool:
    """Whether a retry cannot help. A store that is busy or unreachable is worth another try."""
    wrong_place = PermissionError | FileNotFoundError | NotADirectoryError | IsADirectoryError
    if isinstance(error, wrong_place):
        return True
    if _HDFS_FAULT.search(str(error)):  # even "read-only": a NameNode is so while it starts
        return getattr(error, "errno", None) == errno.EINVAL  # a name that HDFS does not allow
    if getattr(error, "errno", None) in _PERMANENT_ERRNOS:
        return True
    return is_corruption(error) or bool(_STORE_REFUSAL.search(str(error)))


def _scheme(uri: str) -> str:
    return uri.partition(":")[0]


def _open_once(uri: str, variables: _Variables) -> tuple[fs.FileSystem, str]:
    if (uri, variables) not in _opened:
        _opened[uri, variables] = _open(uri, variables)
    return _opened[uri, variables]


def _open(uri: str, variables: _Variables) -> tuple[fs.FileSystem, str]:
    if _scheme(uri) in _AZURE:
        return azure_client.open_azure(uri, variables[0][1] if variables else None)
    if _scheme(uri) in _HDFS:
        note_jvm()
    if uri.startswith("hdfs:///"):  # Arrow takes only this name for Hadoop's fs.defaultFS
        options = dict(parse_qsl(urlsplit(uri).query))
        login = {name: options[name] for name in ("user", "kerb_ticket") if name in options}
        return fs.HadoopFileSystem("default", 0, **login), "/"
    if _scheme(uri) == "s3":
        filesystem, root = s3_client.open_s3(uri, dict(variables))
    else:
        filesystem, root = fs.FileSystem.from_uri(uri)
    return filesystem, root.rstrip("/") or "/"
