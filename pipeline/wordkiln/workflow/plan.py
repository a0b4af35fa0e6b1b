"""What a run would do and need, worked out without Spark and without writing anything."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from wordkiln.config.settings import Settings
from wordkiln.config.size_rules import CorpusSize
from wordkiln.corpus.splits import text_size
from wordkiln.corpus.stage import Sizes
from wordkiln.corpus.stages.phrases import final_stages
from wordkiln.corpus.stages.token_files import TokensResult
from wordkiln.corpus.stages.tokenize import TOKENIZE
from wordkiln.corpus.stages.vocabulary import VOCABULARY, VocabularyResult
from wordkiln.storage.checksums import Checksums
from wordkiln.storage.layout import VERSIONS, WORK
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Manifest, newest_artifacts
from wordkiln.storage.stored_file import Listing
from wordkiln.text.vocabulary import FILLED_SIZE, LOWEST_MIN_COUNT, USUAL_MIN_COUNT, Vocabulary
from wordkiln.training.checkpoint import Checkpoint, FitResult
from wordkiln.training.footprint import estimate_footprint
from wordkiln.training.model import build_model
from wordkiln.training.stage import TRAIN, examples_stage
from wordkiln.vectors.versions.publications import read_pointer
from wordkiln.vectors.versions.version import Lineage, Version
from wordkiln.workflow.chosen_settings import choose
from wordkiln.workflow.cluster_needs import ClusterNeeds, cluster_needs
from wordkiln.workflow.configuration import require_effect
from wordkiln.workflow.evaluate import Evaluation
from wordkiln.workflow.export import EXPORT
from wordkiln.workflow.fingerprints import Target, Targets, survey
from wordkiln.workflow.publication.registry import Registry
from wordkiln.workflow.resource_checks import workload_of

log = logging.getLogger(__name__)

# Of English text. By Heaps' law, the words that occur m times in N tokens grow as about √(N / m).
_BYTES_A_TOKEN = 6
_HEAPS_FACTOR = 46
_HEAPS_POWER = 0.49
_LETTERS_A_WORD = 7
_LETTERS = 12  # so that synthetic words share n-grams about as real ones do
_MOST_NAMED = 3
_LONGEST_LIST = 10
_BERT_TOKENS = 30_522


@dataclass(frozen=True)
class Step:
    stage: str
    runs: bool
    why: str
    disk_bytes: int  # added by this step


@dataclass(frozen=True)
class Forecast:
    steps: list[Step]
    tokens: int
    words: int
    counted: bool  # otherwise tokens and words are estimates
    chosen: dict[str, Any]  # the settings that follow those two
    replicas: int
    replica_bytes: int
    task_bytes: int
    round_bytes: int  # read and written
    free_bytes: int | None
    rounds: int
    working_set_rows: int
    model_rows: int
    cluster: ClusterNeeds


def forecast(settings: Settings) -> Forecast:
    require_effect(settings, EXPORT)
    evaluation = Evaluation(settings)
    folder = Registry.of(settings)
    folder.state()  # refuses what `run` would
    output = folder.location
    checksums = Checksums(output, reads_new_files=False)
    targets = survey(EXPORT, settings.with_table_version(), checksums)
    vocabulary, counted = _vocabulary(settings, targets, output)
    tokens = int(vocabulary.counts.sum()) + vocabulary.unknown_tokens
    size = CorpusSize(tokens, len(vocabulary))
    chosen = choose(settings, settings.size_rules, size, targets[TRAIN].base_model)
    if trained := targets[TRAIN].artifact or targets[EXPORT].artifact:
        chosen = trained.manifest.chosen
    elif settings.input.table and not counted:  # its size is unknown
        chosen = {}
    settings = settings.with_values(chosen)
    examples = targets[examples_stage(settings)].artifact
    model = build_model(settings.model, vocabulary, examples.folder if examples else None)
    if counted:
        model.check()
    workload = workload_of(model, settings, examples)
    replicas = _replicas(settings, targets[TRAIN], output)
    needs = estimate_footprint(model, settings.train, settings.export, replicas, workload)
    sizes = Sizes(settings, vocabulary, tokens, needs.tables, needs.checkpoints, needs.version)
    steps = []
    for stage, target in targets.items():
        disk_bytes = round(stage.disk(sizes)) if target.runs else 0
        steps.append(Step(stage.name, target.runs, _why(target, output), disk_bytes))
    made = targets[EXPORT].artifact
    if made and not evaluation.is_recorded_in(Version(made.folder, made.manifest)):
        steps.append(Step("evaluate", True, "the scores or the report are out of date", 0))
    return Forecast(
        steps=steps,
        tokens=tokens,
        words=len(vocabulary),
        counted=counted,
        chosen=chosen,
        replicas=needs.replicas,
        replica_bytes=needs.replica,
        task_bytes=needs.task,
        round_bytes=needs.round_traffic,
        free_bytes=output.free_bytes(),
        rounds=needs.rounds,
        working_set_rows=needs.working_rows,
        model_rows=sum(table.rows for table in model.estimated_tables),
        cluster=cluster_needs(model, settings.train, workload, needs),
    )


def _why(target: Target, output: Location) -> str:
    if not target.runs:
        return "up to date" if target.artifact else "no later stage needs it"
    if target.damaged:
        return f"{target.damaged} is missing or damaged"
    if checkpoint := Checkpoint.read(target.work_folder(output)):
        return f"resumes after round {len(checkpoint.history)}"
    last = _last_result(target, output)
    reasons = _differences(last, target.identity) if last else ["no earlier result"]
    if target.base_model:
        verb = "aligns to" if target.stage.makes_version else "starts from"
        reasons.append(f"{verb} {target.base_model.location.name}")
    return "; ".join(reasons or ["it was built on other vectors"])


def _last_result(target: Target, output: Location) -> Manifest | None:
    """Find the stage's result that the current version used, or else its newest."""
    folder = output / VERSIONS if target.stage.makes_version else output / WORK / target.stage.name
    if pointer := read_pointer(output):
        current = output / VERSIONS / pointer.version
        lineage = Lineage.read(current)
        if record := lineage.stages.get(target.stage.name) if lineage else None:
            result = current if target.stage.makes_version else folder / record.fingerprint
            if manifest := Manifest.read(result):
                return manifest
    return next((artifact.manifest for artifact in newest_artifacts(folder, 1)), None)


