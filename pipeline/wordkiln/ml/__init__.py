"""A drop-in for `pyspark.ml.feature.Word2Vec`. `fit` returns Spark's own `Word2VecModel`."""

from wordkiln import extras

extras.require("pyspark", "wordkiln.ml")

from pyspark.ml.feature import Word2VecModel  # noqa: E402

from wordkiln.ml.estimator import Word2Vec  # noqa: E402

__all__ = ["Word2Vec", "Word2VecModel"]

Word2Vec.__module__ = __name__  # Spark stores the class's path with a saved estimator
