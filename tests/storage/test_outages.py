"""A store that fails for a while. No file may look absent, and the status must invite a retry."""

import errno
import itertools
import json
import os
import shutil
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import Mock

import pytest
from pyarrow import fs

from hdfs_stand_in import Hdfs
from size_limits import shrink
from wordkiln import InputError, WordkilnError
from wordkiln.corpus.files import find_files
from wordkiln.engines.spark.failures import TRANSIENT
from wordkiln.storage import stores
from wordkiln.storage.location import Location
from wordkiln.storage.parquet import noticing_damage

CORPUS = ("2024/a.txt", "2024/b.txt", "2025/01/c.txt", "2025/d.txt", "e.txt", "f.txt")


@pytest.fixture
def hdfs(monkeypatch):
    shrink(monkeypatch, pauses_before_retry=(0, 0))
    return Hdfs(monkeypatch)


@pytest.fixture
def tree(tmp_path):
    for name in CORPUS:
        (tmp_path / "tree" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "tree" / name).write_text(name)
    return tmp_path / "tree"


def answers_in_outages(hdfs, ask):
    """Ask once for each start and length of an outage. Leave out the tries that raise OSError."""
    answers = []
    for start, length in itertools.product(range(25), (1, 2, 3, 5, 1000)):
        numbers, lost = itertools.count(), range(start, start + length)
        hdfs.drops = lambda _, numbers=numbers, lost=lost: next(numbers) in lost
        try:
            answers.append(ask())
        except OSError as error:
            assert not stores.is_permanent(error)  # noqa: PT017
    assert answers
    return answers


@pytest.mark.parametrize("pattern", ["", "/**/*.txt"])
def test_a_corpus_on_hdfs_is_whole_or_an_error_whenever_the_connection_drops(hdfs, tree, pattern):
    def names():
        files = find_files([hdfs.address(tree) + pattern])
        return tuple(os.path.relpath(file.location.path, tree) for file in files)

    assert set(answers_in_outages(hdfs, names)) == {CORPUS}


@pytest.mark.parametrize(
    ("path", "ask", "expected"),
    [
        ("e.txt", Location.exists, True),
        ("e.txt", Location.is_file, True),
        ("e.txt", Location.size, 5),
        ("e.txt", lambda file: file.describe().size, 5),
        ("e.txt", lambda file: file.size_and_time()[0], 5),
        ("2025", Location.is_folder, True),
        ("2025", lambda folder: len(folder.entries()), 2),
        ("2025", Location.file_sizes, {"01/c.txt": 13, "d.txt": 10}),
    ],
)
def test_nothing_on_hdfs_looks_absent_in_an_outage(hdfs, tree, path, ask, expected):
    place = Location.parse(hdfs.address(tree / path))
    assert all(answer == expected for answer in answers_in_outages(hdfs, lambda: ask(place)))


def test_a_deletion_on_hdfs_that_reports_success_has_deleted(hdfs, tree):
    def is_left_after_removal():
        (tree / "e.txt").touch()
        Location.parse(hdfs.address(tree / "e.txt")).remove()
        return (tree / "e.txt").exists()

    assert not any(answers_in_outages(hdfs, is_left_after_removal))


@pytest.mark.parametrize("path", ["none", "none/below", "e.txt/below", "e.txt/far/below", "a:b"])
def test_a_path_that_hdfs_does_not_have_is_absent(hdfs, tree, path):
    place = Location.parse(hdfs.address(tree / path))
    assert (place.exists(), place.entries()) == (False, [])


def test_a_folder_that_is_deleted_during_a_listing_hides_no_other_file(hdfs, tree):
    def delete_on_entry(path):
        if path.endswith("/2025"):
            shutil.rmtree(path, ignore_errors=True)

    hdfs.drops = delete_on_entry
    listed = Location.parse(hdfs.address(tree)).file_sizes()
    assert sorted(listed) == ["2024/a.txt", "2024/b.txt", "e.txt", "f.txt"]


def test_a_corpus_on_an_hdfs_that_is_down_gives_status_1(hdfs, tree, small_run, output):
    hdfs.drops = lambda _: True
    status, _, error = small_run(output, corpus=hdfs.address(tree))
    assert (status, "HDFS" in error and str(tree) in error) == (1, True), error


def test_a_model_on_an_hdfs_that_is_down_gives_status_1(hdfs, command, output):
    hdfs.drops = lambda _: True
    assert command("status", hdfs.address(output))[0] == 1


def test_an_output_folder_on_hdfs_in_safe_mode_gives_status_1(hdfs, small_run, output):
    hdfs.is_in_safe_mode = True
    status, _, error = small_run(hdfs.address(output))
    assert (status, "HDFS" in error) == (1, True), error


