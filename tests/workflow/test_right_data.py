"""A run trains on what its settings name, all of it and nothing else, or it stops."""

import json
import os
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

import wordkiln
from corpora import folder, write_topics
from faults import FaultyCluster
from stage_cases import needs_of
from wordkiln.corpus.files import find_files
from wordkiln.errors import RefusedError
from wordkiln.families import MODELS
from wordkiln.training.stage import TRAIN
from wordkiln.workflow.configuration import build_settings
from wordkiln.workflow.fingerprints import survey


class Meanwhile(FaultyCluster):
    """Something happens once the run has listed its files, while Spark starts."""

    def __init__(self, cluster, event):
        super().__init__(cluster)
        self.start = lambda **_: event()


@pytest.mark.parametrize("change", ["overwritten", "cut inside a character", "deleted"])
def test_a_corpus_file_that_changes_stops_the_run_and_nothing_of_it_is_kept(
    run, cluster, output, tmp_path, change
):
    file = write_topics(tmp_path / "a.txt", lines=300)
    settings, saved = {"input.paths": str(file)}, shutil.copy2(file, tmp_path / "saved")
    content = b"other words " * 50 + b"\xc3" * change.startswith("cut")
    event = file.unlink if change == "deleted" else lambda: file.write_bytes(content)

    with pytest.raises(wordkiln.WordkilnError, match=f"{file} changed while") as stop:
        run("export", settings, on=Meanwhile(cluster, event))
    assert (stop.value.exit_status, list(output.rglob("*.parquet"))) == (1, [])

    shutil.copy2(saved, file)
    assert "other" not in wordkiln.load(folder(run("export", settings)))


@pytest.mark.parametrize("changed", ["start.npy", "start.words.json"])
def test_so_does_a_file_to_start_from(run, cluster, output, tmp_path, changed):
    wordkiln.Embeddings(["t0w0", "t0w1"], np.ones((2, 16))).save(tmp_path / "start.npy")
    settings = {"train.warm_start": str(tmp_path / "start.npy")}
    touch = Meanwhile(cluster, lambda: os.utime(tmp_path / changed, (1, 1)))

    with pytest.raises(wordkiln.WordkilnError, match=f"{changed} changed while"):
        run("export", settings, on=touch)
    assert not list(output.rglob("checkpoint.json")) + list(output.glob("versions/*"))


@pytest.mark.parametrize("path", ["", "**/*.txt", "*/*.txt", "2025", "2025/*.txt"])
def test_a_link_to_what_is_not_mounted_is_named(small_run, output, tmp_path, path):
    (tmp_path / "corpus" / "2025").symlink_to(tmp_path / "unmounted")
    status, _, error = small_run(output, corpus=tmp_path / "corpus" / path)
    assert (status, output.exists()) == (2, False)
    assert f"{tmp_path}/corpus/2025 is a link to {tmp_path}/unmounted" in error


def test_so_is_a_link_to_an_empty_mount_point(small_run, output, tmp_path):
    (tmp_path / "unmounted").mkdir()
    (tmp_path / "corpus" / "2025").symlink_to(tmp_path / "unmounted")
    status, _, error = small_run(output)
    assert (status, "corpus/2025 is a link to an empty folder" in error) == (2, True)


def test_a_broken_link_or_name_that_the_glob_leaves_out_does_no_harm(small_run, output, tmp_path):
    (tmp_path / "corpus" / "2025").symlink_to(tmp_path / "unmounted")
    (tmp_path / "corpus" / os.fsdecode(b"caf\xe9.pdf")).touch()
    assert small_run(output, corpus=tmp_path / "corpus" / "*.txt")[0] == 0


@pytest.mark.parametrize(
    ("name", "shown"),
    [(b"caf\xe9.txt", r"caf\xe9.txt"), (b"\x1b]0;x\x07\n.pdf", r"\x1b]0;x\x07\n.pdf")],
)
def test_an_odd_file_name_is_refused_and_shown_as_text(
    small_run, command, output, tmp_path, name, shown
):
    (file := tmp_path / "corpus" / os.fsdecode(name)).write_text("a b")
    for status, _, error in (
        small_run(output),
        small_run(output, corpus=file),
        command("run", "--input", "a.txt", "b.txt", file),  # as the shell expands a glob
    ):
        assert (status, shown in error) == (2, True)
        assert error.replace("\n", "").isprintable()


