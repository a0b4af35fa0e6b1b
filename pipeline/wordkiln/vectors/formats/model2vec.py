"""The folder of model2vec, which sentence-transformers reads too: a tokenizer and a table."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray
from safetensors import SafetensorError, deserialize
from safetensors.numpy import save

from wordkiln.config.sections import TextVectors, TokenizeSettings
from wordkiln.errors import InputError
from wordkiln.storage.layout import is_own_folder
from wordkiln.storage.location import Location
from wordkiln.text import wordpiece
from wordkiln.text.analyser import Analyser
from wordkiln.text.static_tokenizer import StaticTokenizer
from wordkiln.text.wordpiece import WordPiece
from wordkiln.vectors.formats.content import FileContent
from wordkiln.vectors.formats.tokenizer_files import (
    cannot_express,
    require_expressible,
    whole_word_tokenizer,
)
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.pooling import compute_weights
from wordkiln.vectors.precision import (
    Matrix,
    in_blocks,
    of_stored,
    rounded,
    select_rows,
    stored_form,
)

_WEIGHTS = "model.safetensors"
_CONFIG = "config.json"
_MODULES = "modules.json"
_LIBRARY_CONFIG = "config_sentence_transformers.json"
FILES = (_WEIGHTS, wordpiece.FILE_NAME, _CONFIG, _MODULES)
_NESTED = "0_StaticEmbedding"  # older sentence-transformers keep the files here
_DEFAULT_MAX_LENGTH = 512  # model2vec's
_TYPES = {
    **{f"F{bits}": f"<f{bits // 8}" for bits in (16, 32, 64)},
    **{f"{sign}{bits}": f"<{sign.lower()}{bits // 8}" for sign in "IU" for bits in (8, 16, 32, 64)},
}
_PIPELINE = [
    {"idx": at, "name": str(at), "path": path, "type": f"sentence_transformers.models.{module}"}
    for at, (path, module) in enumerate([(".", "StaticEmbedding"), ("1_Normalize", "Normalize")])
]


def write(content: FileContent, folder: Location) -> None:
    """Write the folder. A token without a vector gets zeros, which change no direction.

    Other libraries take the plain mean of the rows, so each row is scaled by its word's weight.
    """
    lexicon = content.lexicon
    definition, tokens, unknown = _tokenizer_of(content)
    rows = lexicon.rows(tokens)
    table = np.zeros((len(tokens), content.dim), np.float32)
    table[rows >= 0] = content.vectors[rows[rows >= 0]]
    unseen = [at for at in np.flatnonzero(rows < 0) if tokens[at] != unknown]
    if content.composer and unseen:
        table[unseen] = content.composer.compose([tokens[at] for at in unseen])
    weights = compute_weights(lexicon, content.vectors[:], weighting=None)
    table *= np.where(rows >= 0, weights.of_rows[rows], weights.of_unseen)[:, None]
    values, scales = stored_form(rounded(weights.without_common(table), content.precision))
    tensors = (
        {"embeddings": values} if scales is None else {"embeddings": values, "weights": scales}
    )
    with (folder / _WEIGHTS).create() as stream:
        stream.write(save(tensors))
        (folder / _WEIGHTS).remove()  # or a kill could leave the new tokens beside the earlier rows
        (folder / wordpiece.FILE_NAME).write_text(definition)
    config = {
        "model_type": "model2vec",
        "architectures": ["StaticModel"],
        "hidden_dim": content.dim,
    }
    max_length = lexicon.analyser.static.max_length if lexicon.analyser.static else None
    config |= {"normalize": True, "max_length": max_length}
    for name, value in ((_CONFIG, config), (_MODULES, _PIPELINE)):
        (folder / name).write_text(json.dumps(value, indent=2) + "\n")


def _tokenizer_of(content: FileContent) -> tuple[str, list[str], str | None]:
    """Return the content of tokenizer.json, the token of each id, and the unknown token."""
    lexicon = content.lexicon
    if not (analyser := lexicon.trained_analyser):
        cause = "the model2vec format needs a tokenizer, and these vectors do not record theirs"
        raise InputError(cause, "convert the output folder or the version")
    require_expressible(analyser.settings, bool(analyser.passes))
    if not (pieces := analyser.pieces):
        if content.composer:
            raise cannot_express("the vectors that this model makes of an unknown word's letters")
        definition, tokens = whole_word_tokenizer(lexicon, analyser.settings)
        return definition, tokens, tokens[-1]
    definition = analyser.static.definition if analyser.static else pieces.definition
    return definition, pieces.tokens.to_pylist(), pieces.unknown


def is_model(folder: Location) -> bool:
    """Whether the folder holds a static model."""
    if (folder / _NESTED / _WEIGHTS).is_file():
        return True
    return (folder / _WEIGHTS).is_file() and not _looks_like_transformer(folder)


def is_transformer(folder: Location) -> bool:
    """Whether transformers or sentence-transformers saved a model with layers here."""
    has_layers = _looks_like_transformer(folder) or _other_modules(folder)
    return bool(has_layers) and not is_own_folder(folder)


def _looks_like_transformer(folder: Location) -> bool:
    if not (folder / _CONFIG).is_file():
        return (folder / "0_Transformer").is_folder()
    try:
        kind = json.loads((folder / _CONFIG).read_text()).get("model_type", "model2vec")
    except (ValueError, AttributeError, RecursionError):
        return False
    return bool(kind != "model2vec")


def read(folder: Location) -> FileContent:
    """Read the table, with its weights multiplied in. One of int8 or float16 stays that small."""
    if others := _other_modules(folder):
        cause = f"{folder} has more than a table of vectors: {', '.join(others):.200}"
        raise InputError(cause, "embed texts with wordkiln.load_encoder or `wordkiln embed`")
    analyser = read_analyser(folder)
    pieces = analyser.pieces
    assert pieces
    assert analyser.static
    table = _read_table(_root(folder) / _WEIGHTS, len(pieces.tokens))
    text_vectors = read_text_vectors(folder)
    # A row of zeros changes no direction, but it shortens a mean.
    kept = np.concatenate([values.any(axis=1) for _, values in in_blocks(table)])
    kept |= not text_vectors.normalize and kept.any()
    if analyser.static.is_model2vec:
        kept &= np.asarray(pc.not_equal(pieces.tokens, pieces.unknown or ""))
    if not kept.any():
        raise InputError(f"{folder} holds no vectors")
    lexicon = Lexicon(
        pieces.tokens.filter(kept).to_pylist(),
        is_by_frequency=False,
        trained_analyser=analyser,
        text_vectors=text_vectors,
    )
    return FileContent(lexicon, select_rows(table, kept))


def _read_table(file: Location, tokens: int) -> Matrix:
    content = file.read_bytes()
    file.require_no_pointer(content)
    try:
        tensors = {name: _as_array(file, **tensor) for name, tensor in deserialize(content)}
        table = tensors["embeddings" if "embeddings" in tensors else "embedding.weight"]
        table = table[tensors.get("mapping", slice(None))]
        scales = np.ones(len(table), np.float32) * tensors.get("weights", 1)
    except (SafetensorError, KeyError, IndexError, ValueError, TypeError) as error:
        raise InputError(f"{file} is damaged, or not a static model's ({error!r:.200})") from None
    if table.ndim != 2 or len(table) != tokens or scales.ndim != 1:
        raise InputError(f"{file} should have a row for each of the {tokens:,} tokens")
    is_plain = "weights" not in tensors and table.dtype != np.int8
    return of_stored(table, None if is_plain else scales.astype(np.float32))


def _as_array(file: Location, dtype: str, shape: Sequence[int], data: bytes) -> NDArray[Any]:
    if dtype == "BF16":  # the upper half of a float32
        return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32).reshape(shape)
    if dtype not in _TYPES:
        raise InputError(f"{file} holds numbers of the type {dtype}", "save it as float32")
    return np.frombuffer(data, _TYPES[dtype]).reshape(shape)


def read_analyser(folder: Location) -> Analyser:
    definition = (_root(folder) / wordpiece.FILE_NAME).read_text()
    pieces = WordPiece.parse(definition, folder)
    if _is_model2vec(folder):
        limit = _read_json(folder / _CONFIG, dict).get("max_length", _DEFAULT_MAX_LENGTH)
        if limit is not None and (type(limit) is not int or not 0 < limit < 2**32):
            raise InputError(f"{folder / _CONFIG}: max_length should be a whole number, or null")
        static = StaticTokenizer(definition, is_model2vec=True, max_length=limit)
    else:
        static = StaticTokenizer(definition, is_model2vec=False, prompt=_prompt(folder))
    settings = TokenizeSettings(kind="wordpiece", markup=False)
    return Analyser(settings, joins_lines=True, tokenizer=pieces, static=static)


def read_text_vectors(folder: Location) -> TextVectors:
    if _is_model2vec(folder):
        return TextVectors(normalize=bool(_read_json(folder / _CONFIG, dict).get("normalize")))
    return TextVectors(normalize="Normalize" in _modules(folder))


def _is_model2vec(folder: Location) -> bool:
    """Whether model2vec saved the folder, and not sentence-transformers, by its table's name."""
    return b'"embedding.weight"' not in (_root(folder) / _WEIGHTS).read_start()


