"""Training a classifier: its features and steps against NumPy, and what a run makes of labels."""

import json
import math
import pickle
from collections import Counter
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit, log_softmax
from sklearn.metrics import precision_recall_fscore_support

import wordkiln
from contract import ModelContract
from corpora import folder, write_labelled
from faults import DiesInRound, Killed
from size_limits import shrink
from wordkiln.evaluation.labelled import Predictions
from wordkiln.kernels.label_losses import label_probabilities
from wordkiln.kernels.weighted_texts import Descent, FeatureRows, Texts, train_texts
from wordkiln.models.classifier.label_set import make_head
from wordkiln.models.classifier.saved import read_parts
from wordkiln.storage.location import Location
from wordkiln.text.token_ids import Sentences
from wordkiln.vectors.versions.saved_version import SavedVersion
from wordkiln.vectors.versions.version import find_version

KIND = {"model.kind": "classifier"}
LOSSES = ["softmax", "one_vs_all", "hierarchical"]


class TestClassifier(ModelContract):
    settings = KIND

    @pytest.fixture
    def topics(self, tmp_path):
        return write_labelled(tmp_path / "labelled.txt")

    def test_more_replicas_than_sentences_give_bounded_vectors(self, fit, tmp_path, replicas):
        few = write_labelled(tmp_path / "few.txt", lines=12)
        version = fit("export", {"input.paths": str(few), "train.replicas": 32 * replicas})
        assert 0 < np.linalg.norm(wordkiln.load(folder(version)).vectors, axis=1).max() < 20


@pytest.fixture
def fit(build):
    def on_lines(lines, changes=None):
        text = "".join(f"{line}\n" for line in lines)
        return folder(build(text, KIND | {"train.epochs": 8} | (changes or {}), "export"))

    return on_lines


def held_out(version):
    return json.loads((version / "metrics.json").read_text())["held_out"]


def noisy_lines(count, seed=0, labels=4, flipped=0.0):
    """A text has one word of its label among others. Some labels are then drawn again."""
    random = np.random.default_rng(seed)
    lines = []
    for label in random.integers(labels, size=count):
        words = [
            f"cue{label}x{random.integers(3)}",
            *(f"w{n}" for n in random.integers(500, size=5)),
        ]
        shown = random.integers(labels) if random.random() < flipped else label
        lines.append(f"__label__c{shown} {' '.join(random.permutation(words))}")
    return lines


def accuracy(classifier, lines):
    labels, texts = zip(
        *(line.removeprefix("__label__").split(" ", 1) for line in lines), strict=True
    )
    return np.mean(
        [
            best == label
            for ((best, _),), label in zip(classifier.predict(texts), labels, strict=True)
        ]
    )


def reference_loss(loss, table, outputs, weights, labels):
    """With the counts 8, 4, 2, the root is node 1. It has label 0 right, and node 0 left."""
    scores = outputs @ (weights @ table)
    if loss == "softmax":
        return -log_softmax(scores)[labels].mean()
    if loss == "one_vs_all":
        return -np.log(expit(np.where(np.isin(np.arange(3), labels), scores, -scores))).sum()
    right = expit(scores)
    return -np.log([right[1], (1 - right[1]) * right[0], (1 - right[1]) * (1 - right[0])])[
        labels
    ].mean()


