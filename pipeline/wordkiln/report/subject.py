"""What a report is made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any, Self

from wordkiln.evaluation.comparison import Comparison
from wordkiln.evaluation.suite import Suite
from wordkiln.storage.layout import VERSIONS, WORK
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Artifact, CorpusStatistics, Manifest
from wordkiln.vectors.embeddings import Embeddings
from wordkiln.vectors.versions.gate_results import Check
from wordkiln.vectors.versions.version import Lineage, Version


@dataclass(frozen=True)
class Origin:
    """How a version was made."""

    version: Version
    given: Mapping[str, Any]  # the settings, by dotted name
    lineage: Lineage

    @classmethod
    def of(cls, version: Version, metrics: Mapping[str, Any]) -> Self:
        lineage = version.lineage.model_copy(deep=True)
        lineage.stages["export"].seconds = version.manifest.seconds
        # A later run may have scored the version on other sets, or judged it by other rules.
        sections = version.settings | {"evaluation": metrics["evaluation"]["settings"]}
        settings = {
            f"{section}.{key}": value
            for section, values in sections.items()
            if isinstance(values, dict) and section != "gates"
            for key, value in values.items()
        }
        return cls(version, settings, lineage)

    @cached_property
    def settings(self) -> Mapping[str, Any]:
        """The values that the run used."""
        used = dict(self.lineage.used)
        if epochs := self.lineage.stages["train"].counts.get("epochs"):
            used["train.epochs"] = epochs
        return {**self.given, **used}

    @property
    def statistics(self) -> CorpusStatistics:
        return self.version.manifest.account

    @property
    def finished(self) -> datetime:
        return self.version.manifest.finished

    @property
    def warnings(self) -> list[str]:
        return [*self.lineage.warnings, *self.version.manifest.warnings]

    @property
    def output(self) -> Location | None:
        """The output folder, unless the version was copied out of it."""
        versions = self.version.folder.parent
        return versions.parent if versions.name == VERSIONS else None

    def stage(self, name: str) -> Artifact | None:
        """Return a stage behind the version, unless it has been deleted."""
        if not (self.output and (record := self.lineage.stages.get(name))):
            return None
        folder = self.output / WORK / name / record.fingerprint
        manifest = Manifest.read(folder)
        return Artifact(folder, manifest) if manifest else None


@dataclass(frozen=True)
class Subject:
    """One set of vectors."""

    name: str
    address: str  # as a command takes it
    vectors: Embeddings
    metrics: Mapping[str, Any]
    origin: Origin | None = None

    @classmethod
    def of_version(cls, version: Version, vectors: Embeddings, metrics: Mapping[str, Any]) -> Self:
        origin = Origin.of(version, metrics)
        return cls(version.folder.name, str(version.folder), vectors, metrics, origin)

    @property
    def held_out(self) -> Mapping[str, Any]:
        return self.metrics.get("held_out") or {}

    @property
    def labels(self) -> set[str]:
        """Only a classifier has any."""
        return set(self.held_out.get("labels", ()))

    def with_scores(self, scores: Mapping[str, Mapping[str, Any]]) -> Self:
        """A test replaces only the stored one of the same kind and name."""
        merged = {kind: {**self.metrics.get(kind, {}), **tests} for kind, tests in scores.items()}
        return replace(self, metrics={**self.metrics, **merged})


@dataclass(frozen=True)
class Decision:
    state: str  # as `wordkiln status` lists it
    checks: Sequence[Check]
    predecessor: str | None  # which may be deleted or damaged
    fails_later_rules: bool = False  # it is current, and `checks` are those of a later run


@dataclass(frozen=True)
class Report:
    subject: Subject
    suite: Suite
    decision: Decision | None = None  # only a version has one
    earlier: Subject | None = None
    comparison: Comparison | None = None
    warnings: Sequence[str] = ()  # of the run that writes the report
