"""Finds the stages that no later run can use, because their data or their code is gone.

The stages of other settings and of other inputs are kept: an experiment may return to them.
"""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from wordkiln.addresses import parse_remote
from wordkiln.storage.layout import FINGERPRINT, WORK
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Manifest, is_same_input


def stage_folders(output: Location, stages: Collection[str]) -> list[Location]:
    """List the stages' folders, finished or not. Any other folder belongs to the user."""
    folders = (folder for name in stages for folder in (output / WORK / name).children())
    return [folder for folder in folders if re.fullmatch(FINGERPRINT, folder.name)]


def outdated_stages(
    output: Location, revisions: Mapping[str, int], used: Collection[str], kept: Collection[str]
) -> list[Location]:
    """List the folders to delete. Each comes before those that it was made from.

    `revisions` names the stages in the order in which they run. `used` has the fingerprints of
    this run's stages, and `kept` those of any others that must stay.
    """
    manifests = {folder: Manifest.read(folder) for folder in stage_folders(output, revisions)}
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
