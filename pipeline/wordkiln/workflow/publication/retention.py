"""Chooses the versions and stages that a run deletes."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from wordkiln.storage.layout import VERSIONS
from wordkiln.storage.location import Location
from wordkiln.vectors.versions.publications import Current
from wordkiln.vectors.versions.version import Lineage, read_version, version_folders
from wordkiln.workflow.publication.outdated_stages import outdated_stages, stage_folders


class Retention(NamedTuple):
    keep: int | None  # without it, all versions stay, and the stages that a run could still use
    needed: Sequence[Location]  # a version that contains one of these paths is kept
    revisions: Mapping[str, int]  # of each stage, by name, in the order in which they run
    used: Collection[str]  # the fingerprints of this run's stages

    def surplus_versions(self, output: Location, pointer: Current | None) -> list[Location]:
        """Refused versions are counted separately, so they never displace a rollback target."""
        if not self.keep:
            return []
        folders = version_folders(output)
        names = [pointer.version, *pointer.earlier] if pointer else []
        published = [each for name in names if (each := output / VERSIONS / name) in folders]
        others = [folder for folder in folders if folder not in published]
        surplus = (*_after_intact(published, self.keep), *_after_intact(others, self.keep))
        return [each for each in surplus if not any(map(each.contains, self.needed))]

    def surplus_stages(self, output: Location, pointer: Current | None) -> list[Location]:
        lineage = Lineage.read(output / VERSIONS / pointer.version) if pointer else None
        behind_current = [each.fingerprint for each in lineage.stages.values()] if lineage else []
        if not self.keep:
            return outdated_stages(output, self.revisions, self.used, behind_current)
        folders = stage_folders(output, self.revisions)
        return [each for each in folders if each.name not in (*self.used, *behind_current)]


def _after_intact(folders: list[Location], count: int) -> list[Location]:
    """Return the folders after the first `count` intact ones. Damaged ones do not count."""
    for place, folder in enumerate(folders if len(folders) > count else ()):
        version = read_version(folder)
        count -= bool(version and not version.damaged_file(verify=True))
        if not count:
            return folders[place + 1 :]
    return []
