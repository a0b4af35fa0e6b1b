"""Lists the current version of a Delta table. Its folder also holds superseded files."""

import hashlib
import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wordkiln import extras
from wordkiln.errors import InputError
from wordkiln.storage.location import Location

LOG = "_delta_log"
THROUGH_SPARK = "read it through Spark, with input.table"
_DELETION_VECTOR = re.compile(r"(^|/)deletion_vector_[^/]*\.bin$")


@dataclass(frozen=True)
class DeltaFile(Location):
    """A Parquet file, with what the table's log says about it."""

    table: str = ""  # its address
    position: int = 0  # among the table's files, in the order in which they were written
    columns: tuple[str, ...] = ()  # of the table, apart from its partitions
    partitions: tuple[tuple[str, str | None], ...] = ()  # columns that have one value in the file
    deleted: bytes = field(default=b"", repr=False)  # a bit for each row

    @property
    def state(self) -> str:
        """A digest that changes when rows are deleted, which leaves the file itself as it is."""
        return hashlib.sha256(self.deleted).hexdigest()[:16]

    def is_deleted(self, rows: int) -> NDArray[np.bool_] | None:
        """Flag the deleted rows, or return None if there are none."""
        if not self.deleted:
            return None
        return np.unpackbits(np.frombuffer(self.deleted, np.uint8), count=rows).astype(np.bool_)


def current_files(root: Location) -> list[DeltaFile]:
    extras.require("deltalake", f"the Delta table {root}")
    from deltalake import DeltaTable

    if root.stored_as:
        raise InputError(f"{root} is a Delta table in an archive", "unpack it")
    with _on_this_disk(root) as folder:
        try:
            return _files_of(DeltaTable(folder.as_uri()), root, folder)
        except InputError:
            raise
        except Exception as error:  # the library raises many types, and a bare Exception too
            reason = str(error).strip().partition("\n")[0][:200]
            raise InputError(f"cannot read the Delta table {root}: {reason}") from None


def _files_of(table: Any, root: Location, folder: Path) -> list[DeltaFile]:
    metadata = table.metadata()
    if metadata.configuration.get("delta.columnMapping.mode", "none") != "none":
        raise InputError(f"{root} is a Delta table with column mapping", THROUGH_SPARK)
    deleted = _deleted_rows(table, folder)
    actions = pa.table(table.get_add_actions(flatten=True))
    actions = actions.sort_by([("modification_time", "ascending"), ("path", "ascending")])
    keys = {
        name: actions[f"partition.{name}"].cast(pa.string()).to_pylist()
        for name in (metadata.partition_columns if len(actions) else ())
    }
    columns = tuple(column.name for column in table.schema().fields if column.name not in keys)
    files = []
    for row, address in enumerate(actions["path"].to_pylist()):
        path = unquote(address)
        if re.match(r"\w+:/|/", path) or ".." in path.split("/"):
            raise InputError(f"{root} is a Delta table with files elsewhere", THROUGH_SPARK)
        partitions = tuple((name, values[row]) for name, values in keys.items())
        file = DeltaFile(
            store=root.store,
            path=(root / path).path,
            table=str(root),
            position=row,
            columns=columns,
            partitions=partitions,
            deleted=deleted.pop(path, b""),
        )
        files.append(file)
    if deleted:
        raise InputError(f"cannot match the deleted rows of {root} to its files", THROUGH_SPARK)
    return files


def _deleted_rows(table: Any, folder: Path) -> dict[str, bytes]:
    """Read the deletion vectors, by each file's path within the table."""
    if "deletionVectors" not in (table.protocol().reader_features or ()):
        return {}
    deleted = {}
    for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
        for address, is_kept in zip(batch["filepath"], batch["selection_vector"], strict=True):
            path = unquote(address.as_py()).removeprefix(f"file://{folder}/")
            deleted[path] = np.packbits(~np.asarray(is_kept.values)).tobytes()
    return deleted


@contextmanager
def _on_this_disk(root: Location) -> Iterator[Path]:
    """Yield a folder with the table's log.

    That of a remote table is copied. The library's own clients would know neither HDFS, nor the
    endpoint and the credentials of the address.
    """
    if root.is_local:
        yield Path(root.real_path)
        return
    with tempfile.TemporaryDirectory(prefix="wordkiln-") as name, root.reporting_read_errors():
        folder = Path(name).resolve()
        for path in _needed_for_listing(root):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            with (root / path).open() as source, (folder / path).open("wb") as copy:
                shutil.copyfileobj(source, copy, 8 << 20)
        yield folder


def _needed_for_listing(root: Location) -> Iterator[str]:
    """Yield the paths of the log from its last checkpoint on, and of the deletion vectors."""
    first_version = 0
    if (pointer := root / LOG / "_last_checkpoint").is_file():
        try:
            first_version = int(json.loads(pointer.read_text())["version"])
        except (ValueError, KeyError, TypeError):
            first_version = 0  # it is only a hint, and a writer may be replacing it
    for path in root.file_sizes():
        version = re.match(rf"{LOG}/(\d{{20}})\.", path)
        is_current = int(version[1]) >= first_version if version else False
        if is_current or path.startswith(f"{LOG}/_sidecars/") or _DELETION_VECTOR.search(path):
            yield path
