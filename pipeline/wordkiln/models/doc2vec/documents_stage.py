"""The stage `documents`, and the examples that it stores: a document's id and lines of word ids.

It gathers each document's lines, and partitions the documents by a hash of their ids. A shard is
one file of one chunk. Its documents' vectors are stored, trained and exported with it.
"""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.random import Generator

from wordkiln.arrays import Bits, Counts, Ids
from wordkiln.corpus.examples import held_out
from wordkiln.corpus.examples.distinct_ids import DistinctIds
from wordkiln.corpus.examples.example_files import write_examples
from wordkiln.corpus.examples.held_out import HeldOut, WithHeldOut
from wordkiln.corpus.stage import Job, Outcome, Stage
from wordkiln.corpus.stages.document_ids import DocumentIds
from wordkiln.corpus.stages.phrases import final_files, final_stages
from wordkiln.corpus.stages.token_files import TokenFile
from wordkiln.corpus.stages.tokenize import TOKENIZE
from wordkiln.corpus.stages.vocabulary import VOCABULARY, VocabularyResult
from wordkiln.engines.buckets import by_bucket
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import CorpusStatistics
from wordkiln.storage.parquet import COMPRESSED
from wordkiln.storage.parts import Part
from wordkiln.text.token_ids import LONGEST_SENTENCE, Sentences, shuffle_words
from wordkiln.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_SHARDS = 256
_SHARDS_A_TASK = 16
_SMALLEST_SHARD = 1024  # tokens
_LARGEST_SHARD = 1 << 20
_COUNT_OF_USE = {"examples": "tokens_to_train", "held_out": "tokens_held_out"}


SCHEMA = pa.schema([("id", pa.string()), ("lines", pa.list_(pa.list_(pa.int32())))])
TAIL = 0.1  # the fraction at the end of each line that `split_tails` holds out


class DocumentLines(NamedTuple):
    """A chunk of examples. Document d is the lines offsets[d]:offsets[d + 1]."""

    offsets: Ids
    lines: Sentences

    @staticmethod
    def storage() -> tuple[pa.Schema, dict[str, Any]]:
        return SCHEMA, COMPRESSED

    @staticmethod
    def from_table(chunk: pa.Table) -> "DocumentLines":
        documents = chunk["lines"].combine_chunks()
        offsets = documents.offsets.to_numpy()
        return DocumentLines(offsets - offsets[0], Sentences.from_arrow(documents.flatten()))

    @staticmethod
    def gather(lines: pa.Table) -> tuple[pa.StringArray, "DocumentLines"]:
        """Group rows of `id` and `words` into documents. A document's lines must be adjacent."""
        names = pc.run_end_encode(lines["id"].combine_chunks())
        offsets = np.concatenate([[0], names.run_ends.to_numpy()]).astype(np.int32)
        return names.values, DocumentLines(offsets, Sentences.from_arrow(lines["words"]))

    @staticmethod
    def shuffled(
        chunks: Sequence["DocumentLines"], word_counts: Counts, random: Generator
    ) -> list["DocumentLines"]:
        mixed = shuffle_words([chunk.lines for chunk in chunks], random)
        return [chunk._replace(lines=lines) for chunk, lines in zip(chunks, mixed, strict=True)]

    def distinct_ids(self) -> DistinctIds:
        return DistinctIds.of(self.lines.words)

    def renumbered(self, words: Ids, contexts: Ids) -> "DocumentLines":
        return self._replace(lines=self.lines._replace(words=words.take(self.lines.words)))

    def to_table(self, names: pa.StringArray) -> pa.Table:
        lines = pa.ListArray.from_arrays(self.offsets, self.lines.to_arrow())
        return pa.table([names, lines], schema=SCHEMA)

    @property
    def owners(self) -> Ids:
        """The document of each line."""
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), np.diff(self.offsets))

    def split_tails(self) -> tuple["DocumentLines", "DocumentLines"]:
        """Split every line in two. Return the documents of the starts, and those of the ends."""
        lengths = self.lines.lengths
        words = self.lines.words
        tails = (lengths * TAIL).astype(np.int32)
        tail_offsets = np.concatenate([[0], np.cumsum(tails)]).astype(np.int32)
        in_tail = np.arange(len(words)) >= np.repeat(self.lines.offsets[1:] - tails, lengths)
        heads = Sentences(self.lines.offsets - tail_offsets, words[~in_tail])
        ends = Sentences(tail_offsets, words[in_tail])
        return DocumentLines(self.offsets, heads), DocumentLines(self.offsets, ends)


