"""A family gives its own serving by writing `serve.py`, and every way to open a model uses it."""

import json
import pickle
import shutil
import sys
from textwrap import dedent

import numpy as np
import pyarrow.parquet as pq
import pytest

import wordkiln
from manifests import list_as_it_is
from stored import RELEASED
from wordkiln.families import MODELS

MODEL = """
    import json

    from wordkiln.corpus.stage import Outcome, Stage
    from wordkiln.corpus.stages.vocabulary import VOCABULARY
    from wordkiln.models.word2vec.model import SkipGram
    from wordkiln.storage.manifest import StageResult
    from wordkiln.storage.parts import Part
    from wordkiln.text.vocabulary import Vocabulary


    def write_boosts(job):
        words = Vocabulary.read(job.inputs[VOCABULARY].folder).words.to_pylist()
        boosts = [3 if word.startswith("t0") else 1 for word in words]
        (job.folder / "boosts.json").write_text(json.dumps(boosts))
        parts = [Part.checksummed(job.folder, "boosts.json")]
        return Outcome("boosted", parts, job.inputs[VOCABULARY].manifest.account, StageResult())


    BOOSTS = Stage(
        name="boosts",
        summary="Choose the words that count more.",
        run=write_boosts,
        revision=1,
        settings=lambda _: [],
        reads=lambda _: [VOCABULARY],
        disk=lambda _: 0,
        version_files=("boosts.json",),
    )


    class Boosted(SkipGram):
        stages = (BOOSTS,)
"""
SERVE = """
    import json
    from dataclasses import dataclass
    from functools import partial

    import numpy as np

    from wordkiln.vectors.prediction import ItemPredictor
    from wordkiln.vectors.serving import Serving


    def serve(model):
        boosts = np.array(json.loads(model.read_file("boosts.json")), np.float32)
        return Serving(
            composer=Ones(model.settings["model"]["dim"]),
            text_vector=partial(boosted_sum, boosts),
            read_predictor=partial(by_boost, boosts),
        )


    @dataclass
    class Ones:
        dim: int

        def compose(self, words):
            return np.array([[word.startswith("new")] * self.dim for word in words], np.float32)


    def boosted_sum(boosts, tokens):
        return np.where(tokens.rows >= 0, boosts[tokens.rows], 1) @ tokens.vectors


    def by_boost(boosts):
        inputs = np.zeros((len(boosts), 1), np.float32)
        return ItemPredictor(np.column_stack([inputs, boosts]), inputs)
"""
LOCAL = {"run.engine": "local"}


@pytest.fixture
def family(tmp_path, monkeypatch):
    """Write a family's folder, and list its model."""
    package = tmp_path / "code" / "boosted"
    package.mkdir(parents=True)
    for name, code in {"__init__": "", "model": MODEL, "serve": SERVE}.items():
        (package / f"{name}.py").write_text(dedent(code))
    monkeypatch.syspath_prepend(package.parent)
    monkeypatch.setitem(MODELS, "boosted", "boosted.model.Boosted")
    yield {"model.kind": "boosted"}
    for name in ("boosted", "boosted.model", "boosted.serve"):
        sys.modules.pop(name, None)


def test_a_familys_serve_gives_text_vectors_unknown_words_and_recommendations(
    family, run, output, tmp_path
):
    run("export", family)
    vectors = wordkiln.load(output)
    text = "t0w1 t1w1 newer unheard"
    expected = 3 * vectors["t0w1"] + vectors["t1w1"] + 1
    expected /= np.linalg.norm(expected)

    assert vectors["newer"].tolist() == [1] * 16
    assert vectors.embed(text) == pytest.approx(expected, abs=1e-6)
    assert not vectors.embed("unheard").any()
    assert all(item.startswith("t0") for item, _ in vectors.recommend("t1w1", 5))
    for other in (pickle.loads(pickle.dumps(vectors)), wordkiln.load(output, mmap=True)):
        assert np.array_equal(other.embed(text), vectors.embed(text))

    (tmp_path / "texts.txt").write_text(text)
    wordkiln.embed_all(output, tmp_path / "embedded", tmp_path / "texts.txt", settings=LOCAL)
    (embedded,) = pq.read_table(tmp_path / "embedded")["vector"].to_pylist()
    assert embedded == pytest.approx(expected, abs=1e-6)

    (boosts,) = output.glob("versions/*/boosts.json")
    boosts.write_text(boosts.read_text().replace("3", "4"))
    with pytest.raises(wordkiln.InputError, match=r"boosts\.json is damaged or replaced"):
        wordkiln.load(output)


def test_a_sweep_scores_a_family_as_its_version_is_scored(family, topics, output, tmp_path):
    pairs = [f"t0w{n} t1w{n}\tt{n % 3}w1 t2w{n}\t{n % 4}\n" for n in range(12)]
    (tmp_path / "rated.tsv").write_text("".join(pairs))
    settings = family | LOCAL | {"model.subsample": 0, "train.epochs": 1, "train.threads": 1}
    settings |= {"input.paths": topics, "evaluation.sentences": tmp_path / "rated.tsv"}
    folder = wordkiln.OutputFolder(output)

    swept = folder.sweep(None, settings, grid={"model.dim": [8]})
    exported = folder.run(None, settings | {"model.dim": 8})

    scores = swept["trials"][0]["metrics"]["sentences"]["rated"]
    assert scores == pytest.approx(exported.metrics["sentences"]["rated"])


def test_a_version_of_an_unknown_kind_loads_as_plain_vectors(tmp_path):
    shutil.unpack_archive(RELEASED / "format-2.zip", tmp_path)
    (version,) = tmp_path.glob("skipgram/versions/*")
    expected = wordkiln.load(version).embed("t0w1 t1w1")
    settings = json.loads((version / "settings.json").read_text())
    settings["model"]["kind"] = "newer"
    (version / "settings.json").write_text(json.dumps(settings))
    list_as_it_is(version, "settings.json")

    vectors = wordkiln.load(version)

    assert np.array_equal(vectors.embed("t0w1 t1w1"), expected)
    with pytest.raises(wordkiln.InputError, match="a newer model has no output row"):
        vectors.recommend("t0w1")
