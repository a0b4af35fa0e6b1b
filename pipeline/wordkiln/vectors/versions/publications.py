"""Which version is current: a log of numbered, write-once records, and a copy of the newest.

A change is first appended to the log, and takes effect when `current.json` is replaced. While
that file is whole, it alone decides, for wordkiln as for readers in other languages. When it is
absent, empty or damaged, the newest record stands in for it.
"""

import json
import logging
import re
import zlib
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from wordkiln.errors import Advice, InputError, WordkilnError
from wordkiln.storage.layout import POINTER, PUBLICATIONS, VERSION_NAME
from wordkiln.storage.lease import Lease
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Record
from wordkiln.storage.stored_file import StoredFile

log = logging.getLogger(__name__)

Name = Annotated[str, Field(pattern=f"^{VERSION_NAME}$")]
# A restatement changes nothing. It brings the log in line with current.json.
Action = Literal["publication", "rollback", "restatement"]

CHOOSE_VERSION = Advice(
    "OutputFolder.status() lists the versions, and rollback(to=VERSION) makes one current",
    "`wordkiln status` lists the versions, and `wordkiln rollback --to VERSION` makes one current",
)


class Current(Record):
    """The whole state of an output folder, so that no record needs an earlier one."""

    file_name = POINTER
    is_durable = True

    version: Name
    earlier: list[Name] = Field(default=[])  # rollback targets, newest first
    withdrawn: dict[Name, str] = Field(default={})  # name: the recipe's hash
    # Format 1 has none of these.
    number: int = 0
    action: Action | None = None
    time: datetime | None = None
    checksum: int | None = None

    @property
    def published(self) -> list[str]:
        return [self.version, *self.earlier, *self.withdrawn]

    def stamped(self, number: int, action: Action) -> "Current":
        state = self.model_dump(include={"version", "earlier", "withdrawn"})
        now = datetime.now(UTC)
        checksum = self._checksum()
        return Current(**state, number=number, action=action, time=now, checksum=checksum)

    def _checksum(self) -> int:
        return zlib.crc32(json.dumps([self.version, self.earlier, self.withdrawn]).encode())

    @model_validator(mode="after")
    def _is_intact(self) -> Self:
        """A checksum is needed because a name with one wrong digit still looks valid."""
        if (self.number or self.checksum is not None) and self.checksum != self._checksum():
            raise ValueError("the checksum differs")
        return self


class _Start(Record):
    """Record 0. It says that the log is complete: nothing was published before it."""

    file_name = f"{0:08d}.json"
    is_durable = True


def read_pointer(output: Location) -> Current | None:
    """Return the current state, or None if no version was ever current."""
    if current := Current.read(output):
        return current
    damaged = output / POINTER
    if records := [each for number, each in _records(output).items() if number]:
        damaged = records[-1].location
        if current := Current.read_file(damaged):
            return current
    if damaged.exists():
        raise InputError(f"{damaged} is damaged", CHOOSE_VERSION)
    return None


def has_log(output: Location) -> bool:
    return bool(_records(output))


def start_log(output: Location) -> None:
    _Start().write(output / PUBLICATIONS)


def reconcile(output: Location, lease: Lease) -> Current | None:
    """Make current.json and the newest record agree, as they do unless a write was lost."""
    if pointer := Current.read(output):
        newest = next(reversed(_records(output).values()), None)
        if newest and Current.read_file(newest.location) == pointer:
            return pointer
        if newest and pointer.number and newest.location.name > f"{pointer.number:08d}.json":
            log.warning(
                "%s is behind the log; it decides, so later changes are void", output / POINTER
            )
        return commit(output, lease, pointer, "restatement")
    if current := read_pointer(output):
        lease.confirm()
        current.write(output)
        log.warning("%s was missing or damaged, and is restored from the log", output / POINTER)
    return current


def commit(output: Location, lease: Lease, state: Current, action: Action) -> Current:
    record = _append(output, lease, state, action)
    try:
        lease.confirm()
        record.write(output)
    except (OSError, WordkilnError):
        # Readers still have the earlier state, and must not fall back on this record later.
        with suppress(OSError, WordkilnError):  # then the next command reconciles the two
            if (before := Current.read(output)) and before != record:
                _append(output, lease, before, "restatement")
        raise
    return record


def _append(output: Location, lease: Lease, state: Current, action: Action) -> Current:
    """Only the holder of the lease appends, so the next number is free."""
    record = state.stamped(max(_records(output), default=0) + 1, action)
    lease.confirm()
    record.write_file(output / PUBLICATIONS / f"{record.number:08d}.json")
    return record


def _records(output: Location) -> dict[int, StoredFile]:
    """List the log's records by number, oldest first."""
    files = (entry.file for entry in (output / PUBLICATIONS).entries() if entry.file)
    names = ((re.fullmatch(r"([0-9]{8})\.json", file.location.name), file) for file in files)
    return {int(name[1]): file for name, file in names if name}
