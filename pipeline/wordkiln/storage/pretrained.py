"""Finds a pretrained model by its name on the Hugging Face hub, or in a folder."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import lru_cache, partial
from pathlib import Path

from wordkiln import extras
from wordkiln.errors import InputError
from wordkiln.storage.hub import hub_advice, hub_model, reporting_hub_errors
from wordkiln.storage.location import Address, Location, StoredFile

# Neither code nor pickles are downloaded or copied.
_MODEL_FILES = ("*.json", "*.txt", "*.jinja", "*.model", "*.spm", "*.codes", "*.safetensors")
_OTHER_RUNTIMES = ("onnx/*", "openvino/*", "coreml/*", ".*", "checkpoint-*")


@dataclass(frozen=True)
class Pretrained:
    """A model as it was when a job started. Tasks get the same files from it."""

    name: str
    revision: str  # a commit on the hub, or a digest of a folder's files
    location: Location | None = None

    def __str__(self) -> str:
        return f"{self.name}@{self.revision}"

    @staticmethod
    def find(model: Address, only: str | None = None) -> "Pretrained":
        """Find a model on the hub or in a folder. `only` names the one file to be read."""
        if on_hub := hub_model(model):
            _require_client(on_hub.name)
            from huggingface_hub import hf_hub_download

            with reporting_hub_errors(on_hub.name):  # in an outage, the hub's cache answers
                file = hf_hub_download(on_hub.name, only or "config.json", revision=on_hub.revision)
            return Pretrained(on_hub.name, Path(file).parent.name)
        place = Location.parse(model)
        if not place.exists():
            raise InputError(f"{place} does not exist", hub_advice(model))
        if only and place.is_folder() and not (place := place / only).is_file():
            advice = "name a model's own folder, as a recent transformers saves it"
            raise InputError(f"{place.parent} has no {only}", advice)
        return Pretrained(str(place), _digest(_described(place)), place)

    def read_text(self, name: str) -> str:
        """Read the one file that `find` was asked for."""
        if not self.location:
            _require_client(self.name)
            from huggingface_hub import hf_hub_download

            with reporting_hub_errors(self.name):
                path = hf_hub_download(self.name, name, revision=self.revision)
            return Location.parse(path).read_text()
        return self.location.read_text()

    @contextmanager
    def local_folder(self) -> Iterator[Path]:
        if not self.location:
            yield self._snapshot()
            return
        if not self.location.is_folder():
            cause = f"{self.name} is not a folder"
            raise InputError(cause, "name a model's folder, which every executor can read")
        files = _described(self.location)
        for _, file in files:
            file.location.require_no_pointer(file.location.read_start())
        if _digest(files) != self.revision:
            raise InputError(f"{self.name} changed while it was in use", "repeat the command")
        if self.location.is_local:
            yield Path(self.location.path)
            return
        with tempfile.TemporaryDirectory(prefix="wordkiln-") as folder:
            for path, file in files:
                Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
                with file.location.open() as source, Path(folder, path).open("wb") as copy:
                    shutil.copyfileobj(source, copy, 8 << 20)
            yield Path(folder)

    def _snapshot(self) -> Path:
        _require_client(self.name)
        from huggingface_hub import list_repo_files, snapshot_download

        wanted = {"allow_patterns": [*_MODEL_FILES], "ignore_patterns": [*_OTHER_RUNTIMES]}
        download = partial(snapshot_download, self.name, revision=self.revision, **wanted)
        with reporting_hub_errors(self.name):
            folder = Path(download())
            if not any(folder.glob("**/*.safetensors")):
                # In an outage, the client returns what `find` has cached. This call raises instead.
                list_repo_files(self.name, revision=self.revision)
                download()
        return folder


def _require_client(name: str) -> None:
    extras.require("huggingface_hub", f"fetching {name} from the Hugging Face hub")


def _described(place: Location) -> tuple[tuple[str, StoredFile], ...]:
    if not place.is_folder():
        return (("", place.describe()),)
    paths = (
        path
        for path in sorted(place.file_sizes())
        if any(fnmatch(path, pattern) for pattern in _MODEL_FILES)
        and not any(fnmatch(path, pattern) for pattern in _OTHER_RUNTIMES)
    )
    return tuple((path, (place / path).describe()) for path in paths)


@lru_cache(maxsize=4)
def _digest(files: tuple[tuple[str, StoredFile], ...]) -> str:
    """Hash the files' content, so that copies on several machines have the same digest."""
    content = [(path, file.size, file.location.crc32()) for path, file in files]
    return hashlib.sha256(repr(content).encode()).hexdigest()[:16]
