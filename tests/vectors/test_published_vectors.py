"""Vectors load as gensim, fastText and Spark wrote them, whatever the file is called."""

import shutil
import struct

import numpy as np
import pytest
from gensim.models import KeyedVectors
from gensim.test.utils import datapath

import wordkiln
from size_limits import shrink

ROWS = np.arange(1, 13, dtype=np.float32).reshape(4, 3) / 7


def save(file, words, binary=False, declared=None):
    rows = (
        b"%b %b\n" % (word, row.tobytes() if binary else " ".join(map(str, row)).encode())
        for word, row in zip(words, ROWS, strict=False)
    )
    file.write_bytes(b"%d 3\n" % (declared or len(words)) + b"".join(rows))
    return file


@pytest.mark.parametrize("name", ["vectors", "a.bin", "a.txt", "a.kv", "a.parquet", "a.vec.xz"])
@pytest.mark.parametrize("binary", [False, True])
def test_the_format_of_vectors_is_told_by_their_content(tmp_path, name, binary):
    theirs = KeyedVectors(3)
    theirs.add_vectors(["a", "é", "7", "d"], ROWS)
    theirs.save_word2vec_format(str(tmp_path / name), binary=binary)
    ours = wordkiln.load(tmp_path / name)
    assert (ours.words, ours.vectors.tolist()) == (theirs.index_to_key, ROWS.tolist())


@pytest.mark.parametrize(
    ("name", "binary"),
    [
        ("word2vec_pre_kv_c", False),
        ("euclidean_vectors.bin", True),
        ("high_precision.kv.bin", True),
    ],
)
def test_gensims_own_files_load_as_in_gensim(name, binary):
    theirs = KeyedVectors.load_word2vec_format(datapath(name), binary=binary)
    ours = wordkiln.load(datapath(name))
    assert ours.words == theirs.index_to_key
    assert np.array_equal(ours.vectors, theirs.vectors)


@pytest.mark.parametrize("name", ["lee_fasttext", "pang_lee_polarity_fasttext", "toy-model"])
def test_a_fasttext_model_gives_the_vectors_that_fasttext_printed(tmp_path, name):
    """The first is of the format before 2017. The second is a classifier, with Latin-1 words."""
    model = wordkiln.load(shutil.copy(datapath(f"{name}.bin"), tmp_path / "model"))
    printed = wordkiln.load(datapath(f"{name}.vec"))
    assert model.words == printed.words
    np.testing.assert_allclose(model.vectors, printed.vectors, rtol=1e-3, atol=1e-5)


def test_a_quantised_fasttext_model_is_refused_by_name(tmp_path):
    wordkiln.Embeddings(["a"], ROWS[:1]).save(tmp_path / "a.bin", "fasttext_binary")
    whole = (tmp_path / "a.bin").read_bytes()
    flag = whole.index(b"a\0") + 11
    quantised = whole[:flag] + b"\1" + whole[flag + 1 :]
    for content in (quantised, whole.replace(struct.pack("<q", -1), struct.pack("<q", 0), 1)):
        (tmp_path / "a.ftz").write_bytes(content)
        with pytest.raises(wordkiln.InputError, match="quantised fastText"):
            wordkiln.load(tmp_path / "a.ftz")


@pytest.mark.parametrize("binary", [False, True])
def test_words_that_are_not_utf8_keep_their_rows_and_are_counted(tmp_path, caplog, binary):
    vectors = wordkiln.load(save(tmp_path / "a", [b"caf\xc3", b"caf\xc4", b"caf", b"a\\b"], binary))
    assert (vectors.words, vectors.vectors.tolist()) == (
        ["caf\\xc3", "caf\\xc4", "caf", "a\\b"],
        ROWS.tolist(),
    )
    assert "not UTF-8" in caplog.text
    assert "(2 words)" in caplog.text


@pytest.mark.parametrize("words", [[b"", b"a\r", b"a", b"\r"], [b"a", b"\t", b"\xc2\x85", b""]])
@pytest.mark.parametrize("header", [True, False])
def test_odd_words_load_as_in_gensim(tmp_path, words, header):
    file = save(tmp_path / "a.txt", words)
    if not header:
        file.write_bytes(file.read_bytes().partition(b"\n")[2])
    theirs, ours = (
        KeyedVectors.load_word2vec_format(file, no_header=not header),
        wordkiln.load(file),
    )
    assert ours.words == theirs.index_to_key == [word.decode() for word in words]
    assert np.array_equal(ours.vectors, theirs.vectors)


@pytest.mark.parametrize("binary", [False, True])
def test_a_repeated_word_keeps_its_first_vector(tmp_path, caplog, binary):
    vectors = wordkiln.load(save(tmp_path / "a", [b"a", b"b", b"a", b"c"], binary))
    assert (vectors.words, vectors.vectors.tolist()) == (["a", "b", "c"], ROWS[[0, 1, 3]].tolist())
    assert {word for word, _ in vectors.most_similar("a")} == {"b", "c"}
    assert "occur again, such as 'a' (1 word)" in caplog.text


