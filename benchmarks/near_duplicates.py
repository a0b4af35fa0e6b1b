"""Measures `wordkiln clean` on planted copies, beside datasketch and rensa. Install those first."""

import argparse
import os
import string
import sys
import tempfile
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from edited_copies import exact_similarities, read_articles, with_copies
from harness import print_rows
from measure import Measurement, measure

FILES = 16
PEER_JOB = Path(__file__).parent / "peers/minhash_job.py"
EDGES = (0.6, 0.7, 0.8, 0.9, 1.0)


def write_corpus(texts: Sequence[str], folder: Path, times: int) -> Path:
    """Each further time, the alphabet is shifted by a letter, so that the text is new."""
    folder.mkdir()
    letters = string.ascii_lowercase
    for shift in range(times):
        shifted = letters[shift:] + letters[:shift]
        table = bytes.maketrans(*((s + s.upper()).encode() for s in (letters, shifted)))
        for file in range(FILES):
            rows = range(file * len(texts) // FILES, (file + 1) * len(texts) // FILES)
            columns = {
                "id": [shift * len(texts) + row for row in rows],
                "text": [texts[row].encode().translate(table).decode() for row in rows],
            }
            pq.write_table(pa.table(columns), folder / f"{shift:02d}-{file:02d}.parquet")
    return folder


def run(tool: str, corpus: Path, output: Path) -> Measurement:
    if tool != "wordkiln":
        return measure([sys.executable, PEER_JOB, tool, corpus, output])
    command = [sys.executable, "-m", "wordkiln", "clean", "--input", corpus, "--output", output]
    return measure([*command, "--set=run.engine=local"], os.environ)


def accuracy(output: Path, count: int, similarities: Mapping[tuple[int, int], float]) -> list[str]:
    """A pair is found if at most one of its documents stays."""
    kept = set(pq.read_table(output, columns=["id"])["id"].to_pylist())
    cells = []
    for low, high in pairwise(EDGES):
        pairs = [pair for pair, similarity in similarities.items() if low < similarity <= high]
        cells.append(f"{sum(not kept.issuperset(pair) for pair in pairs):,} of {len(pairs):,}")
    partnered = {row for pair, value in similarities.items() if value > EDGES[0] for row in pair}
    alone = set(range(count)) - partnered
    return [*cells, f"{len(alone - kept):,} of {len(alone):,}"]


def main(options: argparse.Namespace, scratch: Path) -> None:
    texts = with_copies(read_articles(options.corpus, options.articles), options.seed)
    similarities = exact_similarities(texts)
    tools = ["wordkiln", *(options.peer or ["rensa", "datasketch"])]
    print(f"{len(texts):,} documents, {sum(len(text.encode()) for text in texts) / 1e6:.0f} MB")
    costs = []
    for times in (1, 10):
        corpus = write_corpus(texts, scratch / f"corpus-{times}", times)
        if times == 1:
            run("wordkiln", corpus, scratch / "compiling")
        jobs = {tool: run(tool, corpus, scratch / f"{tool}-{times}") for tool in tools}
        for tool, job in jobs.items():
            ratio = job.seconds / jobs["wordkiln"].seconds
            largest = max(job.first_bytes, job.largest_bytes) / 1e6
            costs.append([f"{times}×", tool, f"{job.seconds:.1f}", f"{ratio:.1f}", round(largest)])
    print_rows(["Size", "", "Whole job, s", "Over wordkiln's", "Largest process, MB"], costs)
    ranges = (f"Pairs from {low} to {high}" for low, high in pairwise(EDGES))
    rows = ([tool, *accuracy(scratch / f"{tool}-1", len(texts), similarities)] for tool in tools)
    print_rows(["", *ranges, "Removed, with no partner above 0.6"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="a folder of text files")
    parser.add_argument("articles", type=Path, help="a TSV file with each article's n_lines")
    parser.add_argument("--peer", action="append", choices=["rensa", "datasketch"])
    parser.add_argument("--seed", type=int, default=1)
    with tempfile.TemporaryDirectory(prefix="wordkiln-bench-") as folder:
        main(parser.parse_args(), Path(folder))
