import json
import logging
import shutil
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wordkiln
from contract import ModelContract
from corpora import folder, read_vocabulary
from size_limits import shrink
from wordkiln.engines.local import LocalEngine
from wordkiln.workflow import runner
from wordkiln.workflow.configuration import build_settings

DBOW = {"model.kind": "doc2vec", "model.train_words": False, "train.epochs": 6}
DM = DBOW | {"model.architecture": "dm"}
HIERARCHICAL = {"model.loss": "hierarchical"}
BY_ID = DBOW | {"input.id_column": "id", "vocabulary.min_count": 1}


def topic_of(line):
    return np.bincount([int(word[1]) for word in line.split()]).argmax()


class DocumentContract(ModelContract):
    @pytest.fixture
    def topics(self, topics, tmp_path):
        """Longer documents: on a dozen words, PV-DM's row only learns them by heart."""
        lines = sorted(topics.read_text().splitlines(), key=topic_of)
        documents = [" ".join(lines[first : first + 15]) for first in range(0, len(lines), 15)]
        (tmp_path / "documents.txt").write_text("\n".join(documents[::2] + documents[1::2]))
        return tmp_path / "documents.txt"

    def test_stored_and_inferred_documents_lie_with_their_topic(self, fit, output, topics):
        fit()
        documents = wordkiln.load_documents(output)
        lines = topics.read_text().splitlines()

        def nearest_topic(query):
            ((name, _),) = documents.most_similar(query, 1)
            return topic_of(lines[int(name.rpartition(":")[2]) - 1])

        assert len(documents) == len(lines)
        stored = [nearest_topic(f"{topics}:{n + 1}") == topic_of(lines[n]) for n in range(100)]
        inferred = [nearest_topic(documents.infer(line)) == topic_of(line) for line in lines[:100]]
        assert min(np.mean(stored), np.mean(inferred)) > 0.95


class TestDbow(DocumentContract):
    settings: ClassVar = DBOW


class TestDbowHierarchical(DocumentContract):
    settings: ClassVar = DBOW | HIERARCHICAL


class TestDbowWithWords(DocumentContract):
    settings: ClassVar = DBOW | {"model.train_words": True}


class TestDbowWithWordsHierarchical(DocumentContract):
    settings: ClassVar = DBOW | HIERARCHICAL | {"model.train_words": True}


class TestDm(DocumentContract):
    settings: ClassVar = DM


class TestDmHierarchical(DocumentContract):
    settings: ClassVar = DM | HIERARCHICAL


def gathered(run, changes):
    """Each document's lines, as the stage stored them."""
    changes = changes | {"vocabulary.min_count": 1, "vocabulary.held_out": 0}
    words = [word for word, _ in read_vocabulary(run("vocabulary", changes))]
    rows = pq.read_table(folder(run("documents", changes)) / "examples").to_pylist()
    assert len({row["id"] for row in rows}) == len(rows)
    return {row["id"]: [[words[each] for each in line] for line in row["lines"]] for row in rows}


@pytest.mark.parametrize("seed", range(6))
def test_ids_are_the_file_and_line_however_the_files_are_cut(run, tmp_path, monkeypatch, seed):
    random = np.random.default_rng(seed)
    ending = ["\n", "\r\n", "\r"][seed % 3]
    shrink(monkeypatch, block_size=int(random.integers(20, 90)), longest_line=30)
    expected = {}
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    for name, size in (("a.txt", 30), ("b.txt", 0), ("c.txt", 2), ("d.txt", 25)):
        lengths = random.choice([0, 0, 1, 3, 5, 40], size)
        lines = [random.choice(["é", "word", "x", "中文"], length).tolist() for length in lengths]
        (corpus / name).write_bytes(ending.join(map(" ".join, lines)).encode())
        expected |= {f"{corpus / name}:{n}": line for n, line in enumerate(lines, 1) if line}

    found = gathered(run, {"input.paths": str(corpus)})

    assert {
        name: [word for line in lines for word in line] for name, lines in found.items()
    } == expected


def test_rows_with_one_id_are_one_document_across_files(run, tmp_path):
    (tmp_path / "a.csv").write_text('id,text\n7,"a b\nc d"\n007,e f\n')
    (tmp_path / "b.jsonl").write_text('{"id": 7, "text": "g h"}\n')
    paths = [str(tmp_path / name) for name in ("a.csv", "b.jsonl")]
    assert gathered(run, BY_ID | {"input.paths": paths}) == {
        "7": [["a", "b"], ["c", "d"], ["g", "h"]],
        "007": [["e", "f"]],
    }


