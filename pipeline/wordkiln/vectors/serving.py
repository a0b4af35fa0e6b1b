"""The interface between a family's `serve.py` and the code that opens a model.

A family that needs more than plain word vectors has a module `serve.py` in its package, with one
function. It gets a `SavedModel`, and returns a `Serving` with the fields that the family needs:

    def serve(model: SavedModel) -> Serving:
        boosts = np.array(json.loads(model.read_file("boosts.json")), np.float32)
        return Serving(text_vector=partial(_boosted_mean, boosts))

    def _boosted_mean(boosts: Floats, tokens: KnownTokens) -> Floats:
        return np.average(tokens.vectors, axis=0, weights=tokens.weights * boosts[tokens.rows])

`load`, the batch jobs, the evaluation and sweeps all open a model this way. Vectors are sent to
Spark's workers, so what `serve` returns must pickle: use classes and `partial`, not closures.
So that loading stays light, `serve.py` imports neither Spark, `training` nor, at its top, Numba.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wordkiln.arrays import Counts, Floats, Ids
from wordkiln.families import import_serve
from wordkiln.storage.row_blocks import RowBlocks
from wordkiln.text.analyser import Analyser
from wordkiln.text.subwords import Ngrams
from wordkiln.text.token_block import TokenBlock
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.vectors.prediction import NoPredictionError, Predictor
from wordkiln.vectors.revisits import REVISITS_FILE, Revisits


class SavedModel(ABC):
    """What a run has stored: a version, or a model that a sweep scores before any export.

    Each method reads when it is called, and refuses a damaged file. A version may be deleted after
    it was loaded, so read small things in `serve` itself, and only large ones later.
    """

    @property
    @abstractmethod
    def settings(self) -> Mapping[str, Mapping[str, Any]]:
        """The run's settings by section, as in `settings["model"]["dim"]`."""

    @property
    def metrics(self) -> Mapping[str, Any]:
        """What the export measured. It is empty before the export."""
        return {}

    @property
    def kind(self) -> str:
        return str(self.settings["model"]["kind"])

    @abstractmethod
    def vocabulary(self) -> Vocabulary:
        """Read the trained words and their counts, in the order of their rows."""

    @abstractmethod
    def weights(self, table: str) -> RowBlocks:
        """Open one of a trained model's `tables()`. Unlike the vectors, it is not levelled."""

    @abstractmethod
    def holds(self, name: str) -> bool:
        """Whether it has this one of the stages' `version_files`."""

    @abstractmethod
    def read_file(self, name: str) -> bytes:
        """Read a file that one of the model's stages lists in `Stage.version_files`."""

    @abstractmethod
    def ngram_buckets(self) -> tuple[Ngrams, Ids] | None:
        """Return what `Model.subwords` gave: the n-grams, and the buckets that have a row."""

    def hold(self, name: str, read: Callable[[], RowBlocks]) -> Floats:
        """Return a large matrix with a row a word. It is mapped if the vectors are mapped."""
        return read().whole()


class Composer(Protocol):
    """Makes vectors for words that have no row."""

    def compose(self, words: Sequence[str]) -> Floats:
        """Return a row for each word, with zeros for one that stays unknown."""

    def transformed(self, linear: Callable[[Floats], Floats]) -> Self:
        """Follow a linear map of the word vectors, for `align` and `debias`."""

    def normalized(self) -> Self:
        """Return a composer of unit vectors, for word vectors that have unit length."""


class KnownTokens(NamedTuple):
    """The tokens of one text that have a vector, in order. There is at least one."""

    words: list[str]
    rows: Counts  # -1 for a word that the `Composer` made
    vectors: Floats
    weights: Floats  # by the caller's weighting; all are 1 for `mean`


class ContextModel(Protocol):
    """Gives each token a vector that depends on its line."""

    @property
    def dim(self) -> int: ...

    def loaded(self) -> Self:
        """Read all weights now, because the version may be deleted later."""

    def knows(self, spellings: pa.StringArray) -> NDArray[np.bool_]:
        """Mark the spellings that count towards a text's vector."""

    def token_vectors(self, block: TokenBlock) -> Floats:
        """Return a row for each token of the block."""

    def add_up(self, block: TokenBlock, weights: Floats, offsets: Ids) -> Floats:
        """Sum the tokens' vectors of each text between two offsets. A spelling has a weight."""


class LabelScorer(Protocol):
    """A classifier, as tests ask it."""

    @property
    def labels(self) -> Sequence[str]: ...

    @property
    def is_multi_label(self) -> bool: ...

    def probabilities(self, texts: pa.Array) -> Floats:
        """Return a row for each text, and a column for each label."""


@dataclass(frozen=True)
class Serving:
    """What a model can do besides looking up its words. The defaults give plain vectors."""

    # Vectors for unknown words. By default they come from the version's n-grams, if it has any.
    composer: Composer | None = None
    # A text's vector, as wide as a word's. By default it is the weighted mean of its tokens'.
    text_vector: Callable[[KnownTokens], Floats] | None = None
    # Given a layer or None, the model behind `load_encoder`. Jobs and tests embed texts with it.
    context_model: Callable[[int | None], ContextModel] | None = None
    # Reads the model behind `recommend`. It is called once, on first use.
    read_predictor: Callable[[], Predictor] | None = None
    # Given how texts are split, reads the classifier that `evaluation.labelled` scores.
    read_classifier: Callable[[Analyser], LabelScorer] | None = None
    # Without a predictor, the start of the error: "the model has no ..."
    lacks_for_predictor: str = ""
    # What the training data showed about histories. `open_serving` fills these in.
    revisits: Revisits | None = None
    reads_baskets: bool = False

    def require_predictor(self) -> Callable[[], Predictor]:
        """Return `read_predictor`, or explain why these vectors cannot recommend."""
        if self.read_predictor:
            return self.read_predictor
        if self.lacks_for_predictor:
            raise NoPredictionError(
                f"{self.lacks_for_predictor}, so it cannot recommend",
                "train skipgram with model.loss = negative, or ask for the nearest neighbours",
            )
        raise NoPredictionError(
            "these vectors come without their model's output rows, so they cannot recommend",
            "load the output folder or the version, or ask for the nearest neighbours",
        )


def open_serving(model: SavedModel, ngrams: Composer | None = None) -> Serving:
    """Call the `serve` of the model's family, and fill in what it leaves to the defaults."""
    serve = import_serve(model.kind)
    serving: Serving = serve(model) if serve else Serving()
    composer = serving.composer or ngrams
    if composer and model.settings["export"]["normalize"]:
        composer = composer.normalized()
    lacks = serving.lacks_for_predictor or f"a {model.kind} model has no output row for each item"
    has_revisits = serving.read_predictor and model.holds(REVISITS_FILE)
    return replace(
        serving,
        composer=composer,
        lacks_for_predictor=lacks,
        revisits=Revisits.from_json(model.read_file(REVISITS_FILE)) if has_revisits else None,
        reads_baskets=model.settings["model"].get("window") == "all",
    )
