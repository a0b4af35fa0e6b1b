"""The name of a file or folder on a store. `Location` adds the access, as `Path` to `PurePath`."""

import os
import posixpath
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa

from wordkiln.addresses import checked_path, parse_remote, without_credentials
from wordkiln.errors import InputError, WordkilnError
from wordkiln.storage.compression import CODECS
from wordkiln.storage.stores import Store, is_permanent

Address = str | os.PathLike[str]


@dataclass(frozen=True)
class StorePath:
    store: Store
    path: str

    @classmethod
    def parse(cls, address: Address) -> Self:
        try:
            path = checked_path(os.fspath(address))
            if not (remote := parse_remote(path)):
                path = checked_path(os.path.abspath(os.path.expanduser(path)))
        except ValueError as error:
            shown = without_credentials(os.fspath(address))[:200]
            raise InputError(f"{shown} {error}") from None
        if not remote:
            return cls(Store(), path)
        try:
            store = Store.at(remote)
        except (OSError, ValueError, pa.ArrowException) as error:
            kind = InputError if is_permanent(error) else WordkilnError
            raise kind(f"cannot open {path}: {error}") from None
        return cls(store, posixpath.join(store.root, remote.path).rstrip("/"))

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=posixpath.join(self.path, name))

    def __str__(self) -> str:
        if self.is_local:
            return self.path
        below = self.path.removeprefix(self.store.root).lstrip("/")
        return f"{self.store.shown}/{below}".removesuffix("/")

    @property
    def is_local(self) -> bool:
        return not self.store.shown

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Self:
        return replace(self, path=posixpath.dirname(self.path))

    @property
    def codec(self) -> str | None:
        return CODECS.get(posixpath.splitext(self.path)[1].lower())

    @property
    def suffix(self) -> str:
        """The extension in lower case, under any compression: `.txt` for `a.TXT.gz`."""
        plain = posixpath.splitext(self.path)[0] if self.codec else self.path
        return posixpath.splitext(plain)[1].lower()
