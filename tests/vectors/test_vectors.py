import gzip
import struct
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gensim.models import KeyedVectors
from gensim.test.utils import datapath

import wordkiln
from size_limits import shrink
from wordkiln import Embeddings, InputError
from wordkiln.storage.location import Location
from wordkiln.vectors.formats import parquet
from wordkiln.vectors.formats.content import FileContent
from wordkiln.vectors.formats.fasttext import Arguments
from wordkiln.vectors.formats.writing import writers
from wordkiln.vectors.lexicon import Lexicon

FORMATS = writers(("words", "features"), Arguments())
WORDS = ["the", "</s>", "café", "中文", "😀", "no\u00a0break", "line\u2028end", "7", '"', "nan"]
SCALES = np.logspace(-20, 20, len(WORDS))[:, None]
VECTORS = (np.random.default_rng(0).normal(size=(len(WORDS), 5)) * SCALES).astype(np.float32)


def write(tmp_path, name, words=WORDS):
    file = tmp_path / FORMATS[name].name_in_version
    FORMATS[name].write(FileContent(Lexicon(words), VECTORS[: len(words)]), Location.parse(file))
    return file


def read_with_gensim(file):
    return KeyedVectors.load_word2vec_format(file, binary=file.suffix == ".bin")


@pytest.mark.parametrize("name", sorted(FORMATS.keys() - {"projector", "model2vec"}))
def test_every_format_reads_back_bit_for_bit(tmp_path, name):
    loaded = wordkiln.load(write(tmp_path, name))
    assert (loaded.words, loaded.vectors.tobytes()) == (WORDS, VECTORS.tobytes())


@pytest.mark.parametrize("name", ["word2vec_text", "word2vec_binary"])
def test_gensim_reads_the_export_bit_for_bit(tmp_path, name):
    loaded = read_with_gensim(write(tmp_path, name))
    assert (loaded.index_to_key, loaded.vectors.tobytes()) == (WORDS, VECTORS.tobytes())


@pytest.mark.parametrize("name", ["theirs.vec", "theirs.BIN", "theirs.bin.gz", "glove.txt"])
def test_files_that_gensim_wrote_are_read(tmp_path, name):
    theirs = KeyedVectors(5)
    theirs.add_vectors(WORDS, VECTORS)
    options = {"binary": "bin" in name.lower(), "write_header": "glove" not in name}
    theirs.save_word2vec_format(str(tmp_path / name), **options)
    loaded = wordkiln.load(tmp_path / name)
    assert (loaded.words, loaded.vectors.tobytes()) == (WORDS, VECTORS.tobytes())


@pytest.mark.parametrize("name", ["word2vec_text", "word2vec_binary"])
def test_white_space_in_a_word_is_escaped_without_collisions(tmp_path, name, caplog):
    words = ["a b", "a_b", "a\tb", "c\n"]
    assert read_with_gensim(write(tmp_path, name, words)).index_to_key == [
        "a_b_",
        "a_b",
        "a_b__",
        "c_",
    ]
    assert "word2vec format cannot hold spaces: wrote 'a b' as 'a_b_' (3 words)" in caplog.text
    assert wordkiln.load(write(tmp_path, "parquet", words)).words == words


def test_gensim_reads_glove_text(tmp_path):
    loaded = KeyedVectors.load_word2vec_format(write(tmp_path, "glove_text"), no_header=True)
    assert (loaded.index_to_key, loaded.vectors.tobytes()) == (WORDS, VECTORS.tobytes())


