"""Files without headings or extensions, JSON in its other layouts, crawls and saved data sets."""

import gzip
import json
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import wordkiln
from corpora import EVENTS, warc_record, write_events
from size_limits import shrink

TEXTS = ["café noir", "green tea"]
JSON_LINES = "".join(json.dumps({"n": n, "text": text}) + "\n" for n, text in enumerate(TEXTS))
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'4d' * 32}\nsize 12345\n"
NUMBERED = {"group_by": "1", "column": "2", "order_by": "4"}


@pytest.mark.parametrize("separator", ["::", "tab", "|", "¦", "space", "\x01"])
def test_ratings_without_headings_are_read_by_number_with_any_separator(sequences, separator):
    rows = "7::12::5::978300760\n7::11::3::978300700\n8::12::4::978300001\n"
    written = {"tab": "\t", "space": "  "}.get(separator, separator)
    files = {"ratings.dat": rows.replace("::", written)}
    assert sequences(files, separator=separator, **NUMBERED) == ["11 12", "12"]


def test_clicks_without_headings_keep_their_first_row(sequences):
    rows = "1,2014-04-07T10:54:09.868Z,214536500,0\n1,2014-04-07T10:51:09.277Z,214536502,0\n"
    columns = {"group_by": "1", "order_by": "2", "column": "3"}
    with pytest.raises(wordkiln.InputError, match=r"plain text.*set input\.separator"):
        sequences({"clicks.dat": rows}, **columns)
    assert sequences({"clicks.dat": rows}, format="csv", **columns) == ["214536502 214536500"]


def test_a_long_separator_may_stand_inside_quotes(sequences):
    files = {"a.dat": '7::"a::b"::5::1\n7::c:d::5::2\n'}
    assert sequences(files, separator="::", **NUMBERED) == ["a::b c:d"]


def test_columns_by_number_skip_headings_that_are_plainly_there(sequences):
    files = {"a.csv": "Ratings\nuserId,movieId,rating,timestamp\n7,12,5,2\n7,11,5,1\n"}
    files["b.parquet"] = pa.table({"w": [7], "x": [13], "y": [5], "z": [3]})
    assert sequences(files, **NUMBERED) == ["11 12 13"]


def test_a_first_row_that_may_be_pandas_headings_is_asked_about(sequences):
    files = {"a.csv": "0,1,2\n0,5,6\n"}
    columns = {"group_by": "1", "column": "2", "order_by": None}
    with pytest.raises(wordkiln.InputError, match=r"may be headings or data; set input\.headings"):
        sequences(files, **columns)
    assert sequences(files, headings=False, **columns) == ["1 5"]
    assert sequences(files, headings=True, **columns) == ["6"]


def test_a_test_file_and_a_batch_job_are_read_as_the_training_data_was(run, output, tmp_path):
    headings, *rows = write_events(tmp_path / "events.csv").read_text().splitlines()
    number = {name: str(at) for at, name in enumerate(headings.split(","), 1)}
    columns = {name: number.get(value, value) for name, value in EVENTS.items()}
    columns |= {"input.column": number["item"], "input.separator": "::"}
    (tmp_path / "train.dat").write_text("\n".join(rows).replace(",", "::"))
    (tmp_path / "test.dat").write_text("\n".join(rows[:500]).replace(",", "::"))
    (tmp_path / "lists.txt").write_text("i1 i2 i3\n")
    run("export", columns | {"input.paths": str(tmp_path / "train.dat")})
    scores = wordkiln.evaluate(output, sequences=[tmp_path / "test.dat", tmp_path / "lists.txt"])
    assert [test["coverage"] for test in scores["sequences"].values()] == [1, 1]
    wordkiln.recommend_all(output, tmp_path / "result", tmp_path / "train.dat")
    assert len(set(pq.read_table(tmp_path / "result")[columns["input.group_by"]])) == 600


@pytest.mark.parametrize("name", ["part-00000", "a.txt", "part-00000.gz"])
@pytest.mark.parametrize("block_size", [16, 1 << 20])
def test_json_lines_under_another_name_are_read_as_json(
    lines_read, tmp_path, monkeypatch, name, block_size
):
    shrink(monkeypatch, block_size=block_size, longest_line=4)
    content = JSON_LINES.encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    assert lines_read(tmp_path / name) == lines_read(tmp_path / name, column="text") == TEXTS


