"""fastText's own classifiers and its interface, against the real library."""

import pickle
import struct
from concurrent.futures import ThreadPoolExecutor

import fasttext
import numpy as np
import pytest

import wordkiln
import wordkiln.fasttext
from size_limits import shrink
from wordkiln.models.classifier.classifier import scorer_of

NGRAMS = {"wordNgrams": 3, "minn": 1, "maxn": 4, "bucket": 3000}
STEMS = ["cat", "Dog", "thé", "中文", "🙂", "x", "a-b", "ÅÄÖ"]
ODD_TEXTS = [
    "",
    " \t ",
    "cat1\0Dog2\vthé3\fx\r",
    "cat1 </s> Dog2",
    "cat1 __label__c1 __label__none Dog2",
    "unheard\xa0wörds 中文中文",
    "y" * 3000,
]


def lines(count, labels, seed):
    random = np.random.default_rng(seed)
    for label in np.minimum(*random.integers(labels, size=(2, count))):
        words = [f"{random.choice(STEMS)}{random.integers(40)}" for _ in range(random.integers(6))]
        yield f"__label__c{label}", " ".join([*words, f"cue{label}" * (random.random() < 0.8)])


TEXTS = [text for _, text in lines(200, 9, seed=1)] + ODD_TEXTS


def write(file, count=600, labels=9, seed=0):
    file.write_text("".join(f"{label} {text}\n" for label, text in lines(count, labels, seed)))
    return str(file)


def real_model(tmp_path, labels=9, **options):
    """fastText initialises its whole matrix only with 10 threads, and a multiple of 10 numbers."""
    given = {"dim": 10, "epoch": 5, "lr": 0.5, "thread": 10, "verbose": 0} | options
    return fasttext.train_supervised(
        write(tmp_path / "train.txt", 3 * labels + 600, labels), **given
    )


def require_same_predictions(ours, real, k, threshold=0.0):
    """One-vs-all reads a table, so a score on the edge of a step may fall to its other side."""
    expected = real.predict(TEXTS, k, threshold)
    misses = 0
    for found, labels, probabilities in zip(ours(TEXTS, k, threshold), *expected, strict=True):
        names, values = [name for name, _ in found], [value for _, value in found]
        assert values == pytest.approx(probabilities.tolist(), abs=0.01)
        misses += values != pytest.approx(probabilities.tolist(), abs=1e-4)
        if len(set(np.round(probabilities, 4))) == len(labels) and k == -1:
            assert names == [label.removeprefix("__label__") for label in labels]
    assert misses <= 1


@pytest.mark.parametrize("quantised", [False, True])
@pytest.mark.parametrize("loss", ["softmax", "hs", "ova", "ns"])
@pytest.mark.parametrize(("labels", "ngrams"), [(3, NGRAMS), (12, NGRAMS), (12, {})])
def test_a_file_gives_fasttexts_predictions(tmp_path, loss, quantised, labels, ngrams):
    real = real_model(tmp_path, labels, loss=loss, **ngrams)
    if quantised:
        real.quantize(cutoff=300 if ngrams else 0, qnorm=labels == 12, dsub=3)
    real.save_model(str(tmp_path / "model"))
    classifier = wordkiln.load_classifier(tmp_path / "model")

    assert classifier.labels == [label.removeprefix("__label__") for label in real.labels]
    for k, threshold in ((1, 0.0), (2, 0.0), (-1, 0.2)):
        require_same_predictions(classifier.predict, real, k, threshold)
    for text, row in zip(TEXTS, classifier.predict_proba(TEXTS), strict=True):
        ((label,),), ((probability,),) = real.predict([text])
        assert row[real.labels.index(label)] == pytest.approx(probability, abs=0.01)


def test_quantised_output_rows_are_read(tmp_path):
    real = real_model(tmp_path, labels=400)
    real.quantize(qout=True, qnorm=True)
    real.save_model(str(tmp_path / "model.ftz"))
    require_same_predictions(wordkiln.load_classifier(tmp_path / "model.ftz").predict, real, 3)


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    place = tmp_path_factory.mktemp("fasttext")
    real_model(place, labels=3, **NGRAMS).save_model(str(place / "model.bin"))
    return place / "model.bin"


def test_a_large_table_is_folded_and_mapped_also_after_pickling(model_file, monkeypatch):
    in_memory = wordkiln.load_classifier(model_file)
    shrink(monkeypatch, smallest_shared_bytes=1000, classified_bytes_a_batch=300)
    for classifier in (pickle.loads(pickle.dumps(in_memory)), wordkiln.load_classifier(model_file)):
        table = scorer_of(classifier).inputs.arrays["table"]
        assert isinstance(table.base, np.memmap)
        assert table.shape[1] == 3
        with ThreadPoolExecutor(3) as pool:
            assert [*pool.map(classifier.predict, [TEXTS] * 3)] == [in_memory.predict(TEXTS)] * 3


