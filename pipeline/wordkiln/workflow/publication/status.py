"""Describes the versions in an output folder."""

from typing import Any

from wordkiln.errors import InputError
from wordkiln.storage.location import Location
from wordkiln.vectors.versions.gate_results import GateResult, state_of
from wordkiln.vectors.versions.publications import Current
from wordkiln.vectors.versions.version import read_version, version_folders

UNFINISHED = "unfinished"


def list_versions(output: Location, pointer: Current | None, verify: bool) -> dict[str, Any]:
    versions = [_summarise(folder, pointer, verify) for folder in version_folders(output)]
    return {"current": pointer.version if pointer else None, "versions": versions}


def _summarise(folder: Location, pointer: Current | None, verify: bool) -> dict[str, Any]:
    summary: dict[str, Any] = {"name": folder.name, "state": state_of(folder, pointer)}
    summary |= {"problem": None, "kind": None, "metrics": None, "gates": None}
    try:
        if not (version := read_version(folder)):
            was_published = pointer and folder.name in pointer.published
            lost = "manifest.json is missing or damaged"
            return summary | {"problem": lost if was_published else UNFINISHED}
        if damaged := version.damaged_file(verify):
            return summary | {"problem": f"{damaged.name} is missing or damaged"}
        summary |= {"kind": version.setting("model", "kind"), "metrics": version.metrics}
    except InputError as error:
        return summary | {"problem": str(error)}
    if gate_result := GateResult.read(folder):
        summary["gates"] = gate_result.summary()
    return summary
