"""Finds the settings that a warm start takes from its base model, unless the user gives them."""

from contextlib import suppress
from typing import Any

from wordkiln.config.sections import CURRENT
from wordkiln.config.settings import Settings
from wordkiln.errors import InputError
from wordkiln.storage.archives import locate
from wordkiln.storage.location import Location
from wordkiln.storage.parquet import DamagedError
from wordkiln.vectors.loading import analyser_at, is_standalone, load_from
from wordkiln.vectors.versions.version import ExportResult, find_version


def base_defaults(settings: Settings, needs_dim: bool) -> dict[str, Any]:
    """Empty if there is no base model. The run reports one that is missing or damaged."""
    start = settings.train.warm_start
    if path := settings.output.folder if start == CURRENT else start:
        with suppress(InputError, DamagedError):
            if (place := locate(path)).exists():
                needs_dim &= settings.model.adopts_vectors
                dim = {"model.dim": _dimensions(place, settings)} if needs_dim else {}
                return dim | _sizes(place, settings) | _kept(place) | _tokenizer(place, settings)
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


def _kept(place: Location) -> dict[str, Any]:
    """The pretrained words that a version kept would otherwise be lost in its successor."""
    if is_standalone(place) or not ExportResult.of(find_version(place).manifest).base_words:
        return {}
    return {"train.keep_base_words": True}


def _tokenizer(place: Location, settings: Settings) -> dict[str, Any]:
    """A model that keeps all of the base model's words must split text as that one did."""
    if not (analyser := analyser_at(place)):
        return {}
    if analyser.pieces:
        own = analyser.settings.model_dump(include={"kind", "lowercase", "pieces"})
        return {f"tokenize.{key}": value for key, value in own.items()}
    if settings.model.vocabulary_needs.keeps_words_of != "base":
        return {}
    stored = analyser.settings.model_dump(exclude={"sentences", "model", "pieces", "rules"})
    return {f"tokenize.{key}": value for key, value in stored.items()}
