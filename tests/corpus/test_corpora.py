"""One corpus, saved in every format and ordinary variation, gives one vocabulary."""

import bz2
import csv
import gzip
import io
import json
import lzma
import unicodedata
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wordkiln
from corpora import folder, read_vocabulary
from size_limits import shrink

TEXTS = ["un café noir\nun thé", 'le "thé" vert', "привет мир мир", "हिन्दी café"]
WORDS = {"café": 2, "thé": 2, "un": 2, "мир": 2}
WORDS |= dict.fromkeys(["le", "noir", "vert", "привет", "हिन्दी"], 1)
PLAIN = "\n".join(TEXTS) + "\n"
LISTS = [text.replace('"', "").split() for text in TEXTS]


def table_text(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue()


def json_lines(rows, **options):
    return "".join(json.dumps(row, **options) + "\n" for row in rows)


def decomposed(text):
    return unicodedata.normalize("NFD", text)


CSV = table_text([("id", "text"), *enumerate(TEXTS)])
SEMICOLONS = table_text([("id", "text"), *enumerate(TEXTS)], delimiter=";")
JSONL = json_lines({"id": number, "text": text} for number, text in enumerate(TEXTS))
PACKERS = {
    "": bytes,
    ".gz": gzip.compress,
    ".BZ2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda content: pa.compress(content, "zstd", asbytes=True),
}
TABS = table_text([("text", "n"), *((text, 1) for text in TEXTS)], delimiter="\t")
SAVED = {
    f"{name}{ending}": ({f"a.{name}{ending}": pack(content.encode())}, {})
    for name, content in {"txt": PLAIN, "csv": CSV, "tsv": TABS, "jsonl": JSONL}.items()
    for ending, pack in PACKERS.items()
}
SAVED |= {
    "crlf": ({"a.txt": PLAIN.replace("\n", "\r\n")}, {}),
    "cr": ({"a.csv": CSV.replace("\r\n", "\r")}, {}),
    "title": ({"a.csv": "Reviews, May, 2024\n,\n" + CSV}, {}),
    "titles": ({"a.csv": 'Content\n"Made on\n1 May"\n' + CSV}, {}),
    "title as wide as the table": ({"a.csv": "Source:;A shop\n" + SEMICOLONS}, {}),
    "title above one column": ({"a.tsv": table_text([["Reviews"], ["text"], *zip(TEXTS)])}, {}),
    "title and a named column": (
        {"a.csv": "Text\n" + CSV.replace("text", "review")},
        {"input.column": "review"},
    ),
    "sep=;": ({"a.csv": "\ufeffsep=;\r\n" + SEMICOLONS.replace("id", "id, new")}, {}),
    "sep=|": ({"a.csv": '"sep=|"\n' + SEMICOLONS.replace(";", "|")}, {}),
    "bom": ({"a.jsonl": "\ufeff" + JSONL}, {}),
    "blank lines": ({"a.txt": PLAIN.replace("\n", "\n\n \t\n")}, {}),
    "decomposed": ({"a.txt": decomposed(PLAIN)}, {}),
    "decomposed, as given": (
        {"a.txt": decomposed(PLAIN).replace('"', "")},
        {"tokenize.kind": "whitespace"},
    ),
    "decomposed lists": (
        {"a.jsonl": json_lines({"tokens": [*map(decomposed, each)]} for each in LISTS)},
        {},
    ),
    "decomposed heading": (
        {"a.csv": CSV.replace("text", decomposed("RÉSUMÉ"))},
        {"input.column": "résumé"},
    ),
    "null cells": ({"a.parquet": pa.table({"TEXT": [None, *TEXTS, ""]})}, {}),
    "the only strings": ({"a.parquet": pa.table({"n": range(4), "review": TEXTS})}, {}),
    "bytes": ({"a.parquet": pa.table({"text": [text.encode() for text in TEXTS]})}, {}),
    "lists": ({"a.parquet": pa.table({"tokens": [*LISTS, None, [None]]})}, {}),
    "from spark": (
        {"p=1/part-0.json": JSONL, "_SUCCESS": "x", "p=1/.part-0.json.crc": b"\xff"},
        {},
    ),
    "nested": ({f"é {n}/b c/{n}.txt": text for n, text in enumerate(TEXTS)}, {}),
    "whole files": ({f"{n}": text for n, text in enumerate(TEXTS)}, {"input.document": "file"}),
    "mixed": (
        {
            "a.txt": TEXTS[0],
            "b.jsonl": json_lines({"body": each} for each in TEXTS[1:]),
            "c.csv": "",
        },
        {},
    ),
    "misnamed table": ({"a.txt": CSV}, {"input.format": "csv"}),
    "misnamed text": ({"a.csv": PLAIN}, {"input.format": "text"}),
    "utf-16": ({"a.tsv": TABS.encode("utf-16")}, {"input.encoding": "utf-16"}),
    "joined xz": (
        {"a.xz": b"".join(lzma.compress(f"{t}\n".encode()) + bytes(4) for t in TEXTS)},
        {},
    ),
    "joined zstd": (
        {"a.zst": b"".join(PACKERS[".zst"](f"{each}\n".encode()) for each in TEXTS)},
        {},
    ),
}


@pytest.fixture
def count(run, tmp_path):
    def save_and_run(files, settings=None, stage="vocabulary"):
        for name, content in files.items():
            file = tmp_path / "corpus" / name
            file.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, pa.Table):
                pq.write_table(content, file, row_group_size=50)
            else:
                file.write_bytes(content.encode() if isinstance(content, str) else content)
        values = {"input.paths": str(tmp_path / "corpus"), "vocabulary.min_count": 1}
        return run(stage, values | (settings or {}))

    return save_and_run


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_words_and_counts(count, name):
    assert read_vocabulary(count(*SAVED[name])) == list(WORDS.items())


