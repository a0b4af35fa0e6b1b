"""Commands on the versions in an output folder. They start no JVM."""

import json
import logging
from typing import Any

import click

from wordkiln.cli.formatting import format_table, number
from wordkiln.cli.options import json_option, output_option
from wordkiln.config.loading import read_file
from wordkiln.errors import InputError
from wordkiln.evaluation.suite import headlines
from wordkiln.storage.location import Location
from wordkiln.vectors.versions.publications import Current
from wordkiln.workflow.publication.registry import Registry
from wordkiln.workflow.publication.status import UNFINISHED, list_versions

log = logging.getLogger(__name__)

_folder_argument = click.argument("place", metavar="[DIR | CONFIG.toml]", required=False)


@click.command(short_help="List the versions, with their states and scores.")
@_folder_argument
@output_option
@json_option
@click.option("--verify", is_flag=True, help="Read every file, and compare it with its checksum.")
def status(place: str | None, output: str | None, as_json: bool, verify: bool) -> None:
    """List the versions in an output folder, newest first."""
    folder = _output_folder(place, output)
    try:
        pointer, lost = Registry(folder).state(), None
    except InputError as error:  # raised after the list, which the user needs for the repair
        pointer, lost = None, error
    Registry(folder).versions()  # refuses a folder without any
    listing = list_versions(folder, pointer, verify)
    current, versions = listing["current"], listing["versions"]
    click.echo(json.dumps(listing, indent=2) if as_json else _describe(versions))
    if lost:
        raise lost
    if pointer and not Current.read(folder):
        log.warning(
            "%s is missing or damaged; the next run restores it, as does `rollback --to %s`",
            *(folder / Current.file_name, current),
        )
    if current and not any(each["name"] == current and not each["problem"] for each in versions):
        cause = f"the current version, {current}, is missing or damaged"
        raise InputError(cause, "repeat the run, or roll back")
    damaged = [each["name"] for each in versions if each["problem"] not in (None, UNFINISHED)]
    if verify and damaged:
        raise InputError(f"damaged: {', '.join(damaged)}", "restore or delete each such version")


@click.command(short_help="Make the previous version current again.")
@_folder_argument
@output_option
@click.option("--to", metavar="VERSION", help="Choose the version, even one that a gate refused.")
def rollback(place: str | None, output: str | None, to: str | None) -> None:
    """Undo the last publication, and print the folder of the version that is now current."""
    click.echo(Registry(_output_folder(place, output)).roll_back(to))


def _output_folder(place: str | None, output: str | None) -> Location:
    if place and not output:
        is_settings = place.lower().endswith(".toml") and not Location.parse(place).is_folder()
        output = read_file(place).get("output.folder") if is_settings else place
    if not output or not isinstance(output, str):
        raise InputError("no output folder", "name it, or a settings file that has output.folder")
    return Location.parse(output)


def _describe(versions: list[dict[str, Any]]) -> str:
    figures = [_figures(each) for each in versions]
    columns = list(dict.fromkeys(name for each in figures for name in each))
    rows = [
        [each["name"], each["state"], *(own.get(name, "") for name in columns), _note(each)]
        for each, own in zip(versions, figures, strict=True)
    ]
    return format_table([["version", "state", *columns, ""], *rows])


def _figures(version: dict[str, Any]) -> dict[str, str]:
    if not (metrics := version["metrics"]):
        return {}
    scores = {
        "loss": (metrics["held_out"] or {}).get("loss"),
        "overlap": (version["gates"] or {}).get("change", {}).get("overlap"),
    }
    tests = headlines(metrics | {"weat": {}})  # WEAT has too many scores for one line
    return {
        "model": version["kind"],
        **{name: f"{metrics[name]:,}" for name in ("tokens", "words")},
        **{name: f"{score:.3f}" for name, score in scores.items() if score is not None},
        **{name: f"{number(score)} ({share:.0%})" for name, (score, share) in tests.items()},
    }


def _note(version: dict[str, Any]) -> str:
    checks = (version["gates"] or {}).get("checks", [])
    failed = [check["rule"] for check in checks if check["passed"] is False]
    return version["problem"] or (f"failed {'; '.join(failed)}" if failed else "")
