"""Steps that work block by block give what they give on a whole model."""

import json
import os
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wordkiln
from corpora import folder, write_topics
from size_limits import shrink
from wordkiln.batch.approximate import Index
from wordkiln.batch.knn import knn
from wordkiln.storage.location import Location
from wordkiln.text.word_list import WordList
from wordkiln.training.stored_model import StoredModel

FORMATS = ["word2vec_text", "word2vec_binary", "numpy", "projector", "spark_ml"]
MODELS = {
    "skipgram": {"export.vector": "concat", "export.formats": FORMATS},
    "cbow": {"model.loss": "hierarchical", "export.vector": "sum"},
    "fasttext": {"model.buckets": 300},
    "doc2vec": {"model.train_words": False},
    "nplm": {"model.hidden": 3, "model.direct": True},
    "glove": {},
    "svd": {},
}


def contents(version):
    files = sorted(file for file in folder(version).rglob("*") if file.is_file())
    return {
        str(file.relative_to(folder(version)))[:16]: pq.read_table(file)
        if file.suffix == ".parquet"
        else file.read_bytes()
        for file in files
        if file.suffix not in (".json", ".html", "")
    }


@pytest.mark.parametrize("start", ["current", "file"])
@pytest.mark.parametrize("kind", MODELS)
def test_small_blocks_change_no_warm_start_and_no_file(
    run, tmp_path, request, monkeypatch, kind, start
):
    first = write_topics(tmp_path / "a.txt", lines=300)
    second = tmp_path / "b.txt"
    second.write_text("fresh t3w3 words t0w9 t0w9\n" * 9)  # it adds words, and reorders others
    settings = {"model.kind": kind, "input.paths": str(first)} | MODELS[kind]

    def twice(name):
        own = settings | {"output.folder": str(tmp_path / name)}
        base = folder(run("export", own)) / "vectors.parquet" if start == "file" else start
        warm = {"input.paths": [str(first), str(second)], "train.warm_start": str(base)}
        return contents(run("export", own | warm))

    # The shards seed the initial values, so both runs have the same ones.
    shrink(monkeypatch, shard_bytes=1000)
    expected = twice("whole")
    request.getfixturevalue("small_shards")
    found = twice("blocks")

    assert found.keys() == expected.keys()
    for name in (name for name in found if name.endswith(".parquet")):
        for column in set(found[name].column_names) & {"vector"}:
            own, other = (each[name][column].to_pylist() for each in (found, expected))
            np.testing.assert_allclose(own, other, atol=1e-5)
    assert [len(each) for each in found.values() if not isinstance(each, bytes)] == [
        len(each) for each in expected.values() if not isinstance(each, bytes)
    ]


def test_a_word_list_finds_the_first_of_equal_words_and_tells_equal_hashes_apart():
    assert zlib.crc32(b"plumless") == zlib.crc32(b"buckeroo")
    words = ["é", "plumless", "", "buckeroo", "é", "a b"]
    listed = WordList(pa.array(["skipped", *words])[1:])
    asked = [*words, "other"]
    assert (
        listed.find(asked).tolist() == [listed.get(w, -1) for w in asked] == [0, 1, 2, 3, 0, 5, -1]
    )
    assert WordList(pa.array(["plumless"])).find(["buckeroo"]).tolist() == [-1]
    assert (listed, listed[-1], listed[1:3], "\ud800" in listed) == (
        words,
        "a b",
        words[1:3],
        False,
    )


def copies():
    return [each for each in Path(os.environ["WORDKILN_CACHE"]).glob("*") if each.is_dir()]


@pytest.mark.parametrize("kind", ["skipgram", "fasttext"])
def test_mapped_vectors_answer_as_loaded_ones_do(run, output, tmp_path, kind):
    run("export", {"model.kind": kind, "model.buckets": 300, "tokenize.stop_words": ["t1w1"]})
    (tmp_path / "rated.txt").write_text("T0w0 t0w1 9\nt0w0 t1w0 1\nt1w0 t1w2 8\n")
    (tmp_path / "asked.txt").write_text(": all\nt0w0 t0w1 t1w0 t1w2\n")
    sets = {"similarity": tmp_path / "rated.txt", "analogies": tmp_path / "asked.txt"}

    def answers(vectors):
        vectors.save(tmp_path / "saved.txt", overwrite=True)
        texts = [vectors.embed("T0w1 t1w1 t2w2 t0w99", each).tolist() for each in ("sif", "tfidf")]
        near = vectors.most_similar("t0w1 + t2w2")
        scores = wordkiln.evaluate(vectors, **sets)
        return list(vectors), texts, near, scores, (tmp_path / "saved.txt").read_text()

    mapped = wordkiln.load(output, mmap=True)
    assert answers(mapped) == answers(wordkiln.load(output))
    assert not mapped.vectors.flags.writeable
    assert ("t0w1" in mapped, "t1w1" in mapped, len(mapped)) == (True, False, 79)


