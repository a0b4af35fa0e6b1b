"""A run trains on what its settings name, all of it and nothing else, or it stops."""

import json
import os
import shutil

import numpy as np
import pytest

import wordkiln
from corpora import folder, write_topics
from faults import FaultyCluster
from wordkiln.corpus.files import find_files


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
def test_a_base_model_that_changes_stops_the_run(run, cluster, output, tmp_path, changed):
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


def test_a_link_to_an_empty_mount_point_is_named(small_run, output, tmp_path):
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
        command("run", "--input", "a.txt", file, "z.txt"),  # as the shell expands a glob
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
