"""Works out what a run consists of: each stage's fingerprint, and whether it has to run."""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from wordkiln.config.settings import Settings
from wordkiln.corpus.stage import Stage
from wordkiln.errors import InputError
from wordkiln.storage.checksums import Checksums, checksums_by_path
from wordkiln.storage.layout import WORK
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Artifact, Manifest
from wordkiln.storage.parts import first_damaged
from wordkiln.storage.pretrained import Pretrained
from wordkiln.storage.stored_file import StoredFile
from wordkiln.training.warm_start import ADOPTION_SETTINGS
from wordkiln.vectors.loading import Pinned
from wordkiln.vectors.versions.version import fingerprint_of, version_folders
from wordkiln.workflow.base_models import BaseModels
from wordkiln.workflow.training_files import corpus_files


@dataclass(frozen=True)
class Target:
    """A stage as these settings would run it."""

    stage: Stage
    inputs: Sequence[Stage]
    sources: Sequence[StoredFile]
    pretrained: Pretrained | None
    identity: Mapping[str, Any]  # all that the result depends on, as the manifest records it
    base_model: Pinned | None = None
    artifact: Artifact | None = None  # if it is finished
    damaged: Location | None = None  # a damaged file that forces the stage to run again
    runs: bool = False

    @property
    def fingerprint(self) -> str:
        return _digest(self.identity)

    def work_folder(self, output: Location) -> Location:
        return output / WORK / self.stage.name / self.fingerprint

    def built_on(self, base_model: Pinned, more_settings: Mapping[str, Any]) -> "Target":
        settings = self.identity["settings"] | more_settings
        identity = {**self.identity, "settings": settings, "basis": base_model.name}
        return replace(self, base_model=base_model, identity=identity)


Targets = Mapping[Stage, Target]


def upstream(stage: Stage, settings: Settings) -> list[Stage]:
    """List the stages that lead to this one, and then the stage itself."""
    earlier = (before for read in stage.reads(settings) for before in upstream(read, settings))
    return [*dict.fromkeys(earlier), stage]


def files_behind(stage: Stage, settings: Settings) -> list[StoredFile]:
    """List the corpus's files, if this stage or an earlier one reads them."""
    readers = [earlier for earlier in upstream(stage, settings) if earlier.reads_corpus(settings)]
    return corpus_files(settings) if readers else []


def survey(last: Stage, settings: Settings, checksums: Checksums | None = None) -> Targets:
    """Return a target for each stage up to `last`, and mark those that must run.

    Nothing is written. A run that builds on the current version replaces it, so a repeat of that
    run would build on its own result, and never be finished. A stage therefore keeps the base
    model that it had for the current version, if nothing else about it has changed.
    """
    output = settings.output.location
    corpus = (checksums or Checksums(output)).add_to(files_behind(last, settings))
    bases = BaseModels(output)
    stages = upstream(last, settings)

    def identify(may_keep_base: Collection[Stage]) -> dict[Stage, Target]:
        targets: dict[Stage, Target] = {}
        for stage in stages:
            target = _identify(stage, settings, corpus, targets)
            targets[stage] = _with_base_model(target, settings, bases, stage in may_keep_base)
        return targets

    targets = identify(may_keep_base=stages)
    if mismatched := _built_on_another_base(targets):
        targets = identify(may_keep_base=set(stages) - mismatched)
    targets = _with_progress(targets, last, output, bases)
    if _first_without_base(targets, bases):  # retention may have deleted a base that was kept
        targets = _with_progress(identify(may_keep_base=()), last, output, bases)
    if (stuck := _first_without_base(targets, bases)) and stuck.base_model:
        raise InputError(
            f"{stuck.stage.name} builds on {stuck.base_model.location}, which is missing or "
            "damaged",
            "roll back to another version, or unset train.warm_start and set export.align = false",
        )
    return targets


