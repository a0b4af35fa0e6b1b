"""The versions in an output folder, and the pointer to the current one."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property

from pydantic import Field

from wordkiln.config.settings import Settings
from wordkiln.errors import InputError
from wordkiln.manifest import Artifact, Manifest, Record
from wordkiln.storage import Location
from wordkiln.text import phrases
from wordkiln.text.analyser import Analyser

VERSIONS, SETTINGS = "versions", "settings.json"


class Current(Record):
    file_name = "current.json"

    version: str = Field(pattern=r"^[\w-]+$")


@dataclass(frozen=True)
class Version(Artifact):
    def settings(self, *sections: str) -> Settings:
        """Those sections of the run's settings. What a newer wordkiln added is passed over."""
        file, known = self.folder / SETTINGS, Settings().model_dump()
        try:
            stored = json.loads(file.read_text())
            return Settings.model_validate(
                {
                    name: {key: stored[name][key] for key in known[name] if key in stored[name]}
                    for name in sections
                }
            )
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{file} is damaged, or of a newer wordkiln") from None

    @cached_property
    def analyser(self) -> Analyser:
        passes = phrases.read_passes(self.folder) if self.holds(phrases.FILE_NAME) else []
        return Analyser(self.settings("tokenize").tokenize, passes)

    def holds(self, path: str) -> bool:
        return any(part.path == path for part in self.manifest.parts)


def versions_of(output: Location, fingerprint: str) -> list[Location]:
    """The folders made from these inputs and settings, newest first."""
    folders = reversed((output / VERSIONS).children())
    return [folder for folder in folders if folder.name.endswith(f"-{fingerprint}")]


def new_version(output: Location, fingerprint: str) -> Location:
    """An unused folder, named to sort by age. A finished version is never written to again."""
    for folder in versions_of(output, fingerprint):
        if not (folder / Manifest.file_name).exists() and not _is_current(output, folder):
            folder.remove()  # left by a killed run
    moment = datetime.now(UTC)
    while (folder := output / VERSIONS / f"{moment:%Y%m%d-%H%M%S}-{fingerprint}").exists():
        moment += timedelta(seconds=1)
    return folder


def _is_current(output: Location, version: Location) -> bool:
    return Current.read(output) == Current(version=version.name)


def publish(output: Location, version: Location) -> None:
    """Make a finished version current, by replacing one small file."""
    if not _is_current(output, version):
        Current(version=version.name).write(output)


def find_version(folder: Location) -> Version:
    """The current version of an output folder, or the folder itself if it is a version."""
    if current := Current.read(folder):
        folder = folder / VERSIONS / current.version
    elif (folder / Current.file_name).exists():
        raise InputError(
            f"{folder / Current.file_name} is damaged; repeat the run to write it again"
        )
    manifest = Manifest.read(folder)
    if not manifest or manifest.stage != "export":
        raise InputError(f"{folder} holds no finished version; `wordkiln run` makes one")
    return Version(folder, manifest)
