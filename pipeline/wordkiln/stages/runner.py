"""Runs a stage and whatever it needs, skipping what is finished."""

import hashlib
import json
import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import import_module
from typing import Any

from wordkiln.config.settings import Settings
from wordkiln.errors import InputError
from wordkiln.manifest import Artifact, Manifest
from wordkiln.parts import first_damaged, remove_all_but
from wordkiln.spark.cluster import Cluster
from wordkiln.stages import STAGES
from wordkiln.stages.stage import Job, Stage, output_folder
from wordkiln.storage import Location, StoredFile
from wordkiln.vectors.versions import VERSIONS, Current, publish

log = logging.getLogger(__name__)

_LIBRARIES = ("wordkiln", "pyspark", "numba", "numpy", "pyarrow")


@dataclass(frozen=True)
class Target:
    """A stage as these settings would run it."""

    stage: Stage
    sources: Sequence[StoredFile]
    identity: Mapping[str, Any]  # all that the result depends on
    folder: Location  # named by a hash of the identity


def run(stage_name: str, settings: Settings, cluster: Cluster) -> Artifact:
    """Bring a stage up to date, and return its artifact."""
    output = output_folder(settings)
    targets: dict[str, Target] = {}
    _resolve(STAGES[stage_name], settings, targets)
    _check_output(output)

    finished = {name: _finished(target) for name, target in targets.items()}
    needed = {stage_name}
    for name in reversed(targets):
        if name in needed and not finished[name]:
            needed.update(targets[name].identity["inputs"])

    artifacts: dict[str, Artifact] = {}
    for name, target in targets.items():
        if artifact := finished[name]:
            log.info("%s: up to date, skipped", name)
            artifacts[name] = artifact
        elif name in needed:
            inputs = {earlier: artifacts[earlier] for earlier in target.identity["inputs"]}
            job = Job(settings, target.folder, inputs, target.sources, cluster)
            artifacts[name] = _build(target, job)
    if STAGES[stage_name].publishes:
        publish(output, artifacts[stage_name].folder)
    return artifacts[stage_name]


def _resolve(stage: Stage, settings: Settings, targets: dict[str, Target]) -> Target:
    """Add the stage to `targets`, after the stages that it reads."""
    if stage.name not in targets:
        inputs = {
            name: _resolve(STAGES[name], settings, targets).folder.name
            for name in stage.reads(settings)
        }
        sources = stage.sources(settings)
        identity = {
            "settings": settings.select(*stage.settings),
            "inputs": inputs,
            "sources": [(str(file.location), file.size, file.modified_ns) for file in sources],
        }
        described = json.dumps([stage.name, stage.revision, identity], sort_keys=True)
        fingerprint = hashlib.sha256(described.encode()).hexdigest()[:16]
        place = VERSIONS if stage.publishes else f"stages/{stage.name}"
        folder = output_folder(settings) / place / fingerprint
        targets[stage.name] = Target(stage, sources, identity, folder)
    return targets[stage.name]


def _check_output(output: Location) -> None:
    try:
        (output / "stages").make_folder()
    except OSError as error:
        reason = "it is a file" if output.is_file() else str(error)
        raise InputError(f"cannot use {output} as the output folder: {reason}") from None
    Current.read(output)  # refuses the folder of a newer wordkiln before any work


def _finished(target: Target) -> Artifact | None:
    manifest = Manifest.read(target.folder)
    if manifest is None:
        return None
    if damaged := first_damaged(target.folder, manifest.parts):
        log.warning("%s: %s is missing or damaged", target.stage.name, target.folder / damaged.path)
        return None
    return Artifact(target.folder, manifest)


def _build(target: Target, job: Job) -> Artifact:
    job.cluster.start()  # so that the stage's time is its own
    started = time.monotonic()
    outcome = target.stage.run(job)
    manifest = Manifest(
        stage=target.stage.name,
        fingerprint=target.folder.name,
        finished=datetime.now(UTC),
        seconds=round(time.monotonic() - started, 3),
        libraries={name: import_module(name).__version__ for name in _LIBRARIES},
        counts=dict(outcome.counts),
        details=outcome.details,
        parts=outcome.parts,
        **target.identity,
    )
    remove_all_but(target.folder, [Manifest.file_name, *(part.path for part in outcome.parts)])
    manifest.write(target.folder)
    log.info("%s: %s (%.1f s)", target.stage.name, outcome.summary, manifest.seconds)
    return Artifact(target.folder, manifest)
