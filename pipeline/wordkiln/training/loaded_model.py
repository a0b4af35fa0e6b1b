"""Rebuilds a whole model from a version, to score or infer with the code that trained it."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from wordkiln.config.sections import TrainSettings
from wordkiln.errors import InputError
from wordkiln.families import MODELS
from wordkiln.kernels.table_layout import allocate_rows
from wordkiln.storage.layout import weights_path
from wordkiln.storage.location import Address, Location
from wordkiln.storage.row_blocks import RowBlocks
from wordkiln.text.analyser import Text
from wordkiln.text.token_ids import Sentences
from wordkiln.training.model import Model, model_class
from wordkiln.training.tables import Table, Tables
from wordkiln.vectors.formats.parquet import PARQUET_FILE, open_matrix
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.vectors.versions.saved_version import SavedVersion
from wordkiln.vectors.versions.version import Version, following_pointer

Kind = TypeVar("Kind", bound=Model)


@dataclass(frozen=True)
class LoadedModel(Generic[Kind]):
    """A model with all its shared tables in memory. It never reads its version again."""

    version: Version
    model: Kind
    tables: Tables
    lexicon: Lexicon
    train: TrainSettings

    def encode(self, text: Text, unknown: int) -> Sentences:
        """Split a text as the corpus was, into ids. An unknown word gets the id `unknown`."""
        lines = self.lexicon.analyser.lines(text)
        rows = self.lexicon.rows([token for line in lines for token in line])
        if not isinstance(text, str) and lines and (rows < 0).all() and " " in "".join(lines[0]):
            advice = "pass several texts one by one"
            raise InputError("a list is taken as the tokens of one text", advice)
        offsets = np.cumsum([0, *map(len, lines)], dtype=np.int32)
        return Sentences(offsets, np.where(rows < 0, unknown, rows).astype(np.int32))


def load_model(path: Address, kind: type[Kind]) -> LoadedModel[Kind]:
    return following_pointer(Location.parse(path), lambda version: read_model(version, kind))


def read_model(version: Version, kind: type[Kind]) -> LoadedModel[Kind]:
    """Read a version whose model has this class, or a subclass of it."""
    saved = SavedVersion(version)
    vocabulary = saved.vocabulary()
    stored_class = _stored_class(saved, kind)
    settings = version.section("model", stored_class.settings_class)
    model = stored_class(settings, vocabulary, version.folder)
    version.require_as_listed(*(weights_path(table.name) for table in model.shared_tables()))
    tables = {}
    for name, matrix in open_weights(model, version.folder).items():
        tables[name] = allocate_rows(*matrix.shape)
        for rows, values in matrix.blocks():
            tables[name][rows, : matrix.shape[1]] = values
    lexicon = Lexicon(vocabulary.words.to_pylist(), trained_analyser=version.analyser)
    return LoadedModel(version, model, tables, lexicon, version.section("train", TrainSettings))


def open_weights(model: Model, version: Location) -> dict[str, RowBlocks]:
    """Open a version's shared tables, and check their shapes. Kernels do not check bounds."""
    matrices = {}
    for table in model.shared_tables():
        file = version / weights_path(table.name)
        matrices[table.name] = (
            open_matrix(file) if model.stores_weights else _as_table(version, table)
        )
        if matrices[table.name].shape != (table.rows, table.columns):
            raise InputError(f"{file} does not match the version's settings and vocabulary")
    return matrices


def _as_table(version: Location, table: Table) -> RowBlocks:
    """Return the vectors of the trained words, with zeros for the optimiser's state."""
    vectors = open_matrix(version / PARQUET_FILE).first(table.rows)
    state = table.columns - table.weight_columns
    return vectors.transformed(
        lambda rows: np.pad(rows, ((0, 0), (0, state))), vectors.shape[1] + state
    )


def _stored_class(saved: SavedVersion, wanted: type[Kind]) -> type[Kind]:
    if saved.kind in MODELS and issubclass(stored := model_class(saved.kind), wanted):
        return stored
    kinds = " or ".join(name for name in MODELS if issubclass(model_class(name), wanted))
    advice = f"give the folder of a {kinds} version, or train with model.kind = {kinds}"
    raise InputError(f"{saved.version.folder} holds a {saved.kind} model", advice)
