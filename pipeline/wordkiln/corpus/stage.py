"""What a stage declares, is given and returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from wordkiln.config.settings import Settings
from wordkiln.corpus.examples.example_files import ChunkType, Examples
from wordkiln.engines.base import Engine
from wordkiln.storage.lease import Lease
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Artifact, CorpusStatistics, StageResult
from wordkiln.storage.parts import Part
from wordkiln.storage.pretrained import Pretrained
from wordkiln.storage.stored_file import StoredFile
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.vectors.loading import Pinned
from wordkiln.vectors.versions.version import Lineage

Artifacts = Mapping["Stage", Artifact]


@dataclass(frozen=True)
class Job:
    """All that one run of a stage is given."""

    settings: Settings
    folder: Location  # where this stage writes
    inputs: Artifacts  # the results of the stages that it reads
    sources: Sequence[StoredFile]  # the corpus's files, if it reads them itself
    base_model: Pinned | None
    lineage: Lineage  # of the whole run
    engine: Engine
    lease: Lease
    pretrained: Pretrained | None = None


class Outcome(NamedTuple):
    """What a stage returns. The runner records it in the stage's manifest."""

    summary: str  # for the log
    parts: list[Part]  # every file to keep; the others in the folder are deleted
    statistics: CorpusStatistics  # if it drops no text, its input's `manifest.account`
    result: StageResult  # the values that later stages need
    used: Mapping[str, Any] = {}  # the values that it chose for settings, or took in their place


class Aids(NamedTuple):
    """Files of the user's that a stage reads besides the corpus."""

    contents: Mapping[str, Any]  # values that follow their content, for the fingerprint
    files: Sequence[Location]  # every executor must see these


class Sizes(NamedTuple):
    """What an estimate of disk space starts from."""

    settings: Settings
    vocabulary: Vocabulary
    tokens: int
    table_bytes: int  # of the model's parameters
    checkpoint_bytes: int
    version_bytes: float


@dataclass(frozen=True, eq=False)
class Stage:
    """A step of a run that stores its result in a folder.

    It runs again only when its revision, settings, sources, inputs or base model change.
    """

    name: str
    summary: str
    run: Callable[[Job], Outcome]
    revision: int  # raise it when the same inputs would give a different result
    settings: Callable[[Settings], Sequence[str]]  # the sections and keys that affect the result
    disk: Callable[[Sizes], float]  # about how many bytes its folder holds at most
    # Is added to `revision`, for a stage that runs a model's own code.
    model_revision: Callable[[Settings], int] = lambda _: 0
    reads: Callable[[Settings], Sequence["Stage"]] = lambda _: ()
    # Whether it reads the corpus itself. This is called before any work, and may refuse the run.
    reads_corpus: Callable[[Settings], bool] = lambda _: False
    # Earlier vectors that it needs, as paths or CURRENT. The first that exists is its base model.
    builds_on: Callable[[Settings], Sequence[str]] = lambda _: ()
    shares_base: bool = False  # its result suits only a reader that has the same base model
    # Further settings that affect the result, given that base model.
    settings_with: Callable[[Settings, Location], Sequence[str]] = lambda *_: ()
    # The pretrained model that it reads. Its revision is part of the fingerprint.
    pretrained: Callable[[Settings], Pretrained | None] = lambda _: None
    # Other files that it reads. This is called before any work, and may refuse the run.
    aids: Callable[[Settings], Aids] = lambda _: Aids({}, ())
    check: Callable[[Settings, Engine], None] = lambda *_: None  # refuses before any stage runs
    # Compiles its kernels on the driver while the engine starts, so that no task waits for them.
    warm_up: Callable[[Settings], object] = lambda _: None
    defaults: Mapping[str, Any] = field(default_factory=dict)  # when its own command runs it
    chunks: ChunkType | None = None  # the kind of examples that it stores
    version_files: Sequence[str] = ()  # each version gets a copy of those that it has written
    makes_version: bool = False

    def select(self, settings: Settings) -> dict[str, Any]:
        return settings.select_as_given(*self.settings(settings))

    def files_for_version(self, artifact: Artifact) -> list[str]:
        return [part.path for part in artifact.manifest.parts if part.path in self.version_files]

    def examples(self, artifact: Artifact) -> Examples:
        assert self.chunks
        return Examples(artifact.folder, self.chunks, artifact.manifest.parts)