@pytest.mark.parametrize("loss", LOSSES)
def test_a_step_follows_the_finite_differences_of_the_loss(loss):
    random = np.random.default_rng(0)
    before = [random.normal(size=(rows, 16)).astype(np.float32) / 2 for rows in (5, 3)]
    # Word 0, twice, has the rows 0 and 3. The n-gram is feature 2, with the row 4.
    bag = np.array([0, 2, 3]), np.int32([0, 3, 1]), np.float32([1, 0.5, 1])
    layout = FeatureRows(*bag, shift=2, weights=np.float32([0, 0, 0, 0, 2]), sublinear=True)
    texts = Texts(np.int32([0, 3]), np.int32([0, 0, 2]), np.float32([0.4]))
    weights = 0.4 * np.array([1 + math.log(2), 0, 0, 0.5 * (1 + math.log(2)), 2])
    after = [array.copy() for array in before]
    head = make_head(loss, np.array([8, 4, 2]))
    labels = np.int32([0, 2]), np.int32([0, 2])

    found = train_texts(
        *after,
        head,
        layout,
        texts,
        labels,
        np.float32([1.5]),
        np.arange(1),
        Descent(1e-2, 1e-3, 0.0, 0),
    )

    exact = [array.astype(np.float64) for array in before]
    assert found == pytest.approx(1.5 * reference_loss(loss, *exact, weights, [0, 2]), rel=1e-3)
    for array, moved, rate in zip(exact, after, (1e-2, 1e-3), strict=True):
        for place in np.ndindex(array.shape):
            start = reference_loss(loss, *exact, weights, [0, 2])
            array[place] += 1e-6
            slope = (reference_loss(loss, *exact, weights, [0, 2]) - start) / 1e-6
            array[place] -= 1e-6
            assert (array[place] - moved[place]) / rate / 1.5 == pytest.approx(slope, abs=1e-2)


def test_a_trees_probabilities_add_up_to_one_and_its_search_finds_the_best():
    random = np.random.default_rng(0)
    head = make_head("hierarchical", np.sort(random.integers(1, 99, size=50))[::-1])
    outputs, hidden = (random.normal(size=(rows, 6)).astype(np.float32) for rows in (50, 200))
    whole, searched = np.zeros((2, 200, 50), np.float32)
    label_probabilities(head, outputs, hidden, False, whole)
    label_probabilities(head, outputs, hidden, True, searched)
    assert whole.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert (searched.argmax(axis=1) == whole.argmax(axis=1)).all()
    assert (searched == 0).mean() > 0.5


def test_probabilities_equal_tfidf_by_hand_from_the_stored_weights(fit):
    lines = noisy_lines(300)
    version = fit(lines, {"model.word_ngrams": 1, "model.max_n": 0})
    saved = SavedVersion(find_version(Location.parse(version)))
    features, labels = read_parts(saved)
    table, outputs = (saved.weights(name).whole() for name in ("word", "label"))
    documents = Counter(word for line in lines for word in set(line.split()[1:]))
    rows = features.vocabulary.words.to_pylist()

    def idf(count):
        return 1 + math.log(301 / (count + 1))

    terms = {"cue1x0": (1 + math.log(2)) * idf(documents["cue1x0"]), "w7": idf(documents["w7"])}
    vector = table[-1] + sum(weight * table[rows.index(word)] for word, weight in terms.items())
    length = math.hypot(*terms.values(), idf(1), 1)  # with the unknown word, and the text's end
    scores = outputs @ vector / length + np.log(labels.counts / 300)
    scores *= held_out(version)["calibration"]["factor"]

    found = wordkiln.load_classifier(version).predict_proba("Cue1x0, w7\nunheard cue1x0!")
    assert found == pytest.approx(np.exp(log_softmax(scores)), abs=1e-5)


def test_the_probabilities_of_many_labels_add_up_to_the_labels_that_a_row_has(fit):
    random = np.random.default_rng(0)

    def line():
        labels = random.choice(150, 2, replace=False)
        words = [f"cue{label}" for label in labels if random.random() < 0.7]
        words += [f"cue{random.integers(150)}", *(f"w{n}" for n in random.integers(900, size=5))]
        return " ".join([*(f"__label__{label}" for label in labels), *words])

    version = fit([line() for _ in range(3000)], {"vocabulary.held_out": 0.1, "train.epochs": 10})
    fresh = [line().split(" ", 2) for _ in range(500)]
    classifier = wordkiln.load_classifier(version)
    found = classifier.predict_proba([text for _, _, text in fresh])
    truth = [[f"__label__{label}" in own[:2] for label in classifier.labels] for own in fresh]
    assert found.sum(axis=1).mean() == pytest.approx(2, abs=0.3)
    loss = -np.log(np.where(truth, found, 1 - found)).sum(axis=1).mean()
    assert held_out(version)["loss"] == pytest.approx(loss, rel=0.15)


