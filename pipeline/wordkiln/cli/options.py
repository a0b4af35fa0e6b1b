"""The options that several commands share."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, get_args

import click
from pydantic.fields import FieldInfo

from wordkiln.addresses import without_credentials
from wordkiln.config.loading import read_assignments, read_file
from wordkiln.config.presets import settings_presets
from wordkiln.config.sections import EvaluationSettings
from wordkiln.config.value_types import Precision
from wordkiln.errors import InputError

_Command = Callable[..., None]

_METAVARS = {
    "document_encoder": "MODEL",
    "classification": "TRAIN TEST",
    "columns": "FILE=A,B,C",
    "retrieval": "FOLDER",
    "weighting": "mean|tfidf|centered|sif",
    "bias_reference": "VECTORS",
}

option_with_default = functools.partial(click.option, show_default=True)


def _repeated_option(*names: str, metavar: str, text: str) -> Callable[[_Command], _Command]:
    return click.option(*names, metavar=metavar, multiple=True, help=f"{text} May be repeated.")


def set_option_with(example: str) -> Callable[[_Command], _Command]:
    text = f"Change a setting, such as {example}."
    return _repeated_option("--set", "assignments", metavar="KEY=VALUE", text=text)


set_option = set_option_with("model.dim=300")
verbose_option = click.option("--verbose", is_flag=True, help="Show Spark's log and stack traces.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
encoder_option = click.option(
    "--encoder",
    is_flag=True,
    help="VECTORS is an encoder, as hf://OWNER/MODEL always is.",
)
precision_option = functools.partial(
    click.option, "--precision", type=click.Choice(get_args(Precision))
)
output_option = click.option("--output", metavar="DIR", help="The folder for stages and versions.")
input_option = _repeated_option(
    "--input", "inputs", metavar="PATH", text="A file, a folder or a quoted glob."
)
word_option = _repeated_option("--word", "words", metavar="WORD", text="List its neighbours.")


def top_option(least: int, default: int, description: str) -> Callable[[Any], Any]:
    """Return the `--top` option, which limits the length of a list."""
    kind = click.IntRange(min=least)
    return option_with_default("--top", type=kind, metavar="N", default=default, help=description)


movers_option = top_option(0, 20, "How many movers, and words gained and lost.")


def settings_options(command: _Command) -> _Command:
    """Add the options that give settings. The command passes them on to `read_options`."""
    config = click.argument("configs", metavar="[PRESET|CONFIG.toml]...", nargs=-1)
    return config(input_option(output_option(set_option(command))))


def read_options(
    configs: Sequence[str], inputs: Sequence[str], output: str | None, assignments: Sequence[str]
) -> dict[str, Any]:
    """Combine presets, files and options into settings by dotted name, without validating them."""
    values: dict[str, Any] = {}
    for config in configs:
        is_named = config.isidentifier() and not os.path.exists(config)  # perhaps mistyped
        is_settings = config in settings_presets() or is_named or _is_toml(config)
        if inputs and not is_settings:
            advice = "repeat --input for each path, and put a glob in quotes"
            raise InputError(f"{config} is not a .toml settings file or a preset", advice)
        values |= read_file(config)
    values |= read_assignments(assignments)
    if inputs:
        values["input.paths"] = inputs
    if output is not None:
        values["output.folder"] = output
    return values


def _is_toml(address: str) -> bool:
    return without_credentials(address).lower().endswith(".toml")


def evaluation_options(command: _Command) -> _Command:
    """Add an option for each `evaluation` setting. The command receives them as `evaluation`."""
    fields = dict(EvaluationSettings.model_fields)
    del fields["item_names"]  # only `report` uses it

    @functools.wraps(command)
    def gathered(**options: Any) -> None:
        given = {name: value for name in fields if (value := options.pop(name)) not in (None, ())}
        command(evaluation=given, **options)

    decorated: _Command = gathered
    for name, field in reversed(fields.items()):
        decorated = _evaluation_option(name, field)(decorated)
    return decorated


def _evaluation_option(name: str, field: FieldInfo) -> Callable[[_Command], _Command]:
    is_repeated = isinstance(field.default, tuple)
    if name in _METAVARS:
        metavar = _METAVARS[name]
    elif is_repeated or name.startswith("bias"):
        metavar = "FILE"
    elif isinstance(field.default, str):
        metavar = "|".join(get_args(field.annotation))
    else:
        metavar = "N"

    text = field.description
    if field.default:
        text = f"{text} Default: {field.default}."
    elif is_repeated:
        text = f"{text} May be repeated."

    return click.option(
        f"--{name.replace('_', '-')}",
        metavar=metavar,
        nargs=2 if name == "classification" else 1,
        multiple=is_repeated,
        help=text,
    )
