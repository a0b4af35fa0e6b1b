from typing import ClassVar

from contract import ModelContract


class TestNegative(ModelContract):
    settings: ClassVar = {"model.kind": "cbow"}


class TestHierarchical(ModelContract):
    settings: ClassVar = {"model.kind": "cbow", "model.loss": "hierarchical"}


class TestSoftmax(ModelContract):
    settings: ClassVar = {"model.kind": "cbow", "model.loss": "softmax"}


class TestStoredPairs(ModelContract):
    settings: ClassVar = {"model.kind": "cbow", "pairs.stored": True, "pairs.draws": 2}
