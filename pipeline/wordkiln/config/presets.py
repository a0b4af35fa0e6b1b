"""The settings files and Spark properties that come with the package."""

from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path


def all_presets() -> dict[str, Traversable]:
    """Return each preset by its file's name without the extension. Settings files come first."""
    root = resources.files("wordkiln") / "presets"
    presets = {}
    for folder in (root, root / "spark"):  # the examples in schedule/ need a checkout
        for file in sorted(folder.iterdir(), key=lambda file: file.name):
            if file.is_file():
                presets[Path(file.name).stem] = file
    return presets


def settings_presets() -> dict[str, Traversable]:
    """Return the presets that a run takes by name."""
    return {name: file for name, file in all_presets().items() if file.name.endswith(".toml")}
