"""Prints pairs of a female and a male first name, for `substitution.pairs`.

A census also lists `France`, `January` and `Will`. So a name is kept only if it is common in the
census, and if the corpus mostly writes it with a capital, and often as the first of two such words.
The names are paired by their rank in the corpus, which gives partners of a similar count.
"""

import argparse
import string
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq

FEWEST_USES, WITH_CAPITAL, BEFORE_SURNAME, OF_ONE_SEX = 10, 0.9, 0.3, 0.9
LEAST_PERCENT = 0.02  # of the women or of the men


def read_census(file: Path) -> dict[str, float]:
    rows = map(str.split, file.read_text().splitlines())
    return {name.lower(): float(share) for name, share, *_ in rows}


def used_as_names(corpus: str, names: set[str]) -> Counter[str]:
    uses, capitals, surnames = Counter[str](), Counter[str](), Counter[str]()
    settings = ("tokenize.kind=whitespace", "tokenize.lowercase=false", "run.engine=local")
    with tempfile.TemporaryDirectory(prefix="wordkiln-bench-") as output:
        command = [sys.executable, "-m", "wordkiln", "tokenize", "--input", corpus]
        options = ["--output", output, *(f"--set={each}" for each in settings)]
        subprocess.run([*command, *options], check=True, stdout=sys.stderr)
        for file in Path(output).glob("stages/tokenize/*/tokens/*.parquet"):
            for line in pq.read_table(file)["tokens"].to_pylist():
                for before, field, after in zip(["", *line], line, [*line[1:], ""], strict=False):
                    if (name := (word := field.strip(string.punctuation)).lower()) in names:
                        uses[name] += 1
                        capitals[name] += word.istitle()
                        is_first = not (before.istitle() and before.isalpha())
                        surnames[name] += is_first and field.endswith(word) and after[:1].isupper()
    return Counter(
        {
            name: count
            for name, count in sorted(uses.items())
            if count >= FEWEST_USES
            and capitals[name] >= WITH_CAPITAL * count
            and surnames[name] >= BEFORE_SURNAME * count
        }
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="a file, folder or glob")
    parser.add_argument(
        "census", nargs=2, type=Path, help="female, male; a name and its share a line"
    )
    options = parser.parse_args()
    female, male = map(read_census, options.census)
    common = {name for own in (female, male) for name in own if own[name] >= LEAST_PERCENT}
    found = [name for name, _ in used_as_names(options.corpus, common).most_common()]
    sides = (
        [n for n in found if own.get(n, 0) > OF_ONE_SEX * (female.get(n, 0) + male.get(n, 0))]
        for own in (female, male)
    )
    for pair in zip(*sides, strict=False):
        print(*pair)
