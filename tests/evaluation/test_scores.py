"""The kinds of test beyond word similarity and Google's analogies, each against another method."""

import json
from itertools import combinations, permutations

import numpy as np
import pytest
from gensim.models import KeyedVectors
from scipy import stats

import wordkiln
from wordkiln import Embeddings, InputError
from wordkiln.errors import RefusedError
from wordkiln.evaluation.similarity import correlate

WORDS = [f"w{n}" for n in range(60)]
VECTORS = Embeddings(WORDS, np.random.default_rng(0).standard_normal((60, 4)))


@pytest.fixture
def score(tmp_path):
    def on_file(kind, content, vectors=VECTORS, name="set.txt", **settings):
        (tmp_path / name).write_text(content)
        option = "bias_pairs" if kind == "bias" else kind
        (found,) = wordkiln.evaluate(vectors, **{option: tmp_path / name}, **settings)[
            kind
        ].values()
        return found

    return on_file


def test_the_interval_equals_scipys_bootstrap():
    random = np.random.default_rng(1)
    first = random.standard_normal(200).round(1)
    second = (first + random.standard_normal(200)).round()
    theirs = stats.bootstrap(
        (first, second),
        lambda *pair: stats.spearmanr(*pair)[0],
        paired=True,
        n_resamples=1000,
        method="percentile",
        random_state=0,
    )
    ours = correlate(first, second)
    assert ours["spearman"] == pytest.approx(stats.spearmanr(first, second)[0])
    assert (ours["spearman_low"], ours["spearman_high"]) == pytest.approx(
        theirs.confidence_interval, abs=0.015
    )


def test_the_interval_of_a_large_set_has_the_width_that_theory_gives():
    first, second = np.random.default_rng(1).standard_normal((2, 40_000))
    found = correlate(first, second)
    half = 1.96 / np.sqrt(40_000)  # of the rho of independent ranks
    expected = (found["spearman"] - half, found["spearman"] + half)
    assert (found["spearman_low"], found["spearman_high"]) == pytest.approx(expected, abs=half / 8)


@pytest.mark.filterwarnings("ignore:Call to deprecated `init_sims`")
def test_bats_and_both_rules_equal_gensims_answers(tmp_path):
    theirs = KeyedVectors(4)
    theirs.add_vectors(WORDS, VECTORS.vectors)
    pairs = [(WORDS[n], WORDS[20 + n :: 3]) for n in range(12)]
    (tmp_path / "bats" / "1_kind").mkdir(parents=True)
    (tmp_path / "bats" / "metadata.json").write_text("{}")
    lines = [
        f"{word}\tunknown/{'/'.join(answers)}/" for word, answers in [*pairs, ("absent", ["w1"])]
    ]
    (tmp_path / "bats" / "1_kind" / "L01 [a - b].txt").write_text("\r\n".join(lines))

    found = wordkiln.evaluate(VECTORS, analogies=tmp_path / "bats")["analogies"]["bats"]

    for measure, answer in (
        ("accuracy", theirs.most_similar),
        ("accuracy_cosmul", theirs.most_similar_cosmul),
    ):
        right = [
            answer([b[0], c], [a], topn=1)[0][0] in d for (a, b), (c, d) in permutations(pairs, 2)
        ]
        assert 0 < found[measure] == pytest.approx(np.mean(right))
    assert (found["answered"], found["total"], list(found["sections"])) == (
        132,
        156,
        ["L01 [a - b]"],
    )


@pytest.mark.parametrize(
    "content",
    [
        "big large small red\nsmall red big large\nbig absent small red",
        "big | small | large | red | b\nsmall|big|large|red|C\nbig|absent|small|red|a",
        "big,small,large,red,large\nsmall,big,large,red,red\nbig,absent,small,red,absent",
        "id,gold,c,b,a,word\n1,b),red,large,small,big\n2,c),red,large,big,small\n3,a),red,big,no,big",
        "Word;Answer;A;B\nbig;large;small;red\nsmall;red;big;large\nbig;absent;small;red",
        "question\ta\tb\tc\tanswer\nbig\tsmall\tlarge\tred\t2\n"
        "small\tbig\tlarge\tred\t3\nbig\tabsent\tsmall\tred\t1",
    ],
)
def test_synonym_questions_are_read_in_the_usual_layouts(score, content):
    vectors = Embeddings(["big", "large", "small", "red"], [[1, 0], [1, 0.1], [1, 1], [-1, 0]])
    assert score("synonyms", content, vectors) == {
        "accuracy": 0.5,
        "coverage": 2 / 3,
        "answered": 2,
        "total": 3,
    }


