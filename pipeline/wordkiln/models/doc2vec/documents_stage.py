"""Gathers each document's lines, and partitions the documents by a hash of their ids.

A shard is one file of one chunk. Its documents' vectors are stored, trained and exported with it.
"""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.arrays import Bits
from wordkiln.corpus.examples import held_out
from wordkiln.corpus.examples.example_files import write_examples
from wordkiln.corpus.examples.held_out import HeldOut, WithHeldOut
from wordkiln.corpus.stage import Job, Outcome, Stage
from wordkiln.corpus.stages.document_ids import DocumentIds
from wordkiln.corpus.stages.phrases import tokens_stage
from wordkiln.corpus.stages.tokenize import TOKENIZE
from wordkiln.corpus.stages.vocabulary import VOCABULARY, VocabularyResult
from wordkiln.engines.buckets import by_bucket
from wordkiln.models.doc2vec import examples as documents
from wordkiln.models.doc2vec.examples import DocumentLines
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import CorpusStatistics
from wordkiln.storage.parts import Part
from wordkiln.text.token_block import TokenBlock
from wordkiln.text.token_ids import LONGEST_SENTENCE, Sentences
from wordkiln.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_SHARDS, _SHARDS_A_TASK = 256, 16
_SMALLEST_SHARD, _LARGEST_SHARD = 1024, 1 << 20  # tokens
_COUNT_OF_USE = {"examples": "tokens_to_train", "held_out": "tokens_held_out"}


def _gather_documents(job: Job) -> Outcome:
    encoded, tokenized = job.inputs[VOCABULARY], job.inputs[TOKENIZE].manifest
    counted = VocabularyResult.of(encoded.manifest)
    tokens = counted.tokens - counted.tokens_outside_vocabulary
    shards = math.ceil(tokens / min(max(tokens / _SHARDS, _SMALLEST_SHARD), _LARGEST_SHARD))
    share = min(job.settings.vocabulary.held_out, held_out.MOST_TOKENS / tokens)
    with_held_out = math.ceil(shards * share / documents.TAIL)
    shuffle = _Partitioner(encoded.folder, job.folder, shards, with_held_out)

    files = job.inputs[tokens_stage(job.settings)].files_for("tokens")
    tasks = [
        *enumerate(zip(files, DocumentIds.by_part(tokenized, job.settings.input), strict=True))
    ]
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

    def scatter(
        self, task: tuple[int, tuple[Location, DocumentIds]]
    ) -> Iterator[tuple[int, pa.Table]]:
        number, (file, documents) = task
        block = TokenBlock.read(file)
        names, hashes = documents.of(block.positions)
        ids = Vocabulary.cached(self.encoded).ids_of(block.spellings)[block.lines.words]
        pieces = block.lines.cut(LONGEST_SENTENCE).offsets
        line_of = np.searchsorted(block.lines.offsets, pieces[:-1], side="right") - 1
        words = Sentences(pieces, ids).mask_words(ids >= 0).to_arrow()
        columns = [hashes[line_of], names.take(line_of), (number << 32) + np.arange(len(line_of))]
        lines = pa.table([*columns, words], ["hash", "id", "order", "words"])
        yield from by_bucket(lines, self._shard_of(hashes[line_of]) // _SHARDS_A_TASK)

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