def _gather_documents(job: Job) -> Outcome:
    encoded = job.inputs[VOCABULARY]
    tokenized = job.inputs[TOKENIZE].manifest
    counted = VocabularyResult.of(encoded.manifest)
    tokens = counted.tokens - counted.tokens_outside_vocabulary
    shards = math.ceil(tokens / min(max(tokens / _SHARDS, _SMALLEST_SHARD), _LARGEST_SHARD))
    share = min(job.settings.vocabulary.held_out, held_out.MOST_TOKENS / tokens)
    with_held_out = math.ceil(shards * share / TAIL)
    shuffle = _Partitioner(encoded.folder, job.folder, shards, with_held_out)

    document_ids = DocumentIds.by_part(tokenized, job.settings.input)
    tasks = list(enumerate(zip(final_files(job), document_ids, strict=True)))
    buckets = math.ceil(shards / _SHARDS_A_TASK)
    parts: list[Part] = []
    counts: Counter[str] = Counter(tokens_held_out=0)
    results = job.engine.shuffle(shuffle.scatter, tasks, shuffle.write, buckets, "documents")
    for written, bucket_counts in results:
        parts += written
        counts.update(bucket_counts)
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

    def scatter(
        self, task: tuple[int, tuple[TokenFile, DocumentIds]]
    ) -> Iterator[tuple[int, pa.Table]]:
        """Send each line of a file of tokens, as word ids, to its document's bucket."""
        number, (file, documents) = task
        block = file.read()
        names, hashes = documents.of(block.positions)
        ids = Vocabulary.cached(self.encoded).ids_of(block.spellings)[block.lines.words]
        pieces = block.lines.cut(LONGEST_SENTENCE).offsets
        line_of = np.searchsorted(block.lines.offsets, pieces[:-1], side="right") - 1
        words = Sentences(pieces, ids).mask_words(ids >= 0).to_arrow()
        lines = pa.table(
            {
                "hash": hashes[line_of],
                "id": names.take(line_of),
                "order": (number << 32) + np.arange(len(line_of)),
                "words": words,
            }
        )
        yield from by_bucket(lines, self._shard_of(hashes[line_of]) // _SHARDS_A_TASK)

    def write(self, _: int, pieces: Iterable[pa.Table]) -> tuple[list[Part], Counter[str]]:
        """Join a bucket's lines into documents, and write each of its shards."""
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
                tokens = len(kept.lines.words)
                stem = f"{use}/shard-{shard:06d}"
                chunks = [kept.to_table(names)]
                parts += write_examples(
                    self.folder, stem, DocumentLines, chunks, use=use, tokens=tokens
                )
                counts[count] += tokens
            counts.update(documents=len(names), shards=1)
        counts["documents_without_words"] = all_documents - counts["documents"]
        return parts, counts

    def _shard_of(self, hashes: Bits) -> Bits:
        return np.asarray(hashes % np.uint32(self.shards))


DOCUMENTS = Stage(
    name="documents",
    summary="Gather the documents into shards, for doc2vec.",
    run=_gather_documents,
    revision=3,
    settings=lambda _: ("vocabulary.held_out",),
    reads=lambda settings: [*dict.fromkeys([TOKENIZE, *final_stages(settings)]), VOCABULARY],
    chunks=DocumentLines,
    disk=lambda sizes: 2.1 * sizes.tokens,
)