def _differences(last: Manifest, now: Mapping[str, Any]) -> list[str]:
    before = Listing(last.sources, last.checksums)
    files = Listing(now["sources"], now["checksums"]).changes_since(before)
    counts = {how: len(paths) for how, paths in files.items()}
    reasons = [f"{n:,} file{'s' * (n > 1)} {how}" for how, n in counts.items() if n]
    changed = [
        f"{name} was {_brief(last.chosen.get(name, last.settings[name]))}"
        for name, value in now["settings"].items()
        if last.settings.get(name, value) != value
    ]
    reasons += changed[:_MOST_NAMED] + ["more settings differ"] * (len(changed) > _MOST_NAMED)
    # Which settings `train` records depends on the model. Other stages gain them only by upgrades.
    has_new_settings = last.stage != "train" and now["settings"].keys() > last.settings.keys()
    is_revised = last.revision != now["revision"] or has_new_settings or not last.input
    if inputs := [name for name, key in now["inputs"].items() if last.inputs.get(name) != key]:
        reasons.append(f"reads another result of {', '.join(inputs)}")
    return reasons + ["wordkiln changed it"] * is_revised


def _brief(value: object) -> str:
    is_long = isinstance(value, list) and len(value) > _LONGEST_LIST
    return "another list" if is_long else "unset" if value is None else str(value)


def _vocabulary(settings: Settings, targets: Targets, output: Location) -> tuple[Vocabulary, bool]:
    """The real vocabulary if it exists, or else a synthetic one. The flag says which."""
    if artifact := targets[VOCABULARY].artifact:
        return Vocabulary.read(artifact.folder), True
    tokens = _estimate_tokens(settings, targets, output)
    min_count = settings.vocabulary.min_count or USUAL_MIN_COUNT
    factor: float = _HEAPS_FACTOR
    last = _last_result(targets[VOCABULARY], output)
    # A result of an earlier revision may lack fields.
    if last and last.revision == VOCABULARY.revision:
        earlier = VocabularyResult.of(last)
        if earlier.words != last.settings["vocabulary.max_size"]:
            is_full = earlier.words >= FILLED_SIZE
            by_default = min(earlier.lowest_count, USUAL_MIN_COUNT) if is_full else LOWEST_MIN_COUNT
            frequent = earlier.tokens / (last.settings["vocabulary.min_count"] or by_default)
            factor = earlier.words / frequent**_HEAPS_POWER
    size = min(factor * (tokens / min_count) ** _HEAPS_POWER, tokens / min_count)
    if settings.vocabulary.min_count is None:
        size = max(size, min(factor * (tokens / LOWEST_MIN_COUNT) ** _HEAPS_POWER, FILLED_SIZE))
    if settings.tokenize.kind == "wordpiece":
        size = _BERT_TOKENS if settings.tokenizer_model else settings.tokenize.pieces
    return _synthetic(max(2, int(min(size, settings.vocabulary.max_size or size))), tokens), False


def _estimate_tokens(settings: Settings, targets: Targets, output: Location) -> float:
    if final := targets[final_stages(settings)[-1]].artifact:
        return TokensResult.of(final.manifest).tokens
    tokenize = targets[TOKENIZE]
    tokens = sum(map(text_size, tokenize.sources)) / _BYTES_A_TOKEN
    if last := tokenize.artifact.manifest if tokenize.artifact else _last_result(tokenize, output):
        stored = sum(file.size for file in tokenize.sources)
        earlier = last.counts["bytes"]  # a result of an earlier revision lacks other fields
        tokens = last.counts["tokens"] * (stored / earlier if stored and earlier else 1)
    elif settings.input.table:
        unknown = (
            "the size of %s is unknown until the vocabulary stage has run, so the sizes are void"
        )
        log.warning(f"plan: {unknown}", settings.input.name)
    return tokens


def _synthetic(size: int, tokens: float) -> Vocabulary:
    """Random words, with Zipf's frequencies."""
    letters = np.random.default_rng(0).integers(_LETTERS, size=(size, _LETTERS_A_WORD), dtype="u1")
    words = pa.array((letters + ord("a")).view(f"S{_LETTERS_A_WORD}").ravel()).cast(pa.string())
    shares = 1 / np.arange(1, size + 1)
    counts = np.maximum(tokens * shares / shares.sum(), 1).astype(np.int64)
    return Vocabulary(pa.concat_arrays(getattr(words, "chunks", [words])), counts)


def _replicas(settings: Settings, train: Target, output: Location) -> int:
    """Only a running Spark knows the cluster, so an unset count is taken from the last run."""
    if settings.train.replicas:
        return settings.train.replicas
    if checkpoint := Checkpoint.read(train.work_folder(output)):
        return checkpoint.plan.replicas
    last = _last_result(train, output)
    plan = FitResult.of(last).plan if last else None
    return plan.replicas if plan else 1