@pytest.mark.parametrize(
    "files",
    [
        {"a.txt": b"un caf\xe9 noir\n"},
        {"a.csv": b"text\nun caf\xe9 noir\n"},
        {"a.parquet": pa.table({"text": pa.array([b"un caf\xe9 noir"]).view(pa.string())})},
    ],
    ids=lambda files: next(iter(files)),
)
def test_undecodable_bytes_stop_the_run_unless_they_are_to_be_replaced(count, files):
    with pytest.raises(
        wordkiln.InputError, match=rf"{next(iter(files))} is not utf-8.*input\.encoding"
    ):
        count(files)
    replacing = {"input.undecodable": "replace"}
    assert dict(read_vocabulary(count(files, replacing))).keys() == {"un", "caf", "noir"}
    assert count(files, replacing, "tokenize").manifest.counts["characters_replaced"] == 1


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        ({"a.txt": CSV}, {"input.column": "text"}, r"a\.txt is plain text.*input\.format"),
        ({"a.csv": CSV}, {"input.document": "file"}, r"a\.csv is a table"),
        ({"a.json": '[{"text": "a"},\n{"text": "b"}'}, {}, "row 3: .*cut short"),
        ({"a.parquet": pa.table({"a": ["x"], "b": ["y"]})}, {}, "one of 'a', 'b'"),
        ({"a.csv": "Title,\nid,review\n1,good"}, {}, "one of 'id', 'review'"),
        ({"a.csv": "id,kind,message\nx,text,hello"}, {}, "one of 'id', 'kind', 'message'"),
        ({"a.csv": "review\nfirst\ncontent\nthird"}, {}, "may be in line 1 or 3"),
        ({"a.jsonl": '{"text": "a"}\n{"text": {"x": "b"}}'}, {}, "line 2: expected a string"),
        ({"a.xz": lzma.compress(b"a b") + lzma.compress(b"c")[2:]}, {}, r"cannot read .*a\.xz"),
        ({"a.txt": "a", "_delta_log/0.json": "{}"}, {}, "cannot read the Delta table"),
        ({"a.zst": b"not zstd"}, {}, r"cannot read .*a\.zst"),
        ({"a.txt": "a"}, {"input.table": "t"}, "instead of files"),
    ],
)
def test_ambiguous_input_is_refused_with_its_cause(count, files, settings, message):
    with pytest.raises(wordkiln.InputError, match=message):
        count(files, settings)