def names(*paths):
    return [file.location.name for file in find_files([str(path) for path in paths])]


@pytest.fixture
def embedded(small_run, command, output, tmp_path):
    small_run(output)
    result = tmp_path / "corpus" / "embedded"
    status, _, error = command("embed", output, "--input", result.parent, "--output", result)
    assert status == 0, error
    return result


@pytest.mark.parametrize("path", ["", "*", "**/*"])
def test_results_inside_the_corpus_are_left_out(embedded, small_run, output, path):
    corpus = embedded.parent
    small_run(corpus / "another run")
    shutil.copytree(*output.glob("versions/*"), corpus / "a copied version")
    assert names(corpus / path) == ["a.txt"]
    for manifest in (embedded / "_manifest.json", *corpus.glob("another run/**/manifest.json")):
        manifest.unlink()  # as while their jobs run
    assert names(corpus / path) == ["a.txt"]


def test_a_result_is_read_where_a_path_names_it(embedded):
    expected = [file.name for file in embedded.glob("*.parquet")]
    assert names(embedded) == names(embedded / "*.parquet") == names(f"{embedded}*") == expected


def test_a_result_does_not_stand_in_for_a_corpus_that_has_gone(embedded):
    (embedded.parent / "a.txt").unlink()
    with pytest.raises(wordkiln.InputError, match="no files in"):
        names(embedded.parent)


def test_the_users_files_are_read_whatever_they_are_called(small_run, tmp_path):
    corpus = tmp_path / "corpus"
    own = ["versions/draft.txt", "stages/act/one.txt", "notes/current.json", "notes/manifest.json"]
    for name in own:
        (corpus / name).parent.mkdir(parents=True, exist_ok=True)
        (corpus / name).write_text('{"text": "t0w0 t0w1", "format_version": 7}\n')

    assert [small_run(corpus)[0] for _ in range(2)] == [0, 0]

    (inputs,) = corpus.glob("versions/*/inputs.json")
    read = [path for path, *_ in json.loads(inputs.read_text())["corpus"]]
    assert read == sorted(str(corpus / name) for name in ("a.txt", *own))


# Another valid value for each setting that some trained model does without.
OTHER_VALUES = {
    **{"phrases.passes": 1, "phrases.threshold": 0.1, "phrases.min_count": 2},
    **{"phrases.scoring": "npmi", "pairs.draws": 2, "pairs.seed": 2},
    **{"cooccurrence.symmetric": False, "cooccurrence.weights": "flat"},
    **{"cooccurrence.memory_mb": 1, "model.loss": "hierarchical", "model.negatives": 2},
    **{"model.noise_exponent": 0, "model.subsample": 0.01, "model.min_n": 2, "model.max_n": 4},
    **{"model.buckets": 40, "model.architecture": "dm", "model.train_words": False},
    **{"model.hidden": 5, "model.direct": True, "model.weight_decay": 0.01, "model.x_max": 2},
    **{"model.weight_exponent": 1, "model.context_smoothing": 1, "model.singular_power": 1},
    **{"train.epochs": 3, "train.learning_rate": 0.01, "train.replicas": 2, "train.threads": 2},
    **{"train.merge": "mean", "train.seed": 2, "train.memory_mb": 999, "train.warm_epochs": 2},
    **{"export.vector": "sum", "export.level": False, "export.align": False},
    **{"train.keep_base_words": True, "train.base_rate": 0.5, "export.normalize": True},
    **{"model.teacher": "./other", "model.sample_mb": 0.005, "model.base_weighting": "tfidf"},
    **{"model.batch": 8, "model.temperature": 1, "model.sample_unit": "sentence"},
    **{"model.cells": 20, "model.layers": 2, "model.token_layer": "words", "model.filters": [4]},
    **{"model.highways": 2, "model.samples": 9, "model.batch_tokens": 99, "model.dropout": 0.3},
}