def test_a_large_integer_id_is_a_label_and_a_wordless_document_is_counted(
    run, tmp_path, output, caplog
):
    table = {"id": [2**63 - 1, -5, 1, 9], "text": ["a b a b", "b a b a", "a a b b", "rare"]}
    pq.write_table(pa.table(table), tmp_path / "rows.parquet")
    changes = {"input.paths": str(tmp_path / "rows.parquet"), "vocabulary.min_count": 2}
    with caplog.at_level(logging.WARNING, "wordkiln"):
        version = run("export", BY_ID | changes)
    stored = pq.read_table(folder(version) / "documents").to_pydict()
    documents = wordkiln.load_documents(output)

    assert sorted(stored["id"]) == ["-5", "1", str(2**63 - 1)]
    assert documents[2**63 - 1].tolist() == stored["vector"][stored["id"].index(str(2**63 - 1))]
    assert "1 have no word of the vocabulary" in caplog.text
    with pytest.raises(KeyError, match="no document has the id '0'"):
        documents[0]


def test_document_rows_are_not_among_what_replicas_exchange(run, output):
    history = run("train", DM | {"train.replicas": 3}).manifest.details["history"]
    two_rows_a_word = (
        2 * 80 * (16 + 12)
    )  # a byte a weight, with the row's number, scale and request
    assert 0 < max(each["bytes_uploaded"] for each in history) < 3 * (two_rows_a_word + 1000)


def test_every_token_is_trained_on_or_held_out(run):
    counts = run("documents", DBOW).manifest.counts
    assert counts["tokens_held_out"] > 0
    assert counts["tokens_to_train"] + counts["tokens_held_out"] == 3000 * 12


def test_the_vectors_do_not_depend_on_where_the_corpus_lies(run, topics, tmp_path):
    moved = shutil.copy(topics, tmp_path / "moved.txt")
    short = DBOW | {"train.epochs": 2}
    here, there = (run("export", short | {"input.paths": str(file)}) for file in (topics, moved))
    first, second = (wordkiln.load_documents(folder(each)) for each in (here, there))
    assert np.array_equal(first[f"{topics}:7"], second[f"{moved}:7"])


@pytest.mark.parametrize("values", [DM, DBOW | HIERARCHICAL | {"model.train_words": True}])
def test_inference_gives_the_same_vector_in_any_order_and_any_copy(topics, tmp_path, values):
    values = values | {"input.paths": str(topics), "output.folder": str(tmp_path / "out")}
    values |= {"train.epochs": 2, "model.subsample": 0.005, "model.dim": 8}
    version = folder(runner.run("export", build_settings(values), LocalEngine(cores=2)))
    copy = shutil.move(version, tmp_path / "copy")
    shutil.rmtree(tmp_path / "out")
    texts = topics.read_text().splitlines()[:5]
    one = wordkiln.load_documents(copy)
    other = wordkiln.load_documents(copy)

    forward = [one.infer(t) for t in texts]
    backward = [other.infer(t) for t in texts[::-1]]

    assert np.array_equal(forward, backward[::-1])
    assert np.array_equal(one.infer(f"Unheard-of: {texts[0].upper()}!"), forward[0])
    assert np.array_equal(one.infer(texts[0].split()), forward[0])
    assert one.infer("nothing known") is None
    assert one.infer("") is None
    with pytest.raises(wordkiln.InputError, match="one by one"):
        one.infer(texts)


def test_words_and_documents_stored_or_inferred_are_post_processed_alike(run):
    short = DBOW | {"model.train_words": True, "train.epochs": 1, "train.learning_rate": 0.01}
    found = []
    for level in (False, True):
        version = folder(run("export", short | {"export.level": level}))
        documents = wordkiln.load_documents(version)
        found.append((wordkiln.load(version).vectors, documents.vectors, documents.infer("t0w1")))
    linear_map = np.linalg.lstsq(found[0][0], found[1][0], rcond=None)[0]

    assert np.linalg.svd(linear_map, compute_uv=False).min() < 0.9
    for raw, shrunk in zip(*found, strict=True):
        assert np.allclose(raw @ linear_map, shrunk, atol=1e-4 * np.abs(raw).max())


def test_a_text_whose_words_subsampling_drops_is_still_inferred(run, output):
    run("export", DBOW | {"model.subsample": 1e-6})
    assert all(wordkiln.load_documents(output).infer(f"t0w{n}").any() for n in range(5))


def test_load_documents_refuses_another_model_or_altered_settings(run, output):
    run("export")
    with pytest.raises(wordkiln.InputError, match="holds a skipgram model"):
        wordkiln.load_documents(output)
    file = folder(run("export", DBOW)) / "settings.json"
    altered = json.loads(file.read_text())
    altered["model"]["dim"] = 300
    file.write_text(json.dumps(altered))
    with pytest.raises(wordkiln.InputError, match="does not match"):
        wordkiln.load_documents(output)
