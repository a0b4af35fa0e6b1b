"""Builds S3's client from an address and the driver's variables. It changes no environment."""

import os
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from pyarrow import fs

from wordkiln.errors import InputError

_LOGIN = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_REGION = ("AWS_DEFAULT_REGION", "AWS_REGION")  # in the order in which AWS's client reads them
_ENDPOINT = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
VARIABLES = (*_LOGIN, *_REGION, *_ENDPOINT)

kept_variables: set[str] = set()  # those that the user set for the executors, over the driver's

_CONNECT_SECONDS = 10
_SILENT_SECONDS = 200  # a store may send nothing while it copies 5 GB
# The pause before a retry starts at 0 and then doubles from 50 ms, so these take about 100 s.
# AWS's "standard" strategy will not do. Arrow never refills its quota of 100 retries, so a client
# would stop retrying for good in the middle of a long run.
_RETRIES = 12

_TEXT_OPTIONS = ("region", "scheme", "endpoint_override", "tls_ca_file_path")
_FLAG_OPTIONS = ("allow_bucket_creation", "allow_bucket_deletion", "allow_delayed_open")
_REPLACED_OPTIONS = ("smart_defaults",)  # a preset of time-outs and retries


def open_s3(uri: str, sent: Mapping[str, str]) -> tuple[fs.FileSystem, str]:
    """Return the client and the bucket. `sent` holds the driver's values of `VARIABLES`."""
    address = urlsplit(uri)
    user, _, bucket = address.netloc.rpartition("@")
    login = _login_in_address(user) if user else _sent_login(sent)
    options = _place_options(dict(parse_qsl(address.query, keep_blank_values=True)), sent)

    # Arrow's parser checks the options and finds the bucket's region, but it sets no time-outs.
    plain_client, root = fs.FileSystem.from_uri(_joined(login, bucket, options))
    if client := _patient_client(login, options | {"region": plain_client.region}):
        return client, root
    if login.get("session_token"):
        cause = f"executors cannot use the driver's {_LOGIN[2]} with this address's TLS options"
        raise InputError(cause, "use tls_ca_file_path, or give the executors their own login")
    return plain_client, root


def _patient_client(login: Mapping[str, str], options: Mapping[str, str]) -> fs.FileSystem | None:
    """Return None if the address has an option that Arrow accepts only in an address."""
    arguments: dict[str, Any] = dict(login)
    for name, value in options.items():
        if name in _TEXT_OPTIONS:
            arguments[name] = value
        elif name in _FLAG_OPTIONS:
            arguments[name] = value.lower() in ("true", "1")
        elif name not in _REPLACED_OPTIONS:
            return None
    try:
        return fs.S3FileSystem(
            connect_timeout=_CONNECT_SECONDS,
            request_timeout=_SILENT_SECONDS,
            retry_strategy=fs.AwsDefaultS3RetryStrategy(max_attempts=_RETRIES),
            **arguments,
        )
    except TypeError:  # an older pyarrow has fewer arguments
        return None


def _login_in_address(user: str) -> dict[str, str]:
    key, _, secret = user.partition(":")
    return {"access_key": unquote(key), "secret_key": unquote(secret)}


def _sent_login(sent: Mapping[str, str]) -> dict[str, str]:
    """Return the driver's login, or nothing if this process is to log in by itself."""
    key, secret, token = _values(_LOGIN, sent)
    if not key or [key, secret, token] == _own_values(_LOGIN):
        return {}
    return {"access_key": key, "secret_key": secret, "session_token": token}


def _place_options(options: Mapping[str, str], sent: Mapping[str, str]) -> dict[str, str]:
    """Add the endpoint and the region that the variables name, unless the address has its own."""
    completed = dict(options)
    if endpoint := next(filter(None, _values(_ENDPOINT, sent)), None):
        completed.setdefault("endpoint_override", endpoint)
    region = next(filter(None, _values(_REGION, sent)), None)
    if region and completed.get("endpoint_override"):  # Amazon itself tells a bucket's region
        completed.setdefault("region", region)
    return completed


def _values(names: tuple[str, ...], sent: Mapping[str, str]) -> list[str]:
    """Take related variables all from the driver or all from this process, and never mix them."""
    if kept_variables.isdisjoint(names) and not sent.keys().isdisjoint(names):
        return [sent.get(name, "") for name in names]
    return _own_values(names)


def _own_values(names: tuple[str, ...]) -> list[str]:
    return [os.environ.get(name, "") for name in names]


def _joined(login: Mapping[str, str], bucket: str, options: Mapping[str, str]) -> str:
    user = ""
    if login:
        user = f"{quote(login['access_key'], safe='')}:{quote(login['secret_key'], safe='')}@"
    return f"s3://{user}{bucket}/?{urlencode(options)}"
