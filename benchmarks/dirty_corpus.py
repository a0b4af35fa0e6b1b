"""Scores vectors from articles with edited copies and another language, cleaned and not."""

import argparse
import random
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import wordkiln
from defaults import scores
from edited_copies import read_articles, with_copies
from harness import print_rows

FOREIGN_SHARE = 0.1  # of the articles' words
LINES_A_PAGE = 20


def foreign_pages(file: str, words: float, generator: random.Random) -> list[str]:
    """If the file is too short, it is used again with each line's words in a new order."""
    given = pa.input_stream(file).read().decode().splitlines()
    lines = [line.split() for line in given]
    while sum(map(len, lines)) < words:
        lines += [generator.sample(line, len(line)) for line in lines[: len(given)]]
    needed = np.searchsorted(np.cumsum([*map(len, lines)]), words)
    texts = [" ".join(line) for line in lines[:needed]]
    return ["\n".join(texts[at : at + LINES_A_PAGE]) for at in range(0, len(texts), LINES_A_PAGE)]


def write(texts: Sequence[str], file: Path) -> Path:
    pq.write_table(pa.table({"text": texts}), file, row_group_size=500)
    return file


def main(options: argparse.Namespace, scratch: Path) -> None:
    sets = {"analogies": options.analogies, "similarity": options.similarity}
    articles = read_articles(options.corpus, options.articles)
    foreign_words = FOREIGN_SHARE * sum(len(article.split()) for article in articles)
    cleaning = {"clean.near_duplicates": 0.8, "clean.keep": f"{options.model}: en >= 0.65"}
    results: dict[str, list[list[float]]] = {}
    for seed in range(1, options.seeds + 1):
        generator = random.Random(seed)
        pages = foreign_pages(options.foreign, foreign_words, generator)
        texts = [*with_copies(articles, seed), *pages]
        generator.shuffle(texts)
        dirty = write(texts, scratch / "dirty.parquet")
        counts = wordkiln.clean(dirty, scratch / "kept", settings=cleaning)
        print(f"{len(articles):,} articles and {len(pages):,} foreign pages: {counts}", flush=True)
        runs = {
            "The articles": (write(articles, scratch / "articles.parquet"), {}),
            "Dirty, cleaned": (dirty, cleaning),
            "Dirty, with the defaults": (dirty, {}),
            "Dirty, with every repeated line": (dirty, {"clean.max_repeats": "all"}),
        }
        for name, (file, settings) in runs.items():
            found = scores(file, settings | {"train.seed": seed}, sets)
            results.setdefault(name, []).append(found)
    rows = [[name, *map("{:.3f}".format, np.mean(runs, axis=0))] for name, runs in results.items()]
    names = (Path(file).stem for file in options.analogies + options.similarity)
    print_rows(["Corpus", *names], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="a folder of English text files")
    parser.add_argument("articles", type=Path, help="a TSV file with each article's n_lines")
    parser.add_argument("foreign", help="a text file in another language")
    parser.add_argument("model", help="a classifier of languages, such as lid.176.ftz")
    parser.add_argument("--analogies", action="append", default=[], metavar="FILE")
    parser.add_argument("--similarity", action="append", default=[], metavar="FILE")
    parser.add_argument("--seeds", type=int, default=3)
    with tempfile.TemporaryDirectory(prefix="wordkiln-bench-") as folder:
        main(parser.parse_args(), Path(folder))