def _prompt(folder: Location) -> str:
    """Return the prompt of every text. A table cannot tell queries from documents."""
    config = _read_json(folder / _LIBRARY_CONFIG, dict)
    prompts = config.get("prompts") or {}
    return str(prompts.get(config.get("default_prompt_name")) or "")


def _other_modules(folder: Location) -> list[str]:
    """List what a sentence-transformers model does besides taking a mean of rows."""
    others = [name for name in _modules(folder) if name not in ("StaticEmbedding", "Normalize")]
    config = _read_json(folder / _LIBRARY_CONFIG, dict)
    prompts = config.get("prompts") or {}
    if not isinstance(prompts, dict):
        raise InputError(f"{folder / _LIBRARY_CONFIG} is damaged")
    if any(text and text != _prompt(folder) for text in prompts.values()):
        others.append("prompts")
    return [*others, "truncate_dim"] if config.get("truncate_dim") else others


def _modules(folder: Location) -> list[str]:
    try:
        return [module["type"].rpartition(".")[2] for module in _read_json(folder / _MODULES, list)]
    except (KeyError, TypeError, AttributeError):
        raise InputError(f"{folder / _MODULES} is damaged") from None


def _read_json(file: Location, kind: type) -> Any:
    """A missing file counts as empty."""
    with suppress(ValueError, RecursionError):
        if isinstance(content := json.loads(file.read_text()) if file.is_file() else kind(), kind):
            return content
    raise InputError(f"{file} is damaged")


def _root(folder: Location) -> Location:
    return folder / _NESTED if (folder / _NESTED).is_folder() else folder
