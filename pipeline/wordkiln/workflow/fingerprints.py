"""Works out what a run consists of: each stage's fingerprint, and whether it has to run."""

import hashlib
import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from wordkiln.config.sections import CURRENT
from wordkiln.config.settings import Settings
from wordkiln.corpus.stage import Stage
from wordkiln.errors import InputError
from wordkiln.storage.archives import locate
from wordkiln.storage.checksums import Checksums, checksums_by_path
from wordkiln.storage.layout import VERSIONS, WORK
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Artifact, Manifest
from wordkiln.storage.parts import first_damaged
from wordkiln.storage.pretrained import Pretrained
from wordkiln.storage.stored_file import StoredFile
from wordkiln.training.warm_start import ADOPTION_SETTINGS
from wordkiln.vectors.loading import Pinned, is_standalone, pin
from wordkiln.vectors.versions.publications import read_pointer
from wordkiln.vectors.versions.version import Lineage, fingerprint_of, read_version, version_folders
from wordkiln.workflow.training_files import corpus_files


@dataclass(frozen=True)
class Target:
    """A stage as these settings would run it."""

    stage: Stage
    sources: Sequence[StoredFile]
    base_model: Pinned | None
    inputs: Sequence[Stage]
    identity: Mapping[str, Any]  # all that the result depends on, as the manifest records it
    artifact: Artifact | None = None  # if it is finished
    damaged: Location | None = None  # a damaged file that forces the stage to run again
    runs: bool = False
    pretrained: Pretrained | None = None

    @property
    def fingerprint(self) -> str:
        return _digest(self.identity)

    def work_folder(self, output: Location) -> Location:
        return output / WORK / self.stage.name / self.fingerprint


Targets = Mapping[Stage, Target]


def upstream(stage: Stage, settings: Settings) -> list[Stage]:
    """List the stages that lead to this one, and then the stage itself."""
    earlier = (each for read in stage.reads(settings) for each in upstream(read, settings))
    return [*dict.fromkeys(earlier), stage]


def files_behind(stage: Stage, settings: Settings) -> list[StoredFile]:
    """List the corpus's files, if this stage or an earlier one reads them."""
    readers = [earlier for earlier in upstream(stage, settings) if earlier.reads_corpus(settings)]
    return corpus_files(settings) if readers else []


def survey(stage: Stage, settings: Settings, checksums: Checksums | None = None) -> Targets:
    """A target for each stage of `upstream`. Nothing is written."""
    output, damage = settings.output.location, cache(_damage)  # a version is read once
    checksums = checksums or Checksums(output)
    corpus = checksums.add_to(files_behind(stage, settings))
    for repeats in (True, False):
        targets = _Survey(settings, output, corpus, repeats, damage).of(stage)
        running = (each for each in targets.values() if each.runs)
        bases = {each.stage.name: each.base_model for each in running if each.base_model}
        if not (stuck := [name for name, base in bases.items() if damage(base.location)]):
            return targets
    raise InputError(
        f"{stuck[0]} builds on {bases[stuck[0]].location}, which is missing or damaged",
        "`wordkiln rollback` makes another version current, and `--set train.warm_start= --set "
        "export.align=false` does without",
    )


def recipe_of(targets: Targets) -> str:
    made = (each for each in targets.values() if not each.stage.makes_version)
    return _digest([{**each.identity, "basis": None} for each in made])


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class _Survey:
    """A run that builds on the current version replaces it, so its repeat would build on itself.

    With `repeats`, a stage keeps the base model that it had for the current version, if nothing
    else has changed. The repeat then finds its work done.
    """

    settings: Settings
    output: Location
    corpus: Sequence[StoredFile]
    repeats: bool
    damage: Callable[[Location], Location | None]

    def _identified(self, last: Stage, afresh: Collection[Stage] = ()) -> dict[Stage, Target]:
        targets: dict[Stage, Target] = {}
        for stage in upstream(last, self.settings):
            inputs = stage.reads(self.settings)
            sources = self.corpus if stage.reads_corpus(self.settings) else ()
            pretrained = stage.pretrained(self.settings)
            revision = {"pretrained.revision": pretrained.revision} if pretrained else {}
            identity = {
                "stage": stage.name,
                "revision": stage.revision,
                "settings": stage.select(self.settings) | revision,
                "inputs": {each.name: targets[each].fingerprint for each in inputs},
                "sources": [file.identity for file in sources],
                "checksums": checksums_by_path(sources),
                "basis": None,
            }
            target = Target(stage, sources, None, inputs, identity, pretrained=pretrained)
            targets[stage] = self._with_base_model(target, self.repeats and stage not in afresh)
        return targets

    def of(self, last: Stage) -> Targets:
        targets = self._identified(last)
        readers = (each for each in targets.values() if not each.stage.makes_version)
        afresh = [
            read
            for reader in readers
            for read in reader.inputs
            if read.shares_base and targets[read].base_model != reader.base_model
        ]
        targets = self._identified(last, afresh) if afresh else targets
        wanted = {last}
        for stage, target in reversed(targets.items()):
            target = self._with_artifact(target)
            if stage in wanted and not target.artifact:
                target = replace(target, runs=True)
                wanted.update(target.inputs)
            targets[stage] = target
        return targets

    def _with_base_model(self, target: Target, repeats: bool) -> Target:
        def built_on(base_model: Pinned, names: Sequence[str] | None = None) -> Target:
            if names is None:
                names = target.stage.settings_with(self.settings, base_model.location)
            values = target.identity["settings"] | self.settings.select(*names)
            identity = {**target.identity, "settings": values, "basis": base_model.name}
            return replace(target, base_model=base_model, identity=identity)

        def version(name: str) -> Pinned:
            return Pinned(self.output / VERSIONS / name, name)

        for path in target.stage.builds_on(self.settings):
            place = self.output if path == CURRENT else locate(path)
            if place.real_path != self.output.real_path:
                if not place.exists():
                    raise InputError(
                        f"train.warm_start should be current or a path, and {place} does not exist"
                    )
                return built_on(pin(place))
            if not (pointer := read_pointer(self.output)):
                continue
            current = version(pointer.version)
            lineage = Lineage.read(current.location) if repeats else None
            if record := lineage.stages.get(target.stage.name) if lineage else None:
                # Both are tried, because retention may have deleted that base model.
                for names in ((), ADOPTION_SETTINGS):
                    repeat = built_on(version(record.basis), names) if record.basis else target
                    if repeat.fingerprint == record.fingerprint:
                        return repeat
            return built_on(current)
        return target

    def _with_artifact(self, target: Target) -> Target:
        folders = [target.work_folder(self.output)]
        if target.stage.makes_version:
            versions, pointer = version_folders(self.output), read_pointer(self.output)
            folders = [each for each in versions if fingerprint_of(each.name) == target.fingerprint]
            folders.sort(key=lambda each: not pointer or each.name != pointer.version)
        for folder in folders:
            if manifest := Manifest.read(folder):
                if target.stage.makes_version:
                    damaged = self.damage(folder)
                else:  # a stage's checksums are verified as its files are read
                    part = first_damaged(folder, manifest.parts)
                    damaged = folder / part.path if part else None
                if not damaged:
                    return replace(target, artifact=Artifact(folder, manifest), damaged=None)
                target = replace(target, damaged=damaged)
        return target


def _damage(vectors: Location) -> Location | None:
    """Find a missing or damaged file in a version or in standalone vectors."""
    if is_standalone(vectors):
        return None if vectors.exists() else vectors
    version = read_version(vectors)
    return version.damaged_file(verify=True) if version else vectors
