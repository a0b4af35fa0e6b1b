"""The stage `teacher`. It runs a transformer on a sample of the corpus, and on each token alone.

This is slow, so a text is taken from an earlier result, or from an interrupted run, if it is there.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from wordkiln import extras
from wordkiln.arrays import Floats
from wordkiln.config.model_settings import ModelSettings
from wordkiln.config.settings import Settings
from wordkiln.corpus.files import input_settings
from wordkiln.corpus.sample import sample_lines
from wordkiln.corpus.stage import Job, Outcome, Sizes, Stage
from wordkiln.corpus.stages.cleaning import cleaning_stages, open_cleaned
from wordkiln.corpus.stages.wordpiece import WORDPIECE, pieces_folder
from wordkiln.engines.base import Engine
from wordkiln.errors import InputError
from wordkiln.models.text_tables.teacher_language import require_known_language
from wordkiln.models.text_tables.text_table import DistilledSettings
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import CorpusStatistics, DropCounts, StageResult, newest_artifacts
from wordkiln.storage.parquet import DamagedError, open_parquet
from wordkiln.storage.parts import Part, Use, attempt_path, pack
from wordkiln.storage.pretrained import Pretrained
from wordkiln.text.tokenizers import mark_sentences
from wordkiln.text.wordpiece import WordPiece
from wordkiln.vectors.encoders import transformer
from wordkiln.vectors.encoders.torch_threads import torch_threads
from wordkiln.vectors.encoders.transformer import Prompt
from wordkiln.vectors.formats.parquet import write_matrix

log = logging.getLogger(__name__)

# A small teacher takes some seconds for a task of either size.
_CHARACTERS_A_TASK = 200_000
_TOKENS_A_TASK = 4096
# ICU needs a capital letter after a full stop. Tokenized text has a space before it instead.
_SENTENCE_END = re.compile(r"[\r\n]|(?<= [.!?]) ")
_SHARE_FOR_LINES = 1 / 3  # below this, whole lines hardly improved search
_ARTIFACTS_SEARCHED = 3
_DISK_A_BYTE = 12
_FOLDERS: dict[Use, str] = {"examples": "texts", "tokens": "tokens"}


class TeacherResult(StageResult):
    teacher: str  # its name and revision
    prompt: Prompt
    texts: int
    texts_reused: int
    dimensions: int


class _Task(NamedTuple):
    use: Use
    number: int
    texts: list[str]
    earlier: list[Location]  # the files that hold some of them


def _run_teacher(job: Job) -> Outcome:
    folder = pieces_folder(job)
    assert job.pretrained
    assert folder
    texts, unit = _sample(job)
    pieces = WordPiece.read(folder)
    require_known_language(pieces, texts, job.pretrained.name, job.settings.input.name)
    tokens = pieces.tokens.to_pylist()
    runs: dict[Use, list[list[str]]] = {
        "examples": pack(texts, [*map(len, texts)], _CHARACTERS_A_TASK),
        "tokens": pack(tokens, [1] * len(tokens), _TOKENS_A_TASK),
    }
    tasks = []
    reused = 0
    for use, runs_of_use in runs.items():
        stored = _stored_texts(job, use)
        if use == "examples":
            reused = sum(text in stored for text in texts)
        for number, run in enumerate(runs_of_use):
            files = dict.fromkeys(stored[text] for text in run if text in stored)
            tasks.append(_Task(use, number, run, [*files]))
    log.info("teacher: %s reads %s texts", job.pretrained, f"{len(texts) - reused:,}")
    results = job.engine.map_gil_bound(
        _Teacher(job.pretrained, _prompt(job), job.folder), tasks, "teacher"
    )
    transformer.unload()  # on the embedded engine, the driver has run tasks too
    result = TeacherResult(
        teacher=str(job.pretrained),
        prompt=_prompt(job),
        texts=len(texts),
        texts_reused=reused,
        dimensions=results[0][1],
    )
    summary = f"texts {len(texts):,} ({reused:,} reused), tokens {len(tokens):,}"
    used = {"model.sample_unit": unit}
    statistics = CorpusStatistics(documents=DropCounts(read=len(texts)), tokens=DropCounts(read=0))
    return Outcome(summary, [part for part, _ in results], statistics, result, used)


def _prompt(job: Job) -> Prompt:
    return "query" if distilled_settings(job.settings.model).space == "teacher" else "document"


def _sample(job: Job) -> tuple[list[str], str]:
    """Choose the texts that the teacher reads, and their unit.

    Whole lines teach the vectors of those very documents. Sentences teach more about others.
    """
    model = distilled_settings(job.settings.model)
    markup = job.settings.tokenize.markup
    size = round(model.sample_mb * 2**20)
    lines, share = sample_lines(open_cleaned(job), size, markup)
    unit = model.sample_unit or ("line" if share >= _SHARE_FOR_LINES else "sentence")
    log.info("teacher: the sample has %.3g%% of the corpus, as %ss", 100 * share, unit)
    if unit == "line":
        return lines, unit
    sentences = _SENTENCE_END.split(mark_sentences("\n".join(lines)))
    return list(dict.fromkeys(filter(None, map(str.strip, sentences)))), unit


def _stored_texts(job: Job, use: Use) -> dict[str, Location]:
    """Find the file of each text that this teacher has read before."""
    stored: dict[str, Location] = {}
    for file in _earlier_files(job, use):
        with suppress(DamagedError, FileNotFoundError), open_parquet(file) as reader:
            stored |= dict.fromkeys(reader.read(["text"])["text"].to_pylist(), file)
    return stored


def _earlier_files(job: Job, use: Use) -> Iterator[Location]:
    """Yield this teacher's files of the latest finished runs, and of an interrupted one."""
    for artifact in newest_artifacts(job.folder.parent, _ARTIFACTS_SEARCHED):
        wanted = {
            "revision": TEACHER.revision,
            "teacher": str(job.pretrained),
            "prompt": _prompt(job),
        }
        recorded = {"revision": artifact.manifest.revision, **artifact.manifest.details}
        if wanted.items() <= recorded.items():
            yield from artifact.files_for(use)
    interrupted = (job.folder / _FOLDERS[use]).children()
    yield from (file for file in interrupted if file.name.startswith("part-"))


