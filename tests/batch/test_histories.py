"""Items that come again, weights and baskets in `recommend`, against plain Python."""

from collections import Counter

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from scipy.special import softmax

import wordkiln
from wordkiln.kernels.revisits import count_revisits
from wordkiln.text.token_ids import Sentences
from wordkiln.vectors.revisits import CLASSES, SHAPE, Revisits, Visits, to_json

SMALL = {"model.dim": 16, "train.threads": 1, "train.epochs": 5, "run.engine": "local"}


def sessions(count, seed, comes_back=0.5):
    """A walk along a ring, which often goes back to the item before the last."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        items = [start := random.integers(40), (start + 1) % 40]
        for _ in range(4):
            goes_back = random.random() < comes_back and items[-2] != items[-1]
            items.append(items[-2] if goes_back else (start + len(set(items))) % 40)
        yield [f"i{item}" for item in items]


def write(file, lines):
    file.write_text("".join(" ".join(line) + "\n" for line in lines))
    return file


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    place = tmp_path_factory.mktemp("sessions")
    data = write(place / "a.txt", sessions(1500, 0))
    return wordkiln.OutputFolder(place / "out").run(data, ["events", SMALL]).path


@pytest.mark.parametrize("seed", range(3))
def test_revisits_are_counted_and_looked_up_as_plain_python_does(seed):
    random = np.random.default_rng(seed)
    lines = [random.integers(30, size=size).tolist() for size in random.integers(1, 60, 20)]
    expected = np.zeros(SHAPE, np.int64)
    for line in lines:
        for step in range(1, len(line)):
            recent = [*dict.fromkeys(line[step - 1 :: -1])]
            for place, item in enumerate(recent):
                again, comes = line[:step].count(item) > 1, item == line[step]
                expected[CLASSES[len(recent) - 1], CLASSES[place], int(again), int(comes)] += 1
    counts = np.zeros(SHAPE, np.int64)
    count_revisits(*Sentences.of(lines), CLASSES, counts)
    assert (counts == expected).all()

    visits = Visits.of(Sentences.of(lines))
    recents = [[*dict.fromkeys(line[::-1])] for line in lines]
    assert visits.items.to_arrow().to_pylist() == recents
    again = [line.count(item) > 1 for line, own in zip(lines, recents, strict=True) for item in own]
    assert visits.came_again.tolist() == again


def test_many_examples_give_their_own_odds():
    counts = np.zeros(SHAPE, np.int64)
    counts[1, :2, 0] = [[90_000, 10_000], [70_000, 30_000]]
    odds = Revisits.from_json(to_json(counts)).log_odds(Visits.of(Sentences.of([[5, 6]])))
    assert np.exp(odds) == pytest.approx([0.1 / 0.6, 0.3 / 0.6], rel=1e-2)


def test_the_item_that_usually_comes_again_is_first(trained):
    vectors = wordkiln.load(trained)
    found = vectors.recommend(["i3", "i4"], 99)
    new = vectors.recommend(["i3", "i4"], 99, repeats=False)
    assert found[0][0] == "i3"
    assert [item for item, _ in found].index("i4") > 5  # no item follows itself
    assert dict(new) == pytest.approx({k: v for k, v in found if k not in ("i3", "i4")}, abs=1e-4)
    assert vectors.recommend(["i3", "i4"], 2, candidates=["i3", "i9"], exclude="i9") == found[:1]


def test_the_job_and_the_command_follow(trained, command, output, tmp_path):
    vectors = wordkiln.load(trained)
    histories = [line[:size] for size, line in enumerate(sessions(5, 1), 1)]
    for repeats in (None, False):
        data = write(tmp_path / "a.txt", histories)
        wordkiln.recommend_all(
            trained, output, data, repeats=repeats, settings={"run.engine": "local"}
        )
        lists = pq.read_table(output)["recommendations"].to_pylist()
        expected = ([item for item, _ in vectors.recommend(h, repeats=repeats)] for h in histories)
        assert [[entry["item"] for entry in entries] for entries in lists] == [*expected]
    assert command("recommend", trained, "i3", "i4", "--top=1")[1].startswith("i3\t")
    assert "i3\t" not in command("recommend", trained, "i3", "i4", "--no-repeats")[1]


def test_data_without_repeats_and_text_never_return_the_history(run, tmp_path, output):
    data = write(tmp_path / "a.txt", sessions(300, 0, comes_back=0))
    vectors = wordkiln.train(data, settings=["events", SMALL])
    assert len(vectors.recommend(["i3", "i4"], 99)) == 38
    assert len(vectors.recommend(["i3", "i4"], 99, repeats=True)) == 40
    run("export")
    assert "t0w1" not in dict(wordkiln.load(output).recommend("t0w1", 99))


def test_weights_take_the_place_of_the_decay(trained):
    vectors = wordkiln.load(trained)
    weighted = vectors.recommend({"i20": 5, "unknown": 9, "i3": 2}, 99, repeats=False)
    in_order = vectors.recommend(["i3", "i20"], 99, repeats=False)
    assert dict(weighted) == pytest.approx(dict(in_order), abs=1e-4)
    assert vectors.recommend({"i3": 0, "i20": 1}) == vectors.recommend("i20")
    assert vectors.recommend({"i3": 1, "i20": 1}) == vectors.recommend({"i20": 1, "i3": 1})
    for heavy, light in (("i3", "i20"), ("i20", "i3")):
        scores = dict(vectors.recommend({heavy: 5, light: 1}, 99))
        assert scores[heavy] > scores[light]
    for items, options, message in [
        ({"i3": -1}, {}, "should be 0 or more"),
        ({"i3": "a"}, {}, "should be 0 or more"),
        ({"i3": 0, "unknown": 1}, {}, "the weight 0"),
        ({"i3": 1}, {"decay": 0.5}, "leave out decay"),
        (pd.Series([7, 7, 3]).value_counts(), {}, "to_dict"),
        ("i3", {"repeats": "no"}, "repeats should be"),
    ]:
        with pytest.raises(wordkiln.InputError, match=message):
            vectors.recommend(items, **options)


def test_no_item_is_recommended_for_its_own_page(trained, tmp_path):
    wordkiln.recommend_all(trained, tmp_path / "pages", settings={"run.engine": "local"})
    for row in pq.read_table(tmp_path / "pages").to_pylist():
        assert row["item"] not in [each["item"] for each in row["recommendations"]]


def mixed_baskets(count, seed):
    """Each basket serves three of twenty needs, with three of each need's six items."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        needs = random.choice(20, 3, replace=False)
        items = [f"n{need}x{item}" for need in needs for item in random.choice(6, 3, replace=False)]
        yield [*random.permutation(items)]


