"""Commands that query word vectors. They do not start a JVM."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import click

from wordkiln.cli.options import top_option
from wordkiln.errors import InputError, printable
from wordkiln.evaluation.datasets.item_lists import read_items
from wordkiln.storage.archives import locate
from wordkiln.vectors.loading import load_any_size
from wordkiln.vectors.recommending import DECAY

_top_option = top_option(1, 10, "How many words to list.")


def history_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options of `recommend` that say how a history is read."""
    decay = click.option(
        "--decay",
        type=click.FloatRange(0, 1),
        metavar="X",
        help=f"An item's weight over the next one's. Default: {DECAY}, or 1 for baskets.",
    )
    repeats = click.option(
        "--repeats/--no-repeats",
        default=None,
        help="Whether the given items may be listed. Default: if items came again in training.",
    )
    return decay(repeats(command))


def filter_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that filter a list. The command receives `exclude` and `candidates`."""

    @click.option("--exclude", metavar="ITEM", multiple=True, help="Leave it out. May be repeated.")
    @click.option("--exclude-file", metavar="FILE", help="Leave these out, one on each line.")
    @click.option("--candidates", metavar="FILE", help="List only these, one on each line.")
    @functools.wraps(command)
    def with_lists(
        exclude: Sequence[str], exclude_file: str | None, candidates: str | None, **others: Any
    ) -> None:
        excluded = [*exclude, *(read_items(locate(exclude_file)) if exclude_file else ())]
        listed = read_items(locate(candidates)) if candidates else None
        if listed == []:
            raise InputError(f"{candidates} has no item")
        command(exclude=excluded, candidates=listed, **others)

    return with_lists


@click.command(
    short_help="List the words nearest to a word, or to a sum of words.",
    context_settings={"ignore_unknown_options": True},
)
@click.argument("vectors")
@click.argument("query", metavar="WORD [+|- WORD]...", nargs=-1, required=True)
@_top_option
@filter_options
def neighbors(vectors: str, query: Sequence[str], top: int, **allowed: Any) -> None:
    """List the words of VECTORS nearest by cosine to a word, or to a sum: czech + currency.

    VECTORS is an output folder or a vectors file.
    """
    _print_words(load_any_size(vectors).most_similar(" ".join(query), top, **allowed))


@click.command(short_help="List the items that the model expects after some items.")
@click.argument("vectors")
@click.argument("items", metavar="ITEM...", nargs=-1, required=True)
@_top_option
@filter_options
@history_options
def recommend(vectors: str, items: Sequence[str], top: int, **options: Any) -> None:
    """List the best next items, with their scores. Give the latest ITEM last.

    VECTORS is an output folder or a version. `recommend-all` does this for a whole data set.
    """
    _print_words(load_any_size(vectors).recommend(items, top, **options))


@click.command(short_help="Answer: A is to B as C is to what?")
@click.argument("vectors")
@click.argument("words", metavar="A B C", nargs=-1, required=True)
@_top_option
def analogy(vectors: str, words: Sequence[str], top: int) -> None:
    """List the words nearest to B - A + C. `man king woman` means `king - man + woman`."""
    if len(words) == 3 and words[1] not in ("+", "-"):
        _print_words(load_any_size(vectors).analogy(words[0], words[1], words[2], top))
    elif "+" in " ".join(words):
        _print_words(load_any_size(vectors).most_similar(" ".join(words), top))
    else:
        raise InputError("an analogy takes three words, such as: man king woman")


@click.command(short_help="Print the cosine between two words.")
@click.argument("vectors")
@click.argument("one")
@click.argument("other")
def similarity(vectors: str, one: str, other: str) -> None:
    """Print the cosine between the words ONE and OTHER of VECTORS."""
    click.echo(f"{load_any_size(vectors).similarity(one, other):.4f}")


def _print_words(ranked: Sequence[tuple[str, float]]) -> None:
    for word, cosine in ranked:
        click.echo(f"{printable(word)}\t{cosine:.4f}")
