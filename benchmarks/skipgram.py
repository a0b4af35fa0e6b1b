"""Skip-gram in wordkiln and in gensim."""

import json
import sys
from pathlib import Path

from harness import Result, Workload, compare, make_parser
from measure import measure


def run_gensim(workload: Workload) -> Result:
    settings, vectors = workload.settings, workload.tokens.with_name("gensim.bin")
    options = {
        "sg": 1,
        "vector_size": settings.model.dim,
        "window": settings.model.window,
        "negative": settings.model.negatives,
        "ns_exponent": settings.model.noise_exponent,
        "sample": settings.model.subsample,
        "min_count": settings.vocabulary.min_count,
        "max_final_vocab": settings.vocabulary.max_size,
        "epochs": settings.train.epochs,
        "alpha": settings.train.learning_rate,
        "seed": settings.train.seed,
        "workers": workload.cores,
    }
    peer = Path(__file__).with_name("gensim_peer.py")
    job = measure([sys.executable, peer, workload.tokens, vectors, json.dumps(options)])
    return Result(job, float(job.output), vectors)


if __name__ == "__main__":
    compare(make_parser(__doc__).parse_args(), "skipgram", "gensim", run_gensim)
