"""A Delta table is read at its current version. Iceberg and Hudi are refused."""

import json
import shutil
import struct
import uuid
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

import wordkiln
from wordkiln import extras
from wordkiln.storage.location import Location

Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"


@pytest.fixture
def table(tmp_path):
    """It has had an update and a deletion. A partition's name needs escapes."""
    root = tmp_path / "lake" / "my table"
    rows = {"text": ["old", "kept", "gone", "other"], "shop": ["a", "a", "b c/%", "b c/%"]}
    write_deltalake(root, pa.table(rows), partition_by="shop")
    DeltaTable(root).update(new_values={"text": "new"}, predicate="text = 'old'")
    DeltaTable(root).delete("text = 'gone'")
    return root


def upload(root, store):
    for file in filter(lambda path: path.is_file(), root.rglob("*")):
        target = Location.parse(store.address("t"))
        with (target / str(file.relative_to(root))).create() as stream:
            stream.write(file.read_bytes())
    return store.address("t")


def test_every_way_into_a_table_gives_its_current_rows(lines_read, table):
    for path in (table, table.parent, table / "*", table / "**/*.parquet"):
        assert sorted(lines_read(path)) == ["kept", "new", "other"]
    assert sorted(lines_read(table / "shop=a")) == ["kept", "new"]


def test_a_table_on_an_object_store_is_read_from_its_checkpoint_on(lines_read, table, store):
    DeltaTable(table).create_checkpoint()
    DeltaTable(table).delete("text = 'kept'")
    assert sorted(lines_read(upload(table, store))) == ["new", "other"]


def test_partition_columns_come_from_the_log(table, tmp_path):
    wordkiln.Embeddings(["new"], np.eye(1)).save(tmp_path / "a.vec")
    wordkiln.embed_all(tmp_path / "a.vec", tmp_path / "result", table)
    rows = pq.read_table(tmp_path / "result").to_pylist()
    assert {row["text"]: row["shop"] for row in rows} == {"new": "a", "kept": "a", "other": "b c/%"}


def test_a_retraining_tokenizes_only_the_new_files(run, table):
    run("tokenize", {"input.paths": str(table)})
    write_deltalake(table, pa.table({"text": ["more"], "shop": ["a"]}), mode="append")
    counts = run("tokenize", {"input.paths": str(table)}).manifest.counts
    assert (counts["files"], counts["files_tokenized"], counts["documents"]) == (3, 1, 4)


def mark_as_deleted(root, rows):
    """Commit a deletion vector for the only file, as the Delta protocol lays it out."""
    roaring = struct.pack(f"<IIHHI{len(rows)}H", 12346, 1, 0, len(rows) - 1, 16, *rows)
    bitmap = struct.pack("<IQI", 1681511377, 1, 0) + roaring
    name = uuid.uuid4()
    stored = b"\1" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    (root / f"deletion_vector_{name}.bin").write_bytes(stored)
    words = struct.unpack(">4I", name.bytes)
    encoded = "".join(Z85[word // 85**power % 85] for word in words for power in range(4, -1, -1))
    vector = {"storageType": "u", "pathOrInlineDv": encoded, "offset": 1}
    vector |= {"sizeInBytes": len(bitmap), "cardinality": len(rows)}
    commits = sorted((root / "_delta_log").glob("*.json"))
    actions = map(json.loads, commits[-1].read_text().splitlines())
    (added,) = (action["add"] for action in actions if "add" in action)
    removed = {key: added.get(key) for key in ("path", "dataChange", "deletionVector")}
    features = {"readerFeatures": ["deletionVectors"], "writerFeatures": ["deletionVectors"]}
    commit = [
        {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}},
        {"remove": removed},
        {"add": added | {"deletionVector": vector}},
    ]
    (root / f"_delta_log/{len(commits):020d}.json").write_text("\n".join(map(json.dumps, commit)))


def test_rows_that_a_deletion_vector_marks_are_left_out(lines_read, tmp_path, store):
    root = tmp_path / "my table"
    write_deltalake(root, pa.table({"text": [*"abcdefghij"]}))
    assert lines_read(root) == [*"abcdefghij"]
    mark_as_deleted(root, [1])
    assert lines_read(root) == [*"acdefghij"]
    mark_as_deleted(root, [1, 8])
    assert lines_read(root) == lines_read(upload(root, store)) == [*"acdefghj"]


def test_a_table_that_lacks_a_current_file_is_refused(lines_read, table):
    shutil.rmtree(table / "shop=a")
    with pytest.raises(wordkiln.InputError, match=r"shop=a/.* does not exist"):
        lines_read(table)


def test_a_table_with_renamed_columns_is_refused(lines_read, tmp_path):
    mapping = {"delta.columnMapping.mode": "name"}
    write_deltalake(tmp_path / "t", pa.table({"text": ["a"]}), configuration=mapping)
    with pytest.raises(wordkiln.InputError, match=r"column mapping; .* input\.table"):
        lines_read(tmp_path / "t")


def test_without_the_extra_a_table_is_refused_with_its_name(lines_read, table, monkeypatch):
    monkeypatch.setattr(extras, "is_installed", lambda module: module != "deltalake")
    with pytest.raises(wordkiln.InputError, match=r"pip install 'wordkiln\[delta\]'"):
        lines_read(table / "shop=a")


@pytest.mark.parametrize("inside", ["", "data", "data/day=1", "data/*/*.parquet"])
@pytest.mark.parametrize(
    ("mark", "kind"), [("metadata/v2.metadata.json", "Iceberg"), (".hoodie/x.properties", "Hudi")]
)
def test_another_table_is_refused_by_name_from_any_folder(lines_read, tmp_path, mark, kind, inside):
    (day := tmp_path / "t/data/day=1").mkdir(parents=True)
    pq.write_table(pa.table({"text": ["a"]}), day / "0.parquet")
    (tmp_path / "t" / mark).parent.mkdir()
    (tmp_path / "t" / mark).with_name("notes.txt").write_text("a")
    if kind == "Iceberg":  # a folder of that name alone proves nothing
        assert "a" in lines_read(tmp_path / "t" / inside)
    (tmp_path / "t" / mark).write_text("{}")
    with pytest.raises(wordkiln.InputError, match=f"t is an? {kind} table"):
        lines_read(tmp_path / "t" / inside)


def test_older_files_have_nulls_in_a_new_column_and_ties_follow_the_commits(sequences, tmp_path):
    for item in "dcba":
        more = {"step": [-1]} if item == "a" else {}
        rows = pa.table({"user": ["u"], "time": [1], "item": [item], **more})
        write_deltalake(
            tmp_path / "data", rows, mode="append", schema_mode="merge", partition_by="item"
        )
    assert sequences({}) == ["d c b a"]
    assert sequences({}, order_by="time,step") == ["a d c b"]
