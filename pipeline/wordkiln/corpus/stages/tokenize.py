"""Turns the corpus into Parquet files of tokens, with a row for each line."""

import logging
from collections import Counter
from collections.abc import Container, Mapping
from dataclasses import replace

from wordkiln.config.sections import WideInput
from wordkiln.corpus.cleaning.verdicts import CleaningResult
from wordkiln.corpus.files import input_settings
from wordkiln.corpus.gaps import SplitGaps, is_most, require_filled
from wordkiln.corpus.sources import open_source
from wordkiln.corpus.sources.base import Source
from wordkiln.corpus.splits import text_size
from wordkiln.corpus.stage import Job, Outcome, Stage
from wordkiln.corpus.stages.cleaning import CLEANING, cleaning_stages, open_cleaned
from wordkiln.corpus.stages.statistics import (
    SplitStatistics,
    add_up,
    as_table,
    gaps_of,
    locate,
    statistics_of,
)
from wordkiln.corpus.stages.token_cache import SPLITS_FILE, CachedSplit, TokenizeResult, find_cached
from wordkiln.corpus.stages.tokenize_tasks import Tokenized, TokenWriter
from wordkiln.corpus.stages.wordpiece import pieces_folder, tokenizer_stages
from wordkiln.errors import InputError, WordkilnError
from wordkiln.storage.parquet import write_parquet
from wordkiln.storage.parts import Part, discard
from wordkiln.text.token_block import LONGEST_TOKEN
from wordkiln.text.wordpiece import WordPiece

log = logging.getLogger(__name__)

_BYTES_A_CORE_TO_COMPILE = 96 << 20  # on less text, each process takes longer to start Numba

_WARNINGS = {
    "rows_without_text": "skipped %d rows without text",
    "rows_without_label": "skipped %d rows without a label",
    "tokens_too_long": f"dropped %d tokens of over {LONGEST_TOKEN} characters",
    "characters_replaced": "replaced %d runs of bytes that do not decode",
    "rows_above_headings": "skipped %d rows above the headings, as titles",
}


def _tokenize(job: Job) -> Outcome:
    """Tokenize the source. The result is the same whichever splits come from earlier runs."""
    try:
        source = _open_source(job)
        cached = _find_cached(job, source)
        results = source.map(_writer(job), "tokenize", cached)
        splits = _statistics_by_split(results)
        _require_filled(results)
        _require_usual_lengths(splits, source.settings.name)
    except WordkilnError:
        if job.lease.is_held:
            discard(job.folder)  # no later run can use tokens without their manifest
        raise

    counts, statistics = add_up(splits)
    counts["files"] = len(job.sources)
    counts["bytes"] = sum(file.size for file in job.sources)
    counts["files_tokenized"] = counts["files"] - _count_reused_files(source, cached)
    if counts["rows_without_label"] and not counts["documents"]:
        raise InputError(
            f"no row of {source.settings.name} has a label",
            "fill the column of labels, or start each line of plain text with __label__ and its "
            "label; for a file without headings, set input.separator and the columns by number",
        )
    _warn(counts)
    if not counts["tokens"]:
        cause = f"the corpus is empty: tokenize found no token in {source.settings.name}"
        advice = "if it has text, check the tokenize settings" if counts["documents"] else ""
        raise InputError(cause, advice)

    if cleaned := job.inputs.get(CLEANING):
        statistics = statistics.with_unread_documents(**cleaned.manifest.account.documents.dropped)
    write_parquet(job.folder / SPLITS_FILE, as_table(splits))
    located = list(locate(splits))
    written = [part for result in results for part in result.parts]
    ranges = [pair for result in results for pair in result.splits_of_parts]
    parts = [
        replace(part, files=source.files_behind(located[first][0], located[last][0]))
        for part, (first, last) in zip(written, ranges, strict=True)
    ]
    return Outcome(
        _summary(source, counts),
        [*parts, Part.written(job.folder, SPLITS_FILE)],
        statistics.with_unread_tokens(**source.skipped_tokens),
        TokenizeResult(
            spans=located,
            spans_of_parts=ranges,
            spans_of_lists=[at for at, split in enumerate(splits) if split["lines_of_lists"]],
            tokenizer=_tokenizer_digest(job),
            marks=_cleaning_marks(job),
            **counts,
        ),
    )


