"""What a report is made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Self

from wordkiln.evaluation.comparison import Comparison
from wordkiln.evaluation.suite import Suite
from wordkiln.storage.manifest import CorpusStatistics
from wordkiln.vectors.embeddings import (
    Embeddings,
)
from wordkiln.vectors.versions.gate_results import Check
from wordkiln.vectors.versions.version import Lineage, Version


@dataclass(frozen=True)
class Origin:
    """How a version was made."""

    settings: Mapping[str, Any]  # by dotted name
    statistics: CorpusStatistics
    lineage: Lineage
    finished: datetime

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
        return cls(settings, version.manifest.account, lineage, version.manifest.finished)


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
