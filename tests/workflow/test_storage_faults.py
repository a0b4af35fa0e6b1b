"""Each storage operation of a command fails once, in a trial of its own."""

import errno
import json
import os
import shutil
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

import wordkiln
from corpora import write_topics
from size_limits import shrink
from wordkiln.engines.local import LocalEngine
from wordkiln.storage.location import Location

# Every call that Location makes to a disk goes through one of these.
OPERATIONS = (
    *("_info", "_scan", "open", "open_mapped", "open_stream"),
    *("_overwrite", "_rename", "_delete", "make_folder"),
)
DELETIONS = ("DELETE", "POST")
WARM = ("train.warm_start=current", "gates.require=change.overlap >= 0")


class Fault:
    """Counts operations, and picks one of them."""

    def __init__(self, number=None):
        self.number, self.seen, self._lock = number, [], threading.Lock()

    def strikes(self, *operation):
        with self._lock:
            self.seen.append(operation)
            return len(self.seen) - 1 == self.number

    @property
    def was_retried(self):
        """The same operation came again, or the deletion that it was a part of."""
        kind, place = self.seen[self.number]
        later = self.seen[self.number + 1 :]
        return (kind, place) in later or any(each[0] in DELETIONS for each in later[:9])

    @property
    def hit_folder_marker(self):
        """After a deletion, Arrow writes an empty object for the parent folder. None is needed."""
        kind, place = self.seen[self.number]
        return kind == "PUT" and place.endswith("/") and self.seen[self.number - 1][0] in DELETIONS


class Disk:
    def __init__(self, folder, monkeypatch):
        self.folder, self.address, self._monkeypatch = folder, str(folder), monkeypatch

    def save(self):
        saved = self.folder.with_name("saved")
        self.folder.mkdir(exist_ok=True)
        shutil.copytree(self.folder, saved)
        return lambda: (shutil.rmtree(self.folder), shutil.copytree(saved, self.folder))

    def files(self):
        found = (file for file in self.folder.rglob("*") if file.is_file())
        return {str(file.relative_to(self.folder)): file.read_bytes() for file in found}

    @contextmanager
    def failing(self, fault):
        def wrap(name, usual):
            def operation(place, *arguments):
                if fault.strikes(name, place.path):
                    raise OSError(errno.EIO, "Input/output error")
                return usual(place, *arguments)

            return operation

        with self._monkeypatch.context() as patch:
            for name in OPERATIONS:
                patch.setattr(Location, name, wrap(name, getattr(Location, name)))
            yield


class Bucket:
    def __init__(self, store):
        self._store, self.address = store, store.address("out")

    def save(self):
        saved = dict(self._store.objects)
        return lambda: setattr(self._store, "objects", dict(saved))

    def files(self):
        found = self._store.objects.items()
        return {key[4:]: content for key, (content, _) in found if not key.endswith("/")}

    @contextmanager
    def failing(self, fault):
        self._store.refuses = fault.strikes
        yield
        self._store.refuses = lambda *_: False


@pytest.fixture(
    params=["disk", pytest.param("bucket", marks=[pytest.mark.integration, pytest.mark.full])]
)
def place(request, output, monkeypatch):
    shrink(monkeypatch, pauses_before_retry=(0, 0))
    # Otherwise the number of operations would depend on how long ago the corpus was written.
    shrink(monkeypatch, clock_tick_ns=-(10**9))
    if request.param == "bucket":
        return Bucket(request.getfixturevalue("store"))
    # Flushes and new threads are slow, and there are hundreds of trials. Other tests cover them.
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr(LocalEngine, "map", lambda _, task, items, *a, **k: [*map(task, items)])
    return Disk(output, monkeypatch)


def served(place):
    try:
        return wordkiln.load(place.address).vectors.tobytes()
    except wordkiln.InputError:
        return None


def outcome(place):
    """The bytes of the current model and of those before it, and what else is kept."""
    files = place.files()
    pointer = json.loads(files["current.json"])
    models = [
        {
            Path(path).name: content
            for path, content in files.items()
            if path.startswith(f"versions/{name}/") and path.endswith(".parquet")
        }
        for name in (pointer["version"], *pointer["earlier"])
    ]
    folders = {path.rpartition("/")[0] for path in files if path.endswith("/manifest.json")}
    return models, len(pointer["withdrawn"]), sorted(folder[-16:] for folder in folders)


@pytest.mark.parametrize(
    "scenario",
    [
        pytest.param("run", marks=pytest.mark.integration),
        pytest.param("warm retrain and retention", marks=pytest.mark.integration),
        "rollback",
    ],
)
def test_no_failed_operation_goes_unnoticed_or_does_harm(
    place, small_run, command, tmp_path, scenario
):
    def act():
        if scenario == "rollback":
            return command("rollback", place.address)
        warm = () if scenario == "run" else (*WARM, "output.keep_versions=1")
        return small_run(place.address, *warm)

    for seed in {"run": (), "rollback": (2, 3, 1)}.get(scenario, (1,)):
        assert small_run(place.address, f"train.seed={seed}")[0] == 0
    if "warm" in scenario:
        write_topics(tmp_path / "corpus" / "new.txt", lines=50)
    restore, before = place.save(), served(place)
    with place.failing(counted := Fault()):
        assert act()[0] == 0
    expected, after = outcome(place), served(place)
    assert after not in (before, None)

    for number in range(len(counted.seen)):
        restore()
        with place.failing(fault := Fault(number)):
            status, _, error = act()
        if isinstance(place, Bucket) and number >= len(fault.seen):  # its count of requests varies
            assert (status, outcome(place)) == (0, expected), error
            continue
        trial = f"{fault.seen[number]}: {error}"
        is_harmless = fault.was_retried or fault.hit_folder_marker
        is_harmless = is_harmless or "report.html still shows an earlier state" in error
        assert status == 1 or (status == 0 and is_harmless), trial
        assert served(place) in ((before, after) if status else (after,)), trial
        if status:
            assert act()[0] == 0, trial
        assert outcome(place) == expected, trial
