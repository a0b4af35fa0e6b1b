"""Commands that judge any vectors: `evaluate`, `compare` and `report`."""

import json
from collections.abc import Sequence
from typing import Any

import click

from wordkiln.cli import formatting
from wordkiln.cli.options import (
    encoder_option,
    evaluation_options,
    json_option,
    movers_option,
    word_option,
)
from wordkiln.errors import InputError
from wordkiln.evaluation import api
from wordkiln.report.api import write_report
from wordkiln.storage.location import Location
from wordkiln.vectors.encoders.encoder import find_encoder


@click.command(short_help="Score vectors on intrinsic, extrinsic and bias tests.")
@click.argument("vectors")
@encoder_option
@evaluation_options
@json_option
def evaluate(vectors: str, encoder: bool, as_json: bool, evaluation: dict[str, Any]) -> None:
    """Score VECTORS, an output folder, a vectors file or a transformer."""
    scores = api.evaluate(find_encoder(vectors) if encoder else vectors, **evaluation)
    table = formatting.format_scores(scores, sections=True)
    click.echo(json.dumps(scores, indent=2) if as_json else table)


@click.command(short_help="Say what changed between two sets of vectors.")
@click.argument("old", metavar="A")
@click.argument("new", metavar="B")
@word_option
@movers_option
@evaluation_options
@json_option
def compare(
    old: str, new: str, words: Sequence[str], top: int, as_json: bool, evaluation: dict[str, Any]
) -> None:
    """Words gained and lost from A to B, the words that moved most, and scores side by side."""
    comparison = api.compare(old, new, words=words, topn=top, **evaluation)
    table = formatting.format_comparison(("A", "B"), comparison)
    click.echo(json.dumps(comparison, indent=2) if as_json else table)


@click.command(short_help="Write the HTML report on any vectors.")
@click.argument("vectors")
@click.argument("file", metavar="FILE.html")
@click.option(
    "--against", metavar="VECTORS", help="Compare with these. Default: the version before."
)
@click.option("--item-names", metavar="FILE", help="A table of item ids and their names.")
@evaluation_options
def report(
    vectors: str, file: str, against: str | None, item_names: str | None, evaluation: dict[str, Any]
) -> None:
    """Write one page on VECTORS that works offline. Each version already has its report.html."""
    if not file.lower().endswith((".html", ".htm")):
        raise InputError(f"name the report .html, not {file}")
    write_report(vectors, file, against=against, item_names=item_names, **evaluation)
    click.echo(Location.parse(file))
