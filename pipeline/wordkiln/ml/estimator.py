"""The estimator's params. Their names, getters and defaults are those of Spark's own."""

import json
import os
from typing import Any, Self

from pyspark import keyword_only
from pyspark.ml import Estimator
from pyspark.ml.feature import Word2VecModel
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import HasInputCol, HasMaxIter, HasOutputCol, HasSeed, HasStepSize
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame

from wordkiln.api.arguments import GivenSettings
from wordkiln.ml.fitting import fit_model


def _integer(name: str, meaning: str) -> Param[int]:
    return Param(Params._dummy(), name, meaning, TypeConverters.toInt)


def _as_json(settings: Any) -> Any:
    """Spark saves params as JSON."""
    return json.loads(json.dumps(settings, default=os.fspath))


class Word2Vec(
    Estimator[Word2VecModel],
    HasStepSize,
    HasMaxIter,
    HasSeed,
    HasInputCol,
    HasOutputCol,
    DefaultParamsReadable["Word2Vec"],
    DefaultParamsWritable,
):
    """Trains word vectors on a column of token lists, with wordkiln's kernels.

    A param that is not set takes wordkiln's default, although its getter gives Spark's.
    On a cluster, the Spark property `spark.wordkiln.folder` must name a shared folder to work in.
    """

    _input_kwargs: dict[str, Any]

    vectorSize = _integer("vectorSize", "the number of dimensions of a vector")
    minCount = _integer("minCount", "words that occur fewer times get no vector")
    numPartitions = _integer("numPartitions", "the number of replicas; if unset, one an executor")
    maxIter = _integer("maxIter", "the number of epochs; if unset, it follows the size of the data")
    stepSize: Param[float] = Param(
        Params._dummy(), "stepSize", "the learning rate; if unset, 0.05", TypeConverters.toFloat
    )
    windowSize = _integer("windowSize", "the largest distance between a word and its context")
    maxSentenceLength = _integer("maxSentenceLength", "a longer list is split; if unset, at 10,000")
    settings: Param[Any] = Param(
        Params._dummy(),
        "settings",
        "wordkiln's settings: a dictionary by dotted name, a settings file, or a list of those",
        _as_json,
    )

    @keyword_only
    def __init__(
        self,
        *,
        vectorSize: int = 100,
        minCount: int = 5,
        numPartitions: int = 1,
        stepSize: float = 0.025,
        maxIter: int = 1,
        seed: int | None = None,
        inputCol: str | None = None,
        outputCol: str | None = None,
        windowSize: int = 5,
        maxSentenceLength: int = 1000,
        settings: GivenSettings = None,
    ) -> None:
        super().__init__()
        self._setDefault(vectorSize=100, minCount=5, numPartitions=1, stepSize=0.025, maxIter=1)
        self._setDefault(windowSize=5, maxSentenceLength=1000, settings={})
        self.setParams(**self._input_kwargs)

    def setParams(self, **params: Any) -> Self:
        """Set any of the params that the constructor takes."""
        if unknown := [name for name in params if not self.hasParam(name)]:
            raise TypeError(f"setParams() got an unexpected keyword argument {unknown[0]!r}")
        return self._set(**{name: value for name, value in params.items() if value is not None})

    def _fit(self, dataset: DataFrame) -> Word2VecModel:
        given = {p.name: self.getOrDefault(p) for p in self.params if self.isSet(p)}
        defaults = {p.name: self._defaultParamMap[p] for p in self.params if self.hasDefault(p)}
        given["outputCol"] = self.getOutputCol()  # a loaded model would make up its own default
        return fit_model(dataset, self.uid, given, defaults)

    def getVectorSize(self) -> int:
        return self.getOrDefault(self.vectorSize)

    def getMinCount(self) -> int:
        return self.getOrDefault(self.minCount)

    def getNumPartitions(self) -> int:
        return self.getOrDefault(self.numPartitions)

    def getWindowSize(self) -> int:
        return self.getOrDefault(self.windowSize)

    def getMaxSentenceLength(self) -> int:
        return self.getOrDefault(self.maxSentenceLength)

    def getSettings(self) -> Any:
        return self.getOrDefault(self.settings)

    def setVectorSize(self, value: int) -> Self:
        return self._set(vectorSize=value)

    def setMinCount(self, value: int) -> Self:
        return self._set(minCount=value)

    def setNumPartitions(self, value: int) -> Self:
        return self._set(numPartitions=value)

    def setWindowSize(self, value: int) -> Self:
        return self._set(windowSize=value)

    def setMaxSentenceLength(self, value: int) -> Self:
        return self._set(maxSentenceLength=value)

    def setSettings(self, value: GivenSettings) -> Self:
        return self._set(settings=value)

    def setStepSize(self, value: float) -> Self:
        return self._set(stepSize=value)

    def setMaxIter(self, value: int) -> Self:
        return self._set(maxIter=value)

    def setSeed(self, value: int) -> Self:
        return self._set(seed=value)

    def setInputCol(self, value: str) -> Self:
        return self._set(inputCol=value)

    def setOutputCol(self, value: str) -> Self:
        return self._set(outputCol=value)