def recipe_of(targets: Targets) -> str:
    """Hash what the trained model was made from, apart from its base model."""
    fitted = (target for target in targets.values() if not target.stage.makes_version)
    return _digest([{**target.identity, "basis": None} for target in fitted])


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def _identify(
    stage: Stage, settings: Settings, corpus: Sequence[StoredFile], earlier: Targets
) -> Target:
    """Describe a stage without a base model. `earlier` has the stages that it reads."""
    inputs = stage.reads(settings)
    sources = corpus if stage.reads_corpus(settings) else ()
    values = {**stage.select(settings), **stage.aids(settings).contents}
    if pretrained := stage.pretrained(settings):
        values["pretrained.revision"] = pretrained.revision
    identity = {
        "stage": stage.name,
        "revision": stage.revision + stage.model_revision(settings),
        "settings": values,
        "inputs": {read.name: earlier[read].fingerprint for read in inputs},
        "sources": [file.identity for file in sources],
        "checksums": checksums_by_path(sources),
        "basis": None,
    }
    return Target(stage, inputs, sources, pretrained, identity)


def _with_base_model(
    target: Target, settings: Settings, bases: BaseModels, may_keep_base: bool
) -> Target:
    base_model = bases.find(target.stage.builds_on(settings))
    if not base_model:
        return target
    if may_keep_base and base_model is bases.current:
        repeat = _as_behind_current(target, settings, bases)
        if repeat:
            return repeat
    names = target.stage.settings_with(settings, base_model.location)
    return target.built_on(base_model, settings.select(*names))


def _as_behind_current(target: Target, settings: Settings, bases: BaseModels) -> Target | None:
    """Return the target with the base that it had for the current version, if it is the same."""
    record = bases.stages_of_current.get(target.stage.name)
    if not record:
        return None
    candidates = [target]
    if record.basis:
        # That base model may be deleted, so it cannot be asked which further settings counted.
        base_model = bases.version(record.basis)
        candidates = [
            target.built_on(base_model, settings.select(*names))
            for names in ((), ADOPTION_SETTINGS)
        ]
    return next((same for same in candidates if same.fingerprint == record.fingerprint), None)


def _built_on_another_base(targets: Targets) -> set[Stage]:
    """Find the stages that must share their reader's base model, and do not."""
    return {
        read
        for reader in targets.values()
        if not reader.stage.makes_version
        for read in reader.inputs
        if read.shares_base and targets[read].base_model != reader.base_model
    }


def _with_progress(
    targets: Targets, last: Stage, output: Location, bases: BaseModels
) -> dict[Stage, Target]:
    """Add each finished result. A stage runs if it has none, and a stage that runs reads it."""
    updated = {stage: _with_artifact(target, output, bases) for stage, target in targets.items()}
    needed = {last}
    for stage, target in reversed(updated.items()):
        if stage in needed and not target.artifact:
            updated[stage] = replace(target, runs=True)
            needed.update(target.inputs)
    return updated


def _with_artifact(target: Target, output: Location, bases: BaseModels) -> Target:
    folders = [target.work_folder(output)]
    if target.stage.makes_version:
        folders = _versions_with(target.fingerprint, output, bases.current)
    for folder in folders:
        if not (manifest := Manifest.read(folder)):
            continue
        if target.stage.makes_version:
            damaged = bases.damaged_file(folder)
        else:  # a stage's checksums are verified as its files are read
            part = first_damaged(folder, manifest.parts)
            damaged = folder / part.path if part else None
        if not damaged:
            return replace(target, artifact=Artifact(folder, manifest), damaged=None)
        target = replace(target, damaged=damaged)
    return target


def _versions_with(fingerprint: str, output: Location, current: Pinned | None) -> list[Location]:
    """List the versions with this fingerprint, the current one first."""
    versions = version_folders(output)
    folders = [folder for folder in versions if fingerprint_of(folder.name) == fingerprint]
    return sorted(folders, key=lambda folder: not current or folder != current.location)


def _first_without_base(targets: Targets, bases: BaseModels) -> Target | None:
    """Find a stage that has to run, although its base model is missing or damaged."""
    for target in targets.values():
        if target.runs and target.base_model and bases.damaged_file(target.base_model.location):
            return target
    return None
