"""wordkiln recognises its own folders whatever else they hold, and nothing else writes to them."""

import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

import wordkiln
from corpora import write_topics
from stored import train
from wordkiln.storage.location import Location

LOCAL = {"run.engine": "local"}
OTHER = wordkiln.Embeddings(["one", "two"], np.eye(2))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    train("svd", write_topics(root / "topics.txt", lines=200), root / "out")
    return root / "out"


@pytest.fixture
def version(trained, output):
    shutil.copytree(trained, output)
    (only,) = (output / "versions").iterdir()
    return only


def contents(root):
    return {file: file.read_bytes() for file in root.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    "added",
    [
        "metadata/notes.txt",
        "part-of-speech.txt",
        "part-00000",
        "model.safetensors",
        "0_Transformer/notes.txt",
        "config.json",
    ],
)
def test_a_users_file_in_an_output_folder_or_a_version_changes_nothing(
    version, output, tmp_path, added
):
    stored = pq.read_table(version / "vectors.parquet").to_pydict()
    (tmp_path / "texts.txt").write_text(stored["word"][3] + "\n")
    copy = shutil.copytree(version, tmp_path / "copy")
    for place in (output, copy):
        (place / added).parent.mkdir(exist_ok=True)
        (place / added).write_text('{"model_type": "skipgram"}')

        assert wordkiln.load(place).vectors.tolist() == stored["vector"]
        wordkiln.embed_all(place, tmp_path / "result", tmp_path / "texts.txt", settings=LOCAL)
        embedded = pq.read_table(tmp_path / "result")["vector"].to_pylist()
        assert embedded == wordkiln.load(version).embed([stored["word"][3]]).tolist()


def test_an_output_folder_without_a_current_version_is_not_taken_for_sparks(version, output):
    (output / "current.json").unlink()
    for name in ("_publications", "_turns"):
        shutil.rmtree(output / name)
    (output / "metadata").mkdir()
    with pytest.raises(wordkiln.InputError, match=r"no version in .* is current"):
        wordkiln.load(output)


def test_a_users_file_is_not_taken_for_a_part_of_sparks_table(tmp_path):
    OTHER.save(tmp_path / "part-00000.parquet")
    (tmp_path / "part-of-speech.txt").write_text("noun 1 2\n")
    assert wordkiln.load(tmp_path).words == ["one", "two"]


def test_nothing_is_saved_into_a_version_a_stage_or_a_result(version, output, tmp_path, command):
    wordkiln.knn(output, tmp_path / "knn", settings=LOCAL)
    OTHER.save(tmp_path / "other.txt")
    (tmp_path / "link").symlink_to(version)
    (output / "stages" / "train" / ("0" * 16)).mkdir(parents=True)
    targets = [
        version / "vectors.parquet",
        version / "new" / "vectors.txt",
        tmp_path / "link" / "vectors.parquet",
        shutil.copytree(version, tmp_path / "copy") / "vectors.parquet",
        *output.glob("stages/vocabulary/*/vocabulary.parquet"),
        output / "stages" / "train" / ("0" * 16) / "unfinished.txt",
        *tmp_path.glob("knn/*.parquet"),
        tmp_path / "knn" / "new.parquet",
        output / "current.json",
        output / "_publications" / "00000001.json",
    ]
    before = contents(tmp_path)

    for target in targets:
        kind = "parquet" if target.suffix == ".parquet" else "word2vec_text"
        with pytest.raises(wordkiln.InputError, match="only wordkiln may change"):
            OTHER.save(target, kind, overwrite=True)
        status, _, _ = command(
            "convert", tmp_path / "other.txt", target, "--to", kind, "--overwrite"
        )
        assert status == 2
    assert contents(tmp_path) == before


def test_vectors_are_saved_beside_versions_and_beside_a_users_manifest(version, output, tmp_path):
    (tmp_path / "manifest.json").write_text('{"stage": "production"}')
    (tmp_path / "_manifest.json").write_text('{"job": "nightly"}')
    (tmp_path / "latest.parquet").symlink_to(version / "vectors.parquet")
    before = contents(version)
    for target in (output / "mine.txt", tmp_path / "mine.txt", tmp_path / "latest.parquet"):
        OTHER.save(target, overwrite=True)
        assert wordkiln.load(target).words == ["one", "two"]
    assert contents(version) == before


def test_a_version_on_a_store_is_guarded_though_the_folders_above_are_closed(
    store, version, monkeypatch
):
    exists = Location.exists

    def only_below_team(place):
        if place.path.count("/") < 3:
            raise OSError("AWS Error ACCESS_DENIED during HeadObject operation")
        return exists(place)

    monkeypatch.setattr(Location, "exists", only_below_team)
    for file, content in contents(version).items():
        store.objects[f"team/model/{file.relative_to(version)}"] = content, 0
    with pytest.raises(wordkiln.InputError, match="only wordkiln may change"):
        OTHER.save(store.address("team/model/vectors.parquet"), overwrite=True)

    OTHER.save(store.address("team/public/vectors.txt"))
    assert store.objects["team/public/vectors.txt"][0] == b"2 2\none 1 0\ntwo 0 1\n"
