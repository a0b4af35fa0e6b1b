"""Vectors as Parquet: `word: string` and `vector: list<float>`, by falling frequency."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wordkiln.errors import InputError
from wordkiln.storage import Location
from wordkiln.vectors.embeddings import Embeddings

_SCHEMA = pa.schema([("word", pa.string()), ("vector", pa.list_(pa.float32()))])
_GROUP_NUMBERS = 1 << 23


def write_parquet(embeddings: Embeddings, file: Location) -> None:
    dim = embeddings.vectors.shape[1]
    rows = max(1, _GROUP_NUMBERS // dim)
    with (
        file.create() as stream,
        pq.ParquetWriter(stream, _SCHEMA, use_dictionary=False, write_page_checksum=True) as writer,
    ):
        for start in range(0, len(embeddings), rows):
            numbers = embeddings.vectors[start : start + rows].ravel()
            vectors = pa.ListArray.from_arrays(np.arange(0, len(numbers) + 1, dim), numbers)
            words = embeddings.words[start : start + rows]
            writer.write_table(pa.table([words, vectors], schema=_SCHEMA))


def read_parquet(file: Location) -> Embeddings:
    with file.open() as source:
        reader = pq.ParquetFile(source, page_checksum_verification=True)
        if not {"word", "vector"} <= set(reader.schema_arrow.names):
            columns = ", ".join(reader.schema_arrow.names)
            raise InputError(f"{file} should have the columns word and vector, not {columns}")
        table = reader.read(["word", "vector"])
    lengths = pc.unique(pc.list_value_length(table["vector"])).to_pylist()
    if len(lengths) != 1 or not lengths[0]:
        raise InputError(f"{file} should hold vectors that are all of one length")
    numbers = pc.list_flatten(table["vector"]).to_numpy()
    vectors = np.require(numbers.reshape(len(table), -1), np.float32, "W")
    return Embeddings(table["word"].cast(pa.string()).to_pylist(), vectors)
