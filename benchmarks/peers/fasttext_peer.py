"""The fastText program's skip-gram with subwords."""

import subprocess

from harness import CORES, Result, Workload, flags
from measure import measure

# Each thread initialises a tenth of the input matrix. With fewer, the rest would start as zeros.
_FEWEST_THREADS = 10


def run(workload: Workload) -> Result:
    settings, stem = workload.settings, workload.folder / "fasttext"
    options = {
        "-input": workload.tokens,
        "-output": stem,
        "-dim": settings.model.dim,
        "-ws": settings.model.window,
        "-t": settings.model.subsample,
        "-neg": settings.model.negatives,
        "-minn": settings.model.min_n,
        "-maxn": settings.model.max_n,
        "-bucket": settings.model.buckets,
        "-minCount": settings.vocabulary.min_count,
        "-epoch": settings.train.epochs,
        "-lr": settings.train.learning_rate,
        "-thread": max(CORES, _FEWEST_THREADS),
    }
    job = measure([workload.program, "skipgram", *flags(options)], stderr=subprocess.STDOUT)
    return Result(job, job.seconds_printing(b"Progress"), stem.with_suffix(".vec"))
