"""The file formats of vectors, by their names in `export.formats`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from wordkiln.storage.location import Location
from wordkiln.vectors.formats import (
    fasttext,
    model2vec,
    numpy_files,
    parquet,
    projector,
    spark_ml,
    word2vec,
)
from wordkiln.vectors.word_vectors import AnyVectors

PARQUET_FILE = "vectors.parquet"


@dataclass(frozen=True)
class Format:
    name_in_version: str
    write: Callable[[AnyVectors, Location], None]
    files: Callable[[Location], Sequence[Location]] = lambda file: [file]  # that `write` makes


def writers(spark_columns: Sequence[str], arguments: fasttext.Arguments) -> dict[str, Format]:
    def inside(names: Sequence[str]) -> Callable[[Location], list[Location]]:
        return lambda folder: [folder / name for name in names]

    for_spark = partial(spark_ml.write, columns=spark_columns)
    for_fasttext = partial(fasttext.write_binary, arguments=arguments)
    return {
        "parquet": Format(PARQUET_FILE, parquet.write),
        "word2vec_binary": Format("vectors.bin", word2vec.write_binary),
        "word2vec_text": Format("vectors.txt", word2vec.write_text),
        "glove_text": Format("vectors.glove.txt", partial(word2vec.write_text, header=False)),
        "fasttext_text": Format("fasttext.vec", word2vec.write_text),
        "fasttext_binary": Format("fasttext.bin", for_fasttext),
        "numpy": Format(
            "vectors.npy", numpy_files.write, lambda file: [file, numpy_files.words_file(file)]
        ),
        "projector": Format("projector", projector.write, inside(projector.FILES)),
        "spark_ml": Format("spark_ml", for_spark, inside(spark_ml.FILES)),
        "model2vec": Format("model2vec", model2vec.write, inside(model2vec.FILES)),
    }
