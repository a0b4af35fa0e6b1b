"""A sweep ranks its trials on the same items."""

import pytest

import wordkiln
from corpora import write_topics

QUICK = {"model.dim": 16, "model.subsample": 0, "train.epochs": 2, "train.threads": 1}
QUICK |= {"run.engine": "local"}


def test_a_trial_that_answers_only_a_few_easy_pairs_does_not_win(output, tmp_path):
    corpus = write_topics(tmp_path / "corpus.txt")
    corpus.write_text(corpus.read_text() + "hot warm hot warm\ncold icy cold icy\n" * 400)
    pairs = [f"t0w{n} t0w{n + 1} {5 + n % 4}\nt0w{n} t1w{n} {n % 4}\n" for n in range(15)]
    (tmp_path / "dev.txt").write_text("".join([*pairs, "hot warm 9\nhot cold 0\n"]))
    settings = QUICK | {"evaluation.similarity": tmp_path / "dev.txt", "model.window": 3}
    settings["clean.max_repeats"] = "all"

    grid = {"vocabulary.min_count": [700, 5]}
    best, worst = wordkiln.OutputFolder(output).sweep(corpus, settings, grid=grid)["trials"]

    assert (worst["score"], worst["coverage"]) == pytest.approx((1, 2 / 32))
    assert worst["overall"] == pytest.approx(2 / 32)
    assert best["settings"] == {"vocabulary.min_count": 5}
    assert best["overall"] == best["score"] < 1


@pytest.mark.parametrize(
    "grid",
    [
        {"model.negatives": [1, 5]},
        {"model.window": [1, 5]},
        {"model.noise_exponent": [0, 1]},
        {"vocabulary.max_size": [40, 80]},
    ],
    ids=lambda grid: next(iter(grid)),
)
def test_losses_on_different_tasks_are_not_ranked(topics, output, grid):
    with pytest.raises(wordkiln.InputError, match=r"changes what held_out\.loss measures"):
        wordkiln.OutputFolder(output).sweep(topics, QUICK, grid=grid, metric="held_out.loss")


def test_losses_on_one_task_are_ranked(topics, output):
    grid = {"model.dim": [1, 16], "train.epochs": [1, 2]}
    found = wordkiln.OutputFolder(output).sweep(topics, QUICK, grid=grid, metric="held_out.loss")
    losses = [trial["metrics"]["held_out"]["loss"] for trial in found["trials"]]
    assert losses == sorted(losses)
    assert found["trials"][0]["settings"]["model.dim"] == 16