def test_text_vectors_saved_on_windows_or_by_the_c_tool_are_read(tmp_path):
    (tmp_path / "v.txt").write_bytes("2 2\r\na 1 2 \r\nb\t3  4 \r\n\r\n".encode("utf-8-sig"))
    assert wordkiln.load(tmp_path / "v.txt").vectors.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("v.txt", b"", "holds no vectors"),
        ("v.txt", b"3 2\na 1 2\n", "declares 3 words but holds 1"),
        ("v.txt", b"a 1 2\nb 1\n", "line 2: expected a word and 2 numbers"),
        ("v.txt", b"just some prose\n", "line 1"),
        ("v.txt", b"a 1 nan\n", "'a' holds NaN"),
        ("v.txt", "a 1 2\n".encode("utf-16"), "if it is text, save it as UTF-8"),
        ("v.bin", b"99999999999 300\na ", "cut short"),
        ("v.bin", b"1 1\na \0\0\0\0\nb \0\0\0\0", "goes on after"),
        ("v.bin", b"\x00\x16O/\x0c\0\0\0", "not a binary file of word2vec"),
        ("v.parquet", b"PAR1", "cannot read"),
        ("v.txt.gz", gzip.compress(b"a 1 2\n")[:-9], "cannot read"),
    ],
)
def test_a_bad_file_of_vectors_is_explained(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        wordkiln.load(tmp_path / name)


def test_neighbours_equal_gensims():
    words = [f"w{number}" for number in range(200)]
    vectors = np.random.default_rng(1).normal(size=(200, 10)).astype(np.float32)
    theirs = KeyedVectors(10)
    theirs.add_vectors(words, vectors)
    ours = Embeddings(words, vectors)

    expected = [
        (word, pytest.approx(cosine, abs=1e-6)) for word, cosine in theirs.most_similar("w3")
    ]
    assert ours.most_similar("w3") == expected
    assert len(ours.most_similar("w3", topn=1000)) == 199


def test_a_zero_vector_has_cosine_zero():
    vectors = Embeddings(["a", "b", "c"], [[0, 0], [1, 0], [2, 0]])
    assert vectors.most_similar("b") == [("c", 1.0), ("a", 0.0)]


def test_an_unknown_word_is_a_key_error_with_near_spellings():
    vectors = Embeddings(["king", "queen"], [[1, 0], [0, 1]])
    assert "king" in vectors
    assert "King" not in vectors
    for word in ("King", "kingg"):
        with pytest.raises(KeyError, match="did you mean 'king'"):
            vectors[word]


def test_a_vector_can_be_the_query_for_neighbours():
    vectors = wordkiln.Embeddings(["x", "y"], np.float32([[2, 0], [0, 1]]))
    assert vectors.most_similar(np.array([3.0, 4.0])) == [
        ("y", pytest.approx(0.8)),
        ("x", pytest.approx(0.6)),
    ]
    with pytest.raises(wordkiln.InputError, match="a vector of 2 numbers"):
        vectors.most_similar(np.zeros(3))


def test_a_parquet_file_is_read_across_batches(tmp_path, monkeypatch):
    shrink(monkeypatch, parquet_rows_at_once=3)
    file, matrix = Location.parse(tmp_path / "v.parquet"), np.arange(16, dtype="f").reshape(8, 2)
    parquet.write_matrix(file, "word", list("abcdefgh"), matrix)
    words, read = parquet.read_matrix(file, "word")
    assert (words.to_pylist(), read.tolist()) == (list("abcdefgh"), matrix.tolist())

    pq.write_table(pa.table({"word": list("abcd"), "vector": [[1.0]] * 3 + [[1.0, 2]]}), file.path)
    with pytest.raises(wordkiln.InputError, match="all of one length"):
        parquet.read_matrix(file, "word")


@pytest.mark.parametrize("name", ["word2vec_text", "glove_text"])
def test_no_cut_in_the_last_row_of_text_passes_unseen(tmp_path, name, caplog):
    file = write(tmp_path, name)
    whole = file.read_bytes()
    for end in range(whole.rindex(b"\n", 0, -1) + 2, len(whole)):
        file.write_bytes(whole[:end])
        caplog.clear()
        try:
            wordkiln.load(file)
        except InputError:
            continue
        assert "has no line end" in caplog.text


def test_a_last_number_that_lacks_the_others_decimals_is_refused(tmp_path, caplog):
    file, whole = tmp_path / "v.txt", "\n".join(f"w{n} 0.250000 -0.123456" for n in range(20))
    file.write_text(whole[:-2])
    with pytest.raises(InputError, match=r"cut short in line 20: its last number, -0\.1234,"):
        wordkiln.load(file)
    file.write_text(whole[:-2] + "\n")
    assert (wordkiln.load(file)["w19"][1], caplog.text) == (np.float32(-0.1234), "")
    file.write_text(whole)
    assert wordkiln.load(file)["w19"][1] == np.float32(-0.123456)


def test_a_file_typed_without_a_last_line_end_loads(tmp_path):
    (tmp_path / "v.txt").write_text("a 1.00 2.50\nb 3.25 4")
    assert wordkiln.load(tmp_path / "v.txt").vectors.tolist() == [[1, 2.5], [3.25, 4]]


@pytest.mark.parametrize(
    "matrix",
    [
        np.random.default_rng(0).normal(size=(50, 4)),
        np.random.default_rng(0).normal(size=(50, 4)) + np.array([30, 0, 0, 0]),
        np.random.default_rng(0).poisson(1, size=(50, 4)),
        [[0.1, 0.2, 0.5], [0.2, 0.1, 0.4]],
    ],
    ids=["trained", "one large dimension", "counts", "typed"],
)
def test_the_projectors_vectors_have_no_words(tmp_path, matrix):
    Embeddings(range(len(matrix)), matrix).save(tmp_path / "projector", "projector")
    with pytest.raises(InputError, match="holds no words"):
        wordkiln.load(tmp_path / "projector" / "vectors.tsv")
    with pytest.raises(InputError, match="has only numbers"):
        wordkiln.load((tmp_path / "projector" / "vectors.tsv").rename(tmp_path / "alone.txt"))


@pytest.mark.parametrize(
    ("header", "words"),
    [("", "0 1 -1"), ("", "250.00 401.9 038.9"), ("", "0.5 0.25 the"), ("3 2\n", "0.5 0.25 0.1")],
)
def test_words_may_be_ids_and_codes(tmp_path, header, words, caplog):
    rows = "".join(f"{word}\t0.25\t-1.50\n" for word in words.split())
    (tmp_path / "vectors.tsv").write_text(header + rows)
    assert (wordkiln.load(tmp_path / "vectors.tsv").words, caplog.text) == (words.split(), "")


@pytest.mark.parametrize(
    ("kind", "shape", "message"),
    [
        ("<f4", f"(2, {10**12})", "cut short"),
        ("<f4", f"(2, {10**30})", "cut short"),
        ("<f4", f"({10**12}, 2)", "for 2 words"),
        ("<f4", "(2, 2", "header is cut short or damaged"),
        ("<U100000000", "(2, 200)", "cut short"),
        ("<c8", "(2, 1)", "real numbers, not complex64"),
    ],
)
def test_a_numpy_header_is_checked_before_it_is_believed(tmp_path, kind, shape, message):
    header = f"{{'descr': '{kind}', 'fortran_order': False, 'shape': {shape}}}".encode()
    (tmp_path / "v.npy").write_bytes(
        b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + bytes(16)
    )
    (tmp_path / "v.words.json").write_text('["a", "b"]')
    with pytest.raises(InputError, match=message):
        wordkiln.load(tmp_path / "v.npy")


@pytest.mark.parametrize("kind", [">f8", "f2", "i1", "?", "U3"])
def test_numpy_matrices_of_other_types_and_orders_are_read(tmp_path, kind):
    np.save(tmp_path / "v.npy", np.array([[1, 1], [0, 1]]).astype(kind, order="F"))
    (tmp_path / "v.words.json").write_text('["a", "b"]')
    assert wordkiln.load(tmp_path / "v.npy").vectors.tolist() == [[1, 1], [0, 1]]


@pytest.mark.parametrize("words", ["[" * 5000, r'["\ud800"]'], ids=["deep", "half a character"])
def test_a_bad_list_of_words_is_explained(tmp_path, words):
    file = write(tmp_path, "numpy", ["a"])
    (tmp_path / "vectors.words.json").write_text(words)
    with pytest.raises(InputError, match="should hold a list of words"):
        wordkiln.load(file)


@pytest.mark.parametrize(
    ("offset", "value", "message"),
    [(48, 2**31 - 1, "n-grams of 2,147,483,647 characters"), (8, 2, "damaged")],
    ids=["maxn", "dim"],
)
def test_a_fasttext_header_is_checked_before_it_is_believed(tmp_path, offset, value, message):
    content = bytearray(Path(datapath("lee_fasttext_new.bin")).read_bytes())
    struct.pack_into("<i", content, offset, value)
    (tmp_path / "f.bin").write_bytes(content)
    with pytest.raises(InputError, match=message):
        wordkiln.load(tmp_path / "f.bin")


def test_a_text_header_of_endless_digits_is_refused(tmp_path):
    (tmp_path / "v.txt").write_text("9" * 5000 + " 2\na 1 2\n")
    with pytest.raises(InputError, match="line 2"):
        wordkiln.load(tmp_path / "v.txt")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ([("word", ["a"]), ("vector", [[[1.0, 2.0]]])], "list of numbers"),
        ([("word", ["a"]), ("vector", [[{"x": 1.0}]])], "list of numbers"),
        ([("word", ["a"]), ("vector", [["one"]])], "cannot read"),
        ([("word", ["a"]), ("word", ["b"]), ("vector", [[1.0]])], "should have the columns"),
        ([("word", ["a", None]), ("vector", [[1.0] * 5] * 2)], "without a word"),
    ],
)
@pytest.mark.parametrize("name", ["parquet", "spark_ml"])
def test_parquet_of_the_wrong_types_is_explained(tmp_path, name, columns, message):
    place, (names, values) = write(tmp_path, name), zip(*columns, strict=True)
    file = place / "data" / "part-00000.parquet" if place.is_dir() else place
    pq.write_table(pa.table(list(values), list(names)), file)
    with pytest.raises(InputError, match=message):
        wordkiln.load(place)


def test_the_parts_of_a_spark_model_must_agree(tmp_path):
    folder = write(tmp_path, "spark_ml")
    pq.write_table(pa.table({"word": ["x"], "vector": [[1.0]]}), folder / "data" / "part-00001")
    with pytest.raises(InputError, match="all of one length"):
        wordkiln.load(folder)
