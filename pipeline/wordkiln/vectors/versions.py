"""The versions in an output folder, and the pointer to the current one."""

from pydantic import Field

from wordkiln.errors import InputError
from wordkiln.manifest import Manifest, Record
from wordkiln.storage import Location

VERSIONS = "versions"


class Current(Record):
    file_name = "current.json"

    version: str = Field(pattern=r"^\w+$")


def publish(output: Location, version: Location) -> None:
    """Make a finished version current, by replacing one small file."""
    current = Current(version=version.name)
    if Current.read(output) != current:
        current.write(output)


def find_version(folder: Location) -> Location:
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
    return folder
