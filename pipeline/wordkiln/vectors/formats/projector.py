"""A folder for TensorBoard's embedding projector: `tensorboard --logdir FOLDER`."""

import re

from wordkiln.storage.location import Location
from wordkiln.vectors.formats.word2vec import format_rows, in_batches, without_separators
from wordkiln.vectors.word_vectors import AnyVectors

FILES = ("vectors.tsv", "metadata.tsv", "projector_config.pbtxt")
# A tab or a line end would shift the rows, and the projector skips a label that trims to nothing.
_UNFIT = re.compile(r"[\t\n\r]|\A[\s\ufeff]+\Z")
_LIMIT = "projector format cannot hold tabs, line ends or blank words"
_CONFIG = f"""\
embeddings {{
  tensor_name: "wordkiln"
  tensor_path: "{FILES[0]}"
  metadata_path: "{FILES[1]}"
}}
"""


def write(record: AnyVectors, folder: Location) -> None:
    with (folder / FILES[0]).create() as stream, (folder / FILES[1]).create() as labels:
        for words, vectors in in_batches(record, without_separators(record, _LIMIT, _UNFIT)):
            stream.write(format_rows(vectors, "\t"))
            labels.write("".join(f"{word}\n" for word in words).encode())
    (folder / FILES[2]).write_text(_CONFIG)
