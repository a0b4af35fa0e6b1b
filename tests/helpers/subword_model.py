"""A small fastText model with words of several scripts, for other programs to read."""

import numpy as np

from corpora import folder
from wordkiln.engines.local import LocalEngine
from wordkiln.workflow import runner
from wordkiln.workflow.configuration import build_settings

FASTTEXT = {"model.kind": "fasttext", "model.buckets": 5000}
KNOWN = ["t0w1", "café", "中文字", "наука", "😀", "a", "a\u00a0b"]
UNKNOWN = ["t0w1s", "cafés", "中文", "науки", "😀😀", "zzzzqqqq", "b"]


def train_subwords(topics, work, loss):
    """Returns the folder of the version."""
    random = np.random.default_rng(0)
    lines = (" ".join(random.choice([*KNOWN, "</s>"], 8).tolist()) + " nul\0" for _ in range(99))
    (work / "more.txt").write_text("\n".join(lines))
    values = {
        "input.paths": [str(topics), str(work / "more.txt")],
        "output.folder": str(work / "out"),
        "tokenize.kind": "whitespace",
        "model.dim": 12,
        "model.subsample": 0,
        "model.loss": loss,
        "train.epochs": 1,
    }
    return folder(runner.run("export", build_settings(FASTTEXT | values), LocalEngine(cores=2)))
