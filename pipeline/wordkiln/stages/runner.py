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
from wordkiln.stages.stage import WORK, Job, Stage, output_folder
from wordkiln.storage import Location, StoredFile
from wordkiln.vectors.versions import Current, new_version, publish, versions_of

log = logging.getLogger(__name__)

_LIBRARIES = ("wordkiln", "pyspark", "numba", "numpy", "pyarrow")


@dataclass(frozen=True)
class Target:
    """A stage as these settings would run it."""

    stage: Stage
    sources: Sequence[StoredFile]
    identity: Mapping[str, Any]  # all that the result depends on
    fingerprint: str  # a hash of the identity


def run(stage_name: str, settings: Settings, cluster: Cluster) -> Artifact:
    """Build a stage. If it makes a version, that becomes current, be it new or not."""
    artifact = build(stage_name, settings, cluster)
    if STAGES[stage_name].publishes:
        publish(output_folder(settings), artifact.folder)
    return artifact


def build(stage_name: str, settings: Settings, cluster: Cluster) -> Artifact:
    """Bring a stage up to date, and return its artifact."""
    output = output_folder(settings)
    targets: dict[str, Target] = {}
    _resolve(STAGES[stage_name], settings, targets)
    _check_output(output)

    finished = {name: _finished(target, output) for name, target in targets.items()}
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
            for later in targets:
                if later in needed and later not in artifacts and not finished[later]:
                    STAGES[later].check(settings, artifacts, cluster)
            inputs = {earlier: artifacts[earlier] for earlier in target.identity["inputs"]}
            publishes = target.stage.publishes
            folder = new_version(output, target.fingerprint) if publishes else _work(target, output)
            job = Job(settings, folder, inputs, target.sources, cluster)
            artifacts[name] = _execute(target, job)
    return artifacts[stage_name]


def _resolve(stage: Stage, settings: Settings, targets: dict[str, Target]) -> Target:
    """Add the stage to `targets`, after the stages that it reads."""
    if stage.name not in targets:
        inputs = {
            name: _resolve(STAGES[name], settings, targets).fingerprint
            for name in stage.reads(settings)
        }
        sources = stage.sources(settings)
        identity = {
            "settings": settings.select(*stage.settings(settings)),
            "inputs": inputs,
            "sources": [(str(file.location), file.size, file.modified_ns) for file in sources],
        }
        described = json.dumps([stage.name, stage.revision, identity], sort_keys=True)
        fingerprint = hashlib.sha256(described.encode()).hexdigest()[:16]
        targets[stage.name] = Target(stage, sources, identity, fingerprint)
    return targets[stage.name]


def _check_output(output: Location) -> None:
    try:
        (output / WORK).make_folder()
    except OSError as error:
        reason = "it is a file" if output.is_file() else str(error)
        raise InputError(f"cannot use {output} as the output folder: {reason}") from None
    Current.read(output)  # refuses the folder of a newer wordkiln before any work


def _work(target: Target, output: Location) -> Location:
    return output / WORK / target.stage.name / target.fingerprint


def _finished(target: Target, output: Location) -> Artifact | None:
    publishes = target.stage.publishes
    for folder in versions_of(output, target.fingerprint) if publishes else [_work(target, output)]:
        if manifest := Manifest.read(folder):
            damaged = first_damaged(folder, manifest.parts)
            if not damaged:
                return Artifact(folder, manifest)
            log.warning("%s: %s is missing or damaged", target.stage.name, folder / damaged.path)
    return None


def _execute(target: Target, job: Job) -> Artifact:
    job.cluster.start()  # so that the stage's time is its own
    started = time.monotonic()
    outcome = target.stage.run(job)
    manifest = Manifest(
        stage=target.stage.name,
        fingerprint=target.fingerprint,
        finished=datetime.now(UTC),
        seconds=round(time.monotonic() - started, 3),
        libraries={name: import_module(name).__version__ for name in _LIBRARIES},
        counts=dict(outcome.counts),
        details=outcome.details,
        parts=outcome.parts,
        **target.identity,
    )
    remove_all_but(job.folder, [Manifest.file_name, *(part.path for part in outcome.parts)])
    manifest.write(job.folder)
    log.info("%s: %s (%.1f s)", target.stage.name, outcome.summary, manifest.seconds)
    return Artifact(job.folder, manifest)
