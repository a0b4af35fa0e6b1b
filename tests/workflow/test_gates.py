"""What keeps a version from becoming current."""

import json
from pathlib import Path

import numpy as np
import pytest

import wordkiln
from corpora import folder, write_ring
from faults import FaultyCluster
from wordkiln.config.gate_rules import Rule
from wordkiln.config.loading import read_file
from wordkiln.errors import RefusedError
from wordkiln.evaluation.change import measure_change
from wordkiln.workflow.configuration import build_settings

RETRAIN = Path(__file__).parents[2] / "conf" / "retrain.toml"


def current(output):
    return json.loads((output / "current.json").read_text())["version"]


def gate_result(output):
    newest = max((output / "versions").iterdir())
    return json.loads((newest / "gates.json").read_text())


@pytest.mark.usefixtures("spark")
def test_the_weekly_settings_pass_new_text_and_refuse_shuffled_text(command, output, tmp_path):
    def retrain(seed, **options):
        corpus = write_ring(tmp_path / "ring.txt", seed, **options)
        quick = ["--set", "model.dim=16", "--set", "model.subsample=0", "--set", "train.epochs=3"]
        return command("run", RETRAIN, "--input", corpus, "--output", output, *quick)

    assert [retrain(seed)[0] for seed in (1, 2)] == [0, 0]
    good = current(output)
    status, out, err = retrain(3, shuffled=True)

    assert (status, out, current(output)) == (3, "", good)
    refused = max((output / "versions").iterdir())
    assert err.splitlines()[-1].startswith(f"error: {refused} is kept, but not current")
    assert "change.overlap" in err.splitlines()[-1]
    assert len(wordkiln.load(refused)) == 200
    assert "refused" in command("status", output)[1].splitlines()[1]


def test_overlap_and_coverage_equal_a_count_by_hand():
    random, words = np.random.default_rng(0), [f"w{n}" for n in range(150)]
    vectors = random.standard_normal((150, 8))
    moved = vectors + 0.5 * random.standard_normal((150, 8))
    old, new = wordkiln.Embeddings(words, vectors), wordkiln.Embeddings(words[30:], moved[30:])
    shared = wordkiln.Embeddings(words[30:], vectors[30:])
    kept = [
        len(dict(new.most_similar(word)).keys() & dict(shared.most_similar(word)))
        for word in new.words[:100]
    ]
    change = measure_change(new, old)
    assert change["overlap"] == pytest.approx(np.mean(kept) / 10)
    assert change["coverage"] == 0.8


def test_sets_with_nothing_in_common_have_no_overlap():
    one, other = (wordkiln.Embeddings([word], np.ones((1, 2))) for word in "ab")
    assert measure_change(one, other) == {
        "overlap": None,
        "cosine": None,
        "drift": None,
        "coverage": 0,
    }


@pytest.mark.parametrize(
    ("text", "metric", "bound"),
    [
        ("words >= 10_000", "words", 10_000),
        (" held_out.loss<-1e-1 ", "held_out.loss", -0.1),
        ("tokens ≥ current", "tokens", 8),
        ("tokens > current*.5", "tokens", 4),
        ("tokens <= 0.25 * current + 1", "tokens", 3),
        ("similarity.my set.spearman >= current - 0.5", "similarity.my set.spearman", 7.5),
    ],
)
def test_rules_are_read_as_people_type_them(text, metric, bound):
    assert (Rule.parse(text).metric, Rule.parse(text).bound(current=8)) == (metric, bound)


@pytest.mark.parametrize(
    "text",
    ["words", "words = 3", "words => 3", "words >= 0,5", "words >= 90%", "> 3", "words >= nan"],
)
def test_other_rules_are_refused_with_examples(text):
    with pytest.raises(wordkiln.InputError, match=r"gates\.require should hold rules like"):
        build_settings({"gates.require": text})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"gates.require": "change.overlaps > 0"}, "did you mean change.overlap?"),
        ({"gates.require": "similarity.men.spearman > 0"}, "it has held_out.loss"),
        ({"gates.require": "held_out.loss < 1", "model.kind": "svd"}, "no metric held_out.loss"),
        ({"gates.require": "change.drift < current"}, "compare it with a number"),
        ({"gates.require": "change.overlap >= 55"}, "is at most 1"),
    ],
)
def test_a_rule_that_could_never_apply_stops_the_run_before_it_starts(
    run, output, changes, message
):
    with pytest.raises(wordkiln.InputError, match=message):
        run("export", changes)
    assert not output.exists()


