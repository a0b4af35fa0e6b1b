"""What is flushed to the disk, and in which order, so that a power cut loses nothing."""

import errno
import os
from unittest.mock import Mock

import pytest

from wordkiln import WordkilnError
from wordkiln.storage.location import Location


@pytest.fixture
def flushed(monkeypatch):
    """For each flush, the inode and what it held then: a file's bytes, or a folder's names."""
    events = []

    def record(descriptor):
        try:
            content = sorted(os.listdir(descriptor))
        except NotADirectoryError:
            content = os.pread(descriptor, 100, 0)
        events.append((os.fstat(descriptor).st_ino, content))

    monkeypatch.setattr(os, "fsync", record)
    return events


def inode(path):
    return path.stat().st_ino


def test_a_durable_write_flushes_the_content_and_then_every_new_name(tmp_path, flushed):
    file = tmp_path / "new" / "newer" / "a"
    Location.parse(file).write_text("text", durable=True)
    assert flushed == [
        (inode(file), b"text"),
        (inode(file.parent), ["a"]),
        (inode(tmp_path / "new"), ["newer"]),
        (inode(tmp_path), ["new"]),
    ]


@pytest.mark.parametrize(("number", "error"), [(errno.EIO, OSError), (errno.ENOSPC, WordkilnError)])
def test_a_file_that_cannot_be_flushed_replaces_nothing(tmp_path, monkeypatch, number, error):
    (tmp_path / "a").write_text("old")
    monkeypatch.setattr(os, "fsync", Mock(side_effect=OSError(number, os.strerror(number))))
    with pytest.raises(error, match=str(tmp_path)):
        Location.parse(tmp_path / "a").write_text("new", durable=True)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a": "old"}


def test_a_file_system_that_has_no_flush_can_still_be_written(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", Mock(side_effect=OSError(errno.EINVAL, "Invalid argument")))
    Location.parse(tmp_path / "a").write_text("new", durable=True)
    Location.parse(tmp_path).flush()
    assert (tmp_path / "a").read_text() == "new"


def test_a_folder_is_flushed_with_all_below_it_and_with_its_own_name(tmp_path, flushed):
    version = tmp_path / "version"
    (version / "parts").mkdir(parents=True)
    inside = [version / "parts" / "0", version / "manifest"]
    for file in (*inside, tmp_path / "outside"):
        file.touch()
    (version / "link").symlink_to(tmp_path / "outside")
    Location.parse(version).flush()
    expected = [*inside, version / "parts", version, tmp_path]
    assert sorted(number for number, _ in flushed) == sorted(map(inode, expected))


def test_flushing_a_missing_folder_is_an_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        Location.parse(tmp_path / "none").flush()


def test_neither_an_ordinary_write_nor_an_upload_waits_for_the_disk(tmp_path, store, flushed):
    Location.parse(tmp_path / "a").write_text("text")
    remote = Location.parse(store.address("a"))
    remote.write_text("text", durable=True)
    remote.flush()
    assert (store.objects["a"][0], flushed) == (b"text", [])
