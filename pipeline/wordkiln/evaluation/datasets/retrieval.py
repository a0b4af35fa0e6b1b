"""Reads a folder in BEIR's layout: corpus.jsonl, queries.jsonl and qrels/test.tsv."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator

import pyarrow as pa

from wordkiln.corpus.formats.json_lines import parse_objects
from wordkiln.corpus.formats.small_tables import read_rows
from wordkiln.errors import InputError
from wordkiln.evaluation.retrieval import RetrievalSet
from wordkiln.storage.archives import as_folder
from wordkiln.storage.location import Location
from wordkiln.text.token_ids import Sentences

log = logging.getLogger(__name__)

LARGEST_CORPUS = 256 << 20
_LAYOUT = "a BEIR folder has corpus.jsonl, queries.jsonl and qrels/test.tsv"


def retrieval_files(path: Location) -> list[Location]:
    """List the corpus, the queries and the judgements. The path may name a file in `qrels`."""
    path.require_reachable()
    folder = as_folder(path)
    if is_folder := folder.is_folder():
        inside = folder.children()
        folder = inside[0] if len(inside) == 1 and inside[0].is_folder() else folder  # BEIR's zips
    else:
        folder = path.parent.parent
    judgements = folder / "qrels" / "test.tsv" if is_folder else path
    files = [
        _stored(folder / "corpus.jsonl"),
        _stored(folder / "queries.jsonl"),
        _stored(judgements),
    ]
    if missing := next((file for file in files if not file.is_file()), None):
        raise InputError(f"there is no file {missing}", _LAYOUT)
    return files


def read_retrieval(path: Location) -> RetrievalSet:
    corpus_file, queries_file, judgements_file = retrieval_files(path)
    documents = _read_texts(corpus_file)
    queries = _read_texts(queries_file)
    rows = {name: row for row, name in enumerate(documents)}
    judged = defaultdict[str, dict[int, float]](dict)
    missing: dict[str, int] = {}
    for line, query, document, gain in _read_judgements(judgements_file):
        if query not in queries:
            raise InputError(f"{judgements_file}, line {line}: {queries_file} has no query {query}")
        if gain > 0:
            row = (
                rows[document] if document in rows else missing.setdefault(document, ~len(missing))
            )
            judged[query][row] = gain
    if all(row < 0 for gains in judged.values() for row in gains):
        raise InputError(f"{judgements_file} judges no document of {corpus_file} relevant")
    if missing:
        log.warning("%s: %d relevant documents are not in the corpus", path, len(missing))
    # In ArguAna and Quora, a query is also a document.
    copies = [
        [rows[name]] if name in rows and documents[name].endswith(queries[name]) else []
        for name in judged
    ]
    return RetrievalSet(
        pa.array(documents.values(), pa.string()),
        [queries[name] for name in judged],
        [*judged.values()],
        Sentences.of(copies),
    )


def _stored(file: Location) -> Location:
    compressed = file.parent / f"{file.name}.gz"
    return compressed if not file.exists() and compressed.exists() else file


def _read_texts(file: Location) -> dict[str, str]:
    def describe_line(number: int) -> str:
        return f"{file}, line {number + 1}"

    texts: dict[str, str] = {}
    for number, record in parse_objects(file.read_text(LARGEST_CORPUS).split("\n"), describe_line):
        try:
            name = str(record["_id"]).strip()
            text = " ".join(part for part in (record.get("title"), record["text"]) if part)
            text.encode()  # rejects half of a surrogate pair
        except (ValueError, TypeError, KeyError):
            cause = f"{describe_line(number)}: expected a JSON object with _id and text"
            raise InputError(cause) from None
        if texts.setdefault(name, text) != text:
            raise InputError(f"{describe_line(number)}: the id {name!r:.60} has two texts")
    return texts


def _read_judgements(file: Location) -> Iterator[tuple[int, str, str, float]]:
    rows = read_rows(file, 3)
    for at, (_, cells, _) in enumerate(rows):
        if {"query-id", "corpus-id", "score"} <= set(names := [cell.lower() for cell in cells]):
            places = [*map(names.index, ("query-id", "corpus-id", "score"))]
            rows = rows[at + 1 :]
            break
    else:  # TREC's own files have an unused second column
        places = [0, 2, 3] if rows and len(rows[0].cells) == 4 else [0, 1, 2]
    for row in rows:
        query, document, score = map(row.cell, places)
        try:
            if not (query and document and math.isfinite(gain := float(score))):
                raise ValueError
        except ValueError:
            cause = f"{file}, line {row.line}: expected a query-id, a corpus-id and a score"
            raise InputError(cause) from None
        yield row.line, query, document, gain
