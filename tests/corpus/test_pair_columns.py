"""No label and no hard negative is left out of the pairs without a question."""

import json
from functools import partial

import pandas as pd
import pyarrow as pa
import pytest

import wordkiln
from size_limits import shrink
from stored_pairs import EVERY_ROW, stored_pairs

PASSAGES = [
    {"query": "q", "docs": ["a", "b", "c"], "labels": [1, 0, 1]},
    {"query": "r", "docs": ["d", "e"], "labels": [0, 1]},
]
OF_PASSAGES = [[*"qab"], [*"qcb"], [*"red"]]


@pytest.fixture
def pairs_in(run, tmp_path):
    return partial(stored_pairs, run, tmp_path)


def with_class_names(names, labels):
    features = {"label": {"names": names, "_type": "ClassLabel"}}
    table = pa.table({"premise": [*"aabb"], "hypothesis": [*"wxyz"], "label": labels})
    return table.replace_schema_metadata(
        {"huggingface": json.dumps({"info": {"features": features}})}
    )


@pytest.mark.parametrize(
    ("names", "labels", "given"),
    [
        (["entailment", "not_entailment"], [0, 1, 0, -1], None),
        (["entailment", "neutral", "contradiction"], [0, 2, 0, 1], None),
        (["entailment", "neutral", "contradiction"], [0, 2, 0, 1], "0,2"),
        (["same", "other"], [0, 1, 0, -1], "same,other"),
    ],
)
def test_labels_mean_what_hugging_faces_metadata_names(pairs_in, names, labels, given):
    table = with_class_names(names, labels)
    assert pairs_in("a.parquet", table, {"input.labels": given}) == [[*"awx"], [*"by"]]


def test_class_names_without_an_obvious_meaning_are_asked_about_in_memory_too(pairs_in):
    table = with_class_names(["same", "other"], [0, 1, 0, 1])
    with pytest.raises(wordkiln.InputError, match="row 1: the label 'same' has no obvious"):
        pairs_in("a.parquet", table)
    with pytest.raises(wordkiln.InputError, match="the label 'same' has no obvious"):
        wordkiln.train(table, settings=EVERY_ROW)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
@pytest.mark.parametrize(
    ("column", "yes", "no"), [("is_selected", 1, 0), ("click", True, False), ("score", 4.5, 0.5)]
)
def test_an_unused_column_of_labels_is_asked_about(pairs_in, monkeypatch, name, column, yes, no):
    shrink(monkeypatch, json_records_a_batch=2)
    labels = {"a": yes, "b": yes, "c": no}
    rows = [{"query": "q", "title": title, column: label} for title, label in labels.items()]
    content = pd.DataFrame(rows).to_csv() if name == "a.csv" else rows
    with pytest.raises(wordkiln.InputError, match=f"set input.label_column to '{column}', or to"):
        pairs_in(name, content)
    named = {"input.label_column": column, "input.labels": [yes, no]}
    assert pairs_in(name, content, named) == [[*"qac"], [*"qbc"]]
    assert pairs_in(name, content, {"input.label_column": "false"}) == [[*"qa"], [*"qb"], [*"qc"]]


def test_counts_ids_and_the_scores_of_negatives_are_no_labels(pairs_in):
    rows = [
        {"query": "q", "pos": f"t{n}", "clicks": n, "shop_id": n % 2, "neg_scores": [0.5], "ok": 1}
        | {"anything": [{"a": 1}, "b", "\ud83d"][n]}
        for n in range(3)
    ]
    assert len(pairs_in("a.jsonl", rows)) == 3


def test_every_column_of_hard_negatives_is_used(pairs_in):
    passage = {"docid": "1#0", "title": "unread"}
    rows = [
        {
            "query": query,
            "positive_passages": [passage | {"text": "a"}, passage | {"text": "b"}],
            "negative_passages": [passage | {"text": "c"}, passage | {"text": "d"}],
            "hard_neg": "e",
            "Negative 12": "f",
        }
        for query in "qr"
    ]
    expected = [[query, positive, *"cdef"] for query in "qr" for positive in "ab"]
    assert pairs_in("a.jsonl", rows) == pairs_in("a.parquet", rows) == expected


def test_a_column_that_may_hold_negatives_is_asked_about(pairs_in):
    content = "query,answer,bm25_negative\na,b,cc\nd,e,ff\n"
    with pytest.raises(
        wordkiln.InputError, match="negative_column to 'bm25_negative', or to false"
    ):
        pairs_in("a.csv", content)
    assert pairs_in("a.csv", content, {"input.negative_column": False}) == [[*"ab"], [*"de"]]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
