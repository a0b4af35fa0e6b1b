"""What changed since the earlier vectors: the settings, the corpus files and the words."""

from typing import Any

from wordkiln.evaluation.change import find_movers, measure_change, vocabulary_change
from wordkiln.report.subject import Origin
from wordkiln.vectors.word_vectors import AnyVectors

_WIDEST = 2048  # dimensions; measuring drift takes time cubic in this
_WORDS_SHOWN, _MOVERS = 12, 6


def changed_settings(old: Origin, new: Origin) -> list[tuple[str, Any, Any]]:
    """A setting that only one side has belongs to another model or release, and is left out."""
    return [
        (name, old.settings[name], value)
        for name, value in new.settings.items()
        if old.settings.get(name, value) != value
    ]


def changed_files(old: Origin, new: Origin) -> dict[str, list[str]]:
    changes = new.lineage.listing.changes_since(old.lineage.listing)
    found = {how: changes[how] for how in ("added", "changed", "removed")}
    return {how: paths for how, paths in found.items() if paths}


def drift(old: AnyVectors, new: AnyVectors) -> dict[str, Any] | None:
    if max(old.dim, new.dim) > _WIDEST:
        return None
    return {
        "change": measure_change(new, old),
        "vocabulary": vocabulary_change(old, new, _WORDS_SHOWN),
        "movers": find_movers(old, new, _MOVERS),
    }