@pytest.mark.parametrize("binary", [False, True])
def test_the_start_of_a_large_file_loads_with_a_limit(tmp_path, command, binary):
    file = save(tmp_path / "a", [b"a", b"b", b"c"], binary, declared=2_000_000)
    for limit in (None, 4):
        with pytest.raises(wordkiln.InputError, match=r"load\(path, limit=3\)"):
            wordkiln.load(file, limit)
    assert wordkiln.load(file, limit=3).vectors.tolist() == ROWS[:3].tolist()
    assert command("convert", file, tmp_path / "b.txt", "--limit", 2)[0] == 0
    assert wordkiln.load(tmp_path / "b.txt").words == ["a", "b"]


@pytest.mark.parametrize("mmap", [False, True])
def test_a_limit_gives_the_first_words_of_every_format(run, output, tmp_path, mmap):
    run("export")
    whole, paths = wordkiln.load(output), [output]
    for name, kind in [
        ("a.npy", None),
        ("a.parquet", None),
        ("f.bin", "fasttext_binary"),
        ("s", "spark_ml"),
    ]:
        whole.save(tmp_path / name, kind)
        paths.append(tmp_path / name)
    for path in paths:
        first = wordkiln.load(path, 5, mmap=mmap)
        assert (first.words, first.vectors.tolist()) == (
            whole.words[:5],
            whole.vectors[:5].tolist(),
        )
        assert len(wordkiln.load(path, 1000, mmap=mmap)) == len(whole)
    text = " ".join(whole.words[:3])
    assert np.allclose(
        wordkiln.load(output, 5, mmap=mmap).embed(text, "tfidf"), whole.embed(text, "tfidf")
    )


@pytest.mark.parametrize("limit", [0, -1, 1.5, "5", True])
def test_a_limit_is_a_positive_whole_number(tmp_path, limit):
    with pytest.raises(wordkiln.InputError, match="limit should be"):
        wordkiln.load(save(tmp_path / "a", [b"a"]), limit)


@pytest.fixture(scope="module")
def saved_by_spark(session, tmp_path_factory):
    """A folder for each way to save one model, and its vectors by word."""
    from pyspark.ml import PipelineModel
    from pyspark.ml.feature import Word2Vec
    from pyspark.ml.functions import vector_to_array

    folder, words = tmp_path_factory.mktemp("spark"), [f"w{number}" for number in range(12)]
    lines = session.createDataFrame([(words[:size],) for size in range(2, 13)], ["words"])
    model = Word2Vec(vectorSize=3, minCount=1, inputCol="words", outputCol="vector").fit(lines)
    table = model.getVectors().repartition(2)
    model.save(str(folder / "model"))
    PipelineModel([PipelineModel([model])]).save(str(folder / "pipeline"))
    for kind in ("parquet", "json", "orc"):
        table.write.format(kind).save(str(folder / kind))
    arrays = table.select("word", vector_to_array("vector").alias("features"))
    arrays.write.parquet(str(folder / "arrays"))
    arrays.selectExpr("concat_ws(' ', word, features)").write.text(str(folder / "text"))
    return folder, {row.word: [*row.vector] for row in table.collect()}


@pytest.mark.parametrize(
    "way", ["model", "model/data", "pipeline", "parquet", "json", "orc", "arrays", "text"]
)
def test_each_way_that_spark_saves_vectors_loads_with_a_warning(saved_by_spark, caplog, way):
    folder, expected = saved_by_spark
    vectors = wordkiln.load(folder / way)
    assert {word: vectors[word].tolist() for word in vectors} == expected
    assert "order is unknown" in caplog.text


@pytest.mark.parametrize("mmap", [False, True])
def test_nothing_takes_sparks_order_for_frequency(saved_by_spark, tmp_path, monkeypatch, mmap):
    vectors = wordkiln.load(saved_by_spark[0] / "model", mmap=mmap)
    (tmp_path / "q.txt").write_text(" ".join(vectors.words[-4:]))
    scores = wordkiln.evaluate(vectors, analogies=tmp_path / "q.txt", analogy_cutoff=4)
    assert (scores["analogies"]["q"]["answered"], scores["analogies"]["q"]["cutoff"]) == (1, 12)

    ends, common = [vectors.words[0], vectors.words[-1]], vectors.vectors.mean(axis=0)
    mean = (vectors[ends[0]] + vectors[ends[1]]) / 2
    np.testing.assert_allclose(vectors.embed([ends], "tfidf")[0], mean, rtol=1e-5)
    without_common = mean - mean @ common / (common @ common) * common
    np.testing.assert_allclose(vectors.embed([ends], "sif")[0], without_common, atol=1e-6)

    # Only the other side's four first words are a rotation of Spark's.
    shrink(monkeypatch, anchors=4)
    rows = np.vstack([vectors.vectors[:-5:-1, ::-1], np.random.default_rng(0).normal(size=(8, 3))])
    aligned = wordkiln.align(wordkiln.Embeddings(vectors.words[::-1], rows), vectors)
    np.testing.assert_allclose(aligned.vectors[:4], vectors.vectors[:-5:-1], atol=1e-5)


def test_wordkilns_own_spark_export_keeps_its_order(tmp_path, caplog):
    wordkiln.Embeddings(["a", "b", "c", "d"], ROWS).save(tmp_path / "model", "spark_ml")
    assert wordkiln.load(tmp_path / "model").words == ["a", "b", "c", "d"]
    assert not caplog.text
