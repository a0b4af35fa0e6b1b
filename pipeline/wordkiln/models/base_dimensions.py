"""Finds the number of dimensions that a warm start needs."""

from contextlib import suppress

from wordkiln.config.settings import CURRENT, Settings
from wordkiln.errors import InputError
from wordkiln.registry.loading import is_standalone, load_from
from wordkiln.registry.versions import ExportResult, find_version
from wordkiln.storage.archives import locate


def base_dimensions(settings: Settings) -> int | None:
    """None if there is no base model. The run reports one that is missing or damaged."""
    start = settings.train.warm_start
    if not (path := settings.output.folder if start == CURRENT else start):
        return None
    with suppress(InputError):
        if not (place := locate(path)).exists():
            return None
        if is_standalone(place):
            width = load_from(place, limit=1).dim
        else:
            version = find_version(place)
            width = ExportResult.of(version.manifest).dimensions
            if version.setting("model", "kind") == settings.model.kind:
                return int(version.setting("model", "dim"))
        return max(1, width // 2) if settings.export.vector == "concat" else width
    return None
