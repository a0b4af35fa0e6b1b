"""Defaults that follow the data: what is chosen, where it shows, and what overrides it."""

import json
from pathlib import Path

import numpy as np
import pytest

import wordkiln
from corpora import folder, read_vocabulary, write_events, write_topics
from size_limits import shrink
from wordkiln.config.size_rules import BySize, CorpusSize
from wordkiln.families import MODELS
from wordkiln.workflow.configuration import build_settings

UNSET = {"train.epochs": None, "model.subsample": None}


def stored_settings(version):
    return json.loads((version / "settings.json").read_text())


def test_a_rule_follows_a_power_law_between_its_points_and_is_flat_beyond():
    rule = BySize({100: 40, 10_000: 10})
    sizes = (0, 100, 1000, 10_000, 10**12)
    assert [rule.at(CorpusSize(tokens, words=0)) for tokens in sizes] == [40, 40, 20, 10, 10]


@pytest.mark.parametrize("kind", MODELS)
def test_a_week_of_growth_moves_a_value_by_one_step_at_most(kind):
    sizes = [CorpusSize(round(size), round(size)) for size in 100 * 1.02 ** np.arange(900)]
    for name, rule in build_settings({"model.kind": kind}).size_rules.items():
        values = np.array([rule.at(size) for size in sizes])
        one_step = 1 if values.dtype.kind == "i" else 0
        assert np.all(abs(np.diff(values)) <= np.maximum(one_step, 0.1 * values[:-1])), name


def test_the_manual_has_the_values_of_the_rules():
    page = (Path(__file__).parents[2] / "docs" / "how-to" / "choose-a-model.md").read_text()
    rules = build_settings({}).size_rules
    names = ("train.epochs", "model.window", "model.subsample")
    for label, tokens in {"50,000": 5e4, "250,000": 25e4, "1M": 1e6, "4M": 4e6}.items():
        values = (str(rules[name].at(CorpusSize(tokens, words=0))) for name in names)
        assert f"| {label} | {' | '.join(values)} |" in page


def test_the_log_the_plan_and_the_version_name_the_same_values(run, topics, output, caplog):
    planned = wordkiln.OutputFolder(output).plan(topics)["chosen"]
    version = folder(run("export", UNSET))

    stored = stored_settings(version)
    assert (stored["train"]["epochs"], stored["model"]["window"]) == (20, 15)
    assert (planned["train.epochs"], planned["model.window"]) == (20, 15)
    assert "chosen for 36,000 tokens: model.window = 15" in caplog.text
    lineage = json.loads((version / "inputs.json").read_text())
    assert lineage["stages"]["train"]["counts"]["epochs"] == 20
    assert lineage["chosen"]["model.subsample"] == stored["model"]["subsample"]


def test_a_given_value_wins_even_if_it_is_that_of_a_large_corpus(run):
    stored = stored_settings(folder(run("export", {"train.epochs": 5, "model.window": 5})))
    assert (stored["train"]["epochs"], stored["model"]["window"]) == (5, 5)


def test_stored_pairs_are_drawn_with_the_chosen_window(run):
    chosen = run("pairs", {"pairs.stored": True})
    given = run("pairs", {"pairs.stored": True, "model.window": 15})
    assert chosen.manifest.counts == given.manifest.counts


@pytest.mark.parametrize(
    ("filled", "settings", "expected"),
    [
        (99, {}, "abcde"),
        (4, {}, "abcd"),
        (1, {}, "ab"),
        (99, {"vocabulary.min_count": 5}, "ab"),
        (99, {"vocabulary.max_size": 3}, "abc"),
        (99, {"model.kind": "nplm"}, "ab"),
    ],
)
def test_rarer_words_fill_a_small_vocabulary(build, monkeypatch, filled, settings, expected):
    shrink(monkeypatch, filled_vocabulary=filled)
    artifact = build("a a a a a a b b b b b c c c c d d d e e f", settings)
    assert "".join(word for word, _ in read_vocabulary(artifact)) == expected


def test_the_buckets_of_fasttext_follow_the_vocabulary(run):
    version = folder(run("export", {"model.kind": "fasttext"}))
    buckets = stored_settings(version)["model"]["buckets"]
    assert buckets == 2000
    assert (version / "fasttext.bin").stat().st_size < 1.2 * 4 * 16 * buckets


def test_a_warm_start_keeps_the_buckets_and_is_shortened_as_the_corpus_grows(run, tmp_path):
    (corpus := tmp_path / "corpus").mkdir()
    write_topics(corpus / "a.txt", lines=1000)
    settings = UNSET | {"input.paths": str(corpus), "model.kind": "fasttext"}
    settings["train.warm_start"] = "current"
    run("export", settings)
    (corpus / "b.txt").write_text("".join(f"new{n} t0w1 t0w2 new{n} t0w3\n" for n in range(60)))
    version = folder(run("export", settings))

    counts = json.loads((version / "inputs.json").read_text())["stages"]["train"]["counts"]
    assert (counts["words_kept"], counts["words_new"]) == (80, 60)
    assert stored_settings(version)["model"]["buckets"] == 2000
    assert counts["epochs"] < 5


def test_three_column_names_give_the_settings_for_events_and_unchanged_ids(tmp_path, output):
    events = write_events(tmp_path / "events.csv")
    events.write_text(events.read_text().replace(",i7\n", ",85099F\n").replace(",i8\n", ",A <b>\n"))
    columns = {"input.column": "item", "input.group_by": "session", "input.order_by": "time"}

    result = wordkiln.OutputFolder(output).run(events, columns)

    items = wordkiln.load(output)
    assert {"85099F", "A <b>"} < set(items)
    assert {item for item, _ in items.recommend("85099F", 4)} > {"A <b>"}
    model = stored_settings(output / "versions" / result.version)["model"]
    assert (model["subsample"], model["negatives"], model["window"]) == (0, 23, 5)


def test_presets_are_taken_by_name_and_later_ones_win(command, topics, output, tmp_path):
    (mine := tmp_path / "mine.toml").write_text("train.epochs = 1\nmodel.dim = 8")
    arguments = ["--input", topics, "--output", output]
    assert command("run", "events", "retrain", mine, *arguments)[0] == 0

    (version,) = (output / "versions").iterdir()
    stored = stored_settings(version)
    assert (stored["model"]["negatives"], stored["export"]["align"]) == (23, True)
    assert stored["model"]["dim"] == 8
    status, _, error = command("run", "event", *arguments)
    assert (status, "there is no preset 'event'; choose from cbow" in error) == (2, True)


def test_a_preset_by_name_does_not_choose_a_folder(command, topics, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "give --output" in command("run", "glove", "--input", topics)[2]
    assert len(wordkiln.train(topics, settings=["svd", {"model.dim": 4}])) == 80
    assert not list(tmp_path.iterdir())