def test_the_copy_for_mapping_is_made_once_follows_its_source_and_can_be_deleted(tmp_path):
    file = tmp_path / "v.txt"
    file.write_text("a 1 2\nb 3 4\n")
    first = wordkiln.load(file, mmap=True)
    (copy,) = copies()
    made = (copy / "vectors.npy").stat().st_ino
    assert wordkiln.load(file, mmap=True)["b"].tolist() == [3, 4]
    assert (copy / "vectors.npy").stat().st_ino == made
    (copy / "keys.npy").unlink()
    assert wordkiln.load(file, mmap=True)["b"].tolist() == [3, 4]

    for value in range(10, 16):
        file.write_text(f"a 1 2\nb 3 {value}\n" + " " * value)
        assert wordkiln.load(file, mmap=True)["b"].tolist() == [3, value]
    assert len(copies()) == 4
    assert first["b"].tolist() == [3, 4], "its files are gone, but it is still mapped"


@pytest.mark.parametrize("cache", ["v.txt", "v.txt/below", "s3://bucket/cache"])
def test_a_cache_that_cannot_be_written_is_named(tmp_path, monkeypatch, cache):
    (tmp_path / "v.txt").write_text("a 1 2\nb 3 4\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WORDKILN_CACHE", cache)
    with pytest.raises(wordkiln.InputError, match="set WORDKILN_CACHE to a local folder"):
        wordkiln.load("v.txt", mmap=True)


@pytest.mark.usefixtures("small_shards")
def test_the_export_does_not_read_the_ngrams_again_for_each_block_of_words(run, monkeypatch):
    settings = {"model.kind": "fasttext", "model.buckets": 300}
    run("train", settings)
    reads = []
    usual = StoredModel.read
    monkeypatch.setattr(StoredModel, "read", lambda *both: reads.append(both[1]) or usual(*both))
    counts = []
    for numbers, formats in ((320, "numpy"), (32, "word2vec_text")):
        shrink(monkeypatch, large_exported_matrix=0, exported_numbers_a_block=numbers)
        run("export", settings | {"export.formats": formats})
        counts.append(sum(shard.table.name == "word" and shard.start >= 80 for shard in reads))
        reads.clear()
    assert counts[0] == counts[1] > 0


def test_commands_map_only_large_versions(run, output, command, monkeypatch):
    run("export")
    expected = command("neighbors", output, "t0w1")[:2]
    assert not copies()
    shrink(monkeypatch, large_version_bytes=1000)
    assert command("neighbors", output, "t0w1")[:2] == expected
    assert len(copies()) == 1
    assert isinstance(wordkiln.load(output).words, list)  # mapped words are not


@pytest.mark.parametrize(("probes", "least", "most"), [(None, 0.9, 1), (1, 0.1, 0.8)])
def test_approximate_neighbours_have_the_recall_that_is_reported(
    cluster, tmp_path, probes, least, most
):
    matrix = np.random.default_rng(0).standard_normal((10_000, 9)).astype(np.float32)
    wordkiln.Embeddings(range(10_000), matrix).save(tmp_path / "v.npy")

    result = knn(
        *map(Location.parse, (tmp_path / "v.npy", tmp_path / "knn")), 5, cluster, True, probes
    )

    table = pq.read_table(tmp_path / "knn")
    unit = matrix / np.linalg.norm(matrix, axis=1)[:, None]
    found = table["neighbor"].cast("int64").to_numpy().reshape(-1, 5)[:2000]
    cosines = unit[:2000] @ unit.T
    assert table["cosine"].to_numpy()[:10_000] == pytest.approx(
        np.take_along_axis(cosines, found, 1).ravel(), abs=1e-5
    )
    exact = np.argpartition(-cosines, 6)[:, :6]
    recall = (found[:, :, None] == exact[:, None, :]).any(axis=2).mean()
    assert not (found == np.arange(2000)[:, None]).any()
    assert least <= recall <= most
    assert result.recall == pytest.approx(recall, abs=0.04)
    assert json.loads((tmp_path / "knn" / "_manifest.json").read_text())["recall"] == result.recall


def test_probes_rise_until_neighbours_that_the_codes_cannot_rank_are_found(tmp_path):
    random = np.random.default_rng(0)
    matrix = np.tile(random.standard_normal((10, 16)), (1000, 1))  # ten tight clusters
    matrix = (matrix + random.normal(0, 0.05, matrix.shape) + 3).astype(np.float32)
    chosen = Index.build(matrix, None, Location.parse(tmp_path), None, 10)
    assert replace(chosen, probes=28).recall(matrix, None, 10) < 0.85
    assert chosen.recall(matrix, None, 10) > 0.93
