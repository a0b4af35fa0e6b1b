"""Writes the neighbours of every word or document, by blocked matrix products or from an index."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wordkiln import extras
from wordkiln.batch.approximate import FEWEST_WORDS, Index
from wordkiln.batch.results import TASK_PRODUCTS, JobOutput, load_once, part_path, write_result
from wordkiln.blas import one_blas_thread
from wordkiln.engines.base import Engine
from wordkiln.errors import Advice, InputError
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Result
from wordkiln.storage.parts import Part
from wordkiln.text.word_list import WordList
from wordkiln.vectors.embeddings import matrix_of
from wordkiln.vectors.formats.embedded_rows import result_in
from wordkiln.vectors.loading import Pinned, pin
from wordkiln.vectors.neighbours import nearest_rows
from wordkiln.vectors.precision import Matrix, stored_form

MOST_NEIGHBOURS = 1000
_QUERIES_AT_ONCE = 512
_FILE_ROWS = 4 << 20


def knn(
    vectors: Location,
    folder: Location,
    count: int,
    engine: Engine,
    approximate: bool = False,
    probes: int | None = None,
    queries: Location | None = None,
) -> Result:
    require_count(count)
    if probes is not None and not (approximate and probes >= 1):
        advice = Advice("add approximate=True", "add --approximate")
        raise InputError("probes apply only to an index, from 1", advice)
    if queries and queries.suffix in (".jsonl", ".json", ".csv"):
        raise InputError(
            f"{queries} holds no vectors", "run embed on it first, and give the result"
        )
    search = _Search(pin(vectors), pin(queries) if queries else None)
    if search.queries:
        _require_one_space(search.vectors.location, search.queries.location)
    settings: dict[str, Any] = {"top": count, "approximate": approximate, "probes": probes}
    settings |= {"queries": str(queries)} if queries else {}

    def prepare(staged: Location) -> tuple[int, int, Index | None, float | None]:
        matrix, others = search.checked_matrices()
        size = len(matrix if others is None else others)
        found = len(matrix) - (others is None)
        if approximate:  # whatever the size, so that a job does not start to fail as it grows
            extras.require("faiss", "an approximate knn")
        if not approximate or len(matrix) < FEWEST_WORDS:
            return size, found, None, None
        index = Index.build(matrix, others, staged, probes, count)
        return size, found, index, index.recall(matrix, others, count)

    def work(staged: Location) -> JobOutput:
        size, found, index, recall = engine.run_alone(partial(prepare, staged))
        if not found:
            raise InputError(f"{vectors} has only one word")
        products = size if index else TASK_PRODUCTS // found
        most = max(1, min(_FILE_ROWS // count, products, size / engine.capacity.executors))
        step = _QUERIES_AT_ONCE * math.ceil(most / _QUERIES_AT_ONCE)
        tasks = list(enumerate(range(at, min(at + step, size)) for at in range(0, size, step)))
        # A task has a whole executor, whose threads share one copy of the vectors.
        threads = 1 if engine.capacity.local and len(tasks) > 1 else engine.capacity.replica_cores
        task = partial(_write_neighbours, search, index, staged, min(count, found), threads)
        parts = engine.map(task, tasks, "knn", threads)
        return JobOutput(
            parts, {"words": size, "rows": sum(part.examples for part in parts)}, recall
        )

    inputs = [search.queries.location] if search.queries else []
    return write_result("knn", folder, search.vectors, settings, inputs, engine, work)


class _Search(NamedTuple):
    vectors: Pinned
    queries: Pinned | None  # without these, each row looks for the others

    def matrices(self) -> tuple[Matrix, Matrix | None]:
        others = matrix_of(load_once(self.queries)) if self.queries else None
        return matrix_of(load_once(self.vectors)), others

    def checked_matrices(self) -> tuple[Matrix, Matrix | None]:
        matrix, others = self.matrices()
        for pinned, rows in ((self.vectors, matrix), (self.queries, others)):
            if pinned and rows is not None and not stored_form(rows)[0].any():
                cause = f"every vector of {pinned.location} is zero, so no word has neighbours"
                raise InputError(cause)
        if others is not None and others.shape[1] != matrix.shape[1]:
            cause = (
                f"the queries have {others.shape[1]} dimensions, and the vectors {matrix.shape[1]}"
            )
            raise InputError(cause, "embed both with the same model")
        return matrix, others


def _require_one_space(*folders: Location) -> None:
    results = [result for folder in folders if folder.is_folder() and (result := result_in(folder))]
    if len(spaces := {result.settings.get("space") for result in results} - {None}) > 1:
        cause = f"different models embedded the two sets: {' and '.join(sorted(map(str, spaces)))}"
        raise InputError(cause, "embed both with the same one")


def require_count(count: object) -> None:
    if type(count) is not int or not 1 <= count <= MOST_NEIGHBOURS:
        raise InputError(f"topn should be from 1 to {MOST_NEIGHBOURS:,}, not {count!r:.40}")


def _write_neighbours(
    search: _Search,
    index: Index | None,
    folder: Location,
    count: int,
    threads: int,
    task: tuple[int, range],
) -> Part:
    number, queries = task
    matrix, others = search.matrices()
    asking = search.queries or search.vectors
    words, query_words = (
        WordList.of(load_once(each).words).array for each in (search.vectors, asking)
    )
    nearest = index.nearest_rows if index else nearest_rows
    starts = queries[::_QUERIES_AT_ONCE]
    blocks = [np.arange(start, min(start + _QUERIES_AT_ONCE, queries.stop)) for start in starts]
    with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
        by_block = pool.map(lambda block: nearest(matrix, block, count, others), blocks)
        rows, cosines = (np.concatenate(parts).ravel() for parts in zip(*by_block, strict=True))
    columns = {
        "id" if _holds_documents(asking.location) else "word": query_words.take(
            np.repeat(queries, count)
        ),
        "rank": np.tile(np.arange(1, count + 1, dtype=np.int32), len(queries)),
        "neighbor": words.take(rows),
        "cosine": cosines,
    }
    path = part_path("knn", number)
    with (folder / path).create() as stream:
        pq.write_table(pa.table(columns), stream)
    return Part.written(folder, path, examples=len(rows))


def _holds_documents(location: Location) -> bool:
    return location.is_folder() and bool(result_in(location))
