"""The versions in an output folder."""

import json
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from pydantic import BaseModel, Field

from wordkiln.config.sections import InputSettings, Section, TokenizeSettings
from wordkiln.errors import Advice, InputError, WordkilnError
from wordkiln.storage.layout import VERSION_NAME, VERSIONS
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import FORMAT_VERSION, Artifact, Manifest, Record, StageResult
from wordkiln.storage.parquet import DamagedError
from wordkiln.storage.parts import Part
from wordkiln.storage.stored_file import Listing, StoredFile
from wordkiln.text import phrases, vocabulary, wordpiece
from wordkiln.text.analyser import Analyser
from wordkiln.text.wordpiece import WordPiece
from wordkiln.vectors.formats.model2vec import is_transformer
from wordkiln.vectors.versions.publications import CHOOSE_VERSION, read_pointer
from wordkiln.vectors.versions.upgrade import (
    upgrade_export_metrics,
    upgrade_input,
    upgrade_metrics,
    upgrade_settings,
)

SETTINGS = "settings.json"
METRICS = "metrics.json"
REPORT = "report.html"
_FILES_AT_ONCE = 8
# These say what the rows of every matrix stand for.
TEXT_FILES = (SETTINGS, vocabulary.FILE_NAME, phrases.FILE_NAME)

Loaded = TypeVar("Loaded")
Parsed = TypeVar("Parsed", bound=Section)


class ExportResult(StageResult):
    words: int
    dimensions: int
    base_words: int = 0  # the last words, which were copied from the base model and not trained
    metrics: dict[str, Any] = Field(default={})  # those that need no evaluation set


class StageRecord(BaseModel):
    fingerprint: str
    basis: str | None = None  # the name of its base model
    pretrained: str | None = None  # the name and revision of a teacher or a tokenizer
    counts: dict[str, int] = Field(default={})  # empty if the stage had been deleted
    seconds: float | None = None
    losses: list[float | None] = Field(default=[])  # of each round


class Lineage(Record):
    """What a version was made from. It outlives the stages."""

    file_name = "inputs.json"

    recipe: str  # a hash of the stages behind the model; it changes when a release revises one
    stages: dict[str, StageRecord]
    corpus: list[tuple[str, int, int]]  # path, size, modification time in ns
    checksums: dict[str, str] = Field(default={})  # of those files, by path
    non_default: list[str] = Field(default=[])  # the settings that the report highlights
    chosen: dict[str, Any] = Field(default={})  # the settings that followed the corpus's size
    used: dict[str, Any] = Field(default={})  # the values that stages took for other settings
    warnings: list[str] = Field(default=[])  # of the run, and of the stages that it reused

    @property
    def listing(self) -> Listing:
        return Listing(self.corpus, self.checksums)

    @property
    def pretrained(self) -> set[str]:
        return {stage.pretrained for stage in self.stages.values() if stage.pretrained}


