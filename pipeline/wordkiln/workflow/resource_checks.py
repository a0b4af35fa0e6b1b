"""Refuses, as soon as the vocabulary is known, a model that would not fit or would not learn."""

import math
import os
from contextlib import suppress
from pathlib import Path

from wordkiln.config.settings import Settings
from wordkiln.corpus.examples.sentences import chunk_tokens
from wordkiln.corpus.stage import Artifacts
from wordkiln.corpus.stages.vocabulary import VOCABULARY, VocabularyResult
from wordkiln.engines.base import Engine
from wordkiln.errors import InputError
from wordkiln.storage.layout import WORK
from wordkiln.storage.manifest import Artifact
from wordkiln.training.checkpoint import Checkpoint
from wordkiln.training.duration import ALWAYS_FITS, choose_replicas
from wordkiln.training.footprint import Footprint, estimate_footprint
from wordkiln.training.model import Model, is_trained
from wordkiln.training.model_source import ModelSource
from wordkiln.training.planner import Workload, vocabulary_bytes
from wordkiln.training.stage import TRAIN, examples_stage

WORKER_BYTES = 600 << 20  # a worker's Python, its libraries and its buffers
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def workload_of(model: Model, settings: Settings, examples: Artifact | None) -> Workload:
    """Return the size of the stored examples, or else an estimate."""
    if examples:
        return Workload.of(examples_stage(settings).examples(examples).passes[0])
    tokens = int(model.vocabulary.counts.sum())
    return Workload(tokens, math.ceil(tokens / chunk_tokens(tokens)))


def require_trainable(settings: Settings, artifacts: Artifacts, engine: Engine) -> None:
    train = settings.train
    capacity = engine.capacity
    if is_trained(settings.model):  # before any work, as the cluster's size may be unknown
        most_replicas = train.replicas or capacity.replicas
        _ = train.threads or capacity.threads(most_replicas)
    if encoded := artifacts.get(VOCABULARY):
        model = ModelSource.of(settings.model, artifacts).open()
        model.check()
        if settings.run.lone_words == "stop":
            _require_contexts(model, settings, VocabularyResult.of(encoded.manifest))
        size = workload_of(model, settings, artifacts.get(examples_stage(settings)))
        replicas = 1
        if is_trained(settings.model):
            replicas = choose_replicas(model, train, size, capacity)
        needs = estimate_footprint(model, train, settings.export, replicas, size)
        _require_memory(model, settings, needs, engine)
        _require_disk(settings, needs)


def _require_contexts(model: Model, settings: Settings, counted: VocabularyResult) -> None:
    if 2 * (alone := model.unlearnable_words(counted)) > counted.words:
        raise InputError(
            f"{alone:,} of the {counted.words:,} words in {settings.input.name} never stand beside "
            f"another, so {settings.model.kind} would learn nothing about them. Most likely each "
            "line or row holds one item",
            "give a document, paragraph or basket a line, set input.group_by for a table of "
            "events, check input.column and the tokenize settings, or lower vocabulary.min_count; "
            "run.lone_words = allow trains anyway",
        )


def _require_memory(model: Model, settings: Settings, needs: Footprint, engine: Engine) -> None:
    train = settings.train
    capacity = engine.capacity
    needed = needs.task
    threads = train.threads or (capacity.threads(needs.replicas) if needs.replicas > 1 else 1)
    at_once = capacity.replicas_an_executor(needs.replicas, threads)
    together = at_once * needs.replica
    besides = ""
    if train.memory_mb:
        limit = train.memory_mb * 2**20
        limited_by = "train.memory_mb allows"
        together = 0
    elif max(needed, together) <= ALWAYS_FITS:
        return
    elif memory := capacity.python_memory:
        limit = memory.for_data(vocabulary_bytes(model))
        limited_by = f"{memory.setting} allows"
        besides = f", besides {_megabytes(memory.allowed - limit)} for Python's workers themselves"
    else:
        limit = engine.map(_machine_memory, [None])[0]
        limited_by = "an executor's machine has"
    subject = f"{settings.model.kind} on {len(model.vocabulary):,} words in {model.dim:,}"
    allowance = f"{limited_by} {limit // 2**20:,} MB{besides}"
    if max(needed, together) <= limit:
        return
    sharing = at_once if together > limit else 1
    # Detected memory must not change the model, so the user has to set the limit.
    if not train.memory_mb and needs.least_task <= (fits := limit // sharing - WORKER_BYTES):
        advice = (
            f"set train.memory_mb = {math.ceil(fits / 2**20)}, which shortens the rounds to fit"
        )
    elif needed <= limit:
        advice = "lower train.replicas, or raise train.threads"
    else:
        size = workload_of(model, settings, examples=None)
        without_matrix = estimate_footprint(model, train, settings.export, needs.replicas, size)
        by_matrix = needed > 2 * without_matrix.task
        advice = f"lower vocabulary.max_size or {'model.window' if by_matrix else 'model.dim'}"
        if train.memory_mb:
            advice += f", or raise train.memory_mb to {math.ceil(needed / 2**20)}"
    need = f"{_megabytes(together)} for the {at_once} replicas that share an executor"
    need = f"{_megabytes(needed)} in one task" if needed > limit else need
    raise InputError(f"{subject} dimensions needs about {need}, and {allowance}", advice)


def _require_disk(settings: Settings, needs: Footprint) -> None:
    """Space is needed first for the checkpoints, and then for the model and its version."""
    output = settings.output.location
    if (free := output.free_bytes()) is None:
        return
    needed = max(needs.checkpoints, needs.tables + needs.staging + needs.version)
    for folder in (output / WORK / TRAIN.name).children():
        if (folder / Checkpoint.file_name).exists():  # a run that resumes already has this space
            free += sum(folder.file_sizes().values())
    if needed > free:
        raise InputError(
            f"training and its version need about {_megabytes(needed)} in {output}, which has "
            f"{free // 2**20:,} MB free",
            "free some space, or cut export.formats, train.replicas, vocabulary.max_size or "
            "model.dim",
        )


def _megabytes(size: float) -> str:
    return f"{math.ceil(size / 2**20):,} MB"


def _machine_memory(_: None) -> int:
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for file in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no container, or one without a limit
            limits.append(int(Path(file).read_text()))
    return min(limits)
