"""The keys that a file's folders give to all of its records, as in `day=2024-03-17/`."""

from collections.abc import Iterable

from wordkiln.config.sections import InputSettings
from wordkiln.corpus.columns import (
    fold_name,
)
from wordkiln.corpus.files import partition_values
from wordkiln.corpus.splits import FileSplit


def keys_in_path(
    split: FileSplit, stored: Iterable[str], settings: InputSettings
) -> dict[str, str | None]:
    """The partition columns that events are grouped or ordered by."""
    wanted = {*map(fold_name, settings.group_by + settings.order_by)} - {*map(fold_name, stored)}
    return {
        name: value
        for name, value in partition_values(split.file).items()
        if fold_name(name) in wanted
    }
