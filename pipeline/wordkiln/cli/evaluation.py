"""Commands that evaluate, compare and transform any vectors. They do not start a JVM."""

import json
from collections.abc import Sequence
from typing import Any

import click

from wordkiln.cli import formatting
from wordkiln.cli.convert import overwrite_option, to_option
from wordkiln.cli.options import encoder_option, evaluation_options, json_option
from wordkiln.errors import InputError
from wordkiln.evaluation import api, transforms
from wordkiln.report.api import write_report
from wordkiln.storage.location import Location
from wordkiln.vectors.embeddings import as_record
from wordkiln.vectors.encoders.encoder import find_encoder
from wordkiln.vectors.formats.destination import open_destination
from wordkiln.vectors.loading import load

word_option = click.option(
    "--word", "words", multiple=True, metavar="WORD", help="List its neighbours. May be repeated."
)
movers_option = formatting.top_option(0, 20, "How many movers, and words gained and lost.")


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
    found = api.compare(old, new, words=words, topn=top, **evaluation)
    table = formatting.format_comparison(("A", "B"), found)
    click.echo(json.dumps(found, indent=2) if as_json else table)


@click.command(short_help="Rotate vectors into another set's space.")
@click.argument("source")
@click.argument("target")
@click.argument("destination")
@click.option("--pairs", metavar="FILE", help="A word of SOURCE and one of TARGET on each line.")
@to_option
@overwrite_option
def align(
    source: str, target: str, destination: str, pairs: str | None, to: str | None, overwrite: bool
) -> None:
    """Write SOURCE, rotated onto TARGET by the words that they share, or by --pairs."""
    write, own, other = open_destination(destination, to, overwrite), load(source), load(target)
    written = write(as_record(transforms.align(own, other, pairs)))
    if pairs:
        found = transforms.translation_accuracy(own, other, pairs)
        first, five = (formatting.number(found[name]) for name in ("accuracy", "accuracy_at_5"))
        click.echo(
            f"accuracy {first}, among five {five}, on {found['held_out']:,} held-out words; "
            f"coverage {found['coverage']:.0%} of {found['total']:,} pairs"
        )
    click.echo(written)


@click.command(short_help="Write vectors with less measured bias.")
@click.argument("vectors")
@click.argument("destination")
@click.option(
    "--equalize", metavar="FILE", help="More pairs to put at one distance from neutral words."
)
@to_option
@overwrite_option
@evaluation_options
@json_option
def debias(
    vectors: str,
    destination: str,
    equalize: str | None,
    to: str | None,
    overwrite: bool,
    as_json: bool,
    evaluation: dict[str, Any],
) -> None:
    """Neutralise and equalise along the direction of --bias-pairs, and score before and after.

    This reduces the bias that is measured along that direction. It does not remove bias.
    """
    if len(evaluation.get("bias_pairs", ())) != 1:
        raise InputError("give --bias-pairs FILE once, with pairs such as `she he` on each line")
    write, suite = (
        open_destination(destination, to, overwrite),
        api.read_suite(vectors, **{"bias_reference": vectors} | evaluation),
    )
    before, exempt = load(vectors), evaluation.get("bias_exempt", ())
    after = transforms.debias(
        before, evaluation["bias_pairs"][0], equalize=equalize or (), exempt=exempt
    )
    scores = {"before": suite.score(as_record(before)), "after": suite.score(as_record(after))}
    written = write(as_record(after))
    table = formatting.format_side_by_side(list(scores), list(scores.values()))
    click.echo(json.dumps(scores, indent=2) if as_json else f"{table}\n{written}")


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
