"""Text classification on averaged word vectors, with TF-IDF features as the baseline."""

import warnings
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from wordkiln.arrays import Counts, Doubles
from wordkiln.evaluation.vectors_under_test import Answers, Test, VectorsUnderTest, coverage

_HIDDEN_UNITS = 128
_EARLY_STOPPING_FROM = 500  # with fewer examples, none can be spared for validation

Examples = list[tuple[str, str]]  # a label and a text


@dataclass(frozen=True)
class ClassificationSet(Test):
    training: Examples
    test: Examples

    def answer(self, tested: VectorsUnderTest) -> Answers:
        """A text with no known word is classified as a zero vector, and lowers the coverage."""
        from sklearn.exceptions import ConvergenceWarning  # imported late because it is slow
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.linear_model import LogisticRegression
        from sklearn.neural_network import MLPClassifier
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        labels, texts = zip(*self.training, strict=True)
        test_labels, test_texts = zip(*self.test, strict=True)
        features, _ = tested.embed(texts)
        test_features, known = tested.embed(test_texts)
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

        def is_right(transform: Any, classifier: Any, inputs: Any, test_inputs: Any) -> Doubles:
            model = make_pipeline(transform, classifier)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model.fit(inputs, [classes[label] for label in labels])
            wanted = [classes.get(label, -1) for label in test_labels]
            return np.asarray(model.predict(test_inputs) == wanted, np.float64)

        linear = partial(LogisticRegression, max_iter=300)
        terms = {
            "accuracy": is_right(StandardScaler(), linear(), features, test_features),
            "accuracy_network": is_right(StandardScaler(), network, features, test_features),
            "accuracy_tfidf": is_right(tfidf, linear(C=10), texts, test_texts),
        }

        def scores(places: Counts) -> dict[str, Any]:
            means = {name: float(values[places].mean()) for name, values in terms.items()}
            how = {"activation": activation, "weighting": tested.weighting}
            return means | coverage(int(known[places].sum()), len(known)) | how

        return Answers("accuracy", np.arange(len(known)), scores, terms["accuracy"].take)