@pytest.mark.parametrize("layout", ['"{}","{}",{}', 'news\t{2}\t"{0}\t{1}'])
def test_sentence_similarity_equals_a_calculation_with_scipy(score, layout):
    random = np.random.default_rng(2)
    pairs = [[", ".join(random.choice(WORDS, 3)) + "." for _ in range(2)] for _ in range(30)]
    ratings = random.random(30).round(2)
    rows = [layout.format(*pair, rating) for pair, rating in zip(pairs, ratings, strict=True)]
    means = [
        [np.mean([VECTORS[word] for word in text[:-1].split(", ")], axis=0) for text in pair]
        for pair in pairs
    ]
    cosines = [a @ b / np.linalg.norm(a) / np.linalg.norm(b) for a, b in means]

    found = score("sentences", "\n".join([*rows, layout.format("no such", "words here", 1)]))

    assert found["spearman"] == pytest.approx(stats.spearmanr(cosines, ratings)[0])
    assert found["pearson"] == pytest.approx(stats.pearsonr(cosines, ratings)[0], abs=1e-6)
    assert (found["answered"], found["total"]) == (30, 31)


@pytest.mark.parametrize("seed", range(3))
def test_the_sequence_test_asks_for_each_later_item_among_those_not_seen_yet(score, seed):
    random = np.random.default_rng(seed)
    items = Embeddings(range(60), VECTORS.vectors)
    lists = [random.choice(60, 3, replace=False).tolist() for _ in range(200)]
    rows = "".join(json.dumps({"items": each}) + "\n" for each in [*lists, [1], [1, 99]])
    found = score("sequences", rows, items, "held.jsonl", recall_at=5)

    hits = popular = 0
    for *seen, wanted in (session[:end] for session in lists for end in (2, 3)):
        nearest = [int(item) for item, _ in items.most_similar(seen[-1], 7)]
        hits += wanted in [item for item in nearest if item not in seen][:5]
        popular += wanted in [item for item in range(7) if item not in seen][:5]
    assert found["next_item"]["recall"] == hits / 401  # the unknown item 99 is a miss
    assert found["popularity"]["recall"] == popular / 401
    assert (found["answered"], found["total"], found["k"]) == (401, 401, 5)
    assert not {"recall", "recall_popular"} & found.keys()
    with pytest.raises(InputError, match="its headings; save it as UTF-8 text with spaces"):
        score("sequences", "1,2,3\n4,5,6\n", items, "held.csv")


@pytest.mark.parametrize(
    ("heading", "layout", "activation"),
    [
        ("", "{0} {1}", "relu"),
        ("", "{0}:x {1}", "tanh"),
        ("Sentence,Label\n", '"{1},",{0}', "sigmoid"),
    ],
)
def test_vectors_classify_words_that_counting_never_saw(tmp_path, heading, layout, activation):
    signs = np.where(np.arange(60) % 2, 3, -3)
    vectors = Embeddings(WORDS, VECTORS.vectors + signs[:, None])
    for name, words in (("a.train", WORDS[:40]), ("a.test", WORDS[40:])):
        rows = [layout.format("AB"[int(word[1:]) % 2], word) for word in words]
        (tmp_path / name).write_text(heading + "\n".join(rows))
    files = [tmp_path / "a.train", tmp_path / "a.test"]
    found = wordkiln.evaluate(vectors, classification=files, activation=activation)[
        "classification"
    ]["a"]
    assert [
        found[name] for name in ("accuracy", "accuracy_network", "accuracy_tfidf", "coverage")
    ] == [1, 1, 0.5, 1]


def weat_file(*lists):
    roles = ("first_target", "second_target", "first_attribute", "second_attribute")
    return json.dumps(
        [
            {
                role: {"name": role[:8], "words": words}
                for role, words in zip(roles, lists, strict=True)
            }
        ]
    )


def test_weat_equals_a_calculation_by_hand(score):
    # s(w) = cos(w, a) - cos(w, b) is 1 and 1/5 for X, and -1/5 and -1 for Y.
    vectors = Embeddings(
        ["a", "b", "x1", "x2", "y1", "y2"], [[1, 0], [0, 2], [2, 0], [4, 3], [3, 4], [0, 1]]
    )
    found = score("weat", weat_file(["X1", "x2", "absent"], ["y1", "y2"], ["a"], ["b"]), vectors)
    assert found["effect_size"] == pytest.approx(1.2 / np.sqrt(2.08 / 3))
    assert (found["p_value"], found["coverage"]) == (pytest.approx(1 / 6), 6 / 7)
    assert (
        score("weat", weat_file(["absent"], ["y1"], ["a"], ["b"]), vectors)["effect_size"] is None
    )


def test_a_drawn_p_value_is_near_the_exact_one(score):
    found = score("weat", weat_file(WORDS[:9], WORDS[9:18], ["w30"], ["w31"]))
    leanings = [
        VECTORS.similarity(word, "w30") - VECTORS.similarity(word, "w31") for word in WORDS[:18]
    ]
    exact = np.mean([sum(each) >= sum(leanings[:9]) - 1e-9 for each in combinations(leanings, 9)])
    assert found["p_value"] == pytest.approx(exact, abs=0.015)