@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss_learns_and_its_probabilities_say_how_often_it_is_right(fit, loss):
    version = fit(noisy_lines(4000, flipped=0.4), {"model.loss": loss, "vocabulary.held_out": 0.2})
    classifier = wordkiln.load_classifier(version)
    fresh = noisy_lines(3000, seed=1, flipped=0.4)
    confidence = classifier.predict_proba([line.split(" ", 1)[1] for line in fresh]).max(axis=1)

    assert accuracy(classifier, fresh) > 0.6  # 0.7 is the most that can be had
    assert confidence.mean() == pytest.approx(accuracy(classifier, fresh), abs=0.06)
    assert held_out(version)["accuracy"] == pytest.approx(accuracy(classifier, fresh), abs=0.06)


def test_word_order_and_spelling_are_features(fit):
    pairs = [(f"a{n % 7}", f"b{n % 5}", n) for n in range(200)]
    lines = [f"__label__ab {a} {b} x{n}" for a, b, n in pairs]
    lines += [f"__label__ba {b} {a} x{n}" for a, b, n in pairs]
    lines += [f"__label__{end} stem{n}{end}" for n in range(100) for end in ("ing", "ous")]
    found = wordkiln.load_classifier(fit(lines)).predict(["a1 b2", "b2 a1", "walking", "famous"])
    assert [label for ((label, _),) in found] == ["ab", "ba", "ing", "ous"]


def test_the_loss_follows_the_labels(fit, monkeypatch):
    def loss_of(lines):
        return read_parts(SavedVersion(find_version(Location.parse(fit(lines)))))[1].loss

    single = noisy_lines(200, labels=6)
    several = [f"{first} {second}" for first, second in pairwise(single)]
    assert [loss_of(single), loss_of(several)] == ["softmax", "one_vs_all"]
    shrink(monkeypatch, labels_scored_singly=5)
    assert loss_of(single[1:]) == "hierarchical"


def test_a_threshold_gives_each_of_a_rows_labels(fit):
    single = noisy_lines(3000, labels=6)
    version = fit(
        [f"{first} {second}" for first, second in zip(single[::2], single[1::2], strict=True)]
    )
    found = wordkiln.load_classifier(version).predict(
        "w1 cue2x0 w2 w3 cue5x1 w4", k=-1, threshold=0.5
    )
    assert {label for label, _ in found} == {"c2", "c5"}
    assert held_out(version)["micro_f1"] > 0.9


def test_the_order_of_the_rows_changes_no_byte(fit, monkeypatch):
    shrink(monkeypatch, labelled_tokens_a_file=500, ngrams_a_partition=700)
    lines = noisy_lines(400, flipped=0.2) * 2
    changes = {"model.class_weights": "c1=9", "model.max_ngrams": 1500}
    weights = [
        (fit(rows, changes) / "weights/word.parquet").read_bytes()
        for rows in (lines, sorted(lines))
    ]
    assert weights[0] == weights[1]


def test_several_epochs_a_checkpoint_resume_to_the_same_bytes(build, cluster, output, monkeypatch):
    def trained(name, **options):
        changes = KIND | {"train.epochs": 9, "output.folder": str(output / name)}
        stage = build("\n".join(noisy_lines(600)), changes, "train", **options)
        shards = [(folder(stage) / part.path).read_bytes() for part in stage.manifest.parts]
        return stage.manifest.counts["rounds"], shards

    rounds, expected = trained("singly")
    shrink(monkeypatch, slow_checkpoint_bytes=0)
    monkeypatch.setattr("wordkiln.training.planner._PRODUCTS_A_CHECKPOINT_BYTE", 50)
    with pytest.raises(Killed):
        trained("together", on=DiesInRound(cluster, 2))
    fewer, found = trained("together")
    assert 1 < fewer < rounds == 9
    assert found == expected


