"""Runs a stage and whatever it needs, skipping what is finished."""

import logging
import sys
import time
from datetime import UTC, datetime
from functools import partial

from wordkiln.config.settings import Settings
from wordkiln.corpus.stage import Artifacts, Job, Stage
from wordkiln.engines.base import Engine
from wordkiln.engines.preflight import require_same_view
from wordkiln.errors import WordkilnError
from wordkiln.storage.checksums import Checksums, checksums_by_path
from wordkiln.storage.layout import WORK
from wordkiln.storage.lease import Lease
from wordkiln.storage.manifest import Artifact, Manifest
from wordkiln.storage.parquet import DamagedError
from wordkiln.storage.parts import discard, remove_all_but
from wordkiln.training.checkpoint import Checkpoint, FitResult
from wordkiln.training.stage import TRAIN
from wordkiln.vectors.versions.version import Lineage, StageRecord, Version
from wordkiln.workflow.configuration import build_settings, require_effect
from wordkiln.workflow.evaluate import Evaluation
from wordkiln.workflow.fingerprints import (
    Target,
    Targets,
    files_behind,
    recipe_of,
    survey,
)
from wordkiln.workflow.publication.publish import Publisher
from wordkiln.workflow.publication.registry import Registry
from wordkiln.workflow.resource_checks import require_trainable
from wordkiln.workflow.run_result import RunResult
from wordkiln.workflow.stages import all_stages

log = logging.getLogger(__name__)

_LIBRARIES = ("wordkiln", "pyspark", "numba", "numpy", "pyarrow")
_TRIES = 5


def run(stage_name: str, settings: Settings, engine: Engine) -> Artifact:
    """Bring a stage up to date. A version then goes to the gates, even if it already existed."""
    return _run(stage_name, settings, engine)[0]


def run_all(settings: Settings, engine: Engine) -> RunResult:
    result = _run("export", settings, engine)[1]
    assert result
    return result


def _run(stage_name: str, settings: Settings, engine: Engine) -> tuple[Artifact, RunResult | None]:
    settings = settings.with_table_version()
    stage, output = all_stages()[stage_name], Registry.of(settings)
    # Bad input is refused before anything is written, and before any wait.
    require_effect(settings, stage)
    evaluation = Evaluation(settings) if stage.makes_version else None
    files_behind(stage, settings)
    with output.writing(60 * settings.output.wait_minutes) as lease:
        checksums = Checksums(output.location)
        for _ in range(_TRIES):
            targets = survey(stage, settings, checksums)
            try:
                artifact = _build(targets, settings, engine, lease, checksums)[stage]
                break
            except DamagedError as error:
                # Corruption shows only when a file is read. Deleting the file reruns its stage.
                if not error.file.path.startswith(f"{output.location.path}/{WORK}/"):
                    raise
                lease.confirm()
                error.file.remove()
                last = error
        else:
            raise WordkilnError(f"{last}, as were others", "check the storage, and try again")
        checksums.save()
        if not evaluation:
            return artifact, None
        version = Version(artifact.folder, artifact.manifest)
        return artifact, Publisher(version, output, targets, evaluation, engine, lease).run()


def _build(
    targets: Targets, settings: Settings, engine: Engine, lease: Lease, checksums: Checksums
) -> Artifacts:
    output, artifacts = Registry.of(settings), dict[Stage, Artifact]()
    if pending := [target for target in targets.values() if target.runs]:
        engine.start(meanwhile=[partial(each.stage.warm_up, settings) for each in pending])
        files = [file.location for each in pending for file in each.sources[:1]]
        files += [each.base_model.location for each in pending if each.base_model]
        require_same_view(engine, lease, output.location, files)
        for target in pending:
            target.stage.check(settings, engine)
    for stage, target in targets.items():
        if target.artifact:
            log.info("%s: up to date, skipped", stage.name)
            artifacts[stage] = target.artifact
        elif target.runs:
            if target.damaged:
                log.warning("%s: %s is missing or damaged", stage.name, target.damaged)
            if TRAIN in targets and targets[TRAIN].runs and TRAIN not in artifacts:
                require_trainable(settings, artifacts, engine)
            lease.confirm()
            folder = target.work_folder(output.location)
            if stage.makes_version:
                folder = output.new_version(target.fingerprint)
            inputs = {earlier: artifacts[earlier] for earlier in target.inputs}
            origin = (target.sources, target.base_model, _lineage(settings, targets, artifacts))
            job = Job(settings, folder, inputs, *origin, engine, lease, target.pretrained)
            try:
                artifacts[stage] = _execute(target, job, checksums)
            except BaseException:
                if stage.makes_version:  # other stages resume
                    discard(folder)
                raise
    return artifacts


def _lineage(settings: Settings, targets: Targets, artifacts: Artifacts) -> Lineage:
    stages = {}
    for stage, target in targets.items():
        record = StageRecord(fingerprint=target.fingerprint, basis=target.identity["basis"])
        record.pretrained = str(target.pretrained) if target.pretrained else None
        if artifact := artifacts.get(stage):
            record.counts, record.seconds = artifact.manifest.counts, artifact.manifest.seconds
            record.losses = [each.loss for each in FitResult.of(artifact.manifest).history]
        stages[stage.name] = record
    files = [file for target in targets.values() for file in target.sources]
    usual = build_settings({"model.kind": settings.model.kind}).select("model")
    changed = [name for name, value in settings.select("model").items() if value != usual[name]]
    return Lineage(
        recipe=recipe_of(targets),
        stages=stages,
        corpus=list(dict.fromkeys(file.identity for file in files)),
        checksums=checksums_by_path(files),
        non_default=changed,
    )


def _execute(target: Target, job: Job, checksums: Checksums) -> Artifact:
    started = time.monotonic()
    outcome = target.stage.run(job)
    if target.sources:
        checksums.require_unchanged(target.sources)
        checksums.save()
    if target.base_model:
        target.base_model.require_unchanged()
    manifest = Manifest(
        fingerprint=target.fingerprint,
        finished=datetime.now(UTC),
        seconds=round(time.monotonic() - started, 3),
        libraries={
            name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules
        },
        account=outcome.statistics,
        parts=outcome.parts,
        input=job.settings.input.addresses,
        **outcome.result.manifest_fields(),
        **target.identity,
    )
    job.lease.confirm()
    # The checkpoint is deleted only after the manifest is written.
    kept = [Manifest.file_name, *(part.path for part in outcome.parts)]
    remove_all_but(job.folder, [*kept, Checkpoint.file_name])
    manifest.write(job.folder)
    (job.folder / Checkpoint.file_name).remove()
    log.info("%s: %s (%.1f s)", target.stage.name, outcome.summary, manifest.seconds)
    return Artifact(job.folder, manifest)
