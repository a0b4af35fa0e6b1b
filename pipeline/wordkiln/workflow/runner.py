"""Runs a stage and whatever it needs, skipping what is finished."""

import logging
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import chain

from wordkiln.config.settings import Settings
from wordkiln.corpus.stage import Artifacts, Job, Outcome, Stage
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
from wordkiln.workflow.chosen_settings import Chosen, choose, chosen_by, counted_size, describe
from wordkiln.workflow.configuration import require_effect, usual_settings
from wordkiln.workflow.evaluate import Evaluation
from wordkiln.workflow.export import EXPORT
from wordkiln.workflow.fingerprints import (
    Target,
    Targets,
    files_behind,
    recipe_of,
    survey,
    upstream,
)
from wordkiln.workflow.publication.publish import Publisher
from wordkiln.workflow.publication.registry import Registry
from wordkiln.workflow.resource_checks import require_trainable
from wordkiln.workflow.run_result import RunResult
from wordkiln.workflow.run_warnings import distinct, recorded_warnings
from wordkiln.workflow.stages import all_stages

log = logging.getLogger(__name__)

_LIBRARIES = ("wordkiln", "pyspark", "numba", "numpy", "pyarrow")
_TRIES = 5


def run(stage_name: str, settings: Settings, engine: Engine) -> Artifact:
    """Bring a stage up to date. A version then goes to the gates, even if it already existed."""
    artifact, _ = _run(all_stages()[stage_name], settings, engine)
    return artifact


def run_all(settings: Settings, engine: Engine) -> RunResult:
    """Bring every stage up to date, and publish the version if it passes the gates."""
    _, result = _run(EXPORT, settings, engine)
    assert result
    return result


def _run(stage: Stage, settings: Settings, engine: Engine) -> tuple[Artifact, RunResult | None]:
    settings = settings.with_table_version()
    registry = Registry.of(settings)

    with recorded_warnings() as warnings:
        # Bad input is refused before anything is written, and before any wait.
        require_effect(settings, stage)
        evaluation = Evaluation(settings, warnings) if stage.makes_version else None
        files_behind(stage, settings)
        for earlier in upstream(stage, settings):
            earlier.aids(settings)

        with registry.writing(60 * settings.output.wait_minutes) as lease:
            checksums = Checksums(registry.location)
            builder = _Builder(settings, registry, engine, lease, checksums, warnings)
            targets, artifact = builder.build(stage)
            if not evaluation:
                return artifact, None
            version = Version(artifact.folder, artifact.manifest)
            return artifact, Publisher(version, registry, targets, evaluation, engine, lease).run()