@pytest.mark.parametrize(("name", "row"), [("a.csv", "words; more"), ("a.tsv", "words, more")])
def test_a_row_of_data_is_not_taken_for_the_headings(count, name, row):
    found = count({name: f"text\nfirst\n{row}\n{row}\n"})
    assert dict(read_vocabulary(found)) == {"words": 2, "more": 2, "first": 1}


def test_a_record_past_the_limit_is_refused(count, monkeypatch):
    shrink(monkeypatch, block_size=50, largest_record=100)
    with pytest.raises(wordkiln.InputError, match=r"a\.jsonl, line 2: a record may have 100 bytes"):
        count({"a.jsonl": json_lines([{"text": "a"}, {"text": "b " * 60}])})


@pytest.mark.parametrize("separator", [" ", "。"])
@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz", "a.jsonl"])
def test_one_long_line_is_one_document_in_bounded_pieces(count, monkeypatch, name, separator):
    shrink(monkeypatch, block_size=500, longest_line=40)
    words = np.random.default_rng(0).choice(["é", "北京", "word", "мир"], 3000).tolist()
    line = separator.join(words)
    content = json_lines([{"text": line}]).encode() if "json" in name else line.encode()
    files = {name: gzip.compress(content) if "gz" in name else content}

    assert dict(read_vocabulary(count(files))) == Counter(words)
    tokenized = count(files, stage="tokenize").manifest
    assert tokenized.counts["documents"] == 1
    assert max(part.tokens for part in tokenized.parts) < 400
    assert name != "a.txt" or len(tokenized.details["spans"]) > 20


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_a_large_table_is_shared_among_tasks_and_keeps_its_row_numbers(
    count, monkeypatch, output, name
):
    shrink(monkeypatch, block_size=700, longest_line=40)
    texts = [
        None if n % 7 == 0 else f"w{n % 9} common " * (200 if n == 99 else 1) for n in range(400)
    ]
    rows = [{"text": text} for text in texts]
    files = {name: json_lines(rows) if "json" in name else pa.Table.from_pylist(rows)}

    assert len(count(files, stage="tokenize").manifest.details["spans"]) > 3
    count(files, {"model.kind": "doc2vec", "train.epochs": 1}, "export")
    numbers = {int(each.rpartition(":")[2]) for each in wordkiln.load_documents(output)}
    assert numbers == {number for number, text in enumerate(texts, 1) if text}


def test_a_whole_file_is_one_document_whose_windows_cross_line_ends(count, output, tmp_path):
    files, whole = {"a.txt": "a\nb\n" * 50, "b.txt": "c\nd"}, {"input.document": "file"}
    count(files, whole, "export")  # line by line, no two words would share a window
    count(files, whole | {"model.kind": "doc2vec"}, "export")
    assert sorted(wordkiln.load_documents(output)) == [
        str(tmp_path / "corpus" / each) for each in files
    ]


def test_each_manifest_accounts_for_every_document_and_token(count, output):
    rows = [f"the new york w{n % 5} w{n % 3} w{n % 7}" for n in range(300)]
    rows += ["", "?!", "rare", "x" * 300 + " w1"]
    settings = {"tokenize.stop_words": ["The"], "phrases.enabled": True, "phrases.passes": 1}
    settings |= {"phrases.min_count": 200, "phrases.threshold": 0, "vocabulary.min_count": 2}
    version = count(
        {"a.jsonl": json_lines({"text": row} for row in rows)},
        settings | {"model.kind": "doc2vec"},
        "export",
    )

    account = json.loads((folder(version) / "manifest.json").read_text())["account"]
    assert account["documents"] == {
        "read": 304,
        "dropped": {"no_text": 1, "no_token": 1, "no_known_word": 1, "joined_by_id": 0},
        "kept": 301,
    }
    dropped = {"too_long": 1, "stop_word": 300, "joined_into_phrases": 300, "outside_vocabulary": 1}
    assert account["tokens"] == {"read": 1803, "dropped": dropped | {"held_out": 0}, "kept": 1201}
    for file in output.glob("stages/*/*/manifest.json"):
        tokens = json.loads(file.read_text())["account"]["tokens"]
        assert tokens["kept"] + sum(tokens["dropped"].values()) == 1803
