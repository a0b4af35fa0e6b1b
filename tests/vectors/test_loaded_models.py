"""A loaded model gives the answers of the files that are there, and goes on giving them."""

import json
import operator
import os
import pickle
import random
import shutil
import time
import zlib
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import s3_stand_in
import wordkiln
from manifests import change_manifest, list_as_it_is
from stored import RELEASED
from wordkiln.storage.location import Location
from wordkiln.vectors.loading import pin

LOCAL = {"run.engine": "local"}
BEFORE = "3 2\na 1 0\nb 3 4\nc 0 1\n"
AFTER = "3 2\na 1 0\nb 0 1\nc 4 3\n"


@pytest.fixture
def stored(tmp_path):
    for name in ("format-2.zip", "format-2-texts.zip"):
        shutil.unpack_archive(RELEASED / name, tmp_path / "stored")
    return tmp_path / "stored"


def version_of(output):
    (only,) = (output / "versions").iterdir()
    return only


def replace_keeping_size_and_time(file, content):
    before = file.stat()
    assert len(content) == before.st_size
    while file.stat().st_ctime_ns == before.st_ctime_ns:  # the system's clock moves in ticks
        file.write_bytes(content)
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def with_reversed_rows(file, tmp_path):
    """The bytes of another valid file, of the same size."""
    table = pq.read_table(file)
    column = table["vector"].take(np.arange(len(table))[::-1])
    table = table.set_column(1, table.schema.field(1), column)
    options = {"use_dictionary": False, "compression": "none"}
    pq.write_table(table, tmp_path / "other.parquet", write_statistics=False, **options)
    return (tmp_path / "other.parquet").read_bytes()


SOURCES = {
    "a version": lambda stored: wordkiln.load(stored / "skipgram"),
    "a mapped version": lambda stored: wordkiln.load(stored / "skipgram", mmap=True),
    "a file": lambda stored: wordkiln.load(version_of(stored / "svd") / "vectors.parquet"),
    "the constructor": lambda _: wordkiln.Embeddings(["a", "b"], np.eye(2)),
    "align": lambda stored: wordkiln.align(stored / "skipgram", stored / "glove"),
    "debias": lambda stored: wordkiln.debias(stored / "glove", [("t0w1", "t1w1")]),
    "item vectors": lambda stored: wordkiln.load(stored / "glove").prediction_vectors()[1],
    "a pickle": lambda stored: pickle.loads(pickle.dumps(wordkiln.load(stored / "svd"))),
    "documents": lambda stored: wordkiln.load_documents(stored / "doc2vec"),
}


@pytest.mark.parametrize("source", SOURCES)
def test_loaded_vectors_and_their_names_cannot_be_changed(stored, source):
    loaded, attribute = SOURCES[source](stored), "ids" if source == "documents" else "words"
    names, matrix = list(loaded), np.array(loaded.vectors)
    loaded.most_similar(names[0])

    with pytest.raises(ValueError, match="read-only"):
        loaded.vectors *= 10
    for name in ("vectors", attribute):
        with pytest.raises(AttributeError):
            setattr(loaded, name, getattr(loaded, name))
    for change in (random.shuffle, operator.methodcaller("sort"), operator.methodcaller("pop")):
        with pytest.raises((TypeError, AttributeError)):
            change(getattr(loaded, attribute))

    assert getattr(loaded, attribute) == names
    nearest, cosine = loaded.most_similar(names[0], 1)[0]
    one, other = matrix[0], matrix[names.index(nearest)]
    assert cosine == pytest.approx(one @ other / np.sqrt(one @ one * (other @ other)), abs=1e-5)


def test_the_read_only_words_serialise_and_slice_as_a_list():
    words = wordkiln.Embeddings(["b", "a"], np.eye(2)).words
    assert (json.dumps(words), pickle.loads(pickle.dumps(words))) == ('["b", "a"]', ["b", "a"])
    words[:].sort()


def test_the_callers_array_stays_writable_and_is_no_longer_read():
    matrix = np.array([[1, 0], [3, 4]], np.float32)
    vectors = wordkiln.Embeddings(["a", "b"], matrix)
    vectors.most_similar("a")
    matrix *= 10
    assert vectors.most_similar("a") == [("b", pytest.approx(0.6))]


def test_a_file_of_the_same_size_and_time_is_mapped_and_searched_afresh(tmp_path):
    def neighbour_of_a():
        wordkiln.knn(file, tmp_path / "knn", 1, settings=LOCAL)
        return pq.read_table(tmp_path / "knn")["neighbor"][0].as_py()

    (file := tmp_path / "vectors.txt").write_text(BEFORE)
    assert (wordkiln.load(file, mmap=True)["b"].tolist(), neighbour_of_a()) == ([3, 4], "b")
    replace_keeping_size_and_time(file, AFTER.encode())
    assert (wordkiln.load(file, mmap=True)["b"].tolist(), neighbour_of_a()) == ([0, 1], "c")


