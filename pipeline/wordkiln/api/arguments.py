"""Turns the arguments of a Python call into settings by dotted name."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from wordkiln import extras
from wordkiln.config.loading import by_dotted_name, plain, read_file
from wordkiln.errors import InputError
from wordkiln.storage.location import Address

if TYPE_CHECKING:
    from wordkiln.engines.spark.frames import Frame as Frame
else:
    Frame = Any  # pyspark is optional, and slow to import

FRAME_NAME = "the DataFrame"

Data: TypeAlias = Frame | Address | Sequence[Address]
Layer = Mapping[str, Any] | Address
GivenSettings = Layer | Sequence[Layer] | None


class Arguments(NamedTuple):
    values: dict[str, Any]
    frame: Frame | None


def read_settings(settings: GivenSettings) -> dict[str, Any]:
    """Read a dictionary, a settings file, or a list of those in which the later ones win."""
    values: dict[str, Any] = {}
    for layer in settings if isinstance(settings, list | tuple) else [settings]:
        if isinstance(layer, str | os.PathLike):
            values |= read_file(os.fspath(layer))
        elif isinstance(layer, Mapping):
            values |= {name: plain(value) for name, value in by_dotted_name(layer).items()}
        elif layer is not None:
            raise InputError(f"settings should be a dictionary or a file, not {layer!r:.40}")
    return values


def read_arguments(data: Data | None, settings: GivenSettings) -> Arguments:
    """Read the settings, and make the data their input."""
    values = read_settings(settings)
    if data is None:
        return Arguments(values, frame=None)

    paths = plain(data)
    if isinstance(paths, str):
        paths = [paths]
    if isinstance(paths, list):
        return Arguments(values | {"input.paths": paths}, frame=None)

    if not extras.is_installed("pyspark"):  # then the data cannot be a Spark DataFrame
        raise InputError(f"expected paths or a Spark DataFrame, not {type(data).__name__}")
    from wordkiln.engines.spark.frames import require_frame

    frame = require_frame(data, column=None)
    return Arguments(values | {"input.paths": None, "input.table": FRAME_NAME}, frame)
