"""The next-item and retrieval tests, against plain Python and scikit-learn."""

import json
import math
import shutil
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from sklearn.metrics import ndcg_score

import wordkiln
from corpora import folder, write_beir
from wordkiln.evaluation.suite import flatten

TRAINING = ["a b c d", "a b e", "c b a f", "d e f a", "b c", "a a d", "e rare b"]
HELD_OUT = ["a b c", "f e new", "new a d d", "c a"]
SMALL = {
    "model.subsample": 0,
    "vocabulary.min_count": 2,
    "vocabulary.held_out": 0,
    "evaluation.recall_at": 2,
}


def as_events(file, lines, headings="session,time,item"):
    rows = [
        f"{n},{at},{item}" for n, line in enumerate(lines) for at, item in enumerate(line.split())
    ]
    file.write_text("\n".join([headings, *reversed(rows)]))
    return str(file)


def measures(propose, known):
    lines = [line.split() for line in HELD_OUT]
    steps = [
        ([a for a in line[:at] if a in known], b) for line in lines for at, b in enumerate(line)
    ]
    pairs = [(propose(history)[:2], b) for history, b in steps if history]
    ranks = [proposed.index(b) + 1 for proposed, b in pairs if b in proposed]
    return {
        "recall": len(ranks) / len(pairs),
        "recall_overall": len(ranks) / 8,
        "mrr": sum(1 / rank for rank in ranks) / len(pairs),
        "ndcg": sum(1 / math.log2(rank + 1) for rank in ranks) / len(pairs),
        "catalog_coverage": len({item for proposed, _ in pairs for item in proposed}) / len(known),
    }


@pytest.fixture
def values(tmp_path):
    files = {"input.paths": as_events(tmp_path / "train.csv", TRAINING)}
    files["evaluation.sequences"] = as_events(tmp_path / "dev.csv", HELD_OUT)
    return SMALL | files | {"input.group_by": "session", "input.order_by": "time"}


def test_every_step_is_scored_beside_the_baselines(run, values, output):
    version = folder(run("export", values))
    found = json.loads((version / "metrics.json").read_text())["sequences"]["dev"]
    vectors = wordkiln.load(output)
    words = vectors.words
    adjacent = Counter(frozenset(pair) for line in TRAINING for pair in pairwise(line.split()))

    def popular(history):
        return [b for b in words if b not in history]

    def by_count(history):
        return sorted(popular(history), key=lambda b: -adjacent[frozenset((history[-1], b))])

    predicted = measures(lambda history: [b for b, _ in vectors.recommend(history, 2)], words)
    scope = {"coverage": 7 / 8, "answered": 7, "total": 8, "ranked_by": "prediction"}
    assert found["next_item"] == pytest.approx(predicted | scope)
    assert found["adjacent_counts"] == pytest.approx(measures(by_count, words))
    assert found["popularity"] == pytest.approx(measures(popular, words))
    recent = measures(lambda history: [*dict.fromkeys(history[::-1]), *by_count(history)], words)
    assert found["recent_items"] == pytest.approx(recent)
    assert "by adjacent counts" in (version / "report.html").read_text()


def test_the_held_out_file_may_be_events_lines_or_lists(run, values, output, tmp_path):
    run("export", values)
    (tmp_path / "lines.txt").write_text("\n".join(HELD_OUT))
    lists = (json.dumps({"items": line.split()}) for line in HELD_OUT)
    (tmp_path / "lists.jsonl").write_text("\n".join(lists))
    other = as_events(tmp_path / "other.csv", HELD_OUT, "who,when,what")
    files = [
        values["evaluation.sequences"],
        tmp_path / "lines.txt",
        tmp_path / "lists.jsonl",
        other,
    ]

    for vectors in (output, wordkiln.load(output)):
        found = wordkiln.evaluate(vectors, sequences=files, columns="other.csv=what,who,when")
        first, *others = (flatten(each) for each in found["sequences"].values())
        assert others == [pytest.approx(first)] * 3
    with pytest.raises(wordkiln.InputError, match=r"other\.csv=ITEM,GROUP,TIME, each one of 'who'"):
        wordkiln.evaluate(output, sequences=other)


