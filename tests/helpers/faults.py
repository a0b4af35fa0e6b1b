"""Stand-ins for a cluster that run on the real one, with a fault added."""

import builtins
import threading
from pathlib import Path
from unittest import mock

from wordkiln.engines.base import Capacity, Engine
from wordkiln.storage.location import Location


def flip_a_bit(file, place=None):
    content = bytearray(file.read_bytes())
    content[len(content) // 2 if place is None else place] ^= 1
    file.write_bytes(content)


class Killed(BaseException):
    pass


class FaultyCluster:
    # These go through this object's own `map`.
    run_alone, map_gil_bound = Engine.run_alone, Engine.map_gil_bound

    def __init__(self, cluster):
        self.cluster = cluster

    def __getattr__(self, name):
        return getattr(self.cluster, name)


class DiesAfter(FaultyCluster):
    """The driver dies after some Spark jobs, when the last one's files are already written."""

    def __init__(self, cluster, jobs):
        super().__init__(cluster)
        self.jobs = jobs

    def map(self, *arguments, **options):
        results = self.cluster.map(*arguments, **options)
        self.jobs -= 1
        if not self.jobs:
            raise Killed
        return results


class DiesInRound(FaultyCluster):
    """The driver dies when the replicas of a round have written their files."""

    def __init__(self, cluster, number):
        super().__init__(cluster)
        self.number = number

    def map(self, task, *arguments, **options):
        results = self.cluster.map(task, *arguments, **options)
        if getattr(getattr(task, "__self__", None), "number", None) == self.number:
            raise Killed
        return results


class RunsTasksTwice(FaultyCluster):
    """Each task has lost attempts too, on what claims to be a larger machine.

    One ends before the attempt that counts. Another ends after it, and its files appear again as
    the next job starts, as a straggler's would. All their files hold something else.
    """

    capacity = Capacity(cores=5, replica_cores=5, local=True)

    def __init__(self, cluster):
        super().__init__(cluster)
        self.lost, self._late, self._after_their_stage = set(), [], set()

    def map(self, task, *arguments, **options):
        return self._among_lost(task, lambda each: self.cluster.map(each, *arguments, **options))

    def shuffle(self, scatter, items, gather, *arguments, **options):
        return self._among_lost(
            gather, lambda each: self.cluster.shuffle(scatter, items, each, *arguments, **options)
        )

    @property
    def leftovers(self):
        """Lost files that are still there, though they came before their stage had finished."""
        return {file for file in self.lost - self._after_their_stage if file.exists()}

    def _among_lost(self, task, job):
        self._after_their_stage |= {f for f in self._late if any(map(_is_finished, f.parents))}
        for file in self._late:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(b"lost")
        early, results, late = job(_lost(task)), job(task), job(_lost(task))
        self._late = [file for files in late for file in files]
        self.lost.update(*early, *late)
        return results


def _is_finished(folder):
    is_staging = folder.parent.name == "_staging"  # which is deleted when its stage ends
    return not folder.exists() if is_staging else (folder / "manifest.json").exists()


def _lost(task):
    """The task, made to spoil the files that it writes and to return their paths."""

    def attempt(*arguments):  # nested, because Spark's workers cannot import this module
        created, create = [], Location.create

        def recording(file, *arguments, **options):
            created.append(Path(file.path))
            return create(file, *arguments, **options)

        # Tasks may share a process, and a patch applies to all its threads.
        lock = vars(builtins).setdefault("lost_attempt_lock", threading.Lock())
        with lock, mock.patch.object(Location, "create", recording):
            task(*arguments)
        # The lease is renewed by the driver, which may share this process.
        files = [file for file in created if file.exists() and "_turns" not in file.parts]
        for file in files:
            file.write_bytes(b"lost")
        return files

    return attempt
