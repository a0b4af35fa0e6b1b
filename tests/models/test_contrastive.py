"""Pairs of texts: how they are read, and what a table learns from them."""

import json
import math
from functools import partial

import numpy as np
import pytest

import wordkiln
from contract import ModelContract
from corpora import folder, write_pairs
from size_limits import shrink
from stored_pairs import EVERY_ROW, KIND, stored_pairs


class TestContrastive(ModelContract):
    settings = KIND

    @pytest.fixture
    def topics(self, tmp_path):
        return write_pairs(tmp_path / "pairs.csv")

    def test_more_replicas_than_sentences_give_bounded_vectors(self, fit, tmp_path, replicas):
        changes = {"input.paths": str(write_pairs(tmp_path / "three.csv", rows=3))} | EVERY_ROW
        vectors = wordkiln.load(folder(fit("export", changes | {"train.replicas": 32 * replicas})))
        assert 0 < np.linalg.norm(vectors.vectors, axis=1).max() < 20


@pytest.fixture
def pairs_in(run, tmp_path):
    return partial(stored_pairs, run, tmp_path)


ROWS = [
    {"id": 1, "Query": "Red shoes?", "pos": ["crimson\nboots", "ruby heels"], "neg": ["blue hat"]},
    {"id": 2, "Query": "tea", "pos": ["green. Leaves"], "neg": None},
    {"id": 3, "Query": "?!", "pos": ["orphan"], "neg": ["another"]},
    {"id": 4, "Query": None, "pos": ["orphan"], "neg": []},
    {"id": 5, "Query": "unanswered", "pos": [""], "neg": []},
]


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_each_positive_makes_a_pair_with_its_rows_negatives(pairs_in, name):
    assert pairs_in(name, ROWS, {"tokenize.sentences": True}) == [
        ["red shoes", "crimson boots", "blue hat"],
        ["red shoes", "ruby heels", "blue hat"],
        ["tea", "green leaves"],
    ]


@pytest.mark.parametrize(
    ("labels", "changes"),
    [
        (("entailment", "neutral", "Contradiction"), {}),
        (("1.0", "NaN", "0e0"), {}),
        (("TRUE", "-", "FALSE"), {}),
        (("0", "1", "2"), {"input.labels": "0,2"}),
    ],
)
def test_labelled_mismatches_become_the_hard_negatives_of_their_anchor(
    pairs_in, labels, changes, caplog, monkeypatch
):
    shrink(monkeypatch, pair_tokens_a_bucket=3)
    shrink(monkeypatch, block_size=12)  # a file of tokens for each row
    yes, neither, no = labels
    rows = [f"a,no,{no}", f"b,so,{yes}", f"a,maybe,{neither}", f"c,lone,{no}", f"A,yes,{yes}"]
    content = "\n".join(["premise,hypothesis,label", *rows])
    assert pairs_in("nli.csv", content, changes) == [["a", "yes", "no"], ["b", "so"]]
    assert "skipped 1 mismatches" in caplog.text


def test_rows_without_a_label_are_skipped_even_if_a_whole_batch_has_none(pairs_in, monkeypatch):
    shrink(monkeypatch, json_records_a_batch=2)
    rows = [{"query": "a", "title": each, "label": 1} for each in "bc"]
    assert pairs_in("a.jsonl", [*rows, {"query": "a", "title": "d"}]) == [["a", "b"], ["a", "c"]]
    late = [{"query": "a", "title": "d"}] * 2 + rows
    assert len(pairs_in("b.jsonl", late, {"input.label_column": "label"})) == 2
    with pytest.raises(wordkiln.InputError, match="its first rows have no label"):
        pairs_in("b.jsonl", late)


def test_a_warm_start_with_other_labels_or_weights_runs_every_epoch(run, tmp_path):
    rows = "".join(f"q{n % 9},t{n % 7},{n % 2},{1 - n % 2}\n" for n in range(99))
    (tmp_path / "a.csv").write_text("query,title,clicked,bought\n" + rows)
    values = EVERY_ROW | {"input.paths": str(tmp_path / "a.csv"), "train.epochs": 4}
    values["train.warm_start"] = str(folder(run("export", values)))
    changes = ({}, {"input.label_column": "bought"}, {"model.base_weighting": "tfidf"})
    assert [run("train", values | each).manifest.counts["epochs"] for each in changes] == [1, 4, 4]


def test_columns_may_be_named_and_nested_and_dated(pairs_in):
    rows = [
        {"q": f"q{n}", "hit": {"name": f"a{n}"}, "title": "x", "day": 2020 + n} for n in range(3)
    ]
    named = {"input.column": "q", "input.positive_column": "hit.name"}
    dated = {"input.date_column": "day", "input.period": "2021.."}
    assert pairs_in("a.jsonl", rows, named | dated) == [["q1", "a1"], ["q2", "a2"]]


