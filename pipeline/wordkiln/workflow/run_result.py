"""What became of a run."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, repr=False)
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

    def __repr__(self) -> str:
        failed = [check["rule"] for check in self.gates["checks"] if check["passed"] is False]
        state = "published" if self.published else f"refused by {', '.join(failed)}"
        size = "{words:,} words in {dimensions} dimensions".format_map(self.metrics)
        return f"<RunResult {self.version}: {size}, {state}>"
