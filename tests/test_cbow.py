from typing import ClassVar

from contract import QuickContract


class TestNegative(QuickContract):
    settings: ClassVar = {"model.kind": "cbow"}


class TestHierarchical(QuickContract):
    settings: ClassVar = {"model.kind": "cbow", "model.loss": "hierarchical"}


class TestSoftmax(QuickContract):
    settings: ClassVar = {"model.kind": "cbow", "model.loss": "softmax"}


class TestStoredPairs(QuickContract):
    settings: ClassVar = {"model.kind": "cbow", "pairs.stored": True, "pairs.draws": 2}
