"""The losses of the predictive models, by their names in `model.loss`."""

from wordkiln.models.losses.base import Output
from wordkiln.models.losses.logistic import HierarchicalSoftmax, NegativeSampling
from wordkiln.models.losses.softmax import Softmax

LOSSES: dict[str, type[Output]] = {
    "negative": NegativeSampling,
    "hierarchical": HierarchicalSoftmax,
    "softmax": Softmax,
}