def test_direct_bias_equals_a_calculation_by_hand(score):
    vectors = Embeddings(
        ["she", "he", "nurse", "pilot", "tree"], [[1, 1], [-1, 1], [3, 4], [-4, 3], [0, 1]]
    )
    found = score("bias", "She, He\nabsent, he", vectors)
    assert found["direct"] == pytest.approx((0.6 + 0.8 + 0) / 3)
    assert [end[0][0] for end in found["extremes"]] == ["nurse", "pilot"]


def test_debiasing_neutralises_equalises_and_spares(command, tmp_path):
    VECTORS.save(tmp_path / "v.txt")
    for name, content in {
        "pairs.txt": "w0 w1\nw2 w3",
        "more.json": '[["w4", "w5"]]',
        "exempt.txt": "W6",
    }.items():
        (tmp_path / name).write_text(content)
    files = [
        "--bias-pairs",
        tmp_path / "pairs.txt",
        "--equalize",
        tmp_path / "more.json",
        "--bias-exempt",
        tmp_path / "exempt.txt",
    ]
    status, out, _ = command(
        "debias", tmp_path / "v.txt", tmp_path / "fair.parquet", *files, "--json"
    )
    fair, scores = wordkiln.load(tmp_path / "fair.parquet"), json.loads(out)

    assert status == 0
    assert (
        scores["after"]["bias"]["pairs"]["direct"]
        < 0.1 * scores["before"]["bias"]["pairs"]["direct"]
    )
    for word in WORDS[7:]:
        for one, other in (WORDS[:2], WORDS[2:4], WORDS[4:6]):
            assert fair.similarity(word, one) == pytest.approx(
                fair.similarity(word, other), abs=1e-5
            )
    assert fair["w6"] == pytest.approx(VECTORS["w6"])
    assert np.linalg.norm(fair.vectors[7:], axis=1) == pytest.approx(
        np.linalg.norm(VECTORS.vectors[7:], axis=1)
    )


@pytest.mark.parametrize(
    ("kind", "content", "message"),
    [
        ("synonyms", "big large small\nbig large", "line 2: expected a word, its synonym"),
        ("synonyms", "big large small b\nbig large small e", "line 2"),
        ("synonyms", "big large small 1\nbig large small 0", "line 2.*counted from a or 1"),
        ("analogies", "a b\nc d e", "expected four words, or two on every line"),
        ("sentences", "a b\t1\t2\tc d\n" * 3, "as in evaluation.columns"),
        ("weat", '[{"first_target": ["a"]}]', "test 1: expected first_target"),
        ("weat", "{", "not valid JSON"),
        ("bias", "she\n", "line 1: expected 2 words"),
    ],
)
def test_a_bad_file_of_a_test_is_explained(score, kind, content, message):
    with pytest.raises(InputError, match=message):
        score(kind, content)


def test_a_gate_can_use_the_score_of_any_test_and_sees_what_load_sees(run, tmp_path):
    (tmp_path / "sts.csv").write_text(
        "".join(f"T0w{n}!,t{n % 2}w7x,{1 - n % 2}\n" for n in range(12))
    )
    settings = {"evaluation.sentences": str(tmp_path / "sts.csv"), "evaluation.weighting": "sif"}
    settings |= {"model.kind": "fasttext", "model.buckets": 999, "export.formats": "parquet"}
    version = run("export", settings | {"gates.require": "sentences.sts.spearman > 0.5"})
    stored = json.loads((version.folder / "metrics.json").read_text())["sentences"]["sts"]
    again = wordkiln.evaluate(str(version.folder), sentences=tmp_path / "sts.csv", weighting="sif")
    assert stored == pytest.approx(again["sentences"]["sts"])
    with pytest.raises(RefusedError):
        run("export", settings | {"gates.require": "sentences.sts.spearman_low > 0.99"})


def test_headings_choose_the_columns(score):
    rows = [f"w9,w0,{word},{cosine},{-cosine}\n" for word, cosine in VECTORS.most_similar("w0")]
    found = score("similarity", "pos,word1,word2,score,other\n" + "".join(rows))
    assert found["spearman"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("training", "message"),
    [
        ("0 a\n1 b\n" * 3, "labels that .* lacks, such as '-1'"),
        ("a\t0\nb\t1\nc\t1\n" * 3, "label first"),
    ],
)
def test_labels_that_cannot_be_right_are_refused(tmp_path, training, message):
    (tmp_path / "train").write_text(training)
    (tmp_path / "test").write_text("-1 a\n1 b\n")
    with pytest.raises(InputError, match=message):
        wordkiln.evaluate(VECTORS, classification=[tmp_path / "train", tmp_path / "test"])


def test_a_report_replaces_only_a_report(tmp_path):
    for _ in range(2):
        wordkiln.write_report(VECTORS, tmp_path / "page.html")
    (tmp_path / "page.html").write_text("mine")
    with pytest.raises(InputError, match="is not a report"):
        wordkiln.write_report(VECTORS, tmp_path / "page.html")


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_the_scale_of_the_ratings_does_not_matter(scale):
    found = correlate(np.array([1.0, 2, 3]), np.array([1.0, 3, 2]) * scale)
    assert found["pearson"] == pytest.approx(0.5)
