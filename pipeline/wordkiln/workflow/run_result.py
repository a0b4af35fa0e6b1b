"""What became of a run."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class RunResult:
    """The result of `OutputFolder.run`. A `RefusedError` has one as `result`."""

    version: str
    """The version's name."""
    path: str
    """Its folder, which `wordkiln.load` takes."""
    metrics: dict[str, Any]
    """The content of its `metrics.json`."""
    gates: dict[str, Any]
    """`checks` has each gate's `rule`, `passed` and `finding`. `against` and `change` compare."""
    published: bool
    """Whether it passed the gates, and is now the current version."""
