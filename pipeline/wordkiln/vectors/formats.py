"""The file formats of vectors, by their names in `export.formats`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from wordkiln.errors import InputError
from wordkiln.storage import Location
from wordkiln.vectors import fasttext, parquet, word2vec
from wordkiln.vectors.embeddings import Embeddings


@dataclass(frozen=True)
class Format:
    file_name: str
    write: Callable[[Embeddings, Location], None]
    read: Callable[[Location], Embeddings]


def _write_parquet(embeddings: Embeddings, file: Location) -> None:
    parquet.write_matrix(file, "word", embeddings.words, embeddings.vectors)


def _read_parquet(file: Location) -> Embeddings:
    words, vectors = parquet.read_matrix(file, "word")
    if not len(words):
        raise InputError(f"{file} holds no vectors")
    return Embeddings(words.cast(pa.string()).to_pylist(), vectors)


def _read_binary(file: Location) -> Embeddings:
    """Both tools name their files .bin."""
    with file.open_stream() as stream:
        tool = fasttext if stream.read(len(fasttext.MAGIC)) == fasttext.MAGIC else word2vec
    embeddings: Embeddings = tool.read_binary(file)
    return embeddings


# fasttext_binary holds more than word vectors, so the model writes it.
FORMATS = {
    "parquet": Format("vectors.parquet", _write_parquet, _read_parquet),
    "word2vec_binary": Format("vectors.bin", word2vec.write_binary, _read_binary),
    "word2vec_text": Format("vectors.txt", word2vec.write_text, word2vec.read_text),
    "glove_text": Format(
        "vectors.glove.txt", partial(word2vec.write_text, header=False), word2vec.read_text
    ),
    "fasttext_text": Format("fasttext.vec", word2vec.write_text, word2vec.read_text),
}


def format_of(file: Location) -> Format:
    """By extension. Text files go by many: .txt, .vec, or none."""
    named = {".parquet": "parquet", ".bin": "word2vec_binary"}
    return FORMATS[named.get(file.suffix, "word2vec_text")]