def test_the_ngrams_in_the_most_texts_are_kept(fit, monkeypatch):
    shrink(monkeypatch, ngrams_a_partition=300)
    lines = noisy_lines(400)
    version = fit(lines, {"model.max_n": 0, "model.max_ngrams": 100})
    marked = (["<s>", *line.split()[1:], "</s>"] for line in lines)
    bigrams = Counter(pair for words in marked for pair in set(pairwise(words)))
    counts = sorted(bigrams.values(), reverse=True)
    features, _ = read_parts(SavedVersion(find_version(Location.parse(version))))
    kept = sorted(features.ngrams["documents"].to_pylist(), reverse=True)
    assert kept == [count for count in counts if count > counts[100]] != []


@pytest.mark.parametrize(
    ("changes", "weight", "share"),
    [
        ({}, 1, 0.1),
        ({"model.class_weights": "balanced"}, 1, 0.5),
        ({"model.class_weights": "rare=27"}, 1, 0.75),
        ({"input.weight_column": "w"}, 27, 0.75),
    ],
)
def test_weights_count_as_copies_of_a_row_would(changes, weight, share):
    rows = {"text": ["the same"] * 1000, "label": ["rare"] * 100 + ["usual"] * 900}
    table = pa.table(rows | {"w": [weight] * 100 + [1] * 900})
    classifier = wordkiln.train_classifier(table, settings=changes | {"vocabulary.held_out": 0})
    assert dict(classifier.predict("the same", k=2))["rare"] == pytest.approx(share, abs=0.06)


def test_scores_equal_scikit_learns():
    random = np.random.default_rng(0)
    truth = random.choice(4, size=300, p=[0.5, 0.3, 0.15, 0.05])
    probabilities = random.dirichlet(np.ones(4), 300) + 0.3 * np.eye(4)[truth]
    blocks = np.array_split(probabilities / 1.3, 3)
    scores = Predictions.of("abcd", Sentences.singly(truth), blocks, False).scores(np.arange(300))

    best = probabilities.argmax(axis=1)
    expected = np.transpose(precision_recall_fscore_support(truth, best))
    assert [[*label.values()] for label in scores["labels"].values()] == pytest.approx(expected)
    assert scores["accuracy"] == scores["micro_f1"] == pytest.approx((best == truth).mean())
    assert scores["majority"] == (truth == 0).mean()
    assert scores["macro_f1"] == pytest.approx(expected[:, 2].mean())


def test_a_test_file_is_scored_and_gates_can_use_any_label(fit, tmp_path):
    test = tmp_path / "test.csv"
    test.write_text("text,label\ncue0x0 w1,c0\ncue1x0,c1\ncue1x1,c0\ncue2x0,c2;new\n")
    changes = {"evaluation.labelled": str(test), "gates.require": ["held_out.accuracy >= 0.9"]}
    version = fit(noisy_lines(600), changes)
    scores = json.loads((version / "metrics.json").read_text())["labelled"]["test"]

    assert (scores["accuracy"], scores["coverage"]) == (0.5, 0.75)
    assert scores["labels"]["c1"] == {"precision": 0.5, "recall": 1, "f1": 2 / 3, "rows": 1}
    assert wordkiln.evaluate(version, labelled=test)["labelled"]["test"] == scores
    with pytest.raises(wordkiln.RefusedError, match=r"labels\.c0\.recall"):
        fit(noisy_lines(601), changes | {"gates.require": ["labelled.test.labels.c0.recall > 0.5"]})


def test_a_sweep_ranks_by_held_out_accuracy(tmp_path, output):
    (tmp_path / "rows.txt").write_text("\n".join(noisy_lines(600)))
    grid = {"train.learning_rate": [1e-6, 0.3], "model.word_ngrams": [1, 2]}
    trained = wordkiln.OutputFolder(output)
    found = trained.sweep(tmp_path / "rows.txt", KIND, grid=grid, metric="held_out.accuracy")
    assert [trial["settings"]["train.learning_rate"] for trial in found["trials"]][:2] == [0.3, 0.3]


def test_labels_that_have_nothing_to_do_with_their_texts_are_refused(fit):
    with pytest.raises(wordkiln.RefusedError, match="learned"):
        fit(noisy_lines(5000, flipped=1), {"vocabulary.held_out": 0.3, "train.epochs": 2})