def read_vectors(file: Location) -> tuple[pa.StringArray, Floats]:
    """Read one of this stage's files."""
    with open_parquet(file) as reader:
        table = reader.read(use_threads=False)
    numbers = table["vector"].combine_chunks().flatten().to_numpy()
    return table["text"].combine_chunks(), numbers.reshape(len(table), -1)


@dataclass(frozen=True)
class _Teacher:
    """The stage's task. It embeds the texts that no earlier file has, and writes them all."""

    source: Pretrained
    prompt: Prompt
    folder: Location

    def __call__(self, task: _Task) -> tuple[Part, int]:
        known: dict[str, Floats] = {}
        for file in task.earlier:
            with suppress(DamagedError, FileNotFoundError):
                texts, vectors = read_vectors(file)
                known |= zip(texts.to_pylist(), vectors, strict=True)
        if new := [at for at, text in enumerate(task.texts) if text not in known]:
            known |= zip((task.texts[at] for at in new), self._embed(task, new), strict=True)
        vectors = np.stack([known[text] for text in task.texts])
        if not np.isfinite(vectors).all():
            raise InputError(f"{self.source.name} gives NaN or infinity", "choose another teacher")
        path = attempt_path(f"{_FOLDERS[task.use]}/part-{task.number:06d}", ".parquet")
        write_matrix(self.folder / path, "text", task.texts, vectors)
        part = Part.written(self.folder, path, use=task.use, examples=len(vectors))
        return part, vectors.shape[1]

    def _embed(self, task: _Task, places: Sequence[int]) -> Floats:
        model = transformer.load_once(self.source)
        if model.is_static:
            raise InputError(
                f"{self.source.name} is already a static table, so there is nothing to distil",
                "name a transformer, or give the table as train.warm_start of a contrastive model",
            )
        with torch_threads(1):
            if task.use == "tokens":
                return model.embed_ids(np.array(places, np.int32) + task.number * _TOKENS_A_TASK)
            return model.embed([task.texts[at] for at in places], self.prompt)


def distilled_settings(model: ModelSettings) -> DistilledSettings:
    """Return the settings with their own type, and refuse any other model."""
    if not isinstance(model, DistilledSettings):
        raise InputError(f"{model.kind} has no teacher", "set model.kind to distilled")
    return model


def _reads_corpus(settings: Settings) -> bool:
    distilled_settings(settings.model)  # refuses another model before any work
    return True


def _check(_: Settings, engine: Engine) -> None:
    """Require the transformer's library. Only the executors need it, so a task looks."""
    engine.map(partial(extras.require, feature="distilled"), ["sentence_transformers"])


def _disk(sizes: Sizes) -> float:
    model = distilled_settings(sizes.settings.model)
    sample_bytes = min(model.sample_mb * 2**20, 6 * sizes.tokens)
    return _DISK_A_BYTE * sample_bytes + 2 * sizes.table_bytes


TEACHER = Stage(
    name="teacher",
    summary="Run a transformer on a sample of the corpus.",
    run=_run_teacher,
    revision=3,
    settings=lambda settings: [
        *input_settings(settings),
        "model.teacher",
        "model.sample_mb",
        "model.sample_unit",
        "model.space",
        "tokenize.markup",
    ],
    reads=lambda settings: [*cleaning_stages(settings), WORDPIECE],
    reads_corpus=_reads_corpus,
    pretrained=lambda settings: Pretrained.find(distilled_settings(settings.model).teacher),
    check=_check,
    disk=_disk,
)
