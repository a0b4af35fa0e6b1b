"""Fits one Spark ML pipeline with MLlib's Word2Vec and with wordkiln's. Only the import differs.

The pipeline tokenizes the corpus and trains vectors. A logistic regression on its output then
classifies labelled texts. Each side runs in a process of its own, with no kernel compiled.
"""

import argparse
import importlib
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import psutil
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import RegexTokenizer
from pyspark.sql import SparkSession, functions

import wordkiln
from harness import CORES, make_parser, print_pairs, read_options, scores_of
from measure import measure
from wordkiln.evaluation.datasets.classification import read_classification
from wordkiln.storage.location import Location

MODULES = {"wordkiln": "wordkiln.ml", "MLlib": "pyspark.ml.feature"}


def accuracy(spark: SparkSession, fitted: PipelineModel, files: list[str]) -> float:
    texts = read_classification(*map(Location.parse, files))
    classes = sorted({label for label, _ in texts.training + texts.test})
    training, test = (
        fitted.transform(
            spark.createDataFrame(
                [(classes.index(label), text) for label, text in rows], "label int, value string"
            )
        ).cache()
        for rows in (texts.training, texts.test)
    )
    predicted = LogisticRegression(regParam=1e-3).fit(training).transform(test)
    return predicted.filter("label = prediction").count() / len(texts.test)


def fit_and_score(options: argparse.Namespace) -> dict[str, float | None]:
    memory = f"{psutil.virtual_memory().total // 3 >> 20}m"
    builder = SparkSession.builder.master(f"local[{CORES}]").config("spark.driver.memory", memory)
    builder.config("spark.ui.enabled", "false").config("spark.log.level", "ERROR")
    with builder.config("spark.driver.host", "127.0.0.1").getOrCreate() as spark:
        params = {name: json.loads(value) for name, value in (p.split("=") for p in options.param)}
        estimator = importlib.import_module(options.module).Word2Vec
        tokenizer = RegexTokenizer(inputCol="value", outputCol="words", pattern=r"[^\p{L}\p{N}]+")
        pipeline = Pipeline(
            stages=[tokenizer, estimator(inputCol="words", outputCol="features", **params)]
        )
        corpus, started = spark.read.text(options.corpus), time.perf_counter()
        fitted = pipeline.fit(corpus)
        found: dict[str, float | None] = {"fit, s": time.perf_counter() - started}

        # Analogies are scored among the most frequent words, and Spark keeps no order.
        words = tokenizer.transform(corpus).select(functions.explode("words").alias("word"))
        counted = fitted.stages[1].getVectors().join(words.groupBy("word").count(), "word")
        rows = counted.orderBy(functions.desc("count"), "word").collect()
        vectors = wordkiln.Embeddings(
            [row.word for row in rows], [row.vector.toArray() for row in rows]
        )
        found |= scores_of(vectors, read_options(options)[1])
        for files in options.classification:
            found[Path(files[0]).stem] = accuracy(spark, fitted, files)
    return found


def in_own_process(module: str) -> dict[str, float | None]:
    with tempfile.TemporaryDirectory(prefix="wordkiln-bench-") as kernels:
        variables = {"NUMBA_CACHE_DIR": kernels, "PYSPARK_PYTHON": sys.executable}
        environment = os.environ | variables | {"SPARK_LOCAL_IP": "127.0.0.1"}
        job = measure([sys.executable, *sys.argv, "--module", module], environment)
    return json.loads(job.text.splitlines()[-1])


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("--classification", nargs=2, action="append", default=[], metavar="FILE")
    parser.add_argument("--param", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--module", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.module:
        print(json.dumps(fit_and_score(options)))
    else:
        ours, theirs = map(in_own_process, MODULES.values())
        print_pairs(*MODULES, {name: (ours[name], theirs[name]) for name in ours})
