"""A corpus file that is replaced by one of the same size and time counts as changed."""

import json
import os
import zipfile

import pytest

import wordkiln
from corpora import folder, read_vocabulary, write_ring
from faults import FaultyCluster
from size_limits import shrink

BEFORE, AFTER = "red cat\n" * 5, "big dog\n" * 5


def write_at_fixed_time(file, text):
    if file.suffix == ".zip":
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(zipfile.ZipInfo("text.txt"), text)
    else:
        file.write_text(text)
    os.utime(file, ns=(0, 0))
    return file


@pytest.fixture(params=["just written", "settled"])
def _cache_state(request, monkeypatch):
    """The checksum of a file that was just written is not cached."""
    if request.param == "settled":
        shrink(monkeypatch, clock_tick_ns=-(10**9))


@pytest.mark.usefixtures("_cache_state")
@pytest.mark.parametrize("name", ["corpus.txt", "corpus.zip"])
def test_a_replaced_file_is_read_again(run, output, tmp_path, name):
    settings = {"input.paths": str(write_at_fixed_time(tmp_path / name, BEFORE))}
    run("vocabulary", settings)
    write_at_fixed_time(tmp_path / name, AFTER)

    steps = wordkiln.OutputFolder(output).plan(tmp_path / name)["steps"]
    assert (steps[0]["runs"], steps[0]["why"]) == (True, "1 file changed")
    assert read_vocabulary(run("vocabulary", settings)) == [("big", 5), ("dog", 5)]


@pytest.mark.usefixtures("_cache_state")
def test_new_permissions_change_nothing(run, output, tmp_path):
    file = write_at_fixed_time(tmp_path / "corpus.txt", BEFORE)
    first = run("tokenize", {"input.paths": str(file)})
    file.chmod(0o600)
    assert not wordkiln.OutputFolder(output).plan(file)["steps"][0]["runs"]
    assert run("tokenize", {"input.paths": str(file)}).manifest == first.manifest


def test_a_file_that_is_replaced_while_it_is_read_stops_the_run(run, cluster, tmp_path):
    file = write_at_fixed_time(tmp_path / "corpus.txt", BEFORE)

    class Replaces(FaultyCluster):
        def map(self, *arguments, **options):
            write_at_fixed_time(file, AFTER)
            return self.cluster.map(*arguments, **options)

    with pytest.raises(wordkiln.WordkilnError, match="changed while this run was using it"):
        run("tokenize", {"input.paths": str(file)}, on=Replaces(cluster))
    write_at_fixed_time(file, BEFORE)
    assert read_vocabulary(run("vocabulary", {"input.paths": str(file)}))[0] == ("cat", 5)


def test_a_warm_start_trains_on_a_replaced_file_for_all_epochs(run, tmp_path):
    lines = write_ring(tmp_path / "ring.txt", 0, lines=200).read_text().splitlines(keepends=True)
    settings = {"input.paths": str(tmp_path / "ring.txt"), "train.warm_start": "current"}
    write_at_fixed_time(tmp_path / "ring.txt", "".join(lines))
    run("export", settings)
    write_at_fixed_time(tmp_path / "ring.txt", "".join(reversed(lines)))
    counts = run("train", settings).manifest.counts
    assert (counts["epochs"], counts["words_new"]) == (2, 0)


def test_a_base_model_that_is_replaced_during_training_stops_the_run(run, cluster, tmp_path):
    base = write_at_fixed_time(tmp_path / "base.txt", "t0w0 1 0\nt0w1 0 1\n")
    run("vocabulary")

    class Replaces(FaultyCluster):
        def map(self, *arguments, **options):
            write_at_fixed_time(base, "t0w0 0 1\nt0w1 1 0\n")
            return self.cluster.map(*arguments, **options)

    with pytest.raises(wordkiln.WordkilnError, match="changed while this run was using it"):
        run("train", {"train.warm_start": str(base), "model.dim": 2}, on=Replaces(cluster))


def test_a_replaced_evaluation_set_is_scored_again(run, tmp_path):
    def score(ratings):
        file = write_at_fixed_time(tmp_path / "rated.txt", ratings)
        version = run("export", {"evaluation.similarity": str(file)})
        metrics = json.loads((folder(version) / "metrics.json").read_text())
        return metrics["similarity"]["rated"]["spearman"]

    assert score("t0w0 t0w1 9\nt0w0 t1w0 1\n") == pytest.approx(1)
    assert score("t0w0 t0w1 1\nt0w0 t1w0 9\n") == pytest.approx(-1)
