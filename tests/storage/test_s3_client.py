"""How S3's client waits and retries, and how the driver's credentials reach a task."""

import os
import pickle
import re
import subprocess
import sys

import pytest

from s3_stand_in import serving
from wordkiln import InputError
from wordkiln.engines.spark.worker import Worker, kept_variables
from wordkiln.storage import stores
from wordkiln.storage.location import Location

DRIVER = {"AWS_ACCESS_KEY_ID": "driver", "AWS_SECRET_ACCESS_KEY": "the driver's secret"}
EXECUTOR = {
    "AWS_ACCESS_KEY_ID": "executor",
    "AWS_SECRET_ACCESS_KEY": "the executor's secret",
    "AWS_SESSION_TOKEN": "executor-token",
}
TOKEN = {"AWS_SESSION_TOKEN": "driver-token"}


def client_options(address):
    """What Arrow says that the client was built with."""
    _, (options,) = Location.parse(address).filesystem.__reduce__()
    return options


@pytest.mark.parametrize("option", ["", "&allow_bucket_creation=true", "&smart_defaults=standard"])
def test_the_client_waits_minutes_for_a_silent_reply(store, option):
    options = client_options(store.address("a") + option)
    assert options["request_timeout"] >= 120
    assert options["connect_timeout"] >= 10


def test_retries_never_run_out_while_the_store_slows_requests_down(store):
    """AWS's standard strategy would refuse the 101st retry in a client's life."""
    store.objects["a"] = b"text", 0
    store.is_busy = lambda *_: len(store.request_headers) % 2
    file = Location.parse(store.address("a"))
    assert [file.size() for _ in range(110)] == [4] * 110


@pytest.mark.parametrize("read", [Location.read_bytes, lambda file: file.read_limited(100)])
def test_a_file_that_is_shorter_than_the_stores_error_is_asked_for_again(store, read):
    """The lease is such a file, and is read before each commit."""
    store.objects["a"] = b"text", 0
    busy_replies = [True]
    store.is_busy = lambda method, _: method == "GET" and busy_replies and busy_replies.pop()
    assert read(Location.parse(store.address("a"))) == b"text"
    assert not busy_replies


@pytest.mark.parametrize(
    ("option", "name", "value"),
    [
        ("allow_bucket_creation=TRUE", "allow_bucket_creation", True),
        ("allow_bucket_creation=false", "allow_bucket_creation", False),
        ("allow_bucket_deletion=1", "allow_bucket_deletion", True),
        ("tls_ca_file_path=/etc/our%20ca.pem", "tls_ca_file_path", "/etc/our ca.pem"),
        ("tls_ca_dir_path=/etc/ours", "scheme", "http"),
        ("tls_verify_certificates=false", "scheme", "http"),
    ],
)
def test_an_option_in_an_address_reaches_the_client(store, option, name, value):
    address = f"{store.address('a')}&{option}"
    Location.parse(address).write_text("text")
    assert (client_options(address)[name], store.objects["a"][0]) == (value, b"text")


@pytest.mark.parametrize("option", ["regoin=eu-west-1", "allow_bucket_creation=perhaps"])
def test_a_wrong_option_in_an_address_is_bad_input(store, option):
    with pytest.raises(InputError, match="cannot open s3://bucket/a"):
        Location.parse(f"{store.address('a')}&{option}")


@pytest.fixture
def in_task(store, monkeypatch):
    """Reads a file in a task whose executor has other variables. Returns the request's headers."""
    store.objects["a"] = b"text", 0

    def read(driver, executor, kept=(), address="s3://bucket/a"):
        with monkeypatch.context() as patch:
            patch.delenv("AWS_SESSION_TOKEN", raising=False)
            for name, value in driver.items():
                patch.setenv(name, value)
            sent = pickle.dumps(Location.parse(address))
        monkeypatch.setattr(stores, "_opened", {})
        for name, value in executor.items():
            monkeypatch.setenv(name, value)
        before = dict(os.environ)
        outcome = Worker(60, frozenset(kept)).run(pickle.loads(sent).read_bytes)
        assert outcome.unwrap() == b"text"
        assert dict(os.environ) == before
        return store.request_headers[-1]

    monkeypatch.setattr("wordkiln.engines.spark.worker._freeze_long_lived_objects", lambda: None)
    yield read
    kept_variables.clear()


def signature(headers):
    """The key, the region and the session token of a request."""
    key, region = re.search(r"Credential=(\w+)/\d+/([\w-]+)/", headers["Authorization"]).groups()
    return key, region, headers["x-amz-security-token"]


@pytest.mark.parametrize(
    ("driver", "kept", "expected"),
    [
        (DRIVER | TOKEN, (), ("driver", "us-east-1", "driver-token")),
        (DRIVER, (), ("driver", "us-east-1", None)),
        (DRIVER | TOKEN, ["AWS_ACCESS_KEY_ID"], ("executor", "us-east-1", "executor-token")),
        (DRIVER, ["AWS_REGION"], ("driver", "eu-west-1", None)),
    ],
)
def test_a_task_uses_one_login_and_leaves_the_environment_as_it_was(
    in_task, driver, kept, expected
):
    assert signature(in_task(driver, EXECUTOR | {"AWS_REGION": "eu-west-1"}, kept)) == expected


BARE_TASK = """
import os, pickle, sys
print(pickle.load(sys.stdin.buffer).read_bytes(), "AWS_SECRET_ACCESS_KEY" in os.environ)
"""


def test_a_process_without_credentials_reaches_s3_and_still_has_none(store):
    (file := Location.parse("s3://bucket/a.txt")).write_text("from the driver")
    bare = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    nowhere = {"AWS_ENDPOINT_URL": "http://127.0.0.1:1", "AWS_EC2_METADATA_DISABLED": "true"}
    command = [sys.executable, "-c", BARE_TASK]
    printed = subprocess.check_output(command, input=pickle.dumps(file), env=bare | nowhere)
    assert printed == b"b'from the driver' False\n"


def test_the_login_in_an_address_wins_over_the_variables(in_task, store):
    headers = in_task(DRIVER | TOKEN, EXECUTOR, address=store.address("a"))
    assert signature(headers) == ("key", "us-east-1", None)


def test_a_task_goes_to_the_drivers_endpoint(in_task):
    with serving() as other:
        in_task(DRIVER, {"AWS_ENDPOINT_URL_S3": other.environment["AWS_ENDPOINT_URL"]})
        assert not other.request_headers


def test_a_tls_option_that_only_an_address_can_hold_works_with_the_drivers_key(in_task):
    headers = in_task(DRIVER, EXECUTOR, address="s3://bucket/a?tls_verify_certificates=false")
    assert signature(headers) == ("driver", "us-east-1", None)


def test_a_session_token_that_cannot_reach_the_client_is_named(in_task):
    with pytest.raises(InputError, match="cannot use the driver's AWS_SESSION_TOKEN"):
        in_task(DRIVER | TOKEN, EXECUTOR, address="s3://bucket/a?tls_verify_certificates=false")
