"""Scores against the replica count, for both merge rules and for MLlib, as a CSV file.

It takes over an hour, so it keeps the models in a folder, and a second call reuses them.
"""

import csv
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import wordkiln
from harness import (
    Workload,
    as_chosen,
    make_parser,
    read_options,
    run_wordkiln,
    scores_of,
    write_tokens,
)
from peers import mllib_peer

TRAINERS = ("adaptive", "mean", "mllib")


def _rows(options: Any) -> Iterator[dict[str, Any]]:
    output = options.work / "wordkiln"
    workload = zlib.crc32(repr([options.corpus, *options.set]).encode())
    for trainer in options.trainers:
        for count in options.counts:
            replicas = f"train.replicas={count}"
            settings, suite = read_options(options, replicas)
            if trainer == "mllib":
                folder = options.work / f"mllib-{count}-{workload:08x}"
                vectors = folder / mllib_peer.VECTORS
                if not vectors.exists():
                    ours = run_wordkiln(options.corpus, ["train.replicas=1", *options.set], output)
                    tokens = write_tokens(ours.vectors, options.work / "tokens.txt")
                    mllib_peer.run(Workload(tokens, as_chosen(settings, ours.vectors), folder))
            else:
                rule = [f"train.merge={trainer}"] if count > 1 else []
                vectors = run_wordkiln(
                    options.corpus, [replicas, *rule, *options.set], output
                ).vectors
            scores = scores_of(wordkiln.load(vectors), suite)
            rounded = {name: f"{score:.3f}" for name, score in scores.items()}
            yield {"trainer": trainer, "replicas": count, **rounded}


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("--work", type=Path, required=True, help="a folder for the models")
    parser.add_argument("--counts", type=int, nargs="+", default=[1, 2, 8, 32, 64])
    parser.add_argument("--trainers", choices=TRAINERS, nargs="+", default=TRAINERS)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for number, row in enumerate(_rows(parser.parse_args())):
        writer.writerows([row.values()] if number else [row, row.values()])
        sys.stdout.flush()
