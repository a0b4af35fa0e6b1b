"""The file formats of vectors, by their names in `export.formats`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from wordkiln.storage import Location
from wordkiln.vectors import parquet, word2vec
from wordkiln.vectors.embeddings import Embeddings


@dataclass(frozen=True)
class Format:
    file_name: str
    write: Callable[[Embeddings, Location], None]
    read: Callable[[Location], Embeddings]


FORMATS = {
    "parquet": Format("vectors.parquet", parquet.write_parquet, parquet.read_parquet),
    "word2vec_binary": Format("vectors.bin", word2vec.write_binary, word2vec.read_binary),
    "word2vec_text": Format("vectors.txt", word2vec.write_text, word2vec.read_text),
    "glove_text": Format(
        "vectors.glove.txt", partial(word2vec.write_text, header=False), word2vec.read_text
    ),
}


def format_of(file: Location) -> Format:
    """By extension. Text files go by many: .txt, .vec, or none."""
    named = {".parquet": "parquet", ".bin": "word2vec_binary"}
    return FORMATS[named.get(file.suffix, "word2vec_text")]
