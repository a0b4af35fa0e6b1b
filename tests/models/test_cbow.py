from typing import ClassVar

from contract import ModelContract


class TestCbowWithNegativeSampling(ModelContract):
    settings: ClassVar = {"model.kind": "cbow"}


class TestCbowWithHierarchicalSoftmax(ModelContract):
    settings: ClassVar = {"model.kind": "cbow", "model.loss": "hierarchical"}


class TestCbowWithExactSoftmax(ModelContract):
    settings: ClassVar = {"model.kind": "cbow", "model.loss": "softmax"}


class TestCbowOnStoredPairs(ModelContract):
    settings: ClassVar = {"model.kind": "cbow", "pairs.stored": True, "pairs.draws": 2}
