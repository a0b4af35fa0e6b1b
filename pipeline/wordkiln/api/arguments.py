"""Turns the arguments of a Python call into settings by dotted name."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from wordkiln.api import memory_data
from wordkiln.config.loading import by_dotted_name, plain, read_file
from wordkiln.config.sections import FRAME_NAME, MEMORY_NAME, InputSettings, WideInput
from wordkiln.corpus.columns import choose_typed_columns, is_list
from wordkiln.engines.memory_table import MemoryRows
from wordkiln.errors import InputError
from wordkiln.storage.location import Address
from wordkiln.text.analyser import Text
from wordkiln.workflow.configuration import build_settings

if TYPE_CHECKING:
    from wordkiln.engines.spark.frames import Frame as Frame
else:
    Frame = Any  # pyspark is optional, and slow to import

Data: TypeAlias = Frame | Address | Iterable[Address] | Iterable[Text | None]
Layer = Mapping[str, Any] | Address
GivenSettings = Layer | Sequence[Layer] | None


class Arguments(NamedTuple):
    values: dict[str, Any]
    frame: "Frame | MemoryRows | None"  # it is read in place of `input.table`


def read_settings(settings: GivenSettings) -> dict[str, Any]:
    """Read a dictionary, a settings file, a preset, or a list of those where later ones win."""
    values: dict[str, Any] = {}
    for layer in settings if isinstance(settings, list | tuple) else [settings]:
        if isinstance(layer, str | os.PathLike):
            values |= read_file(os.fspath(layer))
        elif isinstance(layer, Mapping):
            values |= {name: plain(value) for name, value in by_dotted_name(layer).items()}
        elif layer is not None:
            raise InputError(f"settings should be a dictionary or a file, not {layer!r:.40}")
    return values


def read_arguments(data: Data | None, settings: GivenSettings, trains: bool = False) -> Arguments:
    """Read the settings, and make the data their input. A job that `trains` copies no column."""
    values = read_settings(settings)
    if data is None:
        return Arguments(values, frame=None)
    if type(data).__module__.startswith("pyspark."):
        from wordkiln.engines.spark.frames import require_frame

        frame = require_frame(data, values.get("input.column"))
        return Arguments(values | {"input.paths": None, "input.table": FRAME_NAME}, frame)

    paths, in_memory = memory_data.split_off_paths(data)
    if paths is not None:
        return Arguments(values | {"input.paths": paths}, frame=None)
    values |= {"input.paths": None, "input.table": MEMORY_NAME}
    if trains:
        return _read_for_training(in_memory, values)
    if memory_data.is_data_frame(in_memory):
        return Arguments(values, memory_data.read_data_frame(in_memory, wanted=()))
    return Arguments(values, memory_data.read_texts(in_memory, numbered=False))


def _read_for_training(data: Any, values: dict[str, Any]) -> Arguments:
    settings = build_settings(values)  # a mistake then shows before all the data is read
    source = settings.source
    defaults: dict[str, Any] = {}
    if memory_data.is_data_frame(data):
        named = (source.column, source.id_column, source.date_column)
        keys = source.group_by + source.order_by
        wanted = [*filter(None, named), *keys]
        detects_columns = not source.column or isinstance(source, WideInput)
        rows = memory_data.read_data_frame(data, () if detects_columns else wanted, keys)
    elif source.column or source.group_by:
        cause = "the data is a sequence of texts, which has no columns"
        advice = "give the whole data frame, or name no column; a preset goes in settings="
        raise InputError(cause, advice)
    else:
        # A document's id is its position.
        numbered = settings.model.needs_every_line and not isinstance(source, WideInput)
        rows = memory_data.read_texts(data, numbered)
        defaults["input.id_column"] = memory_data.NUMBER_COLUMN if numbered else None
    defaults["input.version"] = rows.checksum
    tokenize = settings.tokenize
    if tokenize.kind == "words" and not tokenize.pattern and _holds_lists(rows, source):
        defaults |= {"tokenize.kind": "given", "tokenize.lowercase": False}
    unset = {name: value for name, value in defaults.items() if values.get(name) is None}
    return Arguments(values | unset, rows)


def _holds_lists(rows: MemoryRows, source: InputSettings) -> bool:
    """Whether the caller has split the texts, and so has chosen the spelling of the tokens."""
    column, *fields = choose_typed_columns(source.name, rows.schema, source).text
    return not fields and is_list(rows.schema.field(column).type)