def test_an_object_that_is_replaced_within_a_second_is_mapped_afresh(store, monkeypatch):
    reply = s3_stand_in._Handler._reply

    def with_etag(handler, *arguments, **headers):
        etag = f'"{zlib.crc32(store.objects["vectors.txt"][0])}"'
        return reply(handler, *arguments, **headers | {"ETag": etag})

    monkeypatch.setattr(s3_stand_in._Handler, "_reply", with_etag)
    for content, vector in [(BEFORE, [3, 4]), (AFTER, [0, 1])]:
        store.objects["vectors.txt"] = content.encode(), 1_700_000_000
        assert wordkiln.load(store.address("vectors.txt"), mmap=True)["b"].tolist() == vector


def test_the_name_of_a_base_model_follows_its_content_and_not_its_times(tmp_path):
    (file := tmp_path / "vectors.txt").write_text(BEFORE)
    name = pin(Location.parse(file)).name
    replace_keeping_size_and_time(file, AFTER.encode())
    assert pin(Location.parse(file)).name != name
    file.write_text(BEFORE)
    os.utime(file, (1, 1))
    assert pin(Location.parse(file)).name == name


def test_a_tokenizer_of_the_same_size_and_time_is_read_afresh(stored):
    version = version_of(stored / "contrastive")
    assert wordkiln.load(version).tokenize("t") == ["t"]
    content = (version / "tokenizer.json").read_bytes()
    replace_keeping_size_and_time(version / "tokenizer.json", content.replace(b'"t"', b'"q"'))
    list_as_it_is(version, "tokenizer.json")
    assert wordkiln.load(version).tokenize("q") == ["q"]


def test_a_job_does_not_mix_two_versions_that_were_deployed_to_one_path(stored, tmp_path):
    deployed = shutil.copytree(version_of(stored / "svd"), tmp_path / "deployed")
    pinned = pin(Location.parse(deployed))
    shutil.copytree(version_of(stored / "glove"), deployed, dirs_exist_ok=True)
    with pytest.raises(wordkiln.WordkilnError, match="was replaced while"):
        pinned.load()


@pytest.mark.parametrize("options", [{}, {"mmap": True}, {"limit": 5}], ids=str)
def test_a_version_with_other_vectors_than_its_manifest_lists_is_refused(stored, tmp_path, options):
    wordkiln.load(stored / "svd", 10).save(tmp_path / "few.parquet")
    shutil.copy(tmp_path / "few.parquet", version_of(stored / "svd") / "vectors.parquet")
    with pytest.raises(wordkiln.InputError, match=r"vectors\.parquet .* not match the manifest"):
        wordkiln.load(stored / "svd", **options)


@pytest.mark.parametrize(
    ("kind", "pattern", "use"),
    [
        ("svd", "vectors.parquet", wordkiln.load),
        ("svd", "vectors.parquet", lambda path: wordkiln.load(path, mmap=True)),
        ("fasttext", "subwords.parquet", wordkiln.load),
        ("glove", "weights/context.parquet", lambda path: wordkiln.load(path).recommend("t0w1")),
        ("nplm", "weights/word.parquet", wordkiln.load_language_model),
        ("doc2vec", "documents/*", lambda path: wordkiln.load_documents(path).vectors),
    ],
)
def test_a_valid_file_of_the_same_size_and_time_is_noticed_in_a_version(
    stored, tmp_path, kind, pattern, use
):
    version = version_of(stored / kind)
    file = next(version.glob(pattern))
    file.write_bytes(with_reversed_rows(file, tmp_path))
    list_as_it_is(version, str(file.relative_to(version)))
    use(version)

    replace_keeping_size_and_time(file, with_reversed_rows(file, tmp_path))
    with pytest.raises(wordkiln.InputError, match="does not match the manifest"):
        use(version)


def test_an_object_is_downloaded_again_only_if_it_is_newer_than_its_manifest(stored, store):
    version, now = version_of(stored / "svd"), int(time.time())

    def spoil_checksum(manifest):
        (part,) = [part for part in manifest["parts"] if part["path"] == "vectors.parquet"]
        part["crc32"] ^= 1

    change_manifest(version, spoil_checksum)
    for file in filter(Path.is_file, version.iterdir()):
        store.objects[f"model/{file.name}"] = file.read_bytes(), now + (file.stem == "manifest")
    assert len(wordkiln.load(store.address("model"))) == 80
    store.objects["model/vectors.parquet"] = (version / "vectors.parquet").read_bytes(), now + 2
    with pytest.raises(wordkiln.InputError, match="does not match the manifest"):
        wordkiln.load(store.address("model"))


def test_documents_and_language_models_outlive_their_version(stored):
    documents = wordkiln.load_documents(stored / "doc2vec")
    language_model = wordkiln.load_language_model(stored / "nplm")
    for kind in ("doc2vec", "nplm"):
        shutil.rmtree(stored / kind)

    text = "T0w1 t0w2 t1w3 unheard"
    recorded = json.loads((stored / "doc2vec.json").read_text())
    assert (documents.ids, documents.vectors.tolist()) == (recorded["ids"], recorded["documents"])
    scores = json.loads((stored / "nplm.json").read_text())["scores"]
    assert [language_model.score(text)] == pytest.approx(scores, rel=1e-3)
