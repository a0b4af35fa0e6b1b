"""An object store that refuses a write, the draft of an upload, and the memory that it takes."""

import errno
import json
import os
import zlib

import numpy as np
import pytest

import wordkiln
from peak_memory import needs_linux, printed_numbers
from size_limits import shrink
from wordkiln.storage.location import Location


@pytest.fixture
def train(store, small_run):
    return lambda seed: small_run(store.address("out"), f"train.seed={seed}")


def refuse_put(store, part_of_key):
    store.refuses = lambda method, key: method == "PUT" and part_of_key(key)


def served(store):
    """What wordkiln's readers get, which is what current.json names."""
    name = json.loads(store.objects["out/current.json"][0])["version"]
    vectors = wordkiln.load(store.address("out")).vectors
    assert np.array_equal(vectors, wordkiln.load(store.address(f"out/versions/{name}")).vectors)
    return name


@pytest.mark.parametrize(
    "refused",
    [
        lambda key: "/versions/" in key and key.endswith("/manifest.json"),
        lambda key: key.endswith(".rows"),
        lambda key: key.endswith("/current.json"),
    ],
    ids=["manifest", "shard", "pointer"],
)
def test_a_refused_upload_fails_the_run_and_readers_keep_their_version(store, train, refused):
    assert train(1)[0] == 0
    before = served(store)
    refuse_put(store, refused)
    status, _, error = train(2)
    assert (status, served(store)) == (1, before)
    assert "refused" in error.splitlines()[-1]

    store.refuses = lambda *_: False
    assert train(2)[0] == 0
    assert served(store) > before


def test_a_refused_rollback_changes_nothing_and_its_repeat_goes_back_once(store, train, command):
    names = [train(seed) and served(store) for seed in (1, 2, 3)]
    refuse_put(store, lambda key: key.endswith("/current.json"))
    assert (command("rollback", store.address("out"))[0], served(store)) == (1, names[2])

    store.refuses = lambda *_: False
    del store.objects["out/current.json"]  # the log must not have kept the rollback either
    assert json.loads(command("status", store.address("out"), "--json")[1])["current"] == names[2]
    assert (command("rollback", store.address("out"))[0], served(store)) == (0, names[1])


@pytest.mark.parametrize("request_number", range(5))
def test_a_refused_part_of_a_large_file_leaves_the_object_as_it_was(
    store, monkeypatch, request_number
):
    shrink(monkeypatch, upload_bytes_at_once=12 << 20)
    file, methods = Location.parse(store.address("large")), []
    file.write_text("whole")
    # They start the upload, send its three parts, and complete it.
    store.refuses = lambda method, _: methods.append(method) or len(methods) == request_number + 1
    with pytest.raises(OSError, match="refused"), file.create() as stream:
        stream.write(bytes(25 << 20))
    assert store.objects["large"][0] == b"whole"


def test_a_file_too_large_for_the_store_to_copy_is_streamed(store, monkeypatch):
    shrink(monkeypatch, largest_copy=3)
    source, target = (Location.parse(store.address(name)) for name in "ab")
    source.write_text("content")
    source.transfer(target)
    assert store.objects["b"][0] == b"content"


UPLOAD = """
import sys
from wordkiln.storage.location import Location

def upload(megabytes):
    with Location.parse(sys.argv[1]).create() as stream:
        for number in range(megabytes):
            stream.write(bytes([number % 256]) * 2**20)
    return peak() >> 20

print(upload(100), upload(400))
"""


@needs_linux
def test_the_memory_of_an_upload_does_not_grow_with_the_file(store):
    store.keep = lambda part: b"%d " % zlib.crc32(part)
    small, large = printed_numbers(UPLOAD, store.address("large"))
    assert large < small + 20
    assert len(set(store.objects["large"][0].split())) == 40  # parts of 10 MB, all different


def test_a_draft_has_no_name_that_another_user_could_open(store, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with Location.parse(store.address("a")).create() as stream:
        stream.write(b"private text")
        draft = os.fstat(stream.fileno())
        assert (draft.st_nlink, draft.st_mode & 0o077, os.listdir(tmp_path)) == (0, 0, [])
    assert store.objects["a"][0] == b"private text"


@pytest.mark.parametrize("size", [0, 3, 4, 5, 8])
def test_an_upload_is_whole_wherever_its_last_block_ends(store, monkeypatch, size):
    shrink(monkeypatch, upload_bytes_at_once=4)
    Location.parse(store.address("a")).write_text("abcdefgh"[:size])
    assert store.objects["a"][0] == b"abcdefgh"[:size]


def test_a_full_temporary_folder_is_named_and_nothing_is_uploaded(store, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    file = Location.parse(store.address("a"))
    with pytest.raises(wordkiln.WordkilnError, match=f"{tmp_path} is full"), file.create():
        raise OSError(errno.ENOSPC, "No space left on device")
    assert not store.objects
