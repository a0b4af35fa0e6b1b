"""Commands that run batch jobs: `clean`, `embed`, `classify`, `knn` and `recommend-all`."""

from collections.abc import Sequence
from typing import Any, get_args

import click

from wordkiln.api import jobs
from wordkiln.batch.knn import MOST_NEIGHBOURS
from wordkiln.cli import options
from wordkiln.cli.process import shown_job
from wordkiln.cli.queries import filter_options, history_options
from wordkiln.config.loading import read_assignments
from wordkiln.storage.location import Location
from wordkiln.vectors.encoders.encoder import find_encoder
from wordkiln.vectors.pooling import WEIGHTINGS, Unknown

_result_option = click.option(
    "--output", metavar="DIR", required=True, help="A new folder, or an earlier result to replace."
)
_keep_option = click.option(
    "--keep", metavar="COLUMN", multiple=True, help="Copy only these. May be repeated."
)


@click.command(short_help="Remove near-duplicates and unwanted rows from a data set.")
@options.input_option
@_result_option
@click.option("--removed", metavar="DIR", help="Also write the removed rows, with their reasons.")
@_keep_option
@options.set_option_with("clean.near_duplicates=0.9")
@options.verbose_option
def clean(
    inputs: Sequence[str],
    output: str,
    assignments: Sequence[str],
    verbose: bool,
    **job_options: Any,
) -> None:
    """Copy the input to Parquet, without the rows that cleaning removes.

    \b
    --set takes the `input` and `run` settings, and these:
      clean.near_duplicates=0.8                keep the oldest of similar rows
      "clean.keep=lid.176.ftz: en >= 0.65"     keep what a classifier accepts
      clean.exclude=tests/                     remove what overlaps these files

    If none of the three is set, near-duplicates are removed at 0.8.
    """
    settings = read_assignments(assignments)
    with shown_job(verbose):
        jobs.clean(inputs or None, output, settings=settings, **job_options)
    click.echo(Location.parse(output))


@click.command(short_help="Add a vector column to a data set.")
@click.argument("vectors")
@options.input_option
@_result_option
@click.option(
    "--weighting",
    type=click.Choice(WEIGHTINGS),
    help="How words are averaged. Default: as the version records.",
)
@options.option_with_default(
    "--vector-column", metavar="NAME", default="vector", help="The name of the new column."
)
@options.option_with_default(
    "--unknown",
    type=click.Choice(get_args(Unknown)),
    default="skip",
    help="Skip unknown words, or count them as zeros, as Spark ML does.",
)
@click.option(
    "--normalize/--no-normalize",
    default=None,
    help="Scale each vector to unit length. Default: as the version records.",
)
@options.precision_option(
    default="float32", show_default=True, help="int8 adds a column with each row's scale."
)
@options.encoder_option
@_keep_option
@options.set_option_with("run.engine=spark")
@options.verbose_option
def embed(
    vectors: str,
    inputs: Sequence[str],
    output: str,
    encoder: bool,
    assignments: Sequence[str],
    verbose: bool,
    **job_options: Any,
) -> None:
    """Copy the input to Parquet, with the vector that VECTORS gives each row's text.

    VECTORS may also be a transformer.

    --set takes the `input` settings, such as input.column=title or input.table=reviews.
    """
    settings = read_assignments(assignments)
    with shown_job(verbose):
        model = find_encoder(vectors) if encoder else vectors
        jobs.embed_all(model, output, inputs or None, settings=settings, **job_options)
    click.echo(Location.parse(output))


@click.command(short_help="Add a classifier's labels to a data set.")
@click.argument("model")
@options.input_option
@_result_option
@options.option_with_default(
    "--top", type=click.IntRange(1), metavar="K", default=1, help="The most labels for a row."
)
@options.option_with_default(
    "--threshold",
    type=click.FloatRange(0, 1),
    metavar="P",
    default=0.0,
    help="Leave out the labels with a lower probability.",
)
@click.option(
    "--label",
    "labels",
    metavar="NAME",
    multiple=True,
    help="Add this label's probability, in place of the best labels. May be repeated.",
)
@options.option_with_default(
    "--prefix", metavar="TEXT", default="predicted_", help="The start of the new columns' names."
)
@_keep_option
@options.set_option_with("run.engine=spark")
@options.verbose_option
def classify(
    model: str,
    inputs: Sequence[str],
    output: str,
    top: int,
    assignments: Sequence[str],
    verbose: bool,
    **job_options: Any,
) -> None:
    """Copy the input to Parquet, with the labels that MODEL gives each row's text.

    MODEL is a classifier's output folder or version, or fastText's .bin or .ftz file.

    --set takes the `input` settings, such as input.column=title or input.table=reviews.
    """
    settings = read_assignments(assignments)
    with shown_job(verbose):
        jobs.classify_all(model, output, inputs or None, k=top, settings=settings, **job_options)
    click.echo(Location.parse(output))


@click.command(short_help="Write the nearest neighbours of every word or document.")
@click.argument("vectors")
@_result_option
@options.option_with_default(
    "--top", type=click.IntRange(1, MOST_NEIGHBOURS), metavar="K", default=10, help="Rows per word."
)
@click.option("--queries", metavar="VECTORS", help="Look up the rows of this second set instead.")
@click.option("--approximate", is_flag=True, help="Search an index. The log gives its recall.")
@click.option(
    "--probes", type=click.IntRange(1), metavar="N", help="Search N of the index's lists per word."
)
@options.set_option_with("run.engine=spark")
@options.verbose_option
def knn(
    vectors: str,
    output: str,
    top: int,
    assignments: Sequence[str],
    verbose: bool,
    **job_options: Any,
) -> None:
    """Write Parquet rows of word, rank, neighbor and cosine, for every word of VECTORS.

    VECTORS may also be a result of `embed`. The rows then have its ids in place of words.

    --set takes the `run` settings, such as run.engine=spark.
    """
    settings = read_assignments(assignments)
    with shown_job(verbose):
        jobs.knn(vectors, output, top, settings=settings, **job_options)
    click.echo(Location.parse(output))


@click.command("recommend-all", short_help="Write recommendations for every item or session.")
@click.argument("vectors")
@options.input_option
@_result_option
@options.option_with_default(
    "--top", type=click.IntRange(1, MOST_NEIGHBOURS), metavar="K", default=10, help="Items per row."
)
@filter_options
@history_options
@_keep_option
@options.set_option_with("input.group_by=user_id")
@options.verbose_option
def recommend_all(
    vectors: str,
    inputs: Sequence[str],
    output: str,
    top: int,
    assignments: Sequence[str],
    verbose: bool,
    **job_options: Any,
) -> None:
    """Write a Parquet row for each item of VECTORS, or for each session of --input.

    A table of events is read as it was in training. --set takes the `input` and `run` settings.
    """
    settings = read_assignments(assignments)
    with shown_job(verbose):
        jobs.recommend_all(
            vectors, output, inputs or None, topn=top, settings=settings, **job_options
        )
    click.echo(Location.parse(output))
