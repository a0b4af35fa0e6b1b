"""A batch job replaces a result only by a useful one, and no reader or kill finds a mixture."""

import json
import os
import shutil
import threading
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import wordkiln
from size_limits import shrink
from stored import RELEASED
from wordkiln.storage.location import Location

LOCAL = {"run.engine": "local"}
OLD, NEW = ["a a", "a b", "b a"], ["b b", "a b b", "b a b"]
CHANGES = ("_rename", "_delete", "transfer")


@pytest.fixture
def embed(tmp_path, output, monkeypatch):
    """Each text is in a file of its own, and so gets a part of its own."""
    shrink(monkeypatch, block_size=6)
    (tmp_path / "vectors.txt").write_text("a 1 0\nb 0 1\n")

    def embed_texts(texts, folder=output, **options):
        files = [tmp_path / f"text-{number}.txt" for number in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            file.write_text(text + "\n")
        wordkiln.embed_all(tmp_path / "vectors.txt", folder, files, settings=LOCAL, **options)

    return embed_texts


def texts_in(folder):
    """As a reader that also searches the folders below finds them."""
    files = sorted(folder.rglob("*.parquet"))
    return [text for file in files for text in pq.read_table(file)["text"].to_pylist()]


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and "_turns" not in file.parts)
    return {file: file.read_bytes() for file in files}


def require_no_mixture(texts, is_marked):
    assert len(set(texts)) == len(texts)
    assert set(texts) <= set(OLD) or set(texts) <= set(NEW)
    assert texts in (OLD, NEW) or not is_marked


def after_each_change(monkeypatch, observe):
    """Call `observe` after each file operation, while no other is under way."""
    lock = threading.RLock()

    def observed(method):
        def call(place, *arguments):
            with lock:
                method(place, *arguments)
                observe()

        return call

    for name in CHANGES:
        monkeypatch.setattr(Location, name, observed(getattr(Location, name)))


def test_a_kill_at_any_step_leaves_no_mixture_and_the_next_job_restores_a_whole_result(
    embed, output, tmp_path, monkeypatch
):
    def keep_this_state():
        visible = (file for file in output.rglob("*") if not file.name.startswith("."))
        state = frozenset(file for file in visible if "_turns" not in file.parts)
        if state not in states:
            states[state] = tmp_path / f"killed-{len(states)}"
            shutil.copytree(output, states[state], ignore=shutil.ignore_patterns(".*", "claim-*"))

    embed(OLD)
    assert len([*output.glob("*.parquet")]) == 3
    states = {}
    with monkeypatch.context() as patch:
        after_each_change(patch, keep_this_state)
        embed(NEW)

    assert (texts_in(output), len(states) > 8) == (NEW, True)
    for killed in states.values():
        require_no_mixture(texts_in(killed), (killed / "_SUCCESS").exists())
        with pytest.raises(wordkiln.InputError, match="knows no word"):
            embed(["unheard"], killed)
        listed = json.loads((killed / "_manifest.json").read_text())["parts"]
        names = {"_SUCCESS", "_manifest.json", "_turns", *(part["path"] for part in listed)}
        assert (texts_in(killed) in (OLD, NEW), set(os.listdir(killed))) == (True, names)


def test_a_reader_of_an_object_store_finds_no_mixture(embed, store):
    def look(*_):
        keys = [*store.objects]
        parts = {key for key in keys if key.endswith(".parquet")}
        seen.add((frozenset(parts), "result/_SUCCESS" in keys))
        return False

    seen = set()
    embed(OLD, store.address("result"))
    old = {key for key in store.objects if key.endswith(".parquet")}
    store.refuses = look
    embed(NEW, store.address("result"))
    new = {key for key in store.objects if key.endswith(".parquet")}

    assert (len(old), len(new), old & new) == (3, 3, set())
    assert all(parts <= old or parts <= new for parts, _ in seen)
    assert {parts for parts, is_marked in seen if is_marked} == {frozenset(old), frozenset(new)}


@pytest.mark.parametrize("failing", ["embed-000001", "_manifest.json"])
def test_the_earlier_result_is_put_back_if_the_new_one_cannot_move_in(
    embed, output, monkeypatch, failing
):
    def rename_or_fail(source, target):
        is_new = Path(target.path) not in before or target.name == "_manifest.json"
        if is_new and target.parent.path == str(output) and target.name.startswith(failing):
            raise OSError("the disk failed")
        rename(source, target)

    embed(OLD)
    before, rename = contents(output), Location._rename
    monkeypatch.setattr(Location, "_rename", rename_or_fail)
    with pytest.raises(OSError, match="the disk failed"):
        embed(NEW)
    assert contents(output) == before


