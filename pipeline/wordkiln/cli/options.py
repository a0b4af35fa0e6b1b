"""The options that several commands share."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, get_args

import click

from wordkiln.addresses import without_credentials
from wordkiln.config.loading import read_assignments, read_file
from wordkiln.config.sections import EvaluationSettings
from wordkiln.errors import InputError

_Command = Callable[..., None]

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
output_option = click.option("--output", metavar="DIR", help="The folder for stages and versions.")
input_option = _repeated_option(
    "--input", "inputs", metavar="PATH", text="A file, a folder or a quoted glob."
)


def settings_options(command: _Command) -> _Command:
    """Add the options that give settings. The command passes them on to `read_options`."""
    config = click.argument("config", metavar="[CONFIG.toml]", required=False)
    return config(input_option(output_option(set_option(command))))


def read_options(
    config: str | None, inputs: Sequence[str], output: str | None, assignments: Sequence[str]
) -> dict[str, Any]:
    """Combine the file and the options into settings by dotted name, without validating them."""
    if config and inputs and not without_credentials(config).lower().endswith(".toml"):
        advice = "repeat --input for each path, and put a glob in quotes"
        raise InputError(f"{config} is not a .toml settings file", advice)
    values = (read_file(config) if config else {}) | read_assignments(assignments)
    if inputs:
        values["input.paths"] = inputs
    if output is not None:
        values["output.folder"] = output
    return values


def evaluation_options(command: _Command) -> _Command:
    """Add an option for each `evaluation` setting. The command receives them as `evaluation`."""
    fields = dict(EvaluationSettings.model_fields)
    del fields["item_names"]  # only `report` uses it

    @functools.wraps(command)
    def gathered(**options: Any) -> None:
        given = {name: value for name in fields if (value := options.pop(name)) not in (None, ())}
        command(evaluation=given, **options)

    for name, field in reversed(fields.items()):
        is_pair, many = name == "classification", isinstance(field.default, tuple)
        choices = "|".join(get_args(field.annotation)) if isinstance(field.default, str) else ""
        is_file = many or name.startswith("bias")
        own_metavar = {
            "classification": "TRAIN TEST",
            "columns": "FILE=A,B,C",
            "retrieval": "FOLDER",
            "bias_reference": "VECTORS",
        }.get(name)
        shown = f" Default: {field.default}." if field.default else " May be repeated." * many
        gathered = click.option(
            f"--{name.replace('_', '-')}",
            metavar=own_metavar or ("FILE" if is_file else choices or "N"),
            nargs=2 if is_pair else 1,
            multiple=many,
            help=f"{field.description}{shown}",
        )(gathered)
    return gathered
