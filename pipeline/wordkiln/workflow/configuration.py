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
from wordkiln.vectors.formats.tokenizer_files import require_expressible
from wordkiln.workflow.base_models import base_defaults

# A model that is computed directly has no use for these.
_OF_TRAINING = (
    "train.epochs",
    "train.learning_rate",
    "train.merge",
    "train.warm_epochs",
    "train.keep_base_words",
    "train.base_rate",
)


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
    if "model2vec" in settings.export.formats:
        require_expressible(settings.tokenize, settings.phrases.enabled)
    return settings.with_word_files(word_files_in(values))


def usual_settings(settings: Settings) -> Settings:
    """Return the defaults for this model and this kind of input."""
    return build_settings(settings.select("model.kind", "input.group_by"))


def foreign_keys(values: Mapping[str, Any]) -> list[str]:
    """List the keys that belong to other models than the one that the values name."""
    taken = _keys_of(model_class(_kind_of(values)))
    of_models = (name for name in values if str(name).startswith("model.") or name in _OF_TRAINING)
    others = [name for name in of_models if name not in taken]
    if not others:
        return []
    known = list(dict.fromkeys(name for kind in MODELS for name in _keys_of(model_class(kind))))
    if unknown := [name for name in others if name not in known]:
        raise unknown_setting(unknown[0], known)
    return others


def without_foreign_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the keys of other models, from values that are meant for several, as a sweep's are."""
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
    """Refuse a stage whose keys the model lacks, and the settings of a stage that will not run."""
    needed = {name for name in requested.settings(settings) if name.startswith("model.")}
    if needed.difference(setting_names(type(settings.model))):
        takers = ", ".join(kind for kind in MODELS if requested in model_class(kind).stages)
        cause = f"{requested.name} is no stage of {settings.model.kind}"
        raise InputError(cause, f"set model.kind to one of {takers}")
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


def _keys_of(model: type[Model]) -> list[str]:
    names = setting_names(model.settings_class)
    if issubclass(model, TrainedModel):
        return names
    return [name for name in names if name not in _OF_TRAINING]


def _has_key(name: str) -> Callable[[type[Model]], bool]:
    return lambda model: name in _keys_of(model)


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
