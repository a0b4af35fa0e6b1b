"""`wordkiln.ml.Word2Vec` in place of Spark's own."""

import doctest
import inspect
import json
import re
import stat
import tempfile
from pathlib import Path

import numpy as np
import pytest
from pyspark.ml import Pipeline, PipelineModel, feature
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.functions import array_to_vector
from pyspark.ml.tuning import CrossValidator, CrossValidatorModel, ParamGridBuilder
from pyspark.ml.util import JavaMLReader

import wordkiln
from corpora import topic_agreement
from wordkiln.ml import Word2Vec, Word2VecModel
from wordkiln.workflow import runner

pytestmark = pytest.mark.spark

FOLDER_PROPERTY = "spark.wordkiln.folder"
COLUMNS = {"inputCol": "words", "outputCol": "features"}


def lists(session, *rows):
    return session.createDataFrame([(row,) for row in rows], "words array<string>")


def vectors_of(model):
    words, vectors = zip(*model.getVectors().collect(), strict=True)
    return wordkiln.Embeddings(words, np.array(vectors))


def test_the_estimator_has_the_params_defaults_and_accessors_of_sparks_class(session):
    ours, theirs = Word2Vec(), feature.Word2Vec()
    accessors = {name for name in dir(theirs) if re.match("[gs]et[A-Z]", name)}
    assert accessors <= set(dir(ours))
    keywords = [inspect.signature(type(each).__init__).parameters for each in (ours, theirs)]
    assert all(keywords[0][name].default == each.default for name, each in keywords[1].items())
    for param in (each for each in theirs.params if each.name not in ("seed", *COLUMNS)):
        assert ours.getOrDefault(param.name) == theirs.getOrDefault(param)
        name = param.name[0].upper() + param.name[1:]
        assert getattr(getattr(Word2Vec(), f"set{name}")(7), f"get{name}")() == 7


def test_the_example_in_sparks_own_docstring_runs(session, tmp_path):
    """Its numbers come from MLlib's random draws, so only the outputs without any are compared."""
    names = {"Word2Vec": Word2Vec, "Word2VecModel": Word2VecModel}
    names |= {"spark": session, "temp_path": str(tmp_path)}
    example = doctest.DocTestParser().get_doctest(feature.Word2Vec.__doc__, names, "api", None, 0)

    class Checker(doctest.OutputChecker):
        def check_output(self, want, got, flags):
            return bool(re.search(r"\d\.\d", want)) or super().check_output(want, got, flags)

    failed, tried = doctest.DocTestRunner(Checker(), optionflags=doctest.ELLIPSIS).run(example)
    assert (failed, tried > 20) == (0, True)


def test_a_tiny_input_keeps_every_token_as_it_is_and_a_seed_repeats(session):
    rows = [["Cat", "cat", "café", "a+b"], ["New York", "cat", None, ""], [], ["alone"]]
    data, estimator = lists(session, *rows), Word2Vec(vectorSize=3, minCount=0, seed=-7, **COLUMNS)
    model = estimator.fit(data)
    vectors = vectors_of(model)
    assert (type(model), model.uid) == (feature.Word2VecModel, estimator.uid)
    assert sorted(vectors) == ["Cat", "New York", "a+b", "alone", "cafe\u0301", "cat"]
    assert np.array_equal(vectors_of(estimator.fit(data)).vectors, vectors.vectors)


@pytest.mark.parametrize(
    ("rows", "params"),
    [
        (["aaa"], {}),
        (["a", "b"], {}),
        (["a", "b", "cd", "e"], {"windowSize": 2000}),
        (["ab"], {"maxIter": 0}),
    ],
)
def test_input_with_little_or_nothing_to_learn_fits_as_in_mllib(session, tmp_path, rows, params):
    (file := tmp_path / "run.toml").write_text(f"output.folder = '{tmp_path}/production'")
    data = lists(session, *map(list, rows)).coalesce(1)
    estimator = Word2Vec(inputCol="words", minCount=1, vectorSize=2, settings=file, **params)
    model = estimator.fit(data)
    assert sorted(vectors_of(model)) == sorted(set("".join(rows)))
    assert model.transform(data).columns == ["words", estimator.getOutputCol()]
    assert not (tmp_path / "production").exists()


