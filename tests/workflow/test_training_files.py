"""A run trains on its corpus alone, although other files lie in the same folder."""

import gzip
import json
import os
import shutil
import zipfile
from pathlib import Path

import pytest

from corpora import read_vocabulary
from teachers import bert_tokenizer
from wordkiln.errors import InputError
from wordkiln.workflow.configuration import build_settings
from wordkiln.workflow.training_files import corpus_files

BEIR = ["beir/corpus.jsonl", "beir/queries.jsonl", "beir/qrels/test.tsv", "beir/qrels/dev.tsv"]


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("data").mkdir()
    Path("data/train.txt").write_text("seen words\n")
    return tmp_path / "data"


def write(folder, names):
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"held out{number}\n")


def names_read(settings):
    files = corpus_files(build_settings({"input.paths": "data"} | settings))
    return sorted(file.location.name for file in files)


@pytest.mark.parametrize(
    "spelling",
    [
        "data/test/a.txt",
        "./data/../data/test//a.txt",
        "~/data/test/a.txt",
        "file://{data}/test/a.txt",
        "data/test",
        "data/t*/*.txt",
        "link/a.txt",
        "hard.txt",
        "copy.txt",
        "tests.zip/a.txt",
    ],
)
def test_held_out_sequences_are_not_trained_on_however_their_path_is_spelled(data, run, spelling):
    write(data, ["test/a.txt"])
    os.symlink(data / "test", "link")
    os.link(data / "test/a.txt", "hard.txt")
    shutil.copy(data / "test/a.txt", "copy.txt")
    with zipfile.ZipFile("tests.zip", "w") as archive:
        archive.write("copy.txt", "a.txt")
    settings = {"input.paths": "data", "vocabulary.min_count": 1}

    counted = run("vocabulary", settings | {"evaluation.sequences": spelling.format(data=data)})

    assert read_vocabulary(counted) == [("seen", 1), ("words", 1)]


@pytest.mark.parametrize(
    ("setting", "value", "files"),
    [
        *(
            (name, "data/a.txt", ["a.txt"])
            for name in (
                "evaluation.similarity",
                "evaluation.synonyms",
                "evaluation.weat",
                "evaluation.bias_pairs",
                "evaluation.bias_words",
                "evaluation.bias_exempt",
                "evaluation.bias_reference",
                "evaluation.item_names",
                "tokenize.stop_words",
                "substitution.pairs",
                "train.warm_start",
            )
        ),
        ("evaluation.sentences", "data/STS.input.a.txt", ["STS.input.a.txt", "STS.gs.a.txt"]),
        ("evaluation.analogies", "data/bats", ["bats/one/a.txt", "bats/b.txt"]),
        ("evaluation.classification", ["data/a.train", "data/a.test"], ["a.train", "a.test"]),
        ("evaluation.retrieval", "data/beir", BEIR),
        ("train.warm_start", "data/base.npy", ["base.npy", "base.words.json"]),
        ("tokenize.model", "data/model", ["model/tokenizer.json", "model/README.md"]),
    ],
)
def test_a_file_that_a_setting_names_is_not_corpus(data, setting, value, files):
    write(data, files)
    assert names_read({setting: value}) == ["train.txt"]


def test_a_tokenizer_is_not_trained_on_test_files(data, run):
    (data / "test.txt").write_text("жук жук\n")
    settings = {"input.paths": "data", "tokenize.kind": "wordpiece"}
    chosen = run("wordpiece", settings | {"evaluation.sequences": "data/test.txt"})
    tokens = json.loads((chosen.folder / "tokenizer.json").read_text())["model"]["vocab"]
    assert ("s" in tokens, "ж" in tokens) == (True, False)


def test_a_settings_file_is_not_corpus_but_other_toml_is(data):
    (data / "run.toml").write_text("[model]\ndim = 8\n")
    (data / "Cargo.toml").write_text("[package]\nname = 'text'\n")
    assert names_read({}) == ["Cargo.toml", "train.txt"]


def test_a_file_without_answers_is_trained_on_if_the_input_names_it(data):
    write(data, [*BEIR, "a.train", "a.test"])
    settings = {
        "input.paths": ["data", "data/beir/corpus.jsonl", "data/a.train", "data/a.test"],
        "evaluation.retrieval": "data/beir",
        "evaluation.classification": ["data/a.train", "data/a.test"],
    }
    assert names_read(settings) == ["a.train", "corpus.jsonl", "train.txt"]


def test_the_folder_of_a_search_test_gives_only_its_documents(data):
    write(data, BEIR)
    settings = {"input.paths": "data/beir", "evaluation.retrieval": "data/beir"}
    assert names_read(settings) == ["corpus.jsonl"]


def test_a_corpus_inside_a_models_folder_is_read(data):
    Path("tokenizer.json").write_text(bert_tokenizer().to_str())
    assert names_read({"tokenize.model": "."}) == ["train.txt"]


def test_a_file_that_only_has_a_test_files_size_is_read(data):
    Path("test.txt").write_text("else words\n")
    assert names_read({"evaluation.sequences": "test.txt"}) == ["train.txt"]


def test_a_corpus_of_nothing_but_test_files_is_refused(data):
    with pytest.raises(InputError, match="test files are never trained on"):
        names_read({"evaluation.sequences": "data/train.txt"})


def test_a_compressed_copy_of_a_test_file_is_not_trained_on(data):
    before = names_read({})
    write(data, ["dev.txt"])
    (data / "dev.txt.gz").write_bytes(gzip.compress((data / "dev.txt").read_bytes()))
    assert names_read({"evaluation.sequences": "data/dev.txt"}) == before
