"""Writes the tables of the settings reference from the settings classes."""

import json
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from wordkiln.config.settings import Settings
from wordkiln.config.size_rules import BySize
from wordkiln.families import MODELS
from wordkiln.training.model import model_class
from wordkiln.workflow.configuration import build_settings

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "settings.md"
_MARK = "from the settings classes. -->\n"
_BOUNDS = {"ge": "at least", "gt": "over", "le": "at most", "lt": "under"}
_BEYOND_ANY_USE = 2**31
_KINDS_FOR_EVENTS = ("skipgram", "elmo")
_NOTES = {
    "model": "Each model takes only its own keys, and a key of another model is an error.\n"
    "[The last table](#defaults-by-model) lists each model's keys and defaults.\n\n"
}


def _show(value):
    if isinstance(value, BySize):
        return f"by size: {value}"
    if isinstance(value, list):
        return ", ".join(map(_show, value))
    text = value if isinstance(value, str) else json.dumps(value).removesuffix(".0")
    return "" if value is None else f"`{text}`"


def _allowed(part):
    """The bounds and the choices of a field, however deep in its type they are."""
    if isinstance(part, FieldInfo):
        return [each for inner in (*part.metadata, part.annotation) for each in _allowed(inner)]
    if get_origin(part) is Literal:
        return [_show(choice) for choice in get_args(part)]
    bounds = ((words, getattr(part, name, None)) for name, words in _BOUNDS.items())
    own = [
        f"{words} {bound:,}".removesuffix(".0")
        for words, bound in bounds
        if bound is not None and not (isinstance(bound, int) and bound >= _BEYOND_ANY_USE)
    ]
    return own + [each for inner in get_args(part) for each in _allowed(inner)]


def _table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def _fields():
    """Every setting's field, by section and key. A key of several models is the first one's."""
    sections = {
        name: group.annotation.model_fields for name, group in Settings.model_fields.items()
    }
    of_models = {}
    for kind in MODELS:
        for key, field in model_class(kind).settings_class.model_fields.items():
            of_models.setdefault(key, field)
    tokenize = {key: field for key, field in sections["tokenize"].items() if key != "rules"}
    return sections | {"model": of_models, "tokenize": tokenize}


def _defaults(sections, given):
    settings = build_settings(given)
    values = settings.select(*sections) | dict(settings.size_rules)
    return {name: value for name, value in values.items() if name not in given}


def _differences(values, usual):
    changed = (name for name, value in values.items() if value != usual[name])
    return "; ".join(f"`{name}` = {_show(values[name]) or 'unset'}" for name in changed)


def render():
    sections = _fields()
    text = ""
    by_kind = {kind: _defaults(sections, {"model.kind": kind}) for kind in MODELS}
    usual = {"model.kind": build_settings({}).model.kind}
    for values in reversed(by_kind.values()):
        usual |= values
    for section, fields in sections.items():
        rows = []
        for key, field in fields.items():
            name = f"{section}.{key}"
            allowed = map(_show, MODELS) if name == "model.kind" else _allowed(field)
            rows.append([f"`{name}`", _show(usual[name]), ", ".join(allowed), field.description])
        text += f"\n## `{section}`\n\n{_NOTES.get(section, '')}"
        text += _table(["Setting", "Default", "Allowed", "Meaning"], rows)
    rows = []
    for kind, values in by_kind.items():
        model = model_class(kind).settings_class
        keys = [f"`{key}`" for key in model.model_fields if key != "kind"]
        taken = [f"`{name}`" for name in model.takes]
        rows.append([f"`{kind}`", ", ".join(keys), ", ".join(taken), _differences(values, usual)])
    text += "\n## Defaults by model\n\n"
    text += _table(["Model", "Its keys in `model`", "It also takes", "Defaults that differ"], rows)
    events = {"input.column": "item", "input.group_by": "user"}
    rows = []
    for kind in _KINDS_FOR_EVENTS:
        values = _defaults(sections, events | {"model.kind": kind})
        rows.append([f"`{kind}`", _differences(values, by_kind[kind])])
    text += "\n## Defaults for events\n\nThese apply as soon as `input.group_by` is set.\n\n"
    text += _table(["Model", "Defaults that differ from those for text"], rows)
    return PAGE.read_text().partition(_MARK)[0] + _MARK + text


if __name__ == "__main__":
    PAGE.write_text(render())