def test_the_new_result_is_on_the_disk_before_an_earlier_part_is_deleted(
    embed, output, monkeypatch
):
    def fsync(descriptor):
        if len(earlier & {file.stat().st_ino for file in output.rglob("embed-*")}) == 3:
            flushed.add(os.fstat(descriptor).st_ino)

    embed(OLD)
    earlier, flushed = {file.stat().st_ino for file in output.glob("*.parquet")}, set()
    monkeypatch.setattr(os, "fsync", fsync)
    embed(NEW)
    files = [output, output / "_manifest.json", output / "_SUCCESS", *output.glob("*.parquet")]
    assert {file.stat().st_ino for file in files} <= flushed


def test_rows_that_a_killed_job_of_an_earlier_release_doubled_are_removed(embed, output, tmp_path):
    embed(OLD)
    embed(NEW, tmp_path / "other")
    for file in tmp_path.glob("other/*.parquet"):
        shutil.copy(file, output)
    with pytest.raises(wordkiln.InputError, match="knows no word"):
        embed(["unheard"])
    assert texts_in(output) == OLD


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("_manifest.json", '{"owner": "me"}'),
        ("_manifest.json", "not JSON"),
        ("_SUCCESS", '{"committer": "magic"}'),
        ("embed-000000-0123456789ab.parquet.bak", "a copy"),
        ("_earlier_result/notes.txt", "mine"),
    ],
)
@pytest.mark.parametrize("has_result", [False, True])
def test_a_users_file_with_a_name_like_the_jobs_own_is_kept(
    embed, output, name, content, has_result
):
    if has_result:
        embed(OLD)
    (output / name).parent.mkdir(parents=True, exist_ok=True)
    (output / name).write_text(content)
    before = contents(output)
    with pytest.raises(wordkiln.InputError, match=f"holds {name}, which embed did not write"):
        embed(NEW)
    assert contents(output) == before


@pytest.mark.parametrize("unknown", ["skip", "zero"])
def test_embed_that_knows_no_word_keeps_the_earlier_result(embed, output, unknown):
    embed(OLD)
    before = contents(output)
    with pytest.raises(wordkiln.InputError, match="knows no word of"):
        embed(["x y", "z"], unknown=unknown)
    assert contents(output) == before

    embed(["x y", "z z", "a b"], unknown=unknown)
    nothing = None if unknown == "skip" else [0, 0]
    assert pq.read_table(output)["vector"].to_pylist() == [nothing, nothing, [0.5, 0.5]]


def test_knn_of_vectors_that_are_all_zero_keeps_the_earlier_result(tmp_path, output):
    (tmp_path / "good.txt").write_text("a 1 0\nb 0 1\n")
    (tmp_path / "zero.txt").write_text("a 0 0\nb 0 0\n")
    wordkiln.knn(tmp_path / "good.txt", output, settings=LOCAL)
    before = contents(output)
    with pytest.raises(wordkiln.InputError, match=r"every vector .* is zero"):
        wordkiln.knn(tmp_path / "zero.txt", output, settings=LOCAL)
    assert contents(output) == before


def test_recommendations_that_are_all_empty_keep_the_earlier_result(tmp_path, output):
    shutil.unpack_archive(RELEASED / "format-2.zip", tmp_path)
    wordkiln.recommend_all(tmp_path / "glove", output, settings=LOCAL)
    before, lists = contents(output), {"candidates": ["t0w1"], "exclude": ["t0w1"]}
    with pytest.raises(wordkiln.InputError, match="no item is left to recommend"):
        wordkiln.recommend_all(tmp_path / "glove", output, settings=LOCAL, **lists)
    assert contents(output) == before


def test_a_job_writes_neither_into_a_version_nor_into_another_result(embed, output, tmp_path):
    shutil.unpack_archive(RELEASED / "format-2.zip", tmp_path)
    embed(OLD)
    for parent in (output, *tmp_path.glob("glove/versions/*")):
        with pytest.raises(wordkiln.InputError, match="only wordkiln may change"):
            embed(NEW, parent / "inner")
        assert not (parent / "inner").exists()


def test_a_few_known_words_among_many_rows_do_not_replace_a_good_result(embed, output):
    embed(OLD)
    with pytest.raises(wordkiln.InputError, match=r"only 1\.0% of the rows have an answer"):
        embed(["x\n" * 99 + "a"])
    assert texts_in(output) == OLD
