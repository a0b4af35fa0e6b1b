"""Lower precisions, fewer dimensions and fewer rows, against plain NumPy."""

import pickle
import tracemalloc

import numpy as np
import pyarrow.parquet as pq
import pytest

import wordkiln
from corpora import folder

WORDS = [f"w{number}" for number in range(3000)]
TEXTS = ["t0w1 t0w2 t0w2 t3w4 t1w1 t2w9", "T1w5!", "t2w1 t2w11 unheard"]
PIECES = {"tokenize.kind": "wordpiece", "tokenize.pieces": 150}


def by_hand(matrix, precision):
    if precision == "float16":
        return matrix.astype(np.float16).astype(np.float32)
    scales = np.maximum(abs(matrix).max(axis=1, keepdims=True), 1e-30) / 127
    return np.round(matrix / scales) * scales


@pytest.fixture(scope="module")
def vectors():
    random = np.random.default_rng(0)
    matrix = random.normal(size=(3000, 128)) * np.exp(3 * random.random((3000, 1)))
    matrix[7] = 0
    return wordkiln.Embeddings(WORDS, matrix)


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize(
    ("name", "precision", "share"),
    [("a.parquet", "int8", 0.3), ("a.parquet", "float16", 0.55), ("a.npy", "float16", 0.55)],
)
def test_a_small_table_stays_small_and_answers_as_its_rounded_numbers_do(
    vectors, tmp_path, name, precision, share, mmap
):
    vectors.save(tmp_path / name, precision=precision)
    small = wordkiln.load(tmp_path / name, mmap=mmap)
    plain = wordkiln.Embeddings(WORDS, by_hand(vectors.vectors, precision))

    assert small.precision == precision
    assert (tmp_path / name).stat().st_size < share * vectors.vectors.nbytes
    assert len(pickle.dumps(small)) < (share + 0.05) * vectors.vectors.nbytes
    np.testing.assert_allclose(small.vectors, plain.vectors, rtol=1e-5)
    for ask in (
        lambda v: v.most_similar("w1 - w2"),
        lambda v: v.most_similar_many(["w1", "w2"], candidates=WORDS[::3])[1],
    ):
        assert dict(ask(small)) == pytest.approx(dict(ask(plain)), abs=1e-5)
    both = (each.embed(["w1 w7 w900"], "sif") for each in (small, plain))
    np.testing.assert_allclose(*both, atol=1e-4)
    assert wordkiln.load(tmp_path / name, limit=5, mmap=mmap).precision == precision


def test_a_query_widens_only_a_block_at_a_time(tmp_path):
    matrix = np.random.default_rng(0).normal(size=(20_000, 256))
    words = [f"w{number}" for number in range(20_000)]
    wordkiln.Embeddings(words, matrix).save(tmp_path / "a.parquet", precision="int8")
    tracemalloc.start()
    small = wordkiln.load(tmp_path / "a.parquet")
    small.most_similar("w1"), small.embed("w1 w2", "sif")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.7 * 4 * matrix.size


def test_any_parquet_reader_can_widen_int8(vectors, tmp_path):
    vectors.save(tmp_path / "a.parquet", precision="int8")
    table = pq.read_table(tmp_path / "a.parquet").to_pydict()
    widened = np.array(table["vector"]) * np.array(table["scale"])[:, None]
    np.testing.assert_allclose(widened, by_hand(vectors.vectors, "int8"), rtol=1e-5)


@pytest.mark.parametrize("precision", ["int8", "float16"])
@pytest.mark.parametrize("own", [{"model.kind": "fasttext", "model.buckets": 500}, PIECES], ids=str)
def test_a_version_has_the_precision_and_starts_a_warm_run(run, precision, own):
    whole = wordkiln.load(folder(run("export", own)))
    version = folder(run("export", own | {"export.precision": precision}))
    for small in (wordkiln.load(version), wordkiln.load(version, mmap=True)):
        assert small.precision == precision
        np.testing.assert_allclose(small.vectors, by_hand(whole.vectors, precision), rtol=1e-5)
        np.testing.assert_allclose(small.embed(TEXTS), whole.embed(TEXTS), atol=0.02)
        plain = small.embed([small.tokenize(text) for text in TEXTS])  # without the kernel
        np.testing.assert_allclose(small.embed(TEXTS), plain, atol=1e-5)
    assert not [*version.glob("vectors.[bt]*")]
    warm = own | {"export.precision": precision, "train.warm_start": "current", "train.seed": 2}
    assert run("export", warm).manifest.basis == version.name


def test_a_file_of_word_pieces_keeps_its_tokenizer(run, output, command, tmp_path):
    run("export", PIECES)
    assert command("convert", output, tmp_path / "a.parquet", "--precision=int8")[0] == 0
    expected = wordkiln.load(output).embed(TEXTS, "mean")
    for mmap in (False, True):
        found = wordkiln.load(tmp_path / "a.parquet", mmap=mmap).embed(TEXTS, "mean")
        np.testing.assert_allclose(found, expected, atol=0.02)


def test_vectors_in_a_subspace_lose_nothing_when_they_are_shortened(command, tmp_path):
    random = np.random.default_rng(0)
    matrix = random.normal(1, size=(50, 4)) @ random.normal(size=(4, 32))
    wordkiln.Embeddings(WORDS[:50], matrix).save(tmp_path / "a.npy")
    assert command("convert", tmp_path / "a.npy", tmp_path / "b.npy", "--dim=4")[0] == 0
    short = np.load(tmp_path / "b.npy")
    assert short.shape == (50, 4)
    np.testing.assert_allclose(short @ short.T, matrix @ matrix.T, atol=1e-2)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.txt", {"precision": "int8"}, "cannot hold int8; choose parquet or model2vec"),
        ("a.npy", {"precision": "int8"}, "cannot hold int8"),
        ("a.npy", {"precision": "int4"}, "precision should be"),
        ("a.npy", {"precision": "float16"}, "cannot hold a number as large as 1e\\+05"),
        ("a.npy", {"dim": 3}, "dim should be from 1 to the vectors' 2"),
    ],
)
def test_what_cannot_be_written_is_refused(tmp_path, name, options, message):
    with pytest.raises(wordkiln.InputError, match=message):
        wordkiln.Embeddings(["a"], [[1e5, 1]]).save(tmp_path / name, **options)
    assert not [*tmp_path.iterdir()]


def test_columns_that_are_in_order_already_are_only_cut(tmp_path):
    matrix = np.random.default_rng(0).normal(size=(3000, 16)) / np.arange(1, 17)
    wordkiln.Embeddings(WORDS, matrix).save(tmp_path / "a.npy", dim=4)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), np.float32(matrix[:, :4]))


@pytest.mark.parametrize("options", [{}, {"mmap": True}, {"limit": 50}], ids=str)
def test_a_parquet_file_of_whole_words_embeds_as_its_version(run, output, tmp_path, options):
    run("export", {"tokenize.stop_words": ["t0w2"]})
    wordkiln.load(output).save(tmp_path / "a.parquet")
    expected = wordkiln.load(output, **options).embed(TEXTS)
    found = wordkiln.load(tmp_path / "a.parquet", **options).embed(TEXTS)
    np.testing.assert_allclose(found, expected, atol=1e-6)
