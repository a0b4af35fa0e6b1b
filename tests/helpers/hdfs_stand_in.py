"""Local files, with the answers and errors that Arrow's client gives for a real NameNode."""

import errno
import os

from pyarrow import fs

from wordkiln.storage import stores

JAVA_EXCEPTION = 255  # libhdfs's errno for a lost connection, and most other exceptions
_LOCAL = fs.LocalFileSystem()


def _error(number, action):
    return OSError(number, f"{action} failed. Detail: [errno {number}] {os.strerror(number)}")


class Hdfs:
    """Each request to the NameNode asks `drops`, and is lost if that returns True."""

    def __init__(self, monkeypatch):
        self.drops = lambda path: False
        self.is_in_safe_mode = False
        monkeypatch.setitem(stores._opened, ("hdfs://stand-in/", ()), (self, "/"))

    def address(self, path):
        return f"hdfs://stand-in{path}"

    def get_file_info(self, target):
        if isinstance(target, str):
            is_lost = self.drops(target)
            return (
                fs.FileInfo(target, fs.FileType.NotFound)
                if is_lost or ":" in target
                else _LOCAL.get_file_info(target)
            )
        if self.get_file_info(target.base_dir).is_file:
            expectation = "GetFileInfo expects base_dir of selector to be a directory"
            raise OSError(f"{expectation}, but '{target.base_dir}' is a file")
        return self._select(target.base_dir, target)

    def open_input_file(self, path):
        self._request(f"Opening HDFS file '{path}'", path)
        return _LOCAL.open_input_file(path)

    def open_input_stream(self, path, compression, buffer_size):
        self._request(f"Opening HDFS file '{path}'", path)
        return _LOCAL.open_input_stream(path, compression, buffer_size)

    def open_output_stream(self, path, compression, buffer_size):
        self._change(f"Opening HDFS file '{path}'", path)
        return _LOCAL.open_output_stream(path, compression, buffer_size)

    def create_dir(self, path):
        if self.get_file_info(path).type != fs.FileType.Directory:
            self._change("HDFS create directory", path)
            _LOCAL.create_dir(path)

    def delete_dir(self, path):
        self._change("HDFS delete", path)
        _LOCAL.delete_dir(path)

    def delete_file(self, path):
        self._change("HDFS delete", path)
        if not os.path.exists(path):
            raise _error(errno.EIO, "HDFS delete")
        os.unlink(path)

    def move(self, source, target):
        if os.path.exists(target):
            self.delete_file(target)
        self._change("HDFS Rename", source)
        os.rename(source, target)

    def _select(self, folder, selector):
        try:
            children = self._list(folder)
        except OSError:
            if selector.allow_not_found and self.get_file_info(folder).type == fs.FileType.NotFound:
                return []
            raise
        selected = list(children)
        for child in children:
            if selector.recursive and child.type == fs.FileType.Directory:
                selected += self._select(child.path, selector)
        return selected

    def _list(self, path):
        action = "HDFS list directory"
        self._request(action, path)
        if os.path.isfile(path):
            return [_LOCAL.get_file_info(path)]
        try:
            names = os.listdir(path)
        except NotADirectoryError:  # Hadoop 3 raises an AccessControlException
            raise _error(errno.EACCES, action) from None
        except OSError as error:
            raise _error(error.errno, action) from None
        children = _LOCAL.get_file_info([os.path.join(path, name) for name in names])
        return [child for child in children if child.type != fs.FileType.NotFound]

    def _request(self, action, path):
        if ":" in path:
            raise _error(errno.EINVAL, action)
        if self.drops(path):
            raise _error(JAVA_EXCEPTION, action)

    def _change(self, action, path):
        self._request(action, path)
        if self.is_in_safe_mode:
            raise _error(errno.EROFS, action)
