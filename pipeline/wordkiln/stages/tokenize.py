"""Text files to Parquet files of tokens, a row a line."""

import logging
from collections import Counter
from collections.abc import Sequence
from functools import partial

from wordkiln.config.settings import Settings
from wordkiln.errors import InputError
from wordkiln.parts import Part, attempt_path
from wordkiln.stages.stage import WORK, Job, Outcome, Stage, output_folder
from wordkiln.storage import Location, StoredFile
from wordkiln.text.files import find_files
from wordkiln.text.reader import Span, plan_spans, read_blocks
from wordkiln.text.tokenizers import make_tokenizer
from wordkiln.text.tokens import LONGEST_TOKEN, tokenize_block
from wordkiln.vectors.versions import VERSIONS, Current

log = logging.getLogger(__name__)

TOKENS = "tokens"


def _corpus_files(settings: Settings) -> list[StoredFile]:
    results = [output_folder(settings) / name for name in (WORK, VERSIONS, Current.file_name)]
    files = find_files(settings.input.paths, results)
    if not any(file.size for file in files):
        raise InputError(f"the corpus is empty: no text in {', '.join(settings.input.paths)}")
    return files


def _tokenize(job: Job) -> Outcome:
    tasks = list(enumerate(plan_spans(job.sources, job.settings.input.encoding)))
    results = job.cluster.map(partial(_tokenize_spans, job.settings, job.folder), tasks, "tokenize")
    counts = Counter(files=len(job.sources), bytes=sum(file.size for file in job.sources))
    for _, task_counts in results:
        counts.update(task_counts)
    if too_long := counts["tokens_too_long"]:
        log.warning("tokenize: dropped %d tokens of over %d characters", too_long, LONGEST_TOKEN)
    if not counts["tokens"]:
        raise InputError(
            f"the corpus is empty: tokenize found no token in {', '.join(job.settings.input.paths)}"
            + ("; if it has text, try tokenize.kind" if counts["documents"] else "")
        )
    summary = "files {files:,}, documents {documents:,}, tokens {tokens:,}".format_map(counts)
    return Outcome(summary, [part for parts, _ in results for part in parts], counts)


def _tokenize_spans(
    settings: Settings, folder: Location, task: tuple[int, Sequence[Span]]
) -> tuple[list[Part], Counter[str]]:
    number, spans = task
    tokenizer = make_tokenizer(settings.tokenize)
    parts: list[Part] = []
    counts: Counter[str] = Counter()
    for text in read_blocks(spans, settings.input.encoding):
        block, block_counts = tokenize_block(text, tokenizer)
        counts.update(block_counts)
        if block_counts["tokens"]:
            path = attempt_path(f"{TOKENS}/part-{number:06d}-{len(parts):05d}", ".parquet")
            block.write(folder / path)
            parts.append(Part.written(folder, path, tokens=block_counts["tokens"]))
    return parts, counts


TOKENIZE = Stage(
    name="tokenize",
    summary="Split the corpus into tokens.",
    run=_tokenize,
    settings=lambda _: ("input.encoding", "tokenize"),
    sources=_corpus_files,
)
