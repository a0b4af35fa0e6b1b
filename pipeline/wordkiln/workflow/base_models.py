"""Finds the base model of a warm start or an alignment, and the settings that follow from it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import Any

from wordkiln.config.sections import CURRENT, FRAME_NAME, MEMORY_NAME, InputSettings, TrainSettings
from wordkiln.config.settings import Settings
from wordkiln.errors import InputError
from wordkiln.storage.archives import locate
from wordkiln.storage.inputs import continues_input, includes_input
from wordkiln.storage.layout import VERSIONS
from wordkiln.storage.location import Location
from wordkiln.storage.parquet import DamagedError
from wordkiln.vectors.loading import Pinned, analyser_at, is_standalone, load_from, pin
from wordkiln.vectors.versions.publications import read_pointer
from wordkiln.vectors.versions.version import (
    ExportResult,
    Lineage,
    StageRecord,
    Version,
    find_version,
    read_version,
)


class BaseModels:
    """Finds the base models of a run's stages, as the output folder is now."""

    def __init__(self, output: Location) -> None:
        self._output = output
        self.damaged_file = cache(_damaged_file)  # a version is read once, for all stages

    def find(self, paths: Sequence[str]) -> Pinned | None:
        """Return the first base model that exists. Only the current version may be missing."""
        for path in paths:
            place = self._output if path == CURRENT else locate(path)
            if place.real_path == self._output.real_path:
                if self.current:
                    return self.current
            elif place.exists():
                return pin(place)
            else:
                raise InputError(
                    f"train.warm_start should be current or a path, and {place} does not exist"
                )
        return None

    @cached_property
    def current(self) -> Pinned | None:
        pointer = read_pointer(self._output)
        return self.version(pointer.version) if pointer else None

    @cached_property
    def stages_of_current(self) -> Mapping[str, StageRecord]:
        lineage = Lineage.read(self.current.location) if self.current else None
        return lineage.stages if lineage else {}

    def version(self, name: str) -> Pinned:
        """Name a version of the output folder, which may have been deleted."""
        return Pinned(self._output / VERSIONS / name, name)


def _damaged_file(vectors: Location) -> Location | None:
    """Find a missing or damaged file in a version or in standalone vectors."""
    if is_standalone(vectors):
        return None if vectors.exists() else vectors
    version = read_version(vectors)
    return version.damaged_file(verify=True) if version else vectors


def base_defaults(settings: Settings, needs_dim: bool) -> dict[str, Any]:
    """Return the settings that a warm start takes from its base model, unless they are given.

    There are none if the base model is missing or damaged. The run reports that later.
    """
    start = settings.train.warm_start
    path = settings.output.folder if start == CURRENT else start
    with suppress(InputError, DamagedError):
        if path and (place := locate(path)).exists():
            defaults = (
                _sizes(place, settings) | _kept(place, settings) | _tokenizer(place, settings)
            )
            if needs_dim and settings.model.adopts_vectors:
                return {"model.dim": _dimensions(place, settings)} | defaults
            return defaults
    return {}


def _dimensions(place: Location, settings: Settings) -> int:
    if is_standalone(place):
        width = load_from(place, limit=1).dim
    else:
        version = find_version(place)
        width = ExportResult.of(version.manifest).dimensions
        if version.setting("model", "kind") == settings.model.kind:
            return int(version.setting("model", "dim"))
    return max(1, width // 2) if settings.export.vector == "concat" else width


def _sizes(place: Location, settings: Settings) -> dict[str, Any]:
    if not settings.model.follows_base or is_standalone(place):
        return {}
    if (version := find_version(place)).setting("model", "kind") != settings.model.kind:
        return {}
    return {f"model.{key}": version.setting("model", key) for key in settings.model.follows_base}


def _kept(place: Location, settings: Settings) -> dict[str, Any]:
    """Keep the base model's words, unless the run retrains it on its own corpus.

    Even then, the words that the base model kept in this way must not be lost in its successor.
    """
    model = settings.model
    has_them_anyway = model.vocabulary_needs.keeps_words_of or not model.adopts_vectors
    if is_standalone(place):
        keeps = not has_them_anyway
    else:
        version = find_version(place)
        has_kept = version.section("train", TrainSettings).keep_base_words
        is_new_text = not (has_them_anyway or _has_corpus_of(version, settings))
        keeps = (has_kept and bool(version.lineage.stages["train"].basis)) or is_new_text
    return {"train.keep_base_words": True} if keeps else {}


def _has_corpus_of(base: Version, settings: Settings) -> bool:
    """Whether this run reads the base model's input, as it is now, and perhaps more."""
    source = settings.input
    if base.section("input", InputSettings).period != source.period:
        return False
    if source.table == MEMORY_NAME:
        return base.section("input", InputSettings).version == source.version
    if source.table == FRAME_NAME:  # any DataFrame has this name, so only the folder tells
        output = settings.output.location
        return base.input == source.addresses and output.contains(base.folder)
    return includes_input(source.addresses, base.input) or continues_input(
        source.addresses, base.input
    )


def _tokenizer(place: Location, settings: Settings) -> dict[str, Any]:
    """A model that keeps all of the base model's words must split text as that one did."""
    if not (analyser := analyser_at(place)):
        return {}
    if analyser.pieces:
        stored = analyser.settings.model_dump(include={"kind", "lowercase", "pieces"})
        return {f"tokenize.{key}": value for key, value in stored.items()}
    if settings.model.vocabulary_needs.keeps_words_of != "base":
        return {}
    stored = analyser.settings.model_dump(exclude={"sentences", "model", "pieces", "rules"})
    return {f"tokenize.{key}": value for key, value in stored.items()}
