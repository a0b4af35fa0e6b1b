import bz2
import gzip
from collections import Counter

import numpy as np
import pytest

from size_limits import shrink
from wordkiln import InputError
from wordkiln.config.sections import InputSettings
from wordkiln.corpus import reader, splits
from wordkiln.corpus.files import find_corpus, find_files
from wordkiln.corpus.sources.files import file_readers
from wordkiln.storage.location import Location

TEXT = "un café\ndeux thés\n"
LINES = [["un", "café"], ["deux", "thés"]]


def read(path, encoding="utf-8"):
    settings = InputSettings(paths=[str(path)], encoding=encoding)
    tasks = splits.plan_splits(find_corpus(settings), settings)
    readers = (file_readers(task, settings) for task in tasks)
    blocks = (block for task in readers for block in reader.read_blocks(task, Counter()))
    return [line.split() for block in blocks for line in block["text"].to_pylist() if line.split()]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.txt", TEXT.encode()),
        ("no extension é", TEXT.rstrip().encode()),
        ("crlf.txt", TEXT.replace("\n", "\r\n").encode()),
        ("cr.txt", TEXT.replace("\n", "\r").encode()),
        ("bom.txt", TEXT.encode("utf-8-sig")),
        ("blank.txt", TEXT.replace("\n", "\n\n \n").encode()),
        ("LOUD.TXT.GZ", gzip.compress(TEXT.encode("utf-8-sig"))),
        ("one.bz2", bz2.compress(TEXT.encode())),
        ("joined.gz", b"".join(gzip.compress(f"{x}\n".encode()) for x in TEXT.split("\n"))),
        ("joined.bz2", b"".join(bz2.compress(f"{x}\n".encode()) for x in TEXT.split("\n"))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ordinary_ways_of_saving_give_the_same_lines(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read(tmp_path / name) == LINES


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-le"])
def test_another_encoding_is_refused_until_it_is_named(tmp_path, encoding):
    (tmp_path / "other.txt").write_bytes(TEXT.encode(encoding))
    with pytest.raises(InputError, match=r"other\.txt is not utf-8.*input\.encoding"):
        read(tmp_path)
    assert read(tmp_path, encoding) == LINES


def test_ascii_saved_as_utf16_is_not_read_as_single_letters(tmp_path):
    (tmp_path / "wide.txt").write_bytes("plain words".encode("utf-16-le"))
    with pytest.raises(InputError, match="NUL"):
        read(tmp_path)


@pytest.mark.parametrize("content", [gzip.compress(TEXT.encode() * 99)[:-12], TEXT.encode()])
def test_a_broken_archive_is_named(tmp_path, content):
    (tmp_path / "broken.gz").write_bytes(content)
    with pytest.raises(InputError, match=r"cannot read .*broken\.gz"):
        read(tmp_path)


def test_files_do_not_run_into_each_other(tmp_path):
    (tmp_path / "a.txt").write_text("un café")
    (tmp_path / "b.txt").write_text("deux thés")
    assert read(tmp_path) == LINES


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("name", ["big.txt", "big.txt.gz"])
def test_cuts_keep_short_lines_whole_and_lose_no_token_of_long_ones(
    tmp_path, monkeypatch, seed, name
):
    random = np.random.default_rng(seed)
    shrink(monkeypatch, block_size=int(random.integers(5, 90)), longest_line=40)
    ending = ["\n", "\r\n", "\r"][seed % 3]
    words = ["é", "中文", "😀", "word"]

    def read_back(lines):
        content = ending.join(map(" ".join, lines)).encode()
        (tmp_path / name).write_bytes(gzip.compress(content) if "gz" in name else content)
        return read(tmp_path / name)

    short = [random.choice(words, random.integers(1, 5)).tolist() for _ in range(60)]
    assert read_back(short) == short
    long = random.choice([*words, "x" * 130], 300).tolist()
    pieces = read_back([long])
    assert len(pieces) > 10
    assert [word for piece in pieces for word in piece] == long


@pytest.fixture
def names_in(tmp_path):
    for name in (
        "a.txt",
        "sub/b.txt",
        "[x]/c.txt",
        "x/d.txt",
        "_SUCCESS",
        "_tmp/f.txt",
        ".git/e",
        "out/v.txt",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("text")

    def names(*paths):
        paths = [f"{tmp_path}/{path}" for path in paths]
        return [
            file.location.name for file in find_files(paths, [Location.parse(tmp_path / "out")])
        ]

    return names


def test_a_folder_is_read_without_hidden_files_markers_or_the_output(names_in):
    assert (
        names_in("")
        == names_in("*")
        == names_in("**/*.txt")
        == ["c.txt", "a.txt", "b.txt", "d.txt"]
    )


def test_a_path_that_exists_is_never_a_glob(names_in):
    assert names_in("[x]") == names_in("[x]/*.txt") == ["c.txt"]
    assert names_in("[xy]") == ["d.txt"]


def test_a_file_reached_twice_is_read_once(names_in, tmp_path):
    (tmp_path / "sub" / "loop").symlink_to(tmp_path / "sub")
    (tmp_path / "link").symlink_to(tmp_path / "sub")
    assert names_in("sub", "sub/b.txt", "link") == ["b.txt"]


@pytest.mark.parametrize(
    ("path", "message"), [("nope", "nope does not exist"), ("*.md", "no file matches")]
)
def test_a_path_that_gives_nothing_is_named_even_beside_good_ones(names_in, path, message):
    with pytest.raises(InputError, match=message):
        names_in("a.txt", path)


def test_other_formats_are_not_taken_for_text_unasked(tmp_path):
    (tmp_path / "rows.AVRO").write_text("text")
    with pytest.raises(InputError, match=r"rows\.AVRO is not text.*input\.format"):
        read(tmp_path)
    assert len(find_corpus(InputSettings(paths=[str(tmp_path)], format="text"))) == 1


@pytest.mark.parametrize("line_end", [" ", "\n", "\r\n"])
def test_a_long_cell_is_cut_between_tokens_and_keeps_its_lines(tmp_path, monkeypatch, line_end):
    shrink(monkeypatch, block_size=100, longest_line=10)
    text = line_end.join(f"{n} 北京 é 😀" for n in range(200))
    (tmp_path / "a.csv").write_bytes(f'text\nfirst\n" "\n"{text}"\nlast'.encode())
    lines = read(tmp_path)
    assert [word for line in lines for word in line] == ["first", *text.split(), "last"]
    assert max(len(" ".join(line)) for line in lines) <= 110
    assert line_end == " " or len(lines) == 202


PACKED = bz2.compress(TEXT.encode())
DAMAGED_BZIP2 = {
    "cut short": PACKED[:-8],
    "a wrong bit": PACKED[:30] + bytes([PACKED[30] ^ 1]) + PACKED[31:],
    "a second stream without its header": PACKED + b"X" + PACKED[1:],
    "a second stream cut short": PACKED + PACKED[:3],
    "plain text": TEXT.encode(),
}


@pytest.mark.parametrize("content", DAMAGED_BZIP2.values(), ids=DAMAGED_BZIP2)
def test_a_damaged_bzip2_file_is_refused(tmp_path, content):
    (tmp_path / "a.bz2").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.bz2.*cut short or damaged"):
        read(tmp_path / "a.bz2")
