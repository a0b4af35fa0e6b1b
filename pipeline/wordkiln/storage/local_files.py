"""Lists and deletes local files. Arrow leaves out broken links, and fails on non-UTF-8 names."""

import os
import shutil
import stat

from wordkiln.storage.stores import is_permanent


def scan(folder: str) -> dict[str, os.stat_result | None]:
    """Return the status of each name in a folder, if there is one. A broken link has None."""
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    statuses: dict[str, os.stat_result | None] = {}
    for name in names:
        path = os.path.join(folder, name)
        try:
            statuses[name] = os.stat(path)
        except OSError as error:
            if os.path.islink(path) and is_permanent(error):
                statuses[name] = None
            elif not isinstance(error, FileNotFoundError):  # else it was just deleted
                raise
    return statuses


def is_broken_link(path: str) -> bool:
    """A link to a share whose server is down is not broken, so that error is raised."""
    if not os.path.islink(path):
        return False
    try:
        os.stat(path)
    except OSError as error:
        if not is_permanent(error):
            raise
        return True
    return False


def delete(path: str) -> None:
    """Delete a file, or a folder and all in it. No link is followed."""
    if stat.S_ISDIR(os.lstat(path).st_mode):
        shutil.rmtree(path)
    else:
        os.unlink(path)
