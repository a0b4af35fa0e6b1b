"""Runs wordkiln, a peer, and wordkiln again, on the same cores and settings, and prints both.

wordkiln starts from raw text, with no JVM running and no kernel compiled. Its figures are the mean
of its two runs, so that a machine that slows down or speeds up favours neither side. The peer
starts from wordkiln's tokens, and is not charged for them. Scoring is outside all timings.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import wordkiln
from articles import same_article_shares
from harness import (
    CORES,
    Result,
    Workload,
    as_chosen,
    make_parser,
    print_pairs,
    read_options,
    run_wordkiln,
    scores_of,
    write_tokens,
)
from peers import PEERS, gensim_peer
from wordkiln.evaluation.suite import Suite
from wordkiln.vectors.postprocessing import Shrinkage


def _figures(results: list[Result], suite: Suite) -> dict[str, Any]:
    runs = [
        {
            "Training, s": result.training_seconds,
            "Whole job, s": result.job.seconds,
            "Peak PSS, MB": result.job.peak_bytes / 1e6,
            **scores_of(wordkiln.load(result.vectors), suite),
        }
        for result in results
    ]
    values = {name: [run[name] for run in runs] for name in runs[0]}
    return {name: None if None in each else statistics.fmean(each) for name, each in values.items()}


def _parse() -> argparse.Namespace:
    parser = make_parser(__doc__)
    parser.add_argument("--peer", choices=PEERS, default="gensim")
    parser.add_argument("--program", type=Path, help="where a peer that is no package was built")
    parser.add_argument(
        "--articles",
        type=Path,
        metavar="FILE",
        help="doc2vec: a TSV file whose column n_lines gives each article's lines, in order",
    )
    options = parser.parse_args()
    peer = PEERS[options.peer]
    if peer.program and not (options.program and options.program.exists()):
        parser.error(f"--program must be the path of {peer.program}")
    options.set = [f"model.kind={peer.kinds[0]}", *peer.defaults, *options.set]
    model = read_options(options)[0].model
    if model.kind not in peer.kinds or getattr(model, "loss", "negative") not in peer.losses:
        kinds, losses = ", ".join(peer.kinds), " or ".join(peer.losses)
        parser.error(f"{options.peer} is compared on {kinds}, with model.loss {losses}")
    return options


def main(options: argparse.Namespace, scratch: Path) -> None:
    settings, suite = read_options(options)
    ours = [run_wordkiln(options.corpus, options.set, scratch / "before")]
    tokens = write_tokens(ours[0].vectors, scratch / "tokens.txt")
    settings = as_chosen(settings, ours[0].vectors)
    print(f"{options.peer}: running", file=sys.stderr)
    program = options.program and options.program.resolve()
    theirs = PEERS[options.peer].run(Workload(tokens, settings, scratch, program))
    ours.append(run_wordkiln(options.corpus, options.set, scratch / "after"))

    figures = _figures(ours, suite), _figures([theirs], suite)
    pairs = {name: [each[name] for each in figures] for name in figures[0]}
    if settings.export.level:
        raw = wordkiln.load(theirs.vectors)
        levelled = Shrinkage.fit(raw.vectors)(raw.vectors)
        level = scores_of(wordkiln.Embeddings(raw.words, levelled), suite)
        pairs |= {f"{name}, both levelled": [pairs[name][0], level[name]] for name in level}
    if options.articles:
        pairs["Nearest paragraph is of the same article"] = same_article_shares(
            options.articles, scratch / "before", scratch / gensim_peer.DOCUMENTS
        )
    print(f"Cores: {CORES}\n")
    print_pairs("wordkiln", options.peer, pairs)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="wordkiln-bench-") as folder:
        main(_parse(), Path(folder))
