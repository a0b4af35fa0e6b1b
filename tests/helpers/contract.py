"""What every model must do. A model's test class inherits this, and sets `settings`."""

import json
import logging
import shutil
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest

import wordkiln
from corpora import folder, topic_agreement
from faults import DiesInRound, Killed, RunsTasksTwice


@pytest.mark.parametrize("replicas", [1, 3])
class ModelContract:
    settings: ClassVar[dict] = {}

    @pytest.fixture
    def fit(self, run, replicas):
        def run_model(stage="export", changes=None, **options):
            values = self.settings | {"train.replicas": replicas} | (changes or {})
            return run(stage, values, **options)

        return run_model

    def test_loss_falls_and_planted_topics_separate(self, fit, output):
        threaded = {"train.threads": 2}
        version = fit("export", threaded)
        losses = [record["loss"] for record in fit("train", threaded).manifest.details["history"]]
        held_out = json.loads((folder(version) / "metrics.json").read_text())["held_out"]

        assert losses[-1] < losses[0]
        assert 0 < held_out["loss"] < losses[0]
        assert topic_agreement(wordkiln.load(output)) > 0.95

    @pytest.fixture
    def small_corpus(self, topics, tmp_path):
        """Every fourth line. That still gives each replica several chunks and rounds."""
        if topics.is_dir():
            return topics
        sample = tmp_path / f"sample{topics.suffix}"
        sample.write_text("\n".join(topics.read_text().splitlines()[::4]) + "\n")
        return sample

    def test_a_resumed_or_retried_run_equals_an_uninterrupted_one(
        self, fit, small_corpus, output, cluster, caplog
    ):
        short = {"input.paths": str(small_corpus), "train.epochs": 2}

        def export(**options):
            try:
                return folder(fit("export", short, **options))
            except wordkiln.RefusedError as refusal:  # so short a run may learn too little
                return Path(refusal.result.path)

        def vectors_then_forget(version):
            content = [file.read_bytes() for file in sorted(version.rglob("*.parquet"))]
            assert content
            shutil.rmtree(output / "versions")
            shutil.rmtree(output / "stages" / "train")
            return content

        expected = vectors_then_forget(export())

        with pytest.raises(Killed):
            export(on=DiesInRound(cluster, 2))
        with caplog.at_level(logging.INFO, "wordkiln"):
            assert vectors_then_forget(export()) == expected
        assert "resuming after round 1" in caplog.text

        retrying = RunsTasksTwice(cluster)
        version = export(on=retrying)
        assert retrying.lost
        assert not retrying.leftovers
        assert vectors_then_forget(version) == expected

    def test_more_replicas_than_sentences_give_bounded_vectors(self, fit, tmp_path, replicas):
        corpus = tmp_path / "three.txt"
        corpus.write_text(("t0w0 t0w1 t0w2 t0w3 " * 100 + "\n") * 3)
        changes = {"input.paths": str(corpus), "train.replicas": 32 * replicas, "train.epochs": 4}

        vectors = wordkiln.load(folder(fit("export", changes))).vectors

        assert 0 < np.linalg.norm(vectors, axis=1).max() < 20
