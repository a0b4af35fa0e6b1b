"""Adapts pretrained vectors to the documents of a BEIR folder, at several rates."""

import argparse
import tempfile
from pathlib import Path

import wordkiln
from harness import print_rows

RATES = (1, 0.3, 0.1, 0)


def cells(vectors: str, options: argparse.Namespace) -> list[str]:
    loaded = wordkiln.load(vectors)
    found = wordkiln.evaluate(loaded, retrieval=options.folder, similarity=options.similarity)
    (retrieval,), similarity = found["retrieval"].values(), found["similarity"].values()
    rated = (f"{each['spearman']:.3f} ({each['coverage']:.0%})" for each in similarity)
    return [f"{len(loaded):,}", f"{retrieval['ndcg']:.3f}", *rated]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pretrained", help="a file of vectors")
    parser.add_argument("folder", help="in BEIR's layout; its corpus is trained on")
    parser.add_argument("--similarity", action="append", default=[], metavar="FILE")
    options = parser.parse_args()
    warm = {"train.warm_start": options.pretrained}
    runs = {"Cold start": {}}
    for rate in RATES:
        runs[f"`train.base_rate` {rate}"] = warm | {"train.base_rate": rate}
    rows = [["The pretrained vectors", *cells(options.pretrained, options)]]
    for name, values in runs.items():
        with tempfile.TemporaryDirectory(prefix="wordkiln-bench-") as output:
            settings = [{"run.engine": "local"}, values]
            wordkiln.OutputFolder(output).run(Path(options.folder, "corpus.jsonl"), settings)
            rows.append([name, *cells(output, options)])
    sets = (f"{Path(file).stem} (coverage)" for file in options.similarity)
    print_rows(["", "Words", "nDCG@10", *sets], rows)
