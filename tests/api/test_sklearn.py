"""`wordkiln.sklearn.Vectorizer` as scikit-learn uses it."""

import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import wordkiln
from corpora import write_topics
from wordkiln.sklearn import Vectorizer

QUICK = {"dim": 8, "epochs": 5, "random_state": 0}
# scikit-learn's other checks feed matrices of numbers, and it skips them for its own vectorizers.
CHECKS_WITHOUT_DATA = [
    "check_estimator_cloneable",
    "check_estimator_repr",
    "check_estimator_tags_renamed",
    "check_valid_tag_types",
    "check_no_attributes_set_in_init",
    "check_parameters_default_constructible",
    "check_get_params_invariance",
    "check_set_params",
    "check_do_not_raise_errors_in_init_or_set_params",
    "check_mixin_order",
    "check_transformers_unfitted",
]


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    return write_topics(tmp_path_factory.mktemp("sklearn") / "t.txt", 600).read_text().splitlines()


@pytest.fixture(scope="module")
def labels(texts):
    topics = ([word[:2] for word in text.split()] for text in texts)
    return [max(of_text, key=of_text.count) for of_text in topics]


@pytest.mark.parametrize("check", CHECKS_WITHOUT_DATA)
def test_scikit_learns_check_passes(check):
    assert getattr(estimator_checks, check)("Vectorizer", Vectorizer()) is None


def test_a_seeded_fit_is_repeatable_and_survives_pickling(texts):
    vectorizer = Vectorizer(**QUICK)
    with pytest.raises(NotFittedError):
        vectorizer.transform(texts)
    features = vectorizer.fit_transform(iter(texts))

    assert features.shape == (600, 8)
    assert np.array_equal(features, vectorizer.embeddings_.embed(texts))
    assert np.array_equal(features, clone(vectorizer).fit(texts).transform(texts))
    assert np.array_equal(features, pickle.loads(pickle.dumps(vectorizer)).transform(texts))


def test_a_stored_model_is_not_trained_and_its_pickle_needs_no_files(run, output, texts):
    run("export")
    expected = wordkiln.load(output).embed(texts)
    pickled = pickle.dumps(Vectorizer(output).fit(["other words"]))
    with pytest.raises(wordkiln.InputError, match=r"model\.dim has no effect"):
        Vectorizer(output, dim=3).fit(texts)
    shutil.rmtree(output)
    assert np.array_equal(pickle.loads(pickled).transform(texts), expected)


def test_a_column_transformer_gets_named_columns(texts):
    columns = make_column_transformer((Vectorizer(**QUICK), ["body"]))
    features = columns.set_output(transform="pandas").fit_transform(pd.DataFrame({"body": texts}))
    assert list(features) == [f"vectorizer__vectorizer{at}" for at in range(8)]


def test_a_grid_search_on_two_processes_finds_the_better_size(texts, labels):
    pipeline = make_pipeline(Vectorizer(**QUICK), LogisticRegression())
    grid = {"vectorizer__dim": np.array([1, 8])}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(texts, labels)
    assert search.best_params_ == {"vectorizer__dim": 8}
    assert search.best_score_ > 0.95


def test_one_string_is_refused_as_scikit_learns_vectorizers_refuse_it():
    with pytest.raises(ValueError, match="Iterable over raw text documents expected"):
        Vectorizer().fit("one text")