@pytest.mark.parametrize("start", ["cold", "version", "file"])
@pytest.mark.parametrize("kind", MODELS)
def test_settings_outside_the_fingerprint_change_no_byte(run, tmp_path, kind, start):
    base = {"input.paths": str(write_topics(tmp_path / "a.txt", lines=200)), "model.kind": kind}
    base |= {"model.buckets": 50, "model.hidden": 3, "model.window": 1, "train.threads": 1}
    base |= {"model.dim": 16, "model.subsample": 0, "train.epochs": 2}
    base |= needs_of(kind, tmp_path)
    if start == "file":
        base["model.token_layer"] = "words"
    if start != "cold":
        version = folder(run("export", base))
        base["train.warm_start"] = str(version / "vectors.parquet" if start == "file" else version)

    def fingerprint(values):
        try:
            settings = build_settings(values | {"output.folder": str(tmp_path / "none")})
            return survey(TRAIN, settings)[TRAIN].fingerprint
        except wordkiln.InputError:  # this model does not take the value
            return None

    def model(values, name):
        trained = run("train", values | {"output.folder": str(tmp_path / name)})
        return [(folder(trained) / part.path).read_bytes() for part in trained.manifest.parts]

    same = fingerprint(base)
    free = {key: new for key, new in OTHER_VALUES.items() if fingerprint(base | {key: new}) == same}
    assert len(free) > 10
    assert model(base | free, "changed") == model(base, "plain")


def test_that_list_has_every_setting_that_may_be_outside_it():
    always = {"phrases.enabled", "pairs.stored", "model.kind", "model.dim", "model.window"}
    listed = build_settings({}).select("phrases", "pairs", "cooccurrence", "model", "train")
    assert set(listed) - always - set(OTHER_VALUES) == {"train.warm_start"}


ONE_ITEM_A_ROW = "".join(f"item{number % 50}\n" for number in range(1000)) + "BANK CHARGES\n" * 8


@pytest.mark.parametrize("kind", sorted(MODELS.keys() - {"doc2vec", "distilled", "contrastive"}))
def test_words_that_never_have_a_context_stop_the_run(build, output, kind):
    with pytest.raises(wordkiln.InputError, match=r"50 of the 52 words .* each line or row holds"):
        build(ONE_ITEM_A_ROW, {"model.kind": kind} | needs_of(kind, None), "export")
    assert not (output / "versions").exists()


def test_a_words_only_neighbours_may_be_itself_or_unknown(build):
    text = "a a\n" * 5 + "b rare\n" + "b\n" * 5 + "c unheard d\n" + "c\nd\n" * 4
    assert build(text, {}).manifest.counts["words_without_context"] == 2


def test_many_lines_of_one_word_are_fine_if_the_words_also_meet(build):
    baskets = "".join(f"item{number} item{number + 1}\n" for number in range(40))
    assert build(ONE_ITEM_A_ROW + baskets, {}, "export").manifest.counts["words"] == 52


@pytest.mark.parametrize("kind", ["skipgram", "cbow", "fasttext", "doc2vec", "nplm"])
def test_a_cold_run_that_learned_nothing_is_refused(run, output, kind):
    settings = {"model.kind": kind, "model.buckets": 50, "vocabulary.held_out": 0.3}
    with pytest.raises(RefusedError, match=r"held_out\.loss < the untrained loss"):
        run("export", settings | {"train.learning_rate": 1e-9})
    assert not (output / "current.json").exists()
    run("export", settings)
    assert (output / "current.json").exists()


def test_gloves_untrained_loss_is_that_of_predicting_zero(run):
    settings = {"model.kind": "glove", "vocabulary.held_out": 0.3}
    matrix = folder(run("cooccurrence", settings)) / "matrix" / "use=held_out"
    counts = pq.read_table(matrix)["count"].to_numpy()
    expected = np.mean(np.minimum(1, counts / 10) ** 0.75 * np.log(counts) ** 2 / 2)
    metrics = json.loads((folder(run("export", settings)) / "metrics.json").read_text())
    assert metrics["held_out"]["untrained_loss"] == pytest.approx(expected, rel=1e-4)


def test_too_little_held_out_text_is_no_evidence_against_a_model(run):
    first = run("export", {"train.learning_rate": 1e-9, "vocabulary.held_out": 0.002})
    held_out = json.loads((folder(first) / "metrics.json").read_text())["held_out"]
    assert held_out["untrained_loss"] == pytest.approx(6 * np.log(2), rel=0.02)


def test_a_warm_run_that_learned_nothing_is_refused(run):
    frozen = {"train.learning_rate": 1e-9}
    run("export", frozen | {"vocabulary.held_out": 0})
    with pytest.raises(RefusedError, match=r"held_out\.loss < the untrained loss"):
        run("export", frozen | {"vocabulary.held_out": 0.3, "train.warm_start": "current"})
