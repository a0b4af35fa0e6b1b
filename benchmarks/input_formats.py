"""The time from a corpus to its word ids, for the same text in several formats.

The formats take turns, and each figure is the median of its turns. The kernels are compiled.
"""

import argparse
import csv
import gzip
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

from harness import print_rows
from measure import measure


def write_tables(corpus: Path, as_csv: Path, as_json: Path) -> None:
    """Give each line of the corpus's files a row, with its number as a second column."""
    as_csv.mkdir()
    as_json.mkdir()
    for file in sorted(corpus.glob("*.txt")):
        rows = list(enumerate(file.read_text(encoding="utf-8").removesuffix("\n").split("\n")))
        with open(as_csv / f"{file.stem}.csv", "w", encoding="utf-8", newline="") as table:
            csv.writer(table).writerows([("id", "text"), *rows])
        records = "".join(json.dumps({"id": number, "text": line}) + "\n" for number, line in rows)
        (as_json / f"{file.stem}.jsonl.gz").write_bytes(gzip.compress(records.encode(), 3))


def seconds_to_ids(corpus: Path, **variables: str) -> float:
    with tempfile.TemporaryDirectory(prefix="wordkiln-bench-") as output:
        command = [sys.executable, "-m", "wordkiln", "vocabulary", "--set=run.engine=local"]
        places = [f"--input={corpus}", f"--output={output}"]
        return measure([*command, *places], os.environ | variables).seconds


def main(options: argparse.Namespace, scratch: Path) -> None:
    write_tables(options.corpus, scratch / "csv", scratch / "json")
    ways = {
        "Plain text": (options.corpus, {}),
        "CSV": (scratch / "csv", {}),
        "JSON Lines, gzipped": (scratch / "json", {}),
    }
    if options.earlier:
        path = {"PYTHONPATH": str(options.earlier / "pipeline")}
        ways["Plain text, the earlier release"] = (options.corpus, path)
    seconds_to_ids(options.corpus)  # compiles
    turns = [
        {name: seconds_to_ids(corpus, **variables) for name, (corpus, variables) in ways.items()}
        for _ in range(options.repeats)
    ]

    def row(name: str) -> list[str]:
        seconds = statistics.median(turn[name] for turn in turns)
        ratio = statistics.median(turn[name] / turn["Plain text"] for turn in turns)
        return [name, f"{seconds:.1f}", f"{ratio:.2f}×"]

    print_rows(["Input", "Seconds", "Against plain text"], map(row, ways))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder of .txt files")
    parser.add_argument("--earlier", type=Path, metavar="FOLDER", help="a checkout of a release")
    parser.add_argument("--repeats", type=int, default=3)
    with tempfile.TemporaryDirectory(prefix="wordkiln-bench-") as folder:
        main(parser.parse_args(), Path(folder))
