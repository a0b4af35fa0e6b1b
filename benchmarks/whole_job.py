"""The whole job on each engine, beside gensim and an earlier release, in one run.

Each way of running wordkiln is timed before and after gensim, and its figures are the mean of the
two. gensim starts from wordkiln's tokens.
"""

import argparse
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

import wordkiln
from harness import (
    Result,
    Workload,
    as_chosen,
    make_parser,
    print_rows,
    read_options,
    run_wordkiln,
    scores_of,
    write_tokens,
)
from peers import gensim_peer


def run_each_way(options: argparse.Namespace, folder: Path) -> dict[str, Result]:
    def run(name: str, *own: str, **variables: str) -> Result:
        return run_wordkiln(options.corpus, [*options.set, *own], folder / name, **variables)

    found = {"Spark": run("spark", "run.engine=spark")}
    found["Embedded"] = run("embedded", "run.engine=local")
    cache = {"NUMBA_CACHE_DIR": str(folder / "embedded/kernels")}
    found["Embedded, kernels cached"] = run("cached", "run.engine=local", **cache)
    if options.earlier:
        path = {"PYTHONPATH": str(options.earlier / "pipeline")}
        found["The earlier release, embedded"] = run("earlier", "run.engine=local", **path)
    return found


def main(options: argparse.Namespace, scratch: Path) -> None:
    settings, suite = read_options(options)
    results = defaultdict(list)
    for name, result in run_each_way(options, scratch / "before").items():
        results[name].append(result)
    tokens = write_tokens(results["Spark"][0].vectors, scratch / "tokens.txt")
    settings = as_chosen(settings, results["Spark"][0].vectors)
    peer = gensim_peer.run(Workload(tokens, settings, scratch))
    for name, result in run_each_way(options, scratch / "after").items():
        results[name].append(result)

    def cells(runs: list[Result]) -> dict[str, str]:
        training = statistics.fmean(each.training_seconds for each in runs)
        whole = statistics.fmean(each.job.seconds for each in runs)
        scores = [scores_of(wordkiln.load(each.vectors), suite) for each in runs]
        before = [each.seconds_before_training for each in runs]
        return {
            "Before training, s": "" if None in before else f"{statistics.fmean(before):.1f}",
            "Training, s": f"{training:.1f} ({peer.training_seconds / training:.1f}×)",
            "Whole job, s": f"{whole:.1f} ({peer.job.seconds / whole:.1f}×)",
            "Peak PSS, MB": f"{max(each.job.peak_bytes for each in runs) / 1e6:,.0f}",
            **{name: f"{statistics.fmean(own[name] for own in scores):.3f}" for name in scores[0]},
        }

    rows = {name: cells(runs) for name, runs in {**results, "gensim": [peer]}.items()}
    print_rows(["", *rows["gensim"]], ([name, *own.values()] for name, own in rows.items()))


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("--earlier", type=Path, metavar="FOLDER", help="a checkout of a release")
    parser.add_argument("--output", type=Path, help="a new folder that keeps the vectors")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="wordkiln-bench-") as folder:
        main(given, given.output or Path(folder))