@pytest.mark.parametrize("start", [None, "current"])
def test_a_retraining_that_gains_and_loses_a_label_is_published_and_says_so(fit, start, caplog):
    lines = noisy_lines(2000, labels=5)
    fit([line for line in lines if "c4 " not in line], {"train.warm_start": start})
    later = [line for line in lines if "c0 " not in line]
    classifier = wordkiln.load_classifier(fit(later, {"train.warm_start": start}).parents[1])

    assert sorted(classifier.labels) == ["c1", "c2", "c3", "c4"]
    assert accuracy(classifier, later) > 0.99
    assert "gained labels, 1 in all: c4" in caplog.text
    assert "lost labels, 1 in all: c0" in caplog.text


def test_a_retraining_on_few_rows_whose_labels_were_mixed_up_is_refused(fit, caplog):
    fit(noisy_lines(700, labels=5))
    fit(noisy_lines(720, labels=5))
    with pytest.raises(wordkiln.RefusedError, match="lead over the majority"):
        fit(noisy_lines(720, labels=5, flipped=1))
    assert "the most frequent label alone gives" in caplog.text


def test_the_plan_counts_the_rows_of_a_trained_classifier(fit, command, output, tmp_path):
    saved = SavedVersion(find_version(Location.parse(fit(noisy_lines(100)))))
    places = ("--input", tmp_path / "corpus.txt", "--output", output)
    _, printed, _ = command("plan", "classifier", *places, "--json")
    assert json.loads(printed)["model_rows"] == len(saved.weights("word")) + 4


@pytest.mark.usefixtures("small_shards")
def test_a_warm_start_carries_each_ngram_and_each_label_to_its_new_row(fit):
    lines = noisy_lines(300)
    first = wordkiln.load_classifier(fit(lines))
    still = {"train.warm_start": "current", "train.learning_rate": 1e-9, "vocabulary.held_out": 0}
    more = [f"__label__{first.labels[-1]} other{n} words{n}" for n in range(80)]
    second = wordkiln.load_classifier(fit(lines + more, still))

    assert second.labels != first.labels
    assert accuracy(second, lines) > 0.95


def test_pretrained_vectors_classify_words_that_the_rows_lack(fit, run, tmp_path):
    base = run("export", {"output.folder": str(tmp_path / "base")})
    lines = [
        f"__label__t{topic} t{topic}w{n} t{topic}w{n + 1}" for topic in range(4) for n in range(8)
    ]
    plain = {"model.max_n": 0, "train.epochs": 25, "vocabulary.held_out": 0}
    warm = wordkiln.load_classifier(fit(lines, plain | {"train.warm_start": str(folder(base))}))
    unseen = [f"__label__t{topic} t{topic}w{n}" for topic in range(4) for n in range(10, 20)]
    assert accuracy(warm, unseen) > 0.9


def test_a_classifier_outlives_its_folder_and_pickles(tmp_path, monkeypatch):
    shrink(monkeypatch, smallest_shared_bytes=1)
    monkeypatch.setenv("WORDKILN_CACHE", str(tmp_path / "cache"))
    (tmp_path / "rows.txt").write_text("\n".join(lines := noisy_lines(300)))
    classifier = pickle.loads(pickle.dumps(wordkiln.train_classifier(tmp_path / "rows.txt")))
    assert accuracy(classifier, lines) > 0.99
    assert classifier.predict([None, ["cue2x0"]])[1][0][0] == "c2"
    assert classifier.predict([None, "", "?"], threshold=0.9) == [[], [], []]
    assert np.isnan(classifier.predict_proba([None, ""])).all(axis=1).tolist() == [True, False]
    assert classifier.predict([]) == []
    assert not (tmp_path / "cache").exists()
    with pytest.raises(wordkiln.InputError, match="train_classifier"):
        wordkiln.train(tmp_path / "rows.txt", settings=KIND)


def test_vectors_of_another_kind_are_no_classifier(run):
    with pytest.raises(wordkiln.InputError, match="holds a skipgram model"):
        wordkiln.load_classifier(folder(run("export")))
