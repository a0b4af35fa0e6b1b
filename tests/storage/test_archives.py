"""An archive is read like the folder that it was made from."""

import gzip
import io
import lzma
import pickle
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wordkiln
from corpora import read_vocabulary
from size_limits import shrink
from wordkiln.config.sections import InputSettings
from wordkiln.corpus import splits
from wordkiln.corpus.files import find_files
from wordkiln.storage import archives
from wordkiln.storage.compression import zstd


def parquet_bytes(**columns):
    pq.write_table(pa.table(columns), stream := io.BytesIO())
    return stream.getvalue()


MEMBERS = {
    "imdb/train/b.txt": b"one two\n",
    "imdb/test/a.jsonl": b'{"text": "two three"}\n',
    "imdb/train/a.txt.gz": gzip.compress(b"three four four\n"),
    "imdb/train/é.parquet": parquet_bytes(text=["three four", "four"]),
    "imdb/.hidden": b"hidden\n",
    "__MACOSX/imdb/._b.txt": b"\0\5\xff",
}
WORDS = [("four", 4), ("three", 3), ("two", 2), ("one", 1)]
KINDS = ["a.zip", "a.tar", "a.tar.gz", "a.TGZ", "a.tar.xz", "a.tar.bz2", "a.txz"]


def write_archive(file, members):
    file.parent.mkdir(exist_ok=True)
    pairs = members.items() if isinstance(members, dict) else members
    if file.suffix == ".zip":
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in pairs:
                archive.writestr(name, content)
        return file
    mode = {".tar": "w", ".tgz": "w:gz", ".txz": "w:xz"}.get(
        file.suffix.lower(), f"w:{file.suffix[1:]}"
    )
    with tarfile.open(file, mode) as archive:
        for name, content in pairs:
            member = tarfile.TarInfo(f"./{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return file


@pytest.fixture
def words(run):
    def count(path, changes=None):
        values = {"input.paths": str(path), "vocabulary.min_count": 1} | (changes or {})
        return read_vocabulary(run("vocabulary", values))

    return count


@pytest.mark.parametrize("name", KINDS)
def test_an_archive_gives_the_words_of_its_files(words, tmp_path, name):
    archive = write_archive(tmp_path / "corpus" / name, MEMBERS)
    assert words(archive) == words(archive.parent) == WORDS


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_a_path_or_a_glob_picks_members(words, tmp_path, name):
    archive = write_archive(tmp_path / "corpus" / name, MEMBERS)
    (archive.parent / "beside.txt").write_text("beside it")
    for path in (f"{archive}/**/*.txt", f"{archive}/imdb/train/b.txt"):
        assert words(path) == [("one", 1), ("two", 1)]
    assert words(f"{archive.parent}/*{name[1:]}/*/test") == [("three", 1), ("two", 1)]
    assert words(f"{archive.parent}/**/*.txt") == [("beside", 1), ("it", 1)]
    with pytest.raises(wordkiln.InputError, match=r"imdb/b\.txt does not exist"):
        words(f"{archive}/imdb/b.txt")


@pytest.mark.spark
def test_spark_reads_archives_from_an_object_store(words, store, tmp_path):
    for name in ("a.zip", "a.tar.gz"):
        store.objects[name] = write_archive(tmp_path / name, MEMBERS).read_bytes(), 1_700_000_000
        assert words(store.address(name)) == WORDS


def test_one_task_reads_a_tar_archive_in_one_pass(words, tmp_path, monkeypatch):
    shrink(monkeypatch, block_size=100)
    order = np.random.default_rng(0).permutation(60)
    members = {f"{n}.jsonl": b'{"text": "word w%d"}\n' % n for n in order}
    tar, zipped = (write_archive(tmp_path / name, members) for name in ("a.tar.gz", "a.zip"))
    tasks = [splits.plan_splits(find_files([str(f)]), InputSettings()) for f in (tar, zipped)]
    assert [split.file.name for split in tasks[0][0]] == list(members)
    assert len(tasks[1]) > 10

    opened, usual = [], archives._opened
    monkeypatch.setattr(archives, "_opened", lambda file: opened.append(file) or usual(file))
    assert words(tar)[0] == ("word", 60)
    assert len(opened) <= 2  # the preflight check may read the first member


def test_a_changed_archive_is_read_again(words, tmp_path):
    for word in ("old", "new"):
        archive = write_archive(tmp_path / "a.zip", {"a.txt": f"{word} {word} too"})
        assert words(archive) == [(word, 2), ("too", 1)]


@pytest.mark.parametrize("name", ["a.zip", "a.tar.xz"])
@pytest.mark.parametrize("member", ["a.txt", "a.txt.xz"])
def test_an_archive_that_expands_too_far_is_refused(words, tmp_path, monkeypatch, name, member):
    shrink(monkeypatch, archive_bytes_always_allowed=1000)
    content = b"a b " * 250_000
    members = {member: lzma.compress(content) if "xz" in member else content}
    with pytest.raises(wordkiln.InputError, match="expands to over 200 times its size"):
        words(write_archive(tmp_path / name, members))


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tar.gz", "a.tar.xz", "a.xz", "a.zst"])
@pytest.mark.parametrize("share", [0.1, 0.5, 0.8])
def test_a_file_that_was_cut_short_is_refused(words, tmp_path, name, share):
    texts = {
        f"{n}.txt": np.random.default_rng(n).bytes(256).hex(" ")[:512].encode() for n in range(60)
    }
    file, compress = tmp_path / name, {"a.xz": lzma.compress, "a.zst": zstd.compress}.get(name)
    whole = (
        compress(b"\n".join(texts.values()))
        if compress
        else write_archive(file, texts).read_bytes()
    )
    file.write_bytes(whole[: int(len(whole) * share) // 512 * 512])  # tar's blocks stay whole
    with pytest.raises(wordkiln.InputError, match=f"cannot read .*{name}"):
        words(file)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([("a.txt", b"a"), ("a.txt", b"b")], r"holds a\.txt twice"),
        ({"inner.zip": b"PK"}, r"inner\.zip is not text"),
        ({"a.txt": b"caf\xe9"}, r"a\.tar/a\.txt is not utf-8"),
        ({}, "no files in"),
    ],
)
def test_an_unreadable_member_of_an_archive_is_named(words, tmp_path, members, message):
    with pytest.raises(wordkiln.InputError, match=message):
        words(write_archive(tmp_path / "a.tar", members))


def test_an_encrypted_member_is_named(words, tmp_path):
    content = bytearray(write_archive(tmp_path / "a.zip", {"a.txt": "a"}).read_bytes())
    content[content.index(b"PK\1\2") + 8] |= 1
    (tmp_path / "a.zip").write_bytes(content)
    with pytest.raises(wordkiln.InputError, match=r"a\.txt: it is encrypted"):
        words(tmp_path / "a.zip")


def test_zstd_with_a_window_of_2_gb_is_read(words, tmp_path):
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    (tmp_path / "a.txt.zst").write_bytes(packer.compress(b"a b a\n") + packer.flush())
    with pytest.raises(OSError, match="too much memory"):  # so the file is of the right kind
        pa.input_stream(str(tmp_path / "a.txt.zst")).read()
    assert words(tmp_path / "a.txt.zst") == [("a", 2), ("b", 1)]


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_an_archive_of_vectors_loads_and_one_of_several_can_be_named(tmp_path, name):
    extras = {"README": b"Trained on 2 cores in 2017\n", "meta.json": b'{"dimensions": 2}'}
    one = write_archive(tmp_path / name, extras | {"v/a.txt": b"cat 1 2\ndog 3 4\n"})
    for mmap in (False, True):
        assert wordkiln.load(one, mmap=mmap).vectors.tolist() == [[1, 2], [3, 4]]

    binary = b"1 2\nfox " + np.float32([5, 6]).tobytes()
    both = write_archive(tmp_path / f"b{name}", {"a.txt": b"cat 1 2\n", "model.bin": binary})
    with pytest.raises(wordkiln.InputError, match=rf"a\.txt, model\.bin; name .* {both}/a\.txt"):
        wordkiln.load(both)
    assert wordkiln.load(both / "model.bin")["fox"].tolist() == [5, 6]

    for members, message in [(extras, "only README"), ({"m": pickle.dumps(1)}, "is a pickle")]:
        with pytest.raises(wordkiln.InputError, match=message):
            wordkiln.load(write_archive(tmp_path / f"c{name}", members))


@pytest.mark.parametrize("name", ["a.zip", "a.tar.xz"])
def test_every_format_and_an_output_folder_load_from_an_archive(run, output, tmp_path, name):
    formats = ["numpy", "fasttext_binary", "spark_ml", "word2vec_binary"]
    version = run(
        "export", {"model.kind": "fasttext", "model.buckets": 50, "export.formats": formats}
    )
    files = (file for file in output.rglob("*") if file.is_file())
    members = {str(file.relative_to(tmp_path)): file.read_bytes() for file in files}
    inside = write_archive(tmp_path / name, members) / "out"
    names = ("vectors.npy", "fasttext.bin", "spark_ml", "vectors.bin", "vectors.parquet")
    for path in (inside, *(inside / "versions" / version.folder.name / each for each in names)):
        assert np.allclose(wordkiln.load(path).vectors, wordkiln.load(output).vectors, atol=1e-5)


def test_a_name_in_utf8_is_read_without_zips_flag(tmp_path):
    archive = write_archive(tmp_path / "a.zip", {"cafXX.txt": "a"})
    archive.write_bytes(archive.read_bytes().replace(b"cafXX", "café".encode()))
    assert [file.location.name for file in find_files([str(archive)])] == ["café.txt"]


def test_test_sets_are_read_from_archives(tmp_path):
    vectors = wordkiln.Embeddings(["aa", "bb", "cc", "dd"], np.eye(4) + np.arange(4))
    bats = write_archive(tmp_path / "BATS.zip", {"BATS/1/plural.txt": "aa\tbb\ncc\tdd\n"})
    rated = write_archive(tmp_path / "rw.zip", {"rw/rw.txt": "aa bb 1\naa cc 2\nbb dd 3\n"})
    scores = wordkiln.evaluate(vectors, analogies=bats, similarity=rated / "rw/rw.txt")
    assert scores["analogies"]["BATS"]["sections"]["plural"]["answered"] == 2
    assert scores["similarity"]["rw"]["answered"] == 3
