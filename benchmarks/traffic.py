"""The bytes and requests of the `train` stage on S3, and its time when each request is slow.

The store is the tests' stand-in, so run this with `PYTHONPATH=tests/helpers`.
"""

import json
import os
import subprocess
import sys
import time

from harness import CORES, make_parser, print_rows
from s3_stand_in import serving

_HEADING = ["Delay, ms", "Rounds", "Traffic, GB", "Requests a round", "`train`, s"]


def _measure(options, delay):
    with serving() as store:
        environment = os.environ | store.environment | {"MASTER": f"local[{CORES}]"}
        environment["PYTHONPATH"] = options.source

        def run(stage):
            places = ["--input", options.corpus, "--output", "s3://bucket/out"]
            command = [sys.executable, "-m", "wordkiln", stage, *places]
            settings = [f"--set={each}" for each in ("train.epochs=1", *options.set)]
            subprocess.run([*command, *settings], env=environment, stdout=sys.stderr, check=True)

        run("vocabulary")
        store.traffic.clear()
        store.refuses = lambda *_: time.sleep(delay / 1000)
        run("train")
        (key,) = (key for key in store.objects if "/train/" in key and "manifest.json" in key)
        manifest = json.loads(store.objects[key][0])
    rounds, traffic = manifest["counts"]["rounds"], store.traffic
    figures = (sum(traffic) / 1e9, len(traffic) / rounds, manifest["seconds"])
    return [delay, rounds, *map(format, figures, (".2f", ",.0f", ".0f"))]


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("--delays", type=int, nargs="+", default=[0, 30], help="in milliseconds")
    parser.add_argument("--source", default="", help="the `pipeline` folder of another checkout")
    given = parser.parse_args()
    print_rows(_HEADING, (_measure(given, delay) for delay in given.delays))
