"""Publishing, rollback, retention, `status` and `plan`."""

import json
import re
import shutil

import pytest

import wordkiln
from corpora import folder, write_topics
from faults import DiesInRound, Killed
from readers import loading_in_a_loop
from wordkiln.errors import RefusedError
from wordkiln.vectors.versions import saved_version

QUICK = ["--set", "model.dim=16", "--set", "model.subsample=0", "--set", "train.epochs=2"]
QUICK += ["--set", "train.threads=1"]


@pytest.fixture
def publish(run):
    return lambda seed, changes=None: (
        run("export", {"train.seed": seed} | (changes or {})).folder.name
    )


@pytest.fixture
def states(command, output):
    def oldest_first():
        listed = json.loads(command("status", output, "--json")[1])
        return [each["state"] for each in reversed(listed["versions"])]

    return oldest_first


def test_rollbacks_lead_back_one_by_one_and_to_any_named_version(publish, command, output, states):
    names = [publish(seed) for seed in (1, 2, 3)]

    assert command("rollback", output)[:2] == (0, f"{output}/versions/{names[1]}\n")
    assert states() == ["earlier", "current", "withdrawn"]
    assert command("rollback", "--output", output)[0] == 0
    status, _, err = command("rollback", output)
    assert (status, states()) == (2, ["current", "withdrawn", "withdrawn"])
    assert "no version that was current before" in err

    assert command("rollback", output, "--to", output / "versions" / names[2])[0] == 0
    assert states() == ["earlier", "withdrawn", "current"]
    assert command("rollback", output, "--to", "../stages")[0] == 2


def test_a_rollback_never_leads_to_a_refused_or_damaged_version(publish, command, output, states):
    first = publish(1)
    with pytest.raises(RefusedError):
        publish(2, {"gates.require": "words > 99"})
    publish(3)
    command("rollback", output)
    assert states() == ["current", "refused", "withdrawn"]

    publish(4)
    (output / "versions" / first / "vectors.bin").unlink()
    status, _, err = command("rollback", output)
    assert (status, states()[-1]) == (2, "current")
    assert "vectors.bin is missing or damaged" in err


