"""The stage `cleaning`: later stages read only the documents that it keeps."""

import json
from collections import Counter

import pyarrow.parquet as pq
import pytest

import wordkiln
from corpora import SMALL, folder, read_vocabulary, write_labelled, write_pairs, write_topics
from dirty_texts import edited, families, first_copies, page, write_pages
from faults import DiesAfter, Killed
from size_limits import shrink
from wordkiln import fasttext

COUNTING = {"vocabulary.min_count": 1, "clean.max_repeats": "all", "clean.near_duplicates": 0.8}


def words_in(texts):
    return Counter(" ".join(texts).split())


@pytest.fixture
def count(run, tmp_path):
    def count_words(changes=None, **options):
        values = COUNTING | {"input.paths": str(tmp_path / "in")} | (changes or {})
        return run("vocabulary", values, **options)

    return count_words


@pytest.mark.parametrize("name", ["a.jsonl", "a.txt"])
def test_only_the_kept_documents_are_counted(count, cluster, tmp_path, monkeypatch, name):
    shrink(monkeypatch, block_size=5000, longest_line=100, documents_a_partition=9)
    texts = families(1, 15)
    file = write_pages(tmp_path / "in" / name, texts)
    if name == "a.txt":
        file.write_text("\n".join(texts))
    with pytest.raises(Killed):
        count(on=DiesAfter(cluster, jobs=1))

    artifact = count()

    kept = [texts[at] for at in set(first_copies(texts))]
    documents = artifact.manifest.account.documents
    assert dict(read_vocabulary(artifact)) == words_in(kept)
    assert (documents.read, documents.kept) == (len(texts), len(kept))
    assert documents.dropped["near_duplicate"] == len(texts) - len(kept)


@pytest.mark.spark
@pytest.mark.integration
def test_a_data_frame_is_cleaned_although_its_order_changes_with_each_job(session, output):
    from pyspark.sql import functions

    texts = families(1, 15)
    random = functions.udf(lambda: __import__("random").random(), "double").asNondeterministic()
    frame = session.createDataFrame([*enumerate(texts)], "id int, text string")
    shuffled = frame.withColumn("at", random()).sortWithinPartitions("at")
    settings = dict(pair.split("=") for pair in SMALL) | COUNTING
    wordkiln.OutputFolder(output).run(shuffled, settings)
    (file,) = output.glob("stages/vocabulary/*/vocabulary.parquet")
    counted = pq.read_table(file).to_pydict()
    expected = words_in(texts[at] for at in set(first_copies(texts)))
    assert dict(zip(counted["word"], counted["count"], strict=True)) == expected


def test_a_weekly_run_reads_new_files_and_those_whose_copies_return(count, run, tmp_path):
    def week():
        counted = dict(read_vocabulary(count()))
        values = COUNTING | {"input.paths": str(tmp_path / "in")}
        inspected = run("cleaning", values).manifest.counts["files_inspected"]
        return counted, inspected, run("tokenize", values).manifest.counts["files_tokenized"]

    copy = edited(page(0), 1)
    oldest = write_pages(tmp_path / "in/c.jsonl", [page(0)], modified=1000)
    write_pages(tmp_path / "in/b.jsonl", [page(1), page(1)], modified=2000)
    assert week() == (words_in([page(0), page(1)]), 2, 2)
    write_pages(tmp_path / "in/a.jsonl", [copy, page(2)])
    assert week() == (words_in([page(0), page(1), page(2)]), 1, 1)
    oldest.unlink()
    assert week() == (words_in([copy, page(1), page(2)]), 0, 1)
    uncleaned = count({"clean.near_duplicates": None})
    assert dict(read_vocabulary(uncleaned)) == words_in([copy, page(1), page(1), page(2)])


def test_the_content_of_a_test_file_counts_and_the_file_is_never_trained_on(count, tmp_path):
    write_pages(tmp_path / "in/a.jsonl", [page(0), page(1)])
    test = tmp_path / "in/test.txt"
    for seed in (0, 1):
        test.write_text(f"{page(seed)}\nonly here\n")
        artifact = count({"clean.exclude": str(test)})
        assert dict(read_vocabulary(artifact)) == words_in([page(1 - seed)])


