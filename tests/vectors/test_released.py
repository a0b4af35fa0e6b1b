"""The folders that each release stored still open, and give the same answers."""

import json
import shutil

import numpy as np
import pytest

import wordkiln
from faults import flip_a_bit
from stored import CASES, MODELS, RELEASED, TEXT_MODELS, answers, train
from wordkiln.storage.manifest import FORMAT_VERSION


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path):
    shutil.unpack_archive(RELEASED / f"format-{request.param}.zip", tmp_path)
    return tmp_path


@pytest.mark.parametrize("kind", MODELS)
def test_a_stored_model_gives_the_answers_that_it_gave(stored, kind):
    require_the_same_answers(stored, kind)


@pytest.mark.parametrize("kind", TEXT_MODELS)
def test_a_stored_table_for_texts_gives_its_answers_and_can_be_trained_on(tmp_path, kind):
    shutil.unpack_archive(RELEASED / "format-2-texts.zip", tmp_path)
    require_the_same_answers(tmp_path, kind)
    warm = {"train.warm_start": str(tmp_path / kind)}
    new = train("contrastive", tmp_path / "pairs.csv", tmp_path / "new", warm)
    assert set(wordkiln.load(str(new.folder))) == set(wordkiln.load(tmp_path / kind))


def test_elmo_of_format_2_gives_its_recorded_vectors(tmp_path):
    shutil.unpack_archive(RELEASED / "format-2-elmo.zip", tmp_path)
    require_the_same_answers(tmp_path, "elmo")
    pytest.importorskip("torch")
    new = train("elmo", tmp_path / "topics.txt", tmp_path / "elmo", {"train.warm_start": "current"})
    assert new.manifest.details["metrics"]["alignment"]["cosine"] > 0.9


@pytest.fixture(scope="module")
def release_3(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release-3")
    shutil.unpack_archive(RELEASED / "format-3-all.zip", folder)
    return folder


# By place, because a model's name would mark the test as one that needs PyTorch.
@pytest.mark.parametrize("place", range(len(CASES)), ids=list(CASES))
def test_each_case_of_release_3_is_whole_and_gives_its_answers(release_3, place, command):
    case = list(CASES)[place]
    require_the_same_answers(release_3, case)
    assert command("status", release_3 / case, "--verify")[0] == 0


def test_the_items_of_release_3_come_again(release_3):
    items = dict(wordkiln.load(release_3 / "items").recommend(["i3", "i4", "i5"], 30))
    assert "i4" in items


@pytest.mark.parametrize(
    ("case", "corpus"),
    [("classifier", "labelled.txt"), ("items", "events.csv"), ("int8", "topics.txt")],
)
def test_a_later_case_of_release_3_starts_a_warm_run(release_3, tmp_path, case, corpus):
    warm = {"train.warm_start": str(release_3 / case)}
    new = train(case, release_3 / corpus, tmp_path / "new", warm)
    counts = json.loads((new.folder / "inputs.json").read_text())["stages"]["train"]["counts"]
    assert counts["words_kept"] == new.manifest.counts["words"]


def require_the_same_answers(stored, kind):
    found = answers(kind, stored / kind)
    recorded = json.loads((stored / f"{kind}.json").read_text())
    recorded.setdefault("text", recorded["mean"])  # the default, up to format 2
    for name, expected in recorded.items():
        if isinstance(expected[0], str):
            assert found[name] == expected
        else:
            np.testing.assert_allclose(found[name], expected, rtol=1e-3, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("kind", [kind for kind in MODELS if kind != "svd"])
def test_a_stored_model_can_be_trained_on_and_rolled_back_to(stored, kind, command):
    (old,) = (stored / kind / "versions").iterdir()
    new = train(kind, stored / "topics.txt", stored / kind, {"train.warm_start": "current"})
    counts = json.loads((new.folder / "inputs.json").read_text())["stages"]["train"]["counts"]
    assert counts["words_kept"] == new.manifest.counts["words"]
    assert command("rollback", stored / kind)[:2] == (0, f"{old}\n")


def test_a_stored_version_passes_verification_and_damage_to_it_does_not(stored, command):
    assert command("status", stored / "glove", "--verify")[0] == 0
    flip_a_bit(*stored.glob("glove/versions/*/vectors.parquet"), place=200)
    assert command("status", stored / "glove", "--verify")[0] == 2


@pytest.fixture
def weekly(store, small_run, tmp_path):
    """Release 1 ran seeds 1 and 2, and rolled back. On a store, the corpus has the same path."""
    shutil.unpack_archive(RELEASED / "format-1-rolled-back.zip", tmp_path)
    store.objects["corpus.txt"] = (tmp_path / "corpus.txt").read_bytes(), 1_700_000_000
    settings = ("train.warm_start=current", "gates.refuse_withdrawn=true", "output.keep_versions=1")
    return lambda folder, *more: small_run(
        tmp_path / folder, *settings, *more, corpus=store.address("corpus.txt")
    )


@pytest.mark.parametrize("folder", ["kept", "deleted"])
def test_what_release_1_withdrew_stays_withdrawn(weekly, tmp_path, folder):
    """In `deleted`, retention had already replaced that version with a refused repeat of it."""
    before = wordkiln.load(tmp_path / folder).vectors
    for formats in ("parquet", "numpy"):  # by the second run, retention has left nothing of it
        status, _, error = weekly(folder, "train.seed=2", f"export.formats={formats}")
        assert (status, "a rollback withdrew" in error) == (3, True)
    assert np.array_equal(wordkiln.load(tmp_path / folder).vectors, before)
    assert weekly(folder, "train.seed=3")[0] == 0


def test_a_folder_of_release_1_that_lost_its_pointer_is_not_new(weekly, tmp_path, command):
    output = tmp_path / "kept"
    (output / "current.json").unlink()
    versions = sorted(output.glob("versions/*"))

    status, _, error = weekly("kept", "train.seed=3")
    assert (status, sorted(output.glob("versions/*"))) == (2, versions)
    assert "rollback --to" in error

    assert command("rollback", output, "--to", versions[0])[0] == 0
    assert weekly("kept", "train.seed=3", "gates.require=change.overlap > 1")[0] == 3


def test_a_version_of_release_1_keeps_its_tokenizer_and_a_warm_start_takes_the_new(
    tmp_path, caplog
):
    shutil.unpack_archive(RELEASED / "format-1.zip", tmp_path)
    text, output = "İstanbul🎉 كتـاب", tmp_path / "glove"
    assert wordkiln.load(output).tokenize(text) == ["i\u0307stanbul", "كتـاب"]
    train("glove", tmp_path / "topics.txt", output, {"train.warm_start": "current"})
    assert "the base model has edition 1" in caplog.text
    assert wordkiln.load(output).tokenize(text) == ["istanbul", "🎉", "كتاب"]
