"""Scores `recommend` as papers on sessions do: on every pair of a history and its next item."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import wordkiln
from harness import print_rows

TOP = 20


def score(lists: list[list[str]], wanted: list[str]) -> list[str]:
    """An item that the model does not know is a miss, and so is a history of such items."""
    pairs = zip(lists, wanted, strict=True)
    inverse_ranks = np.array(
        [1 / (own.index(item) + 1) if item in own else 0 for own, item in pairs]
    )
    return [f"{np.mean(inverse_ranks > 0):.3f}", f"{inverse_ranks.mean():.3f}"]


def recommended(
    version: str, histories: list[list[str]], decay: float | None, repeats: bool | None
) -> list[list[str]]:
    with tempfile.TemporaryDirectory(prefix="wordkiln-bench-") as folder:
        wordkiln.recommend_all(version, folder, histories, topn=TOP, decay=decay, repeats=repeats)
        rows = pq.read_table(folder)["recommendations"].to_pylist()
    return [[each["item"] for each in row or ()] for row in rows]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version")
    parser.add_argument("pairs", type=Path, help="on each line a history, a tab and the next item")
    parser.add_argument("--decay", type=float)
    options = parser.parse_args()
    pairs = [line.split("\t") for line in options.pairs.read_text().splitlines()]
    histories = [history.split() for history, _ in pairs]
    lists = {
        "`recommend`": recommended(options.version, histories, options.decay, None),
        "Without repeats": recommended(options.version, histories, options.decay, False),
        "The history alone": [[*dict.fromkeys(reversed(own))][:TOP] for own in histories],
    }
    rows = ([name, *score(own, [item for _, item in pairs])] for name, own in lists.items())
    print_rows(["Ranked by", f"Recall@{TOP}", f"MRR@{TOP}"], rows)