@dataclass(frozen=True)
class Version(Artifact):
    """A version's folder. Its JSON is read in today's layout, whichever release wrote it."""

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The settings of the run that made the version, by section."""
        return upgrade_settings(read_json(self.folder / SETTINGS))

    def setting(self, section: str, key: str) -> Any:
        try:
            return self.settings[section][key]
        except (KeyError, TypeError):
            raise InputError(f"{self.folder / SETTINGS} is damaged") from None

    def section(self, name: str, kind: type[Parsed]) -> Parsed:
        """Parse a section. Unknown keys, such as those of a newer wordkiln, are ignored."""
        try:
            stored = self.settings[name]
            return kind(**{key: stored[key] for key in kind.model_fields if key in stored})
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self.folder / SETTINGS} is damaged or too new") from None

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return upgrade_metrics(read_json(self.folder / METRICS), lambda: self.settings)

    @property
    def evaluation_settings(self) -> dict[str, Any]:
        """The settings that the version was last scored with."""
        return dict(self.metrics["evaluation"]["settings"])

    @cached_property
    def lineage(self) -> Lineage:
        if lineage := Lineage.read(self.folder):
            return lineage
        raise InputError(f"{self.folder / Lineage.file_name} is missing or damaged")

    @cached_property
    def analyser(self) -> Analyser:
        passes = phrases.read_passes(self.folder) if self.holds(phrases.FILE_NAME) else []
        joins_lines = self.setting("input", "document") == "file"
        try:
            self.require_intact(wordpiece.FILE_NAME)
            pieces = WordPiece.read(self.folder) if self.holds(wordpiece.FILE_NAME) else None
        except DamagedError as error:
            raise InputError(str(error), "repeat the run, or roll back") from None
        return Analyser(self.section("tokenize", TokenizeSettings), passes, joins_lines, pieces)

    @property
    def input(self) -> list[str]:
        """The run's table or paths."""
        return upgrade_input(self.manifest.input, lambda: self.section("input", InputSettings))

    @property
    def export_metrics(self) -> dict[str, Any]:
        """The export's metrics from the manifest, which is never replaced."""
        return upgrade_export_metrics(ExportResult.of(self.manifest).metrics, lambda: self.metrics)

    def holds(self, path: str) -> bool:
        return any(part.path == path for part in self.manifest.parts)

    def files_under(self, name: str) -> list[Location]:
        paths = (part.path for part in self.manifest.parts)
        return [self.folder / path for path in paths if path.startswith(f"{name}/")]

    def require_as_listed(self, *paths: str, sizes_only: bool = False) -> None:
        """Check those of the paths that the version has against its manifest, before reading them.

        Parquet's own checksums show damage, but not that a whole file was replaced by another.
        """
        if not self.folder.exists():
            cause = f"{self.folder} was deleted after its vectors were loaded"
            raise InputError(cause, "load the output folder again")
        for part in self.manifest.parts:
            if part.path not in paths:
                continue
            file = (self.folder / part.path).describe()
            if file.size != part.size or not (sizes_only or self._has_checksum(part, file)):
                cause = f"{file.location} is damaged or replaced, and does not match the manifest"
                raise InputError(cause, "repeat the run, or roll back")

    def _has_checksum(self, part: Part, file: StoredFile) -> bool:
        if part.crc32 is None:  # not every file has one
            return True
        # A store sets the times itself, so this spares a second download of the original file.
        if file.location.store.has_objects:
            manifest = (self.folder / Manifest.file_name).describe()
            if file.modified_ns < manifest.modified_ns:
                return True
        return file.location.crc32() == part.crc32

    def damaged_file(self, verify: bool = False) -> Location | None:
        """Find a file that is missing or has the wrong size. `verify` also checks checksums."""
        sizes = self.folder.file_sizes()
        parts = [part for part in self.manifest.parts if part.path != REPORT]  # a run restores it
        for part in parts:
            size = sizes.get(part.path)
            if not size or (size != part.size and part.path != METRICS):  # which may be replaced
                return self.folder / part.path
        if not verify:
            return None
        with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
            intact = list(pool.map(lambda part: part.is_intact(self.folder), parts))
        if not all(intact):
            return self.folder / parts[intact.index(False)].path
        try:
            read_json(self.folder / METRICS)
        except InputError:
            return self.folder / METRICS
        return None


def read_json(file: Location) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_text()))
    except (ValueError, TypeError):
        raise InputError(f"{file} is damaged") from None


def write_json(file: Location, content: dict[str, Any]) -> None:
    stamped = {"format_version": FORMAT_VERSION, **content}
    file.write_text(json.dumps(stamped, indent=2, allow_nan=False) + "\n", durable=True)


def fingerprint_of(name: str) -> str:
    return name.rpartition("-")[2]


def version_folders(output: Location) -> list[Location]:
    """List the versions, finished or not, newest first. Other files belong to the user."""
    folders = reversed((output / VERSIONS).children())
    return [folder for folder in folders if re.fullmatch(VERSION_NAME, folder.name)]


def read_version(folder: Location) -> Version | None:
    manifest = Manifest.read(folder)
    return Version(folder, manifest) if manifest and manifest.stage == "export" else None


def find_version(folder: Location) -> Version:
    """The current version of an output folder, or the folder itself if it is a version."""
    if current := read_pointer(folder):
        folder = folder / VERSIONS / current.version
    if version := read_version(folder):
        return version
    if current:
        raise InputError(
            f"the current version, {folder}, is missing or damaged", "repeat the run, or roll back"
        )
    if version_folders(folder):
        raise InputError(f"no version in {folder} is current", CHOOSE_VERSION)
    if is_transformer(folder):
        cause = f"{folder} holds a transformer, which has no table of vectors"
        raise InputError(cause, "`evaluate`, `embed` and `wordkiln.load_encoder` take it")
    advice = Advice(
        "OutputFolder.run makes one, or name a vectors file",
        "`wordkiln run` makes one, or name a vectors file",
    )
    raise InputError(f"{folder} holds no finished version", advice)


def following_pointer(folder: Location, read: Callable[[Version], Loaded]) -> Loaded:
    """Read `find_version(folder)`, and retry if retention deleted it during the read."""
    while True:
        with folder.reporting_read_errors():
            before = read_pointer(folder)
            try:
                return read(find_version(folder))
            except (WordkilnError, OSError):
                if read_pointer(folder) == before:
                    raise
