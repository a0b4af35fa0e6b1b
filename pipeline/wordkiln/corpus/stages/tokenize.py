"""The user's files, or a Spark table, to Parquet files of tokens, a row a line."""

import logging
from collections import Counter
from dataclasses import replace
from functools import partial

from wordkiln.config.sections import PairInput
from wordkiln.corpus.events.rows import Findings
from wordkiln.corpus.events.shuffle import map_sequences
from wordkiln.corpus.files import input_settings
from wordkiln.corpus.gaps import Origin, SplitGaps, is_most, require_filled
from wordkiln.corpus.reader import TableReader
from wordkiln.corpus.splits import plan_splits
from wordkiln.corpus.stage import Job, Outcome, Stage
from wordkiln.corpus.stages import token_cache
from wordkiln.corpus.stages.token_cache import SPLITS_FILE, TokenizeResult
from wordkiln.corpus.stages.tokenize_tasks import SplitGroup, Tokenized, TokenWriter
from wordkiln.corpus.stages.wordpiece import pieces_folder, tokenizer_stages
from wordkiln.corpus.statistics import (
    SplitStatistics,
    add_up,
    as_table,
    gaps_of,
    locate,
    statistics_of,
)
from wordkiln.errors import InputError, WordkilnError
from wordkiln.storage.parquet import write_parquet
from wordkiln.storage.parts import Part, discard
from wordkiln.text.token_block import LONGEST_TOKEN
from wordkiln.text.wordpiece import WordPiece

log = logging.getLogger(__name__)

_WARNINGS = {
    "rows_without_text": "skipped %d rows without text",
    "tokens_too_long": f"dropped %d tokens of over {LONGEST_TOKEN} characters",
    "characters_replaced": "replaced %d runs of bytes that do not decode",
    "rows_above_headings": "skipped %d rows above the headings, as titles",
}


def _tokenize(job: Job) -> Outcome:
    source, events = job.settings.input, Findings()
    try:
        if source.group_by:
            where = (job.sources, job.folder / "events", job.engine)
            results, events = map_sequences(_writer(job).of_sequences, source, *where)
        else:
            results = _from_table(job) if source.table else _from_files(job)
        splits = _statistics_by_split(results)
        if not source.group_by:
            _require_filled(splits, job)
        _require_usual_lengths(splits, job)
    except WordkilnError:
        if job.lease.is_held:
            discard(job.folder)  # no later run can use tokens without their manifest
        raise
    counts, statistics = add_up(splits)
    counts["files"], counts["bytes"] = len(job.sources), sum(file.size for file in job.sources)
    counts["files_tokenized"] = len({file for each in results for file in each.files_read})
    if source.group_by:
        counts["files_tokenized"] = counts["files"]  # any file may add to any sequence
        statistics = statistics.with_unread_tokens(**events.skipped)
    for name, warning in _WARNINGS.items():
        if counts[name]:
            log.warning(f"tokenize: {warning}", counts[name])
    if markup := sum((each.markup for each in results), Counter[str]()):
        log.warning(
            "tokenize: the text has markup, such as %s; set tokenize.markup to true to strip it, "
            "or to false to keep it",
            " and ".join(name for name, _ in markup.most_common(4)),
        )
    if not counts["tokens"]:
        raise InputError(
            f"the corpus is empty: tokenize found no token in {job.settings.input.name}"
            + ("; if it has text, check the tokenize settings" if counts["documents"] else "")
        )
    write_parquet(job.folder / SPLITS_FILE, as_table(splits))
    located = list(locate(splits))
    splits_of_parts = [splits for each in results for splits in each.splits_of_parts]
    written = zip((part for each in results for part in each.parts), splits_of_parts, strict=True)
    parts = [
        replace(part, files=None if source.group_by else (located[first][0], located[last][0]))
        for part, (first, last) in written
    ]
    parts.append(Part.written(job.folder, SPLITS_FILE))
    result = TokenizeResult(
        spans=located, spans_of_parts=splits_of_parts, tokenizer=_tokenizer_digest(job), **counts
    )
    reused = counts["files"] - counts["files_tokenized"]
    note = f" ({counts['files_tokenized']:,} tokenized, {reused:,} reused)" if reused else ""
    origin = source.table or f"files {counts['files']:,}{note}"
    units = ("sequences", "events") if source.group_by else ("documents", "tokens")
    summary = f"{origin}, {units[0]} {counts['documents']:,}, {units[1]} {counts['tokens']:,}"
    return Outcome(summary, parts, statistics, result)


def _statistics_by_split(results: list[Tokenized]) -> list[SplitStatistics]:
    by_split = {
        split: statistics for each in results for split, statistics in each.statistics.items()
    }
    empty = statistics_of(0, 0, None, Counter(), SplitGaps())  # Spark may skip an empty partition
    return [by_split.get(split, empty) for split in range(max(by_split, default=0) + 1)]


def _require_filled(splits: list[SplitStatistics], job: Job) -> None:
    source = job.settings.input
    if source.table:
        origins = [Origin(source.table)] * len(splits)
    else:
        origins = [Origin.of(job.sources[file].location, source) for file, _ in locate(splits)]
    require_filled(list(zip(origins, map(gaps_of, splits), strict=True)))


def _require_usual_lengths(splits: list[SplitStatistics], job: Job) -> None:
    too_long = sum(split["tokens_too_long"] for split in splits)
    found = too_long + sum(split["tokens"] for split in splits)
    if is_most(too_long, found):
        raise InputError(
            f"{too_long:,} of the {found:,} tokens in {job.settings.input.name} have over "
            f"{LONGEST_TOKEN} characters, and would be dropped",
            "check input.column and the tokenize settings",
        )


def _from_files(job: Job) -> list[Tokenized]:
    """The result is that of reading every file, whichever splits come from earlier runs."""
    groups = plan_splits(job.sources, job.settings.input)
    splits = [split for group in groups for split in group]
    alike = {"revision": TOKENIZE.revision, "settings": TOKENIZE.select(job.settings)}
    alike["tokenizer"] = _tokenizer_digest(job)
    cached = token_cache.find_cached(job.folder.parent, alike, job.sources, splits)
    sources = {file.location: file for file in job.sources}
    tasks = [
        SplitGroup(
            number,
            [(split, cached.get(split.number)) for split in group],
            {sources[split.file] for split in group if split.number not in cached},
        )
        for number, group in enumerate(groups)
    ]
    return job.engine.map_gil_bound(_writer(job).of_splits, tasks, "tokenize")


def _from_table(job: Job) -> list[Tokenized]:
    table = job.engine.open_table(job.settings.input.name)
    reader = TableReader.of(table.schema, job.settings.source)
    return table.map_partitions(partial(_writer(job).of_partition, reader), reader.names)


def _writer(job: Job) -> TokenWriter:
    settings = job.settings.tokenize
    if isinstance(job.settings.source, PairInput):  # each text of a pair is one line
        settings = settings.model_copy(update={"sentences": False})
    return TokenWriter(job.settings.source, settings, job.folder, pieces_folder(job))


def _tokenizer_digest(job: Job) -> str | None:
    return WordPiece.read(folder).digest if (folder := pieces_folder(job)) else None


TOKENIZE = Stage(
    name="tokenize",
    summary="Split the corpus into tokens.",
    run=_tokenize,
    revision=4,
    settings=lambda settings: (*input_settings(settings), "tokenize"),
    reads=tokenizer_stages,
    reads_corpus=lambda _: True,
    disk=lambda sizes: (20 if sizes.settings.input.group_by else 2.3) * sizes.tokens,
)
