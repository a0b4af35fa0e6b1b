"""Commands that write new vectors from others: `convert`, `align` and `debias`."""

import json
from typing import Any, get_args

import click

from wordkiln.cli import formatting
from wordkiln.cli.options import evaluation_options, json_option, precision_option
from wordkiln.config.value_types import Format, Precision
from wordkiln.errors import InputError
from wordkiln.evaluation import api, transforms
from wordkiln.storage.location import Location
from wordkiln.vectors.embeddings import content_of
from wordkiln.vectors.formats.writing import USUAL_COLUMNS, open_destination
from wordkiln.vectors.loading import load, load_from

to_option = click.option(
    "--to", type=click.Choice(get_args(Format)), help="The format. By default, the extension's."
)
overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Replace what an earlier call wrote."
)


@click.command(short_help="Write vectors in another format.")
@click.argument("source")
@click.argument("destination")
@to_option
@click.option(
    "--spark-columns",
    nargs=2,
    metavar="IN OUT",
    default=USUAL_COLUMNS,
    show_default=True,
    help="spark_ml: the model's inputCol and outputCol.",
)
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Only the first N words.")
@click.option("--dim", type=click.IntRange(min=1), metavar="N", help="Shorten to N dimensions.")
@precision_option(help="The type of the numbers. By default that of SOURCE, if the format has it.")
@click.option("--normalize", is_flag=True, help="Scale the vectors to unit length.")
@overwrite_option
def convert(
    source: str,
    destination: str,
    to: str | None,
    spark_columns: tuple[str, str],
    limit: int | None,
    dim: int | None,
    precision: Precision | None,
    normalize: bool,
    overwrite: bool,
) -> None:
    """Write SOURCE, which is anything that `wordkiln.load` reads, as DESTINATION."""
    write = open_destination(destination, to, overwrite, spark_columns, precision)
    vectors = load_from(Location.parse(source), limit=limit)
    click.echo(write(content_of(vectors, normalize, dim)))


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
    write = open_destination(destination, to, overwrite)
    source_vectors = load(source)
    target_vectors = load(target)
    written = write(content_of(transforms.align(source_vectors, target_vectors, pairs)))
    if pairs:
        score = transforms.translation_accuracy(source_vectors, target_vectors, pairs)
        first = formatting.number(score["accuracy"])
        five = formatting.number(score["accuracy_at_5"])
        click.echo(
            f"accuracy {first}, among five {five}, on {score['held_out']:,} held-out words; "
            f"coverage {score['coverage']:.0%} of {score['total']:,} pairs"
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
    write = open_destination(destination, to, overwrite)
    suite = api.read_suite(vectors, **{"bias_reference": vectors} | evaluation)
    before = load(vectors)
    exempt = evaluation.get("bias_exempt", ())
    after = transforms.debias(
        before, evaluation["bias_pairs"][0], equalize=equalize or (), exempt=exempt
    )
    scores = {"before": suite.score(before), "after": suite.score(after)}
    written = write(content_of(after))
    table = formatting.format_side_by_side(list(scores), list(scores.values()))
    click.echo(json.dumps(scores, indent=2) if as_json else f"{table}\n{written}")
