"""The stores that need no server, and how addresses and credentials reach a task."""

import json
import os
import pickle
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from corpora import SMALL
from hdfs_stand_in import Hdfs
from storage_contract import StorageContract
from wordkiln import InputError
from wordkiln.storage import stores
from wordkiln.storage.location import Location

AZURE_KEY = "bm90IGEgcmVhbCBrZXk="


class TestLocalFiles(StorageContract):
    @pytest.fixture
    def root(self, tmp_path):
        return str(tmp_path / "store")


class TestS3StandIn(StorageContract):
    @pytest.fixture
    def root(self, store):
        return store.address("store")


class TestHdfsStandIn(StorageContract):
    @pytest.fixture
    def root(self, tmp_path, monkeypatch):
        return Hdfs(monkeypatch).address(tmp_path / "store")


def test_the_settings_and_the_evaluation_sets_can_be_on_the_store(store, command, topics, output):
    """In cluster deploy mode, the driver has none of the submitting machine's files."""
    Location.parse(store.address("set.tsv")).write_text(
        "t0w1\tt0w2\t9\nt0w1\tt1w1\t1\nt2w1\tt1w1\t2"
    )
    settings = f'evaluation.similarity = "{store.address("set.tsv")}"\nrun.engine = "local"'
    Location.parse(store.address("job.toml")).write_text(settings)
    job = [store.address("job.toml"), "--input", topics, "--output", output]
    assert command("run", *job, *(f"--set={each}" for each in SMALL))[0] == 0
    (metrics,) = output.glob("versions/*/metrics.json")
    assert "set" in json.loads(metrics.read_text())["similarity"]


@pytest.fixture
def azure_clients(monkeypatch):
    """The arguments of each client that would be built. None is, so nothing is contacted."""
    built = []
    monkeypatch.setattr(stores, "_opened", {})
    no_clients = SimpleNamespace(
        AzureFileSystem=lambda account, **options: built.append((account, options))
    )
    monkeypatch.setattr("wordkiln.storage.azure_client.fs", no_clients)
    monkeypatch.delenv("AZURE_STORAGE_ACCOUNT_KEY", raising=False)
    monkeypatch.setenv("AZURE_STORAGE_KEY", AZURE_KEY)
    return built


@pytest.mark.parametrize(
    ("address", "authority", "scheme"),
    [
        ("abfss://box@account.dfs.core.windows.net/a/b", ".blob.core.windows.net", "https"),
        (
            "abfs://account.blob.core.chinacloudapi.cn/box/a/b",
            ".blob.core.chinacloudapi.cn",
            "https",
        ),
        ("abfs://account@127.0.0.1:1/box/a/b?enable_tls=false", "127.0.0.1:1", "http"),
    ],
)
def test_a_task_builds_its_azure_client_with_the_drivers_key(
    azure_clients, monkeypatch, address, authority, scheme
):
    sent = pickle.dumps(Location.parse(address))
    monkeypatch.delenv("AZURE_STORAGE_KEY")
    stores._opened.clear()
    received = pickle.loads(sent)
    _ = received.filesystem

    (account, options), in_task = azure_clients
    assert (in_task, account, received.path) == ((account, options), "account", "box/a/b")
    assert (options["account_key"], options["blob_storage_authority"]) == (AZURE_KEY, authority)
    assert options["blob_storage_scheme"] == scheme
    assert AZURE_KEY not in f"{received} {received!r}"
    assert AZURE_KEY not in os.environ.values()


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("abfs://account@127.0.0.1:1/box/a", "no key for the Azure account account"),
        ("abfs://account:secret@127.0.0.1:1/box/a", "put a key in AZURE_STORAGE_KEY"),
        ("abfs://box/a", "an Azure address has the form"),
    ],
)
def test_an_azure_address_that_cannot_work_is_refused(azure_clients, monkeypatch, address, message):
    monkeypatch.delenv("AZURE_STORAGE_KEY")
    with pytest.raises(InputError, match=message):
        Location.parse(address)
    assert not azure_clients


def test_hdfs_without_a_host_is_hadoops_default_file_system(monkeypatch):
    opened = Mock(return_value="the default")
    monkeypatch.setattr(stores.fs, "HadoopFileSystem", opened)
    monkeypatch.setattr(stores, "note_jvm", Mock())
    assert stores._open("hdfs:///?user=ada", ()) == ("the default", "/")
    opened.assert_called_once_with("default", 0, user="ada")
