"""The one object that changes an output folder's versions: it publishes, rolls back and prunes."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from wordkiln.config.settings import Settings
from wordkiln.errors import Advice, InputError, WordkilnError
from wordkiln.report.header import restated
from wordkiln.storage.layout import POINTER, VERSIONS, require_outside_results
from wordkiln.storage.lease import Lease, acquire_lease
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import RESULT_FILE, Manifest
from wordkiln.storage.stores import is_permanent
from wordkiln.vectors.versions import publications
from wordkiln.vectors.versions.gate_results import GateResult, state_of
from wordkiln.vectors.versions.publications import CHOOSE_VERSION, Current, read_pointer
from wordkiln.vectors.versions.version import (
    REPORT,
    SETTINGS,
    fingerprint_of,
    read_version,
    version_folders,
)
from wordkiln.workflow.gates.withdrawals import recipe_digest, store_recipes
from wordkiln.workflow.publication.retention import Retention

log = logging.getLogger(__name__)

_TIME = "%Y%m%d-%H%M%S"
_MOST_REMEMBERED = 1000
_LONGEST_WAIT = 1800.0  # seconds; a rollback holds the lease while it reads a version's files


@dataclass(frozen=True)
class Registry:
    location: Location

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(settings.output.location)

    def state(self) -> Current | None:
        """Return None if nothing was ever published here. Raise if the history is lost."""
        output = self.location
        if (current := read_pointer(output)) or publications.has_log(output):
            return current
        for folder in filter(read_version, version_folders(output)):
            gates = GateResult.read(folder)
            if not gates or gates.against or not gates.failures:
                raise InputError(f"{output} has versions, but no {POINTER}", CHOOSE_VERSION)
        return None

    @contextmanager
    def writing(self, wait_seconds: float) -> Iterator[Lease]:
        """Acquire the lease for a run. A folder that cannot be written is bad input."""
        folder = self.location
        with ExitStack() as stack:
            try:
                folder.require_reachable()
                if (folder / RESULT_FILE).exists():
                    raise InputError(f"{folder} holds the result of a batch job", "choose another")
                require_outside_results(folder)
                self.state()  # refuses a lost history, and the folder of a newer wordkiln
                lease = stack.enter_context(acquire_lease(folder, "run", wait_seconds))
            except OSError as error:
                if not is_permanent(error):
                    raise
                reason = "it is a file" if folder.is_local and folder.is_file() else str(error)
                raise InputError(f"cannot use {folder} as the output folder: {reason}") from None
            yield lease

    def versions(self) -> list[Location]:
        if folders := version_folders(self.location):
            return folders
        raise InputError(
            f"{self.location} holds no versions",
            Advice("run() makes one", "`wordkiln run` makes one"),
        )

    def new_version(self, fingerprint: str) -> Location:
        """Name a new folder that sorts last, and delete the unfinished ones of killed runs."""
        folders = version_folders(self.location)
        current = self.state()
        if not current and not publications.has_log(self.location):
            publications.start_log(self.location)
        moment = datetime.now(UTC).replace(tzinfo=None)
        if folders:  # even within a second, or after the clock was set back
            latest = datetime.strptime(folders[0].name.rpartition("-")[0], _TIME)
            moment = max(moment, latest + timedelta(seconds=1))
        for folder in folders:
            # Settings are written last. A folder that has them only lost its manifest.
            last_files = (folder / Manifest.file_name, folder / SETTINGS)
            is_kept = folder.is_link or (current and folder.name in current.published)
            if not is_kept and not any(file.exists() for file in last_files):
                folder.remove()
        return self.location / VERSIONS / f"{moment:{_TIME}}-{fingerprint}"

    def publish(self, new: Location, gates: GateResult, seen: Current | None, run: Lease) -> bool:
        """Record the gates' result, and make the version current if it passed.

        Returns False, with nothing done, if the state is no longer the one that the gates saw.
        """
        is_current = seen and seen.version == new.name
        if not is_current and not gates.failures:
            new.flush()  # or a power cut could leave the pointer, and no version behind it
        with self._lease() as lease:
            if read_pointer(self.location) != seen:
                return False
            run.confirm()
            if not is_current and (gates.checks or GateResult.read(new)):
                gates.write(new)
            if seen:
                store_recipes(self.location, seen)
                publications.reconcile(self.location, lease)
            if not is_current and not gates.failures:
                after = _followed_by(seen, new.name)
                publications.commit(self.location, lease, after, "publication")
                self._restate_reports(_displaced(seen, after), after)
        return True

    def roll_back(self, name: str | None) -> Location:
        """Make the version before the current one current again, or any that is named."""
        output = self.location
        kept = self.versions()
        with self._lease() as lease:
            try:
                before = self.state()
            except InputError:
                if not name or Current.read(output):  # reading raises for a newer format
                    raise
                before = None
            name = self._intact(name or self._previous(before, kept))
            (output / VERSIONS / name).flush()
            if before and name in before.earlier:
                place = before.earlier.index(name)
                names = (before.version, *before.earlier[:place])
                undone = {later: recipe_digest(output / VERSIONS / later) for later in names}
                earlier = before.earlier[place + 1 :]
                withdrawn = before.withdrawn | undone
                after = Current(version=name, earlier=earlier, withdrawn=withdrawn)
            else:
                after = _followed_by(before, name)
            store_recipes(output, after)
            if before:
                publications.reconcile(output, lease)
            if not before or before.version != name:
                publications.commit(output, lease, after, "rollback")
                self._restate_reports([name, *_displaced(before, after)], after)
        return output / VERSIONS / name

    def prune(self, retention: Retention, run: Lease) -> None:
        with self._lease() as lease:  # otherwise a rollback could choose a deleted version
            pointer = read_pointer(self.location)
            versions = retention.surplus_versions(self.location, pointer)
            folders = [*versions, *retention.surplus_stages(self.location, pointer)]
            for folder in folders:
                lease.confirm()
                # The manifest is deleted first, so a half-deleted folder never looks finished.
                # The target of a link belongs to the user, and is kept.
                _remove(folder if folder.is_link else folder / Manifest.file_name, run)
        for folder in folders:
            _remove(folder, run)
        if folders:
            counts = (len(versions), len(folders) - len(versions))
            log.info("retention: removed versions %d, stages %d", *counts)

    def _restate_reports(self, names: Iterable[str], pointer: Current) -> None:
        """A report that stays as it was still says as of when it holds, so nothing fails here."""
        for folder in (self.location / VERSIONS / name for name in names):
            try:
                if folder.is_link or not (folder / REPORT).is_file():  # a link's is the user's
                    continue
                if page := restated((folder / REPORT).read_text(), state_of(folder, pointer)):
                    (folder / REPORT).write_text(page, durable=True)
            except (OSError, WordkilnError) as error:
                log.warning("%s still shows an earlier state: %s", folder / REPORT, error)

    def _lease(self) -> AbstractContextManager[Lease]:
        """This lease is separate from the run's, so a rollback does not wait for training."""
        return acquire_lease(self.location, "publish", _LONGEST_WAIT)

    def _previous(self, state: Current | None, kept: list[Location]) -> str:
        for name in state.earlier if state else ():
            # With the same fingerprint, it is a damaged copy that the current version replaced.
            is_copy = state and fingerprint_of(name) == fingerprint_of(state.version)
            if self.location / VERSIONS / name in kept and not is_copy:
                return name
        raise InputError(
            f"{self.location} holds no version that was current before this one",
            Advice(
                "status() lists those that to= can name",
                "`wordkiln status` lists those that `--to` can name",
            ),
        )

    def _intact(self, name: str) -> str:
        """Verify the version with this name or path, and return its name."""
        name = name.rstrip("/").rpartition("/")[2]
        folder = self.location / VERSIONS / name
        if folder not in self.versions():
            raise InputError(
                f"there is no version {folder}",
                Advice("status() lists them", "`wordkiln status` lists them"),
            )
        version = read_version(folder)
        if damaged := version.damaged_file(verify=True) if version else f"the manifest of {folder}":
            raise InputError(
                f"{damaged} is missing or damaged",
                Advice("choose another version with to=", "choose another version with --to"),
            )
        return name


def _followed_by(before: Current | None, name: str) -> Current:
    if before is None:
        return Current(version=name)
    earlier = [other for other in (before.version, *before.earlier) if other != name]
    withdrawn = {other: recipe for other, recipe in before.withdrawn.items() if other != name}
    return Current(version=name, earlier=earlier[:_MOST_REMEMBERED], withdrawn=withdrawn)


def _displaced(before: Current | None, after: Current) -> list[str]:
    """List the versions that are no longer current, or are newly withdrawn."""
    if before is None:
        return []
    return sorted({before.version, *(after.withdrawn.keys() - before.withdrawn.keys())})


def _remove(place: Location, run: Lease) -> None:
    run.confirm()
    try:
        place.remove()
    except OSError as error:
        raise WordkilnError(f"retention cannot remove {place}: {error}") from error
