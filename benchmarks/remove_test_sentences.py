"""Copies JSON Lines of pairs, without the rows that have a sentence of an evaluation set."""

import argparse
import gzip
import json
import re
from pathlib import Path

from wordkiln.config.sections import EvaluationSettings
from wordkiln.evaluation.suite import Suite


def plain(text: object) -> str:
    """Case, punctuation and spacing do not make another sentence."""
    return " ".join(re.findall(r"\w+", str(text).lower()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="PAIRS.jsonl.gz")
    parser.add_argument("--sentences", action="append", required=True, metavar="FILE")
    parser.add_argument("--output", type=Path, required=True, metavar="DIR")
    options = parser.parse_args()
    tests = Suite.read(EvaluationSettings(sentences=options.sentences)).tests["sentences"]
    tested = {plain(text) for test in tests.values() for pair in test.pairs for text in pair}
    options.output.mkdir(parents=True, exist_ok=True)
    for file in options.files:
        rows = gzip.decompress(file.read_bytes()).splitlines(keepends=True)
        kept = [row for row in rows if tested.isdisjoint(map(plain, json.loads(row).values()))]
        (options.output / file.stem).write_bytes(b"".join(kept))
        print(f"{file}: kept {len(kept):,} of {len(rows):,} rows")
