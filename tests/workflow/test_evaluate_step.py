"""Scoring is a step of its own, between the export and the gates."""

import json

import pytest

from corpora import SMALL, folder
from wordkiln.errors import RefusedError
from wordkiln.training.stored_model import StoredModel

AGREES, DISAGREES = "t0w0 t0w1 9\nt0w0 t1w0 1\n", "t0w0 t0w1 1\nt0w0 t1w0 9.0\n"


@pytest.fixture
def rated(tmp_path):
    (tmp_path / "rated.txt").write_text(AGREES)
    return {"evaluation.similarity": str(tmp_path / "rated.txt")}


def score(version):
    return json.loads((version / "metrics.json").read_text())["similarity"]["rated"]["spearman"]


def inodes(version):
    return {file.name: file.stat().st_ino for file in version.rglob("*.*")}


def test_a_new_evaluation_set_computes_no_vectors_again(run, rated, tmp_path, monkeypatch):
    version = folder(run("export"))
    before = inodes(version)
    monkeypatch.delattr(StoredModel, "read")

    assert folder(run("export", rated)) == version
    replaced = {name for name, inode in inodes(version).items() if before[name] != inode}
    assert (replaced, score(version)) == ({"metrics.json", "report.html"}, pytest.approx(1))
    assert "rated" in (version / "report.html").read_text()

    run("export", rated, on=None)  # nothing to do
    (tmp_path / "rated.txt").write_text(DISAGREES)
    with pytest.raises(RefusedError, match="was already current"):
        run("export", rated | {"gates.require": "similarity.rated.spearman > 0"})
    assert score(version) == pytest.approx(-1)


def test_a_lost_report_is_written_again(run, command, output):
    (folder(run("export")) / "report.html").unlink()
    assert command("status", output, "--verify")[0] == 0
    assert [*output.glob("versions/*/report.html")] == []
    assert (folder(run("export")) / "report.html").exists()
    assert len([*output.glob("versions/*")]) == 1


def test_plan_names_the_step_only_when_it_alone_is_due(small_run, command, rated, output, tmp_path):
    def due(*options):
        same = [*SMALL, *options]
        places = ["--input", tmp_path / "corpus", "--output", output]
        found = json.loads(command("plan", *places, *(f"--set={s}" for s in same), "--json")[1])
        return [step["stage"] for step in found["steps"] if step["runs"]]

    small_run(output)
    new_set = "evaluation.similarity=" + rated["evaluation.similarity"]
    assert (due(), due(new_set)) == ([], ["evaluate"])
    assert due(new_set, "export.vector=sum") == ["export"]