def test_the_held_out_events_may_be_a_folder_or_a_glob(run, values, output, tmp_path):
    run("export", values)
    headings, *rows = (tmp_path / "dev.csv").read_text().splitlines()
    (parts := tmp_path / "parts").mkdir()
    (parts / "_SUCCESS").touch()
    for part in range(2):
        (parts / f"part-{part}.csv").write_text("\n".join([headings, *rows[part::2]]))
    found = wordkiln.evaluate(output, sequences=[tmp_path / "dev.csv", parts, parts / "p*.csv"])
    first, *others = found["sequences"].values()
    assert others == [first] * 2


def test_without_output_rows_or_stages_what_can_be_scored_is(run, values, output, command):
    version, held_out = folder(run("export", values)), values["evaluation.sequences"]
    shutil.rmtree(output / "stages")
    found = wordkiln.evaluate(output, sequences=held_out)["sequences"]["dev"]
    assert found["adjacent_counts"]["recall"] is None
    assert "by popularity" in command("evaluate", output, "--sequences", held_out)[1]

    vectors = wordkiln.load(version / "vectors.parquet")
    options = {"sequences": held_out, "columns": "dev=item,session,time", "recall_at": 2}
    found = wordkiln.evaluate(vectors, **options)["sequences"]["dev"]["next_item"]
    expected = measures(
        lambda items: [b for b, _ in vectors.most_similar(items[-1], exclude=items)], vectors.words
    )
    assert found == pytest.approx(found | expected | {"ranked_by": "cosine"})


def test_gates_and_sweeps_use_the_next_item_scores(values, output):
    out, values = (
        wordkiln.OutputFolder(output),
        values | {"run.engine": "local", "train.threads": 1},
    )
    found = out.sweep(settings=values, grid={"model.dim": [4]})
    rule = {"gates.require": "sequences.dev.next_item.mrr > 0.99", "model.dim": 4}
    with pytest.raises(wordkiln.RefusedError) as refusal:
        out.run(settings=values | rule)
    assert found["metric"] == "sequences.dev.next_item.recall_overall"
    assert found["trials"][0]["metrics"]["sequences"] == refusal.value.result.metrics["sequences"]


def test_retrieval_equals_scikit_learn_and_a_plain_bm25(tmp_path):
    random = np.random.default_rng(0)
    words = [f"w{number}" for number in range(40)]
    vectors = wordkiln.Embeddings(words, random.normal(size=(40, 8)))
    documents = [random.choice(words, 20 + size).tolist() for size in range(150)]
    queries = [random.choice(words, 6).tolist() for _ in range(12)]
    gains = random.choice(3, (12, 150), p=[0.8, 0.1, 0.1])
    texts = (dict(enumerate(map(" ".join, each))) for each in (documents, queries))
    write_beir(tmp_path / "set", *texts, [(*at, gain) for at, gain in np.ndenumerate(gains)])

    def bm25(query, document):
        length = 1.5 * (0.25 + 0.75 * len(document) / np.mean([*map(len, documents)]))
        return sum(idf[w] * document.count(w) / (document.count(w) + length) for w in query)

    holding = Counter(word for document in documents for word in set(document))
    idf = {word: math.log(1 + (150 - n + 0.5) / (n + 0.5)) for word, n in holding.items()}
    cosines = vectors.embed(queries) @ vectors.embed(documents, normalize=True).T
    lexical = np.array([[bm25(query, each) for each in documents] for query in queries])
    found = wordkiln.evaluate(vectors, retrieval=tmp_path / "set")["retrieval"]["set"]
    for suffix, scores in (("", cosines), ("_bm25", lexical)):
        hits = np.take_along_axis(gains, np.argsort(-scores), axis=1) > 0
        mrr = np.mean(hits[:, :10].any(axis=1) / (hits.argmax(axis=1) + 1))
        recall = np.mean(hits[:, :100].sum(axis=1) / hits.sum(axis=1))
        expected = [ndcg_score(gains, scores, k=10), recall, mrr]
        assert [found[name + suffix] for name in ("ndcg", "recall", "mrr")] == pytest.approx(
            expected
        )


PLANE = wordkiln.Embeddings(["cat", "kitten", "car"], np.float32([[1, 0], [1, 0.1], [0, 1]]))


