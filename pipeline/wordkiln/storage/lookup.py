"""Asks a store what is at a path or in a folder, and confirms each answer of "nothing".

Callers skip, delete and retrain when a file is absent. But Arrow's `get_file_info` also says "not
found" when a request to HDFS fails, and when its search for a folder on GCS fails. A listing does
report such a failure, so a listing has the last word.
"""

import errno
import posixpath

from pyarrow import fs

from wordkiln.storage.stores import Store

_HDFS_TRIES = 3  # two answers differ after a short outage, or if the file was just written
_NOT_A_FOLDER = "to be a directory"  # in Arrow's error for listing a file, which has no errno


def file_info(store: Store, path: str) -> fs.FileInfo:
    """Describe a file or folder. Its type is NotFound only if the store has said so."""
    if store.is_hdfs:
        return _hdfs_file_info(store, path)
    info = store.filesystem.get_file_info(path)
    if store.is_gcs and info.type == fs.FileType.NotFound and _select(store, path, recursive=True):
        return fs.FileInfo(path, fs.FileType.Directory)
    return info


def list_folder(store: Store, path: str, recursive: bool) -> list[fs.FileInfo]:
    """List a folder on a remote store. The list is empty only if it is empty or absent."""
    if store.is_hdfs:
        return _list_hdfs(store, path, recursive)
    if store.is_gcs and not recursive:
        return _gcs_children(store, path)
    return _select(store, path, recursive)


def _select(store: Store, path: str, recursive: bool) -> list[fs.FileInfo]:
    selector = fs.FileSelector(path, allow_not_found=True, recursive=recursive)
    return list(store.filesystem.get_file_info(selector))


def _gcs_children(store: Store, path: str) -> list[fs.FileInfo]:
    """Arrow's flat listing leaves out each folder that has no marker object."""
    children = {}
    for info in _select(store, path, recursive=True):
        name, is_deeper, _ = posixpath.relpath(info.path, path).partition("/")
        folder = fs.FileInfo(posixpath.join(path, name), fs.FileType.Directory)
        children[name, bool(is_deeper) or not info.is_file] = folder if is_deeper else info
    return list(children.values())


def _hdfs_file_info(store: Store, path: str) -> fs.FileInfo:
    for _ in range(_HDFS_TRIES):
        info = store.filesystem.get_file_info(path)
        if info.type != fs.FileType.NotFound or _hdfs_children(store, path) is None:
            return info
    raise OSError(errno.EIO, "HDFS lists this path, but does not describe it", path)


def _list_hdfs(store: Store, path: str, recursive: bool) -> list[fs.FileInfo]:
    """In Arrow's own recursion, a subfolder that was just deleted makes the whole tree absent."""
    children = _hdfs_children(store, path) or []
    if not recursive:
        return children
    descendants = list(children)
    for child in children:
        if child.type == fs.FileType.Directory:
            descendants += _list_hdfs(store, child.path, recursive=True)
    return descendants


def _hdfs_children(store: Store, path: str) -> list[fs.FileInfo] | None:
    """Return None if nothing is at this path, and no children if a file is."""
    try:
        listed = store.filesystem.get_file_info(fs.FileSelector(path, allow_not_found=False))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except PermissionError:  # newer NameNodes also say this of a path that leads through a file
        parent = posixpath.dirname(path)
        if parent == path or _hdfs_file_info(store, parent).type == fs.FileType.Directory:
            raise
        return None
    except OSError as error:
        if error.errno == errno.EINVAL:  # HDFS allows no such name, for example with a colon
            return None
        if error.errno is None and _NOT_A_FOLDER in str(error):
            return []
        error.filename = path  # Arrow's message names none
        raise
    # If Arrow's check for a file fails too, HDFS lists the file as its own child.
    return [info for info in listed if info.path != path]
