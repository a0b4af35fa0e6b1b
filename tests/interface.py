"""What programs may rely on. Run it to print what released/interface-additions.txt should hold."""

import inspect
import re
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Literal, get_args, get_origin

import click

import wordkiln
from wordkiln import ml
from wordkiln.cli import _wordkiln, run_job
from wordkiln.config.loading import settings_schema
from wordkiln.ml.work_folder import FOLDER_PROPERTY
from wordkiln.workflow.configuration import settings_classes
from wordkiln.workflow.plan import Forecast, Step

ROOT = Path(__file__).parents[1]
RELEASED = ROOT / "tests" / "released"
RELEASE_1 = ("interface.txt", "interface-choices.txt")
_OPERATORS = ("__contains__", "__getitem__", "__iter__", "__len__")


def _call(name, function):
    signature = inspect.signature(function)
    plain = [
        each.replace(annotation=each.empty)
        for each in signature.parameters.values()
        if not each.name.startswith("_") and each.name != "self"
    ]
    return f"{name}{inspect.Signature(plain)}"


def _python():
    for name in wordkiln.__all__:
        thing = getattr(wordkiln, name)
        if not inspect.isclass(thing):
            yield _call(name, thing)
            continue
        yield name
        yield from (f"{name}.{each.name}" for each in fields(thing)) if is_dataclass(thing) else ()
        for member, value in vars(thing).items():
            if not member.startswith("_") or member in _OPERATORS:
                is_method = inspect.isfunction(value)
                yield _call(f"{name}.{member}", value) if is_method else f"{name}.{member}"

    yield _call("Embeddings", wordkiln.Embeddings)
    yield _call("OutputFolder", wordkiln.OutputFolder)
    yield _call("cli.run_job", run_job)
    yield from (f"ml.{name}" for name in ml.__all__)
    yield _call("ml.Word2Vec", ml.Word2Vec.__init__)
    yield from (f"ml.Word2Vec.{name}" for name in vars(ml.Word2Vec) if name[:3] in ("get", "set"))
    yield FOLDER_PROPERTY


def _settings():
    for section, group in settings_schema(*settings_classes()).model_fields.items():
        for key, field in group.annotation.model_fields.items():
            yield " ".join([f"{section}.{key}", *_choices(field.annotation)])


def _choices(annotation):
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    return [choice for inner in get_args(annotation) for choice in _choices(inner)]


def _commands():
    yield " ".join(["wordkiln", *(each.opts[0] for each in _wordkiln.params)])
    context = click.Context(_wordkiln)
    for name in _wordkiln.list_commands(context):
        parameters = _wordkiln.get_command(context, name).params
        yield " ".join(["wordkiln", name, *("|".join(each.opts) for each in parameters)])
        for each in parameters:
            if choices := getattr(each.type, "choices", None):
                yield " ".join([f"wordkiln {name} {each.opts[0]}:", *choices])


def _modules_in_presets():
    presets = "".join(file.read_text() for file in ROOT.glob("conf/spark/*.conf"))
    return sorted({f"python -m {name}" for name in re.findall(r"wordkiln\.[a-z_.]+", presets)})


def describe():
    return [
        *_python(),
        *_commands(),
        *sorted(f"jobs/{file.name}" for file in ROOT.glob("jobs/*.py")),
        *_settings(),
        *_modules_in_presets(),
        "plan --json: " + " ".join(each.name for each in fields(Forecast)),
        "plan --json, a step: " + " ".join(each.name for each in fields(Step)),
    ]


def recorded(*names):
    return [line for name in names for line in (RELEASED / name).read_text().splitlines()]


def facts(lines):
    """The lines, with each list of flags, choices or keys taken apart, so that it can grow."""
    for line in lines:
        if "(" in line or line.startswith("python -m"):
            yield line
            continue
        head, items = re.fullmatch(r"(.*:|wordkiln \w[\w-]*|\S+)(.*)", line).groups()
        yield head
        yield from (f"{head} {item}" for item in items.replace("|", " ").split())


def additions():
    released = set(facts(recorded(*RELEASE_1)))
    return [fact for fact in facts(describe()) if fact not in released]


if __name__ == "__main__":
    print(*additions(), sep="\n")
