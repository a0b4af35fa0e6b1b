"""Checks, before a version's files are read, that they are the ones that its manifest lists."""

from wordkiln.errors import InputError
from wordkiln.storage.manifest import Manifest
from wordkiln.storage.parts import Part
from wordkiln.storage.stored_file import StoredFile
from wordkiln.text import phrases, vocabulary
from wordkiln.vectors.versions.version import SETTINGS, Version

# These say what the rows of every matrix stand for.
TEXT_FILES = (SETTINGS, vocabulary.FILE_NAME, phrases.FILE_NAME)


def require_as_listed(version: Version, *paths: str, sizes_only: bool = False) -> None:
    """Check those of the paths that the version has.

    Parquet's own checksums show damage, but not that a whole file was replaced by another.
    """
    if not version.folder.exists():
        cause = f"{version.folder} was deleted after its vectors were loaded"
        raise InputError(cause, "load the output folder again")
    for part in version.manifest.parts:
        if part.path not in paths:
            continue
        file = (version.folder / part.path).describe()
        if file.size != part.size or not (sizes_only or _has_checksum(version, part, file)):
            cause = f"{file.location} is damaged or replaced, and does not match the manifest"
            raise InputError(cause, "repeat the run, or roll back")


def _has_checksum(version: Version, part: Part, file: StoredFile) -> bool:
    if part.crc32 is None:  # format 1
        return True
    # A store sets the times itself, so this spares a second download of the original file.
    if file.location.store.has_objects:
        manifest = (version.folder / Manifest.file_name).describe()
        if file.modified_ns < manifest.modified_ns:
            return True
    return file.location.crc32() == part.crc32