def test_a_list_of_labels_gives_a_pair_for_each_match(pairs_in, name):
    content = pd.DataFrame(PASSAGES).to_csv() if name == "a.csv" else PASSAGES
    assert pairs_in(name, content) == OF_PASSAGES


@pytest.mark.parametrize("as_objects", [False, True])
def test_labels_inside_the_passages_are_asked_about_and_then_used(pairs_in, as_objects):
    rows = []
    for row in PASSAGES:
        passages = pa.table({"is_selected": row["labels"], "passage_text": row["docs"]})
        cell = passages.to_pylist() if as_objects else passages.to_pydict()
        rows.append({"query": row["query"], "passages": cell})
    with pytest.raises(wordkiln.InputError, match=r"label_column to 'passages\.is_selected'"):
        pairs_in("a.parquet", rows)
    named = {"input.label_column": "passages.is_selected"}
    assert pairs_in("a.parquet", rows, named) == pairs_in("a.jsonl", rows, named) == OF_PASSAGES


def test_labels_must_be_as_many_as_their_texts(pairs_in):
    with pytest.raises(wordkiln.InputError, match="line 3: labels has 1 labels for 2 texts"):
        pairs_in("a.jsonl", [*PASSAGES, {"query": "s", "docs": ["f", "g"], "labels": [1]}])


def test_rows_with_an_empty_side_are_counted(pairs_in, run, tmp_path, caplog):
    sides = [("a", "b"), ("c", ["d", 7]), ("", "x"), ("x", " "), ("x", float("nan")), ("x", [])]
    rows = [{"query": query, "answer": answer} for query, answer in sides]
    assert pairs_in("a.jsonl", rows) == [[*"ab"], [*"c7"], [*"cd"]]
    tokenized = run("tokenize", EVERY_ROW | {"input.paths": str(tmp_path / "a.jsonl")})
    documents = tokenized.manifest.account.documents
    assert (documents.read, documents.dropped["no_text"]) == (6, 4)
    assert "skipped 4 rows without text" in caplog.text


def test_half_an_emoji_in_a_list_is_treated_as_in_a_corpus(pairs_in):
    rows = [{"query": "a", "pos": ["b"]}, {"query": "c", "pos": ["d \ud83d"]}]
    with pytest.raises(wordkiln.InputError, match=r"line 2: half of a .* input\.undecodable"):
        pairs_in("a.jsonl", rows)
    assert pairs_in("a.jsonl", rows, {"input.undecodable": "replace"}) == [[*"ab"], [*"cd"]]


def test_pairs_without_names_are_read_by_their_places(pairs_in):
    expected = [[*"abc"], [*"def"]]
    assert pairs_in("a.jsonl", [[*"abc"], [*"def"]]) == expected
    numbers = {"input.column": 1, "input.positive_column": 2, "input.negative_column": 3}
    assert pairs_in("a.tsv", "a\tb\tc\nd\te\tf\n", numbers) == expected
    assert pairs_in("b.csv", "query,x,y\na,b,c\nd,e,f\n", numbers) == expected
    assert pairs_in("c.json", json.dumps([{"query": a, "pos": b} for a, b in ("ab", "de")])) == [
        [*"ab"],
        [*"de"],
    ]


@pytest.mark.parametrize("cells", ["ok 1 -1", "won Y N", "was t f", "grade 3 0", "similarity 4 1"])
def test_labels_in_other_spellings_are_asked_about(pairs_in, cells):
    name, yes, no = cells.split()
    with pytest.raises(wordkiln.InputError, match=f"label_column to '{name}'"):
        pairs_in("a.csv", f"query,title,{name}\nq,a,{yes}\nq,b,{no}\n")


def test_a_label_in_a_partition_folder_is_used(pairs_in, tmp_path):
    for label in (0, 1):
        (tmp_path / f"clicks/label={label}").mkdir(parents=True)
    (tmp_path / "clicks/label=0/a.csv").write_text("query,title\nq,c\n")
    rows = [{"query": "q", "title": title} for title in "ab"]
    whole = {"input.paths": str(tmp_path / "clicks")}
    assert pairs_in("clicks/label=1/a.parquet", rows, whole) == [[*"qac"], [*"qbc"]]


def test_a_detected_column_of_numbers_is_not_taken_for_texts(pairs_in):
    content = "query,text,pos\nq,a,1\nq,b,2\n"
    with pytest.raises(wordkiln.InputError, match="'pos' holds only numbers"):
        pairs_in("a.csv", content)
    assert pairs_in("a.csv", content, {"input.positive_column": "pos"}) == [[*"q1"], [*"q2"]]
