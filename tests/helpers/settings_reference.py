"""Writes the tables of the settings reference from the settings classes."""

import json
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from wordkiln.config.loading import settings_schema
from wordkiln.families import MODELS
from wordkiln.workflow.configuration import build_settings, settings_classes

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "settings.md"
_MARK = "from the settings classes. -->\n"
_BOUNDS = {"ge": "at least", "gt": "over", "le": "at most", "lt": "under"}
_BEYOND_ANY_USE = 2**31
_NOTES = {
    "model": "A key of another model is accepted and checked, but has no effect.\n"
    "The defaults on this page are those of `skipgram`. "
    "[The last table](#defaults-by-model) has the others.\n\n"
}


def _show(value):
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


def render():
    sections = settings_schema(*settings_classes()).model_fields
    usual, text = build_settings({}).select(*sections), ""
    for section, group in sections.items():
        rows = [
            [f"`{name}`", _show(usual[name]), ", ".join(_allowed(field)), field.description]
            for key, field in group.annotation.model_fields.items()
            for name in [f"{section}.{key}"]
        ]
        text += f"\n## `{section}`\n\n{_NOTES.get(section, '')}"
        text += _table(["Setting", "Default", "Allowed", "Meaning"], rows)
    rows = []
    for kind, model in MODELS.items():
        own = build_settings({"model.kind": kind}).select(*sections) | {"model.kind": "skipgram"}
        changed = [f"`{name}` = {_show(own[name])}" for name in usual if own[name] != usual[name]]
        unused = ("kind", "window") if model.settings_class.embeds_texts else ("kind",)
        keys = [f"`{key}`" for key in model.settings_class.model_fields if key not in unused]
        rows.append([f"`{kind}`", ", ".join(keys), "; ".join(changed)])
    text += "\n## Defaults by model\n\n"
    text += _table(["Model", "Its keys in `model`", "Defaults that differ"], rows)
    return PAGE.read_text().partition(_MARK)[0] + _MARK + text


if __name__ == "__main__":
    PAGE.write_text(render())