@pytest.mark.parametrize(
    ("name", "content", "changes", "message"),
    [
        ("a.txt", "one\ttwo\n", {}, "is plain text, and holds no pairs"),
        ("a.csv", "x,y\na,b\n", {}, "no obvious column of anchors.*'x', 'y'"),
        ("a.csv", "query,y\na,b\n", {}, "set input.positive_column to one of 'query', 'y'"),
        ("a.tsv", "a b\tc\n", {}, "if it has no headings, set input.column=1"),
        ("a.csv", "query,title,answer\na,b,c\n", {}, "has title and answer"),
        ("a.csv", "query,title\na,b\n", {"input.label_column": "l"}, "has no column 'l'"),
        ("a.csv", "query,title,label\na,b,0\nc,d,2\n", {}, "line 3: the label '2'.*input.labels"),
        ("a.csv", "query,title\na,b\n", {}, "fewer than two pairs"),
        ("a.jsonl", [{"query": ["a"], "title": "b"}], {}, "should be a text, not a list"),
    ],
)
def test_a_file_of_pairs_with_unclear_columns_is_explained(
    pairs_in, name, content, changes, message
):
    with pytest.raises(wordkiln.InputError, match=message):
        pairs_in(name, content, changes)


def test_an_anchor_is_held_out_with_all_its_pairs_and_negatives_are_bounded(pairs_in):
    rows = [{"query": f"q{n % 60}", "title": f"t{n}", "neg": [*"abcdefghij"]} for n in range(300)]
    both = [
        pairs_in("a.jsonl", rows, {"vocabulary.held_out": 0.3}, use)
        for use in ("examples", "held_out")
    ]
    trained, held = ({pair[0] for pair in pairs} for pairs in both)
    assert (len(trained) + len(held), sum(map(len, both))) == (60, 300)
    assert 8 < len(held) < 30
    more = rows + [{"query": f"new{n}", "title": "t"} for n in range(9)] * 9
    later = pairs_in("b.jsonl", more, {"vocabulary.held_out": 0.3}, "held_out")
    assert {pair[0] for pair in later if pair[0][0] == "q"} == held  # though the ids changed
    assert {len(set(pair[2:])) for pair in both[0]} == {7}
    assert {text for pair in both[0] for text in pair[2:]} == {*"abcdefghij"}


def test_untrained_rows_have_the_loss_of_a_guess(run, tmp_path):
    rows = "".join(f"q{number},a{number}\n" for number in range(100))
    (tmp_path / "a.csv").write_text("query,answer\n" + rows)
    values = {"input.paths": str(tmp_path / "a.csv"), "vocabulary.held_out": 0.1}
    metrics = json.loads((folder(run("export", EVERY_ROW | values)) / "metrics.json").read_text())
    held_out = metrics["held_out"]
    assert held_out["untrained_loss"] == pytest.approx(math.log(held_out["examples"]))


@pytest.mark.parametrize("start", ["version", "vectors.txt", "model2vec"])
def test_contrastive_starts_from_the_weighted_base_and_keeps_its_words_and_tokenizer(
    run, tmp_path, start
):
    tokenizer = (
        {"tokenize.kind": "wordpiece"} if start == "model2vec" else {"tokenize.kind": "exact"}
    )
    tokenizer["export.formats"] = "model2vec" if start == "model2vec" else "word2vec_text"
    version = folder(run("export", tokenizer | {"output.folder": str(tmp_path / "base")}))
    path = version if start == "version" else version / start
    (tmp_path / "a.csv").write_text("query,answer\nt0w0 t0w1,t0w2\nt0w3,t0w4 t0w0\n")
    values = {"input.paths": str(tmp_path / "a.csv"), "train.warm_start": str(path)}

    frozen = EVERY_ROW | values | {"model.dim": None, "train.base_rate": 0}
    base = wordkiln.load(path)
    trained = wordkiln.load(folder(run("export", frozen)))

    texts = ["t1w1 t2w2 t2w2", "t0w0 t3w3"]
    expected = base.embed(texts, "mean" if start == "model2vec" else "sif", normalize=True)
    np.testing.assert_allclose(trained.embed(texts, normalize=True), expected, atol=1e-5)
    assert set(trained) == set(base)
    assert trained.words[0] == "t0w0"
    assert np.linalg.norm(trained.vectors, axis=1).mean() == pytest.approx(1, rel=1e-4)
    assert trained.tokenize("T0w1,") == base.tokenize("T0w1,") or start == "vectors.txt"


def test_a_weekly_run_is_shorter_stays_in_its_space_and_repeats_without_work(run, tmp_path, output):
    (corpus := tmp_path / "pairs").mkdir()
    write_pairs(corpus / "1.csv")
    weekly = KIND | {"input.paths": str(corpus), "train.warm_start": "current", "train.epochs": 6}
    before = wordkiln.load(folder(run("export", weekly)))
    write_pairs(corpus / "2.csv", rows=200, seed=1)

    version = folder(run("export", weekly))

    stages = json.loads((version / "inputs.json").read_text())["stages"]
    assert (
        stages["train"]["counts"]["epochs"],
        stages["tokenize"]["counts"]["files_tokenized"],
    ) == (1, 1)
    assert wordkiln.compare(before, version)["change"]["cosine"] > 0.95
    assert folder(run("export", weekly, on=None)) == version
    assert (version / "report.html").exists()


@pytest.mark.spark
def test_a_dataframe_of_pairs_trains(session):
    rows = [(f"q{n % 5}", f"a{n % 5}", [f"a{(n + 1) % 5}"], n) for n in range(200)]
    frame = session.createDataFrame(rows, "query string, title string, neg array<string>, n int")
    settings = KIND | {"model.dim": 8, "tokenize.kind": "wordpiece"}
    vectors = wordkiln.train(frame, settings=settings)
    queries, titles = (vectors.embed([f"{x}{n}" for n in range(5)], normalize=True) for x in "qa")
    assert (queries @ titles.T).argmax(axis=1).tolist() == [*range(5)]
