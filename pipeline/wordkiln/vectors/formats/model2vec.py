"""The folder of model2vec, which sentence-transformers reads too: a tokenizer and a table."""

import json

import numpy as np
import pyarrow.compute as pc
from safetensors import SafetensorError
from safetensors.numpy import load, save

from wordkiln.config.sections import TokenizeSettings
from wordkiln.errors import InputError
from wordkiln.storage.layout import is_own_folder
from wordkiln.storage.location import Location
from wordkiln.text import wordpiece
from wordkiln.text.analyser import Analyser
from wordkiln.text.wordpiece import WordPiece
from wordkiln.vectors.formats.content import FileContent
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.pooling import compute_weights

_WEIGHTS = "model.safetensors"
_CONFIG = "config.json"
_MODULES = "modules.json"
FILES = (_WEIGHTS, wordpiece.FILE_NAME, _CONFIG, _MODULES)
_NESTED = "0_StaticEmbedding"  # older sentence-transformers keep the files here
_PIPELINE = [
    {"idx": at, "name": str(at), "path": path, "type": f"sentence_transformers.models.{module}"}
    for at, (path, module) in enumerate([(".", "StaticEmbedding"), ("1_Normalize", "Normalize")])
]


def write(content: FileContent, folder: Location) -> None:
    """Write the folder. A token without a vector gets zeros, which change no direction.

    Other libraries take the plain mean of the rows, so each row is scaled by its word's weight.
    """
    analyser = content.lexicon.trained_analyser
    if not analyser or not (pieces := analyser.pieces) or analyser.passes:
        cause = "the model2vec format needs a WordPiece tokenizer, and no phrases"
        raise InputError(cause, "train with tokenize.kind = wordpiece, or choose another format")
    tokens = pieces.tokens.to_pylist()
    rows = content.lexicon.rows(tokens)
    table = np.zeros((len(tokens), content.dim), np.float32)
    table[rows >= 0] = content.vectors[rows[rows >= 0]]
    unseen = [at for at in np.flatnonzero(rows < 0) if tokens[at] != pieces.unknown]
    if content.composer and unseen:
        table[unseen] = content.composer.compose([tokens[at] for at in unseen])
    weights = compute_weights(content.lexicon, content.vectors[:], weighting=None)
    table *= np.where(rows >= 0, weights.of_rows[rows], weights.of_unseen)[:, None]
    table = weights.without_common(table)
    with (folder / _WEIGHTS).create() as stream:
        stream.write(save({"embeddings": table}))
        (folder / _WEIGHTS).remove()  # or a kill could leave the new tokens beside the earlier rows
        pieces.write(folder)
    config = {
        "model_type": "model2vec",
        "architectures": ["StaticModel"],
        "hidden_dim": content.dim,
    }
    config |= {"normalize": True, "max_length": None}
    for name, value in ((_CONFIG, config), (_MODULES, _PIPELINE)):
        (folder / name).write_text(json.dumps(value, indent=2) + "\n")


def is_model(folder: Location) -> bool:
    """Whether the folder holds a static model."""
    if (folder / _NESTED / _WEIGHTS).is_file():
        return True
    return (folder / _WEIGHTS).is_file() and not _looks_like_transformer(folder)


def is_transformer(folder: Location) -> bool:
    """Whether transformers or sentence-transformers saved a model with layers here."""
    return _looks_like_transformer(folder) and not is_own_folder(folder)


def _looks_like_transformer(folder: Location) -> bool:
    if not (folder / _CONFIG).is_file():
        return (folder / "0_Transformer").is_folder()
    try:
        kind = json.loads((folder / _CONFIG).read_text()).get("model_type", "model2vec")
    except (ValueError, AttributeError, RecursionError):
        return False
    return bool(kind != "model2vec")


def read(folder: Location) -> FileContent:
    """Read the table, with its weights and quantisation multiplied out, and no rows of zeros."""
    analyser = read_analyser(folder)
    file = _root(folder) / _WEIGHTS
    pieces = analyser.pieces
    assert pieces
    try:
        tensors = load(file.read_bytes())
        table = tensors["embeddings" if "embeddings" in tensors else "embedding.weight"]
        table = table[tensors.get("mapping", slice(None))].astype(np.float32)
        table *= tensors["weights"][:, None] if "weights" in tensors else 1
    except (SafetensorError, KeyError, IndexError, ValueError, TypeError) as error:
        raise InputError(f"{file} is damaged, or not a static model's ({error!r:.200})") from None
    if table.ndim != 2 or len(table) != len(pieces.tokens):
        raise InputError(f"{file} should have a row for each of the {len(pieces.tokens):,} tokens")
    kept = table.any(axis=1) & np.asarray(pc.not_equal(pieces.tokens, pieces.unknown or ""))
    if not kept.any():
        raise InputError(f"{folder} holds no vectors")
    words = pieces.tokens.filter(kept).to_pylist()
    lexicon = Lexicon(words, is_by_frequency=False, trained_analyser=analyser)
    return FileContent(lexicon, table[kept])


def read_analyser(folder: Location) -> Analyser:
    pieces = WordPiece.parse((_root(folder) / wordpiece.FILE_NAME).read_text(), folder)
    return Analyser(TokenizeSettings(kind="wordpiece"), joins_lines=True, tokenizer=pieces)


def _root(folder: Location) -> Location:
    return folder / _NESTED if (folder / _NESTED).is_folder() else folder
