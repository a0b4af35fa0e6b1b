"""Flushing local files to the disk, so that they outlast a power cut or a crash of the system."""

import errno
import os

from wordkiln.watchdog import heartbeat

# Some network and FUSE file systems cannot flush a folder, and a few not even a file.
_UNSUPPORTED = (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS)
# A folder may also let a user add files without letting them open it.
_UNSUPPORTED_FOR_FOLDERS = (*_UNSUPPORTED, errno.EBADF, errno.EACCES, errno.EPERM)


def flush_file(path: str) -> None:
    """Flush a file's content. Its name is flushed with its folder."""
    _fsync(path, _UNSUPPORTED)


def flush_folder(path: str) -> None:
    """Flush the names in a folder, but not the files that they name."""
    _fsync(path, _UNSUPPORTED_FOR_FOLDERS)


def flush_tree(path: str) -> None:
    """Flush a file, or a folder and all below it. Links below the folder are not followed."""
    if not os.path.isdir(path):
        return flush_file(path)
    for entry in list(os.scandir(path)):
        if entry.is_dir(follow_symlinks=False) or entry.is_file(follow_symlinks=False):
            flush_tree(entry.path)
    return flush_folder(path)


def folders_changed_by_creating(path: str) -> list[str]:
    """List the file's folder, and those above it that get a new name when it is made."""
    folders = [os.path.dirname(path)]
    while not os.path.exists(folders[-1]):
        folders.append(os.path.dirname(folders[-1]))
    return folders


def _fsync(path: str, tolerated: tuple[int, ...]) -> None:
    heartbeat()
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in tolerated:
            raise OSError(error.errno, error.strerror, path) from None  # fsync names no file
