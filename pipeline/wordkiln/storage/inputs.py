"""Compares the inputs that two runs name, whatever those held at the time."""

import os
from collections.abc import Sequence

from wordkiln.addresses import checked_path, parse_remote


def absolute_address(address: str) -> str:
    """The address without credentials or options. Unlike `Location.parse`, it opens no store."""
    if remote := parse_remote(path := checked_path(address)):
        return f"{remote.shown}/{remote.path}"
    return os.path.abspath(os.path.expanduser(path))


def is_same_input(one: Sequence[str], other: Sequence[str]) -> bool:
    return _resolved(one) == _resolved(other)


def includes_input(addresses: Sequence[str], earlier: Sequence[str]) -> bool:
    """Whether each earlier address is named again, or lies in a folder that is named."""
    folders = tuple(f"{address.rstrip('/')}/" for address in _resolved(addresses))
    return all(f"{address}/".startswith(folders) for address in _resolved(earlier))


def continues_input(addresses: Sequence[str], earlier: Sequence[str]) -> bool:
    """Whether this is the earlier input, or a new list of the files in its folders.

    A program may list a folder itself. It then leaves out only the files that are gone.
    """
    if is_same_input(addresses, earlier):
        return True
    if len(earlier) < 2 or set(earlier).isdisjoint(addresses):
        return False
    folders = set(map(os.path.dirname, earlier))
    left_out = set(earlier).difference(addresses)
    is_any_still_there = any(parse_remote(path) or os.path.exists(path) for path in left_out)
    return not is_any_still_there and folders.issuperset(map(os.path.dirname, addresses))


def _resolved(addresses: Sequence[str]) -> set[str]:
    return {
        address if parse_remote(address) else os.path.realpath(address) for address in addresses
    }
