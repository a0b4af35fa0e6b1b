"""A new model is its own code and one line that lists it, also if it has its own stage."""

import json
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pydantic import Field

import wordkiln
from corpora import folder, topic_agreement
from wordkiln.config.model_settings import ModelSettings
from wordkiln.corpus.examples.distinct_ids import DistinctIds
from wordkiln.corpus.sources.files import read_raw_rows
from wordkiln.corpus.splits import plan_splits
from wordkiln.corpus.stage import Outcome, Stage
from wordkiln.families import MODELS
from wordkiln.storage.manifest import CorpusStatistics, DropCounts, StageResult
from wordkiln.storage.parquet import write_parquet
from wordkiln.storage.parts import Part, attempt_path
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.training.model import Loss, TrainedModel
from wordkiln.training.tables import Table
from wordkiln.workflow.stages import command_defaults


class IndexingSettings(ModelSettings):
    defaults: ClassVar = {"model.dim": 32, "train.learning_rate": 0.1}

    pull: float = Field(default=1, gt=0)
    """Scales each step."""


class RandomIndexing(TrainedModel):
    """A word's vector moves toward the mean of the fixed random vectors of its line's words."""

    settings_class = IndexingSettings

    def tables(self):
        size = (len(self.vocabulary), self.dim)
        return [Table("word", *size), Table("context", *size, spread=1)]

    def loss_limit(self):
        return 10

    def step(self, tables, chunk, rate, seed):
        loss = Loss()
        for line in chunk.known_words().to_arrow().to_pylist():
            error = tables["context"][line].mean(axis=0) - tables["word"][line]
            tables["word"][line] += rate * self.settings.pull * error
            loss += Loss(float(np.square(error).sum()), len(line))
        return loss


@pytest.fixture
def toy(monkeypatch):
    monkeypatch.setitem(MODELS, "indexing", f"{__name__}.RandomIndexing")
    return {"model.kind": "indexing", "model.dim": None}


def test_a_listed_model_trains_merges_exports_and_starts_warm(toy, run, output):
    run("export", toy | {"train.replicas": 2, "gates.require": "held_out.loss < 2"})
    assert wordkiln.load(output).vectors.shape == (80, 32)
    assert topic_agreement(wordkiln.load(output)) > 0.95

    warm = run("train", toy | {"train.warm_start": "current"})
    assert warm.manifest.counts["words_kept"] == 80


def test_a_new_models_own_settings_are_its_fingerprint(toy, run):
    trained = run("train", toy)
    assert run("train", toy, on=None).folder == trained.folder
    assert run("train", toy | {"model.pull": 0.5}).folder != trained.folder
    own = {name for name in trained.manifest.settings if name.startswith("model.")}
    assert own == {f"model.{key}" for key in IndexingSettings.model_fields}


def test_a_new_models_settings_are_checked_and_it_can_be_planned(toy, command, topics, output):
    plan = ["plan", "--input", topics, "--output", output, "--set", "model.kind=indexing"]
    assert command(*plan)[0] == 0
    assert "model.pull should be greater than 0" in command(*plan, "--set", "model.pull=0")[2]
    assert "did you mean model.pull?" in command(*plan, "--set", "model.pul=1")[2]


def test_a_new_revision_of_a_model_trains_it_again_and_no_other(toy, run, monkeypatch):
    trained, other = run("train", toy), run("train")
    monkeypatch.setattr(RandomIndexing, "revision", 1)
    assert run("train", toy).folder != trained.folder
    assert run("train", on=None).folder == other.folder


def test_contexts_with_ids_of_their_own_select_the_rows_of_their_table():
    vocabulary = Vocabulary(pa.array(list("abcde")), np.arange(5, 0, -1))
    ids = DistinctIds.of(np.int32([0, 2]), np.int32([1, 3, 4]))
    rows = RandomIndexing(IndexingSettings(), vocabulary).working_set(ids).rows
    assert (rows["word"].tolist(), rows["context"].tolist()) == ([0, 2], [1, 3, 4])


def stage_that_needs_pull(name):
    def run_stage(job):
        nothing = DropCounts(read=0)
        statistics = CorpusStatistics(documents=nothing, tokens=nothing)
        return Outcome(f"pull {job.settings.model.pull}", [], statistics, StageResult())

    return Stage(name, "Show the pull.", run_stage, 1, lambda _: ["model.pull"], lambda _: 0)


def test_a_familys_stage_refuses_a_model_without_its_keys(toy, run, monkeypatch):
    stage = stage_that_needs_pull("pulls")
    monkeypatch.setattr(RandomIndexing, "stages", (stage,))
    assert run("pulls", command_defaults(stage)).manifest.settings == {"model.pull": 1}
    with pytest.raises(wordkiln.InputError, match=r"pulls is no stage of cbow; .* indexing"):
        run("pulls", {"model.kind": "cbow"})


def test_a_stage_cannot_take_the_name_of_another(toy, run, monkeypatch):
    monkeypatch.setattr(RandomIndexing, "stages", (stage_that_needs_pull("pairs"),))
    with pytest.raises(ValueError, match="two stages have the name pairs"):
        run("pairs")


def copy_pairs(job):
    source, folder = job.settings.input, job.folder

    def task(splits):
        (split,), path = splits, attempt_path("pairs", ".parquet")
        ((rows, *_),) = read_raw_rows(split, 0, source, lambda name: name in ("query", "answer"))
        write_parquet(folder / path, rows)
        return Part.written(folder, path, examples=len(rows))

    parts = job.engine.map(task, plan_splits(job.sources, source))
    read = DropCounts(read=sum(part.examples for part in parts))
    return Outcome("copied", parts, CorpusStatistics(documents=read, tokens=read), StageResult())


def test_a_stage_may_read_records_with_several_columns_of_text(toy, run, tmp_path, monkeypatch):
    stage = Stage(
        name="copied_pairs",
        summary="Copy pairs of texts.",
        run=copy_pairs,
        revision=1,
        settings=lambda _: ["input.column"],
        disk=lambda _: 0,
        reads_corpus=lambda _: True,
    )
    monkeypatch.setattr(RandomIndexing, "stages", (stage,))
    pair = {"query": "Why?", "answer": "Because."}
    (tmp_path / "pairs.jsonl").write_text(json.dumps(pair | {"votes": 3}))
    settings = {"input.paths": str(tmp_path / "pairs.jsonl"), "input.column": "query"}

    copied = run(stage.name, settings)

    assert pq.read_table(folder(copied) / copied.manifest.parts[0].path).to_pylist() == [pair]
    assert run(stage.name, settings, on=None).folder == copied.folder
