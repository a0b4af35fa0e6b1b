"""Writes the nearest words of every word, by blocked matrix products or from an index."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wordkiln import extras
from wordkiln.batch.approximate import FEWEST_WORDS, Index
from wordkiln.batch.result_swap import Result
from wordkiln.batch.results import TASK_PRODUCTS, JobOutput, load_once, part_path, write_result
from wordkiln.blas import one_blas_thread
from wordkiln.engines.base import Engine
from wordkiln.errors import Advice, InputError
from wordkiln.storage.location import Location
from wordkiln.storage.parts import Part
from wordkiln.text.word_list import WordList
from wordkiln.vectors.loading import Pinned, pin
from wordkiln.vectors.neighbours import nearest_rows

MOST_NEIGHBOURS = 1000
SCHEMA = pa.schema({"word": "string", "rank": "int32", "neighbor": "string", "cosine": "float32"})
_QUERIES_AT_ONCE = 512
_FILE_ROWS = 4 << 20


def knn(
    vectors: Location,
    folder: Location,
    count: int,
    engine: Engine,
    approximate: bool = False,
    probes: int | None = None,
) -> Result:
    require_count(count)
    if probes is not None and not (approximate and probes >= 1):
        advice = Advice("add approximate=True", "add --approximate")
        raise InputError("probes apply only to an index, from 1", advice)
    pinned = pin(vectors)
    settings = {"top": count, "approximate": approximate, "probes": probes}

    def prepare(staged: Location) -> tuple[int, Index | None, float | None]:
        matrix = load_once(pinned).vectors
        if not matrix.any():
            raise InputError(f"every vector of {vectors} is zero, so no word has neighbours")
        if approximate:  # whatever the size, so that a job does not start to fail as it grows
            extras.require("faiss", "an approximate knn")
        if not approximate or len(matrix) < FEWEST_WORDS:
            return len(matrix), None, None
        index = Index.build(matrix, staged, probes, count)
        return len(matrix), index, index.recall(matrix, count)

    def work(staged: Location) -> JobOutput:
        size, index, recall = engine.run_alone(partial(prepare, staged))
        if size < 2:
            raise InputError(f"{vectors} has only one word")
        products = size if index else TASK_PRODUCTS // size
        most = max(1, min(_FILE_ROWS // count, products, size / engine.capacity.executors))
        step = _QUERIES_AT_ONCE * math.ceil(most / _QUERIES_AT_ONCE)
        tasks = list(enumerate(range(at, min(at + step, size)) for at in range(0, size, step)))
        # A task has a whole executor, whose threads share one copy of the vectors.
        threads = 1 if engine.capacity.local and len(tasks) > 1 else engine.capacity.replica_cores
        task = partial(_write_neighbours, pinned, index, staged, min(count, size - 1), threads)
        parts = engine.map(task, tasks, "knn", threads)
        return JobOutput(
            parts, {"words": size, "rows": sum(part.examples for part in parts)}, recall
        )

    return write_result("knn", folder, pinned, settings, [], engine, work)


def require_count(count: object) -> None:
    if type(count) is not int or not 1 <= count <= MOST_NEIGHBOURS:
        raise InputError(f"topn should be from 1 to {MOST_NEIGHBOURS:,}, not {count!r:.40}")


def _write_neighbours(
    pinned: Pinned,
    index: Index | None,
    folder: Location,
    count: int,
    threads: int,
    task: tuple[int, range],
) -> Part:
    number, queries = task
    vectors = load_once(pinned)
    words = WordList.of(vectors.words).array
    search = index.nearest_rows if index else nearest_rows
    starts = queries[::_QUERIES_AT_ONCE]
    blocks = [np.arange(start, min(start + _QUERIES_AT_ONCE, queries.stop)) for start in starts]
    with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
        by_block = pool.map(lambda block: search(vectors.vectors, block, count), blocks)
        rows, cosines = (np.concatenate(parts).ravel() for parts in zip(*by_block, strict=True))
    ranks = np.tile(np.arange(1, count + 1, dtype=np.int32), len(queries))
    columns = [words.take(np.repeat(queries, count)), ranks, words.take(rows), cosines]
    path = part_path("knn", number)
    with (folder / path).create() as stream:
        pq.write_table(pa.table(columns, schema=SCHEMA), stream)
    return Part.written(folder, path, examples=len(rows))
