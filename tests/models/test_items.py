"""Baskets and sessions: lists of ids, with the whole list as the window."""

from itertools import permutations
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wordkiln
from contract import ModelContract
from corpora import folder, read_vocabulary
from size_limits import shrink

WHOLE = {"model.window": "all"}


class TestWholeLists(ModelContract):
    settings: ClassVar = WHOLE


def test_a_list_of_four_gives_all_twelve_ordered_pairs_in_every_draw(build):
    values = WHOLE | {"vocabulary.min_count": 1, "pairs.stored": True}
    words = [word for word, _ in read_vocabulary(build("1 2 3 4", values))]
    for draw in (folder(build("1 2 3 4", values, "pairs")) / "examples").iterdir():
        rows = pq.read_table(draw).to_pylist()
        pairs = [(words[row["center"]], words[other]) for row in rows for other in row["contexts"]]
        assert sorted(pairs) == list(permutations("1234", 2))


@pytest.mark.parametrize("kind", ["skipgram", "cbow"])
@pytest.mark.parametrize("exponent", [0.75, -0.5])
def test_integer_baskets_find_their_planted_groups(run, tmp_path, output, kind, exponent):
    random = np.random.default_rng(0)
    groups = 10**15 + 100 * random.integers(8, size=2000)
    baskets = [group + random.choice(15, random.integers(1, 9), replace=False) for group in groups]
    pq.write_table(pa.table({"basket": baskets}), tmp_path / "baskets.parquet")
    values = {"input.paths": str(tmp_path / "baskets.parquet"), "model.noise_exponent": exponent}

    run("export", WHOLE | values | {"model.kind": kind, "train.epochs": 5})

    vectors = wordkiln.load(output)
    assert len(vectors) == 8 * 15
    assert all(
        other[:-2] == item[:-2] for item in vectors for other, _ in vectors.most_similar(item, 3)
    )


@pytest.mark.parametrize(
    ("kind", "examples"), [("skipgram", 3000 * (12 * 11 - 12)), ("doc2vec", 3000 * 12)]
)
def test_a_chunk_that_is_trained_in_runs_loses_no_example(run, monkeypatch, kind, examples):
    shrink(monkeypatch, contexts_at_once=50_000)
    values = {"model.kind": kind, "train.epochs": 1, "vocabulary.held_out": 0}
    assert run("train", WHOLE | values).manifest.counts["examples"] == examples


def test_a_long_list_gives_each_item_other_contexts_in_every_draw(build):
    values = WHOLE | {"vocabulary.min_count": 1, "pairs.stored": True, "pairs.draws": 40}
    drawn = folder(build(" ".join(map(str, range(40))), values, "pairs"))
    rows = pq.read_table(drawn / "examples").to_pylist()
    assert max(len(row["contexts"]) for row in rows) == 16
    assert len({(row["center"], other) for row in rows for other in row["contexts"]}) == 40 * 39


def test_a_list_beyond_the_largest_window_is_pointed_out(build, caplog):
    build("a b " * 501, WHOLE | {"train.epochs": 1, "model.kind": "cbow"}, "train")
    assert "a window reaches only 1000 tokens" in caplog.text
