"""A service that only loads vectors and embeds texts imports little."""

import json
import shutil
import subprocess
import sys

from stored import RELEASED

HEAVY = {"numba", "scipy", "pandas", "pyspark", "torch", "wordkiln.training", "wordkiln.corpus"}
SERVICE = """
import json, sys

sys.modules["fcntl"] = None  # as on Windows, where importing it fails
import wordkiln

for folder in sys.argv[1:]:
    vectors = wordkiln.load(folder)
    assert vectors.embed("The t0w1, and t1w2!").any()
    assert vectors.embed(["t0w1 t0w2", "unheard"], "sif", normalize=True).any()
    assert vectors.most_similar("t0w1")
print(json.dumps(list(sys.modules)))
"""


def test_loading_a_version_and_embedding_a_text_import_no_heavy_package(tmp_path):
    for name in ("format-2.zip", "format-2-elmo.zip"):
        shutil.unpack_archive(RELEASED / name, tmp_path)
    folders = [tmp_path / kind for kind in ("skipgram", "glove", "doc2vec", "fasttext", "elmo")]

    printed = subprocess.check_output([sys.executable, "-c", SERVICE, *folders])

    assert not HEAVY & set(json.loads(printed))