def test_params_and_settings_reach_the_run_and_embed_can_equal_sparks_model(
    session, topics, output, tmp_path
):
    data = session.read.text(str(topics)).selectExpr("split(value, ' ') AS words")
    params = {"vectorSize": 8, "windowSize": 3, "maxIter": 2, "stepSize": 0.04, "minCount": 2}
    own = {"output.folder": output, "model": {"dim": 99, "negatives": 3}}
    session.conf.set(FOLDER_PROPERTY, str(work := tmp_path / "a b%20"))
    try:
        model = Word2Vec(
            numPartitions=2, maxSentenceLength=5, settings=own, **params, **COLUMNS
        ).fit(data)
    finally:
        session.conf.unset(FOLDER_PROPERTY)
    (version,) = output.glob("versions/*")
    used = json.loads((version / "settings.json").read_text())
    assert [used["model"][key] for key in ("dim", "window", "negatives")] == [8, 3, 3]
    assert [used["train"][key] for key in ("epochs", "learning_rate", "replicas")] == [2, 0.04, 2]
    stages = json.loads((version / "inputs.json").read_text())["stages"]
    assert (stages["tokenize"]["counts"]["lines"], used["vocabulary"]["min_count"]) == (9000, 2)
    assert (model.getVectorSize(), model.getMaxIter(), [*work.iterdir()]) == (8, 2, [])
    assert topic_agreement(vectors_of(model)) > 0.95

    texts = lists(session, ["t0w1", "unknown", "", "t1w1"], ["unknown"], [])
    both = wordkiln.embed(model.transform(texts), output, "words", unknown="zero")
    rows = np.array(both.select("features", array_to_vector("vector")).collect())
    assert rows[0, 0].any()
    np.testing.assert_allclose(rows[:, 0], rows[:, 1], atol=1e-6)


@pytest.mark.integration
def test_a_pipeline_is_tuned_in_parallel_saved_and_loaded(session, topics, tmp_path):
    lines = topics.read_text().splitlines()[:300]
    rows = [(line, float(line.count("t0") > 6)) for line in lines]
    data = session.createDataFrame(rows, "text string, label double").coalesce(1)
    vectors = Word2Vec(settings={"train.epochs": 10}, **COLUMNS)
    stages = [feature.Tokenizer(inputCol="text", outputCol="words"), vectors]
    tuner = CrossValidator(
        estimator=Pipeline(stages=[*stages, LogisticRegression(maxIter=2)]),
        estimatorParamMaps=ParamGridBuilder().addGrid(vectors.vectorSize, [6, 8]).build(),
        evaluator=BinaryClassificationEvaluator(),
        numFolds=2,
        parallelism=2,
    )
    tuned = tuner.fit(data)
    assert min(tuned.avgMetrics) > 0.95
    tuned.save(str(tmp_path / "tuned"))

    loaded = CrossValidatorModel.load(str(tmp_path / "tuned"))
    assert loaded.getEstimator().getStages()[1].getSettings() == {"train.epochs": 10}
    assert not loaded.getEstimator().getStages()[1].isSet("maxIter")
    best = str(tmp_path / "tuned" / "bestModel")
    assert PipelineModel.load(best).transform(data).head(3) == tuned.transform(data).head(3)
    assert len(session._jvm.org.apache.spark.ml.PipelineModel.load(best).stages()) == 3  # in Scala


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"inputCol": "text"}, "holds string, and Spark's model needs array<string>"),
        ({}, r"no word occurs at least 5 times.*lower minCount"),
        ({"vectorSize": 0}, r"vectorSize \(model.dim\) should be"),
        ({"settings": {"tokenize.lowercase": True}}, "earlier stage"),
        ({"settings": {"model.dimm": 3}}, "did you mean"),
    ],
)
def test_a_mistake_is_named_in_the_terms_of_the_estimator(session, params, message):
    data = session.createDataFrame([("a b", ["a", "b"])], "text string, words array<string>")
    with pytest.raises(wordkiln.InputError, match=message):
        Word2Vec(**COLUMNS | params).fit(data)


