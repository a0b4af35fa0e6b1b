"""Turns the arguments of a Python call into settings by dotted name."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from wordkiln.config.loading import by_dotted_name, plain, read_file
from wordkiln.engines.spark import frames
from wordkiln.errors import InputError
from wordkiln.storage.location import Address

FRAME_NAME = "the DataFrame"

Data = frames.Frame | Address | Sequence[Address]
Layer = Mapping[str, Any] | Address
GivenSettings = Layer | Sequence[Layer] | None


class Arguments(NamedTuple):
    values: dict[str, Any]
    frame: frames.Frame | None


def read_settings(settings: GivenSettings) -> dict[str, Any]:
    """A dictionary, a settings file, or a list of those in which the later ones win."""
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
    values, paths = read_settings(settings), plain(data)
    if data is None:
        return Arguments(values, None)
    if isinstance(paths, str | list):
        return Arguments(
            values | {"input.paths": [paths] if isinstance(paths, str) else paths}, None
        )
    frame = frames.require_frame(data, None)
    return Arguments(values | {"input.paths": None, "input.table": FRAME_NAME}, frame)
