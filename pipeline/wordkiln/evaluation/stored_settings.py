"""Turns a version's stored evaluation settings into ones whose files can be opened again.

A stored address has lost its login and its options, and with them perhaps its endpoint. Opened as
it is, it would be asked of Amazon, or of whichever host the environment names. So a version also
stores a digest of each address's server. The address is opened only if the caller leads to that
server, by the version's own address or by the environment.
"""

import hashlib
import os
import posixpath
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import parse_qsl

from wordkiln.addresses import Remote, parse_remote, without_credentials
from wordkiln.config.declared_columns import DeclaredColumns
from wordkiln.config.sections import EvaluationSettings
from wordkiln.errors import InputError
from wordkiln.evaluation.score_column import without_score_column
from wordkiln.storage.location import Location
from wordkiln.vectors.versions.version import Version

_BUCKET_SCHEMES = ("s3", "gs", "gcs")  # their addresses name a bucket, and no server
_S3_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
_SERVERS = "servers"  # the key beside the stored settings


def servers_to_store(settings: EvaluationSettings) -> dict[str, dict[str, str]]:
    """Return what a version stores beside these settings. Local files need nothing."""
    servers: dict[str, str] = {}

    def note(address: str) -> str:
        if remote := parse_remote(address):
            servers[without_credentials(address)] = _server_of(remote)
        return address

    _map_addresses(note, settings.model_dump())
    return {_SERVERS: servers} if servers else {}


def stored_tests(version: Version, opened_as: str) -> dict[str, Any]:
    """Return the settings of a version's tests. `opened_as` is the caller's address for it."""
    settings = version.evaluation_settings
    others = [each for each in settings.get("columns", ()) if not _is_of_names(each, settings)]
    tests = _reopened(settings | {"item_names": None, "columns": others}, version, opened_as)
    return without_score_column(tests)


def stored_item_names(version: Version, opened_as: str) -> dict[str, Any]:
    """Return the settings that read a version's table of item names."""
    settings = version.evaluation_settings
    columns = [each for each in settings.get("columns", ()) if _is_of_names(each, settings)]
    own = {"item_names": settings.get("item_names"), "columns": columns}
    return _reopened(own, version, opened_as)


def _is_of_names(declaration: str, settings: Mapping[str, Any]) -> bool:
    """Whether a declaration of columns is for `item_names`. No store is opened to find out."""
    if not (path := settings.get("item_names")):
        return False
    declared = without_credentials(DeclaredColumns.parse(declaration).file)
    name = posixpath.basename(path)
    if declared in (path, name, posixpath.splitext(name)[0]):
        return True
    are_local = not parse_remote(declared) and not parse_remote(path)
    return are_local and Location.parse(declared) == Location.parse(path)


def _reopened(settings: Mapping[str, Any], version: Version, opened_as: str) -> dict[str, Any]:
    servers = version.metrics["evaluation"].get(_SERVERS, {})
    caller = parse_remote(opened_as)

    def reopen(address: str) -> str:
        stored = without_credentials(address)
        if not (remote := parse_remote(stored)):
            return address
        server = servers.get(stored)
        if caller and _server_of(caller) == server:
            borrowed = _with_login_and_options(remote, caller)
            if (opened := parse_remote(borrowed)) and _server_of(opened) == server:
                return borrowed
        if _server_of(remote) == server:
            return stored
        raise InputError(f"{stored} is not known to be on a server that this command was given")

    return _map_addresses(reopen, settings)


def _map_addresses(change: Callable[[str], str], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Apply `change` to every text of the settings, and to the file of each declaration."""

    def changed(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [changed(item) for item in value]
        return change(value) if isinstance(value, str) else value

    declarations = map(DeclaredColumns.parse, settings.get("columns", ()))
    columns = [f"{change(file)}={','.join(listed)}" for file, listed in declarations]
    others = {name: changed(value) for name, value in settings.items() if name != "columns"}
    return others | {"columns": columns}


def _server_of(remote: Remote) -> str:
    """A digest, because an endpoint may be private."""
    scheme = remote.shown.partition(":")[0]
    options = parse_qsl(remote.root.partition("/?")[2])
    endpoints = sorted(
        value for name, value in options if name == "endpoint_override" or "authority" in name
    )
    if scheme == "s3" and not endpoints:
        endpoints = [os.environ[name] for name in _S3_ENDPOINTS if os.environ.get(name)][:1]
    hosts = [endpoint.rpartition("://")[2].rstrip("/") for endpoint in endpoints]
    server = [scheme if scheme in _BUCKET_SCHEMES else remote.shown, *hosts]
    return hashlib.sha256(" ".join(server).encode()).hexdigest()[:16]


def _with_login_and_options(remote: Remote, lender: Remote) -> str:
    scheme, _, host = remote.shown.partition("://")
    authority, _, options = lender.root.partition("://")[2].partition("/")
    login = authority.removesuffix(lender.shown.partition("://")[2])
    return f"{scheme}://{login}{host}/{remote.path}{options}"
