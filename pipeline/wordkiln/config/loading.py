"""Reads settings from a TOML file and from command-line options, and validates them."""

import contextlib
import difflib
import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from pydantic import ValidationError, create_model

from wordkiln.addresses import without_credentials
from wordkiln.config.model_settings import ModelSettings
from wordkiln.config.presets import settings_presets
from wordkiln.config.sections import MEMORY_NAME, WideInput
from wordkiln.config.settings import Settings
from wordkiln.config.size_rules import BySize
from wordkiln.config.stop_words import read_stop_words
from wordkiln.config.time_formats import check_time_format
from wordkiln.errors import Advice, InputError
from wordkiln.storage.location import Location

_DEFAULTS = Settings().select(*Settings.model_fields)

_RECORDED = "tokenize.rules"  # a version stores it with its settings

_LIKELY_TYPO = 0.7
_NPMI_THRESHOLD = 0.5
_LARGEST_FILE = 10 << 20
_DEEPEST = 4
_MOST_DIGITS = 300
_PROBLEMS_SHOWN = 10
_CHARACTERS_SHOWN = 200
_NEEDED_INPUT = {"order_by": "group_by", "session_gap": "order_by", "time_format": "order_by"}

_CORPUS_ADVICE = Advice("give a corpus as the data", "give a corpus with --input")

# A preset that is taken by name leaves these out. They name the folders of a checkout.
_PATHS_OF_EXAMPLES = ("input.paths", "output.folder")

# For any model of events. An id is never changed, and the word2vec formats cannot hold a space.
_EVENT_DEFAULTS = {
    "tokenize.kind": "exact",
    "tokenize.lowercase": False,
    "tokenize.markup": False,
    "clean.max_repeats": "all",
    "vocabulary.min_count": 5,
    "export.formats": ("parquet",),
    "evaluation.recall_at": 20,
}

# The names that gensim, word2vec and Spark ML use for the same settings.
_SYNONYMS = {
    "model.dim": ("vector_size", "size", "dimension", "dimensions"),
    "model.subsample": ("sample",),
    "model.noise_exponent": ("ns_exponent",),
    "train.learning_rate": ("alpha", "lr"),
    "train.epochs": ("iter",),
    "train.threads": ("workers",),
    "train.replicas": ("partitions",),
    "vocabulary.min_count": ("min_count",),
    "phrases.enabled": ("phrases",),
    "model.kind": ("sg",),
    "model.loss": ("hs",),
    "model.architecture": ("dm",),
    "model.train_words": ("dbow_words",),
}


def read_file(path: str) -> dict[str, Any]:
    """Return the settings in a TOML file or a preset, by dotted name such as `model.dim`."""
    file = Location.parse(path)
    presets = settings_presets()
    if path in presets and not file.is_file():
        values = by_dotted_name(tomllib.loads(presets[path].read_text(encoding="utf-8")))
        return {name: value for name, value in values.items() if name not in _PATHS_OF_EXAMPLES}
    if file.is_folder():
        raise InputError(f"{file} is a folder, not a settings file", _CORPUS_ADVICE)
    if path.isidentifier() and not file.exists():
        raise InputError(f"there is no preset {path!r}", f"choose from {', '.join(presets)}")
    try:
        content = _parse_toml(file.read_text(_LARGEST_FILE), str(file))
    except tomllib.TOMLDecodeError as error:
        cause = f"{file} is not a valid TOML settings file: {error}"
        raise InputError(cause, "" if file.suffix == ".toml" else _CORPUS_ADVICE) from None
    return by_dotted_name(content)


def _parse_toml(text: str, origin: str) -> dict[str, Any]:
    """Parse TOML. Beside its own error for bad syntax, `tomllib` fails in two other ways."""
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        raise
    except RecursionError:
        raise InputError(f"{origin}: brackets are nested too deeply") from None
    except ValueError:
        raise InputError(f"{origin}: a number has too many digits") from None


