"""Scores a version at lower precisions, with fewer dimensions and with fewer rows."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import wordkiln
from harness import print_rows
from wordkiln.evaluation.suite import headline_scores

OPTIONS: list[dict[str, Any]] = [
    {},
    {"precision": "float16"},
    {"precision": "int8"},
    {"dim": 128},
    {"dim": 64},
    {"limit": 8000},
    {"precision": "int8", "dim": 64, "limit": 8000},
]


def row(version: str, sets: dict[str, list[str]], options: dict[str, Any]) -> list[str]:
    with tempfile.TemporaryDirectory(prefix="wordkiln-bench-") as folder:
        file = Path(folder, "table.parquet")
        vectors = wordkiln.load(version, options.get("limit"))
        vectors.save(file, precision=options.get("precision"), dim=options.get("dim"))
        (score,) = headline_scores(wordkiln.evaluate(file, **sets)).values()
        named = " ".join(f"--{name} {value}" for name, value in options.items())
        return [named or "None", f"{file.stat().st_size / 1e6:.1f}", f"{score:.4f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version")
    test = parser.add_mutually_exclusive_group(required=True)
    test.add_argument("--sentences", metavar="FILE")
    test.add_argument("--retrieval", metavar="FOLDER")
    given = vars(parser.parse_args())
    sets = {kind: [given[kind]] for kind in ("sentences", "retrieval") if given[kind]}
    print_rows(["Options", "MB", "Score"], (row(given["version"], sets, each) for each in OPTIONS))