def test_a_refused_version_passes_a_lower_bar_without_training(run, output):
    with pytest.raises(RefusedError, match=r"words > 80 \(found 80\)"):
        run("export", {"gates.require": ["words > 80", "coverage >= 1"]})
    assert not (output / "current.json").exists()
    assert [check["passed"] for check in gate_result(output)["checks"]] == [False, True]

    (kept,) = output.glob("versions/*")
    assert run("export", {"gates.require": "words >= 80"}).folder.name == kept.name
    assert current(output) == kept.name
    with pytest.raises(RefusedError, match="was already current"):
        run("export", {"gates.require": "words > 80"})


def test_relative_rules_compare_only_models_of_one_kind(run, output):
    rules = {"gates.require": ["words >= current", "change.overlap > 1"]}
    run("export", rules)
    with pytest.raises(RefusedError, match=r"found 50, with 80 in the current version"):
        run("export", rules | {"vocabulary.max_size": 50})

    other = run("export", rules | {"vocabulary.max_size": 50, "model.kind": "cbow"})

    assert current(output) == other.folder.name
    assert [check["passed"] for check in gate_result(output)["checks"]] == [None, None]


def test_the_current_version_is_scored_on_todays_set(run, tmp_path):
    run("export")
    pairs = [(f"t0w{n} t0w{n + 1} 9\nt0w{n} t1w{n} 1\n") for n in range(15)]
    (tmp_path / "new.txt").write_text("".join(pairs))
    settings = {
        "evaluation.similarity": str(tmp_path / "new.txt"),
        "gates.require": "similarity.new.spearman >= current - 0.1",
    }
    with pytest.raises(RefusedError, match=r"with 0\.86\d* in the current version"):
        run("export", settings | {"train.learning_rate": 1e-9})


def test_a_metric_that_cannot_be_measured_fails(run):
    with pytest.raises(RefusedError, match="could not be measured"):
        run("export", {"gates.require": "held_out.loss < 9", "vocabulary.held_out": 0})


def test_a_schedule_does_not_undo_a_rollback(run, command, output):
    weekly = read_file(str(RETRAIN)) | {"gates.require": []}
    first, second = run("export", weekly), run("export", weekly | {"train.seed": 2})
    command("rollback", output)

    with pytest.raises(RefusedError, match=f"a rollback withdrew {second.folder.name}"):
        run("export", weekly | {"train.seed": 2})
    from_withdrawn = {"train.warm_start": str(folder(second))}
    with pytest.raises(RefusedError, match="a rollback withdrew"):
        run("export", weekly | from_withdrawn)
    assert current(output) == first.folder.name
    assert run("export", weekly | {"train.seed": 3}).folder.name == current(output)


def test_a_schedule_does_not_undo_two_rollbacks(run, command, output):
    weekly = read_file(str(RETRAIN)) | {"gates.require": []}
    for seed in (1, 2, 3):
        run("export", weekly | {"train.seed": seed})
    assert [command("rollback", output)[0] for _ in range(2)] == [0, 0]
    with pytest.raises(RefusedError, match="a rollback withdrew"):
        run("export", weekly | {"train.seed": 3})


def test_a_rollback_need_not_wait_for_the_gates_and_they_heed_it(run, cluster, command, output):
    first, _ = run("export"), run("export", {"train.seed": 2})
    with pytest.raises(RefusedError):
        run("export", {"train.seed": 3, "gates.require": "words > 99"})

    class RollsBack(FaultyCluster):
        def map(self, *arguments, **options):
            command("rollback", output)
            return self.cluster.map(*arguments, **options)

    run("export", {"train.seed": 3, "gates.require": "change.overlap > 0"}, on=RollsBack(cluster))
    assert gate_result(output)["against"] == first.folder.name
