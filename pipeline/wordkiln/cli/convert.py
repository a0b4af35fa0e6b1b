"""The command `wordkiln convert`. It does not start a JVM."""

from typing import get_args

import click

from wordkiln.config.value_types import Format
from wordkiln.storage.location import Location
from wordkiln.vectors.formats.destination import USUAL_COLUMNS, open_destination
from wordkiln.vectors.loading import load_from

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
@click.option("--normalize", is_flag=True, help="Scale the vectors to unit length.")
@overwrite_option
def convert(
    source: str,
    destination: str,
    to: str | None,
    spark_columns: tuple[str, str],
    limit: int | None,
    normalize: bool,
    overwrite: bool,
) -> None:
    """Write SOURCE, which is anything that `wordkiln.load` reads, as DESTINATION."""
    write = open_destination(destination, to, overwrite, spark_columns)
    record = load_from(Location.parse(source), limit=limit)
    click.echo(write(record.normalized() if normalize else record))
