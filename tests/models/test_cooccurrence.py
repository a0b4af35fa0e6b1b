import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpora import folder, read_matrix, read_vocabulary
from faults import RunsTasksTwice
from size_limits import shrink
from wordkiln.corpus.pair_counts import Sharding, add_up
from wordkiln.models.counts.cooccurrence_stage import Window, join_lines, to_table


def brute_force(lines, size, radius, symmetric=True, harmonic=True):
    matrix = np.zeros((size, size))
    for line in lines:
        for place, word in enumerate(line):
            for other, context in enumerate(line):
                distance = abs(place - other)
                if 0 < distance <= radius and (symmetric or other < place):
                    matrix[word, context] += 1 / distance if harmonic else 1
    return matrix


def joined(lines):
    return join_lines([pa.chunked_array([lines], pa.list_(pa.int32()))])


@settings(derandomize=True, deadline=None)
@given(
    lines=st.lists(st.lists(st.integers(0, 11), max_size=25), max_size=12),
    window=st.builds(Window, st.integers(1, 20), st.booleans(), st.booleans()),
    groups=st.integers(1, 4),
    step=st.integers(1, 5),
    sharding=st.builds(Sharding, st.integers(1, 7), st.integers(0, 12)),
    most_waiting=st.integers(0, 200),
)
def test_any_partitioning_equals_a_brute_force_count(
    lines, window, groups, step, sharding, most_waiting
):
    buckets = [[] for _ in range(sharding.shards)]
    for group in range(groups):
        for first in range(step):
            for shard, piece in sharding.split(
                window.count(joined(lines[group::groups]), 12, first, step)
            ):
                buckets[shard].append(piece)
    sums = [add_up(bucket, most_waiting) for bucket in buckets if bucket]
    rows = [row for summed in sums for row in to_table(summed).to_pylist()]

    expected = brute_force(lines, 12, window.radius, window.symmetric, window.harmonic)
    assert len(rows) == np.count_nonzero(expected)
    for row in rows:
        assert row["count"] == pytest.approx(expected[row["word"], row["context"]], rel=1e-5)


def test_a_count_of_a_hundred_billion_does_not_overflow():
    one = Window(1, symmetric=False, harmonic=False).count(joined([[0, 1]]), 2, 0, 1)
    summed = add_up([one._replace(sums=one.sums * 10**9)] * 100, most_waiting=7)
    assert to_table(summed)["count"].to_pylist() == [pytest.approx(1e11)]


def test_a_very_frequent_word_is_spread_over_the_shards():
    lines = [[0, other] for other in range(1, 801)]
    sharding = Sharding.for_counts(np.array([800] + [1] * 800), shards=8)
    pieces = dict(sharding.split(Window(1, True, True).count(joined(lines), 801, 0, 1)))
    assert [len(piece.words) for piece in pieces.values()] == [200] * 8


def test_the_matrix_follows_stanfords_conventions(build):
    artifact = build("a b rare c\na a\nb\nc\n", {"vocabulary.min_count": 2}, "cooccurrence")
    assert read_matrix(artifact, 3).tolist() == [[2, 1, 0.5], [1, 0, 1], [0.5, 1, 0]]


@pytest.mark.parametrize(
    ("seed", "symmetric", "weights"), [(0, True, "harmonic"), (1, False, "flat")]
)
@pytest.mark.spark
def test_spark_gives_the_brute_force_count_in_the_same_bytes_on_any_budget(
    run, cluster, tmp_path, monkeypatch, seed, symmetric, weights
):
    shrink(monkeypatch, block_size=9000)
    random = np.random.default_rng(seed)
    lines = [[f"w{n % 40}" for n in random.zipf(1.3, random.integers(1, 15))] for _ in range(900)]
    (tmp_path / "corpus.txt").write_text("\n".join(map(" ".join, lines)))
    changes = {
        "input.paths": str(tmp_path / "corpus.txt"),
        "vocabulary.max_size": 35,
        "model.kind": "glove",
        "model.window": 4,
        "cooccurrence.symmetric": symmetric,
        "cooccurrence.weights": weights,
    }
    ids = {word: row for row, (word, _) in enumerate(read_vocabulary(run("vocabulary", changes)))}
    known = [[ids[word] for word in line if word in ids] for line in lines]

    def contents(artifact):
        return [(folder(artifact) / part.path).read_bytes() for part in artifact.manifest.parts]

    roomy = run("cooccurrence", changes)
    expected = brute_force(known, 35, 4, symmetric, weights == "harmonic")
    np.testing.assert_allclose(read_matrix(roomy, 35), expected, rtol=1e-6)

    before = contents(roomy)
    shutil.rmtree(folder(roomy))
    tight = changes | {"cooccurrence.memory_mb": 0.05}
    assert contents(run("cooccurrence", tight, on=RunsTasksTwice(cluster))) == before


def test_no_word_loses_its_row_to_the_held_out_cells(build):
    artifact = build("a b\n" * 10, {"vocabulary.held_out": 0.5}, "cooccurrence")
    assert sum(part.examples for part in artifact.parts_for("examples")) == 2


@pytest.mark.spark
def test_a_damaged_input_is_named_and_built_again(run, caplog):
    (part,) = (folder(run("vocabulary")) / "examples").iterdir()
    whole = part.read_bytes()
    part.write_bytes(bytes(20) + whole[20:])
    run("cooccurrence")
    assert f"{part.name} is missing or damaged" in caplog.text
    assert [file.read_bytes() for file in part.parent.iterdir()] == [whole]


@pytest.mark.usefixtures("spark")
@pytest.mark.spark
def test_the_bare_command_counts_the_matrix_that_the_models_read(command, topics, output, run):
    _, out, _ = command("cooccurrence", "--input", topics, "--output", output)
    assert out.strip() == str(run("cooccurrence", {"model.kind": "svd"}, on=None).folder)


def test_the_matrix_is_sharded_by_word_and_shuffled_and_holds_out_whole_pairs(run):
    artifact = run("cooccurrence")
    shards = [
        pq.read_table(folder(artifact) / part.path) for part in artifact.parts_for("examples")
    ]
    words = [shard["word"].to_pylist() for shard in shards]
    held = pq.read_table(folder(artifact) / "matrix" / "use=held_out").to_pydict()
    pairs = set(zip(held["word"], held["context"], strict=True))

    assert len(words) > 4
    assert sum(len(set(each)) for each in words) == 80
    assert all(np.mean(np.diff(each) == 0) < 0.3 for each in words)
    assert 20 < len(pairs) < 130
    assert pairs == {(context, word) for word, context in pairs}