def by_dotted_name(content: Mapping[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, section in content.items():
        if isinstance(section, dict):
            values |= {f"{name}.{key}": value for key, value in section.items()}
        else:
            values[name] = section
    return values


def plain(value: Any, depth: int = 2) -> Any:
    """Turn paths into strings, and tuples into lists. The deepest setting is a list of pairs."""
    if isinstance(value, list | tuple | range) and depth:
        return [plain(item, depth - 1) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def require_sections(values: Mapping[str, Any], job: str, *sections: str) -> None:
    if other := next((key for key in values if key.partition(".")[0] not in sections), None):
        raise InputError(f"{job} takes only {' and '.join(sections)} settings, not {other}")


def read_assignments(assignments: Sequence[str]) -> dict[str, Any]:
    """Return the settings in `KEY=VALUE` options. An empty value means the default."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        name, equals, text = (piece.strip() for piece in assignment.partition("="))
        if not equals:
            shown = shortened(repr(assignment))
            raise InputError(f"--set takes KEY=VALUE, such as model.dim=300, not {shown}")
        values[name] = _read_value(name, text)
    return values


def _read_value(name: str, text: str) -> Any:
    """Unpack a list or a quoted string. Other text is converted by the setting's own type."""
    if name == "tokenize.pattern":  # its quotes and brackets are part of it
        return text or None
    # The types of a model's own keys are not known yet.
    is_list = isinstance(_DEFAULTS.get(name, []), list)
    bracketed = is_list and text.startswith("[") and text.endswith("]")
    if bracketed or text.startswith(('"', "'")):
        with contextlib.suppress(tomllib.TOMLDecodeError):
            return _parse_toml(f"value = {text}", shortened(name))["value"]
    if bracketed:  # the shell has removed the quotes around the items
        return [item.strip() for item in text[1:-1].split(",")]
    return text or None


def validate_settings(
    values: Mapping[str, Any], model: type[ModelSettings] = ModelSettings
) -> Settings:
    """Validate settings that are given by dotted name. A value of None means the default."""
    known = setting_names(model)
    for name, value in values.items():
        if name not in known:
            raise unknown_setting(name, known)
        check_printable(name, value)
    given = {name: value for name, value in values.items() if value is not None}
    if isinstance(stop_words := given.get("tokenize.stop_words"), str):
        given["tokenize.stop_words"] = read_stop_words(stop_words)
    defaults = {"export.level": "export.level" in model.takes, **model.defaults}
    if given.get("input.group_by"):
        defaults |= _EVENT_DEFAULTS | model.defaults_for_events
    if given.get("phrases.scoring") == "npmi":
        defaults["phrases.threshold"] = _NPMI_THRESHOLD
    if "tokenize.model" in given:
        defaults["tokenize.kind"] = "wordpiece"
    settings = _parse(model, defaults | given)
    if implied := _implied_defaults(settings):
        settings = _parse(model, defaults | implied | given)
    settings.model.check(settings.export)
    _check_combination(settings)
    _check_tokenizer(settings)
    return settings


def setting_names(model: type[ModelSettings]) -> list[str]:
    """List the settings that a run of this model accepts."""
    shared = [name for name in _DEFAULTS if not name.startswith("model.") and name != _RECORDED]
    return [*shared, *(f"model.{key}" for key in model.model_fields)]


def unknown_setting(name: object, known: Sequence[str]) -> InputError:
    shown = shortened(str(name))
    return InputError(f"unknown setting {shown}", _suggestion(shown, known))


@cache
def _schema(model: type[ModelSettings]) -> type[Settings]:
    return create_model("SettingsOfModel", __base__=Settings, model=(model, model()))


def _implied_defaults(settings: Settings) -> dict[str, Any]:
    implied = settings.model.implied_defaults()
    tokenize = settings.tokenize
    holds_ids = tokenize.holds_ids
    if holds_ids or tokenize.kind == "exact":  # such tokens are to stay as they are written
        implied["tokenize.markup"] = False
    if holds_ids and not settings.vocabulary.min_count:  # an item seen twice gets a poor vector
        implied["vocabulary.min_count"] = 5
    if holds_ids or settings.model.needs_every_line:
        implied["clean.max_repeats"] = "all"
    if settings.train.adapts:  # shrinking would move the pretrained vectors
        implied["export.level"] = False
    if settings.export.precision != "float32":  # the other formats would undo the saving
        implied["export.formats"] = ("parquet",)
    return implied


def _parse(model: type[ModelSettings], values: Mapping[str, Any]) -> Settings:
    rules = {name: value for name, value in values.items() if isinstance(value, BySize)}
    sections: dict[str, dict[str, Any]] = {}
    for name, value in values.items():
        section, key = name.split(".")
        sections.setdefault(section, {})[key] = value.of_large_corpus if name in rules else value
    try:
        return Settings(**dict(_schema(model).model_validate(sections))).with_size_rules(rules)
    except ValidationError as error:
        raise InputError("; ".join(map(_explain, error.errors()[:_PROBLEMS_SHOWN]))) from None


def _check_combination(settings: Settings) -> None:
    source = settings.input
    phrases = settings.phrases
    if source.table and source.paths:
        advice = Advice("leave out the data and input.paths", "leave out --input and input.paths")
        raise InputError("input.table is read instead of files", advice)
    if source.table == MEMORY_NAME and settings.run.engine == "spark":
        cause = f"only the embedded engine can read {source.table}"
        raise InputError(cause, "unset run.engine, or give files or a Spark DataFrame")
    if source.is_spark_table and settings.run.engine == "local":
        raise InputError(f"only Spark can read {source.table}", "unset run.engine")
    if source.table and source.period and not source.date_column:
        raise InputError("input.period needs input.date_column for a table")
    for key, needed in _NEEDED_INPUT.items():
        if getattr(source, key) and not getattr(source, needed):
            raise InputError(f"input.{key} needs input.{needed}")
    if source.time_format:
        check_time_format(source.time_format)
    if source.labels and source.label_column is False:
        raise InputError("input.labels needs a column of labels", "unset input.label_column")
    if isinstance(settings.source, WideInput) and source.group_by:
        raise InputError(f"{settings.model.kind} reads texts, not events", "unset input.group_by")
    if source.group_by and settings.clean.removes_documents:
        cause = "cleaning is for texts, not for events"
        raise InputError(cause, "unset clean.near_duplicates, clean.keep and clean.exclude")
    if settings.substitution.pairs and settings.model.tokenizer_model:
        cause = f"{settings.model.kind} copies its teacher, which substitution does not change"
        raise InputError(cause, "unset substitution.pairs")
    if settings.model.needs_every_line and settings.clean.max_repeats != "all":
        cause = f"{settings.model.kind} needs every row of its input"
        raise InputError(cause, "unset clean.max_repeats")
    if phrases.scoring == "npmi" and phrases.threshold >= 1:
        threshold = f"phrases.threshold = {phrases.threshold:g}"
        raise InputError(f"npmi is at most 1, so no pair can pass {threshold}")


def _check_tokenizer(settings: Settings) -> None:
    tokenize = settings.tokenize
    has_phrases = settings.phrases.enabled
    is_wordpiece = tokenize.kind == "wordpiece"
    if settings.model.tokenizer_model and (tokenize.model or has_phrases or not is_wordpiece):
        advice = "unset tokenize.kind, tokenize.model and phrases.enabled"
        raise InputError(f"{settings.model.kind} has its teacher's tokens", advice)
    if tokenize.model and not is_wordpiece:
        raise InputError("tokenize.model needs tokenize.kind = wordpiece")
    for name in ("tokenize.pattern", "tokenize.stop_words", "input.group_by"):
        if is_wordpiece and settings.select(name)[name]:
            raise InputError(f"tokenize.kind = wordpiece cannot be combined with {name}")


def check_printable(name: str, value: Any, depth: int = 0) -> None:
    """Reject values that Python could neither show in a message nor store as JSON."""
    if isinstance(value, int) and abs(value) >= 10**_MOST_DIGITS:
        raise InputError(f"{name}: a number has over {_MOST_DIGITS} digits")
    if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
        raise InputError(f"{name} should be in UTF-8, not '{shortened(value)}'")
    if isinstance(value, list | tuple | set | frozenset | dict):
        if depth == _DEEPEST:
            raise InputError(f"{name}: brackets are nested too deeply")
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            check_printable(name, item, depth + 1)


def shortened(text: str) -> str:
    if len(text) <= _CHARACTERS_SHOWN:
        return text
    # Credentials are removed first, because a login that is cut in half would not be recognised.
    return without_credentials(text[: 50 * _CHARACTERS_SHOWN])[:_CHARACTERS_SHOWN] + "..."


def _suggestion(name: str, names: Sequence[str]) -> str:
    key = name.lower().replace("-", "_").rpartition(".")[2]
    for setting, synonyms in _SYNONYMS.items():
        if key in synonyms:
            return f"did you mean {setting}?"

    def likeness(known: str) -> tuple[float, float]:
        of_name = difflib.SequenceMatcher(None, name.lower(), known).ratio()
        of_key = difflib.SequenceMatcher(None, key, known.partition(".")[2]).ratio()
        return max(of_key, of_name), of_name

    if name in Settings.model_fields:
        return "that section has " + ", ".join(
            full_name for full_name in names if full_name.startswith(name)
        )
    nearest = max(names, key=likeness)
    if likeness(nearest)[0] < _LIKELY_TYPO:
        return f"none is like it (the nearest is {nearest})"
    return f"did you mean {nearest}?"


def _explain(problem: Mapping[str, Any]) -> str:
    name = ".".join(problem["loc"][:2])
    rule = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    rule = rule.removeprefix("String ").split(", unable")[0].replace("valid tuple", "list")
    return f"{name} {rule}, not {shortened(repr(problem['input']))}"
