"""Reads a folder in BEIR's layout: corpus.jsonl, queries.jsonl and qrels/test.tsv."""

import logging
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.config.sections import PairInput
from wordkiln.corpus.cells import as_keys
from wordkiln.corpus.columns import ColumnError
from wordkiln.corpus.formats.headings import LINES_SEARCHED
from wordkiln.corpus.formats.small_tables import ids_in, read_rows
from wordkiln.corpus.sources.files import file_readers
from wordkiln.corpus.splits import FileSplit
from wordkiln.errors import InputError
from wordkiln.evaluation.retrieval import RetrievalSet
from wordkiln.storage.archives import as_folder
from wordkiln.storage.location import Location
from wordkiln.text.arrow import contiguous
from wordkiln.text.cell_errors import CellError, naming_lines
from wordkiln.text.ids import plain_ids
from wordkiln.text.token_ids import Sentences

log = logging.getLogger(__name__)

LARGEST_CORPUS = 256 << 20
_HEADINGS = (
    ("queryid", "qid"),
    ("corpusid", "docid", "documentid", "passageid", "pid"),
    ("score", "relevance", "rel", "label"),
)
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
    names = (file.name, f"{file.name}.gz", file.name.replace(".jsonl", ".parquet"))
    places = (file.parent / name for name in names)
    return next((place for place in places if place.exists()), file)


def _read_texts(file: Location) -> dict[str, str]:
    """Read each id's text, after its title if it has one."""
    # Half of an emoji is replaced. That would hide a wrong encoding too, so it is checked first.
    if file.suffix == ".jsonl":
        file.read_text(LARGEST_CORPUS)
    else:
        file.read_limited(LARGEST_CORPUS)
    # A title is read as the second text of a pair, which may be a number or NaN.
    settings = PairInput(column="text", id_column="_id", undecodable="replace")
    try:
        return _texts_by_id(file, settings)
    except ColumnError:
        with suppress(ColumnError):
            return _texts_by_id(file, settings.model_copy(update={"id_column": "id"}))
        raise InputError(f"{file} should have the fields _id and text", _LAYOUT) from None


def _texts_by_id(file: Location, settings: PairInput) -> dict[str, str]:
    (reader,) = file_readers([FileSplit(0, file, whole_lines=True)], settings)
    texts: dict[str, str] = {}
    for records, others, _ in reader.records(Counter(), lambda name: name == "title"):
        has_title = "title" in others.schema.names
        titles = contiguous(others["title"]) if has_title else pa.nulls(len(records))
        parts = [as_keys(str(file), "title", titles, settings), contiguous(records["text"])]
        if not pa.types.is_string(parts[1].type):
            raise InputError(f"{file}: a text should be a string, not a list")
        joined = pc.binary_join_element_wise(*(part.fill_null("") for part in parts), " ")
        with naming_lines(records["line"], reader.describe_line):
            ids = plain_ids(pc.utf8_trim_whitespace(contiguous(records["id"]))).to_pylist()
            for row, text in enumerate(pc.utf8_trim_whitespace(joined).to_pylist()):
                if not ids[row]:
                    raise CellError(row, "expected a JSON object with _id and text")
                if texts.setdefault(ids[row], text) != text:
                    raise CellError(row, f"the id {ids[row]!r:.60} has two texts")
    return texts


def _read_judgements(file: Location) -> Iterator[tuple[int, str, str, float]]:
    rows = read_rows(file, 3)
    for at, row in enumerate(rows[:LINES_SEARCHED]):
        if places := _places_of_headings(row.cells):
            rows = rows[at + 1 :]
            break
    else:  # TREC's own files have an unused second column
        places = [0, 2, 3] if rows and len(rows[0].cells) == 4 else [0, 1, 2]
    queries, documents = (ids_in(file, rows, place) for place in places[:2])
    for row, query, document in zip(rows, queries, documents, strict=True):
        try:
            if not (query and document and math.isfinite(gain := float(row.cell(places[2])))):
                raise ValueError
        except ValueError:
            cause = f"{file}, line {row.line}: expected a query-id, a corpus-id and a score"
            raise InputError(cause) from None
        yield row.line, query, document, gain


def _places_of_headings(cells: list[str]) -> list[int]:
    """Return the columns of the query, the document and the score, if this row heads them."""
    names = [re.sub("[-_ ]", "", cell.lower()) for cell in cells]
    places = [[at for at, name in enumerate(names) if name in usual] for usual in _HEADINGS]
    return [found[0] for found in places] if all(places) else []
