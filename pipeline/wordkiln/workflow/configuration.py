"""Turns the values that a user gave into the settings of a run of one model."""

from collections.abc import Callable, Mapping
from typing import Any

from wordkiln.config.loading import (
    check_printable,
    setting_names,
    shortened,
    unknown_setting,
    validate_settings,
)
from wordkiln.config.model_settings import OPTIONAL_FORMATS, OPTIONAL_SETTINGS, ModelSettings
from wordkiln.config.settings import Settings
from wordkiln.corpus.stage import Stage
from wordkiln.corpus.word_lists import with_pairs_of_files, word_files_in
from wordkiln.errors import InputError
from wordkiln.families import MODELS
from wordkiln.training.model import Model, TrainedModel, model_class
from wordkiln.workflow.base_models import base_defaults


def build_settings(values: Mapping[str, Any]) -> Settings:
    """Validate settings given by dotted name. The `model` section gets its model's own class.

    A warm start takes its sizes, its tokenizer and its kept words from its base model by default.
    """
    kind = _kind_of(values)
    model = model_class(kind)
    for name in foreign_keys(values):
        if values[name] is not None:  # an empty value removes the key of a settings file
            raise _no_effect(name, kind, _has_key(name))
    own = without_foreign_keys(values)
    if pairs := own.get("substitution.pairs"):
        own["substitution.pairs"] = with_pairs_of_files(pairs)
    settings = validate_settings(own, model.settings_class)
    if issubclass(model, TrainedModel):
        settings = _with_base_defaults(settings, own)
    _require_taken(settings)
    return settings.with_word_files(word_files_in(values))


def foreign_keys(values: Mapping[str, Any]) -> list[str]:
    """List the keys in `model` that belong to other models than the one that the values name."""
    own = setting_names(model_class(_kind_of(values)).settings_class)
    others = [name for name in values if name not in own and str(name).startswith("model.")]
    if not others:
        return []
    names = (name for kind in MODELS for name in setting_names(model_class(kind).settings_class))
    known = list(dict.fromkeys(names))
    if unknown := [name for name in others if name not in known]:
        raise unknown_setting(unknown[0], known)
    return others


def without_foreign_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    """For values that are meant for several models, such as those of a sweep."""
    foreign = foreign_keys(values)
    return {name: value for name, value in values.items() if name not in foreign}


def idle_stage_settings(settings: Settings) -> dict[str, Stage]:
    """Find the changed settings that belong to the stage of another family.

    Such a stage, as `pairs` is, has a section of its own name.
    """
    model = model_class(settings.model.kind)
    usual = Settings()
    idle: dict[str, Stage] = {}
    of_families = {stage for kind in MODELS for stage in model_class(kind).stages}
    for stage in of_families.difference(model.stages):
        defaults = usual.select(stage.name)
        values = settings.select(stage.name)
        idle |= {name: stage for name, value in values.items() if value != defaults[name]}
    return idle


def require_effect(settings: Settings, requested: Stage) -> None:
    """Refuse the settings of a stage that neither the model nor the command will run."""
    for name, stage in sorted(idle_stage_settings(settings).items()):
        if stage is not requested:
            raise _no_effect(name, settings.model.kind, _has_stage(stage))


def _kind_of(values: Mapping[str, Any]) -> str:
    kind = values.get("model.kind")
    if kind is None:
        return ModelSettings().kind
    check_printable("model.kind", kind)
    if not isinstance(kind, str) or kind not in MODELS:
        *first, last = map(repr, MODELS)
        given = shortened(repr(kind))
        raise InputError(f"model.kind should be {', '.join(first)} or {last}, not {given}")
    return kind


def _with_base_defaults(settings: Settings, values: Mapping[str, Any]) -> Settings:
    given = {name: value for name, value in values.items() if value is not None}
    inherited = base_defaults(settings, needs_dim="model.dim" not in given)
    if "tokenize.kind" in given and given["tokenize.kind"] != inherited.get("tokenize.kind"):
        inherited = {
            name: value for name, value in inherited.items() if not name.startswith("tokenize.")
        }
    return validate_settings(inherited | given, type(settings.model)) if inherited else settings


def _require_taken(settings: Settings) -> None:
    values = settings.select(*OPTIONAL_SETTINGS)
    asked = [name for name, idle in OPTIONAL_SETTINGS.items() if values[name] != idle]
    asked += [name for name in OPTIONAL_FORMATS if name in settings.export.formats]
    for name in asked:
        if name not in settings.model.takes:
            subject = f"{name} in export.formats" if name in OPTIONAL_FORMATS else name
            raise _no_effect(subject, settings.model.kind, _takes(name))


def _has_key(name: str) -> Callable[[type[Model]], bool]:
    return lambda model: name in setting_names(model.settings_class)


def _takes(name: str) -> Callable[[type[Model]], bool]:
    return lambda model: name in model.settings_class.takes


def _has_stage(stage: Stage) -> Callable[[type[Model]], bool]:
    return lambda model: stage in model.stages


def _no_effect(subject: str, kind: str, takes_it: Callable[[type[Model]], bool]) -> InputError:
    takers = ", ".join(other for other in MODELS if takes_it(model_class(other)))
    return InputError(
        f"{subject} has no effect on {kind}, and is only for {takers}",
        "leave it out, or change model.kind",
    )
