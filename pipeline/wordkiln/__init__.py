"""Word embeddings from large corpora, trained on one machine or on Spark.

The public interface is the names in `__all__`, those of `wordkiln.ml`, `wordkiln.sklearn` and
`wordkiln.fasttext`, and `wordkiln.cli.run_job`.
"""

import importlib
from typing import TYPE_CHECKING, Any

from wordkiln.errors import InputError, RefusedError, UnknownWordError, WordkilnError
from wordkiln.release import __version__ as __version__

if TYPE_CHECKING:
    from wordkiln.api.dataframes import classify, embed
    from wordkiln.api.folder import OutputFolder
    from wordkiln.api.jobs import classify_all, clean, embed_all, knn, recommend_all
    from wordkiln.api.training import train, train_classifier
    from wordkiln.evaluation.api import compare, evaluate
    from wordkiln.evaluation.transforms import align, debias
    from wordkiln.models.classifier.classifier import Classifier, load_classifier
    from wordkiln.models.doc2vec.documents import Documents, load_documents
    from wordkiln.models.language.language_model import LanguageModel, load_language_model
    from wordkiln.report.api import write_report
    from wordkiln.vectors.embeddings import Embeddings
    from wordkiln.vectors.encoders.encoder import Encoder, load_encoder
    from wordkiln.vectors.loading import load
    from wordkiln.workflow.run_result import RunResult

__all__ = [
    "Classifier",
    "Documents",
    "Embeddings",
    "Encoder",
    "InputError",
    "LanguageModel",
    "OutputFolder",
    "RefusedError",
    "RunResult",
    "UnknownWordError",
    "WordkilnError",
    "align",
    "classify",
    "classify_all",
    "clean",
    "compare",
    "debias",
    "embed",
    "embed_all",
    "evaluate",
    "knn",
    "load",
    "load_classifier",
    "load_documents",
    "load_encoder",
    "load_language_model",
    "recommend_all",
    "train",
    "train_classifier",
    "write_report",
]

# These names are imported on first use, because `make` checks Java before NumPy is installed.
_LAZY = {
    "api.dataframes": ("classify", "embed"),
    "api.folder": ("OutputFolder",),
    "api.jobs": ("classify_all", "clean", "embed_all", "knn", "recommend_all"),
    "api.training": ("train", "train_classifier"),
    "evaluation.api": ("compare", "evaluate"),
    "evaluation.transforms": ("align", "debias"),
    "models.classifier.classifier": ("Classifier", "load_classifier"),
    "models.doc2vec.documents": ("Documents", "load_documents"),
    "models.language.language_model": ("LanguageModel", "load_language_model"),
    "report.api": ("write_report",),
    "vectors.embeddings": ("Embeddings",),
    "vectors.encoders.encoder": ("Encoder", "load_encoder"),
    "vectors.loading": ("load",),
    "workflow.run_result": ("RunResult",),
}


def __getattr__(name: str) -> Any:
    for module, names in _LAZY.items():
        if name in names:
            return getattr(importlib.import_module(f"wordkiln.{module}"), name)
    raise AttributeError(f"module 'wordkiln' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
