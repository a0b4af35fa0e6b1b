"""Remembers what withdrawn versions were made from, also after they are deleted."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from wordkiln.errors import InputError
from wordkiln.storage.layout import PUBLICATIONS, VERSIONS
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Record
from wordkiln.vectors.versions.publications import Current
from wordkiln.vectors.versions.upgrade import at_former_defaults
from wordkiln.vectors.versions.version import SETTINGS, Lineage, read_json, version_folders

_LABELS_OF_TABLE = ("input.table", "input.version")


class Recipe(Record):
    """The data and the settings behind a version. Unlike a fingerprint, it survives an upgrade."""

    is_durable = True

    corpus: list[tuple[str, int, int]]
    text_checksum: int | None = None  # of the tokens; older versions lack it
    settings: dict[str, Any]  # by dotted name, except those that followed the corpus's size
    settings_format: int = 2  # of the version; later formats have other defaults

    @staticmethod
    def of_version(folder: Location) -> "Recipe | None":
        with suppress(InputError):
            if lineage := Lineage.read(folder):
                settings = {
                    f"{section}.{key}": value
                    for section, values in read_json(folder / SETTINGS).items()
                    if isinstance(values, dict)
                    for key, value in values.items()
                    if f"{section}.{key}" not in lineage.chosen
                }
                checksum = lineage.stages["vocabulary"].counts.get("text_checksum")
                return Recipe(
                    corpus=lineage.corpus,
                    text_checksum=checksum,
                    settings=settings,
                    settings_format=lineage.format_version,
                )
        return None

    def matches(self, other: "Recipe", defaults: Mapping[str, Any]) -> bool:
        named = {name: value for name, value in defaults.items() if name not in _LABELS_OF_TABLE}
        return self.has_data_of(other) and self.has_settings_of(other, named)

    def has_data_of(self, other: "Recipe") -> bool:
        """The same text is the same data, even if its files were touched, moved or merged."""
        if self.text_checksum is not None and other.text_checksum is not None:
            return self.text_checksum == other.text_checksum
        labels = dict.fromkeys(_LABELS_OF_TABLE)
        return self.corpus == other.corpus and self.has_settings_of(other, labels)

    def has_settings_of(self, other: "Recipe", defaults: Mapping[str, Any]) -> bool:
        """Compare the settings named in `defaults`. An older release may lack some of them."""
        return all(
            any(value in other._readings(name, default) for value in self._readings(name, default))
            for name, default in defaults.items()
        )

    def _readings(self, name: str, default: Any) -> list[Any]:
        """List what the setting may stand for. A version does not record which ones were given."""
        value = self.settings.get(name, default)
        may_be_unset = name in at_former_defaults(self.settings, self.settings_format)
        return [value, default] if may_be_unset else [value]


def recipe_digest(version: Location) -> str:
    lineage = Lineage.read(version)
    return lineage.recipe if lineage else ""


def withdrawn_recipes(output: Location, state: Current) -> dict[str, Recipe]:
    recipes = {
        name: Recipe.read_file(_file(output, name)) or _from_versions(output, name, digest)
        for name, digest in state.withdrawn.items()
    }
    return {name: recipe for name, recipe in recipes.items() if recipe}


def store_recipes(output: Location, state: Current) -> None:
    """Call before a withdrawal takes effect, and before any version is deleted."""
    for name, digest in state.withdrawn.items():
        if not _file(output, name).exists() and (recipe := _from_versions(output, name, digest)):
            recipe.write_file(_file(output, name))


def _file(output: Location, name: str) -> Location:
    return output / PUBLICATIONS / "withdrawn" / f"{name}.json"


def _from_versions(output: Location, name: str, digest: str) -> Recipe | None:
    """Format 1 kept only a digest. If its version is gone, a refused repeat may have the same."""
    if recipe := Recipe.of_version(output / VERSIONS / name):
        return recipe
    repeats = (folder for folder in version_folders(output) if digest == recipe_digest(folder))
    return next(map(Recipe.of_version, repeats), None)
