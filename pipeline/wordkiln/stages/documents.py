"""Gathers each document's lines, and partitions the documents by a hash of their ids.

A shard is one file of one chunk. Its documents' vectors are stored, trained and exported with it.
"""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.arrays import Bits
from wordkiln.config.settings import InputSettings
from wordkiln.examples import documents, held_out
from wordkiln.examples.documents import DocumentLines
from wordkiln.examples.example_files import write_examples
from wordkiln.examples.held_out import HeldOut, WithHeldOut
from wordkiln.stages import Job, Outcome, Stage
from wordkiln.stages.phrases import tokens_stage
from wordkiln.stages.tokenize import TOKENIZE
from wordkiln.stages.vocabulary import VOCABULARY, VocabularyResult
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import CorpusStatistics
from wordkiln.storage.parts import Part
from wordkiln.text.hashing import hash_words, mix
from wordkiln.text.token_block import TokenBlock
from wordkiln.text.token_cache import TokenizeResult
from wordkiln.text.token_ids import LONGEST_SENTENCE, Sentences
from wordkiln.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_SHARDS, _SHARDS_A_TASK = 256, 16
_SMALLEST_SHARD, _LARGEST_SHARD = 1024, 1 << 20  # tokens
_COUNT_OF_USE = {"examples": "tokens_to_train", "held_out": "tokens_held_out"}


class _Origin(NamedTuple):
    """Where a split of the corpus lies."""

    file: str
    file_number: int
    lines_before: int


def _gather_documents(job: Job) -> Outcome:
    encoded, tokenized = job.inputs[VOCABULARY], job.inputs[TOKENIZE].manifest
    counted, splits = VocabularyResult.of(encoded.manifest), TokenizeResult.of(tokenized)
    tokens = counted.tokens - counted.tokens_outside_vocabulary
    shards = math.ceil(tokens / min(max(tokens / _SHARDS, _SMALLEST_SHARD), _LARGEST_SHARD))
    share = min(job.settings.vocabulary.held_out, held_out.MOST_TOKENS / tokens)
    with_held_out = math.ceil(shards * share / documents.TAIL)
    shuffle = _Partitioner(encoded.folder, job.folder, shards, with_held_out, job.settings.input)

    table = job.settings.input.table
    sources = () if job.settings.input.group_by else tokenized.sources
    origins = [
        _Origin(sources[file][0] if sources else f"{table}#{file}", file, before)
        for file, before in splits.spans
    ]
    files = job.inputs[tokens_stage(job.settings)].files_for("tokens")
    ranges = enumerate(splits.spans_of_parts)
    tasks = [(at, files[at], first, origins[first : last + 1]) for at, (first, last) in ranges]
    buckets = math.ceil(shards / _SHARDS_A_TASK)
    parts: list[Part] = []
    counts: Counter[str] = Counter(tokens_held_out=0)
    results = job.engine.shuffle(shuffle.scatter, tasks, shuffle.write, buckets, "documents")
    for written, new in results:
        parts += written
        counts.update(new)
    if wordless := counts["documents_without_words"]:
        log.warning("documents: %d have no word of the vocabulary, and get no vector", wordless)
    summary = "documents {documents:,}, shards {shards:,}".format_map(counts)
    before = encoded.manifest.account
    # Rows that share an id are one document.
    merged = before.documents.kept - counts["documents"] - wordless
    statistics = CorpusStatistics(
        documents=before.documents.without(no_known_word=wordless, joined_by_id=merged),
        tokens=before.tokens.without(held_out=counts["tokens_held_out"]),
    )
    size = HeldOut(unit="tokens", known=counts["tokens_held_out"], unknown=0)
    return Outcome(summary, parts, statistics, WithHeldOut(held_out=size, **counts))


