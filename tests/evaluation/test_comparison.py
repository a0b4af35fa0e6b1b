"""Two sets of vectors are compared on the items that both can answer."""

import json
from itertools import pairwise

import numpy as np
import pytest
from scipy import stats

import wordkiln
from corpora import EVENTS, folder, write_events
from size_limits import shrink
from wordkiln.config.gate_rules import Rule
from wordkiln.errors import RefusedError
from wordkiln.evaluation.comparison import direction_of
from wordkiln.workflow.gates.checks import check_rule

WORDS = [f"w{number}" for number in range(60)]
MATRIX = np.random.default_rng(0).standard_normal((60, 8))
WEAT_LISTS = ("first_target", "second_target", "first_attribute", "second_attribute")


def vectors_of(rows, matrix=MATRIX):
    return wordkiln.Embeddings([WORDS[row] for row in rows], matrix[list(rows)])


def write_rows(file, rows):
    file.write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))
    return file


@pytest.fixture
def sets(tmp_path):
    random = np.random.default_rng(1)

    def drawn(size):
        return [list(random.choice(WORDS, size, replace=False)) for _ in range(300)]

    lists = {key: {"name": key, "words": WORDS[at::4]} for at, key in enumerate(WEAT_LISTS)}
    (tmp_path / "weat.json").write_text(json.dumps([lists]))
    return {
        "similarity": write_rows(tmp_path / "a.txt", [[*p, random.random()] for p in drawn(2)]),
        "synonyms": write_rows(tmp_path / "b.txt", drawn(3)),
        "weat": tmp_path / "weat.json",
        "bias_pairs": write_rows(tmp_path / "c.txt", [["w20", "w21"]]),
    }


def test_the_same_vectors_with_other_words_do_not_differ(sets):
    found = wordkiln.compare(vectors_of(range(45)), vectors_of(range(15, 60)), **sets)
    on_shared = wordkiln.evaluate(vectors_of(range(15, 45)), **sets)

    for kind in ("similarity", "synonyms", "weat", "bias"):
        ((name, measures),) = found["differences"][kind].items()
        ((measure, difference),) = measures.items()
        old, new = (own[kind][name] for own in found["scores"])
        assert old[measure] != pytest.approx(new[measure])
        assert difference["change"] == pytest.approx(0, abs=1e-6)
        assert difference["new"] == pytest.approx(on_shared[kind][name][measure])
        assert difference["items"] == on_shared[kind][name]["answered"]
        assert difference["coverage"] == [old["coverage"], new["coverage"]]


def test_each_set_keeps_the_scores_that_evaluate_gives(sets):
    both = vectors_of(range(45)), vectors_of(range(15, 60), MATRIX[::-1])
    found = wordkiln.compare(*both, **sets)["scores"]
    assert found == [wordkiln.evaluate(each, **sets) for each in both]


def test_analogies_that_only_one_set_can_answer_are_no_gain(command, tmp_path):
    words = ["man", "woman", "king", "queen", "cat", "uncle", "aunt"]
    rows = [[1, 0, 0, 0], [1, 1, 0, 0], [0, 0, 1, 0], [0, 1, 1, 0], [-1, -1, -1, 0]]
    rows += [[0, 0, 0, 1], [0, 1, 0, 1]]
    wordkiln.Embeddings(words[:5], rows[:5]).save(tmp_path / "old.vec")
    wordkiln.Embeddings(words, rows).save(tmp_path / "new.vec")
    questions = write_rows(tmp_path / "q.txt", [[*words[:3], "cat"], [*words[:2], *words[5:]]])

    arguments = ["compare", tmp_path / "old.vec", tmp_path / "new.vec", "--analogies", questions]
    found = json.loads(command(*arguments, "--json")[1])
    assert [each["analogies"]["q"]["accuracy"] for each in found["scores"]] == [0, 0.5]
    assert found["differences"]["analogies"]["q"]["accuracy"] == {
        **{"old": 0, "new": 0, "change": 0, "noise": 0},
        **{"items": 1, "total": 2, "coverage": [0.5, 1]},
    }
    assert "on 1 of 2 questions; coverage 50% → 100%" in command(*arguments)[1]


@pytest.mark.parametrize(("gained", "lost"), [(5, 0), (12, 0), (30, 20), (4, 30)])
def test_the_noise_of_right_and_wrong_answers_is_mcnemars(tmp_path, gained, lost):
    asked = [f"w{number}" for number in range(60)]
    questions = write_rows(tmp_path / "q.txt", [[word, "yes", "no"] for word in asked])

    def model(right):
        rows = [[1, 0] if number in right else [0, 1] for number in range(60)]
        return wordkiln.Embeddings([*asked, "yes", "no"], [*rows, [1, 0], [0, 1]])

    both = model(range(lost)), model(range(lost, lost + gained))
    found = wordkiln.compare(*both, synonyms=questions)["differences"]["synonyms"]["q"]["accuracy"]
    assert found["change"] == pytest.approx((gained - lost) / 60)
    differs = stats.chi2.sf((gained - lost) ** 2 / (gained + lost), 1) < 0.01
    way = "better" if gained > lost else "worse"
    assert direction_of(found) == (way if differs else "within noise")
    assert found["noise"] == pytest.approx(2.576 * np.sqrt(gained + lost) / 60)


