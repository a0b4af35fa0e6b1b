"""Each model takes its own keys. A key that would have no effect is an error."""

import json

import pytest

import wordkiln
from wordkiln.families import MODELS

# For each model, a key of other models, a valid value of it, and the models that take it.
FOREIGN_KEYS = {
    "skipgram": ("model.teacher", "nobody/nothing", "distilled"),
    "cbow": ("model.buckets", 100, "fasttext, classifier"),
    "fasttext": ("model.x_max", 10, "glove"),
    "glove": ("model.negatives", 5, "skipgram, cbow, fasttext, doc2vec, nplm"),
    "doc2vec": ("model.hidden", 8, "nplm"),
    "nplm": ("model.subsample", 0, "skipgram, cbow, fasttext, doc2vec"),
    "elmo": ("model.architecture", "dm", "doc2vec"),
    "count": ("model.singular_power", 1, "svd"),
    "tfidf": ("model.cells", 300, "elmo"),
    "svd": ("model.base_weighting", "sif", "distilled, contrastive"),
    "distilled": ("model.temperature", 1, "contrastive"),
    "contrastive": ("model.sample_mb", 1, "distilled"),
    "classifier": ("model.x_max", 10, "glove"),
}
TRAINED = "skipgram, cbow, fasttext, glove, doc2vec, nplm, elmo, distilled, contrastive, classifier"
SMALL = {"run.engine": "local", "model.dim": 8, "train.epochs": 1, "train.threads": 1}


def refusal(output, corpus, values):
    """Return the message of a run that is refused before any stage has written."""
    with pytest.raises(wordkiln.InputError) as error:
        wordkiln.OutputFolder(output).run(corpus, {"run.engine": "local"} | values)
    assert not (output / "stages").exists()
    return str(error.value)


@pytest.mark.parametrize("kind", MODELS)
def test_a_key_of_other_models_is_an_error_that_names_them(output, topics, kind):
    key, value, takers = FOREIGN_KEYS[kind]

    message = refusal(output, topics, {"model.kind": kind, key: value})

    assert message.startswith(f"{key} has no effect on {kind}, and is only for {takers};")


@pytest.mark.parametrize(
    ("kind", "key", "value", "takers"),
    [
        ("glove", "pairs.stored", True, "skipgram, cbow, fasttext"),
        ("skipgram", "cooccurrence.symmetric", False, "glove, count, tfidf, svd"),
        ("fasttext", "export.vector", "sum", "skipgram, cbow, glove, svd"),
        ("svd", "train.epochs", 3, TRAINED),
        ("cbow", "input.positive_column", "answer", "contrastive"),
    ],
)
def test_a_key_without_effect_in_another_section_is_an_error_that_names_its_models(
    output, topics, kind, key, value, takers
):
    message = refusal(output, topics, {"model.kind": kind, key: value})

    assert message.startswith(f"{key} has no effect on {kind}, and is only for {takers};")


@pytest.fixture
def sweep(output, topics, tmp_path):
    rated = tmp_path / "rated.txt"
    rated.write_text("t0w0 t0w1 9\nt0w0 t1w0 1\nt2w2 t2w3 8\n")

    def run_sweep(values, grid):
        settings = SMALL | {"evaluation.similarity": str(rated)} | values
        return wordkiln.OutputFolder(output).sweep(topics, settings, grid=grid)

    return run_sweep


def test_a_sweep_over_kinds_gives_each_model_its_own_keys(sweep, output):
    given = {"model.negatives": 3, "model.x_max": 7, "model.singular_power": 1}

    trials = sweep(given, {"model.kind": ["skipgram", "glove", "svd"]})["trials"]

    assert all(trial["score"] is not None for trial in trials)
    taken = {}
    for manifest in output.glob("stages/train/*/manifest.json"):
        recorded = json.loads(manifest.read_text())["settings"]
        taken[recorded["model.kind"]] = {key: recorded[key] for key in given if key in recorded}
    assert taken == {
        "skipgram": {"model.negatives": 3},
        "glove": {"model.x_max": 7},
        "svd": {"model.singular_power": 1},
    }


def test_a_sweep_refuses_a_key_that_none_of_its_models_takes(sweep, output):
    with pytest.raises(wordkiln.InputError, match=r"model\.buckets has no effect .* for fasttext"):
        sweep({"model.buckets": 100}, {"model.kind": ["skipgram", "glove"]})
    assert not (output / "stages").exists()
