"""Commands on the versions in an output folder. They start no JVM."""

import json
import logging
from typing import Any

import click

from wordkiln.api.status import read_status
from wordkiln.cli.formatting import format_table, number
from wordkiln.cli.options import json_option, output_option
from wordkiln.config.loading import read_file
from wordkiln.errors import InputError
from wordkiln.evaluation.suite import headlines
from wordkiln.storage.location import Location
from wordkiln.vectors.versions.publications import Current
from wordkiln.workflow.publication.registry import Registry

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
    state = read_status(folder, verify)
    Registry(folder).versions()  # refuses a folder without any
    listing = state.listing
    click.echo(json.dumps(listing, indent=2) if as_json else _describe(listing["versions"]))

    state.require_pointer()
    if listing["current"] and not Current.read(folder):
        log.warning(
            "%s is missing or damaged; the next run restores it, as does `rollback --to %s`",
            folder / Current.file_name,
            listing["current"],
        )
    state.require_undamaged()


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
    figures = [_figures(version) for version in versions]
    columns = list(dict.fromkeys(name for by_name in figures for name in by_name))
    rows = []
    for version, by_name in zip(versions, figures, strict=True):
        cells = [by_name.get(name, "") for name in columns]
        rows.append([version["name"], version["state"], *cells, _note(version)])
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
