"""Finds the pairs of tokens that belong together, and writes the corpus with them joined."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.arrays import Doubles
from wordkiln.config.sections import PhraseSettings
from wordkiln.config.settings import Settings
from wordkiln.corpus.pair_counts import Entries, Sharding, add_up
from wordkiln.corpus.stage import Job, Outcome, Stage
from wordkiln.corpus.stages.repeats import distinct_files, distinct_stages
from wordkiln.corpus.stages.token_files import TokenFile, TokensResult
from wordkiln.corpus.stages.word_counts import count_words, group_files
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Manifest
from wordkiln.storage.parts import Part, attempt_path
from wordkiln.text import phrases
from wordkiln.text.hashing import hash_words
from wordkiln.text.phrases import Pass, score_pairs
from wordkiln.text.token_block import LONGEST_TOKEN
from wordkiln.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_TOKENS_A_BUCKET = 32 << 20
_MOST_WAITING = 4 << 20  # pairs that a task gathers before it adds them up


def final_stages(settings: Settings) -> list[Stage]:
    """List the stages that hold the tokens to train on. The last has their counts."""
    return [PHRASES] if settings.phrases.enabled else distinct_stages(settings)


def final_manifest(job: Job) -> Manifest:
    """Return the counts and statistics of those tokens, for a job that reads `final_stages`."""
    return job.inputs[final_stages(job.settings)[-1]].manifest


def final_files(job: Job) -> list[TokenFile]:
    """List the files of those tokens."""
    if job.settings.phrases.enabled:
        return TokenFile.all_of(job.inputs[PHRASES])
    return distinct_files(job)


def _find_phrases(job: Job) -> Outcome:
    settings = job.settings.phrases
    tokenized = job.inputs[distinct_stages(job.settings)[-1]]
    if not settings.enabled:
        log.warning("phrases: training will use these only if phrases.enabled is true")
    before = TokensResult.of(tokenized.manifest)
    files = distinct_files(job)
    tokens = before.tokens
    passes: list[Pass] = []
    for number in range(1, settings.passes + 1):
        passes.append(Pass(_choose_pairs(job, files, tokens, number)))
        phrases.write_passes(job.folder, passes)
        parts = job.engine.map(partial(_join, job.folder, number), list(enumerate(files)), "join")
        for file in files if number > 1 else ():
            file.location.remove()
        files = [TokenFile(job.folder / part.path, part.files) for part in parts]
        tokens = sum(p.tokens for p in parts)
        if not len(passes[-1].pairs):
            break
    phrase_count = sum(len(phrase_pass.pairs) for phrase_pass in passes)
    if not phrase_count:
        log.warning("phrases: found none; lower phrases.threshold or phrases.min_count")
    counts = {"phrases": phrase_count, "joins": before.tokens - tokens, "tokens": tokens}
    parts.append(Part.written(job.folder, phrases.FILE_NAME))
    statistics = tokenized.manifest.account.without_tokens(joined_into_phrases=counts["joins"])
    result = TokensResult(lines=before.lines, **counts)
    return Outcome(f"phrases {phrase_count:,}, tokens {tokens:,}", parts, statistics, result)


def _choose_pairs(job: Job, files: Sequence[TokenFile], tokens: int, number: int) -> pa.Table:
    settings = job.settings.phrases
    engine = job.engine
    words, distinct = count_words(engine, files, settings.min_count)  # a rarer one is in no phrase
    if not len(words):
        return phrases.SCHEMA.empty_table()
    words.write(job.folder)
    buckets = max(min(len(files), engine.capacity.cores), math.ceil(tokens / _TOKENS_A_BUCKET))
    counter = _PairCounter(settings, job.folder, Sharding.for_counts(words.counts, buckets), tokens)
    results = engine.shuffle(
        counter.count, group_files(engine, files), counter.shortlist, buckets, "pairs of words"
    )
    pairs = Entries.join([found for found, _ in results])
    scores = counter.score(pairs, words, distinct + sum(count for _, count in results))
    left = words.words.take(pairs.words)
    right = words.words.take(pairs.contexts)
    length = pc.utf8_length(left).to_numpy() + pc.utf8_length(right).to_numpy()
    chosen = (scores > settings.threshold) & (length + len(phrases.JOINER) <= LONGEST_TOKEN)
    columns = [np.full(len(scores), number), left, right, pairs.sums, scores]
    table = pa.table(columns, schema=phrases.SCHEMA).filter(chosen)
    return table.sort_by([("count", "descending"), ("left", "ascending"), ("right", "ascending")])


@dataclass(frozen=True)
class _PairCounter:
    """The tasks on the two sides of the shuffle. An entry is a word and the word after it."""

    settings: PhraseSettings
    folder: Location  # holds the frequent words
    sharding: Sharding
    tokens: int

    def count(self, files: Sequence[TokenFile]) -> Iterator[tuple[int, Entries]]:
        words = Vocabulary.cached(self.folder)
        for file in files:
            block = file.read()
            ids = words.ids_of(block.spellings)
            # Only the number of distinct pairs with a rare word is needed, so a hash is its id.
            rare = len(words) + hash_words(block.spellings) % (2**31 - len(words))
            codes = np.where(ids >= 0, ids, rare).astype(np.int32)[block.lines.words]
            pairs = Entries(codes[:-1], codes[1:], np.ones(len(codes) - 1, np.int64))
            within_line = np.ones(len(pairs.sums), np.bool_)
            within_line[block.lines.offsets[1:-1] - 1] = False
            yield from self.sharding.split(add_up([pairs.take(within_line)], _MOST_WAITING))

    def shortlist(self, _: int, pieces: Iterable[Entries]) -> tuple[Entries, int]:
        """The pairs that may pass, whatever the count of types turns out to be, and all pairs."""
        words = Vocabulary.cached(self.folder)
        pairs = add_up(pieces, _MOST_WAITING)
        known = np.maximum(pairs.words, pairs.contexts) < len(words)
        frequent = pairs.take(known & (pairs.sums >= self.settings.min_count))
        best_scores = self.score(frequent, words, types=2 * self.tokens)
        return frequent.take(best_scores > self.settings.threshold), len(pairs.sums)

    def score(self, pairs: Entries, words: Vocabulary, types: int) -> Doubles:
        left = words.counts[pairs.words]
        right = words.counts[pairs.contexts]
        return score_pairs(self.settings, pairs.sums, left, right, self.tokens, types)


def _join(folder: Location, pass_number: int, task: tuple[int, TokenFile]) -> Part:
    number, file = task
    block = file.read()
    for phrase_pass in phrases.read_passes(folder)[pass_number - 1 :]:
        block = phrase_pass.join(block)
    path = attempt_path(f"tokens/part-{number:06d}", ".parquet")
    block.write(folder / path)
    tokens = len(block.lines.words)
    return Part.written(folder, path, use="tokens", tokens=tokens, files=file.corpus_files)


PHRASES = Stage(
    name="phrases",
    summary="Join frequent pairs of tokens into phrases.",
    run=_find_phrases,
    revision=2,
    settings=lambda _: [
        f"phrases.{key}" for key in PhraseSettings.model_fields if key != "enabled"
    ],
    reads=distinct_stages,
    disk=lambda sizes: 3.3 * sizes.tokens,
)
