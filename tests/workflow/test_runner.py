"""What runs again, what is skipped, and what survives a failure."""

import json
import shutil

import numpy as np
import pytest

import wordkiln
from corpora import folder, topic_agreement, write_topics
from faults import DiesAfter, DiesInRound, Killed
from manifests import list_as_it_is

STORED = {"pairs.stored": True, "pairs.draws": 1}
SKIPGRAM_STAGES = {"tokenize", "repeats", "vocabulary", "pairs", "train", "export"}


@pytest.fixture
def rebuilt(run, output):
    """Runs the whole pipeline, and returns the stages that wrote a manifest."""

    def manifests():
        return {file.read_text() for file in output.rglob("manifest.json")}

    def stages(changes=None, **options):
        before = manifests()
        run("export", STORED | (changes or {}), **options)
        return {json.loads(text)["stage"] for text in manifests() - before}

    return stages


@pytest.mark.spark
def test_a_change_reruns_only_the_stages_that_it_affects(rebuilt):
    assert rebuilt() == SKIPGRAM_STAGES
    assert rebuilt(on=None) == set()  # with no cluster at all
    for change in ({"train.learning_rate": 0.04}, {"train.seed": 2}, {"model.dim": 8}):
        assert rebuilt(change) == {"train", "export"}
    assert rebuilt({"export.vector": "sum"}) == {"export"}
    assert rebuilt({"model.window": 2}) == {"pairs", "train", "export"}
    assert rebuilt({"vocabulary.min_count": 2}) == SKIPGRAM_STAGES - {"tokenize", "repeats"}
    assert rebuilt({"clean.max_repeats": 2}) == SKIPGRAM_STAGES - {"tokenize"}


def test_one_folder_serves_several_models_and_counts_once(rebuilt):
    glove = {"model.kind": "glove", "model.window": 1}  # any wider, and no context is rare for idf
    glove |= dict.fromkeys(STORED)
    assert rebuilt(glove) == SKIPGRAM_STAGES - {"pairs"} | {"cooccurrence"}
    for kind in ("svd", "count", "tfidf"):
        assert rebuilt(glove | {"model.kind": kind}) == {"train", "export"}
    assert rebuilt() == {"pairs", "train", "export"}
    assert rebuilt(glove | {"model.negatives": 3}) == set()
    assert rebuilt(glove | {"model.x_max": 3}) == {"train", "export"}


def test_a_changed_corpus_reruns_everything(rebuilt, tmp_path):
    corpus = {"input.paths": str(write_topics(tmp_path / "own.txt", lines=300))}
    rebuilt(corpus)
    write_topics(tmp_path / "own.txt", lines=301)
    assert rebuilt(corpus) == SKIPGRAM_STAGES


def test_fresh_windows_are_the_default_and_store_no_pairs(run, output):
    run("export")
    assert {each.name for each in (output / "stages").iterdir()} == {
        "tokenize",
        "repeats",
        "vocabulary",
        "train",
    }


def test_going_back_to_earlier_settings_makes_their_version_current(run, output):
    for dim in (8, 4, 8):
        run("export", {"model.dim": dim})
        assert wordkiln.load(output).vectors.shape == (80, dim)


def test_a_version_needs_no_stages_and_can_be_moved(rebuilt, output, tmp_path):
    rebuilt()
    shutil.rmtree(output / "stages")
    assert rebuilt(on=None) == set()
    assert len(wordkiln.load(output.rename(tmp_path / "moved"))) == 80


def test_a_truncated_artifact_is_named_and_rebuilt(rebuilt, output, caplog):
    rebuilt()
    (part,) = output.glob("stages/pairs/*/examples/*/*.parquet")
    part.write_bytes(part.read_bytes()[:100])
    assert rebuilt({"train.seed": 2}) == {"pairs", "train", "export"}
    assert part.name in caplog.text


def test_only_the_last_checkpoint_is_kept(run, cluster, output):
    run("vocabulary")
    with pytest.raises(Killed):
        run("train", {"train.replicas": 2}, on=DiesInRound(cluster, 3))
    assert sorted(each.name for each in output.glob("stages/train/*/rounds/*")) == [
        "000002",
        "000003",
    ]
    trained = run("train", {"train.replicas": 2})
    files = {str(file.relative_to(folder(trained))) for file in folder(trained).rglob("*.*")}
    assert files == {"manifest.json", *(part.path for part in trained.manifest.parts)}


