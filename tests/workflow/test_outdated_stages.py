"""By default, a run deletes the stages that nothing can use, and no version."""

import json
import shutil

import pytest

import wordkiln
from corpora import folder, write_ring
from faults import DiesInRound, Killed
from wordkiln.errors import RefusedError


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "corpus").mkdir()
    for number in range(4):
        write_ring(tmp_path / "corpus" / f"{number}.txt", number, lines=100)
    return tmp_path / "corpus"


@pytest.fixture
def retrain(run, corpus):
    usual = {"input.paths": str(corpus), "export.formats": "parquet"}
    return lambda changes=None, **options: run("export", usual | (changes or {}), **options)


def on_disk(output):
    return {stage.name for stage in output.glob("stages/*/*")}


def behind(*versions):
    lineages = (json.loads((folder(each) / "inputs.json").read_text()) for each in versions)
    stages = (item for lineage in lineages for item in lineage["stages"].items())
    return {record["fingerprint"] for name, record in stages if name != "export"}


def roll(corpus, week):
    (corpus / f"{week}.txt").unlink()
    write_ring(corpus / f"{week + 4}.txt", week + 4, lines=100)


@pytest.mark.parametrize(
    "settings",
    [{}, {"train.warm_start": "current"}, {"model.kind": "glove", "phrases.enabled": True}],
)
def test_a_rolling_corpus_leaves_one_set_of_stages_and_all_versions(
    retrain, corpus, output, settings
):
    versions = [retrain(settings)]
    for week in range(3):
        roll(corpus, week)
        versions.append(retrain(settings))
        assert on_disk(output) == behind(versions[-1])
    lineage = json.loads((folder(versions[-1]) / "inputs.json").read_text())
    assert lineage["stages"]["tokenize"]["counts"]["files_tokenized"] == 1
    assert [len(wordkiln.load(folder(each))) > 100 for each in versions] == [True] * 4


def test_experiments_keep_their_stages_until_their_data_is_gone(retrain, corpus, output, tmp_path):
    other = write_ring(tmp_path / "other.txt", 9, lines=100)
    on_other = retrain({"input.paths": str(other)})
    narrow, usual = retrain({"model.window": 2}), retrain()
    assert on_disk(output) == behind(on_other, narrow, usual)

    write_ring(corpus / "4.txt", 4, lines=100)
    grown = retrain()
    assert on_disk(output) == behind(on_other, grown)
    other.unlink()
    retrain()
    assert on_disk(output) == behind(grown)


def test_a_refusal_keeps_the_stages_of_the_current_version(retrain, corpus, output):
    good = retrain()
    for week in range(2):
        roll(corpus, week)
        with pytest.raises(RefusedError):
            retrain({"gates.require": "words > 999"})
    assert behind(good) < on_disk(output)
    assert len(on_disk(output)) == 8


def test_a_killed_run_can_resume_until_its_data_is_replaced(retrain, corpus, output, cluster):
    with pytest.raises(Killed):
        retrain({"model.window": 2}, on=DiesInRound(cluster, 2))
    (killed,) = output.glob("stages/train/*")
    retrain()
    assert killed.exists()
    roll(corpus, 0)
    assert behind(retrain()) == on_disk(output)


def test_stages_of_an_earlier_release_go_and_a_users_files_stay(retrain, output):
    version = retrain()
    (tokens,) = output.glob("stages/tokenize/*")
    earlier = shutil.copytree(tokens, tokens.with_name("0" * 16))
    manifest = json.loads((earlier / "manifest.json").read_text())
    (earlier / "manifest.json").write_text(json.dumps(manifest | {"revision": 1}))
    tokens.with_name("notes").mkdir()
    retrain()
    assert on_disk(output) == behind(version) | {"notes"}


def test_the_stages_of_an_unmounted_share_stay(retrain, output, tmp_path):
    (tmp_path / "share").mkdir()
    shared = write_ring(tmp_path / "share" / "other.txt", 9, lines=100)
    on_share = retrain({"input.paths": str(shared)})
    shared.unlink()
    assert on_disk(output) <= behind(on_share, retrain()) == on_disk(output)
