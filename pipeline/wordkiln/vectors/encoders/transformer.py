"""Loads a transformer through sentence-transformers, without its code or its pickles."""

import importlib
import json
import logging
import multiprocessing
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordkiln import extras
from wordkiln.arrays import Floats, Ids
from wordkiln.errors import InputError
from wordkiln.storage.pretrained import Pretrained
from wordkiln.text.analyser import Text, to_arrow
from wordkiln.vectors.neighbours import unit_rows
from wordkiln.vectors.pooling import Pooling
from wordkiln.vectors.text_vectors import Embedded
from wordkiln.watchdog import heartbeat

Prompt = Literal["query", "document"]

_CHARACTERS_A_TOKEN = 16  # a first guess, which is ample
_TEXTS_A_BATCH = 32
_NAMES_OF_WIDTH = ("hidden_size", "dim", "d_model", "n_embd")
_TEXTS_A_CALL = 4096
_TOKENS_A_BATCH = 512
_PICKLES = ("pytorch_model*.bin", "*.pt", "*.pth", "*.ckpt", "*.pkl")
_KERNEL_OPTIONS = ("use_kernels", "kernel_config", "allow_all_kernels")
_LOADING = threading.Lock()


class Transformer:
    """A loaded transformer. Threads that share one take turns, as its tokenizer has state."""

    def __init__(self, source: Pretrained) -> None:
        extras.require("sentence_transformers", "a transformer")
        if multiprocessing.parent_process():  # a worker is killed, and would leak tqdm's semaphore
            importlib.import_module("tqdm").tqdm.set_lock(threading.RLock())
        with _quietly(), source.local_folder() as folder:
            self._model = _load(source.name, folder)
        tokenizer = self._model.tokenizer
        if getattr(tokenizer, "pad_token", "") is None:  # GPT-2 has none, and padding is masked
            tokenizer.pad_token = tokenizer.eos_token
        self._lock = threading.Lock()
        self.device = str(self._model.device)
        self.is_static = type(self._model[0]).__name__ == "StaticEmbedding"
        self.dim = self._encode(["a"]).shape[1]

    def embed(self, texts: Sequence[str], prompt: Prompt | None = None) -> Floats:
        """Embed texts. Those of like length are batched together, so that little is padding."""
        texts = [*map(self._shortened, texts)]
        vectors = np.zeros((len(texts), self.dim), np.float32)
        order = np.argsort([-len(text) for text in texts], kind="stable")
        for start in range(0, len(order), _TEXTS_A_CALL):
            rows = order[start : start + _TEXTS_A_CALL]
            vectors[rows] = self._encode([texts[row] for row in rows], prompt)
        return vectors

    def embed_batch(self, texts: pa.Array, pooling: Pooling, prompt: Prompt | None) -> Embedded:
        texts = pc.binary_join(texts, " ") if pa.types.is_list(texts.type) else texts
        filled = np.asarray(pc.not_equal(pc.utf8_trim_whitespace(texts), "").fill_null(False))
        vectors = np.zeros((len(texts), self.dim), np.float32)
        vectors[filled] = self.embed(texts.filter(filled).to_pylist(), prompt)
        vectors = unit_rows(vectors) if pooling.normalize else vectors
        return vectors, filled | (pooling.unknown == "zero")

    def embed_tokens(self, text: Text) -> tuple[list[str], Floats]:
        if not isinstance(text, str):
            raise InputError(f"expected one string, not {type(text).__name__}")
        if not to_arrow([text])[0].as_py().strip():
            return [], np.zeros((0, self.dim), np.float32)
        text = self._shortened(text)
        with self._lock:
            (output,) = self._model.encode([text], output_value=None, show_progress_bar=False)
        if "token_embeddings" not in output:
            raise InputError("this model gives no vector for each token", "use wordkiln.load")
        tokens = self._model.tokenizer.convert_ids_to_tokens(output["input_ids"].tolist())
        return tokens, output["token_embeddings"].float().cpu().numpy()

    def embed_ids(self, ids: Ids) -> Floats:
        """The vector of each token as a text of its own. Some tokens cannot be typed alone."""
        import torch

        with self._lock, torch.inference_mode():
            framed = self._model.tokenizer("a", return_special_tokens_mask=True)
            letter = np.flatnonzero(np.equal(framed["special_tokens_mask"], 0))
            before = framed["input_ids"][: letter[0]]
            after = framed["input_ids"][letter[-1] + 1 :]
            vectors = []
            for batch in np.split(ids, range(_TOKENS_A_BATCH, len(ids), _TOKENS_A_BATCH)):
                rows = [[*before, token, *after] for token in batch.tolist()]
                inputs = torch.tensor(rows, device=self._model.device)
                features = {"input_ids": inputs, "attention_mask": torch.ones_like(inputs)}
                vectors.append(self._model(features)["sentence_embedding"].float().cpu().numpy())
                heartbeat()
        return np.concatenate(vectors)

    def _shortened(self, text: str) -> str:
        """Drop most of what the model cuts off. A tokenizer takes 100 times a text's size."""
        limit = self._model.max_seq_length
        if not isinstance(limit, int):  # it reads texts of any length
            return text
        size = _CHARACTERS_A_TOKEN * limit
        tokenizer = self._model.tokenizer
        while size < len(text):
            part = text[-size:] if tokenizer.truncation_side == "left" else text[:size]
            with self._lock:
                tokens = tokenizer(part, add_special_tokens=False, verbose=False)["input_ids"]
            if len(tokens) >= 2 * limit:  # so that the cut is far from the tokens that count
                return part
            size *= 4
        return text

    def _encode(self, texts: list[str], prompt: Prompt | None = None) -> Floats:
        encode = getattr(self._model, f"encode_{prompt}" if prompt else "encode")
        with self._lock:
            vectors = encode(texts, batch_size=_TEXTS_A_BATCH, show_progress_bar=False)
        heartbeat()  # on a GPU, the process may look idle
        return np.asarray(vectors, np.float32)


