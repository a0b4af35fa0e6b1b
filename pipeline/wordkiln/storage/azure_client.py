"""Builds Azure's client from an address and the driver's account key."""

import re
from urllib.parse import parse_qsl, urlsplit

from pyarrow import fs

from wordkiln.errors import InputError

KEY_VARIABLES = ("AZURE_STORAGE_KEY", "AZURE_STORAGE_ACCOUNT_KEY")

_LOGINS = {"credential_kind", "client_id", "sig"}  # options with which Arrow logs in
_PUBLIC_HOST = re.compile(r"(?P<account>[^.]+)\.(?:blob|dfs)(?P<cloud>\.core\..+)")


def open_azure(uri: str, key: str | None) -> tuple[fs.FileSystem, str]:
    """A URI cannot hold an account key, so this reads the URI's forms as Arrow does."""
    address = urlsplit(uri)
    options = dict(parse_qsl(address.query))
    (user, _, host) = address.netloc.rpartition("@")
    has_login = not _LOGINS.isdisjoint(options)
    if public := _PUBLIC_HOST.fullmatch(host):  # [container@]account.dfs.core.windows.net
        account = public["account"]
        container = user
        authorities = {kind: f".{kind}{public['cloud']}" for kind in ("blob", "dfs")}
    elif "." in host or ":" in host:  # account@host:port, for an emulator or a gateway
        account = user
        container = ""
        authorities = {"blob": host, "dfs": host}
    else:  # account@container
        account = user
        container = host
        authorities = {}
    if not account or ":" in user:
        form = "abfs://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH"
        raise InputError(
            f"an Azure address has the form {form}", f"put a key in {KEY_VARIABLES[0]}"
        )
    endpoints = {f"{kind}_storage_authority": endpoint for kind, endpoint in authorities.items()}
    endpoints |= {
        name: endpoint for name, endpoint in options.items() if name.endswith("_authority")
    }
    # Without a key, Arrow asks the machine's metadata service, whose tokens only Azure accepts.
    if (
        not key
        and not has_login
        and any(not endpoint.startswith(".") for endpoint in endpoints.values())
    ):
        raise InputError(f"no key for the Azure account {account}", f"set {KEY_VARIABLES[0]}")
    if not key or has_login:
        return fs.FileSystem.from_uri(uri)[0], container
    scheme = "http" if options.get("enable_tls", "").lower() in ("false", "0") else "https"
    schemes = {"blob_storage_scheme": scheme, "dfs_storage_scheme": scheme}
    return fs.AzureFileSystem(account, account_key=key, **endpoints, **schemes), container
