"""A version is on the disk before the pointer names it, and before anything is deleted."""

import os

import pytest

import wordkiln
from corpora import folder
from wordkiln.errors import RefusedError
from wordkiln.storage.location import Location


class Disk:
    """Records the inodes that were flushed when the pointer moved, and when a version went."""

    def __init__(self, monkeypatch):
        self.flushed, self.at_pointer, self.at_deletion = set(), None, None
        fsync, rename, remove = os.fsync, Location._rename, Location.remove

        def flushing(descriptor):
            self.flushed.add(os.fstat(descriptor).st_ino)
            fsync(descriptor)

        def renaming(source, target):
            if target.name == "current.json":
                self.at_pointer = set(self.flushed)
            self.flushed.discard(os.stat(target.parent.path).st_ino)
            rename(source, target)

        def removing(place):
            if self.at_pointer and not self.at_deletion and "/versions/" in place.path:
                self.at_deletion = set(self.flushed)
            remove(place)

        monkeypatch.setattr(os, "fsync", flushing)
        monkeypatch.setattr(Location, "_rename", renaming)
        monkeypatch.setattr(Location, "remove", removing)


def unflushed(flushed, output, version):
    record = max(output.glob("_publications/*.json"))
    needed = [version, *version.rglob("*"), version.parent, record, record.parent]
    needed.append(output / "current.json")
    return [path for path in needed if path.stat().st_ino not in flushed]


def test_a_publication_is_flushed_before_retention_deletes(run, output, monkeypatch):
    run("export")
    disk = Disk(monkeypatch)
    version = folder(run("export", {"train.seed": 2, "output.keep_versions": 1}))
    assert unflushed(disk.at_pointer, output, version) == []
    assert output.stat().st_ino in disk.at_deletion


def test_a_version_that_a_rollback_publishes_is_flushed(run, output, monkeypatch):
    with pytest.raises(RefusedError):
        run("export", {"gates.require": "words > 999"})
    (version,) = output.glob("versions/*")
    disk = Disk(monkeypatch)
    wordkiln.OutputFolder(output).rollback(version.name)
    # The report is written again after the pointer.
    assert unflushed(disk.at_pointer, output, version) == [version / "report.html"]