def load_once(source: Pretrained) -> Transformer:
    """Return the model, which a worker loads only for the first of its tasks."""
    with _LOADING:
        return _cached(source)


_cached = lru_cache(maxsize=1)(Transformer)
unload = _cached.cache_clear


def _load(name: str, folder: Path) -> Any:
    from sentence_transformers import SentenceTransformer

    if not any(folder.glob("*config*.json")):
        raise InputError(f"{name} holds no transformer", "`wordkiln.load` reads tables of vectors")
    try:
        _require_safetensors(name, folder)
        for file in folder.glob("**/*config.json"):
            json.loads(file.read_bytes(), object_hook=partial(_require_no_hub_kernel, name))
        return SentenceTransformer(
            str(folder),
            trust_remote_code=False,
            local_files_only=True,
            model_kwargs={"use_safetensors": True},
        ).eval()
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each architecture has errors of its own
        if "trust_remote_code" in str(error):
            raise _own_code(name) from None
        reason = str(error).strip().partition("\n")[0][:300]
        raise InputError(f"cannot load {name} as a transformer: {reason}") from error


def _own_code(name: str) -> InputError:
    cause = f"{name} comes with code of its own, which wordkiln does not run"
    return InputError(cause, "choose a model that transformers itself supports")


def _require_no_hub_kernel(name: str, section: dict[str, Any]) -> object:
    """Refuse a kernel from the hub. transformers runs those without `trust_remote_code`."""
    for key, value in section.items():
        names_one = key.endswith("_implementation") and "/" in str(value)
        if names_one or (key in _KERNEL_OPTIONS and value):
            raise _own_code(name)
    return section


def _require_safetensors(name: str, folder: Path) -> None:
    """Refuse a module without safetensors, which would fall back on a pickle beside it."""
    modules = folder / "modules.json"
    paths = (
        [module["path"] for module in json.loads(modules.read_bytes())] if modules.exists() else []
    )
    places = [place for path in paths or [""] for place in (folder / path).glob("**")]
    pickled = (
        place
        for place in places
        if any(any(place.glob(kind)) for kind in _PICKLES) and not any(place.glob("*.safetensors"))
    )
    if any(pickled) or not any(folder.glob("**/*.safetensors")):
        raise InputError(
            f"{name} lacks weights as safetensors, and a pickle could run any code",
            "if you trust it, load it in sentence-transformers, and save it to a new folder",
        )


@contextmanager
def _quietly() -> Iterator[None]:
    """Hide the libraries' progress bars, and their lists of weights that are not used."""
    from transformers.utils import logging as theirs

    logger = logging.getLogger("sentence_transformers")
    has_bars = theirs.is_progress_bar_enabled()
    level = logger.level
    logger.setLevel(logging.ERROR)
    theirs.disable_progress_bar()
    try:
        yield
    finally:
        logger.setLevel(level)
        if has_bars:
            theirs.enable_progress_bar()


def hidden_size(model: str) -> int:
    """Read the width of a transformer's layers, without loading it. Its vectors usually have it."""
    try:
        config = json.loads(Pretrained.find(model, "config.json").read_text("config.json"))
        return int(next(config[key] for key in _NAMES_OF_WIDTH if key in config))
    except (ValueError, TypeError, StopIteration):
        raise InputError(f"the config.json of {model} does not give its width") from None