@pytest.mark.parametrize("first", ["[1] Smith", '{"a": 1} is JSON', "[2024]", '["Hi," he said]'])
def test_text_that_starts_like_json_is_text(lines_read, tmp_path, first):
    (tmp_path / "a.txt").write_text(f"{first}\n[2] Jones\n")
    assert lines_read(tmp_path / "a.txt")[1] == "2 Jones"


def test_the_members_of_a_tar_archive_are_told_by_their_content(lines_read, tmp_path):
    (tmp_path / "part-0").write_text(JSON_LINES)
    pq.write_table(pa.table({"text": ["black"]}), tmp_path / "part-1")
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
        for name in ("part-0", "part-1"):
            archive.add(tmp_path / name, name)
    assert lines_read(tmp_path / "a.tar.gz", column="text") == [*TEXTS, "black"]


@pytest.mark.parametrize("write", [pq.write_table, feather.write_feather])
def test_a_warehouses_file_without_an_extension_is_read_once(
    lines_read, tmp_path, monkeypatch, write
):
    shrink(monkeypatch, block_size=100)
    write(pa.table({"text": TEXTS}), tmp_path / "000000_0")
    assert lines_read(tmp_path / "000000_0") == TEXTS


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.csv", "a.parquet", "a.json.gz", "a.zip"])
def test_a_git_lfs_pointer_in_place_of_a_shard_is_refused_by_name(lines_read, tmp_path, name):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/0.txt").write_text("some text")
    (tmp_path / "data" / name).write_text(POINTER)
    with pytest.raises(wordkiln.InputError, match=f"{name} is a Git LFS pointer"):
        lines_read(tmp_path / "data")


def test_a_git_lfs_pointer_is_no_file_of_vectors_and_no_test(tmp_path):
    (tmp_path / "a.vec").write_text(POINTER)
    with pytest.raises(wordkiln.InputError, match="Git LFS pointer"):
        wordkiln.load(tmp_path / "a.vec")
    with pytest.raises(wordkiln.InputError, match="Git LFS pointer"):
        wordkiln.evaluate(wordkiln.Embeddings([*"ab"], np.eye(2)), similarity=tmp_path / "a.vec")


@pytest.mark.parametrize(
    ("content", "what"), [(gzip.compress(b"a b"), "compressed with gzip"), (b"Obj\x01", "an Avro")]
)
def test_another_binary_format_is_refused_by_its_content(lines_read, tmp_path, content, what):
    (tmp_path / "000000").write_bytes(content)
    with pytest.raises(wordkiln.InputError, match=f"000000 is {what}"):
        lines_read(tmp_path / "000000")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", json.dumps([{"text": text} for text in TEXTS])),
        ("a.jsonl", json.dumps([{"text": text} for text in TEXTS], indent=2)),
        ("a", json.dumps(TEXTS, indent=2)),
        ("a.json", json.dumps(TEXTS)),
        ("a.json", json.dumps([text.split() for text in TEXTS])),
        ("a.json", "\n".join(json.dumps({"text": text}, indent=2) for text in TEXTS)),
        ("a.json", "\n".join(json.dumps(text.split()) for text in TEXTS)),
        ("a.jsonl", "\n".join(map(json.dumps, TEXTS))),
    ],
    ids=str,
)
def test_each_layout_of_json_gives_the_same_documents(lines_read, run, tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert lines_read(tmp_path / name) == TEXTS
    tokenized = run("tokenize", {"input.paths": str(tmp_path / name)})
    assert tokenized.manifest.counts["documents"] == 2


def test_a_list_on_each_line_is_a_row_if_columns_are_given(sequences):
    assert sequences({"a.jsonl": "[7, 12, 5, 2]\n[7, 11, 5, 1]\n"}, **NUMBERED) == ["11 12"]


@settings(
    max_examples=15,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.text('a1"\\[]{},é', min_size=1, max_size=300), min_size=1, max_size=9))
