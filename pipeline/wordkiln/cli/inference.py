"""Commands that run batch inference: `embed`, `knn` and `recommend-all`."""

import logging
import time
from collections.abc import Sequence
from typing import Any, get_args

import click

from wordkiln.batch.embed import embed
from wordkiln.batch.knn import MOST_NEIGHBOURS, knn
from wordkiln.batch.recommend import Request, recommend_all, with_training_columns
from wordkiln.cli import options
from wordkiln.cli.queries import decay_option, filter_options
from wordkiln.cli.runs import open_engine
from wordkiln.config.loading import read_assignments, require_sections
from wordkiln.storage.location import Location
from wordkiln.vectors.encoders.encoder import Encoder, encoder_or_vectors, find_encoder
from wordkiln.vectors.text_vectors import WEIGHTINGS, Pooling, Unknown
from wordkiln.workflow.configuration import build_settings

log = logging.getLogger(__name__)

_result_option = click.option(
    "--output", metavar="DIR", required=True, help="A new folder, or an earlier result to replace."
)
_keep_option = click.option(
    "--keep", metavar="COLUMN", multiple=True, help="Copy only these. May be repeated."
)


@click.command("embed", short_help="Add a vector column to a data set.")
@click.argument("vectors")
@options.input_option
@_result_option
@options.option_with_default(
    "--weighting", type=click.Choice(WEIGHTINGS), default="mean", help="How words are averaged."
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
@click.option("--normalize", is_flag=True, help="Scale each vector to unit length.")
@options.encoder_option
@_keep_option
@options.set_option_with("run.engine=local")
@options.verbose_option
def embed_command(
    vectors: str,
    output: str,
    weighting: str,
    vector_column: str,
    unknown: str,
    normalize: bool,
    encoder: bool,
    keep: Sequence[str],
    verbose: bool,
    **given: Any,
) -> None:
    """Copy the input to Parquet, with the vector that VECTORS gives each row's text.

    VECTORS may also be a transformer.

    --set takes the `input` settings, such as input.column=title or input.table=reviews.
    """
    values = options.read_options(config=None, output=None, **given)
    settings = build_settings(values)
    require_sections(values, "embed", "input", "run")
    pooling = Pooling(weighting, unknown, normalize)
    found = find_encoder(vectors) if encoder else encoder_or_vectors(vectors)
    model, started = (
        found if isinstance(found, Encoder) else Location.parse(found),
        time.monotonic(),
    )
    with open_engine(verbose, settings) as engine:
        places = model, settings.input, Location.parse(output)
        counts = embed(*places, pooling, vector_column, engine, keep).counts
    summary = "rows {rows:,}, of which {rows_without_vector:,} have no known word"
    log.info("embed: %s (%.1f s)", summary.format_map(counts), time.monotonic() - started)
    click.echo(Location.parse(output))


@click.command("knn", short_help="Write the nearest neighbours of every word.")
@click.argument("vectors")
@_result_option
@options.option_with_default(
    "--top", type=click.IntRange(1, MOST_NEIGHBOURS), metavar="K", default=10, help="Rows per word."
)
@click.option("--approximate", is_flag=True, help="Search an index. The log gives its recall.")
@click.option(
    "--probes", type=click.IntRange(1), metavar="N", help="Search N of the index's lists per word."
)
@options.set_option_with("run.engine=local")
@options.verbose_option
def knn_command(
    vectors: str,
    output: str,
    top: int,
    approximate: bool,
    probes: int | None,
    assignments: Sequence[str],
    verbose: bool,
) -> None:
    """Write Parquet rows of word, rank, neighbor and cosine, for every word of VECTORS.

    --set takes the `run` settings, such as run.engine=local.
    """
    values = read_assignments(assignments)
    settings = build_settings(values)
    require_sections(values, "knn", "run")
    with open_engine(verbose, settings) as engine:
        places = Location.parse(vectors), Location.parse(output)
        result = knn(*places, top, engine, approximate, probes)
    recall = "" if result.recall is None else f", recall {result.recall:.3f}"
    log.info("knn: %s%s", "words {words:,}, rows {rows:,}".format_map(result.counts), recall)
    click.echo(Location.parse(output))


@click.command("recommend-all", short_help="Write recommendations for every item or session.")
@click.argument("vectors")
@options.input_option
@_result_option
@options.option_with_default(
    "--top", type=click.IntRange(1, MOST_NEIGHBOURS), metavar="K", default=10, help="Items per row."
)
@filter_options
@decay_option
@_keep_option
@options.set_option_with("input.group_by=user_id")
@options.verbose_option
def recommend_command(
    vectors: str,
    output: str,
    top: int,
    exclude: list[str],
    candidates: list[str] | None,
    decay: float,
    keep: Sequence[str],
    verbose: bool,
    **given: Any,
) -> None:
    """Write a Parquet row for each item of VECTORS, or for each session of --input.

    A table of events is read as it was in training. --set takes the `input` and `run` settings.
    """
    values = options.read_options(config=None, output=None, **given)
    source, request = Location.parse(vectors), Request(top, exclude, candidates, decay)
    settings = build_settings(with_training_columns(source, values))
    require_sections(values, "recommend-all", "input", "run")
    with open_engine(verbose, settings) as engine:
        result = recommend_all(
            source, settings.input, Location.parse(output), request, engine, keep
        )
    summary = "rows {rows:,}, of which {rows_without_known_item:,} have no known item"
    log.info("recommend: %s", summary.format_map(result.counts))
    click.echo(Location.parse(output))