def test_equally_good_models_are_within_the_noise_and_a_worse_one_is_not(tmp_path, monkeypatch):
    shrink(monkeypatch, resamples=2)
    random = np.random.default_rng(2)
    truth, pairs = vectors_of(range(60)), random.choice(WORDS, (300, 2))
    rated = [[*pair, truth.similarity(*pair)] for pair in pairs if pair[0] != pair[1]]
    file = write_rows(tmp_path / "rated.txt", rated)

    def direction(*blurs):
        both = [vectors_of(range(60), MATRIX + random.normal(0, b, MATRIX.shape)) for b in blurs]
        found = wordkiln.compare(*both, similarity=file)["differences"]
        return direction_of(found["similarity"]["rated"]["spearman"])

    assert [direction(0.5, 0.5) for _ in range(20)] == ["within noise"] * 20
    assert (direction(0.3, 1.2), direction(1.2, 0.3)) == ("worse", "better")


def test_next_items_are_compared_after_items_that_both_know(run, tmp_path):
    training, held_out = write_events(tmp_path / "a.csv"), write_events(tmp_path / "b.csv", 80, 1)
    version = folder(run("export", EVENTS | {"input.paths": str(training)}))
    whole, cut = wordkiln.load(version), wordkiln.load(version, limit=20)

    found = wordkiln.compare(cut, whole, sequences=held_out, recall_at=3)
    difference = found["differences"]["sequences"]["b"]["next_item.recall"]
    rows = sorted((s, int(t), i) for s, t, i in np.loadtxt(held_out, str, delimiter=",")[1:])
    lines = [[row[2] for row in rows[start : start + 6]] for start in range(0, len(rows), 6)]
    pairs = [(line[:at], line[at]) for line in lines for at in range(1, 6)]
    asked = [(first, second) for first, second in pairs if any(item in cut for item in first)]
    for side, vectors in (("old", cut), ("new", whole)):
        hits = [second in dict(vectors.recommend(first, 3)) for first, second in asked]
        assert difference[side] == pytest.approx(np.mean(hits))
    assert (difference["items"], difference["total"]) == (len(asked), len(pairs))


def test_versions_are_scored_again_on_the_file_as_it_is_now(run, tmp_path, caplog):
    file = write_rows(tmp_path / "rated.txt", [["t0w0", "t0w1", 1], ["t0w0", "t1w0", 9]])
    old = folder(run("export", {"evaluation.similarity": str(file)}))
    write_rows(file, [["t0w0", "t0w1", 9.0], ["t0w0", "t1w0", 1.0]])
    new = folder(run("export", {"evaluation.similarity": str(file), "train.seed": 2}))

    def spearmans():
        found = wordkiln.compare(old, new)
        own = [round(each["similarity"]["rated"]["spearman"]) for each in found["scores"]]
        return own, found["differences"]["similarity"]

    own, differences = spearmans()
    assert (own, differences["rated"]["spearman"]["change"]) == ([1, 1], 0)
    file.unlink()
    assert spearmans() == ([-1, 1], {})
    assert "its stored scores are not compared" in caplog.text


def test_a_gate_is_not_moved_by_items_that_only_one_version_answers(run, tmp_path):
    def rated(first, second):
        return [first, second, 9 if first[:2] == second[:2] else 1]

    small = {"vocabulary.max_size": 40}
    known = wordkiln.load(folder(run("export", small))).words
    others = [f"t{t}w{w}" for t in range(4) for w in range(20) if f"t{t}w{w}" not in known]
    rows = [rated(*pair) for pair in pairwise(known)]
    rows += [[a, b, 10 - rated(a, b)[2]] for a in others[::4] for b in others[1::4]]
    sets = {"evaluation.similarity": str(write_rows(tmp_path / "rated.txt", rows))}

    rule = "similarity.rated.spearman >= current - 0.2"
    version = folder(run("export", sets | {"gates.require": rule}))
    (check,) = json.loads((version / "gates.json").read_text())["checks"]
    assert json.loads((version / "metrics.json").read_text())["similarity"]["rated"]["spearman"] < 0
    assert check["passed"]
    assert check["value"] > 0.5
    assert check["finding"].endswith("on the items that both can answer")
    # Nor does a version pass by answering only the easy items.
    rule = "similarity.rated.spearman >= current + 0.5"
    with pytest.raises(RefusedError, match="on the items that both can answer"):
        run("export", sets | small | {"gates.require": rule})


@pytest.mark.parametrize(
    ("metric", "shared", "passed"),
    [
        ("a.b.accuracy", (0.5, 0.5), True),
        ("a.b.accuracy", (None, None), False),
        ("a.b.coverage", (0.5, 0.5), False),
        ("a.b.next_item.recall_overall", (0.5, 0.5), False),
    ],
)
def test_scores_that_count_unanswered_items_are_compared_whole(metric, shared, passed):
    rule, on_shared = Rule.parse(f"{metric} >= current"), [{metric: each} for each in shared]
    assert check_rule(rule, {metric: 0.4}, {metric: 0.9}, on_shared).passed is passed