@pytest.mark.parametrize(
    ("message", "status"), [("HDFS connection failed", 1), ("Unable to load libhdfs", 2)]
)
def test_a_namenode_that_dns_does_not_find_is_worth_a_retry(monkeypatch, message, status):
    monkeypatch.setattr(fs, "FileSystem", Mock(from_uri=Mock(side_effect=OSError(message))))
    with pytest.raises(WordkilnError, match=message) as raised:
        Location.parse("hdfs://127.0.0.1:1/corpus")
    assert raised.value.exit_status == status


def test_a_failed_read_from_hdfs_that_has_lost_its_errno_is_no_damage(tmp_path):
    """A damaged file would be deleted, and its stage run again."""
    with pytest.raises(OSError, match="HDFS"), noticing_damage(Location.parse(tmp_path)):
        raise OSError("Couldn't deserialize thrift: HDFS read failed")


def test_a_zip_archive_that_the_store_does_not_send_is_not_called_damaged(store, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.txt", "text")
    store.objects["a.zip"] = (tmp_path / "a.zip").read_bytes(), 0
    store.refuses = lambda method, key: (method, key) == ("GET", "a.zip")
    with pytest.raises(OSError, match="AWS Error"):
        find_files([store.address("a.zip")])


def test_a_link_to_a_share_whose_server_is_down_is_neither_broken_nor_absent(tree, monkeypatch):
    (link := tree / "link.txt").symlink_to(tree / "e.txt")

    def stat(path, *, usual=os.stat, **options):
        if path == str(link):
            raise OSError(errno.ESTALE, "Stale file handle")
        return usual(path, **options)

    monkeypatch.setattr(os, "stat", stat)
    for ask in (Location.parse(tree).file_sizes, Location.parse(link).describe):
        with pytest.raises(OSError, match="Stale"):
            ask()


@pytest.mark.parametrize("number", [errno.EIO, errno.ETIMEDOUT, errno.ECONNRESET, errno.EPIPE])
def test_local_spark_retries_a_storage_fault_whatever_python_calls_it(number):
    error = OSError(number, os.strerror(number))
    assert TRANSIENT.search(f"Traceback:\n  ...\n{type(error).__name__}: {error}")


class _GcsThatCannotList(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        is_listing = self.path.partition("?")[0].endswith("/o")
        status = 412 if is_listing else 404  # the client would pause to retry a 503
        body = json.dumps({"error": {"code": status, "message": "no listing"}}).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)


def test_a_folder_on_gcs_does_not_look_absent_when_the_search_for_it_fails():
    with ThreadingHTTPServer(("127.0.0.1", 0), _GcsThatCannotList) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        options = f"scheme=http&endpoint_override=127.0.0.1:{server.server_port}"
        try:
            with pytest.raises(OSError, match="no listing"):
                Location.parse(f"gs://anonymous@bucket/folder?{options}").exists()
        finally:
            server.shutdown()


class FailingAzure:
    """Local files. Each kind of request fails `times` in a row before it works once."""

    def __init__(self, message, times):
        self._message, self._times, self.requests = message, times, []

    def __getattr__(self, name):
        def request(*arguments, **options):
            self.requests.append(name)
            if self.requests.count(name) % (self._times + 1):
                raise OSError(f"GetProperties failed. Azure Error: {self._message}")
            return getattr(fs.LocalFileSystem(), name)(*arguments, **options)

        return request


@pytest.fixture
def on_azure(tmp_path, monkeypatch):
    def locate(client):
        monkeypatch.setattr("time.sleep", lambda _: None)
        monkeypatch.setitem(stores._opened, ("abfs://stand-in/", ()), (client, "/"))
        return Location(stores.Store("abfs://stand-in/", "abfs://stand-in", "/"), str(tmp_path))

    return locate


@pytest.mark.parametrize(
    "message", ["[ServerBusy] 503 Service Unavailable", "[] Fail to get a new connection"]
)
def test_requests_are_repeated_while_azure_is_busy(on_azure, tmp_path, message):
    folder = on_azure(FailingAzure(message, times=3))
    (folder / "a").write_text("text")
    (folder / "a").transfer(folder / "b")
    (folder / "a").remove()
    assert (tmp_path / "b").read_text() == "text"
    assert ((folder / "b").read_bytes(), folder.file_sizes()) == (b"text", {"b": 4})


@pytest.mark.parametrize(
    ("message", "error", "requests"),
    [
        ("[ServerBusy] 503 Service Unavailable", OSError, 8),
        ("[AuthenticationFailed] 403 Forbidden", InputError, 1),
        ("[] 400 Bad Request", OSError, 1),
    ],
)
def test_azure_is_asked_again_only_while_that_may_help(on_azure, message, error, requests):
    client = FailingAzure(message, times=1000)
    with pytest.raises(error, match="Azure Error"):
        on_azure(client).describe()
    assert len(client.requests) == requests