def test_an_unknown_query_and_a_missing_document_count_and_a_querys_copy_does_not(tmp_path):
    documents = {"1": "cat", "2": "kitten", "3": "car", "4": "..."}
    queries, judgements = (
        {"1": "cat", "2": "zebra", "3": "unjudged"},
        [(1, 2, 1), (1, 9, 1), (2, 3, 1)],
    )
    qrels = write_beir(tmp_path / "set", documents, queries, judgements, "dev") / "qrels/dev.tsv"
    found = wordkiln.evaluate(PLANE, retrieval=qrels)["retrieval"]["set_dev"]
    ndcg = 1 / (1 + 1 / math.log2(3)) / 2
    expected = {"ndcg": ndcg, "recall": 0.25, "mrr": 0.5, "ndcg_bm25": 0, "coverage": 0.5}
    assert found == pytest.approx(found | expected)


@pytest.mark.parametrize("headings", ["query_id,corpus_id,score", ",qid,docid,relevance"])
def test_a_beir_folder_that_went_through_pandas_gives_the_score_of_a_clean_one(tmp_path, headings):
    (tmp_path / "qrels").mkdir()
    (tmp_path / "corpus.jsonl").write_text(
        '{"_id": 1.0, "title": NaN, "text": "car \\ud83d"}\n'
        '{"_id": "2", "title": "kitten", "text": null}\n'
        '{"_id": 3, "title": 1984, "text": "cat", "metadata": {}}\n'
    )
    (tmp_path / "queries.jsonl").write_text('{"_id": "7.0", "text": "cat"}\n')
    index = "0," * headings.startswith(",")
    (tmp_path / "qrels/test.tsv").write_text(f"{headings}\n{index}7,2.0,1.0\n".replace(",", "\t"))
    (found,) = wordkiln.evaluate(PLANE, retrieval=tmp_path)["retrieval"].values()
    assert (found["mrr"], found["ndcg"]) == pytest.approx((1 / 2, 1 / math.log2(3)))


def test_a_zip_of_a_beir_folder_is_read(tmp_path, command):
    write_beir(tmp_path / "pets", {"a": "kitten", "b": "car"}, {"q": "cat"}, [("q", "a", 1)])
    archive = shutil.make_archive(tmp_path / "pets", "zip", tmp_path, "pets")
    PLANE.save(tmp_path / "plane.txt")
    printed = command("evaluate", tmp_path / "plane.txt", "--retrieval", archive)[1]
    assert "pets       ndcg  1.000" in printed
    assert "by BM25  ndcg  0.000" in printed


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("qrels/test.tsv", None, "there is no file .*test.tsv"),
        ("qrels/test.tsv", "q\ta\tyes\n", "line 1: expected a query-id"),
        ("qrels/test.tsv", "other\ta\t1\n", "has no query other"),
        ("qrels/test.tsv", "q\tother\t1\n", "judges no document"),
        ("corpus.jsonl", '{"_id": "a"}\n', "should have the fields _id and text"),
        ("corpus.jsonl", "1\n", "line 1: expected one JSON object"),
        ("corpus.jsonl", '{"_id":1,"text":"x"}\n{"_id":"1","text":"y"}', "line 2: .* two texts"),
    ],
)
def test_a_bad_beir_folder_is_explained(tmp_path, name, content, message):
    root = write_beir(tmp_path / "set", {"a": "cat"}, {"q": "cat"}, [("q", "a", 1)])
    (root / name).unlink() if content is None else (root / name).write_text(content)
    with pytest.raises(wordkiln.InputError, match=message):
        wordkiln.evaluate(PLANE, retrieval=root)


def test_a_gate_uses_retrieval_and_a_changed_judgement_is_scored_again(run, tmp_path):
    texts = ({"a": "t0w1 t0w2", "b": "t1w1 t1w2"}, {"q": "t0w5"})
    root = write_beir(tmp_path / "set", *texts, [("q", "a", 1)])
    values = {"evaluation.retrieval": str(root), "gates.require": "retrieval.set.ndcg >= 0.9"}
    run("export", values)
    write_beir(root, *texts, [("q", "b", 10)])
    with pytest.raises(wordkiln.RefusedError, match=r"found 0\.6309"):
        run("export", values)
