"""The state of an output folder, for `wordkiln status` and `OutputFolder.status`.

This is apart from `OutputFolder`, so that the command imports no training code.
"""

from dataclasses import dataclass
from typing import Any

from wordkiln.errors import InputError
from wordkiln.storage.location import Location
from wordkiln.workflow.publication.registry import Registry
from wordkiln.workflow.publication.status import UNFINISHED, list_versions


@dataclass(frozen=True)
class Status:
    listing: dict[str, Any]  # `current`, and `versions` with the newest first
    verified: bool  # whether every file was compared with its checksum
    # Why the current version is not known. It is kept, because a repair needs the listing.
    lost_pointer: InputError | None

    def require_pointer(self) -> None:
        if self.lost_pointer:
            raise self.lost_pointer

    def require_undamaged(self) -> None:
        """Refuse a damaged current version. After a verification, refuse any damaged one."""
        current = self.listing["current"]
        problems = {version["name"]: version["problem"] for version in self.listing["versions"]}
        if current and (current not in problems or problems[current]):
            cause = f"the current version, {current}, is missing or damaged"
            raise InputError(cause, "repeat the run, or roll back")
        damaged = [name for name, problem in problems.items() if problem not in (None, UNFINISHED)]
        if self.verified and damaged:
            advice = "restore or delete each such version"
            raise InputError(f"damaged: {', '.join(damaged)}", advice)


def read_status(folder: Location, verify: bool) -> Status:
    pointer = None
    lost_pointer = None
    try:
        pointer = Registry(folder).state()
    except InputError as error:
        lost_pointer = error
    return Status(list_versions(folder, pointer, verify), verify, lost_pointer)
