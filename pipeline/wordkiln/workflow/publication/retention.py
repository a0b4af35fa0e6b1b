"""Chooses the versions and stages that a run deletes."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from wordkiln.addresses import parse_remote
from wordkiln.storage.inputs import is_same_input
from wordkiln.storage.layout import FINGERPRINT, VERSIONS, WORK
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Manifest
from wordkiln.vectors.versions.publications import Current
from wordkiln.vectors.versions.version import Lineage, read_version, version_folders


class Retention(NamedTuple):
    keep: int | None  # without it, all versions stay, and the stages that a run could still use
    needed: Sequence[Location]  # a version that contains one of these paths is kept
    revisions: Mapping[str, int]  # of each stage, by name, in the order in which they run
    used: Collection[str]  # the fingerprints of this run's stages

    def surplus_versions(self, output: Location, pointer: Current | None) -> list[Location]:
        """List the versions to delete.

        Refused versions are counted separately, so they never displace a rollback target.
        """
        if not self.keep:
            return []
        folders = version_folders(output)
        names = [pointer.version, *pointer.earlier] if pointer else []
        published = [folder for name in names if (folder := output / VERSIONS / name) in folders]
        others = [folder for folder in folders if folder not in published]
        surplus = [*_after_intact(published, self.keep), *_after_intact(others, self.keep)]
        return [folder for folder in surplus if not any(map(folder.contains, self.needed))]

    def surplus_stages(self, output: Location, pointer: Current | None) -> list[Location]:
        """List the stages to delete. Those of this run and of the current version always stay."""
        lineage = Lineage.read(output / VERSIONS / pointer.version) if pointer else None
        records = lineage.stages.values() if lineage else ()
        behind_current = [record.fingerprint for record in records]
        if not self.keep:
            return _outdated_stages(output, self.revisions, self.used, behind_current)
        kept = {*self.used, *behind_current}
        folders = _stage_folders(output, self.revisions)
        return [folder for folder in folders if folder.name not in kept]


def _after_intact(folders: list[Location], count: int) -> list[Location]:
    """Return the folders after the first `count` intact ones. Damaged ones do not count."""
    for place, folder in enumerate(folders if len(folders) > count else ()):
        version = read_version(folder)
        count -= bool(version and not version.damaged_file(verify=True))
        if not count:
            return folders[place + 1 :]
    return []


def _stage_folders(output: Location, stages: Collection[str]) -> list[Location]:
    """List the stages' folders, finished or not. Any other folder belongs to the user."""
    folders = (folder for name in stages for folder in (output / WORK / name).children())
    return [folder for folder in folders if re.fullmatch(FINGERPRINT, folder.name)]


def _outdated_stages(
    output: Location, revisions: Mapping[str, int], used: Collection[str], kept: Collection[str]
) -> list[Location]:
    """List the stages whose data or code is gone. Each comes before those that it was made from.

    The stages of other settings and of other inputs stay, because an experiment may return to them.

    `revisions` names the stages in the order in which they run. `used` has the fingerprints of
    this run's stages, and `kept` those of any others that must stay.
    """
    manifests = {folder: Manifest.read(folder) for folder in _stage_folders(output, revisions)}
    finished = {folder: manifest for folder, manifest in manifests.items() if manifest}
    latest = [manifest for folder, manifest in finished.items() if folder.name in used]
    outdated: dict[str, Location] = {}
    for folder, manifest in finished.items():
        if folder.name not in used and folder.name not in kept:
            is_obsolete = manifest.revision < revisions[folder.parent.name] or not manifest.input
            is_orphan = any(fingerprint in outdated for fingerprint in manifest.inputs.values())
            if is_obsolete or is_orphan or _has_lost_its_data(manifest, latest):
                outdated[folder.name] = folder

    # An unfinished stage records no input. If it is older than all tokens, its own are gone.
    first_stages = (
        folder / Manifest.file_name
        for folder, manifest in finished.items()
        if _reads_input(manifest) and folder.name not in outdated
    )
    oldest = min((file.size_and_time()[1] for file in first_stages), default=0)
    abandoned = [
        folder
        for folder in manifests.keys() - finished.keys()
        if folder.name not in used and max(_file_times(folder), default=0) < oldest
    ]
    return [*abandoned, *reversed(outdated.values())]


def _reads_input(manifest: Manifest) -> bool:
    return bool(manifest.sources or manifest.settings.get("input.table"))


def _has_lost_its_data(manifest: Manifest, latest: Sequence[Manifest]) -> bool:
    """The tokens of files that remain are a cache, until a later result holds them too."""
    if not _reads_input(manifest):
        return False
    # No store is asked, because a stored address has lost its endpoint.
    is_gone = [not parse_remote(path) and not _exists(path) for path, _, _ in manifest.sources]
    is_superseded = any(
        _is_same_stage(manifest, successor)
        and _data_of(manifest) != _data_of(successor)
        and (any(is_gone) or is_same_input(manifest.input, successor.input))
        for successor in latest
    )
    return is_superseded or (bool(is_gone) and all(is_gone))


def _is_same_stage(one: Manifest, other: Manifest) -> bool:
    any_version = {"input.version": None}
    return one.stage == other.stage and one.settings | any_version == other.settings | any_version


def _data_of(manifest: Manifest) -> tuple[object, ...]:
    return manifest.sources, manifest.checksums, manifest.settings.get("input.version")


def _exists(path: str) -> bool:
    """A file counts as gone only below a folder that holds others, unlike an unmounted share."""
    try:
        os.stat(path)
    except FileNotFoundError:
        above = next(folder for folder in Path(path).parents if os.path.exists(folder))
        return not os.access(above, os.R_OK) or not any(above.iterdir())
    except OSError:  # it lies in an archive, or cannot be looked up now
        return True
    return True


def _file_times(folder: Location) -> Iterator[int]:
    for child, is_folder, file in folder.entries():
        if file:
            yield file.modified_ns
        elif is_folder and not child.is_link:
            yield from _file_times(child)
