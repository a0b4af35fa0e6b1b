"""The optional packages, and the message for one that is missing."""

from importlib.util import find_spec

from wordkiln.errors import InputError

# Each optional module, with the extra that installs it.
_EXTRA_OF = {
    "bm25s": "evaluation",
    "deltalake": "delta",
    "faiss": "faiss",
    "gensim": "gensim",
    "grpc": "connect",
    "huggingface_hub": "hub",
    "pandas": "spark",
    "pyspark": "spark",
    "sentence_transformers": "transformers",
    "sklearn": "evaluation",
    "tokenizers": "wordpiece",
    "torch": "transformers",
}
# The small extras that tasks may need. `wordkiln pack` takes what is installed of them.
TASK_EXTRAS = sorted(set(_EXTRA_OF.values()) - {"connect", "delta", "gensim", "transformers"})


class MissingExtraError(InputError, ModuleNotFoundError):
    """An optional package is not installed. `except ImportError` catches this too."""


def is_installed(module: str) -> bool:
    return find_spec(module) is not None


def require(module: str, feature: str) -> None:
    """Call before importing an optional module. `feature` is what the user asked for."""
    if not is_installed(module):
        advice = f"run: pip install 'wordkiln[{_EXTRA_OF[module]}]'"
        raise MissingExtraError(f"{feature} needs the package {module}", advice)
