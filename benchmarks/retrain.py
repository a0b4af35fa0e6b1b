"""A warm retraining against a cold run, after the last quarter of a corpus's files has arrived."""

import json
import statistics
import sys
import tempfile
from pathlib import Path

import wordkiln
from harness import make_parser, print_pairs, read_options, scores_of, stages_of
from measure import measure
from wordkiln.corpus.files import find_files
from wordkiln.evaluation.change import measure_change

WEEKLY = Path(__file__).parents[1] / "conf" / "retrain.toml"


def run(files: list[str], output: Path, *options: str) -> float:
    inputs = [f"--input={file}" for file in files]
    command = [sys.executable, "-m", "wordkiln", "run", *options, *inputs, f"--output={output}"]
    return measure(command).seconds


def files_tokenized(output: Path) -> int:
    return stages_of(max(output.glob("versions/*")))["tokenize"]["counts"]["files_tokenized"]


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument(
        "--repeats", type=int, default=3, help="of the pair, each with its own seed"
    )
    options = parser.parse_args()
    _, suite = read_options(options)
    files = [str(each.location) for each in find_files([options.corpus])]
    repeats = []
    for seed in range(1, options.repeats + 1):
        settings = [f"--set={each}" for each in (f"train.seed={seed}", *options.set)]
        with tempfile.TemporaryDirectory(prefix="wordkiln-bench-") as scratch:
            warm, cold = Path(scratch, "warm"), Path(scratch, "cold")
            run(files[: len(files) * 3 // 4], warm, str(WEEKLY), *settings)
            before, pair = wordkiln.load(warm), []
            for output, config in ((warm, [str(WEEKLY)]), (cold, [])):
                seconds = run(files, output, *config, *settings)
                after = wordkiln.load(output)
                change = measure_change(after, before)
                pair.append(
                    {
                        "Whole job, s": seconds,
                        "Files tokenized": files_tokenized(output),
                        **scores_of(after, suite),
                        "Cosine to the earlier vectors": change["cosine"],
                        "Neighbour overlap with them": change["overlap"],
                    }
                )
        print(f"seed {seed}: {json.dumps(pair)}", file=sys.stderr)
        repeats.append(pair)
    means = {
        name: [statistics.fmean(pair[side][name] for pair in repeats) for side in (0, 1)]
        for name in repeats[0][0]
    }
    print_pairs("warm", "cold", means)
