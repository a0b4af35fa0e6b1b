"""Whether the default gates pass ordinary retrainings, and refuse ruined ones.

The corpus is cut into files in its own order. Each week adds one file, and in a rolling corpus
also removes the oldest. Afterwards the corpus is shuffled, and then all but one file are removed.
"""

import argparse
import itertools
import logging
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import wordkiln
from harness import print_rows
from wordkiln.config.loading import read_assignments, read_file
from wordkiln.corpus.files import find_files

WEEKS, FIRST_FILES = 20, 10
SHOWN = ("change.token_coverage", "change.overlap", "change.cosine", "held_out.gain")


def read_lines(corpus: str) -> list[str]:
    texts = (file.location.read_text() for file in find_files([corpus]))
    return [line for text in texts for line in text.split("\n") if line]


def shuffle_words(lines: list[str]) -> list[str]:
    rows = [line.split() for line in lines]
    words = [word for row in rows for word in row]
    dealt = (words[place] for place in np.random.default_rng(0).permutation(len(words)))
    return [" ".join(itertools.islice(dealt, len(row))) for row in rows]


def shuffle_last_column(lines: list[str]) -> list[str]:
    others, _, items = zip(*(line.rpartition(",") for line in lines), strict=True)
    dealt = np.random.default_rng(0).permutation(items)
    return [f"{row},{item}" for row, item in zip(others, dealt, strict=True)]


class Schedule:
    """A corpus folder, and the output folder of the job that reads it."""

    def __init__(self, folder: Path, settings: dict[str, Any], heading: list[str]) -> None:
        self.corpus, self.output = folder / "corpus", wordkiln.OutputFolder(folder / "out")
        self.settings, self.heading = settings, heading
        self.files: dict[int, list[str]] = {}
        self.corpus.mkdir()

    def write(self, number: int, lines: list[str]) -> None:
        self.files[number] = lines
        self._path(number).write_text("\n".join([*self.heading, *lines, ""]), encoding="utf-8")

    def remove(self, number: int) -> None:
        del self.files[number]
        self._path(number).unlink()

    def run(self) -> wordkiln.RunResult:
        try:
            return self.output.run(self.corpus, self.settings)
        except wordkiln.RefusedError as refusal:
            return refusal.result

    def _path(self, number: int) -> Path:
        return self.corpus / f"{number:02d}.{'csv' if self.heading else 'txt'}"


def measure_series(schedule: Schedule, files: list[list[str]], rolls: bool) -> list[str]:
    for number in range(FIRST_FILES):
        schedule.write(number, files[number])
    first, weeks = schedule.run(), []
    for week in range(WEEKS):
        schedule.write(FIRST_FILES + week, files[FIRST_FILES + week])
        if rolls:
            schedule.remove(week)
        weeks.append(schedule.run())

    intact = dict(schedule.files)
    shuffle = shuffle_last_column if schedule.heading else shuffle_words
    dealt = iter(shuffle([line for lines in intact.values() for line in lines]))
    for number, lines in intact.items():
        schedule.write(number, list(itertools.islice(dealt, len(lines))))
    shuffled = schedule.run()
    for number in intact:
        schedule.remove(number)
    schedule.write(0, intact[max(intact)])
    shrunk = schedule.run()

    return [
        f"{first.metrics['tokens']:,} to {weeks[-1].metrics['tokens']:,}",
        str(sum(not run.published for run in (first, *weeks))),
        *(f"{lowest(weeks, metric)} / {lowest([shuffled], metric)}" for metric in SHOWN),
        *("published" if run.published else "refused" for run in (shuffled, shrunk)),
    ]


def lowest(runs: list[wordkiln.RunResult], metric: str) -> str:
    section, name = metric.split(".")
    sections = (run.gates.get(section) or run.metrics.get(section) or {} for run in runs)
    values = [values[name] for values in sections if values.get(name) is not None]
    return f"{min(values):.2f}" if values else "none"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="text, or a CSV file of events with the item last")
    parser.add_argument("--config", help="a settings file")
    parser.add_argument("--lines", type=int, help="use only this many of the first lines")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    given = {"run.engine": "local", "export.formats": "parquet", "output.keep_versions": 1}
    given |= (read_file(options.config) if options.config else {}) | read_assignments(options.set)
    lines = read_lines(options.corpus)
    heading = [lines.pop(0)] if given.get("input.group_by") else []
    lines = lines[: options.lines]
    ends = np.linspace(0, len(lines), FIRST_FILES + WEEKS + 1).astype(int)
    files = [lines[start:end] for start, end in itertools.pairwise(ends)]

    def row(corpus: str, start: str) -> list[str]:
        settings = given | ({"train.warm_start": "current"} if start == "warm" else {})
        with tempfile.TemporaryDirectory(prefix="wordkiln-bench-") as scratch:
            schedule = Schedule(Path(scratch), settings, heading)
            return [corpus, start, *measure_series(schedule, files, rolls=corpus == "rolling")]

    names = [f"{metric}: lowest / shuffled" for metric in SHOWN]
    print_rows(
        ["Corpus", "Start", "Tokens", "Refused", *names, "Shuffled", "One file"],
        itertools.starmap(row, itertools.product(("growing", "rolling"), ("cold", "warm"))),
    )