@dataclass(frozen=True)
class _Builder:
    """Runs stages while it holds the output folder's lease."""

    settings: Settings
    registry: Registry
    engine: Engine
    lease: Lease
    checksums: Checksums
    warnings: Sequence[str]  # of the run so far

    def build(self, last: Stage) -> tuple[Targets, Artifact]:
        """Run what is missing up to this stage, and again what turns out to be damaged."""
        for _ in range(_TRIES):
            targets = survey(last, self.settings, self.checksums)
            try:
                artifact = self._run_missing(targets)[last]
            except DamagedError as error:
                # Corruption shows only when a file is read. Deleting the file reruns its stage.
                if not error.file.path.startswith(f"{self.registry.location.path}/{WORK}/"):
                    raise
                self.lease.confirm()
                error.file.remove()
                last_error = error
            else:
                self.checksums.save()
                return targets, artifact
        raise WordkilnError(f"{last_error}, as were others", "check the storage, and try again")

    def _run_missing(self, targets: Targets) -> Artifacts:
        if pending := [target for target in targets.values() if target.runs]:
            self._prepare(pending)
        artifacts: dict[Stage, Artifact] = {}
        for stage, target in targets.items():
            if target.artifact:
                log.info("%s: up to date, skipped", stage.name)
                artifacts[stage] = target.artifact
            elif target.runs:
                if target.damaged:
                    log.warning("%s: %s is missing or damaged", stage.name, target.damaged)
                if TRAIN in targets and targets[TRAIN].runs and TRAIN not in artifacts:
                    self._require_trainable(targets[TRAIN], artifacts)
                artifacts[stage] = self._run_stage(target, targets, artifacts)
        return artifacts

    def _prepare(self, pending: Sequence[Target]) -> None:
        """Start the engine, and refuse now what would fail in a later stage."""
        warm_ups = [partial(target.stage.warm_up, self.settings) for target in pending]
        self.engine.start(meanwhile=warm_ups)
        files = [target.sources[0].location for target in pending if target.sources]
        files += [target.base_model.location for target in pending if target.base_model]
        files += [file for target in pending for file in target.stage.aids(self.settings).files]
        require_same_view(self.engine, self.lease, self.registry.location, files)
        for target in pending:
            target.stage.check(self.settings, self.engine)

    def _require_trainable(self, train: Target, artifacts: Artifacts) -> None:
        settings = self.settings
        if size := counted_size(artifacts):
            chosen = choose(settings, settings.size_rules, size, train.base_model)
            settings = settings.with_values(chosen)
        require_trainable(settings, artifacts, self.engine)

    def _choose_settings(self, target: Target, inputs: Artifacts) -> Chosen:
        """Choose what this stage is the first to need, and add what earlier ones have chosen."""
        earlier = chosen_by(inputs)
        names = target.identity["settings"].keys() - earlier.keys()
        size = counted_size(inputs)
        if size and (chosen := choose(self.settings, names, size, target.base_model)):
            log.info(f"{target.stage.name}: chosen for {size.tokens:,} tokens: {describe(chosen)}")
            return earlier | chosen
        return earlier

    def _run_stage(self, target: Target, targets: Targets, artifacts: Artifacts) -> Artifact:
        self.lease.confirm()
        if target.stage.makes_version:
            folder = self.registry.new_version(target.fingerprint)
        else:
            folder = target.work_folder(self.registry.location)
        inputs = {read: artifacts[read] for read in target.inputs}
        chosen = self._choose_settings(target, inputs)
        job = Job(
            settings=self.settings.with_values(chosen),
            folder=folder,
            inputs=inputs,
            sources=target.sources,
            base_model=target.base_model,
            lineage=_lineage(self.settings, chosen, targets, artifacts, self.warnings),
            engine=self.engine,
            lease=self.lease,
            pretrained=target.pretrained,
        )
        try:
            started = time.monotonic()
            with recorded_warnings() as warnings:
                outcome = target.stage.run(job)
            self._require_unchanged(target)
            return _commit(target, job, outcome, time.monotonic() - started, warnings)
        except BaseException:
            if target.stage.makes_version:  # other stages resume
                discard(folder)
            raise

    def _require_unchanged(self, target: Target) -> None:
        """A result is stored under what its files held before it read them."""
        if target.sources:
            self.checksums.require_unchanged(target.sources)
            self.checksums.save()
        if target.base_model:
            target.base_model.require_unchanged()
        aids = target.stage.aids(self.settings)
        if any(target.identity["settings"][name] != now for name, now in aids.contents.items()):
            cause = f"one of {', '.join(map(str, aids.files))} changed while this run was using it"
            raise WordkilnError(cause, "repeat the command once it is complete")


def _lineage(
    settings: Settings,
    chosen: Chosen,
    targets: Targets,
    artifacts: Artifacts,
    warnings: Sequence[str],
) -> Lineage:
    """Record what the run is made from, with the figures of the stages that are finished."""
    stages = {}
    for stage, target in targets.items():
        record = StageRecord(fingerprint=target.fingerprint, basis=target.identity["basis"])
        record.pretrained = str(target.pretrained) if target.pretrained else None
        if artifact := artifacts.get(stage):
            record.counts = artifact.manifest.counts
            record.seconds = artifact.manifest.seconds
            record.losses = [entry.loss for entry in FitResult.of(artifact.manifest).history]
        stages[stage.name] = record
    files = [file for target in targets.values() for file in target.sources]
    usual = usual_settings(settings).select_as_given("model")
    given = settings.select_as_given("model")
    manifests = [artifact.manifest for artifact in artifacts.values()]
    return Lineage(
        recipe=recipe_of(targets),
        stages=stages,
        corpus=list(dict.fromkeys(file.identity for file in files)),
        checksums=checksums_by_path(files),
        non_default=[name for name, value in given.items() if value != usual[name]],
        chosen=chosen,
        used={name: value for each in manifests for name, value in each.used.items()},
        warnings=distinct(chain(warnings, *(each.warnings for each in manifests))),
    )


def _commit(
    target: Target, job: Job, outcome: Outcome, seconds: float, warnings: Sequence[str]
) -> Artifact:
    """Delete the files of lost attempts, and write the manifest that finishes the stage."""
    manifest = Manifest(
        fingerprint=target.fingerprint,
        finished=datetime.now(UTC),
        seconds=round(seconds, 3),
        libraries={
            name: sys.modules[name].__version__ for name in _LIBRARIES if sys.modules.get(name)
        },
        chosen=job.lineage.chosen,
        used=dict(outcome.used),
        warnings=distinct(warnings),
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
