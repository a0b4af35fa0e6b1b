"""Runs wordkiln for the estimator, and hands the vectors to Spark."""

import logging
import uuid
from collections.abc import Mapping
from typing import Any

import numpy as np
from pyspark.ml.feature import Word2VecModel
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from wordkiln.api.arguments import read_settings
from wordkiln.config.sections import FRAME_NAME
from wordkiln.config.settings import Settings
from wordkiln.config.value_types import LARGEST_WINDOW
from wordkiln.engines.base import Engine
from wordkiln.engines.choice import choose_engine
from wordkiln.errors import InputError, NothingToLearnError
from wordkiln.ml.work_folder import work_folder
from wordkiln.text.vocabulary import USUAL_MIN_COUNT
from wordkiln.training.stored_model import DivergenceError
from wordkiln.vectors.embeddings import Embeddings, assemble
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.loading import open_plain
from wordkiln.workflow import runner
from wordkiln.workflow.configuration import build_settings

log = logging.getLogger(__name__)

_SETTING_OF = {
    "vectorSize": "model.dim",
    "minCount": "vocabulary.min_count",
    "windowSize": "model.window",
    "maxIter": "train.epochs",
    "stepSize": "train.learning_rate",
    "numPartitions": "train.replicas",
    "seed": "train.seed",
}
_LIKE_SPARK = {
    "tokenize.lowercase": False,
    "vocabulary.held_out": 0,
    "export.formats": "parquet",
}
_WINDOW = 5  # the param shows this value, so it does not follow the size of the data


def fit_model(
    data: DataFrame, uid: str, given: Mapping[str, Any], defaults: Mapping[str, Any]
) -> Word2VecModel:
    """Train with the `given` params. The model gets the estimator's uid, as in Spark."""
    tokens = _token_lists(data, given)
    values = _settings_of(given)
    try:
        values = _with_sparks_window(values)
        settings = build_settings(values)
        with (
            choose_engine(settings, frame=tokens) as engine,
            work_folder(data.sparkSession, engine) as work,
        ):
            values = {"output.folder": work.run_address} | values
            try:
                vectors = _train(values, engine) if given.get("maxIter") != 0 else None
            except NothingToLearnError as error:
                vectors = None
                log.warning("Word2Vec: the vectors are random, because %s", error.cause)
            vectors = _untrained(tokens, settings) if vectors is None else vectors
            return work.hand_over(vectors, uid, _of_sparks_model(given), _of_sparks_model(defaults))
    except (InputError, DivergenceError) as error:
        raise type(error)(*map(_with_param_names, (error.cause, error.advice))) from None


def _train(values: Mapping[str, Any], engine: Engine) -> Embeddings:
    return open_plain(runner.run("export", build_settings(values), engine).folder)


def _untrained(tokens: DataFrame, settings: Settings) -> Embeddings:
    """Return random vectors, as MLlib does when it has nothing to learn from."""
    min_count = settings.vocabulary.min_count or USUAL_MIN_COUNT
    dim = settings.model.dim
    counts = tokens.select(sql.explode("tokens").alias("word")).groupBy("word").count()
    frequent = counts.filter((sql.col("word") != "") & (sql.col("count") >= min_count))
    if not (words := sorted(row.word for row in frequent.collect())):
        cause = f"no word occurs at least {min_count} times in {FRAME_NAME}"
        raise InputError(cause, "lower vocabulary.min_count")
    random = np.random.default_rng(settings.train.seed)
    initial = random.uniform(-1 / dim, 1 / dim, (len(words), dim))
    return assemble(Lexicon(words), initial.astype(np.float32))


def _token_lists(data: DataFrame, given: Mapping[str, Any]) -> DataFrame:
    if "inputCol" not in given:
        raise InputError("Word2Vec needs an inputCol")
    tokens = data.select(sql.col(given["inputCol"]).alias("tokens"))
    if (kind := tokens.schema[0].dataType.simpleString()) != "array<string>":
        cause = (
            f"the column {given['inputCol']} holds {kind}, and Spark's model needs array<string>"
        )
        raise InputError(cause, "cast it, or split text with a Tokenizer")
    if given.get("outputCol") in data.columns:
        raise InputError(f"the data already has a column {given['outputCol']}", "change outputCol")
    if (longest := given.get("maxSentenceLength")) is None:
        return tokens
    if longest < 1:
        raise InputError(f"maxSentenceLength should be at least 1, not {longest}")
    starts = sql.sequence(
        sql.lit(1), sql.greatest(sql.size("tokens"), sql.lit(1)), sql.lit(longest)
    )
    pieces = sql.transform(starts, lambda start: sql.slice("tokens", start, sql.lit(longest)))
    return tokens.select(sql.explode(pieces).alias("tokens"))


def _settings_of(given: Mapping[str, Any]) -> dict[str, Any]:
    """Translate the estimator's params into settings. They win over its `settings` param."""
    chosen = _read_settings_param(given.get("settings"))
    params = {setting: given[name] for name, setting in _SETTING_OF.items() if name in given}
    params |= {_SETTING_OF[name]: 1 for name in ("minCount", "maxIter") if given.get(name) == 0}
    if given.get("windowSize", 0) > LARGEST_WINDOW:
        params["model.window"] = LARGEST_WINDOW

    defaults = dict(_LIKE_SPARK)
    if "seed" in given:
        params["train.seed"] = given["seed"] % 2**63
        defaults["train.threads"] = 1  # threads race, so only one gives the same vectors again
    if not chosen.get("output.folder"):  # MLlib fits anything, but a version must have learned
        defaults["run.lone_words"] = "allow"

    source = {"input.table": FRAME_NAME, "input.version": uuid.uuid4().hex}
    return defaults | chosen | params | source | {"tokenize.kind": "exact"}


def _read_settings_param(param: Any) -> dict[str, Any]:
    chosen: dict[str, Any] = {}
    for layer in param if isinstance(param, list) else [param]:
        values = read_settings(layer)
        if isinstance(layer, str):  # each fold of a tuning would be published in the file's folder
            values.pop("output.folder", None)
        chosen |= values
    # Spark's model looks up the tokens as they are, so the vocabulary must keep their spelling.
    if chosen.get("tokenize.lowercase") or chosen.get("phrases.enabled"):
        cause = "Spark's model would not find tokens that were lowercased or joined into phrases"
        raise InputError(cause, "do that in an earlier stage of the pipeline")
    return {name: value for name, value in chosen.items() if not name.startswith("input.")}


def _with_sparks_window(values: Mapping[str, Any]) -> dict[str, Any]:
    follows_size = "model.window" in build_settings(values).size_rules
    return {**values, "model.window": _WINDOW} if follows_size else dict(values)


def _of_sparks_model(params: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in params.items() if name != "settings"}


def _with_param_names(text: object) -> str:
    named = str(text)
    for name, setting in _SETTING_OF.items():
        named = named.replace(setting, f"{name} ({setting})")
    return named
