"""An object store that refuses a write, and the memory that an upload takes."""

import json
import zlib

import numpy as np
import pytest

import wordkiln
from peak_memory import needs_linux, printed_numbers
from wordkiln.storage import location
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
    monkeypatch.setattr(location, "_UPLOAD_BLOCKS", 12)
    file, methods = Location.parse(store.address("large")), []
    file.write_text("whole")
    # They start the upload, send its three parts, and complete it.
    store.refuses = lambda method, _: methods.append(method) or len(methods) == request_number + 1
    with pytest.raises(OSError, match="refused"), file.create() as stream:
        stream.write(bytes(25 << 20))
    assert store.objects["large"][0] == b"whole"


def test_a_file_too_large_for_the_store_to_copy_is_streamed(store, monkeypatch):
    monkeypatch.setattr(location, "_LARGEST_COPY", 3)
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