@pytest.fixture
def tiny_fit(session):
    data = lists(session, ["a", "b"], ["b", "c"]).coalesce(1)
    return lambda: Word2Vec(vectorSize=2, minCount=1, maxIter=1, **COLUMNS).fit(data)


@pytest.fixture
def set_folder(session):
    yield lambda address: session.conf.set(FOLDER_PROPERTY, str(address))
    session.conf.unset(FOLDER_PROPERTY)


def test_a_folder_that_spark_cannot_read_is_refused_before_training(
    tiny_fit, set_folder, store, monkeypatch
):
    """PySpark comes without the classes for s3a://."""
    monkeypatch.setattr(runner, "run", lambda *_: pytest.fail("it trained"))
    set_folder("s3a://bucket/tmp")
    with pytest.raises(wordkiln.InputError, match=r"Spark cannot read .*S3AFileSystem"):
        tiny_fit()
    assert [key for key in store.objects if not key.endswith("/")] == []


def test_a_folder_with_an_endpoint_that_spark_would_drop_is_refused(tiny_fit, set_folder, store):
    set_folder(store.address("tmp"))
    with pytest.raises(wordkiln.InputError, match="Spark ignores the options"):
        tiny_fit()
    assert store.traffic == []


def test_a_model_that_spark_fails_to_load_is_kept_without_the_text(
    tiny_fit, set_folder, tmp_path, monkeypatch
):
    load = JavaMLReader.load
    set_folder(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(JavaMLReader, "load", lambda reader, path: load(reader, f"{path}-gone"))
        with pytest.raises(wordkiln.WordkilnError, match="is kept in") as raised:
            tiny_fit()

    (kept,) = tmp_path.glob("wordkiln-*/*")
    assert str(kept) in str(raised.value)
    assert sorted(vectors_of(Word2VecModel.load(str(kept)))) == ["a", "b", "c"]


@pytest.mark.parametrize("is_named", [False, True])
def test_other_users_cannot_enter_the_folder_that_holds_the_text(
    tiny_fit, set_folder, tmp_path, monkeypatch, is_named
):
    def stop_at_training(_, settings, __):
        Path(settings.output.folder).mkdir(parents=True, exist_ok=True)
        raise InterruptedError(stat.S_IMODE(Path(settings.output.folder).parent.stat().st_mode))

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(runner, "run", stop_at_training)
    if is_named:
        set_folder(tmp_path / "new")
    with pytest.raises(InterruptedError) as raised:
        tiny_fit()
    assert raised.value.args == (0o700,)
    assert list(tmp_path.glob("**/wordkiln-*")) == []


def test_a_fit_publishes_no_version_whose_words_mostly_learned_nothing(session, output):
    data = lists(session, ["a", "b"], *([word] for word in "cdefg")).coalesce(1)
    with pytest.raises(wordkiln.InputError, match="never stand beside"):
        Word2Vec(minCount=1, settings={"output.folder": output}, **COLUMNS).fit(data)
    assert not list(output.glob("versions/*"))


def test_an_unset_min_count_is_five_as_its_getter_says(session):
    rows = [(["a", "b", "c"],)] * 5 + [(["a", "rare"],)] * 4
    estimator = Word2Vec(vectorSize=4, inputCol="tokens")
    model = estimator.fit(session.createDataFrame(rows, "tokens array<string>"))
    assert {row.word for row in model.getVectors().collect()} == {"a", "b", "c"}
