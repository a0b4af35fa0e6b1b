"""The user's files to Parquet files of tokens, a row a line."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from wordkiln.config.settings import Settings
from wordkiln.errors import InputError
from wordkiln.parts import Part, attempt_path
from wordkiln.stages.stage import WORK, Job, Outcome, Stage, output_folder
from wordkiln.storage import Location, StoredFile
from wordkiln.text.files import TABLES, find_files
from wordkiln.text.reader import read_blocks
from wordkiln.text.spans import Span, plan_spans
from wordkiln.text.tokens import LONGEST_TOKEN, tokenize_block
from wordkiln.vectors.versions import VERSIONS, Current

log = logging.getLogger(__name__)

TOKENS = "tokens"


def _corpus_files(settings: Settings) -> list[StoredFile]:
    results = [output_folder(settings) / name for name in (WORK, VERSIONS, Current.file_name)]
    files = find_files(settings.input.paths, results)
    if not any(file.size for file in files):
        raise InputError(f"the corpus is empty: no text in {', '.join(settings.input.paths)}")
    plain = [file.location for file in files if file.location.suffix not in TABLES]
    if settings.input.id_column and plain:
        raise InputError(f"{plain[0]} is plain text, without columns; unset input.id_column")
    return files


@dataclass
class _Tokenized:
    """What a task made of its spans."""

    parts: list[Part] = field(default_factory=list)
    spans_of_parts: list[tuple[int, int]] = field(default_factory=list)  # first and last
    last_lines: dict[int, int] = field(default_factory=dict)  # by span
    counts: Counter[str] = field(default_factory=Counter)


def _tokenize(job: Job) -> Outcome:
    tasks = list(enumerate(plan_spans(job.sources, job.settings.input.encoding)))
    results = job.cluster.map(partial(_tokenize_spans, job.settings, job.folder), tasks, "tokenize")
    counts = Counter(files=len(job.sources), bytes=sum(file.size for file in job.sources))
    for result in results:
        counts.update(result.counts)
    if empty := counts["rows_without_text"]:
        log.warning("tokenize: skipped %d rows without text", empty)
    if too_long := counts["tokens_too_long"]:
        log.warning("tokenize: dropped %d tokens of over %d characters", too_long, LONGEST_TOKEN)
    if not counts["tokens"]:
        raise InputError(
            f"the corpus is empty: tokenize found no token in {', '.join(job.settings.input.paths)}"
            + ("; if it has text, try tokenize.kind" if counts["documents"] else "")
        )
    summary = "files {files:,}, documents {documents:,}, tokens {tokens:,}".format_map(counts)
    last_lines = {span: line for result in results for span, line in result.last_lines.items()}
    details = {
        "spans": list(_locate([span for _, spans in tasks for span in spans], last_lines)),
        "spans_of_parts": [spans for result in results for spans in result.spans_of_parts],
    }
    return Outcome(summary, [part for result in results for part in result.parts], counts, details)


def _locate(spans: Sequence[Span], last_lines: Mapping[int, int]) -> Iterator[tuple[int, int]]:
    """Each span's file, and the lines before it there, which its own task could not know."""
    file, before = -1, 0
    for span in spans:
        if span.start == 0:
            file, before = file + 1, 0
        yield file, before
        before += last_lines.get(span.number, 0)


def _tokenize_spans(
    settings: Settings, folder: Location, task: tuple[int, Sequence[Span]]
) -> _Tokenized:
    number, spans = task
    made = _Tokenized()
    for lines in read_blocks(spans, settings.input, made.counts):
        last = lines.group_by("span", use_threads=False).aggregate([("line", "max")]).to_pydict()
        made.last_lines.update(zip(last["span"], last["line_max"], strict=True))
        block, counts = tokenize_block(lines, settings.tokenize)
        made.counts.update(counts)
        if counts["tokens"]:
            path = attempt_path(f"{TOKENS}/part-{number:06d}-{len(made.parts):05d}", ".parquet")
            block.write(folder / path)
            made.parts.append(Part.written(folder, path, tokens=counts["tokens"]))
            made.spans_of_parts.append((min(last["span"]), max(last["span"])))
    return made


TOKENIZE = Stage(
    name="tokenize",
    summary="Split the corpus into tokens.",
    run=_tokenize,
    settings=lambda _: (
        "input.encoding",
        "input.column",
        "input.id_column",
        "input.quoted",
        "tokenize",
    ),
    sources=_corpus_files,
)
