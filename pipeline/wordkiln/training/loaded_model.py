"""Rebuilds a model from a version."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from wordkiln.config.sections import TrainSettings
from wordkiln.errors import InputError
from wordkiln.families import MODELS
from wordkiln.storage.layout import weights_path
from wordkiln.storage.location import Address, Location
from wordkiln.text.analyser import Text
from wordkiln.text.token_ids import Sentences
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.training import weight_files
from wordkiln.training.model import Model, model_class
from wordkiln.training.tables import Tables
from wordkiln.vectors.versions.listed_files import TEXT_FILES, require_as_listed
from wordkiln.vectors.versions.version import Version, following_pointer

Kind = TypeVar("Kind", bound=Model)


@dataclass(frozen=True)
class LoadedModel(Generic[Kind]):
    version: Version
    model: Kind
    tables: Tables
    ids: dict[str, int]
    train: TrainSettings

    def encode(self, text: Text, unknown: int) -> Sentences:
        lines = self.version.analyser.lines(text)
        words = [self.ids.get(token, unknown) for line in lines for token in line]
        if not isinstance(text, str) and set(words) == {unknown} and " " in "".join(lines[0]):
            advice = "pass several texts one by one"
            raise InputError("a list is taken as the tokens of one text", advice)
        offsets = np.cumsum([0, *map(len, lines)], dtype=np.int32)
        return Sentences(offsets, np.array(words, np.int32))


def open_version(path: Address, kind: type[Kind]) -> LoadedModel[Kind]:
    return following_pointer(Location.parse(path), lambda version: read_model(version, kind))


def read_model(version: Version, kind: type[Kind]) -> LoadedModel[Kind]:
    require_as_listed(version, *TEXT_FILES)
    found = version.setting("model", "kind")
    classes = {name: model_class(name) for name in MODELS}
    suitable = {name: model for name, model in classes.items() if issubclass(model, kind)}
    if found not in suitable:
        wanted = " or ".join(suitable)
        advice = f"give the folder of a {wanted} version, or train with model.kind = {wanted}"
        raise InputError(f"{version.folder} holds a {found} model", advice)
    kind = suitable[found]
    model = kind(version.section("model", kind.settings_class), Vocabulary.read(version.folder))
    ids = {word: number for number, word in enumerate(model.vocabulary.words.to_pylist())}
    require_as_listed(version, *(weights_path(table.name) for table in model.shared_tables()))
    _ = version.analyser  # it is read now, because the version may be deleted later
    tables = weight_files.read_weights(model, version.folder)
    return LoadedModel(version, model, tables, ids, version.section("train", TrainSettings))
