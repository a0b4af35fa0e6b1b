"""Text classification on averaged word vectors, with TF-IDF features as the baseline."""

import warnings
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

from wordkiln.evaluation.vectors_under_test import VectorsUnderTest, coverage

_HIDDEN_UNITS = 128
_EARLY_STOPPING_FROM = 500  # with fewer examples, none can be spared for validation

Examples = list[tuple[str, str]]  # a label and a text


@dataclass(frozen=True)
class ClassificationSet:
    training: Examples
    test: Examples

    def score(self, tested: VectorsUnderTest) -> dict[str, Any]:
        """A text with no known word is classified as a zero vector, and lowers the coverage."""
        from sklearn.exceptions import ConvergenceWarning  # imported late because it is slow
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.linear_model import LogisticRegression
        from sklearn.neural_network import MLPClassifier
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        labels, texts = zip(*self.training, strict=True)
        test_labels, test_texts = zip(*self.test, strict=True)
        (features, _), (test_features, known) = tested.embed(texts), tested.embed(test_texts)
        activation = tested.settings.activation
        can_validate = len(labels) >= _EARLY_STOPPING_FROM and min(Counter(labels).values()) > 1
        network = MLPClassifier(
            (_HIDDEN_UNITS,),
            activation="logistic" if activation == "sigmoid" else activation,
            early_stopping=can_validate,
            random_state=0,
        )
        tfidf = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", sublinear_tf=True)
        classes = {label: number for number, label in enumerate(sorted(set(labels)))}

        def accuracy(transform: Any, classifier: Any, inputs: Any, test_inputs: Any) -> float:
            model = make_pipeline(transform, classifier)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model.fit(inputs, [classes[label] for label in labels])
            return float(model.score(test_inputs, [classes.get(each, -1) for each in test_labels]))

        linear = partial(LogisticRegression, max_iter=300)
        return {
            "accuracy": accuracy(StandardScaler(), linear(), features, test_features),
            "accuracy_network": accuracy(StandardScaler(), network, features, test_features),
            "accuracy_tfidf": accuracy(tfidf, linear(C=10), texts, test_texts),
            **coverage(int(known.sum()), len(test_texts)),
            "activation": activation,
            "weighting": tested.weighting,
        }
