"""A folder for TensorBoard's embedding projector: `tensorboard --logdir FOLDER`."""

import re

from wordkiln.storage.location import Location
from wordkiln.vectors.formats.content import FileContent
from wordkiln.vectors.formats.word2vec import NUMBER, format_rows, in_batches, new_spellings

FILES = ("vectors.tsv", "metadata.tsv", "projector_config.pbtxt")
# A tab or a line end would shift the rows, and a terminal obeys other control characters. The
# projector skips a label that trims to nothing.
_UNFIT = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]|\A[\s\ufeff]+\Z")
# A spreadsheet runs a cell that starts with a sign, also a full-width one. It drops a first quote.
_FORMULA = re.compile(r'[\s\ufeff]*("|[=+\-@＝＋－＠].)')
_LIMIT = "projector format cannot hold control characters, blank words or formulas"
_CONFIG = f"""\
embeddings {{
  tensor_name: "wordkiln"
  tensor_path: "{FILES[0]}"
  metadata_path: "{FILES[1]}"
}}
"""


def write(content: FileContent, folder: Location) -> None:
    with (folder / FILES[0]).create() as stream, (folder / FILES[1]).create() as labels:
        for words, vectors in in_batches(content, new_spellings(content, _LIMIT, _label)):
            stream.write(format_rows(vectors, "\t"))
            labels.write("".join(f"{word}\n" for word in words).encode())
    (folder / FILES[2]).write_text(_CONFIG)


def _label(word: str) -> str:
    label = _UNFIT.sub("_", word)
    is_formula = _FORMULA.match(label) and not NUMBER.fullmatch(label)
    return f"'{label}" if is_formula else label