def test_an_array_is_cut_into_the_records_that_the_json_module_finds(
    lines_read, tmp_path, monkeypatch, words
):
    shrink(monkeypatch, json_characters_at_once=3)
    records = [{"n": [1.25e3, {"]": ","}], "text": f"x{word[:200]}"} for word in words]
    (tmp_path / "a.json").write_text(json.dumps(records, indent=len(words) % 2 or None))
    assert lines_read(tmp_path / "a.json", kind="exact") == [row["text"] for row in records]


PAGES = {"http://a.example/": "café noir\nWARC/1.0\n", "http://b.example/": "green tea\n"}
WET = [warc_record("warcinfo", "isPartOf: CC-MAIN-2024-10\r\n")]
WET += [warc_record("conversion", text, **{"WARC-Target-URI": url}) for url, text in PAGES.items()]


def test_a_wet_file_has_a_document_for_each_page(lines_read, tmp_path):
    (crawl := tmp_path / "a.warc.wet.gz").write_bytes(b"".join(map(gzip.compress, WET)))
    assert lines_read(crawl, kind="exact") == ["café noir", "WARC/1.0", "green tea"]
    wordkiln.Embeddings(["tea"], np.eye(1)).save(tmp_path / "a.vec")
    wordkiln.embed_all(tmp_path / "a.vec", tmp_path / "result", crawl)
    rows = pq.read_table(tmp_path / "result").to_pylist()
    assert {row["url"]: row["text"] for row in rows} == PAGES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"".join(WET)[:-9], "cut short"),
        (b"".join(WET[:2]) + WET[2][:20], "cut short"),
        (warc_record("response", "<html>", **{"WARC-Target-URI": "http://a"}), "response records"),
    ],
)
def test_a_crawl_that_is_cut_short_or_raw_is_refused(lines_read, tmp_path, content, message):
    (tmp_path / "a.warc").write_bytes(content)
    with pytest.raises(wordkiln.InputError, match=message):
        lines_read(tmp_path / "a.warc")


def test_a_saved_hugging_face_data_set_gives_only_its_listed_shards(lines_read, tmp_path):
    (train := tmp_path / "set/train").mkdir(parents=True)
    shards = {"data-00000-of-00001": TEXTS, "data-00001-of-00002": ["stale"], "cache-1": ["mapped"]}
    for name, texts in shards.items():
        table = pa.table({"text": texts})
        with pa.ipc.new_stream(train / f"{name}.arrow", table.schema) as writer:
            writer.write_table(table)
    state = {"_data_files": [{"filename": "data-00000-of-00001.arrow"}]}
    (train / "state.json").write_text(json.dumps(state, indent=2))
    (train / "dataset_info.json").write_text('{\n  "description": "words"\n}')
    (tmp_path / "set/dataset_dict.json").write_text('{"splits": ["train"]}')
    assert lines_read(tmp_path / "set") == lines_read(train) == TEXTS
    (train / "data-00000-of-00001.arrow").unlink()
    with pytest.raises(wordkiln.InputError, match="which is missing"):
        lines_read(train)


@pytest.mark.parametrize(
    ("path", "keys"),
    [
        ("env=prod/in", {"day": "1"}),
        ("env=prod/in/day=1", {}),
        ("*/in", {"env": "prod", "day": "1"}),
    ],
)
def test_only_the_folders_below_the_input_become_columns(tmp_path, path, keys):
    (day := tmp_path / "run=7/env=prod/in/day=1").mkdir(parents=True)
    (day / "a.csv").write_text("text\ntea\n")
    wordkiln.Embeddings(["tea"], np.eye(1)).save(tmp_path / "a.vec")
    wordkiln.embed_all(tmp_path / "a.vec", tmp_path / "result", tmp_path / "run=7" / path)
    assert pq.read_table(tmp_path / "result").to_pylist() == [
        {"text": "tea", **keys, "vector": [1]}
    ]


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("a.csv", "id|text\n1|a\n", r"set input\.separator"),
        ("a.json", '{"text": {"0": "a", "1": "b"}}', "orient='records'"),
    ],
)
def test_another_layout_gets_advice_that_works(lines_read, tmp_path, name, content, advice):
    (tmp_path / name).write_text(content)
    with pytest.raises(wordkiln.InputError, match=advice):
        lines_read(tmp_path / name)