def test_a_reader_sees_only_whole_versions(publish, command, output):
    def vectors(seed):
        name = publish(seed, {"output.keep_versions": 1 + seed % 3 // 2, "train.epochs": 1})
        return wordkiln.load(output / "versions" / name).vectors.tobytes()

    made = [vectors(0)]
    with loading_in_a_loop(output) as seen:
        for seed in range(1, 12):
            made.append(vectors(seed))
            assert seed % 3 != 2 or command("rollback", output)[0] == 0
    assert len(seen) > 1
    assert seen <= set(made)


def test_a_reader_follows_the_pointer_when_its_version_is_removed(publish, output, monkeypatch):
    def publish_first(*arguments, read=saved_version.read_standalone):
        monkeypatch.undo()
        publish(2, {"model.dim": 8, "output.keep_versions": 1})
        return read(*arguments)

    publish(1)
    monkeypatch.setattr(saved_version, "read_standalone", publish_first)
    assert wordkiln.load(output).vectors.shape == (80, 8)


def test_retention_keeps_what_is_current_and_what_is_the_users(publish, output, states):
    keep = {"output.keep_versions": 2}
    names = [publish(1)]
    for place in ("versions/favourite", "stages/train/notes"):
        (output / place).mkdir()
    names += [publish(seed, keep) for seed in (2, 3)]
    for seed in (4, 5, 6):
        with pytest.raises(RefusedError):
            publish(seed, keep | {"gates.require": "words > 99"})

    assert states() == ["earlier", "current", "refused", "refused"]
    assert not (output / "versions" / names[0]).exists()
    assert (output / "versions" / "favourite").exists()
    inputs = json.loads((output / "versions" / names[2] / "inputs.json").read_text())
    trained = {each.name for each in (output / "stages" / "train").iterdir()}
    assert len(trained) == 3
    assert {"notes", inputs["stages"]["train"]["fingerprint"]} < trained


def test_retention_keeps_the_version_that_runs_start_from(publish, output):
    start = output / "versions" / publish(1)
    for seed in (2, 3):
        publish(seed, {"output.keep_versions": 1, "train.warm_start": str(start / "vectors.bin")})
    assert len(wordkiln.load(start)) == 80


def test_a_version_records_what_it_was_made_from(run, topics):
    version = folder(run("export"))
    files = {file.stem: json.loads(file.read_text()) for file in version.glob("*.json")}

    assert files["inputs"]["corpus"] == [
        [str(topics), topics.stat().st_size, topics.stat().st_mtime_ns]
    ]
    assert (
        files["inputs"]["stages"]["tokenize"]["counts"]["tokens"]
        == files["metrics"]["tokens"]
        == 36_000
    )
    assert files["settings"]["model"]["dim"] == 16
    assert files["manifest"]["libraries"]["wordkiln"] == wordkiln.__version__
    assert {each["format_version"] for each in files.values()} == {3}


def test_status_shows_scores_and_problems(publish, command, output, tmp_path):
    (tmp_path / "rated.txt").write_text("t0w0 t0w1 9\nt0w0 t1w0 1\nt0w0 absent 5\n")
    (tmp_path / "job.toml").write_text(f"[output]\nfolder = '{output}'\n")
    first = publish(1)
    publish(2, {"evaluation.similarity": str(tmp_path / "rated.txt")})
    (output / "versions" / first / "vectors.txt").unlink()

    status, out, _ = command("status", tmp_path / "job.toml")
    headings, newest, oldest = out.splitlines()

    assert status == 0
    cells = dict(zip(headings.split(), re.split("  +", newest.strip()), strict=True))
    assert [cells[name] for name in ("state", "words", "rated")] == ["current", "80", "1.000 (67%)"]
    assert oldest.endswith("vectors.txt is missing or damaged")
    assert command("status", tmp_path / "nothing")[0] == 2


@pytest.fixture
def plan(command, output, tmp_path):
    def steps(*options):
        places = ["--input", tmp_path / "corpus", "--output", output]
        status, out, err = command("plan", *places, *QUICK, *options, "--json")
        assert status == 0, err
        found = json.loads(out)
        return found | {
            "why": {each["stage"]: each["why"] for each in found["steps"] if each["runs"]}
        }

    (tmp_path / "corpus").mkdir()
    write_topics(tmp_path / "corpus" / "a.txt")
    return steps


def test_plan_says_what_would_run_and_why(plan, run, cluster, output, tmp_path):
    corpus = {"input.paths": str(tmp_path / "corpus")}
    assert set(plan()["why"].values()) == {"no earlier result"}
    assert not output.exists()
    run("vocabulary", corpus)
    with pytest.raises(Killed):
        run("train", corpus, on=DiesInRound(cluster, 2))
    assert plan()["why"] == {"train": "resumes after round 1", "export": "no earlier result"}
    run("export", corpus)
    assert plan()["why"] == {}
    assert plan("--set", "model.dim=8")["why"]["train"] == "model.dim was 16"
    # The value that followed from the size of the corpus, and not its rule.
    assert plan("--set", "model.window=3")["why"]["train"] == "model.window was 15"
    shutil.copy(tmp_path / "corpus" / "a.txt", tmp_path / "corpus" / "b.txt")
    grown = plan()
    assert (grown["why"]["tokenize"], grown["tokens"]) == (
        "1 file added",
        pytest.approx(72_000, 0.01),
    )


@pytest.mark.parametrize("kind", ["skipgram", "glove"])
def test_plan_estimates_sizes(plan, run, tmp_path, kind):
    settings = {"input.paths": str(tmp_path / "corpus"), "model.dim": 500, "model.kind": kind}
    run("vocabulary", settings)
    options = ["model.dim=500", f"model.kind={kind}", "train.replicas=3"]
    options += ["model.subsample="] if kind == "glove" else []
    found = plan(*(f"--set={option}" for option in options))
    version = run("export", settings)

    model = 2 * 80 * (500 + 3 * (kind == "glove")) * 4
    # Every share has all 80 words. A replica holds 4 bytes a weight, and exchanges 1 + 0.5.
    assert found["replica_bytes"] == pytest.approx(5.5 / 4 * model, rel=0.06)
    assert found["round_bytes"] == pytest.approx(2 * (1 + 3 * 1.5 / 4) * model, rel=0.03)
    assert (found["working_set_rows"], found["model_rows"]) == (160, 160)
    written = sum(part.size for part in version.manifest.parts)
    assert found["steps"][-1]["disk_bytes"] == pytest.approx(written, rel=0.15)


def test_plan_refuses_what_cannot_fit(command, topics, output):
    status, out, err = command(
        "plan", "--input", topics, "--output", output, "--set", "train.memory_mb=0.01"
    )
    assert (status, "memory" in out) == (2, True)
    assert "lower vocabulary.max_size or model.dim" in err


def test_neither_a_run_nor_a_report_writes_into_a_version(run):
    version = folder(run("export"))
    before = {file: file.read_bytes() for file in version.rglob("*.*")}
    with pytest.raises(wordkiln.InputError, match="only wordkiln may change"):
        run("export", {"output.folder": str(version)})
    with pytest.raises(wordkiln.InputError, match="only wordkiln may change"):
        wordkiln.write_report(version, version / "report.html")
    assert {file: file.read_bytes() for file in version.rglob("*.*")} == before