def _open_source(job: Job) -> Source:
    if CLEANING in job.inputs:
        return open_cleaned(job)
    return open_source(job.settings.source, job.sources, job.engine, job.folder)


def _cleaning_marks(job: Job) -> list[int]:
    cleaned = job.inputs.get(CLEANING)
    return CleaningResult.of(cleaned.manifest).marks if cleaned else []


def _find_cached(job: Job, source: Source) -> dict[int, CachedSplit]:
    if not (splits := source.file_splits()):
        return {}
    alike = {
        "revision": TOKENIZE.revision,
        "settings": TOKENIZE.select(job.settings),
        "tokenizer": _tokenizer_digest(job),
    }
    return find_cached(job.folder.parent, alike, job.sources, splits, _cleaning_marks(job))


def _count_reused_files(source: Source, cached: Container[int]) -> int:
    splits = source.file_splits()
    read = {split.file for split in splits if split.number not in cached}
    return len({split.file for split in splits} - read)


def _statistics_by_split(results: list[Tokenized]) -> list[SplitStatistics]:
    by_split = {number: split for result in results for number, split in result.statistics.items()}
    empty = statistics_of(0, 0, None, Counter(), SplitGaps())  # Spark may skip an empty partition
    return [by_split.get(number, empty) for number in range(max(by_split, default=0) + 1)]


def _require_filled(results: list[Tokenized]) -> None:
    gaps = [
        (result.origins[number], gaps_of(split))
        for result in results
        for number, split in result.statistics.items()
    ]
    require_filled(gaps)


def _require_usual_lengths(splits: list[SplitStatistics], corpus_name: str) -> None:
    too_long = sum(split["tokens_too_long"] for split in splits)
    total = too_long + sum(split["tokens"] for split in splits)
    if is_most(too_long, total):
        raise InputError(
            f"{too_long:,} of the {total:,} tokens in {corpus_name} have over "
            f"{LONGEST_TOKEN} characters, and would be dropped",
            "check input.column and the tokenize settings",
        )


def _warn(counts: Mapping[str, int]) -> None:
    for name, warning in _WARNINGS.items():
        if counts[name]:
            log.warning(f"tokenize: {warning}", counts[name])


def _summary(source: Source, counts: Mapping[str, int]) -> str:
    origin = source.describe()
    if reused := counts["files"] - counts["files_tokenized"]:
        origin += f" ({counts['files_tokenized']:,} tokenized, {reused:,} reused)"
    documents, tokens = source.units
    return f"{origin}, {documents} {counts['documents']:,}, {tokens} {counts['tokens']:,}"


def _writer(job: Job) -> TokenWriter:
    settings = job.settings.tokenize
    if isinstance(job.settings.source, WideInput):  # each text is one line
        settings = settings.model_copy(update={"sentences": False})
    bytes_a_core = sum(map(text_size, job.sources)) / job.engine.capacity.cores
    may_compile = not job.sources or bytes_a_core >= _BYTES_A_CORE_TO_COMPILE  # a table has no size
    return TokenWriter(job.settings.source, settings, job.folder, pieces_folder(job), may_compile)


def _tokenizer_digest(job: Job) -> str | None:
    return WordPiece.read(folder).digest if (folder := pieces_folder(job)) else None


TOKENIZE = Stage(
    name="tokenize",
    summary="Split the corpus into tokens.",
    run=_tokenize,
    revision=7,
    settings=lambda settings: (*input_settings(settings), "tokenize"),
    reads=lambda settings: [*cleaning_stages(settings), *tokenizer_stages(settings)],
    reads_corpus=lambda _: True,
    disk=lambda sizes: (20 if sizes.settings.input.group_by else 2.8) * sizes.tokens,
)