def test_a_basket_is_completed_from_each_of_its_needs(tmp_path, output):
    baskets = [*mixed_baskets(2000, 0)]
    pairs = [line[:2] for line in mixed_baskets(60, 1)]
    tests = [
        write(tmp_path / "pairs.txt", pairs),
        write(tmp_path / "dev.txt", mixed_baskets(99, 2)),
    ]
    settings = SMALL | {"model.dim": 32, "evaluation.baskets": tests, "evaluation.recall_at": 12}
    settings |= {"gates.require": "baskets.dev.recall >= 0.9"}
    result = wordkiln.OutputFolder(output).run(
        write(tmp_path / "a.txt", baskets), ["items", settings]
    )
    vectors = wordkiln.load(output)

    queries, items = vectors.prediction_vectors()
    basket = ["n1x0", "n1x1", "n7x0"]
    scores = queries[basket] @ items.vectors.T
    scores[range(3), [*map(items.words.index, basket)]] = -np.inf
    expected = dict(zip(items.words, np.log(softmax(scores, axis=1).mean(axis=0)), strict=True))
    found = vectors.recommend(basket, 9)
    assert dict(found) == pytest.approx({item: expected[item] for item, _ in found}, abs=1e-4)
    assert Counter(item[:3] for item, _ in found) == {"n1x": 4, "n7x": 5}

    holding = {item: {at for at, own in enumerate(baskets) if item in own} for item in vectors}

    def by_counts(a):
        others = (b for b in vectors if b != a)
        return sorted(others, key=lambda b: -len(holding[a] & holding[b]) / len(holding[b]) ** 0.5)

    asked = [*pairs, *(pair[::-1] for pair in pairs)]
    scores = result.metrics["baskets"]["pairs"]
    assert scores["recall"] == np.mean([b in dict(vectors.recommend(a, 12)) for a, b in asked])
    assert scores["recall_counts"] == np.mean([b in by_counts(a)[:12] for a, b in asked])
