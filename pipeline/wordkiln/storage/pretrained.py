"""Finds a pretrained model by its name on the Hugging Face hub, or in a folder."""

import hashlib
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import lru_cache
from pathlib import Path

from wordkiln.errors import InputError, WordkilnError
from wordkiln.storage.location import Address, Location
from wordkiln.storage.stored_file import StoredFile

# Neither code nor pickles are downloaded or copied.
_MODEL_FILES = ("*.json", "*.txt", "*.model", "*.safetensors")
_OTHER_RUNTIMES = ("onnx/*", "openvino/*", "coreml/*", ".*", "checkpoint-*")
_HUB_NAME = re.compile(r"(?P<name>(\w[\w.-]*/)?\w[\w.-]*)(@(?P<revision>[\w./-]+))?", re.ASCII)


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
        """A path that exists wins over a name on the hub. `only` names the one file to be read."""
        place = Location.parse(model)
        if place.exists():
            if only and place.is_folder() and not (place := place / only).is_file():
                advice = "name a model's own folder, as a recent transformers saves it"
                raise InputError(f"{place.parent} has no {only}", advice)
            return Pretrained(str(place), _digest(_described(place)), place)
        if not (isinstance(model, str) and (found := _HUB_NAME.fullmatch(model))):
            raise InputError(f"{place} does not exist", "name a model's folder, or one on the hub")
        from huggingface_hub import hf_hub_download

        with _hub_errors(found["name"]):  # if the hub cannot be reached, its cache answers
            file = hf_hub_download(found["name"], only or "config.json", revision=found["revision"])
        return Pretrained(found["name"], Path(file).parent.name)

    def read_text(self, name: str) -> str:
        """Read the one file that `find` was asked for."""
        if not self.location:
            from huggingface_hub import hf_hub_download

            with _hub_errors(self.name):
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
        from huggingface_hub import snapshot_download

        wanted = {"allow_patterns": [*_MODEL_FILES], "ignore_patterns": [*_OTHER_RUNTIMES]}
        with _hub_errors(self.name):
            return Path(snapshot_download(self.name, revision=self.revision, **wanted))


def may_be_on_hub(address: str) -> bool:
    """Whether this looks like `owner/model`, and not like a file."""
    return bool(_HUB_NAME.fullmatch(address)) and "/" in address and not Path(address).suffix


def _described(place: Location) -> tuple[tuple[str, StoredFile], ...]:
    if not place.is_folder():
        return (("", place.describe()),)
    paths = (
        path
        for path in sorted(place.file_sizes())
        if any(fnmatch(path, each) for each in _MODEL_FILES)
        and not any(fnmatch(path, each) for each in _OTHER_RUNTIMES)
    )
    return tuple((path, (place / path).describe()) for path in paths)


@lru_cache(maxsize=4)
def _digest(files: tuple[tuple[str, StoredFile], ...]) -> str:
    """It follows the content, so copies on several machines have the same one."""
    content = [(path, file.size, file.location.crc32()) for path, file in files]
    return hashlib.sha256(repr(content).encode()).hexdigest()[:16]


@contextmanager
def _hub_errors(name: str) -> Iterator[None]:
    from huggingface_hub import errors

    offline = "download it where the hub can be reached, and name its folder"
    try:
        yield
    except (errors.LocalEntryNotFoundError, errors.OfflineModeIsEnabled) as error:
        cause = f"{name} is no folder, and cannot be fetched from the Hugging Face hub"
        raise InputError(f"{cause} ({_first_line(error.__cause__ or error)})", offline) from None
    except (errors.HfHubHTTPError, errors.HFValidationError) as error:
        status = getattr(getattr(error, "response", None), "status_code", 400)
        cause = f"{name} is no folder, and the Hugging Face hub answers: {_first_line(error)}"
        if status >= 500 or status == 429:
            raise WordkilnError(cause, "try again") from None
        raise InputError(
            cause, "check the name, which is owner/model, or set HF_TOKEN for a private model"
        ) from None


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].partition(" (Request ID")[0][:200]