def test_a_damaged_checkpoint_is_not_resumed(run, cluster, output, caplog):
    run("vocabulary")
    with pytest.raises(Killed):
        run("train", on=DiesInRound(cluster, 2))
    next(output.glob("stages/train/*/rounds/000001/*.rows")).write_bytes(b"")
    assert run("train").manifest.counts["rounds"] == 2
    assert "training from the start" in caplog.text


@pytest.mark.usefixtures("small_shards")
def test_a_model_of_many_shards_trains(run, output):
    trained = run("train", {"train.replicas": 2, "train.merge": "mean"})
    run("export", {"train.replicas": 2, "train.merge": "mean"})
    assert len(trained.manifest.parts) == 12
    assert topic_agreement(wordkiln.load(output)) > 0.95


@pytest.mark.parametrize(
    ("replicas", "rate", "sign"),
    [(1, 5, "out of bounds"), (2, 5, "out of bounds"), (1, 0.3, "rose")],
)
@pytest.mark.spark
def test_divergence_stops_at_its_round_and_publishes_nothing(run, output, replicas, rate, sign):
    run("export")
    before = wordkiln.load(output).vectors
    with pytest.raises(
        wordkiln.WordkilnError, match=rf"round 1 .*{sign}.* lower train\.learning_rate"
    ):
        run("export", {"train.learning_rate": rate, "train.replicas": replicas, "model.window": 5})
    assert np.array_equal(wordkiln.load(output).vectors, before)
    assert len(list((output / "versions").iterdir())) == 1


def test_an_interrupted_export_leaves_no_version(run, cluster, output):
    current = run("export")
    with pytest.raises(Killed):
        run("export", {"export.vector": "concat"}, on=DiesAfter(cluster, jobs=3))
    assert list((output / "versions").iterdir()) == [folder(current)]
    assert wordkiln.load(output).vectors.shape == (80, 16)


def test_a_damaged_version_is_succeeded_and_never_rewritten(run, output):
    first = folder(run("export"))
    (first / "vectors.txt").unlink()
    (first / "notes.md").write_text("mine")
    files = [file for file in first.iterdir() if file.name != "report.html"]  # it says "replaced"
    before = {file: file.stat().st_mtime_ns for file in files}

    second = folder(run("export"))

    assert second.name > first.name
    assert json.loads((output / "current.json").read_text())["version"] == second.name
    assert {file: file.stat().st_mtime_ns for file in files} == before


def test_the_corpus_may_lie_in_the_output_folder(rebuilt, output):
    output.mkdir()
    write_topics(output / "corpus.txt", lines=300)
    assert rebuilt({"input.paths": str(output)}) == SKIPGRAM_STAGES
    assert rebuilt({"input.paths": str(output)}, on=None) == set()


def test_a_folder_without_its_manifest_is_not_a_version(run):
    version = folder(run("export"))
    (version / "manifest.json").unlink()
    with pytest.raises(wordkiln.InputError, match="no finished version"):
        wordkiln.load(version)


def test_a_newer_format_is_refused_and_left_alone(run, output):
    output.mkdir()
    (output / "current.json").write_text('{"format_version": 99}')
    for attempt in (lambda: run("export"), lambda: wordkiln.load(output)):
        with pytest.raises(wordkiln.InputError, match="upgrade wordkiln"):
            attempt()
    assert (output / "current.json").read_text() == '{"format_version": 99}'


def test_a_version_with_settings_of_a_later_release_still_loads(run, output):
    file = folder(run("export")) / "settings.json"
    stored = json.loads(file.read_text())
    stored["tokenize"]["later"], stored["model"]["kind"], stored["gates"] = 1, "later", {}
    file.write_text(json.dumps(stored))
    list_as_it_is(file.parent, file.name)
    assert wordkiln.load(output).tokenize("T0W1!") == ["t0w1"]


def test_a_run_leaves_the_folder_of_an_embed_job_alone(command, topics, tmp_path):
    folder = tmp_path / "embedded"
    folder.mkdir()
    (folder / "_manifest.json").write_text("{}")
    status, _, error = command("run", "--input", topics, "--output", folder)
    assert (status, "result of a batch job" in error) == (2, True)
    assert [file.name for file in folder.iterdir()] == ["_manifest.json"]
