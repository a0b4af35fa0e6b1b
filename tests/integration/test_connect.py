"""A client that has only a Spark Connect session."""

import os
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
from pyspark.sql.connect.session import SparkSession
from servers import connect_server

import wordkiln
from corpora import EVENTS, SMALL, topic_agreement, write_events
from engine_contract import MODELS, EngineContract, require_the_bytes_of_one_core
from wordkiln.engines.choice import choose_engine
from wordkiln.ml import Word2Vec
from wordkiln.workflow.configuration import build_settings

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with connect_server(tmp_path_factory.mktemp("connect")) as address:
        yield address


@pytest.fixture(scope="module")
def session(server):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")
        with SparkSession.builder.remote(server).create() as started:
            yield started


@pytest.fixture
def engine(session):
    with choose_engine(build_settings({})) as chosen:
        assert chosen.start() is session
        yield chosen


class TestConnect(EngineContract):
    pass


@pytest.mark.parametrize(
    "kind",
    [pytest.param(kind, marks=pytest.mark.full if kind != "glove" else ()) for kind in MODELS],
)
def test_connect_gives_the_bytes_of_the_embedded_engine(run, engine, tmp_path, kind):
    require_the_bytes_of_one_core(run, engine, tmp_path, kind)


def test_a_dataframe_is_trained_on_and_given_vectors(session, topics, output):
    lines = session.read.text(str(topics)).repartition(3).selectExpr("value AS `my.text`")
    settings = {"model.dim": 16, "model.subsample": 0, "train.epochs": 2}
    vectors = wordkiln.train(lines, output=output, settings=settings)
    assert topic_agreement(vectors) > 0.95

    texts = session.createDataFrame([("t0w1 t1w2",), ("unknown",)], "text string")
    for source in (vectors, output):
        found = [row.vector for row in wordkiln.embed(texts, source).collect()]
        assert found == [vectors.embed("t0w1 t1w2").tolist(), None]


def test_the_estimator_and_a_dataframe_of_events(session, output, tmp_path):
    events = session.read.csv(str(write_events(tmp_path / "events.csv")), header=True)
    wordkiln.OutputFolder(output).run(events, EVENTS | {"model.dim": 16, "model.subsample": 0})
    assert {item for item, _ in wordkiln.load(output).recommend("i7", 2)} == {"i6", "i8"}

    session.conf.set("spark.wordkiln.folder", str(tmp_path / "work"))
    lists = session.createDataFrame([(["a", "b", "c"],)], "words array<string>")
    model = Word2Vec(vectorSize=3, minCount=1, inputCol="words", outputCol="vector").fit(lists)
    assert len(model.transform(lists).head().vector) == 3


def test_the_commands_need_only_the_servers_address(server, session, topics, output, tmp_path):
    def command(*arguments):
        client = {"SPARK_REMOTE": server, "PATH": "", "HOME": os.environ["HOME"]}  # without Java
        program = [sys.executable, "-m", "wordkiln", *arguments]
        return subprocess.run(program, env=client, capture_output=True, text=True)

    session.sql("CREATE GLOBAL TEMP VIEW texts AS SELECT 't0w1 t1w2' AS text")
    for arguments in [
        ["run", "--input", topics, "--output", output, *(f"--set={each}" for each in SMALL)],
        ["embed", output, "--set=input.table=global_temp.texts", "--output", tmp_path / "rows"],
        ["knn", output, "--top=1", "--output", tmp_path / "knn"],
    ]:
        done = command(*arguments)
        assert done.returncode == 0, done.stderr
        assert "engine: Spark Connect" in done.stderr

    vectors = wordkiln.load(output)
    (row,) = pq.read_table(tmp_path / "rows").to_pylist()
    assert np.array_equal(row["vector"], vectors.embed("t0w1 t1w2"))
    nearest = pq.read_table(tmp_path / "knn")["neighbor"].to_pylist()
    assert nearest == [vectors.most_similar(word, 1)[0][0] for word in vectors]