@dataclass(frozen=True)
class _Partitioner:
    """The tasks on the two sides of the shuffle."""

    encoded: Location
    folder: Location
    shards: int
    shards_with_held_out: int  # the first ones, so that both kinds of file are numbered alike
    source: InputSettings

    def scatter(
        self, task: tuple[int, Location, int, Sequence[_Origin]]
    ) -> Iterator[tuple[int, pa.Table]]:
        number, file, first_split, origins = task
        block = TokenBlock.read(file)
        names, hashes = _identify(block.positions, first_split, origins, self.source)
        ids = Vocabulary.cached(self.encoded).ids_of(block.spellings)[block.lines.words]
        pieces = block.lines.cut(LONGEST_SENTENCE).offsets
        line_of = np.searchsorted(block.lines.offsets, pieces[:-1], side="right") - 1
        words = Sentences(pieces, ids).mask_words(ids >= 0).to_arrow()
        columns = [hashes[line_of], names.take(line_of), (number << 32) + np.arange(len(line_of))]
        lines = pa.table([*columns, words], ["hash", "id", "order", "words"])
        bucket_of = self._shard_of(hashes[line_of]) // _SHARDS_A_TASK
        order = np.argsort(bucket_of, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(bucket_of[order])) + 1):
            yield int(bucket_of[rows[0]]), lines.take(rows)

    def write(self, _: int, pieces: Iterable[pa.Table]) -> tuple[list[Part], Counter[str]]:
        parts: list[Part] = []
        counts: Counter[str] = Counter()
        if not (tables := list(pieces)):
            return parts, counts
        lines = pa.concat_tables(tables)
        all_documents = pc.count_distinct(lines["id"]).as_py()
        lines = lines.filter(pc.greater(pc.list_value_length(lines["words"]), 0))
        lines = lines.sort_by([(key, "ascending") for key in ("hash", "id", "order")])
        shard_of = self._shard_of(lines["hash"].to_numpy())
        for shard in np.unique(shard_of):
            names, whole = DocumentLines.gather(lines.filter(shard_of == shard))
            uses = whole.split_tails() if shard < self.shards_with_held_out else (whole,)
            for (use, count), kept in zip(_COUNT_OF_USE.items(), uses, strict=False):
                tokens, stem = len(kept.lines.words), f"{use}/shard-{shard:06d}"
                stored = (self.folder, stem, DocumentLines, [kept.to_table(names)])
                parts += write_examples(*stored, use=use, tokens=tokens)
                counts[count] += tokens
            counts.update(documents=len(names), shards=1)
        counts["documents_without_words"] = all_documents - counts["documents"]
        return parts, counts

    def _shard_of(self, hashes: Bits) -> Bits:
        return np.asarray(hashes % np.uint32(self.shards))


def _identify(
    positions: pa.Table, first_split: int, origins: Sequence[_Origin], source: InputSettings
) -> tuple[pa.StringArray, Bits]:
    """Each line's document id, and a hash of it that does not depend on where the corpus lies."""
    if source.id_column or source.group_by:
        names = positions["id"].combine_chunks()
        return names, mix(hash_words(names))
    split = positions["span"].to_numpy() - first_split
    lines_before = np.array([each.lines_before for each in origins])[split]
    lines = positions["line"].to_numpy() + lines_before + 1
    files = pa.array([each.file for each in origins]).take(split)
    names = pc.binary_join_element_wise(files, pa.array(lines).cast(pa.string()), ":")
    file_hashes = mix(np.array([each.file_number for each in origins], np.uint32))
    names = files if source.document == "file" else names
    return names, mix(file_hashes[split] + lines.astype(np.uint32))


DOCUMENTS = Stage(
    name="documents",
    summary="Gather the documents into shards, for doc2vec.",
    run=_gather_documents,
    revision=3,
    settings=lambda _: ("vocabulary.held_out",),
    reads=lambda settings: [TOKENIZE, tokens_stage(settings), VOCABULARY],
    chunks=DocumentLines,
    disk=lambda sizes: 2.1 * sizes.tokens,
)
