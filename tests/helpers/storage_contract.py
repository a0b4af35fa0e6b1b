"""What wordkiln needs from a store. A subclass gives the fixture `root`, an unused address."""

import json
import pickle
import threading

import numpy as np
import pytest

import wordkiln
from corpora import write_topics
from faults import Killed
from wordkiln.addresses import within
from wordkiln.storage.lease import acquire_lease
from wordkiln.storage.location import Location
from wordkiln.storage.segments import read_segment, write_segments


def read_until(done, file, seen):
    while not done.is_set():
        try:
            seen.add(file.read_bytes())
        except OSError:  # a store may refuse a read that a write overtakes
            seen.add(b"failed")


class StorageContract:
    @pytest.fixture
    def place(self, root):
        return Location.parse(root)

    def test_a_missing_file_is_missing_in_every_way(self, place):
        file = place / "absent" / "a.txt"
        file.remove()
        assert (file.exists(), file.size_and_time(), file.parent.entries()) == (False, (-1, -1), [])
        with pytest.raises(FileNotFoundError):
            file.read_bytes()
        with pytest.raises(wordkiln.InputError, match="does not exist"):
            file.describe()

    @pytest.mark.parametrize("name", ["plain.txt", "a b+c=été.txt"])
    def test_a_file_is_written_replaced_listed_and_removed(self, place, name):
        file = place / "folder" / name
        for text in ("first", "", "the third"):
            file.write_text(text)
            assert (file.read_bytes(), file.size()) == (text.encode(), len(text))
        assert [entry.file for entry in file.parent.entries()] == [file.describe()]
        assert [(each.location, each.is_folder) for each in place.entries()] == [
            (file.parent, True)
        ]
        file.remove()
        assert (file.exists(), place.file_sizes()) == (False, {})

    def test_removing_a_folder_spares_one_with_a_longer_name(self, place):
        for path in ("a/1", "a/b/2", "ab/3"):
            (place / path).write_text(path)
        (place / "a").remove()
        assert place.file_sizes() == {"ab/3": 4}

    def test_a_failed_write_leaves_the_file_as_it_was(self, place):
        (file := place / "kept").write_text("whole")
        with pytest.raises(Killed), file.create() as stream:  # noqa: PT012
            stream.write(b"half")
            raise Killed
        assert (file.read_bytes(), place.file_sizes()) == (b"whole", {"kept": 5})

    def test_a_reader_never_gets_part_of_a_file_that_is_being_replaced(self, place):
        file, done, seen = place / "pointer", threading.Event(), set()
        file.write_text("old")
        reader = threading.Thread(target=read_until, args=(done, file, seen))
        reader.start()
        while reader.is_alive() and not seen:
            done.wait(0.001)
        for text in ["new", "old"] * 10:
            file.write_text(text)
        done.set()
        reader.join()
        assert b"old" in seen
        assert seen <= {b"old", b"new", b"failed"}

    def test_a_transfer_replaces_its_target(self, place):
        source, target = place / "staging" / "a", place / "version" / "a"
        for text in ("first", "second"):
            source.write_text(text)
            source.transfer(target)
            assert target.read_bytes() == text.encode()

    def test_a_task_reads_ranges_of_a_large_file(self, place):
        arrays = np.random.default_rng(0).random((3, 1_000_000))
        segments = write_segments(place / "large", [[each] for each in arrays])
        sent = pickle.loads(pickle.dumps(place / "large"))
        (found,) = read_segment(sent, segments[1])
        assert np.array_equal(found.view(float), arrays[1])

    def test_one_writer_at_a_time_holds_the_lease(self, place):
        with acquire_lease(place, "run", 0) as lease:
            lease.claim.touch()
            with pytest.raises(wordkiln.WordkilnError, match="is working on"):
                acquire_lease(place, "run", 0).__enter__()
            assert lease.is_held
        with acquire_lease(place, "run", 0) as later:
            assert (later.is_held, lease.is_held) == (True, False)

    def test_a_retrain_a_refused_version_and_a_rollback(
        self, root, place, small_run, command, tmp_path
    ):
        output = within(root, "out")

        def retrain(file, lines, *settings):
            (place / "corpus" / file).write_text(write_topics(tmp_path / file, lines).read_text())
            weekly = ["train.warm_start=current", "train.replicas=2", "output.keep_versions=3"]
            status, _, log = small_run(output, *weekly, *settings, corpus=within(root, "corpus"))
            return status, log, wordkiln.load(output).vectors.tobytes()

        def states():
            listed = json.loads(command("status", output, "--json", "--verify")[1])
            return [each["state"] for each in listed["versions"]]

        (place / "corpus" / "2026_$folder$").write_text("")  # as EMR marks a folder
        first, second = retrain("a.txt", 50), retrain("b.txt", 60)
        assert (first[0], second[0], states()) == (0, 0, ["current", "earlier"]), second[1]
        assert ("(1 tokenized, 1 reused)" in second[1], "warm start" in second[1]) == (True, True)
        assert first[2] != second[2]

        status, _, served = retrain("c.txt", 70, "gates.require=words > 1000")
        assert (status, served, states()) == (3, second[2], ["refused", "current", "earlier"])

        assert command("rollback", output)[0] == 0
        assert wordkiln.load(output).vectors.tobytes() == first[2]
        assert states() == ["refused", "withdrawn", "current"]
