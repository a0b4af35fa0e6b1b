"""The folder of Spark ML's `Word2VecModel`: one line of JSON, and the vectors as Parquet."""

import json
import re
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow.json as pj
from pyarrow import orc

from wordkiln.errors import InputError
from wordkiln.storage.location import Entry, Location
from wordkiln.vectors.formats import parquet, word2vec
from wordkiln.vectors.formats.content import FileContent
from wordkiln.vectors.formats.detection import detect
from wordkiln.vectors.lexicon import Lexicon

FILES = ("data/part-00000.parquet", "metadata/part-00000")
_PART = re.compile(r"part-([mr]-)?[0-9]")  # Hadoop and early Spark also name the kind of task
_DEEPEST = 8
_CLASS = "org.apache.spark.ml.feature.Word2VecModel"


def write(content: FileContent, folder: Location, columns: Sequence[str]) -> None:
    params = {"inputCol": columns[0], "outputCol": columns[1]}
    write_model(content, folder, "Word2Vec_wordkiln", params, {})


def write_model(
    content: FileContent,
    folder: Location,
    uid: str,
    params: dict[str, Any],
    defaults: dict[str, Any],
) -> None:
    parquet.write(content, folder / FILES[0])
    metadata = {
        "class": _CLASS,
        "timestamp": int(time.time() * 1000),
        "sparkVersion": "4.0.0",
        "uid": uid,
        "paramMap": params | {"vectorSize": content.dim},
        "defaultParamMap": defaults,
    }
    (folder / FILES[1]).write_text(json.dumps(metadata) + "\n")


def is_model(folder: Location) -> bool:
    """Whether Spark saved a model or a table in this folder."""
    return any(is_part(entry.location) or _is_metadata(entry) for entry in folder.entries())


def is_part(file: Location) -> bool:
    return bool(_PART.match(file.name))


def read(folder: Location) -> FileContent:
    """Read a model of ML or MLlib, the only one in a pipeline, or a saved `getVectors()`."""
    if not _parts(table := folder):
        if len(models := _models_in(folder)) != 1:
            raise InputError(f"{folder} is not a Word2VecModel, nor a pipeline with exactly one")
        table = models[0] / "data"
    if not (parts := [*filter(len, (_read_part(file) for file in _parts(table) if file.size()))]):
        raise InputError(f"{folder} holds no vectors")
    if len({part.dim for part in parts}) > 1:
        raise InputError(f"{folder} should hold vectors that are all of one length")
    words = [word for part in parts for word in part.lexicon.words]
    is_by_frequency = all(part.lexicon.is_by_frequency for part in parts)
    vectors = np.concatenate([part.vectors[:] for part in parts])
    return FileContent(Lexicon(words, is_by_frequency), vectors)


def _models_in(folder: Location, depth: int = 0) -> list[Location]:
    if any('.Word2VecModel"' in file.read_text() for file in _parts(folder / "metadata")):
        return [folder]
    # Pipelines may be nested, and a CrossValidatorModel holds one.
    inner = [*(folder / "stages").children(), folder / "bestModel"]
    searched = (stage for stage in inner if depth < _DEEPEST and (stage / "metadata").is_folder())
    return [model for stage in searched for model in _models_in(stage, depth + 1)]


def _read_part(file: Location) -> FileContent:
    if file.suffix == ".parquet" or detect(file) == "parquet":
        return parquet.read_part(file)
    if file.suffix == ".csv":
        raise InputError(f"{file} is CSV, which has no lists", "save the vectors as Parquet")
    if file.suffix in (".json", ".orc"):
        with file.open_stream() if file.suffix == ".json" else file.open() as source:
            table = (pj.read_json if file.suffix == ".json" else orc.read_table)(source)
        content = parquet.content_of_columns(file, *parquet.matrix_of(file, table))
    else:  # saveAsTextFile, with a word and its numbers on each line
        content = word2vec.read_text(file)
    return FileContent(Lexicon(content.lexicon.words, is_by_frequency=False), content.vectors)


def _is_metadata(entry: Entry) -> bool:
    return entry.is_folder and entry.location.name == "metadata"


def _parts(folder: Location) -> list[Location]:
    return [*filter(is_part, folder.children())]