def test_a_cache_that_cannot_be_written_leaves_the_table_in_memory(model_file, monkeypatch):
    shrink(monkeypatch, smallest_shared_bytes=1000)
    monkeypatch.setenv("WORDKILN_CACHE", str(model_file / "cache"))
    assert len(wordkiln.load_classifier(model_file).predict("cue1", k=-1)) == 3


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        (4, 13, "format 13"),
        (8, 2**30, "dim = 1,073,741,824"),
        (28, 10**6, "word_ngrams = 1,000,000"),
        (36, 2, "word vectors"),
        (40, 2**31 - 1, "damaged"),
        (64, 2**31 - 1, "damaged"),
        (-4, 0x7FC00000, "weights that no training gives"),
    ],
)
def test_an_absurd_file_is_refused(model_file, tmp_path, place, value, cause):
    content = bytearray(model_file.read_bytes())
    struct.pack_into("<i", content, place, value)
    (tmp_path / "model.bin").write_bytes(content)
    with pytest.raises(wordkiln.InputError, match=cause):
        wordkiln.load_classifier(tmp_path / "model.bin")


@pytest.mark.parametrize("share", [0, 0.0001, 0.02, 0.5, 0.9999])
def test_a_cut_file_is_refused(model_file, tmp_path, share):
    content = model_file.read_bytes()
    (tmp_path / "model.bin").write_bytes(content[: int(share * len(content))])
    with pytest.raises(wordkiln.InputError, match=r"cut short|no classifier"):
        wordkiln.load_classifier(tmp_path / "model.bin")


def test_load_says_that_a_file_is_a_classifier(model_file, tmp_path, caplog):
    assert "cue1" in wordkiln.load(model_file)
    assert "to predict its 3 labels, open it with wordkiln.load_classifier" in caplog.text
    real = fasttext.load_model(str(model_file))
    real.quantize(cutoff=300)
    real.save_model(str(tmp_path / "model.ftz"))
    with pytest.raises(wordkiln.InputError, match=r"classifier; open it with wordkiln\.load_class"):
        wordkiln.load(tmp_path / "model.ftz")


def program(library, folder, **options):
    """A program from fastText's time, which gets only its import changed."""
    model = library.train_supervised(
        write(folder / "train.txt", 2000), 0.5, dim=20, epoch=10, thread=10, verbose=0, **options
    )
    model.save_model(str(folder / "saved.bin"))
    return model, model.test(write(folder / "test.txt", seed=5), k=1)


@pytest.mark.parametrize("options", [{}, {"loss": "hs", **NGRAMS}, {"loss": "ova", **NGRAMS}])
def test_a_program_learns_as_much_and_fasttext_loads_what_it_saves(tmp_path, options):
    _, real_scores = program(fasttext, tmp_path, **options)
    ours, scores = program(wordkiln.fasttext, tmp_path, **options)
    real = fasttext.load_model(str(tmp_path / "saved.bin"))

    assert scores[1] > real_scores[1] - 0.03
    assert scores == pytest.approx(real.test(str(tmp_path / "test.txt")), abs=0.01)  # it has ties
    assert pickle.loads(pickle.dumps(ours)).labels == real.labels
    require_same_predictions(wordkiln.load_classifier(tmp_path / "saved.bin").predict, real, 2)
    for found, expected in zip(
        ours.predict(TEXTS[:50])[1], real.predict(TEXTS[:50])[1], strict=True
    ):
        assert found == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("loss", ["softmax", "hierarchical"])
def test_a_version_with_fasttexts_features_predicts_as_its_file(tmp_path, loss):
    """So the features in training, which a version shares, are fastText's."""
    options = {"dim": 5, "lr": 1, "thread": 1, "loss": loss.replace("hierarchical", "hs"), **NGRAMS}
    file = write(tmp_path / "train.txt")
    wordkiln.fasttext.train_supervised(file, **options).save_model(tmp_path / "saved.bin")
    settings = wordkiln.fasttext._settings_of(
        {name: default for name, (default, _) in wordkiln.fasttext._ARGUMENTS.items()}
        | options
        | {"input": file}
    )
    version = wordkiln.train_classifier(file, settings=settings)
    expected = wordkiln.load_classifier(tmp_path / "saved.bin").predict_proba(TEXTS[:200])
    assert version.predict_proba(TEXTS[:200]) == pytest.approx(expected, abs=2e-4)


def test_the_interface_has_fasttexts_types_and_errors(model_file, tmp_path):
    ours, real = (library.load_model(str(model_file)) for library in (wordkiln.fasttext, fasttext))
    for texts in ("cue1 cat2", ["cue1 cat2", "cue2"]):
        found, expected = ours.predict(texts, k=2), real.predict(texts, k=2)
        assert found[0] == expected[0]
        assert [*map(type, found)] == [*map(type, expected)]
        assert np.array(found[1]).dtype == np.array(expected[1]).dtype
    test = write(tmp_path / "test.txt", labels=5)
    assert ours.test(test, 2, 0.3) == pytest.approx(real.test(test, 2, 0.3))
    ours.save_model(tmp_path / "copy.bin")
    assert (tmp_path / "copy.bin").read_bytes() == model_file.read_bytes()

    with pytest.raises(ValueError, match="one line at a time"):
        ours.predict("two\nlines")
    with pytest.raises(ValueError, match="missing"):
        wordkiln.fasttext.load_model(tmp_path / "missing.bin")
    with pytest.raises(ValueError, match="'ns' is not supported"):
        wordkiln.fasttext.train_supervised(test, loss="ns")
    with pytest.raises(ValueError, match="minCountLabel=3 is not supported"):
        wordkiln.fasttext.train_supervised(test, minCountLabel=3)
    with pytest.raises(TypeError, match="autotuneValidationFile"):
        wordkiln.fasttext.train_supervised(test, autotuneValidationFile=test)
