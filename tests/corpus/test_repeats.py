"""Copies of a line are dropped across the whole corpus, before the words are counted."""

import json
import shutil
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from corpora import read_sentences, read_vocabulary, write_events, write_topics
from faults import RunsTasksTwice
from size_limits import shrink
from wordkiln.engines.local import LocalEngine
from wordkiln.engines.memory_table import MemoryRows
from wordkiln.workflow import runner
from wordkiln.workflow.configuration import build_settings

EVERY_WORD = {"vocabulary.min_count": 1, "vocabulary.held_out": 0}
FOOTER = "all rights are reserved by the owner"


def kept_lines(artifact):
    return Counter(map(" ".join, read_sentences(artifact)))


def by_hand(lines, limit):
    usual = {line: 10 if len(line.split()) <= 4 else 1 for line in lines}
    return {line: min(count, limit or usual[line]) for line, count in Counter(lines).items()}


def write_random_files(corpus, seed):
    random = np.random.default_rng(seed)
    distinct = [" ".join(f"w{n}" for n in random.integers(9, size=1 + at % 8)) for at in range(200)]
    lines = [distinct[n % 200] for n in random.zipf(1.3, 1500)]
    corpus.mkdir()
    for number, part in enumerate(np.array_split(lines, 3)):
        (corpus / f"{number}.txt").write_text("\n".join(part) + "\n")
    return lines


@pytest.mark.parametrize(("seed", "limit"), [(0, None), (1, None), (2, 1), (3, 3)])
def test_many_files_and_buckets_keep_what_a_plain_count_keeps(
    run, cluster, tmp_path, monkeypatch, seed, limit
):
    shrink(monkeypatch, block_size=2000, lines_a_bucket=300, token_bytes_read_at_once=300)
    lines = write_random_files(tmp_path / "corpus", seed)
    settings = EVERY_WORD | {"input.paths": str(tmp_path / "corpus"), "clean.max_repeats": limit}

    artifact = run("vocabulary", settings, on=RunsTasksTwice(cluster))

    expected = Counter(by_hand(lines, limit))
    dropped = Counter(lines) - expected
    account = artifact.manifest.account
    assert kept_lines(artifact) == expected
    assert account.documents.dropped["repeated"] == dropped.total()
    assert account.tokens.dropped["repeated"] == len(" ".join(dropped.elements()).split())


@pytest.mark.spark
def test_spark_keeps_the_same_lines(run, tmp_path):
    lines = write_random_files(tmp_path / "corpus", seed=0)
    artifact = run("vocabulary", EVERY_WORD | {"input.paths": str(tmp_path / "corpus")})
    assert kept_lines(artifact) == by_hand(lines, None)


def test_lines_with_the_same_tokens_are_copies_but_another_order_is_not(build):
    text = f"{FOOTER}\n<p>{FOOTER.upper()}!</p>\n{' '.join(reversed(FOOTER.split()))}\n"
    assert set(dict(read_vocabulary(build(text, EVERY_WORD))).values()) == {2}


def test_a_held_out_line_has_no_copy_among_the_lines_to_train_on(build, tmp_path):
    text = write_topics(tmp_path / "topics.txt", lines=300).read_text()
    artifact = build(text * 4, {"vocabulary.held_out": 0.2})
    held_out = set(map(tuple, read_sentences(artifact, "held_out")))
    trained = list(map(tuple, read_sentences(artifact)))
    assert held_out
    assert held_out.isdisjoint(trained)
    assert len(held_out) + len(trained) == 300


def test_copies_do_not_make_a_phrase(build, tmp_path):
    text = write_topics(tmp_path / "topics.txt", lines=300).read_text() + f"{FOOTER}\n" * 20
    settings = EVERY_WORD | {"phrases.enabled": True}
    assert "rights" in dict(read_vocabulary(build(text, settings)))
    with_copies = build(text, settings | {"clean.max_repeats": "all"})
    assert "rights" not in dict(read_vocabulary(with_copies))


def test_a_new_file_is_compared_with_the_cached_tokens_of_the_others(run, tmp_path, caplog):
    (corpus := tmp_path / "corpus").mkdir()
    settings = EVERY_WORD | {"input.paths": str(corpus)}
    (corpus / "a.txt").write_text(f"{FOOTER}\nfirst file\n")
    run("vocabulary", settings)
    (corpus / "b.txt").write_text(f"{FOOTER}\nsecond file\n")
    assert kept_lines(run("vocabulary", settings))[FOOTER] == 1
    assert run("tokenize", settings).manifest.counts["files_tokenized"] == 1

    (corpus / "a.txt").unlink()
    assert kept_lines(run("vocabulary", settings)) == {FOOTER: 1, "second file": 1}


@pytest.mark.parametrize(("limit", "copies"), [(None, 30), (2, 2)])
def test_lists_of_tokens_keep_their_copies_unless_a_limit_is_set(run, tmp_path, limit, copies):
    file = tmp_path / "baskets.jsonl"
    file.write_text((json.dumps({"items": FOOTER.split()}) + "\n") * 30)
    artifact = run(
        "vocabulary", EVERY_WORD | {"input.paths": str(file), "clean.max_repeats": limit}
    )
    assert kept_lines(artifact) == {FOOTER: copies}


def test_equal_sessions_of_events_all_count(run, tmp_path):
    events = EVERY_WORD | {"input.group_by": "session", "input.order_by": "time"}
    artifact = run("vocabulary", events | {"input.paths": str(write_events(tmp_path / "e.csv"))})
    assert kept_lines(artifact).total() == 600
    assert max(kept_lines(artifact).values()) > 10


@pytest.mark.parametrize("phrases", [False, True])
def test_a_file_of_nothing_but_copies_is_left_out(run, tmp_path, monkeypatch, phrases):
    shrink(monkeypatch, block_size=1000)
    (tmp_path / "corpus").mkdir()
    texts = {word: [f"{word} number {n} is one of many" for n in range(30)] for word in "xy"}
    for name, word in zip("abc", "xxy", strict=True):
        (tmp_path / "corpus" / f"{name}.txt").write_text("\n".join(texts[word]))
    settings = {"input.paths": str(tmp_path / "corpus"), "phrases.enabled": phrases}

    artifact = run("vocabulary", EVERY_WORD | settings)

    kept = [line.replace("_", " ") for line in kept_lines(artifact).elements()]
    assert sorted(kept) == sorted(texts["x"] + texts["y"])
    assert [part.files for part in artifact.parts_for("examples")] == [(0, 0), (2, 2)]


def test_copies_are_found_again_if_a_table_gives_its_rows_in_another_order(output):
    lines = [
        FOOTER if number % 2 else f"line {number} stands here only once" for number in range(60)
    ]

    def run_on(rows, **changes):
        batch = pa.record_batch({"text": rows})
        engine = LocalEngine(cores=1, rows=MemoryRows(batch.schema, [batch], "one version"))
        values = {"input.table": "texts", "input.version": "1", "output.folder": str(output)}
        return runner.run("vocabulary", build_settings(EVERY_WORD | values | changes), engine)

    run_on(lines)
    shutil.rmtree(output / "stages" / "tokenize")
    artifact = run_on(sorted(lines), **{"vocabulary.max_size": 1000})
    assert kept_lines(artifact) == Counter(set(lines))