def test_the_content_of_a_model_counts_and_a_missing_label_stops_the_run(run, tmp_path, output):
    rows = write_labelled(tmp_path / "rows.txt", 200)
    model = tmp_path / "model.bin"
    rule = {"clean.keep": f"{model}: t0 >= 0.5"}
    removed = []
    for text in (rows.read_text(), rows.read_text().replace("__label__t1", "__label__t0")):
        rows.write_text(text)
        fasttext.train_supervised(str(rows), lr=1, epoch=20, dim=8, verbose=0).save_model(model)
        if not removed:
            with pytest.raises(wordkiln.InputError, match="has no label 'en'"):
                run("export", {"clean.keep": f"{model}: en >= 0.5"})
            assert not output.exists()
        removed.append(run("cleaning", rule).manifest.counts["filtered"] / 3000)
    assert removed == pytest.approx([0.75, 0.5], abs=0.05)


def test_a_pair_is_removed_if_either_text_is_in_a_test(run, tmp_path):
    pairs = write_pairs(tmp_path / "pairs.csv", rows=100)
    rows = [line.split(",") for line in pairs.read_text().splitlines()[1:]]
    tested = {rows[3][0], rows[8][1]}
    (tmp_path / "sts.csv").write_text(f"{rows[3][0].upper()}.,{rows[8][1]},4.5\n")
    values = {"model.kind": "contrastive", "input.paths": str(pairs)}
    artifact = run("tokenize", values | {"clean.exclude": str(tmp_path / "sts.csv")})
    tokens = pq.read_table(folder(artifact) / "tokens")["tokens"].to_pylist()
    expected = [text for row in rows if tested.isdisjoint(row) for text in row]
    assert [*map(" ".join, tokens)] == expected


@pytest.mark.parametrize(
    ("kind", "columns"), [("contrastive", "query,passage"), ("classifier", "label,text")]
)
def test_one_text_with_another_question_or_label_is_no_copy(run, tmp_path, kind, columns):
    rows = [f"why,{page(0)}", f"how,{page(0)}", f"why,{edited(page(0), 1)}"]
    (tmp_path / "a.csv").write_text("\n".join([columns, *rows]))
    values = {"model.kind": kind, "input.paths": str(tmp_path / "a.csv")}
    artifact = run("cleaning", values | {"clean.near_duplicates": 0.8})
    assert pq.read_table(folder(artifact) / "verdicts")["line"].to_pylist() == [3]


def test_a_tokenizer_is_trained_without_the_removed_documents(build, tmp_path):
    (tmp_path / "test.txt").write_text("zzzz zzzz\n")
    values = {"tokenize.kind": "wordpiece", "clean.exclude": str(tmp_path / "test.txt")}
    artifact = build(f"{page(0)}\nzzzz zzzz\n", values, "wordpiece")
    assert (
        "z" not in json.loads((folder(artifact) / "tokenizer.json").read_text())["model"]["vocab"]
    )


def test_documents_keep_their_ids(build, output):
    texts = [page(0), page(0), page(1), page(2)]
    build("\n".join(texts), {"model.kind": "doc2vec", "clean.near_duplicates": 0.8}, "documents")
    ids = pq.read_table(next(output.glob("stages/documents/*/examples")))["id"].to_pylist()
    assert sorted(name[-2:] for name in ids) == [":1", ":3", ":4"]


def test_gates_can_use_the_counts(small_run, tmp_path, output):
    lines = write_topics(tmp_path / "topics.txt", lines=50).read_text()
    (tmp_path / "corpus/b.txt").write_text(lines)
    settings = ["clean.near_duplicates=0.8", "gates.require=clean.removed_share <= 0.4"]
    status, _, log = small_run(output, *settings)
    assert status == 3
    assert "removed 50 of 100 documents: near_duplicate 50" in log
    assert small_run(output, settings[0], "gates.require=clean.near_duplicate <= 50")[0] == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"input.group_by": "user", "clean.near_duplicates": 0.8}, "not for events"),
        ({}, "removes no document"),
    ],
)
def test_cleaning_that_makes_no_sense_is_refused(run, changes, message):
    with pytest.raises(wordkiln.InputError, match=message):
        run("cleaning", changes)


def test_a_run_that_removes_everything_is_an_error(build, tmp_path):
    (tmp_path / "test.txt").write_text(page(0))
    with pytest.raises(wordkiln.InputError, match=r"nothing is left .* excluded 1 \(.*test\.txt"):
        build(page(0, 50), {"clean.exclude": str(tmp_path / "test.txt")})
