from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpora import folder, read_sentences, read_vocabulary
from faults import RunsTasksTwice
from size_limits import shrink
from wordkiln.corpus.examples.held_out import choose_held_out
from wordkiln.corpus.stages.vocabulary import LONGEST_SENTENCE
from wordkiln.kernels.lines import hash_lines
from wordkiln.storage.location import Location
from wordkiln.text.hashing import hash_words
from wordkiln.text.token_ids import Sentences
from wordkiln.text.vocabulary import Vocabulary, select_words


def test_a_size_cap_breaks_ties_by_word(build):
    artifact = build("c c b a\nb a a\n", {"vocabulary.min_count": 1, "vocabulary.max_size": 2})
    assert read_vocabulary(artifact) == [("a", 3), ("b", 2)]
    assert sorted(read_sentences(artifact)) == [["b", "a"], ["b", "a", "a"]]


@pytest.mark.spark
def test_many_tasks_with_lost_attempts_equal_a_plain_count(build, cluster, monkeypatch):
    shrink(monkeypatch, block_size=9000)
    random = np.random.default_rng(0)
    lines = [[f"w{n}é" for n in random.zipf(1.4, random.integers(1, 12))] for _ in range(2000)]
    counts = Counter(word for line in lines for word in line)
    frequent = {word: count for word, count in counts.items() if count >= 3}
    expected = [[word for word in line if word in frequent] for line in lines]

    text = "\n".join(map(" ".join, lines))
    settings = {"vocabulary.min_count": 3, "clean.max_repeats": "all"}
    artifact = build(text, settings, on=RunsTasksTwice(cluster))

    trained, held = read_sentences(artifact), read_sentences(artifact, "held_out")
    account = artifact.manifest.counts
    assert len(artifact.parts_for("examples")) > 5
    assert read_vocabulary(artifact) == sorted(frequent.items(), key=lambda e: (-e[1], e[0]))
    assert sorted(trained + held) == sorted(expected)  # a line of unknown words has only gaps
    assert account["distinct_words"] == len(counts)
    assert account["tokens_to_train"] == sum(map(len, trained))
    assert account["tokens_held_out"] == sum(map(len, held)) > 0
    assert account["tokens_outside_vocabulary"] == counts.total() - sum(frequent.values())


def test_every_token_of_a_very_long_line_is_trained_on(build):
    artifact = build("a b c " * LONGEST_SENTENCE + "a", {"vocabulary.held_out": 0})
    assert sorted(map(len, read_sentences(artifact))) == [1, *[LONGEST_SENTENCE] * 3]


def test_counts_past_32_bits_survive(tmp_path):
    counts = pa.table({"word": ["b", "a"], "count": [3 * 10**9, 5]})
    counts = counts.append_column("documents", counts["count"])
    Vocabulary.from_table(select_words(counts, 5, None)).write(Location.parse(tmp_path))
    assert Vocabulary.read(Location.parse(tmp_path)).counts.tolist() == [3 * 10**9, 5]


def held_out(lines, share):
    sentences = Sentences.from_arrow(pa.array(lines, pa.list_(pa.int32())))
    counts = np.bincount(sentences.words)
    hashes = hash_lines(*sentences, hash_words(pa.array(map(str, range(len(counts))))))
    chosen = choose_held_out(sentences, hashes, counts, share, longest=50_000)
    return [line for line, held in zip(lines, chosen, strict=True) if held]


def test_held_out_sentences_are_chosen_by_content_not_by_place():
    lines = np.random.default_rng(0).integers(30, size=(4000, 6)).tolist()
    assert held_out(lines, 0.05) == held_out(lines[::-1], 0.05)[::-1]
    assert len(held_out(lines, 0.05)) == pytest.approx(200, abs=45)


def test_no_word_loses_most_of_its_occurrences_to_the_held_out_set():
    assert held_out([[0, 1, word, word] for word in range(2, 500)], 0.3) == []


def test_a_repeated_sentence_stays_in_training():
    lines = np.random.default_rng(0).integers(30, size=(200, 6)).tolist()
    first, *others = held_out(lines, 0.1)
    assert held_out([*lines, first], 0.1) == others


def test_long_sentences_are_held_out_at_a_share_smaller_than_one_of_them():
    blocks = np.random.default_rng(0).integers(30, size=(100, 10, 1000)).tolist()
    assert 10 < sum(len(held_out(lines, 0.02)) for lines in blocks) < 35


def test_losing_most_tokens_to_the_vocabulary_is_pointed_out(build, caplog):
    build("a b " * 5 + " ".join(map(str, range(30))), {})
    assert "only 25% of the tokens" in caplog.text


def test_stored_pairs_match_a_hand_calculation(build):
    changes = {"vocabulary.min_count": 2, "model.window": 1, "pairs.draws": 2}
    artifact = build("a b rare c\nc b a a\n", changes, stage="pairs")

    a, b, c = 0, 1, 2
    expected = [(a, [b]), (b, [a, c]), (c, [b]), (c, [b]), (b, [c, a]), (a, [b, a]), (a, [a])]
    rows = pq.read_table(folder(artifact) / "examples").to_pylist()
    for draw in (0, 1):
        drawn = [(row["center"], row["contexts"]) for row in rows if row["draw"] == draw]
        assert sorted(drawn) == sorted(expected)
    assert artifact.manifest.counts == {"draws": 2, "windows": 14, "pairs": 20}


def test_stored_draws_are_independent_and_seeded(run, tmp_path):
    def draws(changes):
        artifact = run("pairs", {"model.subsample": 1e-3, "pairs.draws": 2} | changes)
        return [pq.read_table(each) for each in sorted((folder(artifact) / "examples").iterdir())]

    first = draws({})
    assert first[0] != first[1]
    assert draws({"output.folder": str(tmp_path / "again")}) == first
    assert draws({"pairs.seed": 2})[0] != first[0]


@pytest.mark.spark
def test_spark_reads_each_stage_as_parquet(run, cluster):
    from pyspark.sql import SparkSession

    read = SparkSession(cluster.start()).read.parquet
    tokens, encoded, pairs = run("tokenize"), run("vocabulary"), run("pairs")

    def items(artifact, subfolder, column):
        table = read(str(artifact.folder / subfolder))
        return table.selectExpr(f"sum(size({column}))").first()[0]

    assert items(tokens, "tokens", "tokens") == 36_000
    assert items(encoded, "examples", "words") == encoded.manifest.counts["tokens_to_train"]
    assert items(pairs, "examples", "contexts") == pairs.manifest.counts["pairs"]
    assert len(read(str(run("export").folder / "vectors.parquet")).first()["vector"]) == 16


@pytest.mark.spark
@pytest.mark.parametrize(
    ("stage", "folder"), [("vocabulary", "examples"), ("cooccurrence", "matrix/use=examples")]
)
def test_spark_decodes_bit_packed_columns_as_arrow_does(run, cluster, stage, folder):
    from pyspark.sql import SparkSession

    file = min(Path(str(run(stage).folder / folder)).iterdir())
    rows = SparkSession(cluster.start()).read.parquet(str(file)).collect()
    assert [row.asDict() for row in rows] == pq.ParquetFile(file).read().to_pylist()
