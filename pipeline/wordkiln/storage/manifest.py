"""The manifest marks a folder as a finished artifact. It is written last."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, computed_field

from wordkiln.errors import InputError
from wordkiln.storage.location import Location
from wordkiln.storage.parquet import DamagedError
from wordkiln.storage.parts import Part, Use
from wordkiln.storage.stored_file import Identity

RESULT_FILE = "_manifest.json"  # of a batch job; Parquet readers skip names that start with _
FORMAT_VERSION = 3


class Record(BaseModel):
    """A JSON file, stamped with the version of the stored format."""

    model_config = ConfigDict(frozen=True)

    file_name: ClassVar[str]
    is_durable: ClassVar[bool] = False  # it is flushed to the disk, as no run could make it again
    format_version: int = FORMAT_VERSION

    @classmethod
    def read(cls, folder: Location) -> Self | None:
        return cls.read_file(folder / cls.file_name)

    @classmethod
    def read_file(cls, file: Location) -> Self | None:
        """Return None if the file is missing or damaged."""
        if not file.is_file():
            return None
        try:
            content = json.loads(file.read_bytes())
            if (stored_format := content["format_version"]) > FORMAT_VERSION:
                limit = f"and this wordkiln reads up to {FORMAT_VERSION}"
                raise InputError(
                    f"{file} has format version {stored_format}, {limit}", "upgrade wordkiln"
                )
            return cls.model_validate(content)
        except (FileNotFoundError, ValueError, KeyError, TypeError, RecursionError):
            return None

    def write(self, folder: Location) -> None:
        self.write_file(folder / self.file_name)

    def write_file(self, file: Location) -> None:
        file.write_text(self.model_dump_json(indent=2) + "\n", self.is_durable)


class DropCounts(BaseModel):
    read: int
    dropped: dict[str, int] = Field(default={})  # by reason

    @computed_field  # type: ignore[prop-decorator]
    @property
    def kept(self) -> int:
        return self.read - sum(self.dropped.values())

    def without(self, **dropped: int) -> "DropCounts":
        """Add counts of dropped items. A reason that is given again replaces its count."""
        return DropCounts(read=self.read, dropped=self.dropped | dropped)

    def with_unread(self, **skipped: int) -> "DropCounts":
        """Add items that were dropped before they were counted as read."""
        return DropCounts(read=self.read + sum(skipped.values()), dropped=self.dropped | skipped)


class CorpusStatistics(BaseModel):
    """How many documents and tokens were read and dropped, up to and including a stage."""

    documents: DropCounts
    tokens: DropCounts

    def with_unread_tokens(self, **skipped: int) -> "CorpusStatistics":
        return CorpusStatistics(documents=self.documents, tokens=self.tokens.with_unread(**skipped))

    def with_unread_documents(self, **skipped: int) -> "CorpusStatistics":
        return CorpusStatistics(documents=self.documents.with_unread(**skipped), tokens=self.tokens)

    def without_tokens(self, **dropped: int) -> "CorpusStatistics":
        return CorpusStatistics(documents=self.documents, tokens=self.tokens.without(**dropped))


class StageResult(BaseModel):
    """The values that a stage passes to later stages. A subclass declares their fields."""

    model_config = ConfigDict(extra="allow")  # counts that are only reported

    @classmethod
    def of(cls, manifest: "Manifest") -> Self:
        return cls.model_validate(manifest.counts | manifest.details)

    def manifest_fields(self) -> dict[str, Any]:
        values = self.model_dump(mode="json", exclude_unset=True)
        counts = {name: value for name, value in values.items() if isinstance(value, int)}
        return {"counts": counts, "details": {k: v for k, v in values.items() if k not in counts}}


class Manifest(Record):
    file_name = "manifest.json"

    stage: str
    revision: int
    fingerprint: str
    finished: datetime
    seconds: float
    libraries: dict[str, str]
    settings: dict[str, Any]
    # The values of the settings that follow the corpus's size, up to and including this stage.
    chosen: dict[str, Any] = Field(default={})
    used: dict[str, Any] = Field(default={})  # as in the stage's `Outcome`
    warnings: list[str] = Field(default=[])
    inputs: dict[str, str]  # stage name: its fingerprint
    sources: list[Identity]  # the user's files
    checksums: dict[str, str] = Field(default={})  # of those files, by path
    input: list[str] = Field(default=[])  # the run's table, or its paths made absolute
    basis: str | None  # the base model: the vectors that it started from, or was aligned to
    account: CorpusStatistics  # `account` is the stored name of the corpus statistics
    counts: dict[str, int]
    details: dict[str, Any]
    parts: list[Part]


class Result(Record):
    """The manifest of a batch job."""

    file_name = RESULT_FILE

    job: str
    vectors: str
    settings: dict[str, Any]
    counts: dict[str, int]
    parts: list[Part]
    recall: float | None = None  # of an approximate search


@dataclass(frozen=True)
class Artifact:
    """The output of a stage: a folder and its manifest."""

    folder: Location
    manifest: Manifest

    def parts_for(self, use: Use) -> list[Part]:
        return [part for part in self.manifest.parts if part.use == use]

    def require_intact(self, path: str) -> None:
        """Verify a file whose format has no checksum of its own, if the artifact has that file."""
        if any(
            part.path == path and not part.is_intact(self.folder) for part in self.manifest.parts
        ):
            raise DamagedError(self.folder / path)

    def files_for(self, use: Use) -> list[Location]:
        return [self.folder / part.path for part in self.parts_for(use)]


def newest_artifacts(stage_folder: Location, most: int) -> Iterator[Artifact]:
    """Yield a stage's newest artifacts, whatever their settings. Their files may be damaged."""
    files = (folder / Manifest.file_name for folder in stage_folder.children())
    written = [file.describe() for file in files if file.is_file()]
    for file in sorted(written, key=lambda file: -file.modified_ns)[:most]:
        if manifest := Manifest.read(file.location.parent):
            yield Artifact(file.location.parent, manifest)
