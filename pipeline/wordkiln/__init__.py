"""Word embeddings from large corpora, trained on Spark.

The names in `__all__`, and `wordkiln.cli.run_job`, are the public Python interface.
"""

import importlib
from typing import TYPE_CHECKING, Any

from wordkiln.errors import InputError, UnknownWordError, WordkilnError

if TYPE_CHECKING:
    from wordkiln.vectors.embeddings import Embeddings
    from wordkiln.vectors.loading import load

__version__ = "0.1.0"
__all__ = ["Embeddings", "InputError", "UnknownWordError", "WordkilnError", "load"]

# Imported on first use, so that the Java check runs before anything is installed.
_LAZY = {"Embeddings": "wordkiln.vectors.embeddings", "load": "wordkiln.vectors.loading"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'wordkiln' has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
