"""Reads each document once, and stores all that cleaning needs to know about it.

Thresholds apply later, so a run with other thresholds reads no text again.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wordkiln.arrays import Counts
from wordkiln.config.sections import InputSettings
from wordkiln.corpus.cells import as_keys, has_content
from wordkiln.corpus.cleaning.criteria import Criteria
from wordkiln.corpus.cleaning.facts import (
    CachedFacts,
    InspectedSplit,
    Inspection,
    read_cached,
    write_facts,
)
from wordkiln.corpus.cleaning.words import signatures_of, words_of
from wordkiln.corpus.columns import is_id_column
from wordkiln.corpus.reader import SplitReader
from wordkiln.corpus.sources.base import Portion
from wordkiln.corpus.splits import join_pieces
from wordkiln.errors import InputError
from wordkiln.kernels.shingles import Signatures
from wordkiln.storage.location import Location
from wordkiln.text.arrow import as_lists, contiguous
from wordkiln.text.hashing import identify_texts
from wordkiln.text.markup import strip_html
from wordkiln.text.token_block import Counters

REVISION = 1  # raise it when the same text would get other facts

_TEXT_AT_ONCE = 2 << 20
_DOCUMENTS_AT_ONCE = 1 << 14
_DATE = (
    r"^\s*(?P<year>[12]\d{3})"
    r"(?:[-/._]?(?P<month>0[1-9]|1[0-2])(?:[-/._]?(?P<day>0[1-9]|[12]\d|3[01])"
    r"(?:[T ](?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.\d+)?)?"
    r"\s*(?:Z|UTC|[-+][\d:]+)?)?"
    r")?)?\s*$"
)


@dataclass(frozen=True)
class Inspector:
    """The task that inspects one portion of a source."""

    criteria: Criteria
    settings: InputSettings
    folder: Location
    finds_ids: bool  # in a column named `id`, if input.id_column is not set

    def __call__(self, portion: Portion) -> Inspection:
        """A task that finished before the run was killed has left a receipt, and does nothing."""
        receipt = self.folder / f"receipts/{portion.number:06d}"
        if not self.settings.table and (done := self._valid(Inspection.read_file(receipt))):
            return done
        counts: Counters = Counter()
        cached: Mapping[int, CachedFacts] = portion.reused

        def facts() -> Iterator[pa.Table]:
            for is_cached, splits in groupby(portion.splits, lambda split: split.number in cached):
                if is_cached:
                    yield from read_cached({split.number: cached[split.number] for split in splits})
                else:
                    yield from map(self._facts, self._blocks(splits, counts))

        files = write_facts(self.folder, portion.number, facts())
        inspected = {
            split.number: InspectedSplit(
                key=None,
                lines=counts[split.number, "lines_ended"]
                + counts[split.number, "rows_of_partition"],
            )
            for split in portion.splits
        }
        reused = {number: earlier.split for number, earlier in cached.items()}
        inspection = Inspection(splits=inspected | reused, files=files)
        inspection.write_file(receipt)
        return inspection

    def _valid(self, receipt: Inspection | None) -> Inspection | None:
        for file in receipt.files if receipt else ():
            stored = self.folder / file.part.path
            if not stored.is_file() or stored.size() != file.part.size:
                return None
        return receipt

    def _blocks(self, splits: Iterable[SplitReader], counts: Counters) -> Iterator[pa.Table]:
        """Yield blocks with a row for each text. The texts of a pair stay in one block."""

        def share(texts: pa.Table) -> float:
            return float(max(texts.nbytes / _TEXT_AT_ONCE, len(texts) / _DOCUMENTS_AT_ONCE))

        keeps = is_id_column if self.finds_ids and not self.settings.id_column else None
        pieces = (
            piece
            for split in splits
            for documents in split.documents(counts, keeps)
            for piece in _cut(self._uniform(split, documents), share(documents))
        )
        return map(pa.concat_tables, join_pieces(pieces, lambda _: 0, share))

    def _uniform(self, split: SplitReader, documents: pa.Table) -> pa.Table:
        """Give the documents of any format the same columns."""
        texts = contiguous(documents["text"])
        ids = pa.nulls(len(texts), pa.string())
        if "id" in documents.schema.names:
            with suppress(InputError):  # a column of that name may hold anything
                ids = as_keys(split.origin.name, "id", contiguous(documents["id"]), self.settings)
        return pa.table(
            {
                "text": texts if pa.types.is_string(texts.type) else pc.binary_join(texts, " "),
                "span": np.full(len(texts), split.number, np.int32),
                "line": documents["line"].cast(pa.int64()),
                "id": ids,
                "date": self._dates(split, documents),
                "meaning": _meanings(documents),
            }
        )

    def _dates(self, split: SplitReader, documents: pa.Table) -> Counts:
        """Return each date as a number. A row without one counts as the newest."""
        if "date" not in documents.schema.names:
            return np.zeros(len(documents), np.int64)
        cells = contiguous(documents["date"])
        dates = pc.if_else(has_content(cells), cells, "2999")
        parts = pc.extract_regex(dates, _DATE)
        if (row := pc.index(parts.is_valid(), False).as_py()) >= 0:
            raise InputError(
                f"{split.describe_line(documents['line'][row].as_py())}: "
                f"{self.settings.date_column} should be like 2024-03-17 or 2024-03-17 14:30, not "
                f"{dates[row].as_py()!r:.40}"
            )
        padded = (pc.ascii_lpad(part, 2, "0") for part in parts.flatten())
        return np.asarray(pc.binary_join_element_wise(*padded, "").cast(pa.int64()))

    def _facts(self, block: pa.Table) -> pa.Table:
        criteria = self.criteria
        edges = _document_edges(block)
        original = contiguous(block["text"])
        texts = strip_html(original)  # or the pages of one site would look alike
        words = words_of(texts)
        tests = np.maximum.reduceat(criteria.overlapped_tests(original, texts), edges[:-1])
        if len(edges) <= len(texts):
            texts = pc.binary_join(as_lists(edges, texts), " ")
        facts = block.drop_columns(["text", "meaning"]).take(edges[:-1])
        columns = {
            "rank": self._ranks(contiguous(facts["id"]), texts),
            "test": tests,
            "words": np.diff(words.offsets[edges]),
        }
        if criteria.threshold:
            columns["signature"] = _as_cells(_joined(signatures_of(words), block["meaning"], edges))
        for number, probabilities in enumerate(criteria.probabilities(texts)):
            columns[f"probability_{number}"] = probabilities
        for name, cells in columns.items():
            facts = facts.append_column(name, [cells])
        return facts

    def _ranks(self, ids: pa.StringArray, texts: pa.StringArray) -> Counts:
        """Order the rows of a Spark table by their content, as its partitions are arbitrary."""
        if not self.settings.is_spark_table:
            return np.zeros(len(texts), np.int64)
        ids = ids.fill_null("")
        hashes = (identify_texts(texts) ^ identify_texts(ids)) >> np.uint64(1)
        is_number = pc.match_substring_regex(ids, r"^-?\d{1,18}$")
        numbers = pc.if_else(is_number, ids, "0").cast(pa.int64())
        return np.where(np.asarray(is_number), np.asarray(numbers), hashes.astype(np.int64))


def _meanings(texts: pa.Table) -> NDArray[np.uint16]:
    """Hash the labels of each text, or its role in a pair. With others, a text is no copy."""
    for name in ("labels", "role"):
        if name in texts.schema.names:
            return identify_texts(contiguous(texts[name]).cast(pa.string())).astype(np.uint16)
    return np.zeros(len(texts), np.uint16)


def _joined(signatures: Signatures, meanings: pa.ChunkedArray, edges: Counts) -> Signatures:
    """Add up the texts of each document. Two pairs then agree in a slot only if all texts do."""
    signatures += meanings.to_numpy()[:, None]
    if len(edges) > len(signatures):
        return signatures
    return np.add.reduceat(signatures, edges[:-1], dtype=np.uint16)


def _document_edges(block: pa.Table) -> Counts:
    """Return the row at which each document starts, and then the number of rows."""
    spans, lines = (block[name].to_numpy() for name in ("span", "line"))
    starts = np.flatnonzero(np.diff(spans, prepend=-1) | np.diff(lines, prepend=-1))
    return np.append(starts, len(block))


def _cut(texts: pa.Table, pieces: float) -> Sequence[pa.Table]:
    """Cut between documents, so that the arrays of a piece stay in the processor's cache."""
    edges = _document_edges(texts)
    cuts = np.unique(edges[np.linspace(0, len(edges) - 1, int(pieces) + 2).astype(int)])
    return [texts.slice(start, end - start) for start, end in pairwise(cuts)]


def _as_cells(signatures: Signatures) -> pa.Array:
    kind = pa.binary(signatures.strides[0])
    return pa.Array.from_buffers(kind, len(signatures), [None, pa.py_buffer(signatures)])
