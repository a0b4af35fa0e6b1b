"""Counts the words, keeps the frequent ones, and writes the corpus as their ids."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.arrays import Counts, Ids
from wordkiln.config.model_settings import VocabularyNeeds
from wordkiln.config.settings import Settings
from wordkiln.config.value_types import LARGEST_WINDOW
from wordkiln.corpus.examples import held_out, sentences
from wordkiln.corpus.examples.example_files import write_examples
from wordkiln.corpus.examples.held_out import HeldOut, WithHeldOut
from wordkiln.corpus.stage import Job, Outcome, Stage
from wordkiln.corpus.stages.phrases import final_files, final_manifest, final_stages
from wordkiln.corpus.stages.token_files import TokenFile, TokensResult
from wordkiln.corpus.stages.word_counts import count_words
from wordkiln.corpus.stages.wordpiece import pieces_folder, tokenizer_stages
from wordkiln.errors import NothingToLearnError
from wordkiln.kernels.lines import compile_all, flag_accompanied, hash_lines, take_lines
from wordkiln.kernels.revisits import count_revisits
from wordkiln.storage.location import Location
from wordkiln.storage.parts import Part
from wordkiln.text import vocabulary, wordpiece
from wordkiln.text.hashing import hash_words, mix
from wordkiln.text.token_ids import LONGEST_SENTENCE, Sentences
from wordkiln.text.vocabulary import LOWEST_MIN_COUNT, USUAL_MIN_COUNT, Vocabulary
from wordkiln.text.word_list import WordList
from wordkiln.text.wordpiece import WordPiece
from wordkiln.vectors import revisits
from wordkiln.vectors.revisits import REVISITS_FILE

log = logging.getLogger(__name__)

_MOST_SAMPLED_WORDS = 1 << 16  # for which a task reports, in a bit each, whether they had a context
_ITEMS_FOR_REVISITS = 1 << 20  # of each file
_LARGEST_FILLED_CORPUS = 50_000_000  # tokens; beyond it, rare words would crowd the driver


class VocabularyResult(WithHeldOut):
    words: int
    tokens: int
    tokens_outside_vocabulary: int
    lowest_count: int = 0
    words_without_context: int = 0  # they never share a line with another word
    lines_over_largest_window: int = 0
    text_checksum: int = 0  # the sum of the lines' hashes, so files and their order do not matter


def _build_vocabulary(job: Job) -> Outcome:
    settings = job.settings.vocabulary
    before = TokensResult.of(final_manifest(job))
    statistics = final_manifest(job).account
    files = final_files(job)
    tokens = before.tokens
    pieces = WordPiece.read(folder) if (folder := pieces_folder(job)) else None
    words, distinct, min_count = _choose_words(job, files, pieces, tokens)
    used = {"vocabulary.min_count": min_count}
    known = int(words.counts.sum())
    documents = statistics.documents.kept
    words = replace(words, unknown_tokens=tokens - known, lines=before.lines, documents=documents)
    words.write(job.folder)
    parts = [Part.written(job.folder, vocabulary.FILE_NAME)]
    if pieces:  # later stages find the tokenizer beside its vocabulary
        pieces.write(job.folder)
        parts.append(Part.checksummed(job.folder, wordpiece.FILE_NAME))

    if known < tokens * (0.9 if pieces else 0.5):
        log.warning(
            "vocabulary: only %d%% of the tokens are of words in the vocabulary; check that the "
            "%s, vocabulary.min_count and vocabulary.max_size",
            100 * known // tokens,
            "tokenizer suits the language" if pieces else "text has spaces between words",
        )
    counts = Counter(distinct_words=distinct, words=len(words), tokens=tokens)
    counts["lowest_count"] = int(words.counts.min())
    if not job.settings.model.vocabulary_needs.encodes_lines:
        counts["tokens_outside_vocabulary"] = tokens - known
        counts["text_checksum"] = sum(job.engine.map(_checksum_of_texts, files))
        statistics = statistics.without_tokens(outside_vocabulary=tokens - known)
        result = VocabularyResult(held_out=HeldOut(unit="tokens", known=0, unknown=0), **counts)
        summary = (
            f"words {len(words):,}, of which the corpus has {np.count_nonzero(words.counts):,}"
        )
        return Outcome(summary, parts, statistics, result, used)
    tokenize = job.settings.tokenize
    encoder = _Encoder(
        job.folder,
        chunk_tokens=sentences.chunk_tokens(known),
        held_out_share=min(settings.held_out, held_out.MOST_TOKENS / tokens),
        corpus_tokens=tokens,
        sample_step=math.ceil(len(words) / _MOST_SAMPLED_WORDS),
        holds_items=tokenize.holds_ids or tokenize.kind in ("exact", "given"),
    )
    with_context = 0
    revisit_counts = np.zeros(revisits.SHAPE, np.int64)
    sources = list(enumerate(files))
    for new_parts, new_counts, bits, own_revisits in job.engine.map(encoder, sources, "encode"):
        parts += new_parts
        counts.update(new_counts)
        with_context |= bits
        revisit_counts += own_revisits
    if revisit_counts[..., 1].any():
        (job.folder / REVISITS_FILE).write_text(revisits.to_json(revisit_counts))
        parts.append(Part.checksummed(job.folder, REVISITS_FILE))
    sampled = math.ceil(len(words) / encoder.sample_step)
    counts["words_without_context"] = len(words) * (sampled - with_context.bit_count()) // sampled
    summary = (
        f"words {len(words):,}, seen at least {counts['lowest_count']:,} times, "
        f"tokens to train on {counts['tokens_to_train']:,}"
    )
    statistics = statistics.without_tokens(
        outside_vocabulary=counts["tokens_outside_vocabulary"], held_out=counts["tokens_held_out"]
    )
    known = counts["tokens_held_out"]
    unknown = counts["held_out_outside_vocabulary"]
    result = VocabularyResult(
        held_out=HeldOut(unit="tokens", known=known, unknown=unknown), **counts
    )
    return Outcome(summary, parts, statistics, result, used)


def _choose_words(
    job: Job, files: Sequence[TokenFile], pieces: WordPiece | None, tokens: int
) -> tuple[Vocabulary, int, int]:
    """Also return the number of distinct words in the corpus, and the minimum count."""
    settings = job.settings.vocabulary
    kept = _kept_words(job, pieces)
    is_filled = settings.min_count is None and kept is None and tokens <= _LARGEST_FILLED_CORPUS
    min_count = LOWEST_MIN_COUNT if is_filled else settings.min_count or USUAL_MIN_COUNT
    words, distinct = count_words(job.engine, files, min_count, settings.max_size, kept)
    if is_filled:
        words = words.first(vocabulary.default_size(words.counts))
    if kept is not None:
        absent = kept.filter(words.ids_of(kept) < 0).unique()
        words = words.extended_to(pa.concat_arrays([words.words, absent])[: settings.max_size])
    words = words.without(pieces.unknown) if pieces and pieces.unknown else words
    _require_words(job, int(np.count_nonzero(words.counts)), distinct, tokens, min_count)
    return (
        words,
        distinct,
        min(int(words.counts.min()), USUAL_MIN_COUNT) if is_filled else min_count,
    )


def _kept_words(job: Job, pieces: WordPiece | None) -> pa.StringArray | None:
    """The words that get a row however rare they are in the corpus."""
    if base := job.base_model:
        words = job.engine.run_alone(lambda: WordList.of(base.open_plain().words).array)
        if not pieces and 20 * pc.sum(pc.starts_with(words, "##")).as_py() > len(words):
            log.warning(
                "vocabulary: %s has WordPiece tokens, but this run finds whole words; start from "
                "its version's folder, or name its tokenizer in tokenize.model",
                base.location,
            )
        return words
    needs = job.settings.model.vocabulary_needs
    return pieces.tokens if pieces and needs.keeps_words_of == "tokenizer" else None


def _builds_on(settings: Settings) -> list[str]:
    start = settings.train.warm_start
    return [start] if start and settings.model.vocabulary_needs.keeps_words_of == "base" else []


def _settings(settings: Settings) -> list[str]:
    is_usual = settings.model.vocabulary_needs == VocabularyNeeds()
    return ["vocabulary"] if is_usual else ["vocabulary", "model.kind"]


def _require_words(job: Job, words: int, distinct: int, tokens: int, min_count: int) -> None:
    statistics = final_manifest(job).account
    repeated = statistics.tokens.dropped.get("repeated")
    counted = "left without the repeated lines" if repeated else "read"
    corpus = f"{job.settings.input.name} ({tokens:,} tokens {counted})"
    if distinct < 2:
        raise NothingToLearnError(
            f"{corpus} has only one distinct word", "training needs at least two"
        )
    if words < 2:
        raise NothingToLearnError(
            f"{'only one' if words else 'no'} word occurs at least {min_count} times in {corpus}",
            "lower vocabulary.min_count" + (", or raise clean.max_repeats" if repeated else ""),
        )


def _checksum_of_texts(file: TokenFile) -> int:
    """Add up the hashes of a file's lines. A hash covers the text's anchor or its labels too."""
    block = file.read()
    hashes = hash_lines(*block.lines, hash_words(block.spellings))
    if "role" in block.positions.schema.names:
        _, anchors, rows = np.unique(block.document_numbers(), True, True)
        hashes = hashes * (mix(hashes[anchors])[rows] | 1)
    if "labels" in block.positions.schema.names:
        hashes = hashes * (hash_words(block.positions["labels"].combine_chunks()) | 1)
    return int(hashes.sum(dtype=np.uint64))


@dataclass(frozen=True)
class _Encoder:
    """The task that turns one file of tokens into chunks of ids."""

    folder: Location
    chunk_tokens: int
    held_out_share: float
    corpus_tokens: int
    sample_step: int
    holds_items: bool  # and not the words of a text

    @cached_property
    def _words(self) -> Vocabulary:
        return Vocabulary.cached(self.folder)

    def __call__(
        self, task: tuple[int, TokenFile]
    ) -> tuple[list[Part], Counter[str], int, Counts | int]:
        number, file = task
        block = file.read()
        words = self._words
        word_hashes = hash_words(block.spellings)
        ids = words.ids_of(block.spellings, word_hashes)
        lines = block.lines.cut(LONGEST_SENTENCE)
        corpus_counts = np.where(ids >= 0, words.counts[ids], np.iinfo(np.int64).max)
        hashes = hash_lines(*lines, word_hashes)
        whole_share = self.held_out_share * self.corpus_tokens
        held = held_out.choose_held_out(
            lines, hashes, corpus_counts, self.held_out_share, longest=whole_share
        )

        # Shuffled, so that each chunk samples the whole file and not one topic of it.
        to_train = np.random.default_rng(number).permutation(np.flatnonzero(~held))
        parts = []
        kept = {}
        for use, chosen in (("examples", to_train), ("held_out", np.flatnonzero(held))):
            encoded = Sentences(*take_lines(*lines, chosen, ids))
            kept[use] = int(np.count_nonzero(encoded.words >= 0))
            if kept[use]:
                chunks = map(sentences.to_table, encoded.chunks(self.chunk_tokens))
                stored = (self.folder, f"{use}/part-{number:06d}", sentences.SentenceChunk, chunks)
                parts += write_examples(*stored, use=use, tokens=kept[use], files=file.corpus_files)
        counts = Counter(
            text_checksum=int(hashes.sum(dtype=np.uint64)),
            lines_over_largest_window=int((block.lines.lengths > LARGEST_WINDOW + 1).sum()),
            tokens_to_train=kept["examples"],
            tokens_held_out=kept["held_out"],
            tokens_outside_vocabulary=len(lines.words) - sum(kept.values()),
            held_out_outside_vocabulary=int(lines.lengths[held].sum()) - kept["held_out"],
        )
        own_revisits = _count_revisits(lines, to_train, ids) if self.holds_items else 0
        return parts, counts, self._words_with_context(lines, ids), own_revisits

    def _words_with_context(self, lines: Sentences, ids: Ids) -> int:
        """A bit for each sampled word: it shares a line with another word of the vocabulary."""
        flags = np.zeros(len(self._words) + 1, np.bool_)  # unknown words are -1
        flags[ids[flag_accompanied(*lines, ids >= 0)]] = True
        return int.from_bytes(np.packbits(flags[: -1 : self.sample_step]).tobytes())


def _count_revisits(lines: Sentences, shuffled: Counts, ids: Ids) -> Counts:
    """Count on a sample of the lines, without the items that `recommend` would skip."""
    size = np.searchsorted(np.cumsum(lines.lengths[shuffled]), _ITEMS_FOR_REVISITS) + 1
    sample = Sentences(*take_lines(*lines, shuffled[:size], ids))
    known = sample.mask_words(sample.words >= 0)
    counts = np.zeros(revisits.SHAPE, np.int64)
    count_revisits(*known, revisits.CLASSES, counts)
    return counts


VOCABULARY = Stage(
    name="vocabulary",
    summary="Count the words and encode the corpus as ids.",
    run=_build_vocabulary,
    revision=7,
    version_files=[REVISITS_FILE],
    chunks=sentences.SentenceChunk,
    settings=_settings,
    reads=lambda settings: (*tokenizer_stages(settings), *final_stages(settings)),
    builds_on=_builds_on,
    warm_up=lambda _: compile_all(),
    disk=lambda sizes: 2.8 * sizes.tokens,
)
