"""Scores `recommend` as papers on sessions do: on every pair of a history and its next item."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np

import wordkiln
from harness import print_rows

TOP = 20


def score(propose: Callable[[list[str]], list[str]], pairs: list[list[str]]) -> list[str]:
    """An item that the model does not know is a miss, and so is a history of such items."""
    inverse_ranks = np.zeros(len(pairs))
    for number, (history, wanted) in enumerate(pairs):
        if wanted in (proposed := propose(history.split())):
            inverse_ranks[number] = 1 / (proposed.index(wanted) + 1)
    return [f"{np.mean(inverse_ranks > 0):.3f}", f"{inverse_ranks.mean():.3f}"]


def by_model(version: str, repeats: bool | None) -> Callable[[list[str]], list[str]]:
    vectors = wordkiln.load(version)

    def propose(history: list[str]) -> list[str]:
        try:
            return [item for item, _ in vectors.recommend(history, TOP, repeats=repeats)]
        except wordkiln.UnknownWordError:
            return []

    return propose


def most_recent(history: list[str]) -> list[str]:
    return [*dict.fromkeys(reversed(history))][:TOP]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path, help="on each line a history, a tab and the next item")
    parser.add_argument("versions", nargs="+")
    options = parser.parse_args()
    pairs = [line.split("\t") for line in options.pairs.read_text().splitlines()]
    rankers = {version: by_model(version, None) for version in options.versions}
    rankers["The first, without repeats"] = by_model(options.versions[0], False)
    rankers["The history, latest first"] = most_recent
    rows = ([name, *score(propose, pairs)] for name, propose in rankers.items())
    print_rows(["Ranked by", f"Recall@{TOP}", f"MRR@{TOP}"], rows)
